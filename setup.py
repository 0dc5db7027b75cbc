"""Builds the op library against the user's TensorFlow. docs/install.md lists the settings."""

import json
import sys
from pathlib import Path

import setuptools
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))
from build_support import compile_library, find_tensorflow

NATIVE = compile_library.setting("TF_IMGOPS_NATIVE") is not False
TENSORFLOW = find_tensorflow.find()


class BuildLibrary(build_ext):
    """The library is TensorFlow's to load, not Python's, so it has a plain name."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split(".")).with_suffix(".so"))

    def run(self) -> None:
        if TENSORFLOW is None:
            raise RuntimeError("install TensorFlow first, or build with pip's build isolation")
        if not find_tensorflow.OLDEST <= TENSORFLOW.minor <= find_tensorflow.NEWEST:
            print(f"warning: TensorFlow {TENSORFLOW.version} is untested", file=sys.stderr)
        version, compile_flags, link_flags = TENSORFLOW.flags()
        cuda = compile_library.Cuda.find()
        target = Path(self.get_ext_fullpath(self.extensions[0].name))
        compile_library.compile_library(target, version, compile_flags, link_flags, cuda)
        info = {
            "tensorflow": version,
            "cuda": cuda and cuda.version,
            "architectures": cuda and cuda.architectures,
        }
        target.with_name("_build_info.json").write_text(json.dumps(info))


def tensorflow_requirement() -> str:
    """A compiled library fits one minor version. Naming the installed one leaves it in place."""
    if TENSORFLOW is None:
        return f"tensorflow{find_tensorflow.SUPPORTED}"
    major, minor = TENSORFLOW.minor
    return TENSORFLOW.distribution + (f"=={major}.{minor}.*" if NATIVE else f">={major}.{minor}")


if TENSORFLOW and TENSORFLOW.minor < find_tensorflow.OLDEST:
    sys.exit(f"tf_imgops needs TensorFlow {find_tensorflow.SUPPORTED}, found {TENSORFLOW.version}")

setuptools.setup(
    ext_modules=[setuptools.Extension("tf_imgops._imgops", [])] if NATIVE else [],
    cmdclass={"build_ext": BuildLibrary},
    setup_requires=[tensorflow_requirement()] if NATIVE and TENSORFLOW is None else [],
    install_requires=[tensorflow_requirement(), "numpy", "absl-py"],
)

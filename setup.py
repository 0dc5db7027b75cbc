"""Builds the op library against the user's TensorFlow. docs/install.md lists the settings."""

import importlib
import shutil
import sys
import types
from pathlib import Path

import setuptools
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

HERE = Path(__file__).absolute().parent
sys.path.insert(0, str(HERE))
from build_support import installer  # noqa: E402

# Importing tf_imgops would need TensorFlow, so its build folder is loaded under another name.
sys.modules["imgops_build"] = types.ModuleType("imgops_build")
sys.modules["imgops_build"].__path__ = [str(HERE / "tf_imgops" / "_build")]
compiler, location, settings, tools = (
    importlib.import_module(f"imgops_build.{name}")
    for name in ("compiler", "location", "settings", "tools")
)

NATIVE = settings.flag("TF_IMGOPS_NATIVE") is not False
USERS = tools.TensorFlow.find(installer.users_environment())
ANY_TENSORFLOW = [f"tensorflow{tools.SUPPORTED}"]


class BuildLibrary(build_ext):
    """The library is TensorFlow's to load, not Python's, so it has a plain name."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split(".")).with_suffix(".so"))

    def run(self) -> None:
        tensorflow = USERS or tools.TensorFlow.find()
        if tensorflow is None:
            sys.exit("install TensorFlow first, or build with the installer's build isolation")
        try:
            folder = Path(self.get_ext_fullpath(self.extensions[0].name)).parent
            compiler.build(folder, tensorflow, Path("build/objects"))
        except (tools.BuildError, ValueError) as error:
            sys.exit(str(error))


class ShipSources(build_py):
    """`python -m tf_imgops build` needs them."""

    def run(self) -> None:
        package = Path(self.build_lib, "tf_imgops")
        shutil.rmtree(package, ignore_errors=True)  # what an earlier build left
        super().run()
        shutil.copytree(HERE / "cc", package / "cc", ignore=shutil.ignore_patterns("testing"))


def required_tensorflow() -> list[str]:
    """It comes in several distributions that overwrite each other's files, so to require one
    during an install could replace the user's. docs/install.md has the rule."""
    if "sdist" in sys.argv:
        return []
    if not installer.makes_a_wheel_to_keep():
        return ANY_TENSORFLOW if USERS is None and installer.installs_nothing_else() else []
    if (found := USERS or tools.TensorFlow.find()) is None:
        return ANY_TENSORFLOW
    return [f"{found.distribution}{f'=={found.version}' if NATIVE else tools.SUPPORTED}"]


setuptools.setup(
    version=location.VERSION,
    ext_modules=[setuptools.Extension("tf_imgops._imgops", [])] if NATIVE else [],
    cmdclass={"build_ext": BuildLibrary, "build_py": ShipSources},
    setup_requires=ANY_TENSORFLOW if NATIVE and USERS is None else [],
    install_requires=["numpy", "absl-py", *required_tensorflow()],
)

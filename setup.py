"""Builds the op library against the user's TensorFlow. docs/install.md lists the settings."""

import fnmatch
import importlib
import os
import re
import shutil
import sys
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import setuptools
from setuptools.command.bdist_wheel import bdist_wheel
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
NAMED, INSTALLED = installer.named_tensorflow(), installer.users_tensorflow()
WANTED = NAMED or INSTALLED or f"tensorflow{tools.SUPPORTED}"


def visible_tensorflow(environment: Mapping[str, str]) -> Any:
    """The one to build against, if it can be imported there."""
    try:
        found = tools.TensorFlow.find(environment)
    except tools.BuildError as error:  # such as by its NumPy, which this install may yet replace
        print(f"warning: TensorFlow cannot be imported: {error}", file=sys.stderr)
        return None
    fits = found and fnmatch.fnmatch(found.version, NAMED.partition("==")[2] or "*")
    return found if fits else None


USERS = visible_tensorflow(installer.users_environment()) if NATIVE else None


class BuildLibrary(build_ext):
    """The library is TensorFlow's to load, not Python's, so it has a plain name."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split(".")).with_suffix(".so"))

    def run(self) -> None:
        tensorflow = USERS or visible_tensorflow(os.environ)
        if tensorflow is None:
            sys.exit(f"install {WANTED} and {tools.NUMPY} first, or build in isolation")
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


class WheelWithOwnMetadata(bdist_wheel):
    """It would otherwise copy the answer to pip's question, which may name TensorFlow."""

    def run(self) -> None:
        self.dist_info_dir = None
        super().run()


def requirements() -> list[str]:
    """TensorFlow comes in several distributions that overwrite each other's files, and pip reuses
    a wheel in other environments. So no wheel requires it, and only pip's question about this very
    install is answered with one. docs/install.md has the rule."""
    version = tuple(map(int, re.findall(r"\d+", WANTED.partition("==")[2])[:2]))
    numpy = tools.NUMPY if version <= tools.NEWEST else "numpy"
    brings = "dist_info" in sys.argv and not INSTALLED and installer.installs_nothing_else()
    return [numpy, "absl-py", *[WANTED] * brings]


setuptools.setup(
    version=location.VERSION,
    ext_modules=[setuptools.Extension("tf_imgops._imgops", [])] if NATIVE else [],
    cmdclass={
        "build_ext": BuildLibrary,
        "build_py": ShipSources,
        "bdist_wheel": WheelWithOwnMetadata,
    },
    setup_requires=[WANTED, requirements()[0]] if NATIVE and USERS is None else [],
    install_requires=requirements(),
)

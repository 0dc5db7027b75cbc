"""Describes and checks the installation, unless a command is given."""

import argparse
import os
import subprocess
import sys
from typing import NoReturn

from tf_imgops._build import compiler, location, tools
from tf_imgops._deploy.report import report
from tf_imgops._files import command


def rebuild() -> int:
    try:
        tensorflow = tools.TensorFlow.find()
        assert tensorflow, "this package has imported it"
        folder = (
            location.PACKAGE if os.access(location.PACKAGE, os.W_OK) else location.spare_folder()
        )
        print(f"Building for TensorFlow {tensorflow.version}, into {folder}", flush=True)
        compiler.build(folder, tensorflow, location.cache() / "objects")
    except (tools.BuildError, OSError, ValueError) as error:
        print(f"The build failed: {error}", file=sys.stderr)
        return 1
    return subprocess.run([sys.executable, "-m", "tf_imgops"]).returncode


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see {self.prog} --help\n")


def main() -> int:
    parser = _Parser("python -m tf_imgops", description=__doc__)
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("build", help="rebuild the native library")
    purpose = "run a model over an image file, tile by tile, into a pyramid"
    command.describe(commands.add_parser("tile", help=purpose, description=purpose))
    flags = parser.parse_args()
    return (
        command.main(flags) if flags.command == "tile" else rebuild() if flags.command else report()
    )


if __name__ == "__main__":
    sys.exit(main())

"""`python -m tf_imgops` describes and checks the installation, and `... build` rebuilds it."""

import argparse
import os
import subprocess
import sys

from tf_imgops._build import compiler, location, tools
from tf_imgops._deploy.report import report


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tf_imgops", description=__doc__)
    parser.add_argument("command", nargs="?", choices=["build"])
    sys.exit(rebuild() if parser.parse_args().command else report())

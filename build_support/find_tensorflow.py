"""Finds the TensorFlow that the package will run with, even from pip's isolated build."""

import dataclasses
import json
import os
import subprocess
import sys

OLDEST, NEWEST = (2, 19), (2, 22)
SUPPORTED = f">={OLDEST[0]}.{OLDEST[1]},<{NEWEST[0]}.{NEWEST[1] + 1}"

_ASK_DISTRIBUTION = """
import importlib.metadata, json
names = {d.name.lower().replace("_", "-"): d.version for d in importlib.metadata.distributions()}
known = ("tensorflow", "tensorflow-cpu", "tensorflow-aarch64", "tensorflow-cpu-aws", "tf-nightly")
print(json.dumps(next(([name, names[name]] for name in known if name in names), None)))
"""
_ASK_FLAGS = """
import json, tensorflow as tf
print(json.dumps([tf.__version__, tf.sysconfig.get_compile_flags(), tf.sysconfig.get_link_flags()]))
"""


@dataclasses.dataclass
class TensorFlow:
    distribution: str
    version: str
    environment: dict[str, str]  # in which it can be imported

    @property
    def minor(self) -> tuple[int, int]:
        major, minor = self.version.split(".")[:2]
        return int(major), int(minor)

    def flags(self) -> tuple[str, list[str], list[str]]:
        """Its `__version__`, and the flags to compile and to link against it."""
        version, compile_flags, link_flags = json.loads(_ask(_ASK_FLAGS, self.environment))
        return version, compile_flags, link_flags


def _ask(program: str, environment: dict[str, str]) -> str:
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"could not inspect TensorFlow:\n{result.stderr}")
    return result.stdout.splitlines()[-1]


def find() -> TensorFlow | None:
    """The user's own TensorFlow if there is one, and else the build environment's."""
    # pip runs the build on the user's interpreter, and hides its packages by these two variables.
    hiding = ("PYTHONPATH", "PYTHONNOUSERSITE")
    users = {name: value for name, value in os.environ.items() if name not in hiding}
    for environment in (users, dict(os.environ)):
        if found := json.loads(_ask(_ASK_DISTRIBUTION, environment)):
            return TensorFlow(found[0], found[1], environment)
    return None

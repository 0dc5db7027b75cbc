"""What setup.py can learn about the installer that runs it."""

import os
from pathlib import Path


def _of_pip(entry: str) -> list[str] | None:
    """pip runs an isolated build on the user's own interpreter, and hides its packages."""
    if "pip-build-env" not in os.environ.get("PYTHONPATH", ""):
        return None
    return os.fsdecode(Path(f"/proc/{os.getppid()}/{entry}").read_bytes()).split("\0")


def users_environment() -> dict[str, str]:
    """The variables with which this interpreter sees the user's packages, if it can."""
    variables = _of_pip("environ")
    if variables is None:
        return dict(os.environ)
    return dict(item.split("=", 1) for item in variables if "=" in item)


def installs_nothing_else() -> bool:
    """Whether the command is pip's `install` of this package alone, so no TensorFlow comes too."""
    words = _of_pip("cmdline") or []
    if "install" not in words:
        return False
    rest = words[words.index("install") + 1 :]
    lists = [word for word in rest if word.startswith(("-r", "--requirement", "--group"))]
    return not lists and sum(bool(word) and not word.startswith("-") for word in rest) == 1

"""What setup.py can learn about the program that runs it.

No standard tells a build what is installed with it. Where that cannot be told, the answers here
are those that leave the user's TensorFlow alone.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

# pip's own parser knows which of its options take a value.
_ASK_PIP = """
import sys
from pip._internal.cli.main_parser import parse_command
from pip._internal.commands import create_command
name, words = parse_command(sys.argv[1:])
options, wanted = create_command(name).parse_args(words)
lists = options.requirements or getattr(options, "dependency_groups", None)
scripts = getattr(options, "requirements_from_scripts", None)
print(name, *([] if lists or scripts else wanted + options.editables), sep="\\0", end="")
"""
_ASK_FOR_TENSORFLOW = """
import importlib.metadata as metadata
if names := metadata.packages_distributions().get("tensorflow"):
    name = min(names, key=len)  # plug-ins put files there too
    print(f"{name}=={metadata.version(name)}", end="")
"""
_PROJECT = re.compile(r"tf[-_.]imgops", re.IGNORECASE)


def _of_parent(entry: str) -> list[str]:
    return os.fsdecode(Path(f"/proc/{os.getppid()}/{entry}").read_bytes()).split("\0")[:-1]


def users_environment() -> dict[str, str]:
    """The variables with which this interpreter sees the user's packages, if it can."""
    # pip runs an isolated build on the user's own interpreter, and hides its packages.
    if "pip-build-env" not in os.environ.get("PYTHONPATH", ""):
        return dict(os.environ)
    return dict(item.split("=", 1) for item in _of_parent("environ") if "=" in item)


def _ask(script: str, *words: str) -> str:
    command = [sys.executable, "-c", script, *words]
    asked = subprocess.run(command, env=users_environment(), capture_output=True, text=True)
    return "" if asked.returncode else asked.stdout


def users_tensorflow() -> str:
    """As a requirement, or "" if there is none. It need not be in a state to be imported."""
    return _ask(_ASK_FOR_TENSORFLOW)


def named_tensorflow() -> str:
    """As a requirement, from "2.19", "2.19.1" or "tensorflow-cpu==2.19.1"."""
    given = os.environ.get("TF_IMGOPS_TENSORFLOW", "").strip()
    found = re.fullmatch(r"(?:([\w-]+) *== *)?(\d+\.\d+)(\.\d\w*|\.\*)?", given)
    if given and not found:
        sys.exit(
            f"TF_IMGOPS_TENSORFLOW must be like 2.19.1 or tensorflow-cpu==2.19.1, got {given!r}"
        )
    return f"{found[1] or 'tensorflow'}=={found[2]}{found[3] or '.*'}" if found else ""


def _pip() -> list[str]:
    """pip's command and, unless it also has a list of requirements, what it names."""
    words = _of_parent("cmdline")
    for index, word in enumerate(words):
        name = re.sub(r"^-m|[\d.]+$", "", Path(word).name)
        if name in ("pip", "__pip-runner__.py"):
            return _ask(_ASK_PIP, *words[index + 1 :]).split("\0")
        if not (name.startswith("python") or word.startswith("-")):
            break
    return []


def installs_nothing_else() -> bool:
    """Whether pip installs just this package, so that no other TensorFlow can come with it."""
    words = _pip()
    if len(words) != 2 or words[0] != "install":
        return False
    target = re.sub(r"\[.*\]$", "", words[1])
    folder = Path(f"/proc/{os.getppid()}/cwd", target)
    if folder.is_dir():
        return folder.samefile(Path(__file__).parents[1])
    return _PROJECT.match(Path(target.split()[0]).name) is not None

"""Where the library lies, and what it was built for."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

VERSION = "0.4.0"
LIBRARY, XLA_LIBRARY, INFO = "_imgops.so", "_imgops_xla.so", "_build_info.json"
PACKAGE = Path(__file__).absolute().parents[1]


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tf_imgops")


def spare_folder() -> Path:
    """For a library that is rebuilt by a user who may not write to the package."""
    return cache() / hashlib.sha256(os.fsencode(PACKAGE)).hexdigest()[:16]


def find(tensorflow: str) -> tuple[Path, dict[str, Any]]:
    """The folder of a library for this TensorFlow, or else of any, and its build's description."""
    found = []
    for folder in (spare_folder(), PACKAGE):
        try:
            info = json.loads((folder / INFO).read_text())
        except (OSError, ValueError):
            continue
        if info.get("tf_imgops") == VERSION:
            found.append((folder, info))
    return min(found, key=lambda item: item[1]["tensorflow"] != tensorflow, default=(PACKAGE, {}))

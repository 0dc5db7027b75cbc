"""Pickles of 0.1.0 and 0.2.0 name a private module for each class and function.

Later ones hold public names. Of the modules that those two name, these no longer define them.
"""

import sys
import types
from collections.abc import Mapping
from typing import Any

_FORMER = (
    *("_export", "_fold", "_glimpse", "_im2col", "_native", "_pad", "_resize", "_symbolic"),
    *("layers._operators", "_ops.tiles.api", "_runtime.form", "_runtime.symbolic"),
)


def register(public: Mapping[str, Any]) -> None:
    for former in _FORMER:
        name = f"tf_imgops.{former}"
        vars(sys.modules.setdefault(name, types.ModuleType(name))).update(public)

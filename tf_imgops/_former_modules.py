"""Pickles and Keras configs name the module of each class and function. These have moved."""

import importlib
import sys
import types

_MOVED = {
    "_export": ["_deploy.export"],
    "_fold": ["_ops.patches.api"],
    "_glimpse": ["_ops.glimpse.api"],
    "_im2col": ["_ops.patches.api"],
    "_native": ["_runtime.form", "_runtime.library"],
    "_pad": ["_ops.pad.api"],
    "_resize": ["_ops.resize.api"],
    "_symbolic": ["_runtime.symbolic"],
    "layers._operators": ["layers"],
}


def register() -> None:
    for former, homes in _MOVED.items():
        module = sys.modules[f"tf_imgops.{former}"] = types.ModuleType(f"tf_imgops.{former}")
        for home in homes:
            names = vars(importlib.import_module(f"tf_imgops.{home}"))
            vars(module).update({name: value for name, value in names.items() if name[0] != "_"})

"""Loads the op library, and the one that lets XLA compile its ops."""

import ctypes
import warnings
from typing import Any

import tensorflow as tf

from tf_imgops import _command_line
from tf_imgops._build import location, settings

REBUILD = "python -m tf_imgops build"


def _load() -> tuple[Any, str]:
    """Returns the ops, or None and the reason."""
    if not build_info:
        return None, "tf_imgops was installed without its native library"
    # Loading a library built for another TensorFlow can crash the process, so ask first.
    if (built_for := build_info["tensorflow"]) != tf.__version__:
        return None, f"tf_imgops was built for TensorFlow {built_for}, but this is {tf.__version__}"
    try:
        return tf.load_op_library(str(folder / location.LIBRARY)), ""
    except tf.errors.NotFoundError as error:
        return None, f"the native library of tf_imgops did not load ({error.message})"


def _load_for_xla() -> str:
    """Returns why that failed, if it did."""
    if "xla_problem" in build_info:
        return f"not built ({build_info['xla_problem']})"
    if settings.flag("TF_IMGOPS_XLA") is False:
        return "turned off by TF_IMGOPS_XLA=0"
    try:
        is_registered = ctypes.CDLL(str(folder / location.XLA_LIBRARY)).imgops_xla_is_registered
    except (OSError, AttributeError) as error:
        return f"did not load ({error})"
    is_registered.restype = ctypes.c_bool
    return "" if is_registered() else "refused by this version of XLA"


folder, build_info = location.find(tf.__version__)
ops: Any
ops, problem = (None, "") if _command_line.REBUILDS else _load()
xla_problem = _load_for_xla() if ops else "no op library"
if problem:
    problem += f". To build it for this TensorFlow, run: {REBUILD}"
    if settings.flag("TF_IMGOPS_REQUIRE_NATIVE"):
        raise ImportError(problem)
    warnings.warn(f"{problem}\nUntil then the slower portable form runs.", RuntimeWarning, 2)


def library_path() -> str:
    """The path of the op library, for a program that loads a SavedModel without Python.

    Raises:
        RuntimeError: if there is no library for this TensorFlow.
    """
    if problem:
        raise RuntimeError(problem)
    return str(folder / location.LIBRARY)

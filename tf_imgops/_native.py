"""Loads the op library, and decides between it and the portable form."""

import contextlib
import contextvars
import functools
import json
import os
import pathlib
import warnings
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tf_imgops._arguments import Integers

_LIBRARY = pathlib.Path(__file__).absolute().with_name("_imgops.so")
_REBUILD = "pip install --force-reinstall --no-deps --no-cache-dir <the tf_imgops source>"
_OFF = ("", "0", "false", "no", "off")
_portable = contextvars.ContextVar("portable", default=False)


def build_info() -> dict[str, Any]:
    return json.loads(_LIBRARY.with_name("_build_info.json").read_text())


def _load() -> tuple[Any, str]:
    """Returns the ops, or None and the reason."""
    try:
        built_for = build_info()["tensorflow"]
    except FileNotFoundError:
        return None, "tf_imgops was installed without its native library"
    # Loading a library built for another TensorFlow can crash the process, so ask first.
    if built_for != tf.__version__:
        return None, f"tf_imgops was built for TensorFlow {built_for}, but this is {tf.__version__}"
    try:
        return tf.load_op_library(str(_LIBRARY)), ""
    except tf.errors.NotFoundError as error:
        return None, f"the native library of tf_imgops did not load ({error.message})"


ops, problem = _load()
if problem:
    problem += f". To rebuild it, run: {_REBUILD}"
    if os.environ.get("TF_IMGOPS_REQUIRE_NATIVE", "").lower() not in _OFF:
        raise ImportError(problem)
    warnings.warn(f"{problem}\nUntil then the slower portable form runs.", RuntimeWarning, 2)


def library_path() -> str:
    """The path of the op library, for a program that loads a SavedModel without Python.

    Raises:
        RuntimeError: if there is no library for this TensorFlow.
    """
    if problem:
        raise RuntimeError(problem)
    return str(_LIBRARY)


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Makes the operators use only stock TensorFlow ops, in this thread.

    It acts on eager calls and on tracing. A `tf.function` that is already traced stays as it is.

    >>> with tf_imgops.portable():
    ...     tf_imgops.pad_v3([1, 2], [1, 0]).numpy().tolist()
    [0, 1, 2]
    """
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def tracing_for_xla() -> bool:
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def in_use() -> bool:
    return ops is not None and not _portable.get() and not tracing_for_xla()


@functools.lru_cache(maxsize=256)
def _eager_constant(values: Any, dtype: tf.DType) -> tf.Tensor:
    with tf.device("CPU:0"):
        return tf.constant(values, dtype)


def constant(values: Any, dtype: tf.DType) -> tf.Tensor:
    """A short vector for an op to read. Making one costs as much as a small op, hence the cache."""
    return _eager_constant(values, dtype) if tf.executing_eagerly() else tf.constant(values, dtype)


def vector(integers: Integers) -> tf.Tensor:
    return constant(integers.known, tf.int64) if integers.tensor is None else integers.tensor

"""Lets a block of code choose the form of its operators, and name the format that they are for."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf


class Target(NamedTuple):
    """What a graph is being traced for."""

    format: str = ""  # "onnx" or "litert"
    opset: int = 0


_block = contextvars.ContextVar("block", default=("", Target()))
open_blocks: list[str] = []  # the form of each block that any thread is in


@contextlib.contextmanager
def using(form: str, target: Target | None = None) -> Iterator[None]:
    """`form` is "portable", "native" for the kernels whatever would be chosen, or empty."""
    token = _block.set((form, target or named_target()))
    open_blocks.append(form)
    try:
        yield
    finally:
        open_blocks.remove(form)
        _block.reset(token)


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Makes the operators use only stock TensorFlow ops, in this thread and in replicas.

    It acts on eager calls and on tracing. A `tf.function` that is already traced stays as it is.

    >>> with tf_imgops.portable():
    ...     tf_imgops.pad_v3([1, 2], [1, 0]).numpy().tolist()
    [0, 1, 2]
    """
    with using("portable"):
        yield


def chosen() -> str:
    """Empty outside any block."""
    if not open_blocks:
        return ""
    # `strategy.run` starts threads, which cannot tell who started them.
    in_replica = tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context()
    return _block.get()[0] or ("portable" if in_replica and "portable" in open_blocks else "")


def named_target() -> Target:
    return _block.get()[1]

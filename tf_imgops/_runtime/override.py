"""Lets a block of code choose the form of its operators."""

import contextlib
import contextvars
from collections.abc import Iterator

import tensorflow as tf

_chosen = contextvars.ContextVar("form", default="")
open_blocks: list[str] = []  # the form of each block that any thread is in


@contextlib.contextmanager
def using(form: str) -> Iterator[None]:
    """`form` is "portable", or "native" for kernels that have not been checked yet."""
    token = _chosen.set(form)
    open_blocks.append(form)
    try:
        yield
    finally:
        open_blocks.remove(form)
        _chosen.reset(token)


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
    return _chosen.get() or ("portable" if in_replica and "portable" in open_blocks else "")

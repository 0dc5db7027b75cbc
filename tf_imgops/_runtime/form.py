"""Chooses between the native ops and the portable form."""

import contextlib
import contextvars
from collections.abc import Iterator

import tensorflow as tf

from tf_imgops._runtime import internals, library

_portable = contextvars.ContextVar("portable", default=False)
_open_blocks: list[None] = []  # one item for each `portable()` that any thread is in


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Makes the operators use only stock TensorFlow ops, in this thread and in replicas.

    It acts on eager calls and on tracing. A `tf.function` that is already traced stays as it is.

    >>> with tf_imgops.portable():
    ...     tf_imgops.pad_v3([1, 2], [1, 0]).numpy().tolist()
    [0, 1, 2]
    """
    token = _portable.set(True)
    _open_blocks.append(None)
    try:
        yield
    finally:
        _open_blocks.pop()
        _portable.reset(token)


def _asked_for_portable() -> bool:
    # `strategy.run` starts threads, which cannot tell who started them.
    return _portable.get() or (
        tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context()
    )


def is_native() -> bool:
    if library.ops is None or (_open_blocks and _asked_for_portable()):
        return False
    return not internals.tracing_for_xla()

"""Chooses between the native ops and the portable form."""

import contextlib
import contextvars
import math
from collections.abc import Iterator

import tensorflow as tf

from tf_imgops._runtime import gpu, internals, library
from tf_imgops._runtime.arguments import Shape

# Below this, a custom call saves no time. It also keeps shapes and the like, whose values XLA may
# need while it compiles, in stock ops.
_MIN_XLA_ELEMENTS = 1 << 14
_USUAL_BATCH = 8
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


def is_plain_eager() -> bool:
    """Whether nothing but its arguments decides the form of a call."""
    return not _open_blocks and tf.executing_eagerly()


def is_native(x: tf.Tensor, result: Shape, fuses: bool = False) -> bool:
    """For a call on a batch `x`. `fuses` says that XLA does better with the portable form."""
    if library.ops is None or (_open_blocks and _asked_for_portable()):
        return False
    if not internals.tracing_for_xla():
        return gpu.is_trusted()
    # A size that is unknown here may depend on data, which a custom call allows only for the batch.
    shapes = [tuple(x.shape), result]
    if fuses or any(None in shape[1:] for shape in shapes):
        return False
    elements = max(
        math.prod(n if n is not None else _USUAL_BATCH for n in shape) for shape in shapes
    )
    return elements >= _MIN_XLA_ELEMENTS and xla_runs_kernels()


def xla_runs_kernels() -> bool:
    """Whether a fresh trace for XLA may hold native ops."""
    # What is exported with jit_compile=True must be served without the library for XLA.
    if library.xla_problem or internals.tracing_for_export():
        return False
    accelerators = {device.device_type for device in tf.config.list_logical_devices()} - {"CPU"}
    if accelerators == {"GPU"} and library.setting("TF_IMGOPS_XLA_ON_GPU"):
        return bool(library.build_info["cuda"]) and gpu.is_trusted()
    return not accelerators

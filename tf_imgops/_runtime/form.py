"""Chooses between the native ops and the portable form."""

import math

import tensorflow as tf

from tf_imgops._runtime import converters, gpu, internals, library, override
from tf_imgops._runtime.arguments import Shape

# Below this, a custom call saves no time. It also keeps shapes and the like, whose values XLA may
# need while it compiles, in stock ops.
_MIN_XLA_ELEMENTS = 1 << 14
_USUAL_BATCH = 8


def is_plain_eager() -> bool:
    """Whether nothing but its arguments and its device decides the form of a call."""
    return not override.open_blocks and tf.executing_eagerly()


def is_native(x: tf.Tensor, result: Shape, fuses: bool = False, fuses_on_gpu: bool = False) -> bool:
    """For a call on a batch `x`. `fuses` says that XLA does better with the portable form."""
    if library.ops is None:
        return False
    if chosen := override.chosen():
        return chosen == "native"
    if converters.is_converting():
        return False
    if not internals.tracing_for_xla():
        return gpu.runs_kernels()
    # A size that is unknown here may depend on data, which a custom call allows only for the batch.
    shapes = [tuple(x.shape), result]
    if fuses or (fuses_on_gpu and gpu.in_use()) or any(None in shape[1:] for shape in shapes):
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
    if accelerators == {"GPU"}:
        return gpu.runs_kernels(under_xla=True)
    return not accelerators


def xla_can_assert() -> bool:
    """Whether the trace is for XLA, and may hold our op that checks a condition at run time."""
    stock_only = (
        library.ops is None or override.chosen() == "portable" or converters.is_converting()
    )
    return internals.tracing_for_xla() and not stock_only and xla_runs_kernels()

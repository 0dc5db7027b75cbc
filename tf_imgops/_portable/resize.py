"""resize_nearest in stock ops: one gather per axis."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops import _arguments, _native
from tf_imgops._portable import common
from tf_imgops._portable.common import Size


def resize(
    x: tf.Tensor,
    axes: range,
    shape: _arguments.Shape,
    size: _arguments.Integers,
    factors: tf.Tensor,
    sampling: str,
) -> tf.Tensor:
    """`shape` is what is known of the result. `factors` apply if `size` is empty."""
    old = common.dims(x)[axes.start : axes.stop]
    faults = {}
    if size.known != ():
        new = common.unpack("out_shape", size, len(axes))
    elif None in (new := [shape[axis] for axis in axes]):
        scaled = tf.cast(tf.stack(old), tf.float32) * factors
        faults["scale must give sizes from 1 to 2^31 - 1"] = ~tf.reduce_all(
            (scaled >= 1) & (scaled < 2.0**31)
        )
        values = tf.unstack(tf.cast(common.checked(scaled, faults), tf.int32), len(axes))
        new = [value if n is None else n for n, value in zip(new, values, strict=True)]
    x = common.checked(
        x,
        {
            f"axis {axis} must not be empty, before or after": (n < 1) | (out < 1)
            for axis, n, out in zip(axes, old, new, strict=True)
        },
    )
    steps = [
        (axis, (_static_sources if common.is_static(n, out) else _sources)(n, out, sampling))
        for axis, n, out in zip(axes, old, new, strict=True)
    ]

    def move(y: tf.Tensor, stack: bool = True) -> tf.Tensor:
        for axis, sources in steps:
            y = _resize_axis(y, axis, sources, stack)
        return y

    # Under XLA a broadcast is faster than stacking copies, but its gradient is much slower.
    forward = functools.partial(move, stack=False) if _native.tracing_for_xla() else None
    return common.moved(move, x, forward=forward)


def _resize_axis(x: tf.Tensor, axis: int, sources: Any, stack: bool) -> tf.Tensor:
    """Whole ratios need no gather, whose gradient is a slow scatter."""
    if tf.is_tensor(sources):
        return common.gather(x, axis, sources)
    shape, out = common.dims(x), len(sources)
    n, first = shape[axis], int(sources[0])
    if n % out == 0 and np.array_equal(sources, np.arange(first, n, n // out)):
        return common.take(x, axis, first, n, n // out)
    if out % n or not np.array_equal(sources, np.arange(out) // (out // n)):
        return common.gather(x, axis, sources)
    outer, inner = common.product(shape[: axis + 1]), common.product(shape[axis + 1 :])
    x, copies = tf.reshape(x, [outer, 1, inner]), out // n
    repeated = (
        tf.concat([x] * copies, 1)
        if stack and copies <= 8
        else tf.broadcast_to(x, [outer, copies, inner])
    )
    return tf.reshape(repeated, [*shape[:axis], out, *shape[axis + 1 :]])


def _static_sources(n: int, out: int, sampling: str) -> np.ndarray:
    i = np.arange(out, dtype=np.int64)
    if sampling == "half_pixel":
        return ((2 * i + 1) * n // (2 * out)).astype(np.int32)
    corner = int(sampling == "align_corners")
    ratio = np.float32(n - corner) / np.float32(out - corner) if out > 1 else np.float32(0)
    t = (ratio * i.astype(np.float32)).astype(np.float64)
    return np.minimum(t + corner / 2, n - 1).astype(np.int32)


def _round(value: tf.Tensor) -> tf.Tensor:
    """To the 24 digits of a float32."""
    return tf.cast(tf.cast(value, tf.float32), tf.int64)


def _sources(n: Size, out: Size, sampling: str) -> tf.Tensor:
    """The float32 rule in fixed-point integers.

    Grappler and XLA both rearrange float arithmetic, which would pick other pixels.
    """
    n, out = tf.cast(n, tf.int64), tf.maximum(tf.cast(out, tf.int64), 1)
    i = tf.cast(tf.range(tf.cast(out, tf.int32)), tf.int64)
    if sampling == "half_pixel":
        return tf.cast((2 * i + 1) * n // (2 * out), tf.int32)
    corner = int(sampling == "align_corners")
    # The largest power of two that leaves room for `n`, counted as 2 * half.
    powers = tf.constant(1 << np.arange(61), tf.int64)
    half = tf.reduce_max(tf.where(powers <= 2**60 // tf.maximum(n, 1), powers, 1))
    numerator, denominator = _round(n - corner) * half, _round(tf.maximum(out - corner, 1))
    quotient = numerator // denominator
    # The last bit records a remainder, so that an inexact quotient is never taken for a tie.
    ratio = _round(2 * quotient + tf.minimum(numerator - quotient * denominator, 1))
    sources = (_round(ratio * _round(i)) + corner * half) // (2 * half)
    return tf.cast(tf.minimum(sources, n - 1), tf.int32)

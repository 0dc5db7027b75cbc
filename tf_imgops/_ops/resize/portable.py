"""resize_nearest in stock ops: one gather per axis."""

import functools

import numpy as np
import tensorflow as tf

from tf_imgops._ops.resize import geometry
from tf_imgops._runtime import arguments, internals, sizes, stock
from tf_imgops._runtime.sizes import Size

# Up to this many, stacked copies have a faster gradient than a broadcast.
_MAX_STACKED = 8


def resize(
    x: tf.Tensor, axes: range, size: arguments.Integers, scale: geometry.Scale, sampling: str
) -> tf.Tensor:
    """`scale` applies if `size` is empty."""
    image = sizes.of_tensor(x, tf.int64)
    if size.known != ():
        rule = geometry.resized(image, axes, stock.unpack("out_shape", size, len(axes)))
    else:
        factors = arguments.per_axis("scale", scale.known or (None,), len(axes))
        if scale.tensor is not None:
            values = tf.unstack(tf.broadcast_to(scale.tensor, [len(axes)]))
            factors = tuple(known or value for known, value in zip(factors, values, strict=True))
        rule = geometry.scaled(image, axes, factors)

    def move(y: tf.Tensor, new: list[Size], stack: bool = True) -> tf.Tensor:
        old = sizes.of_tensor(y)
        unordered = sum(not sizes.is_static(old[axis], new[axis]) for axis in axes)
        if unordered and len(axes) > 1 and not internals.tracing_for_xla():
            return _resize_at_once(y, axes, new, sampling)
        for axis in stock.shrinking_first(old, new):
            y = _resize_axis(y, axis, new[axis], sampling, stack) if axis in axes else y
        return y

    def rebuild(dy: tf.Tensor) -> tuple[list[Size], stock.Move]:
        new = [
            a if sizes.is_static(a) else b for a, b in zip(shape, sizes.of_tensor(dy), strict=True)
        ]
        return sizes.of_tensor(x), functools.partial(move, new=new)

    with stock.guarded(rule, x) as shape:
        # Under XLA a broadcast is faster than stacking copies, but its gradient is much slower.
        broadcast = functools.partial(move, new=shape, stack=False)
        forward = broadcast if internals.tracing_for_xla() else None
        return stock.moved(functools.partial(move, new=shape), x, forward=forward, rebuild=rebuild)


def _resize_at_once(x: tf.Tensor, axes: range, new: list[Size], sampling: str) -> tf.Tensor:
    """Axis by axis, one might grow before another shrinks, and Python cannot tell which."""
    old, pixels = sizes.of_tensor(x), tf.zeros([], tf.int32)
    for axis in axes:
        pixels = tf.expand_dims(pixels, -1) * old[axis] + _sources(old[axis], new[axis], sampling)
    flat = [
        sizes.product(part)
        for part in (old[: axes.start], old[axes.start : axes.stop], old[axes.stop :])
    ]
    return tf.reshape(tf.gather(tf.reshape(x, flat), tf.reshape(pixels, [-1]), axis=1), new)


def _resize_axis(x: tf.Tensor, axis: int, out: Size, sampling: str, stack: bool) -> tf.Tensor:
    """Whole ratios need no gather, whose gradient is a slow scatter."""
    n = sizes.of_tensor(x)[axis]
    if not sizes.is_static(n, out) or out > stock.MAX_STORED_INDICES:
        return stock.gather(x, axis, _sources(n, out, sampling))
    sources = _static_sources(n, out, sampling)
    first = int(sources[0])
    if n % out == 0 and np.array_equal(sources, np.arange(first, n, n // out)):
        return stock.take(x, axis, first, n, n // out)
    if out % n or not np.array_equal(sources, np.arange(out) // (out // n)):
        return stock.gather(x, axis, sources)
    return stock.repeated(x, axis, out // n, stack and out // n <= _MAX_STACKED)


def _static_sources(n: int, out: int, sampling: str) -> np.ndarray:
    i = np.arange(out, dtype=np.int64)
    if sampling == "half_pixel":
        return ((2 * i + 1) * n // (2 * out)).astype(np.int32)
    corner = int(sampling == "align_corners")
    ratio = np.float32(n - corner) / np.float32(out - corner) if out > 1 else np.float32(0)
    t = (ratio * i.astype(np.float32)).astype(np.float64)
    return np.minimum(t + corner / 2, n - 1).astype(np.int32)


def _round(value: tf.Tensor) -> tf.Tensor:
    """To the 24 digits of a float32. Without the floor, tf2onnx would drop the pair of casts."""
    return tf.cast(tf.floor(tf.cast(value, tf.float32)), tf.int64)


def _sources(n: Size, out: Size, sampling: str) -> tf.Tensor:
    """The float32 rule in fixed-point integers.

    Grappler and XLA both rearrange float arithmetic, which would pick other pixels.
    """
    i = stock.arange(out, tf.int64)
    n, out = tf.cast(n, tf.int64), tf.maximum(tf.cast(out, tf.int64), 1)
    if sampling == "half_pixel":
        return tf.cast(sizes.floor_div((2 * i + 1) * n, 2 * out), tf.int32)
    corner = int(sampling == "align_corners")
    # The largest power of two that leaves room for `n`, counted as 2 * half.
    powers = tf.constant(1 << np.arange(61), tf.int64)
    half = tf.reduce_max(
        tf.where(powers <= sizes.floor_div(powers[-1], tf.maximum(n, 1)), powers, 1)
    )
    numerator, denominator = _round(n - corner) * half, _round(tf.maximum(out - corner, 1))
    quotient = sizes.floor_div(numerator, denominator)
    # The last bit records a remainder, so that an inexact quotient is never taken for a tie.
    ratio = _round(2 * quotient + tf.minimum(numerator - quotient * denominator, 1))
    sources = sizes.floor_div(_round(ratio * _round(i)) + corner * half, 2 * half)
    return tf.cast(tf.minimum(sources, n - 1), tf.int32)

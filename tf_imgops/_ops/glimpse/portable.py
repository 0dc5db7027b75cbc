"""extract_glimpse in stock ops: one gather of whole pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._ops.glimpse import geometry
from tf_imgops._ops.glimpse.geometry import Options
from tf_imgops._runtime import arguments, internals, sizes, stock
from tf_imgops._runtime.sizes import Size

_FAR = 2.0**30
_LARGEST_FLOAT = 3.4028235e38


def _corner(offset: tf.Tensor, n: Size, size: int, options: Options) -> tf.Tensor:
    """Where the glimpse begins, in pixels. What is not finite comes out far away.

    Each step ends in a select, through which no optimiser can fuse or regroup the arithmetic.
    """

    def settle(value: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.abs(value) <= _LARGEST_FLOAT, value, _LARGEST_FLOAT)

    n = tf.cast(n, tf.float32)
    p = settle(offset)
    if options.normalized:
        p = settle(p * n)
    if options.centered:
        p = settle(p * 0.5 + n * 0.5)
    q = p - size / 2
    return tf.where(tf.abs(q) < _FAR, q, _FAR)


def _noise(shape: list[Size], dtype: tf.DType, kind: str, seed: tf.Tensor | None) -> tf.Tensor:
    if dtype.is_complex:
        return tf.complex(*tf.unstack(_noise([2, *shape], dtype.real_dtype, kind, seed), 2))
    if seed is None:
        draw = tf.random.normal if kind == "gaussian" else tf.random.uniform
        values = draw(shape, dtype=dtype)
    else:
        draw = tf.random.stateless_normal if kind == "gaussian" else tf.random.stateless_uniform
        # XLA reads only 32 bits of each value.
        values = draw(shape, tf.cast(seed + seed // np.int64(2**32) * 40503, tf.int32), dtype=dtype)
    return values if kind == "gaussian" else values * 2 - 1


def _pixels(
    x: tf.Tensor, planes: tf.Tensor, starts: list[tf.Tensor], size: list[int], last: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """A glimpse of each of `planes`, as [glimpses, height, width, channels], and its inner part."""
    shape = sizes.of_tensor(x)
    count, channels = (shape[0], shape[3]) if last else (shape[0] * shape[1], 1)
    sides = shape[1:3] if last else shape[2:]
    height, width = (sizes.maximum(n, 1) for n in sides)
    # An empty image needs one pixel for the gather to read.
    for axis, n in enumerate([height, width], 1 if last else 2):
        x = stock.shifted(x, axis, 0, n)

    rows = starts[0][:, None, None] + stock.arange(size[0])[:, None]
    columns = starts[1][:, None, None] + stock.arange(size[1])
    inside = ((rows >= 0) & (rows < sides[0])) & ((columns >= 0) & (columns < sides[1]))
    planes = planes[:, None, None]
    rows, columns = sizes.clip(rows, 0, height - 1), sizes.clip(columns, 0, width - 1)
    # gather_nd has the faster gradient, but refuses an empty tensor, and under XLA a batch that
    # depends on data.
    may_vary = internals.tracing_for_xla() and x.shape[0] is None
    by_gather_nd = sizes.is_static(channels) and channels > 0 and not may_vary

    def by_number(image: tf.Tensor) -> tf.Tensor:
        image = tf.reshape(image, [count * height * width, channels])
        pixels = (planes * height + rows) * width + columns
        if by_gather_nd:
            return tf.gather_nd(image, pixels[..., None])
        return stock.gather(image, 0, pixels)

    def by_position(image: tf.Tensor) -> tf.Tensor:
        grid = sizes.of_tensor(inside)
        positions = tf.stack([tf.broadcast_to(i, grid) for i in (planes, rows, columns)], -1)
        return tf.gather_nd(tf.reshape(image, [count, height, width, channels]), positions)

    # XLA copies a gradient that it has scattered into another shape.
    if by_gather_nd and last and internals.tracing_for_xla():
        return stock.moved(by_position, x, forward=by_number), inside[..., None]
    return stock.moved(by_number, stock.keeping_its_batch(x)), inside[..., None]


@tf.custom_gradient
def _weighed(values: tf.Tensor, weight: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
    """A pixel of weight 0 takes no part, so an infinite neighbour does not give NaN.

    It is `tf.math.multiply_no_nan`, which does not convert to ONNX.
    """

    def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        dy = tf.convert_to_tensor(dy)
        products = tf.math.real(tf.math.multiply_no_nan(tf.math.conj(values), dy))
        return _weighed(dy, weight), tf.reduce_sum(products, [1, 2, 3], keepdims=True)

    # Finite values stay in, for tf.vectorized_map, which drops a custom gradient.
    counts = tf.not_equal(weight, 0) | (tf.abs(tf.stop_gradient(values)) < float("inf"))
    return tf.where(counts, values, 0) * tf.cast(weight, values.dtype), gradient


def _blend(patch: tf.Tensor, fractions: list[tf.Tensor], size: tuple[int, ...]) -> tf.Tensor:
    for axis, (fraction, n) in enumerate(zip(fractions, size, strict=True), 1):
        fraction = tf.cast(fraction, patch.dtype.real_dtype)[:, None, None, None]
        near, far = (stock.take(patch, axis, first, first + n) for first in (0, 1))
        patch = _weighed(near, 1 - fraction) + _weighed(far, fraction)
    return patch


def glimpse(
    x: tf.Tensor, offsets: tf.Tensor, seed: tf.Tensor | None, options: Options
) -> tf.Tensor:
    rule = geometry.glimpses(options, *(sizes.of_tensor(t, tf.int64) for t in (x, offsets)))
    with stock.guarded(rule, x) as shape:
        return tf.reshape(_sample(x, offsets, seed, options), shape)


def _sample(
    x: tf.Tensor, offsets: tf.Tensor, seed: tf.Tensor | None, options: Options
) -> tf.Tensor:
    shape, (batch, *each, _), last = (
        sizes.of_tensor(x),
        sizes.of_tensor(offsets),
        options.channels_last,
    )
    # Each plane of each glimpse is treated as a glimpse of its own.
    grid = [batch, sizes.product(each), 1 if last else shape[1]]
    offsets = tf.reshape(offsets, [*grid[:2], 1, 2])
    planes = tf.reshape(tf.range(grid[0] * grid[2]), [grid[0], 1, grid[2]])

    def flat(values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.broadcast_to(values, grid), [sizes.product(grid)])

    sides = shape[1:3] if last else shape[2:]
    corners = [flat(_corner(offsets[..., i], sides[i], options.size[i], options)) for i in (0, 1)]
    starts = [tf.cast(tf.floor(q) if options.bilinear else q, tf.int32) for q in corners]
    size = [n + options.bilinear for n in options.size]
    wide = tf.cast(x, arguments.sum_dtype(x.dtype)) if options.bilinear else x
    y, inside = _pixels(wide, flat(planes), starts, size, last)

    outside = tf.zeros([], y.dtype)
    if options.noise != "zero":
        outside = tf.cast(_noise(sizes.of_tensor(y), x.dtype, options.noise, seed), y.dtype)
    y = tf.where(inside, y, outside)
    if options.bilinear:
        fractions = [
            q - tf.cast(start, tf.float32) for q, start in zip(corners, starts, strict=True)
        ]
        y = tf.cast(_blend(y, fractions, options.size), x.dtype)
    return y

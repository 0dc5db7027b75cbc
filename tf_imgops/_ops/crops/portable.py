"""extract_crops in stock ops: one gather of whole pixels."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_imgops._ops.crops import geometry
from tf_imgops._runtime import sizes, stock
from tf_imgops._runtime.sizes import Size


def crops(
    x: tf.Tensor, size: Sequence[int], corners: tf.Tensor, constant: Any, last: bool
) -> tf.Tensor:
    image, placed = sizes.of_tensor(x, tf.int64), sizes.of_tensor(corners, tf.int64)
    with stock.guarded(geometry.crops(image, size, placed, last), x) as shape:
        grid = [shape[0], sizes.product(shape[1 : len(placed) - 1])]
        images = tf.broadcast_to(stock.arange(shape[0], tf.int64)[:, None, None], [*grid, 1])
        rows = tf.concat([images, tf.reshape(corners, [*grid, len(size)])], 2)
        return tf.reshape(
            indexed_crops(
                stock.keeping_its_batch(x),
                size,
                tf.reshape(rows, [grid[0] * grid[1], 1 + len(size)]),
                constant,
                last,
            ),
            shape,
        )


def indexed_crops(
    x: tf.Tensor, size: Sequence[int], corners: tf.Tensor, constant: Any, last: bool
) -> tf.Tensor:
    """[G, planes, *size, channels], for `corners` that begin with the number of their image."""
    image = sizes.of_tensor(x)
    pixels, inside = locate(image, size, corners, last)

    def move(y: tf.Tensor, constant: Any = constant) -> tf.Tensor:
        if constant is not None and not tf.is_tensor(constant):
            constant = constant.astype(y.dtype.as_numpy_dtype)
        value = tf.zeros([], y.dtype) if constant is None else tf.reshape(constant, [])
        y = tf.reshape(y, list_shape(sizes.of_tensor(y), last))
        # An empty image needs one pixel for the gather to read.
        y = stock.shifted(y, 0, 0, sizes.maximum(sizes.of_tensor(y)[0], 1))
        return tf.where(inside, stock.gather(y, 0, pixels), value)

    return stock.moved(move, *([x, constant] if tf.is_tensor(constant) else [x]))


def list_shape(image: Sequence[Size], last: bool) -> list[Size]:
    """[pixels of all planes, channels]."""
    return [sizes.product(image[:-1]), image[-1]] if last else [sizes.product(image), 1]


def locate(
    image: Sequence[Size], size: Sequence[Size], corners: tf.Tensor, last: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """The row in `list_shape` for each of [G, planes, *size], and whether there is one."""
    sides, planes = (image[1:-1], 1) if last else (image[2:], image[1])
    number, wide = tf.cast(corners[:, :1], tf.int32), corners.dtype
    pixels, inside = number * planes + stock.arange(planes), (number >= 0) & (number < image[0])
    for axis, (n, length) in enumerate(zip(sides, size, strict=True), 1):
        # Clipped, a corner cannot wrap, and is still as far out as it matters.
        start = sizes.clip(corners[:, axis], -sizes.cast(length, wide), sizes.cast(n, wide))
        i = tf.reshape(tf.cast(start, tf.int32), [-1] + [1] * (axis + 1)) + stock.arange(length)
        pixels = tf.expand_dims(pixels, -1) * n + i
        inside = tf.expand_dims(inside, -1) & (i >= 0) & (i < n)
    return tf.where(inside, pixels, 0), tf.expand_dims(inside, -1)

"""extract_crops."""

import functools

import numpy as np
import tensorflow as tf

from tf_imgops._ops.crops import geometry, portable
from tf_imgops._runtime import arguments, form, layout, public, replay, sizes
from tf_imgops._runtime.arguments import Ints, Shape, TensorLike
from tf_imgops._runtime.library import ops


@public.operator
def extract_crops(
    x: TensorLike,
    size: Ints,
    corners: TensorLike,
    *,
    constant_value: TensorLike | None = None,
    data_format: str | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Cuts out boxes of one size, at whole-pixel positions: `y[j] = x[corner + j]`.

    >>> image = tf.reshape(tf.range(9), [3, 3, 1])
    >>> tf_imgops.extract_crops(image, 2, [1, 2], constant_value=-1)[..., 0].numpy().tolist()
    [[5, -1], [8, -1]]

    Args:
        x: A batch of signals, images or volumes, or one image.
        size: A constant int, or one for each of the S spatial axes.
        corners: The first pixel of each crop, as integers: `[N, S]`, or `[N, G, S]` for G crops per
            image. One image takes `[S]` or `[G, S]`.
        constant_value: What lies outside the image; 0 by default.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        A crop for each corner: `[N, ...]` or `[N, G, ...]`.
    """
    name, axes = arguments.op_name(name), layout.parse(data_format)
    x, corners = arguments.tensor("x", x), _as_int64(corners)
    constant = None
    if constant_value is not None:
        constant = arguments.fill_value("constant_value", constant_value, x.dtype)
    shapes = arguments.shape_of("x", x), arguments.shape_of("corners", corners)
    sides, one_image, shape = _plan(axes, arguments.integers("size", size), *shapes)
    if one_image:
        x, corners = tf.expand_dims(x, 0), tf.expand_dims(corners, 0)
    if form.is_native(x, shape):
        constant = sizes.constant((), x.dtype) if constant is None else constant
        y = replay.run(
            ops.imgops_crops,
            x,
            corners,
            sizes.constant(sides),
            constant,
            channels_last=axes.last,
            name=name,
        )
    else:
        y = tf.identity(portable.crops(x, sides, corners, constant, axes.last), name)
    y = sizes.with_shape(y, shape)
    return tf.squeeze(y, 0) if one_image else y


def _as_int64(corners: TensorLike) -> tf.Tensor:
    given = arguments.integer_tensor("corners", arguments.tensor("corners", corners))
    wide = given if given.dtype is tf.int64 else tf.cast(given, tf.int64)
    return tf.where(wide < 0, np.int64(tf.int64.max), wide) if given.dtype is tf.uint64 else wide


@functools.lru_cache(maxsize=256)
def _plan(
    axes: layout.Layout, size: tuple[int, ...], image: Shape, corners: Shape
) -> tuple[tuple[int, ...], bool, Shape]:
    """The size per axis, whether `image` needs a batch axis, and the result's shape with it."""
    size = axes.per_axis("size", size, image)
    one_image = axes.is_one_image(len(image))
    batch, placed = (sizes.of_shape((1, *s) if one_image else s) for s in (image, corners))
    return size, one_image, geometry.crops(batch, size, placed, axes.last).static_shape()

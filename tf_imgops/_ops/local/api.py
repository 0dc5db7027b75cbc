"""local_correlation and local_filter."""

import functools

import tensorflow as tf

from tf_imgops._ops.local import geometry, portable
from tf_imgops._ops.local.geometry import Neighbourhood, Options
from tf_imgops._ops.patches.geometry import PadsLike
from tf_imgops._runtime import arguments, form, layout, public, replay, sizes
from tf_imgops._runtime.arguments import Int, Ints, Shape, TensorLike
from tf_imgops._runtime.library import ops


@public.operator
def local_correlation(
    query: TensorLike,
    x: TensorLike,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: PadsLike = "same",
    stride: Ints = 1,
    *,
    groups: Int = 1,
    upsample: Ints = 1,
    data_format: str | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The dot product of each pixel of `query` with each pixel in its window of `x`.

    >>> x = tf.constant([[[1.0], [2.0], [3.0]]])
    >>> tf_imgops.local_correlation(10 * x, x, 3, data_format="NWC")[0].numpy().tolist()
    [[0.0, 10.0, 20.0], [20.0, 40.0, 60.0], [60.0, 90.0, 0.0]]

    Args:
        query: Floats with the channels of `x`, and `upsample` pixels along each axis per window.
        x: A batch of signals, images or volumes, or one image, of the same dtype.
        kernel_size: The window's size: an int, or one per spatial axis.
        dilation: The step between a window's taps, likewise.
        padding: As in `unfold`, or "inside" to slide each window back into the image.
        stride: The step between windows: an int, or one per spatial axis.
        groups: The channels form so many groups, each with dot products of its own.
        upsample: So many pixels along each axis share a window: an int, or one per spatial axis.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        The pixels of `query`, each with a channel for every tap of every group.
    """
    options = Options.parse(kernel_size, dilation, padding, stride, groups, upsample)
    return _call("query", query, x, options, layout.parse(data_format), arguments.op_name(name))


@public.operator
def local_filter(
    x: TensorLike,
    weights: TensorLike,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: PadsLike = "same",
    stride: Ints = 1,
    *,
    groups: Int = 1,
    upsample: Ints = 1,
    data_format: str | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """A convolution in which every pixel has a kernel of its own.

    >>> x = tf.constant([[[1.0], [2.0], [3.0]]])
    >>> left_self_right = tf.eye(3)[None, ::-1]
    >>> tf_imgops.local_filter(x, left_self_right, 3, data_format="NWC")[0].numpy().tolist()
    [[2.0], [2.0], [2.0]]

    Args:
        x: A batch of signals, images or volumes, or one image, of floats.
        weights: Of the same dtype, and shaped like the result of `local_correlation`.
        kernel_size: The window's size: an int, or one per spatial axis.
        dilation: The step between a window's taps, likewise.
        padding: As in `unfold`, or "inside" to slide each window back into the image.
        stride: The step between windows: an int, or one per spatial axis.
        groups: The channels form so many groups, each with weights of its own.
        upsample: So many pixels along each axis share a window: an int, or one per spatial axis.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        The pixels of `weights`, each with the channels of `x`.
    """
    options = Options.parse(kernel_size, dilation, padding, stride, groups, upsample)
    return _call("weights", weights, x, options, layout.parse(data_format), arguments.op_name(name))


def _call(
    role: str,
    other: TensorLike,
    image: TensorLike,
    options: Options,
    axes: layout.Layout,
    name: str | None,
) -> tf.Tensor:
    """`role` is the name of the input beside x, which tells the two functions apart."""
    x, other = arguments.floats({"x": image, role: other})
    shapes = arguments.shape_of(role, other), arguments.shape_of("x", x)
    near, one_image, shape = _plan(role, options, axes, *shapes)
    if one_image:
        x, other = tf.expand_dims(x, 0), tf.expand_dims(other, 0)
    inputs = (other, x) if role == "query" else (x, other)
    if form.is_native(x, shape):
        op = ops.imgops_local_correlation if role == "query" else ops.imgops_local_filter
        y = replay.run(op, *inputs, **near.attributes(), name=name)
    else:
        function = portable.correlation if role == "query" else portable.filtered
        y = tf.identity(function(*inputs, near), name)
    y = sizes.with_shape(y, shape)
    return tf.squeeze(y, 0) if one_image else y


@functools.lru_cache(maxsize=256)
def _plan(
    role: str, options: Options, axes: layout.Layout, other: Shape, image: Shape
) -> tuple[Neighbourhood, bool, Shape]:
    """Also whether the inputs need a batch axis, and the result's shape with that axis."""
    near, one_image = options.for_image(axes, image), axes.is_one_image(len(image))
    if len(other) != len(image):
        raise ValueError(f"{role} must have the rank of x {list(image)}, got shape {list(other)}")
    rule = geometry.correlated if role == "query" else geometry.filtered
    batches = (sizes.of_shape((1, *shape) if one_image else shape) for shape in (other, image))
    return near, one_image, rule(near, *batches).static_shape()

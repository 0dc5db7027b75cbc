"""resize_nearest: its arguments, native call and gradients."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_imgops import _arguments, _backward, _native, _symbolic
from tf_imgops._arguments import Shape
from tf_imgops._portable import resize as portable_resize


@_symbolic.operator
def resize_nearest(
    input: Any,
    out_shape: Any = None,
    scale: Any = None,
    name: str | None = None,
    actual_shape: Any = None,
    align_corners: bool = True,
    data_format: str | None = "NCHW",
    *,
    half_pixel_centers: bool = False,
) -> tf.Tensor:
    """Resizes images by copying the nearest pixel, so that any dtype stays exact.

    >>> tf_imgops.resize_nearest([[[[1, 2, 3]]]], [1, 6], align_corners=False).numpy().tolist()
    [[[[1, 1, 2, 2, 3, 3]]]]

    Args:
        input: One image `[C, H, W]`, a batch `[N, C, H, W]`, or volumes `[N, C, D, H, W]`.
        out_shape: The new size: a 1-D tensor, or a list of ints and scalar tensors.
        scale: Without `out_shape`, a factor for the size: one for all axes, or one per axis.
        name: A name for the op.
        actual_shape: Overrides both `out_shape` and `scale`, as in Paddle.
        align_corners: Maps the corner pixels onto each other. If False, this is PyTorch's
            "nearest".
        data_format: "NCHW", "NHWC", or None for Keras's setting.
        half_pixel_centers: Overrides `align_corners` and samples at pixel centres, like
            `tf.image.resize` and PyTorch's "nearest-exact".

    Returns:
        The resized images.
    """
    sampling = parse_sampling(align_corners, half_pixel_centers)
    last = _arguments.channels_last(data_format)
    x = _arguments.tensor("input", input)
    image = _arguments.shape_of("input", x)
    axes = spatial_axes(image, last)
    if out_shape is None and scale is None:
        raise ValueError("one of out_shape and scale must be given, but both are None")

    factors = Scale(())
    if actual_shape is not None or out_shape is not None:
        argument = "out_shape" if actual_shape is None else "actual_shape"
        size = _arguments.run_time_integers(
            argument, out_shape if actual_shape is None else actual_shape
        )
        shape = _resized(image, axes, argument, size.known)
    else:
        factors = parse_scale(scale)
        size = _arguments.Integers(())
        shape = _scaled(image, axes, factors.known)

    if _native.in_use():
        y = _native.ops.imgops_resize_nearest(
            x, _native.vector(size), _vector(factors), sampling, last, name
        )
    else:
        y = tf.identity(
            portable_resize.resize(x, axes, shape, size, _vector(factors), sampling), name
        )
    return _arguments.with_shape(y, shape)


def parse_sampling(align_corners: Any, half_pixel_centers: Any) -> str:
    aligned = _arguments.flag("align_corners", align_corners)
    if _arguments.flag("half_pixel_centers", half_pixel_centers):
        return "half_pixel"
    return "align_corners" if aligned else "floor"


class Scale(NamedTuple):
    """Factors that may be known, in whole or in part, only at run time."""

    known: tuple[float | None, ...] | None  # None if even their number is unknown
    tensor: tf.Tensor | None = None  # None if all are known


def parse_scale(scale: Any) -> Scale:
    if _arguments.is_tensor(scale) and tf.get_static_value(tf.convert_to_tensor(scale)) is None:
        if (scale.shape.rank or 0) > 1:
            raise ValueError(f"scale must have rank 0 or 1, got shape {scale.shape}")
        tensor = tf.reshape(_arguments.real_tensor("scale", scale, tf.float32), [-1])
        return Scale(None if tensor.shape[0] is None else (None,) * tensor.shape[0], tensor)
    value = _arguments.plain("scale", scale)
    if isinstance(value, list | tuple):
        parts = [parse_scale(item) for item in value]
        if not 1 <= len(parts) <= 3 or any(len(part.known or [0]) != 1 for part in parts):
            raise ValueError(f"scale must be one number, or one per axis, got {scale!r}")
        known = tuple(part.known[0] if part.known else None for part in parts)
        if None not in known:
            return Scale(known)
        return Scale(known, tf.concat([_vector(part) for part in parts], 0))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"scale must be one number, or one per axis, got {scale!r}")
    if not 0 < value < math.inf:
        raise ValueError(f"scale must be positive and finite, got {scale!r}")
    return Scale((float(value),))


def _vector(scale: Scale) -> tf.Tensor:
    return _native.constant(scale.known, tf.float32) if scale.tensor is None else scale.tensor


@functools.lru_cache(maxsize=256)
def spatial_axes(image: Shape, channels_last: bool) -> range:
    if len(image) not in (3, 4, 5):
        raise ValueError(f"input must have rank 3, 4 or 5, got shape {list(image)}")
    end = len(image) - channels_last
    axes = range(end - (3 if len(image) == 5 else 2), end)
    if any(image[axis] == 0 for axis in axes):
        raise ValueError(f"input must not have an empty spatial axis, got shape {list(image)}")
    return axes


@functools.lru_cache(maxsize=256)
def _resized(image: Shape, axes: range, argument: str, size: Shape | None) -> Shape:
    if size is not None and len(size) != len(axes):
        raise ValueError(
            f"{argument} must have {len(axes)} values for input of shape {list(image)}, "
            f"got {list(size)}"
        )
    size = size or (None,) * len(axes)
    return _arguments.within_limit((*image[: axes.start], *size, *image[axes.stop :]))


@functools.lru_cache(maxsize=256)
def _scaled(image: Shape, axes: range, factors: tuple[float | None, ...] | None) -> Shape:
    size: list[int | None] = []
    for axis, factor in zip(
        axes, _arguments.per_axis("scale", factors or (None,), len(axes)), strict=True
    ):
        if image[axis] is None or factor is None:
            size.append(None)
            continue
        with np.errstate(over="ignore"):
            scaled = float(np.float32(image[axis]) * np.float32(factor))
        if not 1 <= scaled <= _arguments.MAX_ARGUMENT:
            raise ValueError(
                f"scale {factor} takes size {image[axis]} to {scaled}, "
                f"which is not between 1 and {_arguments.MAX_ARGUMENT}"
            )
        size.append(int(scaled))
    return _resized(image, axes, "scale", tuple(size))


def _size_of(x: tf.Tensor, channels_last: bool) -> tf.Tensor:
    count = tf.maximum(tf.rank(x) - 2, 2) if x.shape.rank is None else max(x.shape.rank - 2, 2)
    return _backward.sizes(x, slice(-count - 1, -1) if channels_last else slice(-count, None))


@tf.RegisterGradient("Imgops>ResizeNearest")
def _resize_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    options = _backward.attributes(op, "sampling", "channels_last")
    size = _size_of(op.inputs[0], options["channels_last"])
    return [_native.ops.imgops_resize_nearest_grad(dy, size, **options), None, None]


@tf.RegisterGradient("Imgops>ResizeNearestGrad")
def _resize_grad_gradient(op: tf.Operation, ddx: tf.Tensor) -> list[tf.Tensor | None]:
    options = _backward.attributes(op, "sampling", "channels_last")
    size = _size_of(op.inputs[0], options["channels_last"])
    no_scale = _native.constant((), tf.float32)
    return [_native.ops.imgops_resize_nearest(ddx, size, no_scale, **options), None]

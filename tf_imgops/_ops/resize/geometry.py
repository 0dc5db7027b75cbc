"""The options of resize_nearest, and the size of its result."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, sizes
from tf_imgops._runtime.sizes import Size


def parse_sampling(align_corners: Any, half_pixel_centers: Any) -> str:
    aligned = arguments.flag("align_corners", align_corners)
    if arguments.flag("half_pixel_centers", half_pixel_centers):
        return "half_pixel"
    return "align_corners" if aligned else "floor"


class Scale(NamedTuple):
    """Factors that may be known, in whole or in part, only at run time."""

    known: tuple[float | None, ...] | None  # None if even their number is unknown
    tensor: tf.Tensor | None = None  # None if all are known

    def vector(self) -> tf.Tensor:
        return sizes.constant(self.known or (), tf.float32) if self.tensor is None else self.tensor


def parse_scale(scale: Any) -> Scale:
    if arguments.is_tensor(scale) and tf.get_static_value(tf.convert_to_tensor(scale)) is None:
        if (scale.shape.rank or 0) > 1:
            raise ValueError(f"scale must have rank 0 or 1, got shape {scale.shape}")
        tensor = tf.reshape(arguments.real_tensor("scale", scale, tf.float32), [-1])
        return Scale(None if tensor.shape[0] is None else (None,) * tensor.shape[0], tensor)
    value = arguments.plain("scale", scale)
    if isinstance(value, list | tuple):
        parts = [parse_scale(item) for item in value]
        if not 1 <= len(parts) <= 3 or any(len(part.known or [0]) != 1 for part in parts):
            raise ValueError(f"scale must be one number, or one per axis, got {scale!r}")
        known = tuple(part.known[0] if part.known else None for part in parts)
        if None not in known:
            return Scale(known)
        return Scale(known, tf.concat([part.vector() for part in parts], 0))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"scale must be one number, or one per axis, got {scale!r}")
    if not 0 < value < math.inf:
        raise ValueError(f"scale must be positive and finite, got {scale!r}")
    return Scale((float(value),))


def resized(image: Sequence[Size], axes: range, size: Sequence[Size]) -> sizes.Geometry:
    shown, faults = sizes.show(image), {}
    for axis, out in zip(axes, size, strict=True):
        faults[f"input of shape {shown} has an empty spatial axis {axis}"] = image[axis] < 1
        faults[f"axis {axis} of input {shown} must be resized to 1 or more"] = out < 1
    return sizes.Geometry([*image[: axes.start], *size, *image[axes.stop :]], faults)


def scaled(image: Sequence[Size], axes: range, factors: Sequence[Any]) -> sizes.Geometry:
    """`factors` are floats, scalar tensors or UNKNOWN. The product is Paddle's, in float32."""
    size, faults = [], {}
    for axis, factor in zip(axes, factors, strict=True):
        n = image[axis]
        if n is sizes.UNKNOWN or factor is sizes.UNKNOWN:
            size.append(sizes.UNKNOWN)
            continue
        if sizes.is_static(n) and isinstance(factor, float):
            with np.errstate(over="ignore", invalid="ignore"):
                exact = float(np.float32(n) * np.float32(factor))
            out = int(exact) if exact < 2**31 else 0
            change = f"scale {factor} takes size {n} to {exact}, which"
        else:
            exact = tf.cast(n, tf.float32) * tf.cast(factor, tf.float32)
            out = tf.cast(tf.minimum(exact, 2.0**31), tf.int64)
            change = f"the scaled size of axis {axis}"
        faults[f"{change} is not between 1 and {arguments.MAX_ARGUMENT}"] = sizes.both(
            sizes.either(out < 1, out > arguments.MAX_ARGUMENT), n > 0
        )
        size.append(out)
    result = resized(image, axes, size)
    return sizes.Geometry(result.shape, faults | result.faults)


def repeats_pixels(old: arguments.Shape, new: arguments.Shape, axes: range, sampling: str) -> bool:
    """Whether each axis is known to grow by a whole factor, which a broadcast can do."""
    pairs = [(old[axis], new[axis]) for axis in axes]
    return sampling != "align_corners" and all(a and b and b % a == 0 for a, b in pairs)

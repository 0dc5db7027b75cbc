"""The gradients of Crops and of its adjoint."""

import tensorflow as tf

from tf_imgops._runtime import arguments, internals, sizes
from tf_imgops._runtime.library import ops

_OPTIONS = ("indexed", "channels_last")


@tf.RegisterGradient("Imgops>Crops")
def _crops_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    x, corners, crop_size, constant = op.inputs
    options = internals.attributes(op, *_OPTIONS)
    size = sizes.vector(x, slice(1, -1) if options["channels_last"] else slice(2, None))
    if options["indexed"]:
        size = tf.concat([tf.cast(sizes.vector(x, slice(1)), size.dtype), size], 0)
    dx = ops.imgops_crops_grad(dy, corners, size, **options)
    if not internals.needs_gradient(op, 3) or constant.shape.num_elements() == 0:
        return [dx, None, None, None]
    outside = ops.imgops_crops(tf.zeros_like(dx, tf.bool), corners, crop_size, True, **options)
    total = tf.reduce_sum(tf.where(outside, tf.cast(dy, arguments.sum_dtype(dy.dtype)), 0))
    return [dx, None, None, tf.fill(tf.shape(constant), tf.cast(total, dy.dtype))]


@tf.RegisterGradient("Imgops>CropsGrad")
def _crops_grad_gradient(op: tf.Operation, ddx: tf.Tensor) -> list[tf.Tensor | None]:
    (dy, corners, _), options = op.inputs, internals.attributes(op, *_OPTIONS)
    first = tf.rank(corners) if corners.shape.rank is None else corners.shape.rank
    size = sizes.vector(
        dy, slice(first - 1, -1) if options["channels_last"] else slice(first, None)
    )
    return [
        ops.imgops_crops(ddx, corners, size, sizes.constant((), ddx.dtype), **options),
        None,
        None,
    ]

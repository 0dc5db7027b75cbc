"""The gradients of Pad and of its adjoint."""

import tensorflow as tf

from tf_imgops._ops.pad.geometry import Options
from tf_imgops._runtime import arguments, internals, sizes
from tf_imgops._runtime.library import ops


@tf.RegisterGradient("Imgops>Pad")
def _pad_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    _, paddings, constant = op.inputs
    options = internals.attributes(op, *Options._fields)
    dx = ops.imgops_pad_grad(dy, paddings, **options)
    if not internals.needs_gradient(op, 2) or constant.shape.num_elements() == 0:
        return [dx, None, None]
    border = ops.imgops_pad(tf.zeros_like(dx, tf.bool), paddings, True, **options)
    total = tf.reduce_sum(tf.where(border, tf.cast(dy, arguments.sum_dtype(dy.dtype)), 0))
    return [dx, None, tf.fill(tf.shape(constant), tf.cast(total, dy.dtype))]


@tf.RegisterGradient("Imgops>PadGrad")
def _pad_grad_gradient(op: tf.Operation, ddx: tf.Tensor) -> list[tf.Tensor | None]:
    options = internals.attributes(op, *Options._fields)
    return [ops.imgops_pad(ddx, op.inputs[1], sizes.constant((), ddx.dtype), **options), None]

"""The gradients of ResizeNearest and of its adjoint."""

import tensorflow as tf

from tf_imgops._runtime import internals, sizes
from tf_imgops._runtime.library import ops


def _size_of(x: tf.Tensor, channels_last: bool) -> tf.Tensor:
    count = tf.maximum(tf.rank(x) - 2, 2) if x.shape.rank is None else max(x.shape.rank - 2, 2)
    return sizes.vector(x, slice(-count - 1, -1) if channels_last else slice(-count, None))


@tf.RegisterGradient("Imgops>ResizeNearest")
def _resize_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    options = internals.attributes(op, "sampling", "channels_last")
    size = _size_of(op.inputs[0], options["channels_last"])
    return [ops.imgops_resize_nearest_grad(dy, size, **options), None, None]


@tf.RegisterGradient("Imgops>ResizeNearestGrad")
def _resize_grad_gradient(op: tf.Operation, ddx: tf.Tensor) -> list[tf.Tensor | None]:
    options = internals.attributes(op, "sampling", "channels_last")
    size = _size_of(op.inputs[0], options["channels_last"])
    no_scale = sizes.constant((), tf.float32)
    return [ops.imgops_resize_nearest(ddx, size, no_scale, **options), None]

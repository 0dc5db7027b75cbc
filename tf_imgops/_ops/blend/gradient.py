"""The gradients of AddCrops and DivideByCover. Their weights have none."""

import tensorflow as tf

from tf_imgops._ops.blend import geometry
from tf_imgops._runtime import internals, sizes
from tf_imgops._runtime.library import ops


@tf.RegisterGradient("Imgops>AddCrops")
def _add_crops_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    _, corners, weights, margins, _ = op.inputs
    (last,) = internals.attributes(op, "channels_last").values()
    dy, rank = tf.convert_to_tensor(dy), weights.shape.rank
    size, image = (
        sizes.vector(weights, slice(None)),
        sizes.vector(dy, slice(2 - last, -1 if last else None)),
    )
    crops = ops.imgops_crops(dy, corners, size, sizes.constant((), dy.dtype), True, last)
    kept = geometry.kept(corners, *(tf.unstack(vector, rank) for vector in (size, margins, image)))
    factors = tf.expand_dims(tf.where(kept, weights, 0), -1 if last else 1)
    return [dy, None, None, None, crops * tf.cast(factors, dy.dtype)]


@tf.RegisterGradient("Imgops>DivideByCover")
def _divide_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    options = internals.attributes(op, "channels_last")
    return [ops.imgops_divide_by_cover(dy, *op.inputs[1:], **options), None, None, None]

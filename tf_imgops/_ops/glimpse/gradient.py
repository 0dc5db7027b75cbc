"""The gradients of the three glimpse ops.

All three are derivatives of one number, dot(dy, glimpse(x, offsets)), so each one's gradients are
the other two again, with the `derivative` attribute raised where an offset is involved.
"""

from typing import Any

import tensorflow as tf

from tf_imgops._ops.glimpse.geometry import Options
from tf_imgops._runtime import internals, sizes
from tf_imgops._runtime.library import ops

Gradients = list[tf.Tensor | None]


def _options(op: tf.Operation, **changes: Any) -> dict[str, Any]:
    return internals.attributes(op, *Options._fields) | changes


def _image_gradient(
    dy: tf.Tensor, offsets: tf.Tensor, x: tf.Tensor, options: dict[str, Any]
) -> tf.Tensor:
    size = sizes.vector(x, slice(1, 3) if options["channels_last"] else slice(2, 4))
    return ops.imgops_glimpse_grad(dy, offsets, size, **options)


def _offsets_gradient(
    op: tf.Operation, x: tf.Tensor, seed: tf.Tensor, dy: tf.Tensor, options: dict[str, Any]
) -> tf.Tensor | None:
    if not options["bilinear"] or not internals.needs_gradient(op, 1):
        return None
    return ops.imgops_glimpse_offsets_grad(x, op.inputs[1], seed, dy, **options)


@tf.RegisterGradient("Imgops>Glimpse")
def _glimpse_gradient(op: tf.Operation, dy: tf.Tensor) -> Gradients:
    x, offsets, seed = op.inputs
    options = _options(op)
    dx = _image_gradient(dy, offsets, x, options) if internals.needs_gradient(op, 0) else None
    return [dx, _offsets_gradient(op, x, seed, dy, options), None]


@tf.RegisterGradient("Imgops>GlimpseGrad")
def _glimpse_grad_gradient(op: tf.Operation, ddx: tf.Tensor) -> Gradients:
    dy, offsets, _ = op.inputs
    options, seed = _options(op, noise="zero"), sizes.constant((), tf.int64)
    ddy = ops.imgops_glimpse(ddx, offsets, seed, **options)
    return [ddy, _offsets_gradient(op, ddx, seed, dy, options), None]


@tf.RegisterGradient("Imgops>GlimpseOffsetsGrad")
def _offsets_grad_gradient(op: tf.Operation, upstream: tf.Tensor) -> Gradients:
    x, offsets, seed, dy = op.inputs
    by_y, by_x = op.get_attr("derivative")
    dx = d_offsets = ddy = 0
    for axis, derivative in enumerate([(by_y + 1, by_x), (by_y, by_x + 1)]):
        options = _options(op, derivative=derivative)
        share = tf.convert_to_tensor(upstream)[..., axis, None]
        factor = tf.cast(share[..., None, None], dy.dtype)
        dx += _image_gradient(factor * dy, offsets, x, options)
        d_offsets += share * ops.imgops_glimpse_offsets_grad(x, offsets, seed, dy, **options)
        ddy += factor * ops.imgops_glimpse(x, offsets, seed, **options)
    return [dx, d_offsets, None, ddy]

"""The gradients of Sample. Those of the gradient by the points are the portable form's."""

from typing import Any

import tensorflow as tf

from tf_imgops._ops.sample import portable
from tf_imgops._ops.sample.geometry import Options
from tf_imgops._runtime import arguments, derivatives, internals, sizes
from tf_imgops._runtime.library import ops

Gradients = list[tf.Tensor | None]


def _options(op: tf.Operation) -> dict[str, Any]:
    return internals.attributes(op, *Options._fields)


def _by_points(op: tf.Operation, x: tf.Tensor, constant: tf.Tensor, dy: tf.Tensor) -> Gradients:
    """And by the weights. Both ops that need them have these as inputs 1 and 2."""
    options = _options(op)
    if not (
        internals.needs_gradient(op, 1) or (options["weighted"] and internals.needs_gradient(op, 2))
    ):
        return [None, None]
    if x.dtype.is_complex:  # so it takes the nearest pixel
        return [tf.zeros_like(op.inputs[1]), None]
    dpoints, dweights = ops.imgops_sample_points_grad(x, *op.inputs[1:3], constant, dy, **options)
    return [dpoints, dweights if options["weighted"] else None]


@tf.RegisterGradient("Imgops>Sample")
def _sample_gradient(op: tf.Operation, dy: tf.Tensor) -> Gradients:
    (x, points, weights, constant), options = op.inputs, _options(op)
    dy, dx, dconstant = tf.convert_to_tensor(dy), None, None

    def by_image(dy: tf.Tensor) -> tf.Tensor:
        own = weights if options["weighted"] else sizes.constant((), dy.dtype)
        return ops.imgops_sample_grad(dy, points, own, sizes.vector(x, slice(1, -1)), **options)

    if internals.needs_gradient(op, 0):
        dx = (
            tf.complex(by_image(tf.math.real(dy)), by_image(tf.math.imag(dy)))
            if dy.dtype.is_complex
            else by_image(dy)
        )
    if internals.needs_gradient(op, 3) and constant.shape.num_elements() != 0:
        outside = ops.imgops_sample(
            tf.zeros_like(x), points, weights, tf.ones([], x.dtype), **options
        )
        wide = arguments.sum_dtype(dy.dtype)
        total = tf.reduce_sum(tf.math.multiply_no_nan(tf.cast(dy, wide), tf.cast(outside, wide)))
        dconstant = tf.fill(tf.shape(constant), tf.cast(total, dy.dtype))
    return [dx, *_by_points(op, x, constant, dy), dconstant]


@tf.RegisterGradient("Imgops>SampleGrad")
def _sample_grad_gradient(op: tf.Operation, ddx: tf.Tensor) -> Gradients:
    (dy, points, weights, _), zero = op.inputs, sizes.constant((), ddx.dtype)
    ddx = tf.convert_to_tensor(ddx)
    return [
        ops.imgops_sample(ddx, points, weights, zero, **_options(op)),
        *_by_points(op, ddx, zero, dy),
        None,
    ]


@tf.RegisterGradient("Imgops>SamplePointsGrad")
def _points_grad_gradient(op: tf.Operation, ddpoints: Any, ddweights: Any) -> Gradients:
    *inputs, dy = op.inputs
    interpolation, modes, coordinates, weighted = _options(op).values()
    text = tf.compat.as_str
    options = Options(text(interpolation), tuple(map(text, modes)), text(coordinates), weighted)

    def stock(
        x: tf.Tensor, points: tf.Tensor, weights: tf.Tensor, constant: tf.Tensor
    ) -> tf.Tensor:
        return portable.sample(
            x, points, weights if weighted else None, tf.reduce_sum(constant), options
        )

    return derivatives.of_gradients(
        stock, inputs, dy, {1: ddpoints, 2: ddweights if weighted else None}
    )

"""The three ops are the derivatives of one sum of products, so each has the others as gradients."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_imgops._ops.patches.geometry import Windows
from tf_imgops._runtime import internals, sizes
from tf_imgops._runtime.library import ops

Gradients = list[tf.Tensor | None]


def _options(op: tf.Operation) -> dict[str, Any]:
    return internals.attributes(op, *Windows._fields, "inside", "groups", "upsample")


def _needed(op: tf.Operation, *gradients: Callable[[], tf.Tensor]) -> Gradients:
    return [make() if internals.needs_gradient(op, i) else None for i, make in enumerate(gradients)]


def _spread(values: tf.Tensor, weights: tf.Tensor, x: tf.Tensor, options: Any) -> tf.Tensor:
    size = sizes.vector(x, slice(1, -1) if options["channels_last"] else slice(2, None))
    return ops.imgops_local_spread(values, weights, size, **options)


@tf.RegisterGradient("Imgops>LocalCorrelation")
def _correlation_gradient(op: tf.Operation, dy: tf.Tensor) -> Gradients:
    (query, x), options = op.inputs, _options(op)
    return _needed(
        op,
        lambda: ops.imgops_local_filter(x, dy, **options),
        lambda: _spread(query, dy, x, options),
    )


@tf.RegisterGradient("Imgops>LocalFilter")
def _filter_gradient(op: tf.Operation, dy: tf.Tensor) -> Gradients:
    (x, weights), options = op.inputs, _options(op)
    return _needed(
        op,
        lambda: _spread(dy, weights, x, options),
        lambda: ops.imgops_local_correlation(dy, x, **options),
    )


@tf.RegisterGradient("Imgops>LocalSpread")
def _spread_gradient(op: tf.Operation, dy: tf.Tensor) -> Gradients:
    (values, weights, _), options = op.inputs, _options(op)
    by_both = _needed(
        op,
        lambda: ops.imgops_local_filter(dy, weights, **options),
        lambda: ops.imgops_local_correlation(values, dy, **options),
    )
    return [*by_both, None]

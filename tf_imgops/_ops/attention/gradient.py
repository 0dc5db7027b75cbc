"""The gradients of the fused op. Those of higher orders are the composition's."""

from typing import Any

import tensorflow as tf

from tf_imgops._ops.attention import portable
from tf_imgops._ops.attention.geometry import Options
from tf_imgops._runtime import derivatives, internals
from tf_imgops._runtime.library import ops

_OPTIONS = Options._fields[:3]


@tf.RegisterGradient("Imgops>NeighborhoodAttention")
def _attention_gradient(op: tf.Operation, dy: tf.Tensor, _: Any) -> list[tf.Tensor | None]:
    options = internals.attributes(op, *_OPTIONS)
    # The gradient of the next op accounts for all that the outputs owe to the inputs.
    outputs = map(tf.stop_gradient, op.outputs)
    return [*ops.imgops_neighborhood_attention_grad(*op.inputs, *outputs, dy, **options), None]


@tf.RegisterGradient("Imgops>NeighborhoodAttentionGrad")
def _second_gradient(op: tf.Operation, *upstream: tf.Tensor) -> list[tf.Tensor | None]:
    *inputs, scale, _, _, dy = op.inputs
    ksizes, dilations, heads = internals.attributes(op, *_OPTIONS).values()
    options = Options(tuple(ksizes), tuple(dilations), heads, scale[0])
    has_bias = inputs[3].shape.rank == 3

    def composed(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return portable.attention(query, key, value, bias if has_bias else None, None, options)

    *by_inputs, by_dy = derivatives.of_gradients(
        composed, inputs, dy, dict(enumerate(upstream[: 3 + has_bias]))
    )
    return [*by_inputs, None, None, None, by_dy]

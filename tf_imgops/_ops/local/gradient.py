"""Each of the three ops has the other two as its gradients."""

import functools

import tensorflow as tf

from tf_imgops._ops.local import geometry
from tf_imgops._ops.patches.geometry import Windows
from tf_imgops._runtime import internals, sizes
from tf_imgops._runtime.library import ops


def _gradients(made: str, op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    options = internals.attributes(op, *Windows._fields, "inside", "groups", "upsample")

    def by(index: int) -> tf.Tensor:
        kind, factors = geometry.factors_of_gradient(made, index, op.inputs[:2], dy)
        if kind != "image":
            product = ops.imgops_local_filter if kind == "values" else ops.imgops_local_correlation
            return product(*factors, **options)
        sides = slice(1, -1) if options["channels_last"] else slice(2, None)
        return ops.imgops_local_spread(*factors, sizes.vector(op.inputs[index], sides), **options)

    return [
        by(i) if i < 2 and internals.needs_gradient(op, i) else None for i in range(len(op.inputs))
    ]


for _name, _made in [("Correlation", "weights"), ("Filter", "values"), ("Spread", "image")]:
    tf.RegisterGradient(f"Imgops>Local{_name}")(functools.partial(_gradients, _made))

"""The gradient of a native gradient, for an op whose higher orders have no kernels of their own."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def of_gradients(
    function: Callable[..., tf.Tensor],
    inputs: Sequence[tf.Tensor],
    dy: tf.Tensor,
    upstream: dict[int, Any],
) -> list[tf.Tensor | None]:
    """By the inputs and then by `dy`. `upstream[i]` comes back to the gradient by input i."""
    # One tensor may be several of the inputs, whose gradients a tape would add up.
    own = [tf.identity(value) for value in (*inputs, dy)]
    used = {index: value for index, value in upstream.items() if value is not None}
    with tf.GradientTape() as outer:
        outer.watch(own)
        with tf.GradientTape() as inner:
            inner.watch(own[:-1])
            y = function(*own[:-1])
        firsts = inner.gradient(y, [own[i] for i in used], own[-1], "zero")
        firsts = list(map(tf.convert_to_tensor, firsts))
    seconds = outer.gradient(firsts, own, list(map(tf.convert_to_tensor, used.values())), "zero")
    return list(map(tf.convert_to_tensor, seconds))

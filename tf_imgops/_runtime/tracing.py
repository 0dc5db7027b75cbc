"""Gives a Keras layer's output specs by tracing its call."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_imgops._runtime import internals


def require_tensorflow_backend(user: str) -> None:
    if (backend := keras.config.backend()) != "tensorflow":
        raise RuntimeError(
            f"tf_imgops.{user} needs Keras's TensorFlow backend, but Keras runs on {backend!r}. "
            "Set KERAS_BACKEND=tensorflow before Keras is imported."
        )


def refuse_other_backends(user: str, given: Any) -> None:
    """For a function. It takes their plain tensors as arrays, but is no part of their models."""
    if keras.config.backend() != "tensorflow":
        for x in filter(keras.ops.is_tensor, keras.tree.flatten(given)):
            if internals.keras_call() or getattr(x, "requires_grad", hasattr(x, "primal")):
                require_tensorflow_backend(user)


def trace(function: Callable[..., Any], inputs: Any, **keywords: Any) -> Any:
    """The function's graph, for symbolic inputs."""
    specs = keras.tree.map_structure(
        lambda x: tf.TensorSpec(x.shape, x.dtype) if isinstance(x, keras.KerasTensor) else x,
        (inputs, keywords),
    )
    traced = tf.function(lambda inputs, keywords: function(inputs, **keywords), autograph=False)
    return traced.get_concrete_function(*specs)


def build_by_calling(function: Callable[[Any], Any], inputs: Any) -> None:
    """Not in a `tf.function`, which cannot make the variables of a distribution strategy."""
    with internals.scratch_graph():
        function(
            tf.nest.map_structure(lambda x: tf.compat.v1.placeholder(x.dtype, x.shape), inputs)
        )


def outputs(traced: Any) -> Any:
    return tf.nest.map_structure(
        lambda y: keras.KerasTensor(tuple(y.shape), y.dtype.name), traced.structured_outputs
    )


def starts_with_a_batch(inputs: Any, format_given: bool) -> bool:
    """A symbolic tensor does, unless its maker fixed its first axis and named its layout."""
    return not format_given or keras.tree.flatten(inputs)[0].shape[:1] == (None,)

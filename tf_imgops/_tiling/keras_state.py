"""Makes many calls of a Keras model look like one to the model around it."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_imgops._runtime import internals


class KerasState:
    def __init__(self, fn: Any) -> None:
        self._call = internals.keras_call()
        self._layers = [self._call.entry_layer] if self._call else []
        self._layers += [fn] if isinstance(fn, keras.layers.Layer) else []
        # An outermost call begins by dropping the losses of the one before.
        self._lists = [
            (losses, len(losses) if self._call else 0)
            for losses in internals.losses_of_sublayers(*self._layers)
        ]
        self._homes: list[list[tf.Tensor]] = []

    def run(self, fn: Callable[..., Any], *inputs: Any) -> tuple[Any, list[tf.Tensor]]:
        """The result, and the losses that `fn` added, which their layers no longer hold."""
        # A layer that is given `training` changes it for all that Keras calls later.
        shared = vars(self._call) if self._call else {}
        before = dict(shared)
        try:
            result = fn(*inputs)
        finally:
            shared.clear()
            shared.update(before)
        added, self._homes = [], []
        for losses, count in self._lists:
            while len(losses) > count:
                added.append(losses.pop(count))
                self._homes.append(losses)
        return result, added

    def add_losses(self, means: Sequence[tf.Tensor]) -> None:
        for losses, mean in zip(self._homes, means, strict=True):
            losses.append(mean)

    def checkpoint(self) -> Callable[[], None]:
        """A function that takes back what eager batches do to the model's statistics from now."""
        trains = tf.executing_eagerly() and getattr(self._call, "training", False)
        variables = [v for layer in self._layers if trains for v in layer.non_trainable_variables]
        values = [tf.identity(variable.value) for variable in variables]

        def undo() -> None:
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)

        return undo

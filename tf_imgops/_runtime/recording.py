"""Records a function's call on symbolic Keras tensors as a layer."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_imgops._build.location import VERSION
from tf_imgops._runtime import arguments, internals, layout, migrations, stored_values, tracing

# The public functions, by the names that configs hold.
FUNCTIONS: dict[str, Callable[..., tf.Tensor]] = {}


@keras.saving.register_keras_serializable("tf_imgops")
class FunctionCall(internals.Layer):
    """One call of a function. Input i is argument `slots[i][0]`, or item `slots[i][1]` of it."""

    def __init__(
        self,
        function: str,
        arguments: dict[str, Any],
        slots: list[list[Any]],
        made_with: str = migrations.UNMARKED,
        **kwargs: Any,
    ) -> None:
        tracing.require_tensorflow_backend(function)
        super().__init__(**{**kwargs, "autocast": False})
        if made_with == migrations.UNMARKED:
            arguments = migrations.upgraded(function, arguments)
        # In a namespace, Keras does not mistake these containers for state.
        self._recorded = types.SimpleNamespace(
            function=function, arguments=arguments, slots=slots, made_with=made_with
        )
        self._format_given = True

    def call(self, inputs: Any) -> tf.Tensor:
        return self._run(inputs, batched=False)

    def _run(self, inputs: Any, batched: bool) -> tf.Tensor:
        recorded = self._recorded
        given = {name: stored_values.restore_argument(v) for name, v in recorded.arguments.items()}
        for (name, index), value in zip(recorded.slots, keras.tree.flatten(inputs), strict=True):
            if index is None:
                given[name] = value
            else:
                given[name][index] = value
        if recorded.made_with == migrations.UNMARKED:
            given = migrations.with_inputs(recorded.function, given)
        elif batched:
            given["data_format"] = layout.for_batches(given["data_format"])
        return FUNCTIONS[recorded.function](**given)

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        batched = tracing.starts_with_a_batch(inputs, self._format_given)
        return tracing.outputs(tracing.trace(functools.partial(self._run, batched=batched), inputs))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **vars(self._recorded)}


def holds_symbolic(values: Any) -> bool:
    for value in values:
        if isinstance(value, keras.KerasTensor):
            return True
        if type(value) in (list, tuple) and keras.KerasTensor in map(type, value):
            return True
    return False


def record(function: Callable[..., tf.Tensor], given: dict[str, Any]) -> keras.KerasTensor:
    prefix = f"{function.__name__}_call"  # unlike any name that Keras gives the layers
    name = arguments.op_name(given.pop("name", None)) or f"{prefix}_{keras.backend.get_uid(prefix)}"
    default = inspect.signature(function).parameters["data_format"].default
    format_given = given.get("data_format") is not None
    if "data_format" not in given:
        layout.require_like_keras(function.__name__, default)
    given["data_format"] = layout.parse(given.get("data_format", default)).name
    inputs, slots = [], []
    for argument, value in given.items():
        for index, item in enumerate(value) if isinstance(value, list | tuple) else [(None, value)]:
            if isinstance(item, keras.KerasTensor):
                inputs.append(item)
                slots.append([argument, index])
    stored = {name: stored_values.store_argument(name, value) for name, value in given.items()}
    layer = FunctionCall(function.__name__, stored, slots, VERSION, name=name)
    layer._format_given = format_given
    return layer(inputs[0] if len(inputs) == 1 else inputs)

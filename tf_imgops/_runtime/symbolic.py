"""Lets the functions take symbolic Keras tensors, by recording the call as a layer."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, ParamSpec

import keras
import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, internals, layout, replay, stored_arrays

P = ParamSpec("P")
_FUNCTIONS: dict[str, Callable[..., tf.Tensor]] = {}
# For the functions whose arguments only a layer of their own can store.
RECORDERS: dict[str, Callable[..., Any]] = {}


def require_tensorflow_backend(user: str) -> None:
    if (backend := keras.config.backend()) != "tensorflow":
        raise RuntimeError(
            f"tf_imgops.{user} needs Keras's TensorFlow backend, but Keras runs on {backend!r}. "
            "Set KERAS_BACKEND=tensorflow before Keras is imported."
        )


def trace(function: Callable[..., tf.Tensor], inputs: Any, **keywords: Any) -> Any:
    """Tracing gives the shape, the dtype and the errors of the real call."""
    specs = keras.tree.map_structure(
        lambda x: tf.TensorSpec(x.shape, x.dtype) if isinstance(x, keras.KerasTensor) else x,
        (inputs, keywords),
    )
    traced = tf.function(lambda inputs, keywords: function(inputs, **keywords), autograph=False)
    result = traced.get_concrete_function(*specs).structured_outputs
    return tf.nest.map_structure(lambda y: keras.KerasTensor(tuple(y.shape), y.dtype.name), result)


def _storable(name: str, value: Any, depth: int = 0) -> Any:
    if isinstance(value, tf.Variable | keras.Variable):
        raise TypeError(
            f"{name} is a variable, which a model built from symbolic tensors would not train or "
            "save; call the function in the `call` method of a layer that owns the variable"
        )
    if isinstance(value, list | tuple):
        return [_storable(name, item, depth + 1) for item in value]
    if isinstance(value, keras.KerasTensor):
        if depth > 1:
            raise TypeError(
                f"{name} nests symbolic tensors in lists; join them with keras.ops.stack"
            )
        return None
    if isinstance(value, str):
        return str(value)
    if isinstance(value, tf.Tensor | np.ndarray | np.generic | complex):
        array = np.asarray(value.numpy() if isinstance(value, tf.Tensor) else value)
        parts = [array.real, array.imag] if array.dtype.kind == "c" else [array]
        stored = {"dtype": array.dtype.name, "parts": [stored_arrays.store(p) for p in parts]}
        return stored | {"tensor": isinstance(value, tf.Tensor)}
    return arguments.plain(name, value)


def _restored(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    array = np.array(stored_arrays.restore(value["parts"][0]), value["dtype"])
    if len(value["parts"]) == 2:
        array.imag = stored_arrays.restore(value["parts"][1])
    return tf.constant(array) if value["tensor"] else array[()]


@keras.saving.register_keras_serializable("tf_imgops")
class FunctionCall(internals.Layer):
    """One call of a function. Input i is argument `slots[i][0]`, or item `slots[i][1]` of it."""

    def __init__(
        self, function: str, arguments: dict[str, Any], slots: list[list[Any]], **kwargs: Any
    ) -> None:
        require_tensorflow_backend(function)
        super().__init__(**{**kwargs, "autocast": False})
        # In a namespace, Keras does not mistake these containers for state.
        self._recorded = types.SimpleNamespace(function=function, arguments=arguments, slots=slots)

    def call(self, inputs: Any) -> tf.Tensor:
        recorded = self._recorded
        given = {name: _restored(value) for name, value in recorded.arguments.items()}
        for (name, index), value in zip(recorded.slots, keras.tree.flatten(inputs), strict=True):
            if index is None:
                given[name] = value
            else:
                given[name][index] = value
        return _FUNCTIONS[recorded.function](**given)

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        return trace(self.call, inputs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **vars(self._recorded)}


def _record(function: Callable[..., tf.Tensor], given: dict[str, Any]) -> keras.KerasTensor:
    if function.__name__ in RECORDERS:
        return RECORDERS[function.__name__](**given)
    prefix = f"{function.__name__}_call"  # unlike any name that Keras gives the layers
    name = arguments.op_name(given.pop("name", None)) or f"{prefix}_{keras.backend.get_uid(prefix)}"
    default = inspect.signature(function).parameters["data_format"].default
    if "data_format" not in given:
        layout.warn_if_unlike_keras(function.__name__, default)
    if given.get("data_format", default) is None:
        given["data_format"] = keras.config.image_data_format()
    inputs, slots = [], []
    for argument, value in given.items():
        for index, item in enumerate(value) if isinstance(value, list | tuple) else [(None, value)]:
            if isinstance(item, keras.KerasTensor):
                inputs.append(item)
                slots.append([argument, index])
    layer = FunctionCall(
        function.__name__,
        {argument: _storable(argument, value) for argument, value in given.items()},
        slots,
        name=name,
    )
    return layer(inputs[0] if len(inputs) == 1 else inputs)


def _holds_symbolic(values: Any) -> bool:
    for value in values:
        if isinstance(value, keras.KerasTensor):
            return True
        if type(value) in (list, tuple) and keras.KerasTensor in map(type, value):
            return True
    return False


def operator(function: Callable[P, tf.Tensor]) -> Callable[P, tf.Tensor]:
    """Marks a public function."""
    _FUNCTIONS[function.__name__] = function

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> tf.Tensor:
        if (result := replay.call(function, args, kwargs)) is not None:
            return result
        if _holds_symbolic(args) or _holds_symbolic(kwargs.values()):
            return _record(function, inspect.signature(function).bind(*args, **kwargs).arguments)
        return function(*args, **kwargs)

    # No branch here depends on a tensor, so AutoGraph would only slow tracing and blur errors.
    internals.hide_from_autograph(call)
    return call

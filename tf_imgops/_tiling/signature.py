"""What a model says of its input: a Keras model by its inputs, a function by its signature."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_imgops._runtime.arguments import Shape


class Signature(NamedTuple):
    fn: Any
    call: Callable[..., Any]  # takes the tiles, and perhaps their corners
    shape: Shape | None  # of its first input, if it states one
    traces: bool  # whether it is known to be made for tracing, as a plain function is not

    @property
    def batch(self) -> int | None:
        return self.shape[0] if self.shape else None


def of(fn: Any) -> Signature:
    if isinstance(fn, keras.Model):
        inputs = getattr(fn, "inputs", None) if fn.built else None
        return Signature(fn, fn, tuple(inputs[0].shape) if inputs else None, True)
    function = getattr(fn, "call_endpoint_fn", fn)  # of a TFSMLayer
    positional, keywords = _stated_arguments(function)
    stated = positional[0] if positional else keywords
    specs = [spec for spec in tf.nest.flatten(stated) if isinstance(spec, tf.TensorSpec)]
    if not specs:
        return Signature(fn, fn, None, isinstance(fn, keras.layers.Layer))

    def call(tiles: Any, *corners: tf.Tensor) -> Any:
        if not isinstance(tiles, dict):
            return fn(_cast(tiles, specs[0]), *corners)
        by_name = stated if isinstance(stated, dict) else {}
        tiles = {name: _cast(value, by_name.get(name)) for name, value in tiles.items()}
        return fn(tiles, *corners) if positional or fn is not function else fn(**tiles)

    return Signature(fn, call, None if specs[0].shape.rank is None else tuple(specs[0].shape), True)


def _stated_arguments(function: Any) -> tuple[Any, dict[str, Any]]:
    if stated := getattr(function, "input_signature", None):
        return stated, {}
    # A function from a SavedModel takes only what it was traced for.
    traces = getattr(function, "concrete_functions", [function])
    stated = [getattr(trace, "structured_input_signature", None) or ((), {}) for trace in traces]
    firsts = [positional[:1] or keywords for positional, keywords in stated]
    return stated[0] if stated and all(first == firsts[0] for first in firsts) else ((), {})


def _cast(tiles: tf.Tensor, spec: Any) -> tf.Tensor:
    """Floats that are given for integers are a mistake, which the function will name."""
    dtype = getattr(spec, "dtype", tiles.dtype)
    if dtype == tiles.dtype or (tiles.dtype.is_floating and not dtype.is_floating):
        return tiles
    return tf.cast(tiles, dtype)

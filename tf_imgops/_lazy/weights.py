"""Notes the weights that a function has now, and pickles it later with those."""

import contextlib
import io
import pickle
import tempfile
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cloudpickle
import keras
import numpy as np
import tensorflow as tf

from tf_imgops._runtime import internals

_NOTHING = (int, ())


def _stored(variable: Any) -> Any:
    return variable.value if isinstance(variable, keras.Variable) else variable


def variables_of(thing: Any) -> list[tf.Variable]:
    """Wherever pickling would meet them: in closures and attributes too."""
    found = []

    class Finder(cloudpickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, type | types.FunctionType) or type(item) in self.dispatch_table:
                return super().reducer_override(item)
            if isinstance(item, tf.Variable):
                found.append(item)
            elif isinstance(item, keras.layers.Layer):
                found.extend(map(_stored, item.weights))
            elif not hasattr(item, "shape") or isinstance(item, keras.Variable):
                with contextlib.suppress(Exception):  # a lock, say, which holds no weights
                    return item.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            return _NOTHING

    with contextlib.suppress(Exception):  # the caller also watches which ones a call reads
        Finder(io.BytesIO()).dump(thing)
    return found


class Weights:
    def __init__(self, variables: Iterable[tf.Variable]) -> None:
        self._noted = {id(variable): (variable, variable.numpy()) for variable in variables}

    def changed(self) -> dict[int, np.ndarray]:
        """The former values, by the `id` of each variable that no longer holds them."""
        noted = self._noted.items()
        return {
            i: old for i, (variable, old) in noted if variable.numpy().tobytes() != old.tobytes()
        }

    def pickled(self, thing: Any) -> bytes:
        changed, restored = self.changed(), set()

        def former(variable: Any) -> np.ndarray | None:
            restored.add(id(_stored(variable)))
            return changed.get(id(_stored(variable)))

        class Pickler(cloudpickle.Pickler):
            def reducer_override(self, item: Any) -> Any:
                if isinstance(item, keras.layers.Layer):
                    values = [former(weight) for weight in item.weights]
                    return _layer, (internals.as_keras_file(item), _own_code(item), values)
                if isinstance(item, tf.Variable) and (value := former(item)) is not None:
                    return tf.Variable, (value,)
                return super().reducer_override(item)

        Pickler(file := io.BytesIO()).dump(thing)
        if changed.keys() - restored:
            raise pickle.PicklingError("it reaches its weights through a module's globals")
        return file.getvalue()


def _own_code(layer: keras.layers.Layer) -> dict[str, Any]:
    """The classes and functions that its config may name, and that are not Keras's."""
    found = {}
    for part in internals.sublayers(layer):
        for value in [part, *_within(list(vars(part).values()))]:
            code = value if isinstance(value, types.FunctionType) else type(value)
            named = code is value or hasattr(code, "get_config")
            if named and not code.__module__.startswith(("keras.", "tensorflow.", "tf_imgops")):
                found[keras.saving.get_registered_name(code)] = code
    return found


def _within(value: Any) -> list[Any]:
    """Unlike Keras's flatten, it takes dicts whose keys cannot be sorted."""
    value = list(value.values()) if isinstance(value, dict) else value
    return (
        [leaf for item in value for leaf in _within(item)]
        if isinstance(value, list | tuple)
        else [value]
    )


def _layer(file: bytes, own_code: dict[str, Any], values: list[np.ndarray | None]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.keras")).write_bytes(file)
        # It came in a pickle, which can already run anything.
        layer = keras.saving.load_model(path, own_code, compile=False, safe_mode=False)
    for weight, value in zip(layer.weights, values, strict=True):
        if value is not None:
            weight.assign(value)
    return layer

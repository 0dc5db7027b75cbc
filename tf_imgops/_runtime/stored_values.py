"""Arrays and other arguments in a layer's config, which is JSON."""

import base64
import zlib
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments

# Lists are easier to read, but Keras takes seconds to walk a long one.
_MAX_LISTED_VALUES = 1024


def store(array: np.ndarray) -> Any:
    if array.size <= _MAX_LISTED_VALUES:
        return array.tolist()
    data = base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "zlib_base64": data}


def restore(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    data = zlib.decompress(base64.b64decode(stored["zlib_base64"]))
    return np.frombuffer(data, stored["dtype"]).reshape(stored["shape"])


def store_argument(name: str, value: Any, depth: int = 0) -> Any:
    """A symbolic tensor leaves a None in its place."""
    if isinstance(value, tf.Variable | keras.Variable):
        raise TypeError(
            f"{name} is a variable, which a model built from symbolic tensors would not train or "
            "save; call the function in the `call` method of a layer that owns the variable"
        )
    if isinstance(value, list | tuple):
        return [store_argument(name, item, depth + 1) for item in value]
    if isinstance(value, keras.KerasTensor):
        if depth > 1:
            raise TypeError(
                f"{name} nests symbolic tensors in lists; join them with keras.ops.stack"
            )
        return None
    if isinstance(value, str):
        return str(value)
    if isinstance(value, tf.Tensor | np.ndarray | np.generic | complex):
        array = np.asarray(
            value.numpy() if isinstance(value, tf.Tensor) else arguments.unmasked(name, value)
        )
        parts = [array.real, array.imag] if array.dtype.kind == "c" else [array]
        stored = {"dtype": array.dtype.name, "parts": [store(part) for part in parts]}
        return stored | {"tensor": isinstance(value, tf.Tensor)}
    return arguments.plain(name, value)


def restore_argument(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [restore_argument(item) for item in value]
    if not isinstance(value, dict):
        return value
    array = np.array(restore(value["parts"][0]), value["dtype"])
    if len(value["parts"]) == 2:
        array.imag = restore(value["parts"][1])
    return tf.constant(array) if value["tensor"] else array[()]

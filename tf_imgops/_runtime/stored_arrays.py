"""Arrays in a layer's config, which is JSON."""

import base64
import zlib
from typing import Any

import numpy as np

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

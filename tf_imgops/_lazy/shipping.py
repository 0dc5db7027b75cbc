"""Wraps the model and the arrays, so that each is one item of a Dask graph and travels once."""

import mmap
import os
import pickle
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_imgops._tiling import signature
from tf_imgops._tiling.options import require_callable

Loaded = tuple[signature.Signature, Any]
_lock = threading.Lock()
# A worker may drop an item and fetch it again, so the process keeps the last models.
_loaded: dict[str, Loaded] = {}
_MOST_LOADED = 2


class Model:
    """`fn` and `finish`. A process that only passes them on never unpickles them."""

    def __init__(self, fn: Any, finish: Any) -> None:
        fn = Path(fn).expanduser().resolve() if isinstance(fn, str | os.PathLike) else fn
        self._given, self._pickled, self._token = (fn, finish), b"", uuid.uuid4().hex
        self._loaded: Loaded | None = _load(fn, finish)

    def load(self) -> Loaded:
        with _lock:
            if self._loaded is None and self._token not in _loaded:
                if len(_loaded) >= _MOST_LOADED:
                    del _loaded[next(iter(_loaded))]
                try:
                    _loaded[self._token] = _load(*pickle.loads(self._pickled))
                except Exception as error:
                    raise RuntimeError(
                        f"a worker cannot load the model: {error}. Every worker needs the modules "
                        "that define its custom layers, and must see its path if it has one."
                    ) from error
            return self._loaded or _loaded[self._token]

    def __getstate__(self) -> dict[str, Any]:
        if not self._pickled:
            self._pickled = _pickled(
                self._given,
                "fn or finish cannot be sent to a worker",
                "Save the model, and pass the path of its .keras file or SavedModel as fn",
            )
        return {"_pickled": self._pickled, "_token": self._token, "_loaded": None}


def _pickled(value: Any, problem: str, remedy: str) -> bytes:
    import cloudpickle  # it comes with Dask

    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise TypeError(f"{problem}: {error}. {remedy}, or compute on Dask's threads.") from error


def _load(fn: Any, finish: Any) -> Loaded:
    if isinstance(fn, Path):
        if not fn.exists():
            raise FileNotFoundError(f"there is no model at {fn}")
        is_saved_model = tf.saved_model.contains_saved_model(str(fn)) if fn.is_dir() else False
        fn = _endpoint(fn) if is_saved_model else keras.saving.load_model(fn, compile=False)
    require_callable(fn)
    return signature.of(fn), finish


def _endpoint(folder: Path) -> Callable[..., Any]:
    loaded = tf.saved_model.load(str(folder))
    # The first is what Keras exports.
    function = getattr(loaded, "serve", None) or loaded.signatures.get("serving_default")
    if function is None:
        raise ValueError(f"{folder} has no function `serve`, and no signature 'serving_default'")
    function.owner_of_variables = loaded
    return function


class Array:
    """Anything with slicing. A memory map travels as its file's name, and not as its values."""

    def __init__(self, values: Any) -> None:
        self.values = values

    @property
    def is_numpy(self) -> bool:
        return isinstance(self.values, np.ndarray)

    def __reduce__(self) -> tuple[Any, ...]:
        x = root = self.values
        while isinstance(root, np.ndarray) and not isinstance(root.base, mmap.mmap):
            root = root.base
        if isinstance(root, np.memmap) and root.filename and root.mode != "c":
            offset = root.offset + x.ctypes.data - root.ctypes.data
            return _mapped, (root.filename, x.shape, x.dtype, offset, x.strides)
        if self.is_numpy:
            return Array, (x,)
        problem = f"an array of type {type(x).__name__} cannot be sent to a worker"
        return _unpickled, (_pickled(x, problem, "Open it as a Zarr store"),)


def _mapped(path: str, shape: Any, dtype: Any, offset: int, strides: Any) -> Array:
    return Array(np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r"), offset, strides))


def _unpickled(data: bytes) -> Array:
    return Array(pickle.loads(data))

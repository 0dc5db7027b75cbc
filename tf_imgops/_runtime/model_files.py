"""Reads a model that is given by its path."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf


class SavedModel(NamedTuple):
    """What is loaded from one cannot be pickled, so its files travel."""

    files: dict[str, bytes]

    @classmethod
    def read(cls, folder: Path) -> "SavedModel":
        patterns = "saved_model.*", "variables/variables.*", "assets/*"
        paths = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
        return cls({str(path.relative_to(folder)): path.read_bytes() for path in paths})

    def endpoint(self) -> Callable[..., Any]:
        folder = tempfile.TemporaryDirectory()
        for name, data in self.files.items():
            Path(folder.name, name).parent.mkdir(exist_ok=True)
            Path(folder.name, name).write_bytes(data)
        loaded = tf.saved_model.load(folder.name)
        # The first is what Keras exports.
        function = getattr(loaded, "serve", None) or loaded.signatures.get("serving_default")
        if function is None:
            raise ValueError(
                "the model has no function `serve`, and no signature 'serving_default'"
            )
        function.owners = loaded, folder  # of its variables and its assets
        return function


def read(fn: Any) -> Any:
    """A Keras model or a `SavedModel` for a path, and else `fn` itself."""
    if not isinstance(fn, str | os.PathLike):
        return fn
    if not (path := Path(fn).expanduser()).exists():
        raise FileNotFoundError(f"there is no model at {path}")
    if path.is_dir() and tf.saved_model.contains_saved_model(str(path)):
        return SavedModel.read(path)
    return keras.saving.load_model(path, compile=False)


def callable_of(fn: Any) -> Any:
    return fn.endpoint() if isinstance(fn, SavedModel) else fn

"""Writes a SavedModel that runs where tf_imgops is not installed."""

import inspect
import os
import re
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tf_imgops._deploy import model_folder
from tf_imgops._runtime import form, internals


def export_portable(
    model: keras.Model | tf.Module, path: str | os.PathLike[str], *args: Any, **kwargs: Any
) -> None:
    """Exports a SavedModel that holds only stock TensorFlow ops.

    The model is moved to `path` once it is checked. A failure or an interrupt leaves a whole model
    there, if there was one. The folder itself, and any other file in it, stays as it is.

    Args:
        model: A Keras model or a `tf.Module`.
        path: A local folder: new, empty, or holding a SavedModel to replace.
        *args: Passed on to `model.export` or, for a `tf.Module`, to `tf.saved_model.save`.
        **kwargs: Likewise.

    Raises:
        ValueError: if a function of the model had already been traced with native ops.
        FileExistsError: if something other than a SavedModel is at `path`, or in the new one's way.
    """
    if "://" in os.fspath(path):
        raise ValueError(f"path must be a local folder, got {path!r}; export, then copy it there")
    kind = kwargs.get("format", args[0] if args else "tf_saved_model")
    if isinstance(model, keras.Model) and kind != "tf_saved_model":
        raise ValueError(f"format must be 'tf_saved_model', got {kind!r}")

    def write(folder: Path) -> None:
        with form.portable():
            if isinstance(model, keras.Model):
                # Keras's report would name the staging folder. Before 3.6 it cannot be turned off.
                quiet = len(args) < 2 and "verbose" in inspect.signature(model.export).parameters
                model.export(str(folder), *args, **({"verbose": False} if quiet else {}) | kwargs)
            else:
                tf.saved_model.save(model, str(folder), *args, **kwargs)
        _require_stock_ops(folder)

    model_folder.replace(Path(path).expanduser().resolve(), write)


def _require_stock_ops(folder: Path) -> None:
    saved = internals.parse_saved_model((folder / "saved_model.pb").read_bytes())
    at_fault = set()
    for meta_graph in saved.meta_graphs:
        graph = meta_graph.graph_def
        bodies = [
            (function.signature.name, function.node_def) for function in graph.library.function
        ]
        for name, nodes in [("the main graph", graph.node), *bodies]:
            if any(node.op.startswith("Imgops>") for node in nodes):
                at_fault.add(re.sub(r"^__inference_|_\d+$", "", name))
    if at_fault:
        raise ValueError(
            f"native tf_imgops ops remain in: {', '.join(sorted(at_fault))}. These functions were "
            "traced before the export. Export a fresh instance of the model, or trace them inside "
            "`with tf_imgops.portable():`."
        )

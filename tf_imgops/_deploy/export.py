"""Writes a model that runs where tf_imgops is not installed."""

import inspect
import os
import re
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tf_imgops._deploy import convert, model_folder
from tf_imgops._runtime import arguments, internals, override

_SAVED_MODEL = "tf_saved_model"
_SUFFIXES = {".onnx": "onnx", ".tflite": "litert"}
_KERAS_KEYWORDS, _MODULE_KEYWORDS = ("verbose", "input_signature"), ("signatures", "options")


def export_portable(
    model: keras.Model | tf.Module,
    path: str | os.PathLike[str],
    *args: Any,
    format: str | None = None,
    **kwargs: Any,
) -> None:
    """Exports a model in stock ops only: as a SavedModel, or for ONNX Runtime or LiteRT.

    A model that was at `path` stays until the new one is written and checked. Any other file in
    its folder stays as it is.

    Args:
        model: A Keras model or a `tf.Module`.
        path: A local path. For a SavedModel, a folder: new, empty, or holding one to replace.
        *args: Passed on to `model.export` or, for a `tf.Module`, to `tf.saved_model.save`.
        format: "tf_saved_model", which is the default, "onnx" or "litert".
        **kwargs: As `args`. For ONNX also `opset_version`, and for LiteRT the converter's
            settings, such as `optimizations`.

    Raises:
        TypeError: for a keyword that nothing would heed.
        ValueError: if a function of the model had already been traced with native ops, or if the
            model does not convert.
        FileExistsError: if something other than a SavedModel is at `path`, or in the new one's way.
    """
    if "://" in os.fspath(path):
        raise ValueError(f"path must be local, got {path!r}; export, then copy it there")
    if isinstance(model, keras.Model) and args and format is None:  # as `model.export` takes it
        format, args = args[0], args[1:]
    target = Path(path).expanduser().resolve()
    if format is None and (meant := _SUFFIXES.get(target.suffix.lower())):
        raise ValueError(f"for {target.name}, pass format={meant!r}, or else {_SAVED_MODEL!r}")
    kind = arguments.choice("format", format or _SAVED_MODEL, [_SAVED_MODEL, *convert.SETTINGS])
    own = convert.SETTINGS.get(kind, ())
    settings = {name: kwargs.pop(name) for name in own if name in kwargs}
    taken = [*(_KERAS_KEYWORDS if isinstance(model, keras.Model) else _MODULE_KEYWORDS), *own]
    if unknown := [name for name in kwargs if name not in taken]:  # which Keras would drop
        raise TypeError(f"with format={kind!r}, export_portable takes {taken}, but got {unknown}")

    def write(folder: Path) -> None:
        with override.portable():
            if isinstance(model, keras.Model):
                # Keras's report would name the staging folder. Before 3.6 it cannot be turned off.
                quiet = not args and "verbose" in inspect.signature(model.export).parameters
                keywords = ({"verbose": False} if quiet else {}) | kwargs
                model.export(str(folder), _SAVED_MODEL, *args, **keywords)
            else:
                tf.saved_model.save(model, str(folder), *args, **kwargs)
        _require_stock_ops(folder)

    if kind == _SAVED_MODEL:
        model_folder.replace(target, write)
    else:
        convert.write(kind, target, write, settings)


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

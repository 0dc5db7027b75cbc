"""Writes a SavedModel that runs where tf_imgops is not installed."""

import os
import pathlib
import re
import tempfile
from typing import Any

import keras
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tf_imgops import _native


def export_portable(model: Any, path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
    """Exports a SavedModel that holds only stock TensorFlow ops.

    The model is written beside `path` and moved there once it is checked, so a failure leaves an
    earlier model at `path` as it was.

    Args:
        model: A Keras model or a `tf.Module`.
        path: A local folder: new, empty, or holding a SavedModel to replace.
        *args: Passed on to `model.export` or, for a `tf.Module`, to `tf.saved_model.save`.
        **kwargs: Likewise.

    Raises:
        ValueError: if a function of the model had already been traced with native ops.
        FileExistsError: if something other than a SavedModel is at `path`.
    """
    if "://" in os.fspath(path):
        raise ValueError(f"path must be a local folder, got {path!r}; export, then copy it there")
    target = pathlib.Path(path).expanduser().resolve()
    replaceable = target.is_dir() and (
        tf.saved_model.contains_saved_model(str(target)) or not any(target.iterdir())
    )
    if target.exists() and not replaceable:
        raise FileExistsError(f"{path} exists and is not a SavedModel, so it is not replaced")
    kind = kwargs.get("format", args[0] if args else "tf_saved_model")
    if isinstance(model, keras.Model) and kind != "tf_saved_model":
        raise ValueError(f"format must be 'tf_saved_model', got {kind!r}")

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as staging:
        new, old = pathlib.Path(staging, "new"), pathlib.Path(staging, "old")
        with _native.portable():
            if isinstance(model, keras.Model):
                # Keras's report would name the staging folder; `verbose` follows `format`.
                quiet = {"verbose": False} if len(args) < 2 else {}
                model.export(str(new), *args, **quiet | kwargs)
            else:
                tf.saved_model.save(model, str(new), *args, **kwargs)
        _require_stock_ops(new)
        if target.exists():
            target.rename(old)
        try:
            new.rename(target)
        except BaseException:
            if old.exists():
                old.rename(target)
            raise


def _require_stock_ops(folder: pathlib.Path) -> None:
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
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

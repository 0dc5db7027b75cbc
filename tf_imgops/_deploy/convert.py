"""Turns a model into one file for ONNX Runtime or LiteRT, by way of a portable SavedModel."""

import importlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

_ONNX_OPSET = 18
Writer = Callable[[Path], None]
_LIMITS = "docs/serving.md lists what converts"


def _to_litert(folder: Path, write_saved_model: Writer) -> bytes:
    write_saved_model(folder)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder), ["serving_default"])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    try:
        return bytes(converter.convert())
    except Exception as error:  # the converter's own class has no public name
        raise ValueError(f"the model does not convert to LiteRT; {_LIMITS}.\n{error}") from None


def _to_onnx(folder: Path, write_saved_model: Writer) -> bytes:
    try:
        convert, onnx = map(importlib.import_module, ("tf2onnx.convert", "onnx"))
    except ImportError as error:
        raise ImportError("format='onnx' needs tf2onnx: pip install tf2onnx") from error
    write_saved_model(folder)  # from in here, by which map_tiles knows the format
    loaded = tf.saved_model.load(str(folder))
    serve = loaded.signatures["serving_default"]
    specs = serve.structured_input_signature[1]

    def call(*inputs: tf.Tensor) -> Any:
        return serve(**dict(zip(specs, inputs, strict=True)))

    function = tf.function(call, autograph=False)
    model, _ = convert.from_function(function, list(specs.values()), opset=_ONNX_OPSET)
    try:  # tf2onnx only logs an op that it does not know, and leaves it in
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(f"the model does not convert to ONNX; {_LIMITS}.\n{error}") from None
    return bytes(model.SerializeToString())


CONVERTERS = {"onnx": _to_onnx, "litert": _to_litert}


def write(kind: str, target: Path, write_saved_model: Writer) -> None:
    """A file that was at `target` stays until the new one is whole."""
    if target.is_dir():
        raise IsADirectoryError(f"format={kind!r} writes one file, but {target} is a folder")
    with tempfile.TemporaryDirectory() as folder:
        data = CONVERTERS[kind](Path(folder), write_saved_model)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    try:
        partial.write_bytes(data)
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)

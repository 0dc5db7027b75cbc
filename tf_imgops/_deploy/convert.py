"""Turns a model into one file for ONNX Runtime or LiteRT, by way of a portable SavedModel."""

import importlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from tf_imgops._runtime import arguments, internals, onnx_handlers, override

Writer = Callable[[Path], None]
_LIMITS = "docs/serving.md lists what converts"
# tf2onnx knows none later, and before the first it passes integers through float32.
_OPSETS = range(13, 19)
_LITERT_SETTINGS = (
    *("optimizations", "representative_dataset", "target_spec"),
    *("inference_input_type", "inference_output_type", "allow_custom_ops"),
)
# The keywords of `export_portable` that are a format's own.
SETTINGS = {"onnx": ("opset_version",), "litert": _LITERT_SETTINGS}


def _natural(name: str) -> list[Any]:
    """Puts output_2 before output_10."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _names(loaded: Any) -> tuple[list[str], list[str]]:
    """Of the inputs and the outputs, in the model's order. A signature has them in dicts."""
    signature = loaded.signatures["serving_default"]
    inputs = sorted(signature.structured_input_signature[1], key=_natural)
    for function in vars(loaded).values():
        for trace in getattr(function, "concrete_functions", ()):
            specs = tf.nest.flatten(trace.structured_input_signature)
            if len(specs) == len(inputs) and {getattr(s, "name", 0) for s in specs} == set(inputs):
                inputs = [spec.name for spec in specs]
    return inputs, sorted(signature.structured_outputs, key=_natural)


def _load(folder: Path) -> Any:
    loaded = tf.saved_model.load(str(folder))
    if "serving_default" not in loaded.signatures:
        raise ValueError(
            "the model needs a signature 'serving_default' to convert, such as "
            f"signatures=module.serve gives, but has {list(loaded.signatures)}"
        )
    return loaded


def _to_litert(folder: Path, write_saved_model: Writer, **settings: Any) -> bytes:
    with override.using("portable", override.Target("litert")):
        write_saved_model(folder)
    names = _names(_load(folder))
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder), ["serving_default"])
    for name, value in settings.items():
        if name == "target_spec" and isinstance(value, dict):  # as Keras takes it
            value = tf.lite.TargetSpec(**value)
        setattr(converter, name, value)
    try:
        data = converter.convert()
    except Exception as error:  # the converter's own class has no public name
        raise ValueError(f"the model does not convert to LiteRT; {_LIMITS}.\n{error}") from None
    return internals.reordered_litert(data, *names)


def _to_onnx(folder: Path, write_saved_model: Writer, opset_version: Any = None) -> bytes:
    try:
        convert, onnx = map(importlib.import_module, ("tf2onnx.convert", "onnx"))
    except ImportError as error:
        raise ImportError("format='onnx' needs tf2onnx: pip install tf2onnx") from error
    opset = (
        _OPSETS[-1] if opset_version is None else arguments.plain("opset_version", opset_version)
    )
    if opset not in _OPSETS:
        raise ValueError(f"opset_version must be from {_OPSETS[0]} to {_OPSETS[-1]}, got {opset!r}")
    with override.using("portable", override.Target("onnx", opset)):
        write_saved_model(folder)
    loaded = _load(folder)
    serve, (inputs, outputs) = loaded.signatures["serving_default"], _names(loaded)
    specs = [serve.structured_input_signature[1][name] for name in inputs]
    function = tf.function(lambda *x: serve(**dict(zip(inputs, x, strict=True))), autograph=False)
    onnx_handlers.register()
    model, _ = convert.from_function(function, specs, opset=opset)
    places = {name: place for place, name in enumerate(outputs)}
    model.graph.output.sort(key=lambda output: places.get(output.name, len(places)))
    try:  # tf2onnx only logs an op that it does not know, and leaves it in
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(f"the model does not convert to ONNX; {_LIMITS}.\n{error}") from None
    return bytes(model.SerializeToString())


def write(kind: str, target: Path, write_saved_model: Writer, settings: dict[str, Any]) -> None:
    """A file that was at `target` stays until the new one is whole."""
    if target.is_dir():
        raise IsADirectoryError(f"format={kind!r} writes one file, but {target} is a folder")
    with tempfile.TemporaryDirectory() as folder:
        convert: Callable[..., bytes] = _to_onnx if kind == "onnx" else _to_litert
        data = convert(Path(folder), write_saved_model, **settings)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    try:
        partial.write_bytes(data)
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)

"""Which converter a graph is on its way to. None of them knows our ops.

`export_portable` says so itself. Keras's `model.export` and a converter that is run by hand cannot,
so those are recognised on the call stack, here and nowhere else. tests/runtime/test_converters.py
has a test for each name below.
"""

import importlib

import tensorflow as tf

from tf_imgops._runtime import internals, onnx_handlers, override
from tf_imgops._runtime.override import Target

# The functions that trace for ONNX, and what each calls the opset.
_TO_ONNX = {
    ("keras.src.export.onnx", "export_onnx"): "opset_version",
    ("tf2onnx.convert", "from_function"): "opset",
    ("tf2onnx.convert", "from_keras"): "opset",
}
_TO_LITERT = ("keras.src.export.litert", "tensorflow.lite.")


def target() -> Target:
    if tf.executing_eagerly():
        return Target()
    return named if (named := override.named_target()).format else _on_the_stack()


def is_converting() -> bool:
    return bool(target().format)


def _on_the_stack() -> Target:
    callers = internals.callers()
    for caller, argument in _TO_ONNX.items():
        if frame := callers.get(caller):
            onnx_handlers.register()  # this is our last word before tf2onnx reads the graph
            find_opset = importlib.import_module("tf2onnx.utils").find_opset
            return Target("onnx", int(find_opset(frame.f_locals[argument])))
    return Target("litert" * any(module.startswith(_TO_LITERT) for module, _ in callers))

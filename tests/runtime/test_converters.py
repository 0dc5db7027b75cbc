"""Each of these fails when Keras or a converter changes something that converters.py relies on."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.running import over
from tf_imgops._runtime import converters, internals
from tf_imgops._runtime.override import Target

tf2onnx = pytest.importorskip("tf2onnx")


def function(model):
    return tf.function(lambda x: model(x), autograph=False)


SPEC = [tf.TensorSpec([1, 2])]
WAYS = {
    "plain": (lambda m, p: function(m)(tf.ones([1, 2])), Target()),
    "ours": (lambda m, p: tf_imgops.export_portable(m, p), Target()),
    "ours to onnx": (
        lambda m, p: tf_imgops.export_portable(m, p, format="onnx", opset_version=17),
        Target("onnx", 17),
    ),
    "ours to litert": (
        lambda m, p: tf_imgops.export_portable(m, p, format="litert"),
        Target("litert"),
    ),
    "keras to onnx": (
        lambda m, p: m.export(f"{p}.onnx", "onnx", verbose=False, opset_version=14),
        Target("onnx", 14),
    ),
    "keras to litert": (
        lambda m, p: m.export(f"{p}.tflite", "litert", verbose=False),
        Target("litert"),
    ),
    "from_function": (
        lambda m, p: tf2onnx.convert.from_function(function(m), SPEC, 16),
        Target("onnx", 16),
    ),
    "from_keras": (lambda m, p: tf2onnx.convert.from_keras(m, SPEC, 16), Target("onnx", 16)),
    "from_keras_model": (
        lambda m, p: tf.lite.TFLiteConverter.from_keras_model(m).convert(),
        Target("litert"),
    ),
}


@over("way", WAYS)
def test_the_target_of_each_way_to_export(way, tmp_path, monkeypatch):
    seen, (export, expected) = [], WAYS[way]
    image = keras.Input((2,))
    model = keras.Model(
        image, keras.layers.Lambda(lambda x: seen.append(converters.target()) or 2 * x)(image)
    )
    model(tf.ones([1, 2]))
    seen.clear()
    if way.startswith("ours to"):  # which must not need the call stack
        monkeypatch.setattr(internals, "callers", None)
    export(model, tmp_path / "model")
    assert set(seen) == {expected}


def test_integers_round_down_and_a_select_keeps_nan_out(tmp_path):
    def call(a, b, x):
        return a // b, a % b, tf.where(a > 0, x, 0)

    a, b = (np.int32(values).ravel() for values in np.meshgrid(range(-7, 8), [-3, -1, 2, 5]))
    x, module = np.where(a > 0, 1, np.nan).astype("float32"), tf.Module()
    specs = [tf.TensorSpec([None], v.dtype, name) for name, v in zip("abx", (a, b, x), strict=True)]
    module.serve = tf.function(call, input_signature=specs)
    tf_imgops.export_portable(module, tmp_path / "m", format="onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "m")
    np.testing.assert_array_equal(session.run(None, {"a": a, "b": b, "x": x}), call(a, b, x))

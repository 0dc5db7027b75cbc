"""Drawn models in ONNX Runtime and LiteRT: unknown sizes, NaN, and sizes that come at run time."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import cases
from tests.support.running import each_op, function_of, over
from tests.support.table import OPERATORS

each_format = over("format", ["onnx", "litert"])
SEEDS = range(8 if cases.FULL else 1)


def results(path, format, inputs):
    """By position, as a program that was written against the model would ask."""
    if format == "onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(path)
        return session.run(
            None, dict(zip((x.name for x in session.get_inputs()), inputs, strict=True))
        )
    interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(str(path))
    places = [details["index"] for details in interpreter.get_input_details()]
    for place, x in zip(places, inputs, strict=True):
        interpreter.resize_tensor_input(place, x.shape)
    interpreter.allocate_tensors()
    for place, x in zip(places, inputs, strict=True):
        interpreter.set_tensor(place, x)
    interpreter.invoke()
    return [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]


@pytest.fixture
def converted(format, tmp_path):
    def run(model, *inputs, **settings):
        tf_imgops.export_portable(model, tmp_path / "model", format=format, **settings)
        return results(tmp_path / "model", format, inputs)

    return run


def module_for(case, names, specs):
    def serve(x, *others):
        return function_of(case)(x, **dict(zip(names, others, strict=True)))

    module = tf.Module()
    module.serve = tf.function(serve, input_signature=specs, autograph=False)
    return module


@each_format
@each_op
@over("seed", SEEDS)
def test_drawn_calls(converted, format, op, seed):
    rng = random.Random(f"{op} {seed}")
    for case in cases.random_cases(op, 1 if op == "map_tiles" else 2, f"export {seed}", side=7):
        x = cases.small_values(case.shape, "float32")
        keeps_infinity = format == "onnx" or case.only_moves  # LiteRT's arithmetic has no infinity
        x.flat[[0, rng.randrange(x.size)]] = np.nan, np.inf if keeps_infinity else 1
        names = [n for n in OPERATORS[op].run_time_arguments if n in case.arguments]
        given = {
            n: tf.constant(case.arguments[n]).numpy()
            for n in names
            if n in case.second or rng.random() < 0.7
        }
        given = {name: np.atleast_1d(value) for name, value in given.items()}
        specs = [tf.TensorSpec([None] * x.ndim, name="first")]
        for name, value in given.items():
            specs.append(
                tf.TensorSpec(
                    [None] * value.ndim if name in case.second else value.shape, value.dtype, name
                )
            )

        module = module_for(case, given, specs)
        (found,) = converted(module, x, *given.values())
        np.testing.assert_allclose(
            found, function_of(case)(x), 1e-5, 1e-4, err_msg=str(case), strict=True
        )


NWC = {"data_format": "NWC"}


def unfold_and_fold(x):
    return tf_imgops.Fold(None, 2, padding="same", **NWC)(
        tf_imgops.Unfold(2, padding="same", **NWC)(x), like=x
    )


def nan_in_the_margin(x):
    rim = keras.layers.Lambda(
        lambda t: tf.pad(t[:, 1:-1], [[0, 0], [1, 1], [0, 0]], constant_values=np.nan)
    )
    return tf_imgops.MapTiles(rim, 4, margin=1, **NWC)(x)


@pytest.mark.parametrize(
    ("layer", "length", "expected"),
    [
        (tf_imgops.PadTo(multiple=4, **NWC), 5, [1, 2, 3, 4, 5, 0, 0, 0]),
        (tf_imgops.PadV3([2, 2], "reflect", **NWC), 5, [3, 2, 1, 2, 3, 4, 5, 4, 3]),
        (tf_imgops.ResizeNearest(15, align_corners=False, **NWC), 10, np.arange(15) * 2 // 3 + 1),
        (unfold_and_fold, 3, [1, 4, 6]),
        (nan_in_the_margin, 8, [np.nan, 2, 3, 4, 5, 6, 7, np.nan]),
    ],
)
@over("way", ["onnx", "litert", "keras"])
def test_layers_on_an_unknown_length(way, layer, length, expected, tmp_path):
    signal, path = keras.Input((None, 1)), tmp_path / "model.onnx"
    model, x = (
        keras.Model(signal, layer(signal)),
        np.arange(1, length + 1, dtype="f")[None, :, None],
    )
    np.testing.assert_allclose(np.ravel(model(x)), expected, 1e-6)
    if way == "keras":
        model.export(str(path), "onnx", verbose=False, opset_version=18)
    else:
        tf_imgops.export_portable(model, path, format=way)
    found = results(path, "litert" if way == "litert" else "onnx", [x])
    np.testing.assert_allclose(np.ravel(found), expected, 1e-6)


@each_format
@over("names", ["zebra yak x10 x9 ant Bee x1", ""])
def test_inputs_and_outputs_keep_the_models_order(converted, names):
    inputs = [keras.Input((1, 1), name=name) for name in names.split() or [None] * 11]
    outputs = [tf_imgops.PadV3([i, 0], **NWC)(inputs[i % len(inputs)]) for i in range(11)]
    values = [np.full((1, 1, 1), i + 1, "float32") for i in range(len(inputs))]
    found = converted(keras.Model(inputs, outputs), *values)
    assert [y.ravel().tolist() for y in found] == [
        [0] * i + [i % len(inputs) + 1] for i in range(11)
    ]


def dense():
    return keras.Sequential(
        [keras.Input((4, 64)), tf_imgops.PadTo(5, **NWC), keras.layers.Dense(512)]
    )


def test_a_formats_settings_are_heeded(tmp_path):
    tf_imgops.export_portable(model := dense(), tmp_path / "a", format="onnx", opset_version=16)
    imports = pytest.importorskip("onnx").load(tmp_path / "a").opset_import
    assert [opset.version for opset in imports if not opset.domain] == [16]
    for name, optimizations in [("b", []), ("c", [tf.lite.Optimize.DEFAULT])]:
        tf_imgops.export_portable(
            model, tmp_path / name, format="litert", optimizations=optimizations
        )
    assert (tmp_path / "c").stat().st_size < (tmp_path / "b").stat().st_size / 2


@pytest.mark.parametrize(
    ("format", "keyword"),
    [("onnx", "opset"), ("onnx", "optimizations"), ("litert", "opset_version"), (None, "verbos")],
)
def test_a_keyword_that_nothing_heeds_is_an_error(format, keyword, tmp_path):
    with pytest.raises(TypeError, match=f"but got ..{keyword}"):
        tf_imgops.export_portable(dense(), tmp_path / "model", format=format, **{keyword: 16})


@each_format
@over("interpolation", ["nearest", "bilinear", "bicubic"])
def test_sampling_and_attention_on_unknown_sizes(converted, interpolation):
    x, flow = inputs = keras.Input((None, None, 4)), keras.Input((None, None, 2))
    model = keras.Model(
        inputs,
        [
            tf_imgops.Warp(interpolation=interpolation, pad_mode=("reflect", "constant"))(inputs),
            tf_imgops.GridSample(interpolation, "reflection")(inputs),
            tf_imgops.Sample(interpolation=interpolation, pad_mode="circular")(
                [
                    x,
                    keras.ops.expand_dims(keras.ops.expand_dims(flow, 3), 3),
                    keras.ops.expand_dims(flow[..., :1], 3),
                ]
            ),
            tf_imgops.NeighborhoodAttention(2, 3, (1, 2))(x),
        ],
    )
    rng = np.random.default_rng(0)
    values = [np.float32(rng.normal(scale=2, size=s)) for s in [(2, 6, 5, 4), (2, 3, 7, 2)]]
    values[1][0, 0, 0, 1] = np.nan
    for found, expected in zip(converted(model, *values), model(values), strict=True):
        np.testing.assert_allclose(found, expected, 1e-4, 1e-4)

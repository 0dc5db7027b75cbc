"""The layers, and the functions on symbolic Keras tensors."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import cases, reference
from tests.support.running import (
    FIRST_SAMPLES,
    SAMPLES,
    each_sample,
    function_of,
    layer_arguments,
    op_types,
    over,
    some_samples,
)
from tests.support.table import OPERATORS, PIXELS

pytestmark = pytest.mark.usefixtures("device")
FIRST = {"data_format": "NCHW"}


def layer_and_inputs(case, **keywords):
    inputs = [cases.small_values(case.shape, "float32"), *case.second.values()]
    return getattr(tf_imgops, OPERATORS[case.op].layer)(**layer_arguments(case), **keywords), inputs


def one_or_list(values):
    return values[0] if len(values) == 1 else values


def symbols_for(arrays):
    return [keras.Input(x.shape[1:], dtype=x.dtype.name) for x in arrays]


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


@each_sample
def test_config_shape_and_saving(case, tmp_path):
    layer, inputs = layer_and_inputs(case)
    expected = reference.forward(case.op, inputs[0], case.arguments)
    np.testing.assert_allclose(layer(one_or_list(inputs)), expected, atol=1e-5)
    shapes = one_or_list([(None, *x.shape[1:]) for x in inputs])
    assert layer.compute_output_shape(shapes) == (None, *expected.shape[1:])
    config = layer.get_config()
    assert type(layer).from_config(json.loads(json.dumps(config))).get_config() == config
    assert keras.saving.get_registered_name(type(layer)) == f"tf_imgops>{type(layer).__name__}"
    assert getattr(tf_imgops.layers, type(layer).__name__) is type(layer)

    symbols = one_or_list(symbols_for(inputs))
    model = reloaded(keras.Model(symbols, layer(symbols)), tmp_path)
    assert model.output_shape == (None, *expected.shape[1:])
    np.testing.assert_allclose(model.predict(one_or_list(inputs), verbose=0), expected, atol=1e-5)


@over("case", [case for case in SAMPLES if "fn" not in case.arguments])
@over("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_casts_floats_only(case, policy):
    layer, (x, *rest) = layer_and_inputs(case, dtype=policy)
    assert layer(one_or_list([x, *rest])).dtype == layer.compute_dtype
    assert layer(one_or_list(symbols_for([x, *rest]))).dtype == layer.compute_dtype
    if not case.needs_floats:
        assert layer(one_or_list(symbols_for([x.astype("int64"), *rest]))).dtype == "int64"


def test_mixed_precision_keeps_offsets_wide():
    x = (np.arange(4096, dtype="float32") % 100).reshape(1, 1, 4096, 1)
    layer = tf_imgops.Glimpse((1, 2), dtype="mixed_float16", **PIXELS)
    assert layer([x, np.float32([[0.5, 2049.0]])]).numpy().ravel().tolist() == [48, 49]


@over("case", FIRST_SAMPLES)
@over("jit", [False, True])
def test_fit_and_predict_with_a_short_last_batch(case, jit):
    keras.utils.set_random_seed(0)
    layer, inputs = layer_and_inputs(case)
    data = one_or_list([np.concatenate([x] * 5) for x in inputs])
    x, *rest = symbols = symbols_for(inputs)
    model = keras.Model(one_or_list(symbols), layer(one_or_list([keras.layers.Dense(2)(x), *rest])))
    model.compile(keras.optimizers.Adam(0.05), "mse", jit_compile=jit)
    assert model.jit_compile == jit
    predicted = model.predict(data, batch_size=4, verbose=0)
    assert len(predicted) == 10
    losses = model.fit(data, 0 * predicted, batch_size=4, epochs=4, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]
    tf.random.set_seed(None)


@some_samples
def test_functions_on_symbolic_tensors(case, tmp_path):
    x = cases.small_values(case.shape, "float64")
    others = case.for_input(x).second
    arrays = [x, *others.values()]
    symbols = symbols_for(arrays)
    y = function_of(case)(symbols[0], **dict(zip(others, symbols[1:], strict=True)))
    expected = function_of(case)(x)
    assert (y.shape, y.dtype) == ((None, *expected.shape[1:]), "float64")
    model = reloaded(keras.Model(one_or_list(symbols), y), tmp_path)
    np.testing.assert_array_equal(model(one_or_list(arrays)), expected, strict=True)


def test_symbolic_arguments_in_lists_and_stored_arrays(tmp_path):
    assert tf_imgops.pad_v3(keras.Input((3,)), [1, 1], **FIRST).shape == (None, 5)
    x = keras.Input((None, None, 1), dtype="complex64")
    width = keras.Input(batch_shape=(1,), dtype="int32")
    y = tf_imgops.resize_nearest(x, (np.int64(2), width), data_format=None)
    y = tf_imgops.pad_v3(y, tf.constant([1, 0]), 2j, name="padded", **FIRST)
    assert y.shape == (None, 2, None, 2)
    model = reloaded(keras.Model([x, width], y), tmp_path)
    assert model.get_layer("padded")
    found = model([np.ones((1, 1, 1, 1), "complex64"), np.int32([3])])
    assert found.numpy().tolist() == [[[[2j, 1]] * 3] * 2]


def test_symbolic_calls_raise_as_real_ones_do():
    with pytest.raises(ValueError, match="no window fits"):
        tf_imgops.im2col(keras.Input((1, 2, 2)), 3, **FIRST)
    with pytest.raises(TypeError, match="constant_value is a variable"):
        tf_imgops.pad_v3(keras.Input((3,)), [1, 1], keras.Variable(1.0), **FIRST)


@over("constant", [float("-inf"), 1 + 2j])
def test_unusual_constants_survive_saving(constant, tmp_path):
    x = keras.Input((1,), dtype="complex64")
    layer = tf_imgops.PadV3([1, 0], constant_value=constant, data_format="NCHW")
    assert (
        reloaded(keras.Model(x, layer(x)), tmp_path)(np.ones((1, 1), "complex64"))[0, 0] == constant
    )


RUN_TIME_TARGETS = [
    (lambda: tf_imgops.PadTo(mode="edge"), (2, 2, 5, 3), [3, 4], (2, 3, 4, 3)),
    (lambda: tf_imgops.Fold(None, 2, data_format="NHWC"), (2, 6, 4, 3), [3, 4], (2, 3, 4, 3)),
    (
        lambda: tf_imgops.PadV3(None, "edge", data_format="NHWC"),
        (2, 2, 2, 3),
        [1, 1, 0, 1],
        (2, 3, 4, 3),
    ),
    (lambda: tf_imgops.ResizeNearest(data_format="NHWC"), (2, 2, 2, 3), [3, 4], (2, 3, 4, 3)),
]


@pytest.mark.parametrize(("make", "shape", "integers", "expected"), RUN_TIME_TARGETS)
def test_sizes_given_at_run_time(make, shape, integers, expected, tmp_path):
    x = tf.ones(shape)
    assert make()([x, integers]).shape == make()([x, np.array(integers)]).shape == expected
    symbols = [keras.Input(shape[1:]), keras.Input((len(integers),), dtype="int32")]
    model = reloaded(keras.Model(symbols, make()(symbols)), tmp_path)
    model.compile(jit_compile=False)
    assert model.predict([x, np.array([integers] * 2)], verbose=0).shape == expected
    with pytest.raises(tf.errors.InvalidArgumentError, match="every row"):
        model([x, tf.constant([integers, [n + 1 for n in integers]])])
    with pytest.raises(ValueError, match="exactly one way"):
        make()(x)


@pytest.mark.parametrize(("make", "shape", "integers", "expected"), RUN_TIME_TARGETS)
def test_constant_sizes_in_the_call_stay_known(make, shape, integers, expected, tmp_path):
    x = keras.Input(shape[1:])
    mixed = [*integers[:-1], tf.constant(integers[-1:])]
    for given in (integers, mixed, np.array(integers), tf.constant(integers)):
        y = make()([x, given])
        assert y.shape == (None, *expected[1:])
    assert reloaded(keras.Model(x, y), tmp_path)(tf.ones(shape)).shape == expected
    traced = tf.function(lambda last: make()([tf.ones(shape), [*integers[:-1], last]]))
    assert traced(tf.constant(integers[-1])).shape == expected
    with pytest.raises(ValueError, match=r"between 1|crop more"):
        make()([x, [-9] * len(integers)])
    assert len(make()([tf.ones(shape)[:0], np.zeros((0, len(integers)), "int32")])) == 0
    for rows in (0, 3):
        with pytest.raises(ValueError, match="one row, or one per image"):
            make()([tf.ones(shape), np.tile(integers, (rows, 1))])
    hidden = tf.function(lambda *inputs: make()(list(inputs))).get_concrete_function(
        tf.TensorSpec([None, *shape[1:]]), tf.TensorSpec([None, len(integers)], tf.int32)
    )
    assert hidden(tf.ones(shape), tf.constant([integers])).shape == expected
    with pytest.raises(tf.errors.InvalidArgumentError, match="one row, or one per image"):
        hidden(tf.ones(shape)[:1], tf.constant([integers] * 2))


def test_a_function_and_its_layer_get_different_names():
    keras.backend.clear_session()
    x = keras.Input((3,))
    y = tf_imgops.PadV3([1, 1], data_format="NCHW")(tf_imgops.pad_v3(x, [1, 1], **FIRST))
    assert keras.Model(x, y).output_shape == (None, 7)


def test_autocast_off_survives_the_config():
    config = tf_imgops.ResizeNearest(scale=2, autocast=False).get_config()
    assert tf_imgops.ResizeNearest.from_config(config)(np.ones((1, 1, 1))).dtype == tf.float64


def test_symbolic_calls_keep_the_kind_of_their_constants(tmp_path):
    x = keras.Input((1,), dtype="bfloat16")
    y = tf_imgops.pad_v3(x, [1, 0], tf.constant(3, tf.bfloat16), np.str_("constant"), **FIRST)
    assert reloaded(keras.Model(x, y), tmp_path)(tf.ones([1, 1], tf.bfloat16))[0, 0] == 3
    with pytest.raises(TypeError, match="x's dtype"):
        tf_imgops.pad_v3(x, [1, 0], tf.constant(3), **FIRST)


@over("jit", [False, True])
def test_like(jit, tmp_path):
    x = keras.Input((None, None, 2))
    small = keras.layers.MaxPool2D(padding="same")(x)
    columns = tf_imgops.Im2Col(3, 2, pads="same", data_format=None)(x)
    outputs = [
        tf_imgops.ResizeNearest(data_format=None)(small, like=x),
        tf_imgops.Fold(None, 3, padding="same", stride=2, reduction="mean", data_format=None)(
            columns, like=x
        ),
    ]
    model = reloaded(keras.Model(x, outputs), tmp_path)
    model.compile(jit_compile=jit)
    for shape in [(1, 5, 7, 2), (2, 8, 3, 2)]:
        image = cases.small_values(shape, "float32")
        resized, folded = model.predict(image, verbose=0)
        assert resized.shape == shape
        np.testing.assert_allclose(folded, image, atol=1e-6)
    static = tf_imgops.ResizeNearest(data_format=None)(small, like=keras.Input((6, None, 1)))
    assert static.shape == (None, 6, None, 2)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: tf_imgops.Glimpse((2, 2), uniform_noise=True, noise="zero"), ValueError),
        (lambda: tf_imgops.LocalFilter(3, 1, "inside", 2), ValueError),
        (lambda: tf_imgops.Glimpse((2, 2), seed=0.5), TypeError),
        (lambda: tf_imgops.Im2Col(0), ValueError),
        (lambda: tf_imgops.Im2Col((1, 1), (1, 1, 1)), ValueError),
        (lambda: tf_imgops.Im2Col(2, data_format="HW"), ValueError),
        (lambda: tf_imgops.Fold((2, 2), 3), ValueError),
        (lambda: tf_imgops.Fold((4, 4), 2, weights=[1, 2]), ValueError),
        (lambda: tf_imgops.Fold((4, 4), 2, weights=tf.Variable(tf.ones([2, 2]))), TypeError),
        (lambda: tf_imgops.PadV3([1, 1, 1]), ValueError),
        (lambda: tf_imgops.PadV3([1, 1], "edge", constant_value=1), ValueError),
        (lambda: tf_imgops.ResizeNearest([4]), ValueError),
        (lambda: tf_imgops.ResizeNearest(scale=-1), ValueError),
        (lambda: tf_imgops.ResizeNearest(scale=2, align_corners=1), TypeError),
    ],
)
def test_constructors_refuse_bad_arguments(make, error):
    with pytest.raises(error):
        make()


@each_sample
def test_a_model_is_native_by_default(case):
    layer, inputs = layer_and_inputs(case)
    traced = tf.function(lambda x: layer(x)).get_concrete_function(one_or_list(inputs))
    assert OPERATORS[case.op].native_op in op_types(traced)

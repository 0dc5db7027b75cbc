"""What users expect of any Keras layer."""

import inspect
import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.layers.test_layers import layer_and_inputs, reloaded
from tests.support.processes import run_script
from tests.support.running import each_sample, layer_arguments, over

LAST = {"data_format": "NHWC"}


@each_sample
def test_every_argument_is_an_attribute_and_is_documented(case):
    layer, _ = layer_and_inputs(case)
    for name in inspect.signature(type(layer).__init__).parameters.keys() - {"self", "kwargs"}:
        value = getattr(layer, "kernel_weights" if name == "weights" else name)
        assert f"\n    {name}: " in inspect.getdoc(type(layer))
        if name in layer_arguments(case) and name != "data_format":
            np.testing.assert_array_equal(value, layer_arguments(case)[name], name)


def test_a_changed_attribute_takes_effect():
    layer = tf_imgops.ResizeNearest(scale=2, **LAST)
    layer.scale = 3
    assert (layer(tf.ones([1, 2, 2, 1])).shape, layer.get_config()["scale"]) == ((1, 6, 6, 1), 3)


def test_signals_stay_signals_in_a_saved_model(tmp_path):
    signals = {"data_format": "nwc"}
    layers = [
        keras.Input((10, 3)),
        tf_imgops.ResizeNearest(20, **signals),
        tf_imgops.PadV3([1, 1], "reflect", **signals),
        tf_imgops.Im2Col(4, 2, **signals),
        tf_imgops.Fold(22, 4, stride=2, weights=[1, 2, 2, 1], **signals),
    ]
    assert reloaded(keras.Sequential(layers), tmp_path)(tf.ones([2, 10, 3])).shape == (2, 22, 3)


@over(
    "call",
    [
        lambda x, image: tf_imgops.ResizeNearest(**LAST)(x, like=image),
        lambda x, image: tf_imgops.PadV3(None, "edge", **LAST)([x, [1, 1, 1, 1]]),
        lambda x, image: tf_imgops.pad_v3(x, [1, 1, 1, 1], **LAST),
        lambda x, image: tf_imgops.Fold(None, 3, **LAST)(
            tf_imgops.Unfold(1, **LAST)(keras.layers.Conv2D(18, 1)(x)), like=image
        ),
    ],
)
def test_rematerialisation(call):
    if not hasattr(keras, "RematScope"):
        pytest.skip("this Keras has none")
    with keras.RematScope("full"):
        image = keras.Input((6, 6, 2))
        y = call(keras.layers.Conv2D(2, 3)(image), image)
    model = keras.Model(image, y)
    model.compile("sgd", "mse")
    x = np.ones((4, 6, 6, 2), "float32")
    losses = model.fit(x, x, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_a_replica_without_images_and_portable_replicas():
    run_script("""
        import keras, numpy as np, tensorflow as tf, tf_imgops
        from tests.support.running import layer_arguments, op_types

        cpu = tf.config.list_physical_devices("CPU")[0]
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, two)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        for make, shape, row in [
            (lambda: tf_imgops.ResizeNearest(data_format=None), (4, 4, 2), [6, 7]),
            (lambda: tf_imgops.PadV3(None, "edge", data_format=None), (4, 4, 2), [1, 2, 1, 1]),
            (lambda: tf_imgops.Fold(None, 2, data_format=None), (30, 4, 2), [6, 7]),
        ]:
            with strategy.scope():
                x, rows = keras.Input(shape), keras.Input((len(row),), dtype="int32")
                model = keras.Model([x, rows], make()([keras.layers.Dense(2)(x), rows]))
                model.compile(keras.optimizers.SGD(0.01), "mse")
            data = [np.ones((5, *shape), "float32"), np.int32([row] * 5)]
            labels = np.ones((5, 6, 7, 2), "float32")
            before = model.evaluate(data, labels, 4, verbose=0)
            model.fit(data, labels, batch_size=4, epochs=2, verbose=0)
            assert model.evaluate(data, labels, 4, verbose=0) < before

        def is_native():
            step = lambda: strategy.run(lambda: tf_imgops.pad_v3(tf.ones(2), [1, 1]))
            return "Imgops>Pad" in op_types(tf.function(step).get_concrete_function())

        with tf_imgops.portable():
            assert not is_native()
        assert is_native()
    """)


def test_large_fold_weights_are_stored_compactly(tmp_path):
    weights = np.random.default_rng(0).random((96, 96, 96), np.float32)
    layer = tf_imgops.Fold((96, 96, 96), 96, weights=weights, **LAST)
    assert len(json.dumps(layer.get_config())) < 1.4 * weights.nbytes
    x = keras.Input((1, 96**3))
    recorded = tf_imgops.fold(x, (96, 96, 96), 96, weights=weights, **LAST)
    model = reloaded(keras.Model(x, [layer(x), recorded]), tmp_path)
    assert (tmp_path / "model.keras").stat().st_size < 3 * weights.nbytes
    for y in model(tf.ones([1, 1, 96**3])):
        np.testing.assert_array_equal(y[0, ..., 0], weights)


@each_sample
def test_other_backends_are_named_at_once(case, monkeypatch):
    monkeypatch.setattr(keras.config, "backend", lambda: "jax")
    with pytest.raises(RuntimeError, match=r"TensorFlow backend.*'jax'"):
        layer_and_inputs(case)


@over("count", [2, 3])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: tf_imgops.ResizeNearest(scale=2, **LAST), (2, 4, 4, 3)),
        (lambda: tf_imgops.ResizeNearest(scale=2, data_format="NWC"), (2, 4, 3)),
        (lambda: tf_imgops.Im2Col(2, **LAST), (2, 4, 4, 3)),
        (lambda: tf_imgops.PadV3([1] * 4, **LAST), (2, 4, 4, 3)),
        (lambda: tf_imgops.Fold((3, 3), 2, data_format="NCHW"), (2, 4, 4)),
    ],
)
def test_a_list_of_batches_is_not_taken_for_one_tensor(make, shape, count):
    for x in (tf.ones(shape), np.ones(shape), keras.Input(shape[1:])):
        with pytest.raises(ValueError, match="several batches, or the items of one batch"):
            make()([x] * count)


def test_a_list_that_can_only_be_a_batch_is_one():
    image, volume = tf.ones([4, 4, 3]), tf.ones([2, 4, 4, 3])
    assert tf_imgops.ResizeNearest(scale=2, **LAST)([image] * 2).shape == (2, 8, 8, 3)
    assert tf_imgops.ResizeNearest((1, 2, 2), **LAST)([volume] * 2).shape == (2, 1, 2, 2, 3)
    assert tf_imgops.PadV3([1, 1], data_format="NCHW")([tf.ones(3)] * 2).shape == (2, 5)

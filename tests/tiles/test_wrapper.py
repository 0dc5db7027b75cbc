"""MapTiles behaves as its model would alone."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tf_imgops
from tests.deploy import unusual_models
from tests.layers.test_layers import reloaded
from tests.support.running import over
from tests.tiles.support import WAYS, each_way, each_way_and_xla, in_way, noise, tiled

pytestmark = pytest.mark.usefixtures("device")
each_runner = over("wrap", [lambda call: call, tf.function])


@over("jit", [False, True])
def test_the_layer_trains_saves_and_exports_at_any_size(jit, tmp_path):
    inner = keras.layers.Conv2D(2, 3, padding="same")
    image = keras.Input((None, None, 3))
    model = keras.Model(image, tf_imgops.MapTiles(inner, 16, 4, margin=1, pad_mode="edge")(image))
    model.compile(keras.optimizers.Adam(0.02), "mse", jit_compile=jit)
    x = noise(4, 40, 70, 3)
    losses = model.fit(x, x[..., :2], batch_size=2, epochs=4, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]
    np.testing.assert_allclose(model.predict(x, verbose=0), inner(x), atol=1e-5)
    if jit:
        return
    model.export(str(tmp_path / "native"), verbose=False)
    tf_imgops.export_portable(model, tmp_path / "portable")
    served = [tf.saved_model.load(str(tmp_path / name)) for name in ("native", "portable")]
    for serve in [reloaded(model, tmp_path), *(loaded.serve for loaded in served)]:
        for x in (noise(1, 5, 50, 3), noise(3, 33, 16, 3)):
            np.testing.assert_allclose(serve(x), model(x), atol=1e-5)


def test_training_reaches_the_model():
    layer, x = tf_imgops.MapTiles(keras.layers.Dropout(0.5), 4, 0), tf.ones([1, 8, 8, 1])
    assert (tf.reduce_min(layer(x)), tf.reduce_min(layer(x, training=True))) == (1, 0)


class AlwaysDrops(keras.Model):
    def __init__(self):
        super().__init__()
        self.norm, self.dropout = layers.BatchNormalization(), layers.Dropout(0.5)

    def call(self, x):
        return self.dropout(self.norm(x), training=True)


@each_runner
@over("training", [None, False])
def test_one_batch_does_not_change_training_for_the_next(wrap, training):
    net = AlwaysDrops()
    layer = tf_imgops.MapTiles(net, 4, 0, batch_size=2)
    wrap(lambda x: layer(x, training=training))(noise(1, 4, 20, 1) + 5)
    assert net.norm.moving_mean.numpy().tolist() == [0]


@over("jit", [None, False, True])
def test_statistics_see_the_same_batches_in_every_mode(jit):
    x = np.arange(80, dtype="float32").reshape(1, 4, 20, 1) % 20
    alone, inner = layers.BatchNormalization(), layers.BatchNormalization()
    tiles = np.stack(np.split(x[0], 5, axis=1))
    expected = np.concatenate([alone(batch, training=True) for batch in (tiles[:4], tiles[4:])])
    layer = tf_imgops.MapTiles(inner, 4, 0)
    layer.build(x.shape)
    call = lambda x: layer(x, training=True)  # noqa: E731
    if jit is not None:
        call = tf.function(call, [tf.TensorSpec([None, None, None, 1])], jit_compile=jit)
    np.testing.assert_allclose(call(x)[0], np.concatenate(expected, axis=1), atol=1e-4)
    np.testing.assert_allclose(inner.moving_mean, alone.moving_mean, 1e-5)


def test_a_batch_that_only_shows_the_factor_leaves_the_statistics_alone():
    def moving_mean(**multiple):
        net = keras.Sequential([layers.BatchNormalization(), layers.AveragePooling2D(4)])
        tf_imgops.MapTiles(net, 8, **multiple)(noise(1, 16, 16, 1) + 3, training=True)
        return net.layers[0].moving_mean.numpy()

    np.testing.assert_array_equal(moving_mean(), moving_mean(multiple=4))


@each_runner
def test_casting_is_left_to_the_model(wrap):
    rescale = layers.Rescaling(1 / 65535, dtype="float32")
    layer = tf_imgops.MapTiles(rescale, 4, dtype="mixed_float16")
    y = wrap(lambda x: layer(x))(tf.fill([1, 6, 6, 1], 65535.0))
    np.testing.assert_allclose(y, np.ones(y.shape, "float32"), 1e-6, strict=True)


class Penalised(layers.Layer):
    def call(self, x):
        self.add_loss(tf.reduce_max(x))
        return x


@each_runner
@over("finish", [None, tf.identity])
def test_a_loss_is_the_mean_over_the_tiles(wrap, finish):
    layer = tf_imgops.MapTiles(Penalised(), 2, 0, batch_size=2, finish=finish)
    model = keras.Sequential([Penalised(), layer])

    def losses(x):
        model(x)
        return model.losses

    x = np.arange(10, dtype="float32").repeat(2).reshape(1, 10, 2, 1).transpose(0, 2, 1, 3)
    for _ in range(2):
        assert sorted(map(float, wrap(losses)(x))) == pytest.approx([(2 * 3 + 2 * 7 + 9) / 5, 9])


class Averaged(layers.Layer):
    def call(self, x):
        self.add_loss(tf.reduce_mean(x))
        return x


@each_way_and_xla
@pytest.mark.parametrize(("count", "batch_size"), [(5, 4), (5, 5), (83, 4)])
def test_a_short_last_batch_weighs_less_in_a_loss(way, count, batch_size):
    layer, x = (
        tf_imgops.MapTiles(Averaged(), 2, 0, batch_size=batch_size),
        np.zeros((1, 2, 2 * count, 1), "f"),
    )
    x[:, :, -2:] = 1
    layer.build(x.shape)
    losses = in_way(way, lambda x: (layer(x), layer.losses)[1], x)
    np.testing.assert_allclose(losses, [1 / count], 1e-6)


@each_way_and_xla
@over("finish", [None, tf.identity])
def test_a_stateless_call_is_like_a_plain_one(way, finish):
    net = keras.Sequential([Averaged(), layers.BatchNormalization(momentum=0.9)])
    image, x = keras.Input((None, None, 1)), noise(1, 8, 32, 1) + 3
    model = keras.Model(image, tf_imgops.MapTiles(net, 2, 0, finish=finish)(layers.Dense(1)(image)))
    state = [
        [tf.identity(v.value) for v in group]
        for group in (model.trainable_variables, model.non_trainable_variables)
    ]
    found = in_way(
        way, lambda x: model.stateless_call(*state, x, training=True, return_losses=True), x
    )
    np.testing.assert_array_equal(model.non_trainable_variables, state[1])
    expected = model(x, training=True), model.non_trainable_variables, model.losses
    for own, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, wanted, 1e-3, 1e-3)


def pooling_net():
    image = keras.Input((None, None, 1))
    x = layers.Conv2D(2, 3, padding="same", bias_initializer="ones")(image)
    x = layers.concatenate([x, layers.UpSampling2D()(layers.MaxPooling2D()(x))])
    return keras.Model(image, layers.Conv2D(2, 3, padding="same")(x))


@over("way", [*WAYS, "xla graph", "lazy"])
@over("size", [(5, 9), (7, 40)])
def test_an_image_smaller_than_a_tile_gets_the_untiled_result(way, size):
    net, x, options = pooling_net(), noise(2, *size, 1), {"margin": 4, "multiple": 2}
    if way == "lazy":
        found = tf_imgops.lazy_map_tiles(net, x, 16, chunks=4, **options)
    else:
        found = tiled(way, net, x, 16, **options)
    expected = tf_imgops.pad_to(net(tf_imgops.pad_to(x, multiple=2)), size)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@each_way
def test_a_model_that_refuses_a_smaller_tile_gets_a_padded_one(way):
    net, x = pooling_net(), noise(1, 5, 9, 1)
    np.testing.assert_allclose(tiled(way, net, x, 16, margin=4), tiled(way, net, x, 16), atol=1e-5)


@over("jit", [False, True])
@over(
    "make",
    [
        lambda: tf_imgops.MapTiles(layers.Conv2D(3, 1, activity_regularizer="l2"), 8),
        lambda: tf_imgops.MapTiles(layers.Conv2D(3, 1), 8, pad_mode="reflect"),
        lambda: tf_imgops.MapTiles(layers.Conv2D(3, 3), 10, context=1, pad_mode="reflect"),
        lambda: tf_imgops.MapTiles(
            keras.Sequential([layers.Conv2D(3, 2, 2), layers.UpSampling2D()]), 8
        ),
        lambda: tf_imgops.MapTiles(layers.Conv2D(3, 1), 8, finish=layers.Dense(3)),
    ],
)
def test_it_trains(make, jit):
    keras.utils.set_random_seed(0)
    image = keras.Input((None, None, 3))
    model = keras.Model(image, make()(layers.Dense(3)(image)))
    model.compile(keras.optimizers.Adam(0.03), "mse", jit_compile=jit)
    x = noise(4, 6, 30, 3)
    data = tf.data.Dataset.from_generator(
        lambda: [(x, 0 * x)] * 5, output_signature=(tf.TensorSpec([None, None, None, 3]),) * 2
    )
    losses = model.fit(data.repeat(), steps_per_epoch=5, epochs=2, verbose=0).history["loss"]
    tf.random.set_seed(None)
    assert losses[-1] < 0.7 * losses[0]


def shared_before_it_is_built(x):
    net = keras.Sequential([layers.Conv2D(2, 1)])
    return tf_imgops.MapTiles(net, 4)(x) + net(x)


@over("make", [*unusual_models.MODELS[:3], shared_before_it_is_built])
def test_shared_weights_stay_shared(make, tmp_path):
    image = keras.Input((6, 6, 2))
    model = keras.Model(image, make(image))
    loaded = reloaded(reloaded(model, tmp_path), tmp_path)
    assert len(loaded.weights) == 2
    np.testing.assert_array_equal(loaded(unusual_models.X), model(unusual_models.X))


def test_a_model_that_needs_the_size_of_its_tiles_is_built_for_that():
    classifier = keras.Sequential([layers.Flatten(), layers.Dense(5)])
    assert tf_imgops.MapTiles(classifier, 4)(keras.Input((None, 9, 3))).shape == (None, None, 9, 5)


def test_weights_that_a_model_would_lose_are_an_error():
    net, image = layers.Dense(2), keras.Input((9, 9, 3))
    net.build((3,))
    with pytest.raises(ValueError, match=r"would not train or save.*kernel"):
        tf_imgops.map_tiles(lambda tiles: net(tiles) * 2, image, 8)
    assert len(keras.Model(image, tf_imgops.map_tiles(net, image, 8)).weights) == 2


@keras.saving.register_keras_serializable("tests")
def sum_of_inputs(tiles, corners):
    return (
        tiles["a"]
        + tf.cast(tiles["b"], tf.float32)
        + tf.cast(corners[:, 2, None, None, None], tf.float32)
    )


def test_every_option_is_saved_and_exported(tmp_path):
    inputs = {
        "a": keras.Input((None, None, 3), name="a"),
        "b": keras.Input((None, None, 1), dtype="uint8", name="b"),
        "mask": keras.Input((None, None), dtype="bool", name="mask"),
    }
    options = {
        "blend": np.arange(1, 25).reshape(4, 6),
        "multiple": 2,
        "finish": "argmax",
        "fill_value": -2,
        "flips": [1],
        "full_batches": True,
        "with_corners": True,
        "pad_mode": ("edge", "constant"),
        "constant_value": 7,
    }

    def call(x):
        images = {name: x[name] for name in "ab"}
        return tf_imgops.map_tiles(sum_of_inputs, images, (4, 6), mask=x["mask"], **options)

    model = keras.Model(inputs, call(inputs))
    model.export(str(tmp_path / "native"), verbose=False)
    tf_imgops.export_portable(model, tmp_path / "portable")
    served = [tf.saved_model.load(str(tmp_path / name)) for name in ("native", "portable")]
    for serve in [reloaded(model, tmp_path), *(loaded.serve for loaded in served)]:
        for size in [(2, 3, 5), (1, 13, 19)]:
            x = {
                "a": noise(*size, 3),
                "b": np.ones((*size, 1), "uint8"),
                "mask": noise(size[0], 3, 4) > 0,
            }
            np.testing.assert_array_equal(serve(x), call(x), strict=True)

"""measure_tiling, on models whose reach is known."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tf_imgops
from tests.support.running import over
from tests.tiles.support import noise


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def conv(kernel=3, padding="same", **options):
    return layers.Conv2D(4, kernel, padding=padding, activation="tanh", **options)


def chain(*parts, side=None):
    return keras.Sequential([keras.Input((side, side, 2)), *parts])


def unet(side=None, middle=()):
    fine = conv()(image := keras.Input((side, side, 2)))
    x = keras.Sequential([layers.MaxPool2D(4), conv(), *middle, layers.UpSampling2D(4)])(fine)
    return keras.Model(image, conv()(layers.Concatenate()([fine, x])))


MODELS = {
    "by pixel": (lambda: chain(conv(1)), {"margin": 0, "multiple": 1, "context": 0}),
    "oblong": (lambda: chain(conv((3, 7)), conv(3, dilation_rate=2)), {"margin": (3, 5)}),
    "wide": (lambda: chain(conv(3, dilation_rate=110)), {"margin": 110, "tile_size": (1024, 1024)}),
    "u-net": (unet, {"margin": 9, "multiple": 4}),
    "valid": (lambda: chain(conv(5, "valid")), {"margin": 0, "context": 2}),
    "valid u-net": (
        lambda: chain(layers.AveragePooling2D(8), layers.UpSampling2D(8), conv(7, "valid")),
        {"multiple": 8, "context": 3},
    ),
    "shrinks": (lambda: chain(conv(3), layers.MaxPool2D(3)), {"multiple": 3, "context": 0}),
    "enlarges": (lambda: chain(conv(), layers.UpSampling2D(2)), {"margin": 1, "multiple": 1}),
}


@over("name", list(MODELS))
def test_the_options_give_the_result_without_tiles(name):
    (build, expected), x = MODELS[name], noise(1, 600, 408, 2)
    found = tf_imgops.measure_tiling(model := build(), x)
    assert found.exact
    assert expected.items() <= found.options.items()
    tiled, rim = tf_imgops.map_tiles(model, x, **found.options), found.options["context"]
    inner = tiled[:, rim : -rim or None, rim : -rim or None]
    if name == "valid u-net":  # its pooling starts with the context
        inner = tiled[:, : 600 - 6, : 408 - 6]
        x = np.pad(x, [(0, 0), (3, 0), (3, 0), (0, 0)])[:, :600, :408]
    np.testing.assert_allclose(inner, model(x), atol=2e-4)


def test_a_model_of_one_size_and_a_tile_that_is_refused():
    x = noise(1, 90, 200, 2)
    assert tf_imgops.measure_tiling(unet(48), x).options == {
        "tile_size": (48, 48),
        "margin": 9,
        "multiple": 4,
        "context": 0,
    }
    assert tf_imgops.measure_tiling(unet(), x, (61, 47)).options["tile_size"] == (60, 48)


def squeeze_and_excite(x):
    return x * tf.sigmoid(8 * tf.reduce_mean(x, [1, 2], keepdims=True))


@over("middle", [lambda: layers.GroupNormalization(-1), lambda: layers.Lambda(squeeze_and_excite)])
def test_a_model_that_sees_its_whole_tile_is_blended(middle):
    found = tf_imgops.measure_tiling(unet(middle=[middle()]), noise(1, 500, 500, 2))
    assert not found.exact
    assert found.options == {"tile_size": (256, 256), "margin": 0, "multiple": 4, "context": 0}
    assert "No margin" in str(found)


def test_signals_volumes_and_several_results_with_channels_first():
    def both(x):
        y = tf.roll(x, 2, -1)
        return {"moved": y, "coarse": y[..., ::2]}

    for shape, data_format, margin in [
        ((2, 3, 900), "NCW", 2),
        ((1, 2, 20, 30, 70), "NCHW", (0, 0, 2)),
    ]:
        found = tf_imgops.measure_tiling(both, noise(*shape), 32, data_format=data_format)
        assert (found.exact, found.options["margin"], np.ravel(found.options["multiple"])[-1]) == (
            True,
            margin,
            2,
        )


def test_it_reads_a_few_parts_and_looks_for_the_tissue():
    class Slide:
        shape, dtype, read = (100_000, 100_000, 2), np.dtype("f"), 0

        def __getitem__(self, index):
            values = noise(*(s.stop - s.start for s in index[:2]), 2)
            Slide.read += values.size
            return values * (index[0].start < 20_000)

    found = tf_imgops.measure_tiling(chain(conv(5, use_bias=False)), Slide())
    assert found.options["margin"] == 2
    assert Slide.read < 1e7
    (_, first_error, first_cost), *_, (margin, error, cost) = found.table
    assert first_error > 0.1 > 1e-4 > error
    assert (first_cost, margin, cost) == (1, 2, pytest.approx((256 / 252) ** 2))

"""Models that 0.2.0 saved and that 0.3.0 would refuse or read otherwise, but for its migrations.

tests/data/migrated was written once, by running this file on it with 0.2.0.
"""

import pathlib
import sys

import keras
import numpy as np

import tf_imgops


def _net():
    x = keras.Input((None, None, 2))
    return keras.Model(x, keras.layers.Conv2D(2, 1)(x))


def shared_with_a_plain_call(x):
    net = _net()
    return tf_imgops.MapTiles(net, 4)(x) + net(x)


def shared_by_two(x):
    net = _net()
    return tf_imgops.MapTiles(net, 4)(x) + tf_imgops.MapTiles(net, 5)(x)


def shared_sublayer(x):
    wrapped = keras.layers.TimeDistributed(dense := keras.layers.Dense(2))
    return dense(tf_imgops.MapTiles(wrapped, 4)(x))


def default_layouts(x):
    return tf_imgops.resize_nearest(tf_imgops.ResizeNearest(scale=2)(x), (4, 4))


def batch_as_an_image(x):
    signals = keras.layers.Reshape((-1, 2))(x)
    return tf_imgops.pad_to(tf_imgops.PadTo(multiple=4)(signals), multiple=3)


def loose_spellings(x):
    columns = tf_imgops.unfold(x, 2, data_format="NDHWC")
    square = tf_imgops.Fold(6, 2, data_format="NDHWC")(columns)
    layer = tf_imgops.Fold((6, 6), (2, 2), data_format="NWC")(columns)
    sized = tf_imgops.Fold(None, 2, data_format="NWC")(columns, like=x)
    return square + layer + sized + tf_imgops.fold(columns, 6, (2, 2), data_format="NWC")


def half_precision_offsets(x):
    wide = tf_imgops.ResizeNearest((1, 600), data_format="NHWC")(x)
    offsets = keras.ops.cast(keras.ops.tanh(x[:, 0, 0]), "bfloat16")
    zero = {"uniform_noise": False, "noise": "zero"}
    layer = tf_imgops.Glimpse((3, 3), **zero)([wide, offsets])
    return layer + tf_imgops.extract_glimpse(wide, (3, 3), offsets, **zero)


MODELS = [
    *(shared_with_a_plain_call, shared_by_two, shared_sublayer, default_layouts),
    *(batch_as_an_image, loose_spellings, half_precision_offsets),
]
X = np.sin(np.arange(3 * 6 * 6 * 2, dtype="float32")).reshape(3, 6, 6, 2)

if __name__ == "__main__":
    folder, results = pathlib.Path(sys.argv[1]), {}
    for make in MODELS:
        image = keras.Input(X.shape[1:])
        model = keras.Model(image, make(image))
        model.save(folder / f"{make.__name__}.keras")
        results[make.__name__] = model(X).numpy()
    np.savez_compressed(folder / "expected.npz", **results)

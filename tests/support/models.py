"""A small model with every layer, for the tests of saving, serving and distribution."""

import keras
import numpy as np

import tf_imgops


def small_model():
    last = {"data_format": "NHWC"}
    image = keras.Input((6, 8, 2), name="image")
    x = keras.layers.Dense(3)(image)
    offsets = keras.layers.Dense(2, "tanh")(keras.layers.GlobalAveragePooling2D()(x))
    x = tf_imgops.PadV3([1, 1, 2, 0], ["circular", "reflect"], **last)(x)
    padded = tf_imgops.PadTo(multiple=4, mode="edge")(x)
    padded = tf_imgops.MapTiles(keras.layers.Dense(3), 8, 2, margin=1)(padded)
    x = tf_imgops.Unfold(2, stride=2, grid=True, **last)(padded)
    x = tf_imgops.Fold(None, 2, stride=2, grid=True, **last)(x, like=padded)
    x = tf_imgops.Crops((8, 10))([x, keras.ops.cast(keras.ops.zeros_like(offsets), "int32") + 1])
    scores = keras.ops.softmax(tf_imgops.LocalCorrelation(2, padding="inside")([x / 9, x / 9]))
    x = tf_imgops.LocalFilter(2)([x, scores])
    x = tf_imgops.NeighborhoodAttention(3, 3, (1, 2))(x / 9)
    flow = keras.layers.Dense(2, "tanh")(x / 9)
    x = tf_imgops.Warp(interpolation="bicubic", pad_mode=["reflect", "constant"])([x, flow])
    x = tf_imgops.GridSample(padding_mode="border")([x, flow])
    points = keras.ops.stack([flow + 2, flow + 3], -2)[..., None, :, :]
    x = tf_imgops.Sample(constant_value=1)([x, points, flow[..., None, :]])
    x = tf_imgops.ResizeNearest([11, 12], **last)(x)
    x = tf_imgops.Im2Col(3, 2, pads="same", **last)(x)
    taper = np.outer([1, 2, 1], [1, 2, 1])
    x = tf_imgops.Fold((11, 12), 3, 1, "same", 2, reduction="mean", weights=taper, **last)(x)
    x = tf_imgops.Glimpse((4, 5), noise="zero", interpolation="bilinear")([x, offsets])
    model = keras.Model(image, tf_imgops.pad_v3(x, [1, 0], 0.5, data_format="NCHW"))
    rng = np.random.default_rng(0)
    model.set_weights([rng.normal(size=weight.shape) for weight in model.weights])
    return model


def images(batch):
    return np.float32(np.random.default_rng(batch).normal(size=(batch, 6, 8, 2)))

"""Takes a photograph through the operators, and then trains a small model through them."""

import example_io
import keras
import numpy as np
import tensorflow as tf
from absl import app, flags

import tf_imgops

IMAGE = flags.DEFINE_string("image", None, "A photograph; by default scikit-image's astronaut.")
OUT = flags.DEFINE_string("out", "out", "The folder for the pictures.")
QUICK = flags.DEFINE_bool("quick", False, "Train only briefly.")
Pictures = dict[str, dict[str, tf.Tensor]]


def apply_layers(x: tf.Tensor) -> Pictures:
    """For each operator, its results by title. `x` is [1, 192, 192, 3]."""
    offsets = tf.constant([[[-0.5, -0.1], [0.9, 0.8]]])
    windows = tf_imgops.Glimpse((64, 64))([x, offsets])[0]
    columns = tf_imgops.Im2Col(64, 32)(x)
    tiles = tf_imgops.pad_v3(tf.reshape(columns, [25, 64, 64, 3]), [3] * 4, 1.0, data_format="NHWC")
    sheet = tf_imgops.fold(tf.reshape(tiles, [25, -1]), 350, 70, stride=70, data_format="NHWC")
    summed, mean = (
        tf_imgops.Fold(192, 64, stride=32, reduction=how)(columns)[0] for how in ("sum", "mean")
    )
    small = tf_imgops.ResizeNearest((20, 28))(x)
    return {
        "glimpse": {"Glimpse, inside": windows[0], "Glimpse, over the edge: noise": windows[1]},
        "im2col": {"Im2Col(64, strides=32): 25 columns": sheet},
        "fold": {"Fold, sum / 4": summed / 4, "Fold, mean": mean},
        "pad": {
            f"PadV3, {mode}": tf_imgops.PadV3([48] * 4, mode)(x)[0]
            for mode in ("reflect", "edge", "circular")
        },
        "resize": {"ResizeNearest((20, 28))": small[0]},
    }


def draw(x: tf.Tensor, pictures: Pictures) -> None:
    for name, results in pictures.items():
        figure, axes = example_io.panels(1, 1 + len(results))
        for panel, (title, image) in zip(
            axes.flat, {"input": x[0], **results}.items(), strict=True
        ):
            example_io.show(panel, image, title)
        example_io.save(figure, OUT.value, f"{name}.png")


def draw_overview(x: tf.Tensor, pictures: Pictures) -> None:
    chosen = {
        "input": x[0],
        "extract_glimpse": list(pictures["glimpse"].values())[1],
        "im2col": next(iter(pictures["im2col"].values())),
        "fold": next(iter(pictures["fold"].values())),
        "pad_v3": next(iter(pictures["pad"].values())),
        "resize_nearest": next(iter(pictures["resize"].values())),
    }
    figure, axes = example_io.panels(1, len(chosen), height=1.9, width=1.7)
    for panel, (title, image) in zip(axes.flat, chosen.items(), strict=True):
        example_io.show(panel, image, title)
    example_io.save(figure, OUT.value, "operators.png")


def upscaler() -> keras.Model:
    """Doubles a 16x16 crop, and returns one window of the result."""
    crop, offsets = keras.Input((16, 16, 3)), keras.Input((2,))
    x = tf_imgops.PadV3([1] * 4, "reflect")(crop)
    x = keras.layers.Conv2D(12, 3, activation="gelu")(x)
    x = tf_imgops.ResizeNearest(scale=2, align_corners=False)(x)
    x = keras.layers.Reshape((-1, 16 * 12))(tf_imgops.Im2Col(4, 2)(x))
    x = tf_imgops.Fold(32, 4, stride=2, reduction="mean")(keras.layers.Dense(16 * 3)(x))
    return keras.Model([crop, offsets], tf_imgops.Glimpse((16, 16))([x, offsets]))


def train(x: tf.Tensor) -> None:
    rng = np.random.default_rng(0)
    crops = tf_imgops.extract_glimpse(x, (32, 32), rng.uniform(-0.8, 0.8, (1, 512, 2)))[0]
    offsets = rng.uniform(-0.4, 0.4, (512, 2)).astype(np.float32)
    inputs = [keras.layers.AveragePooling2D(2)(crops), offsets]
    model = upscaler()
    # Under XLA, tensors as small as these would take the portable form.
    model.compile(keras.optimizers.Adam(3e-3), "mse", jit_compile=False)
    targets = tf_imgops.extract_glimpse(crops, (16, 16), offsets)
    losses = model.fit(inputs, targets, epochs=2 if QUICK.value else 10, verbose=2).history["loss"]
    print(f"Loss: {losses[0]:.4f} in the first epoch, {losses[-1]:.4f} in the last")


def main(_: list[str]) -> None:
    print(f"Native kernels: {tf_imgops.library_path()}")
    keras.utils.set_random_seed(0)
    photo = example_io.photograph(IMAGE.value, "astronaut")
    x = tf.image.resize(photo[None], (192, 192), antialias=True)
    pictures = apply_layers(x)
    draw(x, pictures)
    draw_overview(x, pictures)
    train(x)


if __name__ == "__main__":
    app.run(main)

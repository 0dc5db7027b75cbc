"""A fully convolutional U-Net for images of any size, in mixed precision.

It labels each pixel of a page of digits with the digit that it belongs to. It trains on pages of
six digits, and then segments one of thousands in tiles.
"""

import example_io
import keras
import numpy as np
import tensorflow as tf
from absl import app, flags
from keras import layers

import tf_imgops

OUT = flags.DEFINE_string("out", "out", "The folder for the picture.")
EPOCHS = flags.DEFINE_integer("epochs", 10, "Epochs of 150 batches.", lower_bound=1)
QUICK = flags.DEFINE_bool("quick", False, "Train for one epoch, in float32.")


def pages(split: str, count: int, rows: int = 2, columns: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Images of digits in a grid, and masks in which 0 is paper and d + 1 is the ink of digit d."""
    digits, labels = example_io.digits(split)
    chosen = np.random.default_rng(0).integers(len(digits), size=(count, rows * columns))
    masks = (digits > 0.3) * (labels[:, None, None] + 1)
    images, masks = (
        tf_imgops.fold(
            tiles[chosen].reshape(count, -1, 64),
            (8 * rows, 8 * columns),
            8,
            stride=8,
            data_format="NHWC",
        ).numpy()
        for tiles in (digits, masks.astype(np.int32))
    )
    return images, masks


def batches(split: str) -> tf.data.Dataset:
    """Each batch has a size of its own."""

    def resize(images: tf.Tensor, masks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        scale = tf.random.uniform([2], 1.5, 2.2)
        # Nearest resizing keeps the labels exact; half-pixel centres line up with tf.image.resize.
        masks = tf_imgops.resize_nearest(
            masks, scale=scale, half_pixel_centers=True, data_format="NHWC"
        )
        return tf.image.resize(images, tf.shape(masks)[1:3]), masks[..., 0]

    data = tf.data.Dataset.from_tensor_slices(pages(split, 2400))
    return data.batch(16).map(resize).prefetch(2)


def block(x: keras.KerasTensor, filters: int) -> keras.KerasTensor:
    for _ in range(2):
        x = tf_imgops.PadV3([1, 1, 1, 1], "reflect")(x)
        x = layers.Conv2D(filters, 3, activation="relu", kernel_initializer="he_normal")(x)
    return x


def unet() -> keras.Model:
    image = keras.Input((None, None, 1))
    x = tf_imgops.PadTo(multiple=4, mode="reflect")(image)  # so that pooling twice leaves no rest
    skips = []
    for filters in (16, 32):
        skips.append(block(x, filters))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, 64)
    for skip in reversed(skips):
        x = tf_imgops.ResizeNearest(scale=2, align_corners=False)(x)
        x = block(layers.Concatenate()([x, skip]), skip.shape[-1])
    x = tf_imgops.PadTo()(x, like=image)
    return keras.Model(image, layers.Conv2D(11, 1, dtype="float32")(x))


def segment_a_canvas(model: keras.Model, rows: int, columns: int) -> list[np.ndarray]:
    """The canvas, its mask and the prediction."""
    canvas, mask = pages("test", 1, rows, columns)
    mask = tf_imgops.resize_nearest(mask, scale=2, half_pixel_centers=True, data_format="NHWC")
    canvas = tf.image.resize(canvas, mask.shape[1:3])
    guess = np.argmax(tf_imgops.map_tiles(model, canvas, 128, verbose=True), -1)[0]
    truth = mask.numpy()[0, ..., 0]
    right = (guess == truth)[truth > 0].mean()
    print(f"On a canvas of {truth.shape[0]} x {truth.shape[1]}, in tiles: {right:.1%}")
    return [canvas[0], truth, guess]


def main(_: list[str]) -> None:
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy("float32" if QUICK.value else "mixed_bfloat16")
    model = unet()
    # XLA would compile the model again for every size.
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(2e-3), loss, jit_compile=False)
    model.fit(batches("train"), epochs=1 if QUICK.value else EPOCHS.value, verbose=2, shuffle=False)

    test = [
        (x, y.numpy(), np.argmax(model(x), -1))
        for x, y in batches("test").take(3 if QUICK.value else 20)
    ]
    right = np.concatenate([(guess == truth)[truth > 0] for _, truth, guess in test])
    print(f"Ink pixels given the right digit, on test pages: {right.mean():.1%}")
    canvas = segment_a_canvas(model, *((10, 15) if QUICK.value else (64, 96)))
    shown = [[x[0] for x in batch] for batch in test[:2]] + [[x[:192, :288] for x in canvas]]
    figure, axes = example_io.panels(3, 3, height=2)
    colours = {"cmap": "nipy_spectral", "vmin": 0, "vmax": 11, "interpolation_stage": "rgba"}
    titles = [f"input, {x.shape[0]} x {x.shape[1]}" for x, _, _ in shown[:2]]
    titles.append(f"a corner of {canvas[0].shape[0]} x {canvas[0].shape[1]}")
    for row, title, (image, truth, guess) in zip(axes, titles, shown, strict=True):
        example_io.show(row[0], image, title, cmap="gray")
        example_io.show(row[1], truth, "mask", **colours)
        example_io.show(row[2], guess, "prediction", **colours)
    example_io.save(figure, OUT.value, "unet.png")


if __name__ == "__main__":
    app.run(main)

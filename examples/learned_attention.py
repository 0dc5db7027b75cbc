"""Learns where to look: finds and classifies a digit on a cluttered canvas.

The only loss is the classifier's. Its gradient reaches the locator through the offsets of a
bilinear Glimpse.
"""

import example_io
import keras
import numpy as np
from absl import app, flags
from keras import layers, ops
from matplotlib.patches import Rectangle

import tf_imgops

OUT = flags.DEFINE_string("out", "out", "The folder for the picture.")
EPOCHS = flags.DEFINE_integer("epochs", 10, "Passes over the training canvases.", lower_bound=1)
SEED = flags.DEFINE_integer("seed", 0, "Seeds the weights.")
QUICK = flags.DEFINE_bool("quick", False, "Train only briefly.")
CANVAS, DIGIT, WINDOW = 48, 16, 20


def canvases(split: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """One digit each, at a random place, among scraps of other digits."""
    digits, labels = example_io.digits(split)
    digits = tf_imgops.resize_nearest(digits, (DIGIT, DIGIT), align_corners=False).numpy()
    rng = np.random.default_rng(0)
    chosen = rng.integers(len(digits), size=count)
    images = np.zeros((count, CANVAS, CANVAS), np.float32)
    for image, index in zip(images, chosen, strict=True):
        scraps = [digits[i, 5:11, 5:11] for i in rng.integers(len(digits), size=5)]
        for piece in [*scraps, digits[index]]:
            y, x = rng.integers(CANVAS - len(piece) + 1, size=2)
            spot = image[y : y + len(piece), x : x + len(piece)]
            np.maximum(spot, piece, out=spot)
    return images[..., None], labels[chosen]


def locate(canvas: keras.KerasTensor) -> keras.KerasTensor:
    """The centre of mass of a learned heat map, from -1 to 1."""
    x = layers.AveragePooling2D(2)(canvas)
    for stride in (2, 1):
        x = layers.Conv2D(16, 5, stride, "same", activation="relu")(x)
    heat = layers.Softmax()(layers.Flatten()(layers.Conv2D(1, 1)(x)))
    cells = CANVAS // 4
    centres = (np.indices((cells, cells)).reshape(2, -1).T + 0.5) * 2 / cells - 1
    return ops.matmul(heat, centres.astype(np.float32))


def build(learns_where: bool) -> tuple[keras.Model, keras.Model]:
    """The classifier, and the part of it that chooses the offsets."""
    canvas = keras.Input((CANVAS, CANVAS, 1))
    offsets = locate(canvas) if learns_where else ops.zeros_like(canvas[:, 0, :2, 0])
    look = tf_imgops.Glimpse((WINDOW, WINDOW), noise="zero", interpolation="bilinear")
    x = look([canvas, offsets])
    for filters in (16, 32):
        x = layers.MaxPooling2D()(layers.Conv2D(filters, 3, padding="same", activation="relu")(x))
    logits = layers.Dense(10)(layers.Dense(64, "relu")(layers.Flatten()(x)))
    return keras.Model(canvas, logits), keras.Model(canvas, offsets)


def draw(model: keras.Model, locator: keras.Model, images: np.ndarray, labels: np.ndarray) -> None:
    figure, axes = example_io.panels(2, 5)
    corners = (locator(images).numpy() + 1) * CANVAS / 2 - WINDOW / 2 - 0.5
    guesses = np.argmax(model(images), -1)
    for panel, image, (y, x), guess, label in zip(
        axes.flat, images, corners, guesses, labels, strict=True
    ):
        example_io.show(panel, image, f"a {label}, read as {guess}", cmap="gray")
        panel.add_patch(Rectangle((x, y), WINDOW, WINDOW, fill=False, color="orange", linewidth=2))
    example_io.save(figure, OUT.value, "learned_attention.png")


def main(_: list[str]) -> None:
    train, test = canvases("train", 12_000), canvases("test", 2000)
    accuracy = {}
    for name in ("fixed", "learned"):
        print(f"Training with a {name} window")
        keras.utils.set_random_seed(SEED.value)
        model, locator = build(learns_where=name == "learned")
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(2e-3), loss, metrics=["accuracy"])
        model.fit(*train, batch_size=64, epochs=3 if QUICK.value else EPOCHS.value, verbose=2)
        accuracy[name] = model.evaluate(*test, verbose=0)[1]
    print(f"Test accuracy: {accuracy['learned']:.1%} learned, {accuracy['fixed']:.1%} fixed")
    draw(model, locator, test[0][:10], test[1][:10])


if __name__ == "__main__":
    app.run(main)

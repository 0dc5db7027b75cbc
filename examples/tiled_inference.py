"""Runs a model over a photograph of any size in overlapping tiles, with no seams."""

import example_io
import keras
import numpy as np
from absl import app, flags

import tf_imgops

IMAGE = flags.DEFINE_string("image", None, "A photograph; by default scikit-image's retina.")
OUT = flags.DEFINE_string("out", "out", "The folder for the picture.")
TILE = flags.DEFINE_integer("tile", 128, "The side of a tile.", lower_bound=64)
QUICK = flags.DEFINE_bool("quick", False, "Use only the middle of the photograph.")
REACH = 8  # how far the model looks, and so how much of each tile's rim is wrong


def sharpener() -> keras.Model:
    """Stands in for your model. Its zero padding spoils the rim of whatever it is given."""
    bell = np.exp(-((np.arange(-REACH, REACH + 1) / 4) ** 2) / 2)
    blur = keras.layers.DepthwiseConv2D(2 * REACH + 1, padding="same", use_bias=False)
    x = keras.Input((None, None, 3))
    model = keras.Model(x, 3 * x - 2 * blur(x))
    blur.set_weights([np.tile(np.outer(bell, bell)[..., None, None], (3, 1)) / bell.sum() ** 2])
    return model


def main(_: list[str]) -> None:
    photo, model = example_io.photograph(IMAGE.value, "retina"), sharpener()
    y, x = (max(n // 2 - 150, 0) for n in photo.shape[:2])
    photo, y, x = (photo[y : y + 301, x : x + 333], 0, 0) if QUICK.value else (photo, y, x)

    blended = tf_imgops.map_tiles(model, photo, TILE.value, margin=REACH, verbose=True).numpy()

    # For comparison, a detail of it without tiles, and with tiles that do not overlap.
    detail = np.s_[y : y + 300, x : x + 300]
    top, left = min(y, REACH), min(x, REACH)
    around = photo[y - top : y + 300 + REACH, x - left : x + 300 + REACH]
    whole = model(around[None]).numpy()[0, top : top + 300, left : left + 300]
    abutting = tf_imgops.map_tiles(model, photo[detail], TILE.value, overlap=0)
    difference = np.abs(blended[detail] - whole).max()
    print(f"Largest difference from a run without tiles: {difference:.1e}")

    figure, axes = example_io.panels(1, 4)
    pictures = {
        f"input, {photo.shape[0]} x {photo.shape[1]}": photo,
        "result": blended,
        "detail, tiles side by side": abutting,
        "detail, with a margin": blended[detail],
    }
    for panel, (title, image) in zip(axes.flat, pictures.items(), strict=True):
        example_io.show(panel, image, title)
    example_io.save(figure, OUT.value, "tiled_inference.png")


if __name__ == "__main__":
    app.run(main)

"""Runs a model over a photograph of any size in overlapping tiles, with no seams.

Beyond the photograph and the result, memory holds one row of tiles.
"""

import example_io
import keras
import numpy as np
import tensorflow as tf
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


def taper(tile: int, overlap: int) -> np.ndarray:
    """Zero on the rim, then a ramp such that overlapping tiles add up to one."""
    if overlap == 0:
        return np.ones((tile, tile))
    from_edge = np.minimum(np.arange(tile), np.arange(tile)[::-1]) + 0.5
    ramp = ((from_edge - REACH) / (overlap - 2 * REACH)).clip(0, 1)
    return np.outer(ramp, ramp)


def in_tiles(model: keras.Model, photo: np.ndarray, tile: int, overlap: int) -> np.ndarray:
    (height, width), stride = photo.shape[:2], tile - overlap
    right = overlap + -(width + overlap) % stride
    weights = taper(tile, overlap)
    result = np.zeros_like(photo)
    x = tf.constant(photo[None])
    for top in range(-overlap, height, stride):
        # Negative paddings crop, so this is one band of the padded photograph.
        paddings = [overlap, right, -top, top + tile - height]
        band = tf_imgops.pad_v3(x, paddings, mode="reflect", strict=False, data_format="NHWC")
        columns = tf_imgops.im2col(band, tile, stride, data_format="NHWC")
        tiles = model(tf.reshape(columns, [-1, tile, tile, 3]))
        columns = tf.reshape(tiles, columns.shape)
        band = tf_imgops.fold(
            columns, band.shape[1:3], tile, stride=stride, weights=weights, data_format="NHWC"
        )
        crop = [-overlap, -right, min(top, 0), min(height - top - tile, 0)]
        result[max(top, 0) : top + tile] += tf_imgops.pad_v3(band, crop, data_format="NHWC")[
            0
        ].numpy()
        print(f"\r  {min(top + tile, height)} of {height} rows", end="", flush=True)
    print()
    return result


def main(_: list[str]) -> None:
    photo, model = example_io.photograph(IMAGE.value, "retina"), sharpener()
    y, x = (max(n // 2 - 150, 0) for n in photo.shape[:2])
    photo, y, x = (photo[y : y + 301, x : x + 333], 0, 0) if QUICK.value else (photo, y, x)
    blended = in_tiles(model, photo, TILE.value, overlap=4 * REACH)

    # For comparison, a corner of it without tiles, and with tiles that do not overlap.
    part = photo[: y + 300 + REACH, : x + 300 + REACH][max(y - REACH, 0) :, max(x - REACH, 0) :]
    padded = tf_imgops.pad_v3(
        part[None], [REACH] * 4, mode="reflect", strict=False, data_format="NHWC"
    )
    inner = np.s_[REACH + min(y, REACH) : -REACH, REACH + min(x, REACH) : -REACH]
    whole = model(padded).numpy()[0][inner][:300, :300]
    detail = np.s_[y : y + 300, x : x + 300]
    abutting = in_tiles(model, photo[detail], TILE.value, overlap=0)
    print(
        f"Largest difference from a run without tiles: {np.abs(blended[detail] - whole).max():.1e}"
    )

    figure, axes = example_io.panels(1, 4)
    pictures = {
        f"input, {photo.shape[0]} x {photo.shape[1]}": photo,
        "result": blended,
        "detail, tiles side by side": abutting,
        "detail, weighted fold": blended[detail],
    }
    for panel, (title, image) in zip(axes.flat, pictures.items(), strict=True):
        example_io.show(panel, image, title)
    example_io.save(figure, OUT.value, "tiled_inference.png")


if __name__ == "__main__":
    app.run(main)

"""Labels a slide that does not fit in memory, from a TIFF or a Zarr store into an OME-Zarr pyramid.

Without arguments it makes its own slide, and a model that tells two stains apart.
"""

import pathlib

import example_io
import keras
import numpy as np
import tifffile
import zarr
from absl import app, flags
from skimage import color, filters, morphology

import tf_imgops

SLIDE = flags.DEFINE_string("slide", None, "An RGB pyramid in a TIFF, such as an SVS file.")
MODEL = flags.DEFINE_string("model", None, "A .keras file that scores pixels; class 0 is glass.")
OUT = flags.DEFINE_string("out", "out", "The folder for the labels and the picture.")
QUICK = flags.DEFINE_bool("quick", False, "Make a small slide.")


def make_slide(path: pathlib.Path, side: int) -> pathlib.Path:
    """Three pieces of stained tissue on glass, from one photograph that is mirrored on and on."""
    photo = np.uint8(255 * example_io.photograph(None, "immunohistochemistry"))
    block = np.pad(photo, [(0, 512), (0, 512), (0, 0)], "symmetric")

    def pixels(y: np.ndarray, x: np.ndarray) -> np.ndarray:
        pieces = [(0.3, 0.3, 0.2), (0.7, 0.65, 0.15), (0.25, 0.75, 0.08)]
        inside = [np.hypot(y[:, None] / side - a, x / side - b) < r for a, b, r in pieces]
        return np.where(np.any(inside, 0)[..., None], block[np.ix_(y % 1024, x % 1024)], 245)

    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as file:
        for step in (1, 4, 16):
            parts = np.split(np.arange(0, side, step), range(512, side // step, 512))
            tiles, shape = (
                (pixels(y, x) for y in parts for x in parts),
                (side // step, side // step, 3),
            )
            level = {"subfiletype": 1} if step > 1 else {"subifds": 2}
            file.write(
                tiles, shape=shape, dtype="uint8", tile=(512, 512), compression="jpeg", **level
            )
    return path


def make_model(path: pathlib.Path) -> pathlib.Path:
    """Stands in for yours: the nearest of three colours, for glass, blue nuclei and brown stain."""
    centres = np.array([[240, 240, 240], [150, 155, 185], [150, 115, 85]], "float32")
    layers = [keras.layers.AveragePooling2D(3, 1, "same"), nearest := keras.layers.Dense(3)]
    model = keras.Sequential([keras.Input((None, None, 3)), *layers])
    nearest.set_weights([2 * centres.T, -(centres**2).sum(1)])
    model.save(path)
    return path


def find_tissue(small: np.ndarray) -> np.ndarray:
    """What is darker than the glass, and a little around it."""
    grey = filters.gaussian(color.rgb2gray(small[..., :3]))
    return morphology.dilation(grey < np.percentile(grey, 99) - 0.05, np.ones((5, 5)))


def draw(small: np.ndarray, tissue: np.ndarray, labels: zarr.Group) -> None:
    finest, overview = labels["0"], labels[str(len(labels) - 1)][0]
    print(f"Shares of the classes: {(np.bincount(overview.ravel()) / overview.size).round(3)}")
    spots = np.argwhere(tissue) if tissue.any() else np.zeros((1, 2))
    y, x = map(int, spots[len(spots) // 3] * finest.shape[1:] / tissue.shape)
    figure, ((whole, labelled, near),) = example_io.panels(1, 3, 2.9, 2.7)
    classes = {"cmap": "Blues", "vmin": 0, "vmax": max(overview.max(), 1)}
    example_io.show(whole, small / 255, f"a slide of {finest.shape[1]} x {finest.shape[2]}")
    example_io.show(labelled, overview, "its labels, at the last level", **classes)
    example_io.show(near, finest[0, y : y + 400, x : x + 400], "and at the first", **classes)
    example_io.save(figure, OUT.value, "slide.png")


def main(_: list[str]) -> None:
    (out := pathlib.Path(OUT.value).expanduser()).mkdir(parents=True, exist_ok=True)
    slide = SLIDE.value or make_slide(out / "slide.tif", 2560 if QUICK.value else 20_480)
    model, labels = MODEL.value or make_model(out / "stains.keras"), out / "labels.ome.zarr"
    with tifffile.TiffFile(pathlib.Path(slide).expanduser()) as file:
        if (coarsest := file.series[0].levels[-1]).size > 1e8:
            raise app.UsageError("--slide has no small level on which to find the tissue")
        tissue = find_tissue(small := coarsest.asarray())

    print(found := tf_imgops.measure_tiling(model, slide))
    tf_imgops.map_tiles_to_file(
        model, slide, labels, **found.options, mask=tissue, finish="argmax", overwrite=True
    )
    draw(small, tissue, zarr.open_group(labels, mode="r"))


if __name__ == "__main__":
    app.run(main)

"""Labels a slide that does not fit in memory: from a tiled TIFF or a Zarr store, to Zarr.

Without arguments it makes its own slide, and a model that tells two stains apart.
"""

import contextlib
import pathlib
from typing import Any

import dask.array
import dask.diagnostics
import distributed
import example_io
import keras
import numpy as np
import tifffile
import zarr
from absl import app, flags
from skimage import color, filters, morphology

import tf_imgops
from tf_imgops._lazy import arrays

SLIDE = flags.DEFINE_string("slide", None, "A tiled RGB TIFF or a Zarr store, perhaps a pyramid.")
MODEL = flags.DEFINE_string("model", None, "A .keras file that scores pixels; class 0 is glass.")
TILE = flags.DEFINE_integer("tile", 512, "The side of a tile.", lower_bound=1)
MARGIN = flags.DEFINE_integer("margin", 16, "How far the model looks.", lower_bound=0)
MULTIPLE = flags.DEFINE_integer("multiple", 1, "The step of a model that pools.", lower_bound=1)
SCHEDULER = flags.DEFINE_string("scheduler", None, "A Dask scheduler whose workers see the files.")
OUT = flags.DEFINE_string("out", "out", "The folder for the labels and the picture.")
QUICK = flags.DEFINE_bool("quick", False, "Make a small slide.")
THUMBNAIL = 600


class Level:
    """One resolution of a slide. It travels to a worker as its path, which an open TIFF cannot."""

    def __init__(self, path: pathlib.Path, smallest: bool = False) -> None:
        self._arguments = path, smallest
        opened = zarr.open(path if path.is_dir() else tifffile.imread(path, aszarr=True), mode="r")
        levels = [opened] if isinstance(opened, zarr.Array) else opened.array_values()
        self._array = arrays.opened(
            "slide", (min if smallest else max)(levels, key=lambda level: level.size)
        )
        self.shape, self.dtype, self.ndim = (
            self._array.shape,
            self._array.dtype,
            len(self._array.shape),
        )
        self.chunks = self._array.chunks

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._array[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return Level, self._arguments


def make_slide(path: pathlib.Path, side: int) -> pathlib.Path:
    """Three pieces of stained tissue on glass, from one photograph that is mirrored on and on."""
    photo = np.uint8(255 * example_io.photograph(None, "immunohistochemistry"))
    block = np.pad(photo, [(0, 512), (0, 512), (0, 0)], "symmetric")
    slide = zarr.create_array(
        path,
        shape=(side, side, 3),
        dtype="uint8",
        chunks=block.shape,
        fill_value=245,
        overwrite=True,
    )
    pieces = [(0.3, 0.3, 0.2), (0.7, 0.65, 0.15), (0.25, 0.75, 0.08)]
    for row, column in np.ndindex(slide.cdata_shape[:2]):
        y, x = (np.arange(1024 * n, min(1024 * (n + 1), side)) / side for n in (row, column))
        inside = np.any([np.hypot(y[:, None] - a, x - b) < r for a, b, r in pieces], 0)
        if inside.any():
            slide.blocks[row, column] = np.where(inside[..., None], block[: len(y), : len(x)], 245)
    return path


def make_model(path: pathlib.Path) -> pathlib.Path:
    """Stands in for yours: the nearest of three colours, for glass, blue nuclei and brown stain."""
    centres = np.array([[240, 240, 240], [150, 155, 185], [150, 115, 85]], "float32")
    layers = [keras.layers.AveragePooling2D(3, 1, "same"), nearest := keras.layers.Dense(3)]
    model = keras.Sequential([keras.Input((None, None, 3)), *layers])
    nearest.set_weights([2 * centres.T, -(centres**2).sum(1)])
    model.save(path)
    return path


def thumbnail(array: Any) -> np.ndarray:
    step = -(-max(array.shape[:2]) // THUMBNAIL)
    return dask.array.from_array(array, (4096, 4096, -1), name=False)[::step, ::step].compute()


def find_tissue(small: np.ndarray) -> np.ndarray:
    """What is darker than the glass, and a little around it."""
    grey = filters.gaussian(color.rgb2gray(small[..., :3]))
    return morphology.dilation(grey < np.percentile(grey, 99) - 0.05, np.ones((5, 5)))


def draw(small: np.ndarray, tissue: np.ndarray, slide: Level, labels: Any) -> None:
    overview = thumbnail(labels)[..., 0]
    print(f"Shares of the classes: {(np.bincount(overview.ravel()) / overview.size).round(3)}")
    spots = np.argwhere(tissue) if tissue.any() else np.zeros((1, 2))
    y, x = map(int, spots[len(spots) // 3] * slide.shape[:2] / tissue.shape)
    detail = np.s_[y : y + 400, x : x + 400]
    figure, ((whole, mask, labelled, near, near_labels),) = example_io.panels(1, 5, 2.3, 2.1)
    classes = {"cmap": "tab20c_r", "vmin": 0, "vmax": max(overview.max(), 1)}
    example_io.show(whole, small / 255, f"slide, {slide.shape[0]} x {slide.shape[1]}")
    example_io.show(mask, tissue, "tissue", cmap="gray")
    example_io.show(labelled, overview, "labels", **classes)
    example_io.show(near, slide[detail] / 255, "a detail")
    example_io.show(near_labels, labels[detail][..., 0], "its labels", **classes)
    example_io.save(figure, OUT.value, "slide.png")


def main(_: list[str]) -> None:
    out = pathlib.Path(OUT.value).expanduser().resolve()
    out.mkdir(parents=True, exist_ok=True)
    given = SLIDE.value or make_slide(out / "slide.zarr", 2500 if QUICK.value else 20_000)
    path = pathlib.Path(given).expanduser().resolve()
    model, slide = MODEL.value or make_model(out / "stains.keras"), Level(path)
    if slide.ndim != 3:
        raise app.UsageError(f"--slide must be [height, width, channels], but is {slide.shape}")

    with distributed.Client(SCHEDULER.value) if SCHEDULER.value else contextlib.nullcontext():
        small = thumbnail(Level(path, smallest=True))
        tissue = find_tissue(small)
        print(f"Tissue covers {tissue.mean():.0%} of {slide.shape[0]} x {slide.shape[1]} pixels")
        options: dict[str, Any] = {"margin": MARGIN.value, "multiple": MULTIPLE.value}
        labels = tf_imgops.lazy_map_tiles(
            model,
            slide,
            TILE.value,
            0.0,
            mask=tissue,
            pad_mode="reflect",
            finish="argmax",
            **options,
        )
        writing = labels.to_zarr(out / "labels.zarr", compute=False, mode="w")
        if SCHEDULER.value:
            distributed.progress(writing := writing.persist())
        with dask.diagnostics.ProgressBar():
            writing.compute()
        draw(small, tissue, slide, zarr.open(out / "labels.zarr", mode="r"))


if __name__ == "__main__":
    app.run(main)

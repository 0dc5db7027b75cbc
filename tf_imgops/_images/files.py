"""One resolution of a TIFF or a Zarr store, with what the file says of its axes."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
import zarr

from tf_imgops._images import tiff_store

# By OME-XML's symbol, OME-Zarr's name.
UNITS = {
    **{"Å": "angstrom", "nm": "nanometer", "µm": "micrometer", "mm": "millimeter"},
    **{
        "cm": "centimeter",
        "m": "meter",
        "ms": "millisecond",
        "s": "second",
        "min": "minute",
        "h": "hour",
    },
}
OME_SIZES = {"t": "TimeIncrement", "z": "PhysicalSizeZ", "y": "PhysicalSizeY", "x": "PhysicalSizeX"}
_WORDS = {"time": "t", "channel": "c", "channels": "c", "band": "c"}


class Spacing(NamedTuple):
    """Of the pixels along an axis. `start` is the middle of the first."""

    size: float = 1.0
    unit: str | None = None
    start: float = 0.0

    def times(self, factor: float) -> "Spacing":
        """Of pixels so many times as large, which cover the same."""
        return Spacing(self.size * factor, self.unit, self.start + self.size * (factor - 1) / 2)


class ImageFile:
    """It travels to a worker as its path."""

    def __init__(self, path: str | os.PathLike[str], level: int) -> None:
        self.path, self._level = Path(path).expanduser().resolve(), level
        self.axes: str | None = None  # with "?" for one that the file does not explain
        self.spacings: list[Spacing] = []
        if not self.path.exists():
            raise FileNotFoundError(f"there is no image at {self.path}")
        try:
            self._array = self._of_zarr() if self.path.is_dir() else self._of_tiff()
        except (
            tifffile.TiffFileError,
            zarr.errors.NodeNotFoundError,
            zarr.errors.GroupNotFoundError,
        ) as error:
            raise ValueError(f"{self.path} is neither a TIFF nor a Zarr store: {error}") from None
        self.shape, self.dtype, self.chunks = (
            self._array.shape,
            self._array.dtype,
            self._array.chunks,
        )
        self.axes = self.axes or ("yx" if len(self.shape) == 2 else None)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._array[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageFile, (str(self.path), self._level)

    def _chosen(self, levels: Sequence[Any]) -> Any:
        if not -len(levels) <= self._level < len(levels):
            raise ValueError(
                f"level={self._level}, but {self.path} has only levels 0 to {len(levels) - 1}"
            )
        return levels[self._level]

    def _of_zarr(self) -> Any:
        node = zarr.open(self.path, mode="r")
        if isinstance(node, zarr.Array):
            names = getattr(node.metadata, "dimension_names", None) or node.attrs.get(
                "_ARRAY_DIMENSIONS"
            )
            self.axes = _letters([{"name": name} for name in names or ()])
            return self._chosen([node])
        if not (image := multiscale_of(node)):
            raise ValueError(
                f"{self.path} is a group that holds {sorted(node.keys())[:8]}, and no OME-Zarr "
                "image. Pass the path of one of those."
            )
        # Versions before 0.4 have only names, and before 0.3 always these.
        axes = [a if isinstance(a, dict) else {"name": a} for a in image.get("axes", "tczyx")]
        dataset, self.axes = self._chosen(image["datasets"]), _letters(axes)
        sizes, starts = np.ones(len(axes)), np.zeros(len(axes))
        for step in [
            s for own in (dataset, image) for s in own.get("coordinateTransformations", ())
        ]:
            sizes, starts = (
                sizes * step.get("scale", 1),
                starts * step.get("scale", 1) + step.get("translation", 0),
            )
        self.spacings = [
            Spacing(float(size), axis.get("unit"), float(start))
            for axis, size, start in zip(axes, sizes, starts, strict=True)
        ]
        return node[dataset["path"]]

    def _of_tiff(self) -> Any:
        file = tifffile.TiffFile(self.path)
        if not file.series:
            raise ValueError(f"{self.path} holds no image")
        whole = file.series[0]
        level = self._chosen(whole.levels)
        # The samples of a pixel are its channels, unless it has others too.
        known = {"S": "?" if "C" in level.axes else "c", "Q": "?"}
        self.axes = "".join(known.get(letter, letter.lower()) for letter in level.axes)
        stated = _pixel_sizes(file)
        each = zip(self.axes, whole.shape, level.shape, strict=True)
        self.spacings = [stated.get(letter, Spacing()).times(n / own) for letter, n, own in each]
        return tiff_store.with_ranges(
            zarr.open_array(whole.aszarr(level=self._level % len(whole.levels)), mode="r")
        )


def multiscale_of(group: Any) -> dict[str, Any] | None:
    return next(iter(group.attrs.get("ome", group.attrs).get("multiscales", ())), None)


def _letters(axes: Sequence[dict[str, Any]]) -> str | None:
    names = [str(axis["name"]).lower() for axis in axes]
    letters = "".join(
        _WORDS.get(axis.get("type", ""), _WORDS.get(name, name if len(name) == 1 else "?"))
        for axis, name in zip(axes, names, strict=True)
    )
    return letters if "x" in letters else None


def _pixel_sizes(file: Any) -> dict[str, Spacing]:
    page = file.pages.first
    if file.is_ome:
        images = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
        return {
            letter: Spacing(
                float(pixels[key]),
                UNITS.get(pixels.get(f"{key}Unit", "s" if letter == "t" else "µm")),
            )
            for letter, key in OME_SIZES.items()
            if key in pixels
        }
    if found := re.search(r"\|MPP = ([\d.]+)", page.description):  # Aperio's
        return dict.fromkeys("yx", Spacing(float(found[1]), "micrometer"))
    imagej = file.imagej_metadata or {}
    symbol = re.sub(r"^(um|microns?|\\u00B5m)$", "µm", str(imagej.get("unit")))
    # Dots per inch say how to print an image, and seldom what it shows.
    if not all(page.resolution) or not (
        symbol in UNITS or page.resolutionunit == tifffile.RESUNIT.CENTIMETER
    ):
        return {}
    unit, length = (UNITS[symbol], 1) if symbol in UNITS else ("micrometer", 1e4)
    sizes = {
        letter: Spacing(length / n, unit) for letter, n in zip("xy", page.resolution, strict=True)
    }
    return sizes | ({"z": Spacing(float(imagej["spacing"]), unit)} if "spacing" in imagej else {})

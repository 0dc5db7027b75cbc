"""Makes a finished pyramid an OME-Zarr image, or copies it into an OME-TIFF."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
import zarr

from tf_imgops._files.pyramid import Pyramid, level_of
from tf_imgops._images import files

_TIFF_TILE = 512
_KINDS = {"t": "time", "c": "channel"}


class Format(NamedTuple):
    holds: Callable[[Path], bool]  # whether what lies at a path is an image of it
    dtypes: str  # by kind and size
    write: Callable[[Pyramid, Path], Path]  # from the folder of a run, into it

    def stored_dtype(self, dtype: np.dtype) -> np.dtype:
        """OME has no bools and no half precision."""
        wide = np.dtype(
            {"bool": "uint8", "float16": "float32", "bfloat16": "float32"}.get(dtype.name, dtype)
        )
        if f"{wide.kind}{wide.itemsize}" not in self.dtypes.split():
            raise ValueError(
                f"an OME-TIFF cannot hold {dtype.name}. Cast it in finish, or write a .zarr."
            )
        return wide


def of(path: Path) -> Format:
    dtypes = "u1 u2 u4 i1 i2 i4 f4 f8 c8 c16"
    if path.suffix.lower() == ".zarr":
        return Format(_is_zarr_image, f"{dtypes} u8 i8", _as_zarr)
    if path.suffix.lower() in (".tif", ".tiff"):
        return Format(_is_tiff, dtypes, _as_tiff)
    raise ValueError(f"path must end in .zarr, .tif or .tiff, got {str(path)!r}")


def _is_zarr_image(path: Path) -> bool:
    try:
        node = zarr.open(path, mode="r")
    except (OSError, ValueError):
        return False
    return isinstance(node, zarr.Array) or files.multiscale_of(node) is not None


def _is_tiff(path: Path) -> bool:
    try:
        tifffile.TiffFile(path).close()
    except (OSError, tifffile.TiffFileError):
        return False
    return True


def _as_zarr(pyramid: Pyramid, run: Path) -> Path:
    for litter in (run / "image").rglob("*.partial"):  # of writes that a kill cut short
        litter.unlink()
    axes = [
        {"name": letter, "type": _KINDS.get(letter, "space")} | ({"unit": s.unit} if s.unit else {})
        for letter, s in zip(pyramid.letters, pyramid.spacings, strict=True)
    ]
    datasets = []
    for level in range(len(pyramid.shapes())):
        sizes, _, starts = zip(*pyramid.spacings_of(level), strict=True)
        steps = [{"type": "scale", "scale": sizes}, {"type": "translation", "translation": starts}]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    image = {
        "name": "result",
        "type": "mean" if pyramid.averages else "nearest",
        "axes": axes,
        "datasets": datasets,
    }
    zarr.open_group(run / "image", mode="a").attrs["ome"] = {
        "version": "0.5",
        "multiscales": [image],
    }
    return run / "image"


def _as_tiff(pyramid: Pyramid, run: Path) -> Path:
    metadata: dict[str, Any] = {"axes": pyramid.letters.upper()}
    symbols, shapes = {name: symbol for symbol, name in files.UNITS.items()}, pyramid.shapes()
    for letter, spacing in zip(pyramid.letters, pyramid.spacings, strict=True):
        if (key := files.OME_SIZES.get(letter)) and spacing.unit in symbols:
            metadata |= {key: spacing.size, f"{key}Unit": symbols[spacing.unit]}
    how = {"dtype": pyramid.dtype, "tile": (_TIFF_TILE,) * 2, "photometric": "minisblack"}
    how |= {"compression": "zlib", "compressionargs": {"level": 1}, "buffersize": 1 << 26}
    with tifffile.TiffWriter(run / "image.tif", bigtiff=True, ome=True) as writer:
        for level, shape in enumerate(shapes):
            own = (
                {"subfiletype": 1} if level else {"subifds": len(shapes) - 1, "metadata": metadata}
            )
            writer.write(_tiles(level_of(run, level)), shape=shape, **how, **own)
    return run / "image.tif"


def _tiles(level: Any) -> Iterator[np.ndarray]:
    """In a TIFF's order. Reading many at once decodes few stored chunks twice."""
    (*planes, height, width), span = level.shape, 32 * _TIFF_TILE
    for plane, top, left in itertools.product(
        np.ndindex(*planes), range(0, height, _TIFF_TILE), range(0, width, span)
    ):
        strip = level[(*plane, slice(top, top + _TIFF_TILE), slice(left, left + span))]
        yield from np.split(strip, range(_TIFF_TILE, strip.shape[1], _TIFF_TILE), 1)

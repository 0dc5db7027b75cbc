"""`python -m tf_imgops tile`: runs a model over an image file, into another."""

import argparse
import contextlib
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops import _tiled
from tf_imgops._images import extras

_MISTAKES = (OSError, ValueError, TypeError, ImportError, tf.errors.OpError)
# The messages speak of Python's arguments.
_AS_FLAGS = {
    "overwrite=True": "--overwrite",
    "resume=False": "--restart",
    "resume=True": "--resume",
    "with axes": "with --axes",
    "tile_size": "--tile",
    "data_format": "--data-format",
    "level=": "--level ",
}
_MOST_MASK_PIXELS = 1 << 28


def describe(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="a .keras file or a SavedModel")
    add("image", help="a TIFF, a Zarr array or an OME-Zarr image")
    add("result", help="ending in .zarr for OME-Zarr, or in .tif for OME-TIFF")
    add(
        "--labels",
        action="store_true",
        help="write the best class of each pixel, and not the scores",
    )
    add("--tile", type=int, nargs="+", metavar="N", help="its size: one number, or one per axis")
    for name in ("margin", "multiple", "context"):
        add(
            f"--{name}",
            type=int,
            nargs="+",
            metavar="N",
            help="as for map_tiles; nothing is then measured",
        )
    add("--overlap", type=_share_or_pixels, help="a share of the tile, or pixels")
    add("--batch", type=int, default=4, metavar="N", help="tiles at a time (default: 4)")
    add("--level", type=int, default=0, metavar="N", help="of a pyramid (default: 0, the finest)")
    add("--axes", help="a letter for each axis of the image, such as tczyx (default: the file's)")
    add("--data-format", help="channels_first, for such a model")
    add(
        "--mask",
        metavar="IMAGE",
        help="of any resolution; only tiles with a pixel other than 0 run",
    )
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="of Dask's, whose workers see the image and the result",
    )
    add("--overwrite", action="store_true", help="replace an image that is there")
    add(
        "--restart",
        action="store_false",
        dest="resume",
        default=None,
        help="drop an unfinished run",
    )
    add(
        "--resume",
        action="store_true",
        default=None,
        help="go on with one, though the model cannot be compared",
    )


def _share_or_pixels(text: str) -> float:
    return float(text) if "." in text else int(text)


def main(flags: argparse.Namespace) -> int:
    try:
        _run(flags)
    except _MISTAKES as error:
        message = " ".join(re.sub(r"\x1b\[\d*m", "", str(error)).split())
        for argument, flag in _AS_FLAGS.items():
            message = re.sub(rf"(?<![\w/.]){argument}", flag, message)
        print(f"error: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        return 130
    return 0


def _run(flags: argparse.Namespace) -> None:
    extras.require(
        "this command", "dask", "zarr", "tifffile", *["distributed"] * bool(flags.scheduler)
    )
    from tf_imgops._files import driver

    image, mask = (
        extras.opened_if_path(flags.image, flags.level),
        flags.mask and _read_mask(flags.mask),
    )
    if flags.mask and Path(flags.mask).expanduser().resolve().is_relative_to(
        Path(flags.result).expanduser().resolve()
    ):
        raise ValueError(f"{flags.result} is or holds the mask. Write to another path.")
    driver.checked_target(flags.result, flags.model, [image], flags.overwrite)
    shared = {name: getattr(flags, name) for name in ("level", "axes", "data_format")}
    given = {name: getattr(flags, name) for name in ("margin", "multiple", "context", "overlap")}
    tiling: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    tile = flags.tile[0] if flags.tile and len(flags.tile) == 1 else flags.tile
    with _client(flags.scheduler):
        if not tiling.keys() - {"overlap"}:
            found = _tiled.measure_tiling(flags.model, flags.image, tile, **shared)
            print(found)
            tiling = ({"overlap": 0.0} if found.exact else {}) | found.options | tiling
        tiling = {"tile_size": tile} | tiling
        print(
            "Running with",
            ", ".join(f"{name}={value}" for name, value in tiling.items()),
            flush=True,
        )
        how = {
            "finish": "argmax" if flags.labels else None,
            "batch_size": flags.batch,
            "mask": mask,
        }
        how |= {"overwrite": flags.overwrite, "resume": flags.resume}
        print(
            "Wrote",
            _tiled.map_tiles_to_file(
                flags.model, flags.image, flags.result, **tiling, **how, **shared
            ),
        )


def _client(address: str | None) -> Any:
    if not address:
        return contextlib.nullcontext()
    import distributed

    return distributed.Client(address, timeout=10)


def _read_mask(path: str) -> np.ndarray:
    """The finest level that fits in memory with ease, with only its spatial axes."""
    if Path(path).suffix.lower() in (".png", ".jpg", ".jpeg", ".bmp", ".gif"):
        return np.any(
            tf.io.decode_image(Path(path).expanduser().read_bytes(), 3, expand_animations=False), -1
        )
    file, level = extras.opened_if_path(path, 0), 0
    smallest = extras.opened_if_path(path, -1).shape
    while np.prod(file.shape) > _MOST_MASK_PIXELS and file.shape != smallest:
        file = extras.opened_if_path(path, level := level + 1)
    values, letters = file[...] != 0, file.axes or "?" * len(file.shape)
    dropped = tuple(
        i for i, k in enumerate(letters) if k == "c" or (values.shape[i] == 1 and k not in "yx")
    )
    return values.any(dropped)

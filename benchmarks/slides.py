"""Labels a slide from a TIFF into a pyramid, and from Zarr to Zarr beside Dask's map_overlap."""

import tempfile
import time
from typing import Any, NamedTuple

import dask.array
import numpy as np
import tensorflow as tf
import tifffile
import zarr
from absl import app, flags

import tf_imgops
from benchmarks import memory, timing

_SIDE = flags.DEFINE_integer("side", 40_000, "Of the slide. It takes 8 bytes of disk per pixel.")
TILE, MARGIN = 512, 32
STRIDE = TILE - 2 * MARGIN


class Job(NamedTuple):
    title: str
    folder: str
    slide: str
    masked: bool = False


def model(tiles: Any) -> tf.Tensor:
    """Each colour is the score of a class."""
    return tf.cast(tiles, tf.float32)


def write_slide(path: str, side: int) -> None:
    slide = zarr.create_array(
        path, shape=(side, side, 3), dtype="uint8", chunks=(1024, 1024, 3), compressors=None
    )
    # No two colours of a pixel tie.
    colours = (np.random.default_rng(0).integers(0, 64, (1024, side, 3)) * 4 + [0, 1, 2]).astype(
        "B"
    )
    for top in range(0, side, 1024):
        slide[top : top + 1024] = colours[: side - top]


def copy_to_tiff(path: str) -> None:
    slide = zarr.open(path, mode="r")
    strips = (slide[top : top + 512] for top in range(0, slide.shape[0], 512))
    tiles = (
        tile for strip in strips for tile in np.split(strip, range(512, slide.shape[1], 512), 1)
    )
    tifffile.imwrite(
        f"{path}.tif", tiles, shape=slide.shape, dtype="uint8", tile=(512, 512), bigtiff=True
    )


def tissue(share: float) -> np.ndarray:
    """A disc that covers so much of the slide."""
    y, x = np.indices((400, 400)) / 400 - 0.5
    return y**2 + x**2 < share / np.pi


def by_map_overlap(slide: Any) -> Any:
    """A block with its rim is a tile. The labels are gathered into chunks that suit a store."""

    def labels(tile: np.ndarray) -> np.ndarray:
        return np.asarray(tf.argmax(model(tile[None]), -1, tf.int32), "uint8")[0, ..., None]

    blocks = dask.array.from_array(slide, (STRIDE, STRIDE, 3))
    rim = {"depth": (MARGIN, MARGIN, 0), "boundary": "none", "meta": np.empty((0, 0, 0), "uint8")}
    extended = dask.array.overlap.overlap(blocks, rim["depth"], "none").chunks
    result = blocks.map_overlap(labels, chunks=(*extended[:2], 1), **rim)
    return result.rechunk((4 * STRIDE, 4 * STRIDE, 1))


def measure(job: Job) -> tuple[float, float]:
    slide = zarr.open(f"{job.folder}/{job.slide}", mode="r")
    options: dict[str, Any] = {
        "margin": MARGIN,
        "finish": "argmax",
        "mask": tissue(0.1) if job.masked else None,
    }
    model(np.zeros(1, "uint8"))  # TensorFlow starts up

    def run() -> float:
        started = time.perf_counter()
        if "TIFF" in job.title:
            files = f"{job.folder}/{job.slide}.tif", f"{job.folder}/pyramid.zarr"
            tf_imgops.map_tiles_to_file(
                model, *files, TILE, 2 * MARGIN, overwrite=True, verbose=False, **options
            )
            return time.perf_counter() - started
        if "map_overlap" in job.title:
            labels = by_map_overlap(slide)
        else:
            labels = tf_imgops.lazy_map_tiles(model, slide, TILE, 2 * MARGIN, **options)
        stored = zarr.create_array(
            f"{job.folder}/labels",
            shape=labels.shape,
            dtype="uint8",
            chunks=labels.chunksize,
            compressors=None,
            overwrite=True,
        )
        labels.store(stored, lock=False)
        return time.perf_counter() - started

    result = memory.peak_megabytes(run)
    middle = (slice(slide.shape[0] // 2 - 500, slide.shape[0] // 2 + 500),) * 2
    if "TIFF" in job.title:
        found = zarr.open(f"{job.folder}/pyramid.zarr/0", mode="r")[(0, *middle)]
    else:
        found = zarr.open(f"{job.folder}/labels", mode="r")[middle][..., 0]
    np.testing.assert_array_equal(found, slide[middle].argmax(-1))
    return result


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_slide(f"{folder}/whole", _SIDE.value)
        write_slide(f"{folder}/tenth", round(_SIDE.value / 10**0.5))
        for name in ("whole", "tenth"):
            copy_to_tiff(f"{folder}/{name}")
        jobs = [
            Job("map_tiles_to_file, from a TIFF into a pyramid", folder, "whole"),
            Job("the same TIFF, a tenth of its pixels", folder, "tenth"),
            Job("the same TIFF, under a mask of a tenth", folder, "whole", masked=True),
            Job("lazy_map_tiles, from Zarr to Zarr", folder, "whole"),
            Job("dask.array.map_overlap", folder, "whole"),
        ]
        print(f"{timing.machine()}; a side of {_SIDE.value}\n")
        print("| way | seconds | peak MB |\n|---|--:|--:|")
        for job, (seconds, peak) in zip(
            jobs, timing.in_fresh_processes(measure, jobs), strict=True
        ):
            print(f"| {job.title} | {seconds:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    app.run(main)

"""The levels of a result as Zarr arrays, and the tasks that write them.

A task writes whole stored chunks that no other touches, and then leaves an empty file to say so.
"""

import itertools
import math
import os
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dask
import keras
import numpy as np
import zarr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from tf_imgops._images.files import Spacing

# The last level fits a screen. Stored chunks suit a viewer: by the number of spatial axes, the
# longest side that they should have.
_SMALLEST_SIDE, _STORED_SIDES = 1024, {2: 1024, 3: 128}
# TensorFlow spreads each chunk over all the cores, so more threads would only take more memory.
_MOST_THREADS = 3
Region = tuple[slice, ...]


class Pyramid(NamedTuple):
    """Each level halves the last two axes, which are y and x."""

    letters: str
    shape: tuple[int, ...]
    dtype: np.dtype
    stored: tuple[int, ...]
    spacings: list[Spacing]

    @property
    def averages(self) -> bool:
        return self.dtype.kind in "fc"

    def shapes(self) -> list[tuple[int, ...]]:
        count = 1 + max(math.ceil(math.log2(max(self.shape[-2:]) / _SMALLEST_SIDE)), 0)
        return [
            (*self.shape[:-2], *(-(-n >> level) for n in self.shape[-2:])) for level in range(count)
        ]

    def spacings_of(self, level: int) -> list[Spacing]:
        """A label comes from the first pixel of those that it stands for."""
        coarse = [
            s.times(2**level) if self.averages else s._replace(size=s.size * 2**level)
            for s in self.spacings[-2:]
        ]
        return [*self.spacings[:-2], *coarse]

    def create(self, run: Path) -> None:
        (run / "done").mkdir()
        for level, shape in enumerate(self.shapes()):
            chunks = tuple(map(min, self.stored, shape))
            zarr.create_array(
                run / "image" / str(level),
                shape=shape,
                chunks=chunks,
                dtype=self.dtype,
                dimension_names=list(self.letters),
            )

    def fill(self, run: Path, result: Any, verbose: bool) -> None:
        """`result` is the first level, as a Dask array."""
        starts = [[0, *itertools.accumulate(sizes)] for sizes in result.chunks]
        calls = {}
        for index in np.ndindex(result.numblocks):
            region = tuple(slice(*own[i : i + 2]) for own, i in zip(starts, index, strict=True))
            calls[_name(0, index)] = _write, 0, region, TaskRef((result.name, *index))
        _run(run, calls, [result], "chunk" if verbose else "")
        steps = [
            *self.stored[:-2],
            *(
                n * max(_SMALLEST_SIDE * 2 // n if math.prod(self.stored[:-2]) == 1 else 2, 1)
                for n in self.stored[-2:]
            ),
        ]
        for level, shape in list(enumerate(self.shapes()))[1:]:
            corners = itertools.product(
                *(range(0, n, step) for n, step in zip(shape, steps, strict=True))
            )
            regions = {
                _name(level, c): tuple(slice(i, i + n) for i, n in zip(c, steps, strict=True))
                for c in corners
            }
            _run(
                run,
                {name: (_halve, level, region, self.averages) for name, region in regions.items()},
                [],
                "block" if verbose and level == 1 else "",
            )


def stored_side(sizes: Sequence[int], spatial_axes: int) -> int:
    """For tasks that write so many pixels in turn: a side that divides all but the last."""
    most = _STORED_SIDES[spatial_axes]
    if len(sizes) == 1:
        return min(sizes[0], most)
    return next((n for n in range(most, most // 8, -1) if sizes[0] % n == 0), sizes[0])


def _name(level: int, place: Sequence[int]) -> str:
    return "-".join(map(str, (level, *place)))


def level_of(run: Path, level: int) -> Any:
    if not (path := run / "image" / str(level)).exists():
        raise FileNotFoundError(
            f"{path} is gone, or this worker cannot see it. Write to a disk that all workers share."
        )
    return zarr.open_array(path, mode="r+")


def _write(run: Path, name: str, level: int, region: Region, values: np.ndarray) -> None:
    level_of(run, level)[region] = values
    (run / "done" / name).touch()


def _halve(run: Path, name: str, level: int, region: Region, averages: bool) -> None:
    fine = level_of(run, level - 1)[
        (*region[:-2], *(slice(2 * s.start, 2 * s.stop) for s in region[-2:]))
    ]
    if averages:
        fine = np.pad(
            fine, [(0, 0)] * (fine.ndim - 2) + [(0, n % 2) for n in fine.shape[-2:]], "edge"
        )
        with np.errstate(invalid="ignore"):
            coarse: Any = sum(fine[..., i::2, j::2] / 4 for i in (0, 1) for j in (0, 1))
    _write(run, name, level, region, coarse if averages else fine[..., ::2, ::2])


def _run(run: Path, calls: dict[str, tuple[Any, ...]], needs: list[Any], unit: str) -> None:
    """Those that are not yet done. With a `unit` it shows a bar."""
    done, token = set(os.listdir(run / "done")), f"write-{uuid.uuid4().hex}"
    tasks: dict[Any, Any] = {
        (token, i): Task((token, i), function, run, name, *arguments)
        for i, (name, (function, *arguments)) in enumerate(calls.items())
        if name not in done
    }
    if not (count := len(tasks)):
        return
    tasks[token] = Task(token, _nothing, *map(TaskRef, tasks))
    bar, ended = (
        keras.utils.Progbar(count, verbose=int(bool(unit)), unit_name=unit),
        threading.Event(),
    )

    # The files tell the progress, whatever runs the tasks.
    def watch() -> None:
        shown = 0
        while not ended.wait(1):
            if shown < (found := len(os.listdir(run / "done")) - len(done)) < count:
                bar.update(shown := found)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        with dask.config.set(
            num_workers=dask.config.get("num_workers", min(os.cpu_count() or 1, _MOST_THREADS))
        ):
            Delayed(token, HighLevelGraph.from_collections(token, tasks, needs)).compute()
    finally:
        ended.set()
        watcher.join()
    bar.update(count)


def _nothing(*_: Any) -> None:
    pass

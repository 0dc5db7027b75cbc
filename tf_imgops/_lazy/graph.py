"""Builds the Dask arrays: a task for each chunk, and one item each for the model and the inputs."""

import dataclasses
import itertools
import operator
import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask.array
import dask.base
import dask.local
import dask.threaded
import numpy as np
import tensorflow as tf
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from tf_imgops._lazy import chunk, chunking, reading
from tf_imgops._lazy.plan import Plan, learn
from tf_imgops._lazy.reading import Blocks, Box, View
from tf_imgops._lazy.shipping import Array, Model
from tf_imgops._runtime import layout
from tf_imgops._tiling import job
from tf_imgops._tiling.options import Options


def map_tiles(
    fn: Any, x: Any, mask: Any, chunks: Any, options: Options, axes: layout.Layout, name: str | None
) -> Any:
    job.refuse_list_of_batches(x, options, axes)
    names, given = job.named_inputs(x)
    inputs, mask = (
        [_sliceable(value) for value in given],
        mask if mask is None else _sliceable(mask),
    )
    model = Model(fn, options.finish)
    x = inputs[0] if names is None else dict(zip(names, inputs, strict=True))
    plan, structure = learn(model, x, mask, options, axes)
    sides = chunking.chosen(plan, inputs) if chunks is None else chunking.checked(chunks, plan)
    graph = _Graph(plan, f"{name or 'map_tiles'}-{uuid.uuid4().hex}", model, inputs, mask)
    if dask.base.get_scheduler() not in (None, dask.threaded.get, dask.local.get_sync):
        graph.check_that_it_travels()
    return tf.nest.pack_sequence_as(structure, graph.arrays(sides))


def _sliceable(x: Any) -> Any:
    if tf.is_tensor(x) or not all(hasattr(x, name) for name in ("shape", "dtype", "__getitem__")):
        return np.asarray(x)
    if isinstance(x, dask.array.Array) and np.isnan(x.shape).any():
        raise ValueError(f"the shape {x.shape} is unknown; call compute_chunk_sizes() first")
    return x


class _Graph:
    def __init__(self, plan: Plan, name: str, model: Model, inputs: list[Any], mask: Any) -> None:
        self._plan, self._name = plan, name
        self._tasks: dict[Any, Any] = {}
        self._items: list[Any] = []
        self._dask_arrays: list[Any] = []
        self._fixed = [self._item("plan", plan), self._item("model", model)]
        self._inputs = [self._add(f"input{i}", x, plan.view) for i, x in enumerate(inputs)]
        self._mask_view = View(plan.view.batched, "none")
        self._mask = None if mask is None else self._add("mask", mask, self._mask_view)
        self._mask_in_memory = mask if type(mask) is np.ndarray else None

    def _item(self, kind: str, value: Any) -> TaskRef:
        key = f"{kind}-{self._name}"
        self._tasks[key] = DataNode(key, value)
        self._items.append(value)
        return TaskRef(key)

    def _add(self, kind: str, x: Any, view: View) -> Any:
        if not isinstance(x, dask.array.Array):
            return self._item(kind, Array(x))
        x = x.rechunk(view.ordered(None, [None] * len(self._plan.grid.axes), -1))
        self._dask_arrays.append(x)
        starts = [[0, *itertools.accumulate(sizes[:-1])] for sizes in x.chunks]
        blocks = Blocks(x.shape, x.dtype, starts, {})
        return _DaskInput(x.name, blocks, self._item(kind, blocks), view)

    def check_that_it_travels(self) -> None:
        for item in self._items:
            if isinstance(item, Model) or (isinstance(item, Array) and not item.is_numpy):
                pickle.dumps(item)

    def arrays(self, sides: Sequence[int]) -> list[Any]:
        plan, grid = self._plan, self._plan.grid
        spans = [
            [range(start, min(start + side, axis.n)) for start in range(0, axis.n, side)]
            for side, axis in zip(sides, grid.axes, strict=True)
        ]
        indices = list(itertools.product(range(grid.images), *(range(len(s)) for s in spans)))
        for image, *place in indices:
            pixels = tuple(along[i] for along, i in zip(spans, place, strict=True))
            key = (self._name, image, *place)
            self._tasks[key] = Task(key, *self._call(image, pixels))
        chunks = HighLevelGraph.from_collections(self._name, self._tasks, self._dask_arrays)
        return [self._array(i, chunks, spans, indices) for i in range(len(plan.products))]

    def _array(
        self, index: int, chunks: Any, spans: Sequence[Sequence[range]], indices: Any
    ) -> Any:
        plan, name = self._plan, f"result{index}-{self._name}"
        product, unbatched = plan.products[index], not plan.view.batched
        tasks = {}
        for image, *place in indices:
            key = (name, *product.shape(image, place, plan.last, 0)[unbatched:])
            tasks[key] = Task(key, operator.getitem, TaskRef((self._name, image, *place)), index)
        sides = [
            tuple(plan.parts[product.part].scaled(axis, len(span)) for span in along)
            for axis, along in enumerate(spans)
        ]
        images = (1,) * plan.grid.images or (0,)
        sizes = product.shape(images, sides, plan.last, (product.channels,))[unbatched:]
        dtype = plan.empty_pixels[index].dtype
        if not tasks:
            return dask.array.zeros(tuple(map(sum, sizes)), dtype=dtype)
        layers, needs = {**chunks.layers, name: tasks}, {**chunks.dependencies, name: {self._name}}
        meta = np.empty((0,) * len(sizes), dtype)
        return dask.array.Array(HighLevelGraph(layers, needs), name, tuple(sizes), meta=meta)

    def _call(self, image: int, pixels: tuple[range, ...]) -> list[Any]:
        plan, given = self._plan, [self._mask, *self._inputs]
        if self._dask_arrays:  # a task must name the blocks that it reads
            tiles = [plan.tiles_for(axis, span) for axis, span in enumerate(pixels)]
            if not self._may_run(image, tiles):
                return [chunk.empty, self._fixed[0], pixels]

            def is_needed(box: Box) -> bool:
                over = [plan.tiles_over(i, piece.place, tiles[i]) for i, piece in enumerate(box)]
                return self._may_run(image, over)

            for index, x in enumerate(given):
                if not isinstance(x, _DaskInput):
                    continue
                if index == 0:  # the mask
                    given[index] = x.task(image, chunk.mask_pieces(plan, x.blocks, tiles))
                else:
                    cuts = x.view.spatial(x.blocks.starts)
                    pieces = [plan.pieces_for(i, span, cuts[i]) for i, span in enumerate(tiles)]
                    given[index] = x.task(image, pieces, is_needed)
        return [chunk.compute, *self._fixed, image, pixels, *given]

    def _may_run(self, image: int, tiles: Sequence[range]) -> bool:
        if (mask := self._mask_in_memory) is None:
            return True
        under = [
            self._plan.entries_under(axis, tiles[axis], m)
            for axis, m in enumerate(self._mask_view.spatial(mask.shape))
        ]
        return bool(
            mask[self._mask_view.ordered(image, [slice(s.start, s.stop) for s in under])].any()
        )


@dataclasses.dataclass
class _DaskInput:
    name: str
    blocks: Blocks  # with none given
    item: TaskRef  # which holds that
    view: View

    def task(
        self,
        image: int,
        pieces: Sequence[Sequence[reading.Piece]],
        is_needed: Callable[[Box], bool] = lambda _: True,
    ) -> Task:
        firsts = (
            self.view.ordered(
                slice(image, None), [slice(piece.source.start, None) for piece in box]
            )
            for box in filter(is_needed, itertools.product(*pieces))
        )
        numbers = sorted({self.blocks.holding(first) for first in firsts})
        references = [TaskRef((self.name, *number)) for number in numbers]
        return Task(None, _with_blocks, self.item, tuple(numbers), *references)


def _with_blocks(blocks: Blocks, numbers: Iterable[tuple[int, ...]], *values: np.ndarray) -> Blocks:
    return dataclasses.replace(blocks, given=dict(zip(numbers, values, strict=True)))

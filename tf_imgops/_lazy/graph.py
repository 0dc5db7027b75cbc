"""Builds the Dask arrays: a task for each chunk, and one item each for the model and the files."""

import dataclasses
import functools
import itertools
import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask.array
import dask.local
import dask.threaded
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from tf_imgops._images import extras
from tf_imgops._images.naming import Naming
from tf_imgops._lazy import arrays, chunk, chunking, reading
from tf_imgops._lazy.plan import LazyPlan, learn
from tf_imgops._lazy.reading import Blocks, Box, View
from tf_imgops._lazy.shipping import Model
from tf_imgops._runtime import internals, layout, model_files, override
from tf_imgops._tiling import fit
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.plan import each_input, named_inputs

Pieces = Sequence[Sequence[reading.Piece]]  # along each axis
# Asked for its scheduler, Dask raises under an asynchronous client. Its setting tells enough.
_IN_THIS_PROCESS = (
    *(None, "threads", "threading", "sync", "synchronous", "single-threaded"),
    *(dask.threaded.get, dask.local.get_sync),
)


class Call:
    """`x` may hold files that are open. `axes` and `tile_size` are as the caller gave them."""

    def __init__(
        self,
        fn: Any,
        x: Any,
        mask: Any,
        options: Options,
        where: layout.Layout,
        *,
        axes: Any,
        tile_size: Any,
        chunks: Any,
        name: str | None,
    ) -> None:
        fit.refuse_list_of_batches(x, options, where)
        first = named_inputs(x)[1][0]
        x = each_input(lambda value: arrays.opened("x", value), x)
        mask = None if mask is None else arrays.opened("mask", mask)
        # As the chunks will, the model runs outside any trace or tape of the caller's.
        model = self.model = internals.apart(lambda: Model(model_files.read(fn), options.finish))
        first = first if extras.is_file(first) else named_inputs(x)[1][0]
        naming = self.naming = Naming.of(axes, first, model.stated_input, tile_size, where.last)
        if naming:
            x, where = (
                each_input(lambda value: arrays.batched(naming.as_batch(value)), x),
                naming.layout,
            )
            mask = None if mask is None else arrays.batched(naming.as_batch(mask, is_mask=True))
        learning = functools.partial(learn, x, mask, options, where, override.chosen())
        self.plan, self.structure = internals.apart(lambda: model.probe(learning))
        inputs = named_inputs(x)[1]
        sides = (
            chunking.chosen(self.plan, inputs)
            if chunks is None
            else chunking.checked(chunks, self.plan)
        )
        if dask.config.get("scheduler", None) not in _IN_THIS_PROCESS:
            readers = [value for value in (*inputs, mask) if isinstance(value, arrays.Reader)]
            internals.apart(
                lambda: pickle.dumps([model, readers])
            )  # what cannot travel says so now
        graph = _Graph(self.plan, f"{name or 'map_tiles'}-{uuid.uuid4().hex}", model, inputs, mask)
        self.results = graph.arrays(sides, naming)

    @property
    def spatial_letters(self) -> str:
        return self.naming.spatial if self.naming else "zyx"[-len(self.plan.grid.axes) :]

    @property
    def letters(self) -> str:
        """Of the first result."""
        product = self.plan.products[0]
        if self.naming:
            return self.naming.of_result(product.channels is not None)
        return "".join(product.shape("n", self.spatial_letters, self.plan.last, "c"))[
            not self.plan.view.batched :
        ]


class _Graph:
    def __init__(
        self, plan: LazyPlan, name: str, model: Model, inputs: list[Any], mask: Any
    ) -> None:
        self._plan, self._name = plan, name
        self._tasks: dict[Any, Any] = {}
        self._dask_arrays: list[Any] = []
        self._fixed = [self._item("plan", plan), self._item("model", model)]
        self._inputs = [self._add(f"input{i}", x, plan.view) for i, x in enumerate(inputs)]
        self._mask_view = View(plan.view.batched, "none")
        self._mask = None if mask is None else self._add("mask", mask, self._mask_view)
        self._mask_in_memory = mask if isinstance(mask, np.ndarray) else None

    def _item(self, kind: str, value: Any) -> TaskRef:
        key = f"{kind}-{self._name}"
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def _add(self, kind: str, x: Any, view: View) -> Any:
        if isinstance(x, arrays.Reader):
            return self._item(kind, x)
        if isinstance(x, np.ndarray):
            return _InMemory(x, view)
        x = x.rechunk(view.ordered(None, [None] * len(self._plan.grid.axes), -1))
        self._dask_arrays.append(x)
        starts = [[0, *itertools.accumulate(sizes[:-1])] for sizes in x.chunks]
        blocks = Blocks(x.shape, x.dtype, starts, {})
        return _DaskInput(x.name, blocks, self._item(kind, blocks), view)

    def arrays(self, sides: Sequence[int], naming: Naming | None) -> list[Any]:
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
        return [self._array(i, chunks, spans, indices, naming) for i in range(len(plan.products))]

    def _array(
        self,
        index: int,
        chunks: Any,
        spans: Sequence[Sequence[range]],
        indices: Any,
        naming: Naming | None,
    ) -> Any:
        plan, name = self._plan, f"result{index}-{self._name}"
        product, unbatched = plan.products[index], not plan.view.batched
        tasks, stack = {}, list(naming.stack.values()) if naming else []
        for image, *place in indices:
            own: Sequence[Any] = product.shape(image, place, plan.last, 0)[unbatched:]
            if naming:
                own = naming.in_result_order(
                    [int(i) for i in np.unravel_index(image, stack or 1)][: len(stack)], own[1:]
                )
            tasks[(name, *own)] = Task(
                (name, *own), _product, TaskRef((self._name, image, *place)), index, naming
            )
        sides = [
            tuple(plan.parts[product.part].scaled(axis, len(span)) for span in along)
            for axis, along in enumerate(spans)
        ]
        images = (1,) * plan.grid.images or (0,)
        sizes: Sequence[Any] = product.shape(images, sides, plan.last, (product.channels,))[
            unbatched:
        ]
        if naming:
            sizes = naming.in_result_order([(1,) * n or (0,) for n in stack], sizes[1:])
        dtype = plan.empty_pixels[index].dtype
        if not tasks:
            return dask.array.zeros(tuple(map(sum, sizes)), dtype=dtype)
        layers, needs = {**chunks.layers, name: tasks}, {**chunks.dependencies, name: {self._name}}
        meta = np.empty((0,) * len(sizes), dtype)
        return dask.array.Array(HighLevelGraph(layers, needs), name, tuple(sizes), meta=meta)

    def _call(self, image: int, pixels: tuple[range, ...]) -> list[Any]:
        plan = self._plan
        given: list[Any] = [self._mask, *self._inputs]
        if all(x is None or isinstance(x, TaskRef) for x in given):
            return [chunk.compute, *self._fixed, image, pixels, *given]
        # A task is given just the blocks that it reads.
        tiles = [plan.tiles_for(axis, span) for axis, span in enumerate(pixels)]
        if not self._may_run(image, tiles):
            return [chunk.empty, self._fixed[0], pixels]

        def is_needed(box: Box) -> bool:
            over = [plan.tiles_over(i, piece.place, tiles[i]) for i, piece in enumerate(box)]
            return self._may_run(image, over)

        def pieces(blocks: Blocks) -> Pieces:
            cuts = plan.view.spatial(blocks.starts)
            return [plan.pieces_for(i, span, cuts[i]) for i, span in enumerate(tiles)]

        mask, *inputs = given
        if isinstance(mask, _DaskInput | _InMemory):
            mask = mask.part(image, lambda blocks: chunk.mask_pieces(plan, blocks, tiles))
        inputs = [x if isinstance(x, TaskRef) else x.part(image, pieces, is_needed) for x in inputs]
        return [chunk.compute, *self._fixed, image, pixels, mask, *inputs]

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


def _product(chunk: list[np.ndarray], index: int, naming: Naming | None) -> np.ndarray:
    return naming.restored(chunk[index]) if naming else chunk[index]


def _numbers(
    blocks: Blocks, view: View, image: int, pieces: Pieces, is_needed: Callable[[Box], bool]
) -> list[tuple[int, ...]]:
    """Of the blocks that these pieces lie in."""
    firsts = (
        view.ordered(slice(image, None), [slice(piece.source.start, None) for piece in box])
        for box in filter(is_needed, itertools.product(*pieces))
    )
    return sorted({blocks.holding(first) for first in firsts})


@dataclasses.dataclass
class _DaskInput:
    name: str
    blocks: Blocks  # with none given
    item: TaskRef  # which holds that
    view: View

    def part(
        self,
        image: int,
        pieces: Callable[[Blocks], Pieces],
        is_needed: Callable[[Box], bool] = lambda _: True,
    ) -> Task:
        numbers = _numbers(self.blocks, self.view, image, pieces(self.blocks), is_needed)
        references = [TaskRef((self.name, *number)) for number in numbers]
        return Task(None, _with_blocks, self.item, tuple(numbers), *references)


@dataclasses.dataclass
class _InMemory:
    """Each task holds views of its part, which cost nothing until they are sent to a process."""

    values: np.ndarray
    view: View

    def part(
        self,
        image: int,
        pieces: Callable[[Blocks], Pieces],
        is_needed: Callable[[Box], bool] = lambda _: True,
    ) -> Blocks:
        x = self.values
        whole = Blocks(x.shape, x.dtype, [[0]] * x.ndim, {})
        ends = [
            [n for p in axis for n in (p.source.start, p.source.stop)] for axis in pieces(whole)
        ]
        starts = self.view.ordered([0, image, image + 1], [sorted({0, *n}) for n in ends], [0])
        blocks, given = dataclasses.replace(whole, starts=starts), {}
        for number in _numbers(blocks, self.view, image, pieces(blocks), is_needed):
            own = (slice(*[*cuts, None][i : i + 2]) for cuts, i in zip(starts, number, strict=True))
            given[number] = x[tuple(own)]
        return dataclasses.replace(blocks, given=given)


def _with_blocks(blocks: Blocks, numbers: Iterable[tuple[int, ...]], *values: np.ndarray) -> Blocks:
    return dataclasses.replace(blocks, given=dict(zip(numbers, values, strict=True)))

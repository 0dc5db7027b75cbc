"""Tiles on their way through the model into canvases, for the whole image or row by row."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, internals, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.batches import Batches
from tf_imgops._tiling.canvas import Canvas, Sums
from tf_imgops._tiling.grid import moved
from tf_imgops._tiling.groups import Groups, batches_per_group
from tf_imgops._tiling.plan import Plan
from tf_imgops._tiling.selection import only
from tf_imgops._tiling.source import Source
from tf_imgops._tiling.step import Batch, Step


class State(NamedTuple):
    """What one batch hands on to the next."""

    inputs: list[tf.Tensor]
    sums: list[Sums]
    losses: list[tf.Tensor]  # each batch's, times its tiles, added up
    tiles: Any  # counted only for the losses


@dataclasses.dataclass
class Run:
    plan: Plan
    sources: list[Source]
    step: Step
    batches: Batches
    native: bool

    def __post_init__(self) -> None:
        shows = self.plan.options.verbose and tf.executing_eagerly()
        self._bar = (
            keras.utils.Progbar(self.batches.tiles.count, unit_name="tile") if shows else None
        )

    def canvases(self, images: Size, sides: Sequence[Size]) -> list[Canvas]:
        how = self.plan.options, self.native, self.plan.last
        return [Canvas(part, images, sides, *how) for part in self.plan.parts]

    def start(self, canvases: Sequence[Canvas]) -> State:
        return State(
            [source.values for source in self.sources],
            [canvas.empty() for canvas in canvases],
            self._no_losses(),
            0 if tf.executing_eagerly() else tf.zeros([], tf.int32),
        )

    def _no_losses(self) -> list[tf.Tensor]:
        return [tf.zeros([], _wide(dtype)) for dtype in self.step.losses]

    def add_tiles(
        self,
        state: State,
        canvases: Sequence[Canvas],
        begin: Size,
        end: Size,
        most: Size,
        origin: Sequence[Size] = (),
    ) -> State:
        """Runs the tiles at these positions, into canvases that begin at `origin`."""
        shift = [-n for n in origin]

        def add(state: State, batch: Batch, corners: Any) -> State:
            terms, placed = (
                zip(canvases, state.sums, batch.scores, strict=True),
                moved(corners, shift),
            )
            sums = [canvas.add(sums, scores, placed) for canvas, sums, scores in terms]
            if not batch.losses:
                return State(state.inputs, sums, *state[2:])
            count = tf.reduce_sum(tf.cast(corners[:, 0] >= 0, tf.int32))
            return State(
                state.inputs,
                sums,
                batch.added_to(state.losses or self._no_losses(), count),
                state.tiles + count,
            )

        def cut(state: State, corners: Any) -> tuple[State, list[tf.Tensor]]:
            pairs = [s.cut(x, corners) for s, x in zip(self.sources, state.inputs, strict=True)]
            return State([x for x, _ in pairs], *state[1:]), [tiles for _, tiles in pairs]

        def body(state: State, sources: Any, targets: Any) -> State:
            state, tiles = cut(state, sources)
            batch = self.step(tiles, sources)
            self._show(targets)
            return add(state, batch, targets)

        # With no tile at all, a batch that is added nowhere gives the result its gradient.
        if tf.executing_eagerly() and not self.batches.tiles.count and internals.is_recording():
            sources = self.batches.first()
            with self.step.state.inferring():
                return body(state, sources, only(sources, np.False_))
        grouped = self._groups(canvases[0], most)
        many = None if grouped is None else functools.partial(grouped.run, cut, add, most)
        return self.batches.run(body, state, begin, end, most, many)

    def _groups(self, canvas: Canvas, most: Size) -> Groups | None:
        slots = 1 if self.native else batches_per_group(self.batches, *canvas.region, most)
        if sizes.is_static(slots) and slots == 1:
            return None
        results = [
            (
                [*p.size, p.channels] if self.plan.last else [p.channels, *p.size],
                arguments.sum_dtype(p.dtype),
            )
            for p in self.plan.parts
        ]
        return Groups(self.step, self.batches, slots, results, list(map(_wide, self.step.losses)))

    def _show(self, corners: Any) -> None:
        if self._bar:
            self._bar.add(int((corners[:, 0] >= 0).sum()))

    def end(self, state: State) -> None:
        count = sizes.maximum(state.tiles, 1)
        means = [total / tf.cast(count, total.dtype) for total in state.losses]
        self.step.state.add_losses(
            [tf.cast(mean, dtype) for mean, dtype in zip(means, self.step.losses, strict=True)]
        )

    def all_at_once(self) -> Any:
        tiles, grid = self.batches.tiles, self.batches.tiles.grid
        canvases = self.canvases(grid.images, [axis.n for axis in grid.axes])
        state = self.add_tiles(self.start(canvases), canvases, 0, tiles.count, grid.count)
        self.end(state)

        def all_corners() -> Any:
            positions = tiles.arange(0, tiles.count if tf.executing_eagerly() else grid.count)
            corners = tiles.corners(positions)
            return only(corners, positions < tiles.count) if tiles.is_partial else corners

        blends = [c.blend(sums, all_corners) for c, sums in zip(canvases, state.sums, strict=True)]
        return tf.nest.pack_sequence_as(self.step.outline.structure, blends)


def _wide(dtype: tf.DType) -> tf.DType:
    return tf.float64 if dtype == tf.float64 else tf.float32

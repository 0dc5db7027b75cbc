"""Splits a range of tiles into batches, and loops over them, eagerly or in a graph."""

import dataclasses
import enum
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import converters, internals, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.bands import Bands
from tf_imgops._tiling.keras_state import set_stateless_values, stateless_values
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.selection import Selection, only

State = TypeVar("State")
# Takes the state, the corners to cut at, and those to add at.
Body = Callable[[State, Any, Any], State]
# An eager call finds corners for about so many tiles at a time.
_BLOCK = 4096
_GROUPS_PER_BAND = 4
_NEEDS_FULL_BATCHES = "for_XLA_trace_map_tiles_with_jit_compile_or_give_it_full_batches"
_NEEDS_KNOWN_BATCH = "under_XLA_the_shape_of_x_must_not_depend_on_data_so_give_map_tiles_a_mask"


class Filling(enum.Enum):
    """What becomes of the last batch. XLA needs one size for all the batches of a loop."""

    APART = "it follows the loop, so the number of tiles must not depend on data"
    SHORT = "it is smaller, in the loop"
    REPEATED = "its last tile fills it, and the copies are added nowhere"


def loop(body: Callable[[Size, State], State], state: State, count: Size, most: Size) -> State:
    """`body` for each index below `count`. XLA needs `most` to bound that, for the gradient."""
    if sizes.is_static(count) and (count <= 1 or tf.executing_eagerly()):
        for index in range(count):
            state = body(index, state)
        return state

    def step(index: tf.Tensor, state: State, values: Any) -> tuple[tf.Tensor, State, Any]:
        set_stateless_values(values)
        state = body(index, state)
        if internals.tracing_for_xla():
            internals.fold_integers()
        return index + 1, state, {key: stateless_values()[key] for key in values}

    count = tf.cast(count, tf.int32)
    _, state, values = tf.while_loop(
        lambda index, *_: index < count,
        step,
        (0, state, stateless_values()),
        parallel_iterations=1,
        maximum_iterations=tf.cast(sizes.maximum(most, 1), tf.int32),
    )
    set_stateless_values(values)
    if internals.in_both_modes(tf.nest.flatten(state)):
        raise ValueError(
            "in a graph map_tiles is a tf.while_loop, which TensorFlow cannot differentiate under "
            "a ForwardAccumulator and a GradientTape at once. Nest two tapes, or call it eagerly."
        )
    return state


def nestable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Loaded from a SavedModel, a loop right inside another gives its variables no gradient."""
    if internals.tracing_for_xla() or converters.is_converting():
        return function
    traced = tf.function(lambda *given: (function(*given), stateless_values()), autograph=False)

    def call(*given: Any) -> Any:
        result, values = traced(*given)
        set_stateless_values(values)
        return result

    return call


@dataclasses.dataclass
class Batches:
    """How the tiles are taken in turn. It is chosen once for a run."""

    tiles: Selection
    size: int
    filling: Filling
    bands: Bands | None  # if the run goes a few rows of tiles at a time

    @classmethod
    def chosen(
        cls, tiles: Selection, options: Options, by_rows: bool, group: int | None = None
    ) -> "Batches":
        """`group` is how many tiles a compiled model takes."""
        size, full = group or options.batch_size, options.full_batches or group is not None
        # A band's last group is filled, which matters less among several.
        bands = Bands(tiles.grid, size * _GROUPS_PER_BAND if group else size) if by_rows else None
        most = bands.most_tiles if bands else tiles.grid.count
        if not full and sizes.is_static(most):
            size = sizes.clip(most, 1, size)
        uneven = tiles.is_partial or by_rows
        if full or (uneven and internals.tracing_for_xla()):
            return cls(tiles, size, Filling.REPEATED, bands)
        return cls(tiles, size, Filling.SHORT if uneven else Filling.APART, bands)

    @property
    def _repeats_to(self) -> int | None:
        return self.size if self.filling is Filling.REPEATED else None

    def first(self) -> Any:
        """The corners of the first batch of an eager run."""
        end = self.tiles.count
        if self.bands:
            band = self.bands.of_tile(int(self.tiles.numbers(0)))
            end = self.tiles.before(min(self.bands.first_tile(band + 1), self.tiles.grid.count))
        return self.corners(0, min(end, self.size), self._repeats_to)[0]

    def corners(self, begin: Size, end: Size, filled: Size | None = None) -> tuple[Any, Any]:
        """Of the batch that begins here, to cut at and to add at. It has at least one tile, or
        exactly `filled`."""
        if filled is not None:
            count, name = filled, None
        else:
            count = sizes.clip(end - begin, 1, self.size)
            # XLA shows this name if it cannot tell the count.
            short = self.filling is Filling.SHORT
            name = _NEEDS_FULL_BATCHES if short else _NEEDS_KNOWN_BATCH
        positions = self.tiles.arange(begin, count, name)
        if sizes.is_static(begin, end, count) and begin + count <= end:
            return (self.tiles.corners(positions),) * 2
        least = np.minimum if tf.executing_eagerly() else sizes.minimum
        corners = self.tiles.corners(least(positions, sizes.maximum(end - 1, 0)))
        return corners, only(corners, positions < end)

    def run(
        self, body: Body[State], state: State, begin: Size, end: Size, most: Size, many: Any = None
    ) -> State:
        """Over the positions from `begin` up to `end`, which are no more than `most`.

        If given, `many(state, begin, end)` takes the place of the traced loop.
        """
        if tf.executing_eagerly():
            return self._run_eagerly(body, state, begin, end)
        # With no tile at all, a batch that is added nowhere gives the result its gradient.
        even = sizes.is_static(begin, end) and end and (end - begin) % self.size == 0
        apart = self.filling is Filling.APART and not even
        count = sizes.ceil_div(end - begin, self.size)
        count = sizes.maximum(count - 1, 0) if apart else count
        rest = begin + count * self.size if apart else end

        def one_batch(index: Size, state: State) -> State:
            first = self.position(begin, index, self.size)
            if even or apart:
                return body(state, *[self.tiles.corners(self.tiles.arange(first, self.size))] * 2)
            filled = self.filling is not Filling.SHORT
            return body(state, *self.corners(first, end, self.size if filled else None))

        if many:
            state = many(state, begin, rest)
        else:
            state = loop(one_batch, state, count, sizes.ceil_div(most, self.size))
        return body(state, *self.corners(rest, end)) if apart else state

    def position(self, begin: Size, index: Size, step: Size) -> Size:
        return begin + sizes.cast(index, self.tiles.dtype) * step

    def _run_eagerly(self, body: Body[State], state: State, begin: int, end: int) -> State:
        rest = end - (end - begin) % self.size
        block = sizes.ceil_div(_BLOCK, self.size) * self.size
        for first in range(begin, rest, block):
            corners = self.tiles.corners(np.arange(first, min(first + block, rest)))
            for batch in corners.reshape(-1, self.size, corners.shape[-1]):
                state = body(state, batch, batch)
        return body(state, *self.corners(rest, end, self._repeats_to)) if rest < end else state

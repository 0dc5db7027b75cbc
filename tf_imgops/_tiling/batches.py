"""Splits a range of tiles into batches, and loops over them, eagerly or in a graph."""

import enum
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import internals, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.selection import Selection, only

State = TypeVar("State")
# Takes the state, the corners to cut at, and those to add at.
Body = Callable[[State, Any, Any], State]
# An eager call finds corners for about so many tiles at a time.
_BLOCK = 4096
_NEEDS_FULL_BATCHES = "for_XLA_trace_map_tiles_with_jit_compile_or_give_it_full_batches"
_NEEDS_KNOWN_BATCH = "under_XLA_the_shape_of_x_must_not_depend_on_data_so_give_map_tiles_a_mask"


class Filling(enum.Enum):
    """What becomes of the last batch. XLA needs one size for all the batches of a loop."""

    APART = "it follows the loop, so the number of tiles must not depend on data"
    FIRST = "likewise, but it comes before the loop"
    SHORT = "it is smaller, in the loop"
    REPEATED = "its last tile fills it, and the copies are added nowhere"


def loop(body: Callable[[Size, State], State], state: State, count: Size, most: Size) -> State:
    """`body` for each index below `count`. XLA needs `most` to bound that, for the gradient."""
    if sizes.is_static(count) and (count <= 1 or tf.executing_eagerly()):
        for index in range(count):
            state = body(index, state)
        return state

    def step(index: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        state = body(index, state)
        if internals.tracing_for_xla():
            internals.fold_integers()
        return index + 1, state

    count = tf.cast(count, tf.int32)
    _, state = tf.while_loop(
        lambda index, _: index < count,
        step,
        (0, state),
        parallel_iterations=1,
        maximum_iterations=tf.cast(sizes.maximum(most, 1), tf.int32),
    )
    if internals.in_both_modes(tf.nest.flatten(state)):
        raise ValueError(
            "in a graph map_tiles is a tf.while_loop, which TensorFlow cannot differentiate under "
            "a ForwardAccumulator and a GradientTape at once. Nest two tapes, or call it eagerly."
        )
    return state


class Batches:
    def __init__(self, tiles: Selection, size: int, filling: Filling) -> None:
        self.tiles, self.size, self._filling = tiles, size, filling

    def first(self, end: Size) -> tuple[Size, Any, Any]:
        """How many of the tiles before `end` may run ahead of the others, and their corners."""
        count = sizes.minimum(end, self.size)
        if self._filling is Filling.FIRST:
            count = sizes.minimum(end, (end - 1) % self.size + 1)
        return count, *self.corners(0, count, self._filling is Filling.REPEATED)

    def corners(self, begin: Size, end: Size, filled: bool) -> tuple[Any, Any]:
        """Of the batch that begins here, to cut at and to add at. It has at least one tile."""
        if filled:
            count, name = self.size, None
        else:
            count = sizes.clip(end - begin, 1, self.size)
            # XLA shows this name if it cannot tell the count.
            short = self._filling is Filling.SHORT
            name = _NEEDS_FULL_BATCHES if short else _NEEDS_KNOWN_BATCH
        positions = self.tiles.arange(begin, count, name)
        if sizes.is_static(begin, end, count) and begin + count <= end:
            return (self.tiles.corners(positions),) * 2
        least = np.minimum if tf.executing_eagerly() else sizes.minimum
        corners = self.tiles.corners(least(positions, sizes.maximum(end - 1, 0)))
        return corners, only(corners, positions < end)

    def run(self, body: Body[State], state: State, begin: Size, end: Size, most: Size) -> State:
        """Over the positions from `begin` up to `end`, which are no more than `most`."""
        if tf.executing_eagerly():
            return self._run_eagerly(body, state, begin, end)
        count, bound = sizes.ceil_div(end - begin, self.size), sizes.ceil_div(most, self.size)
        # With no tile at all, a batch that is added nowhere gives the result its gradient.
        if sizes.is_static(begin, end) and end and (end - begin) % self.size == 0:
            return loop(self._full(body, begin), state, count, bound)
        if self._filling is not Filling.APART:
            filled = self._filling is not Filling.SHORT

            def any_batch(index: Size, state: State) -> State:
                return body(state, *self.corners(self._position(begin, index), end, filled))

            return loop(any_batch, state, count, bound)
        full = sizes.maximum(count - 1, 0)
        state = loop(self._full(body, begin), state, full, bound)
        return body(state, *self.corners(begin + full * self.size, end, False))

    def _position(self, begin: Size, index: Size) -> Size:
        return begin + sizes.cast(index, self.tiles.dtype) * self.size

    def _full(self, body: Body[State], begin: Size) -> Callable[[Size, State], State]:
        def full_batch(index: Size, state: State) -> State:
            corners = self.tiles.corners(self.tiles.arange(self._position(begin, index), self.size))
            return body(state, corners, corners)

        return full_batch

    def _run_eagerly(self, body: Body[State], state: State, begin: int, end: int) -> State:
        rest = end - (end - begin) % self.size
        block = sizes.ceil_div(_BLOCK, self.size) * self.size
        for first in range(begin, rest, block):
            corners = self.tiles.corners(np.arange(first, min(first + block, rest)))
            for batch in corners.reshape(-1, self.size, corners.shape[-1]):
                state = body(state, batch, batch)
        filled = self._filling is Filling.REPEATED
        return body(state, *self.corners(rest, end, filled)) if rest < end else state

"""Where each tile lies. It is all arithmetic on sizes, and lists nothing.

Places go by the inner tile, which is what the model gets less its context. Tiles are numbered
image by image, and row by row. Numbers are NumPy arrays in an eager call, and else tensors.
"""

import bisect
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import sizes
from tf_imgops._runtime.sizes import Size


def library_of(values: Any) -> Any:
    """NumPy or TensorFlow, for the functions that they name alike."""
    return np if isinstance(values, np.ndarray) else tf


def vector_like(corners: Any, values: Sequence[Size]) -> Any:
    if isinstance(corners, np.ndarray):
        return np.array(values)
    return tf.stack([tf.cast(n, corners.dtype) for n in values])


def moved(corners: Any, shift: Sequence[Size]) -> Any:
    still = sizes.is_static(*shift) and not any(shift)
    return corners if still else corners + vector_like(corners, shift)


class Spacing(NamedTuple):
    """Of the tiles along one axis."""

    tile: int
    overlap: int | float
    margin: int
    context: int
    multiple: Size
    stride: Size

    @classmethod
    def of(
        cls, size: int, overlap: int | float, margin: int, context: int, multiple: int
    ) -> "Spacing":
        tile = size - 2 * context
        if tile < 1:
            raise ValueError(
                f"a context of {context} on each side leaves nothing of tile_size {size}"
            )
        if isinstance(overlap, int) and overlap >= tile:
            raise ValueError(f"an overlap of {overlap} pixels must be below the tile's size {tile}")
        spacing, faults = cls(tile, overlap, margin, context, multiple, 0).shrunk_by([])
        sizes.raise_certain(faults)
        return spacing

    def shrunk_by(self, factors: Sequence[Size]) -> tuple["Spacing", sizes.Faults]:
        """For results that are so many times smaller, whose pixels tiles and margins must fit."""
        multiple, margin = self.multiple, self.margin
        for factor in factors:
            multiple = _common_multiple(multiple, factor, self.tile)
            margin = sizes.maximum(margin, sizes.ceil_div(self.margin, factor) * factor)
        step = f"{sizes.known([multiple])[0] or 'the factor'} (multiple, or what fn shrinks by)"
        # Valid convolutions eat a rim that has nothing to do with the pooling step.
        off_grid = [self.tile % n != 0 for n in (factors if self.context else [multiple])]
        faults = {f"a tile of {self.tile} must be a multiple of {step}": sizes.either(*off_grid)}
        if isinstance(self.overlap, float):
            most = sizes.minimum(int(self.tile * (1 - self.overlap)), self.tile - 2 * margin)
            stride = sizes.maximum(most // multiple, 1) * multiple
        else:
            stride = self.tile - self.overlap
            message = f"an overlap of {self.overlap} pixels must be a multiple of {step}"
            faults[message] = self.overlap % multiple != 0
        overlap = sizes.known([self.tile - stride])[0]
        faults[
            f"tiles of size {self.tile} overlap by {overlap} pixels, but margin {self.margin} "
            "needs twice itself, in whole pixels of the result, or pixels would be left out"
        ] = self.tile - stride < 2 * margin
        return self._replace(multiple=multiple, stride=stride), faults


def _common_multiple(a: Size, b: Size, tile: int) -> Size:
    """The least, for numbers that divide `tile`."""
    if sizes.is_static(a, b):
        return math.lcm(a, b)
    if sizes.is_static(a) and a == 1:
        return b
    candidates = tf.range(1, tile + 1, dtype=(b if sizes.is_static(a) else a).dtype)
    fits = tf.equal(candidates % a + candidates % b, 0)
    return tf.reduce_min(tf.where(fits, candidates, candidates[-1]))


class Axis:
    """The tiles along `n` pixels."""

    def __init__(self, n: Size, spacing: Spacing) -> None:
        self.n, self.spacing = n, spacing
        self.tile, self.stride, step = spacing.tile, spacing.stride, spacing.multiple
        rest = self.tile % step if spacing.context else 0
        self.extended = sizes.ceil_div(n + step - rest, step) * step - step + rest
        room = sizes.maximum(self.extended - self.tile, 0)
        self.count = sizes.ceil_div(room, self.stride) + 1
        # A tile that is longer than its axis begins outside, so that the axis lies in its middle.
        self.front = sizes.maximum(self.tile - self.extended, 0) // (2 * step) * step
        self.last_start = room - self.front

    def start(self, index: Any) -> Any:
        least = np.minimum if isinstance(index, np.ndarray) else sizes.minimum
        return least(index * self.stride, self.last_start)

    def paddings(self) -> tuple[Size, Size]:
        """How far the model's input passes each end of the axis."""
        context = self.spacing.context
        return self.front + context, self.last_start + self.tile + context - self.n

    def reach(self, index: int, margin: int) -> range:
        """The pixels for which a tile has a weight."""
        start = self.start(index)
        stop = self.n if index == self.count - 1 else start + self.tile - margin
        return range(start + margin if index else 0, stop)

    def reaching(self, pixels: range, margin: int) -> range:
        """The tiles that have a weight for any of these pixels."""
        tiles = range(self.count)
        return range(
            bisect.bisect_right(tiles, pixels.start, key=lambda i: self.reach(i, margin).stop),
            bisect.bisect_left(tiles, pixels.stop, key=lambda i: self.reach(i, margin).start),
        )

    def starting_in(self, places: range) -> range:
        ends = places.start, places.stop
        return range(*(bisect.bisect_left(range(self.count), end, key=self.start) for end in ends))

    def under(self, tiles: range) -> range:
        """The pixels under these tiles. An axis of just those has just these tiles."""
        return range(max(self.start(tiles[0]), 0), min(self.start(tiles[-1]) + self.tile, self.n))


class Grid:
    def __init__(self, images: Size, sides: Sequence[Size], spacings: Sequence[Spacing]) -> None:
        self.images = images
        self.axes = [Axis(n, spacing) for n, spacing in zip(sides, spacings, strict=True)]
        self.per_row = sizes.product([axis.count for axis in self.axes[1:]])
        self.count = images * self.axes[0].count * self.per_row

    def corners(self, numbers: Any) -> Any:
        """A row for each tile of these numbers: its image, and its first pixel."""
        columns = []
        for axis in reversed(self.axes):
            columns.append(axis.start(numbers % axis.count))
            numbers = numbers // axis.count
        columns = [numbers, *reversed(columns)]
        if isinstance(numbers, np.ndarray):
            return np.stack(columns, -1)
        # Grappler loses the new axes of a slice like `corners[:, 1, None]` if it is of a stack.
        return tf.concat([tf.expand_dims(column, -1) for column in columns], -1)

"""Which tiles run: all of a grid's, or those that hold a true pixel of a mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.grid import Axis, Grid, library_of


def mask_faults(
    mask: Sequence[Size], is_bool: bool, batch: Sequence[Size], rank: int
) -> sizes.Faults:
    """`batch` is the first axis of x, or empty for one image."""
    if not is_bool:
        raise TypeError("mask must hold bools; compare it with a threshold, as in mask > 0")
    message = (
        f"mask must have {f'a batch of {sizes.known(batch)[0]}, ' if batch else 'no batch axis, '}"
        f"{rank} spatial axes and no channel axis, as x does, but has shape {sizes.show(mask)}"
    )
    if len(mask) != len(batch) + rank:
        raise ValueError(message)
    wrong = [n < 1 for n in mask[len(batch) :]] + [mask[0] != n for n in batch]
    return {message: sizes.either(*wrong)}


def entries(axis: Axis, tiles: Any, m: Size) -> Any:
    """For each of these tiles, the entries of a mask of length `m` that its pixels belong to."""
    xp, n, m = library_of(tiles), sizes.cast(axis.n, tf.int64), sizes.cast(m, tf.int64)
    start = axis.start(tiles)[:, None]
    start = start if xp is np else tf.cast(start, tf.int64)
    first, last = xp.maximum(start, 0), xp.minimum(start + axis.tile, n) - 1
    count = sizes.minimum(axis.tile, sizes.floor_div(axis.tile * m, n) + 2)
    steps = np.arange(count) if xp is np else tf.range(tf.cast(count, tf.int64))
    # A finer mask is read pixel by pixel, and a coarser one entry by entry.
    finer, low, high = (
        sizes.floor_div(i * m, n) for i in (xp.minimum(first + steps, last), first, last)
    )
    return xp.where(m > n, finer, xp.minimum(low + steps, high))


def holding_true(mask: Any, entries_by_axis: Sequence[Any]) -> Any:
    """A bool for each tile, shaped [images, tiles along each axis...]."""
    for axis, under in enumerate(entries_by_axis, 1):
        if isinstance(mask, np.ndarray):
            mask = np.take(mask, under, axis).any(axis + 1)
        else:
            mask = tf.reduce_any(tf.gather(mask, under, axis=axis), axis + 1)
    return mask


class Selection:
    """The tiles that run have positions from 0 up to `count`, in the grid's order."""

    def __init__(self, grid: Grid, chosen: Any, dtype: tf.DType) -> None:
        """`chosen` is what `holding_true` gives, or None for all."""
        self.grid, self.dtype, self.is_partial = grid, dtype, chosen is not None
        self.count = grid.count
        if isinstance(chosen, np.ndarray):
            self._numbers = np.flatnonzero(chosen)
            self.count = len(self._numbers)
            self._numbers = np.append(self._numbers, 0)
        elif chosen is not None:
            # Unlike tf.where, this has a shape that XLA knows.
            ones = tf.cast(tf.reshape(chosen, [-1]), dtype)
            self._before = tf.pad(tf.cumsum(ones), [[1, 0]])
            self.count, numbers = self._before[-1], self.arange(0, grid.count)
            self._numbers = tf.math.unsorted_segment_sum(
                numbers * ones, self._before[:-1], sizes.cast(grid.count + 1, tf.int32)
            )

    @classmethod
    def of(cls, grid: Grid, mask: tf.Tensor | None, dtype: tf.DType) -> "Selection":
        everything = cls(grid, None, dtype)
        if mask is None:
            return everything
        under = [
            entries(axis, everything.arange(0, axis.count), m)
            for axis, m in zip(grid.axes, sizes.of_tensor(mask)[1:], strict=True)
        ]
        return cls(
            grid, holding_true(mask.numpy() if tf.executing_eagerly() else mask, under), dtype
        )

    def arange(self, begin: Size, count: Size, name: str | None = None) -> Any:
        if tf.executing_eagerly():
            return np.arange(begin, begin + count)
        return tf.range(tf.cast(count, self.dtype), name=name) + begin

    def before(self, number: Size) -> Size:
        """How many of the tiles in front of this one run."""
        if not self.is_partial:
            return number
        if isinstance(self._numbers, np.ndarray):
            return int(np.searchsorted(self._numbers[:-1], number))
        return tf.gather(self._before, number)

    def numbers(self, positions: Any) -> Any:
        """Position `count` gives some tile too."""
        if not self.is_partial:
            return positions
        if isinstance(self._numbers, np.ndarray):
            return self._numbers[positions]
        return tf.gather(self._numbers, positions)

    def corners(self, positions: Any) -> Any:
        return self.grid.corners(self.numbers(positions))


def only(corners: Any, counts: Any) -> Any:
    """Where `counts` is false, the corner names no image, and its tile is added nowhere."""
    if counts is True:
        return corners
    xp = library_of(corners)
    return xp.where(xp.reshape(counts, [-1, 1]), corners, -xp.ones_like(corners))

"""Reads the pixels under some tiles from an array that is not in memory, box by box."""

import bisect
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_imgops._runtime import arguments


class Piece(NamedTuple):
    """A stretch of one axis that one slice can read."""

    place: range  # it may lie in the padding
    source: range
    order: np.ndarray | None = None  # which of `source` goes to each place, unless it is in order


Box = tuple[Piece, ...]


def pieces(span: range, n: int, mode: str, cuts: Sequence[int]) -> list[Piece]:
    """For these places along an axis of `n` pixels. No source passes one of the sorted `cuts`."""
    low, high = max(span.start, 0), min(span.stop, n)
    between = cuts[bisect.bisect_right(cuts, low) : bisect.bisect_left(cuts, high)]
    inside = [
        Piece(range(*ends), range(*ends)) for ends in itertools.pairwise([low, *between, high])
    ]
    if mode == "constant":
        return inside
    front, back = range(span.start, low), range(high, span.stop)
    return [*_padding(front, n, mode, cuts), *inside, *_padding(back, n, mode, cuts)]


def _padding(span: range, n: int, mode: str, cuts: Sequence[int]) -> Iterator[Piece]:
    if not span:
        return
    places = np.arange(span.start, span.stop)
    if mode in ("edge", "circular"):
        sources = places.clip(0, n - 1) if mode == "edge" else places % n
    else:
        repeat = int(mode == "symmetric")
        period = max(2 * (n - 1 + repeat), 1)
        sources = np.minimum(places % period, period - repeat - places % period)
    blocks = [bisect.bisect_right(cuts, source) for source in sources]
    breaks = np.flatnonzero((abs(np.diff(sources)) > 1) | (np.diff(blocks) != 0)) + 1
    for begin, end in itertools.pairwise([0, *breaks, len(span)]):
        run = sources[begin:end]
        yield Piece(span[begin:end], range(run.min(), run.max() + 1), run - run.min())


class View(NamedTuple):
    """How an array's axes lie."""

    batched: bool
    channels: str  # "first", "last" or "none"

    def ordered(
        self, image: Any, spatial: Sequence[Any], channels: Any = slice(None)
    ) -> tuple[Any, ...]:
        front = [image] * self.batched + [channels] * (self.channels == "first")
        return (*front, *spatial, *[channels] * (self.channels == "last"))

    def spatial(self, values: Sequence[Any]) -> Sequence[Any]:
        first = self.batched + (self.channels == "first")
        return values[first : len(values) - (self.channels == "last")]

    def channels_of(self, shape: Sequence[int]) -> int:
        return shape[-1] if self.channels == "last" else shape[self.batched]


def read(
    x: Any,
    view: View,
    image: int,
    axes: Sequence[Sequence[Piece]],
    is_needed: Callable[[Box], bool] = lambda _: True,
) -> np.ndarray:
    """A batch of one image that spans the pieces, with zeros in the boxes that are not needed."""
    batch, dtype = view._replace(batched=True), np.dtype(x.dtype).newbyteorder("=")

    def values(box: Box) -> np.ndarray:
        slices = [slice(int(piece.source.start), int(piece.source.stop)) for piece in box]
        found = arguments.unmasked("x", x[view.ordered(slice(image, image + 1), slices)])
        if found.dtype != dtype and not np.array_equal(found.astype(dtype), found, equal_nan=True):
            raise TypeError(
                f"x says that it holds {dtype}, but gives {found.dtype} values beyond that. "
                "Pass the array that it wraps, or give it its true dtype."
            )
        found = found.astype(dtype, copy=False)
        found = found if view.batched else found[None]
        for axis, piece in zip(batch.spatial(range(found.ndim)), box, strict=True):
            found = found if piece.order is None else found.take(piece.order, axis)
        return found

    if all(len(axis) == 1 for axis in axes):
        return values(tuple(axis[0] for axis in axes))
    starts = [axis[0].place.start for axis in axes]
    sides = [axis[-1].place.stop - axis[0].place.start for axis in axes]
    whole = np.zeros(batch.ordered(1, sides, view.channels_of(x.shape)), dtype)
    for box in filter(is_needed, itertools.product(*axes)):
        ends = zip(box, starts, strict=True)
        places = [slice(piece.place.start - n, piece.place.stop - n) for piece, n in ends]
        whole[batch.ordered(slice(None), places)] = values(box)
    return whole


@dataclasses.dataclass
class Blocks:
    """Stands in for a Dask or NumPy array, with those of its blocks that a task was given."""

    shape: tuple[int, ...]
    dtype: np.dtype
    starts: Sequence[Sequence[int]]  # of the blocks, along each axis
    given: Mapping[tuple[int, ...], np.ndarray]

    def holding(self, index: Sequence[slice]) -> tuple[int, ...]:
        pairs = zip(self.starts, index, strict=True)
        return tuple(bisect.bisect_right(starts, part.start or 0) - 1 for starts, part in pairs)

    def __getitem__(self, index: Sequence[slice]) -> np.ndarray:
        """For slices within one block."""
        block = self.holding(index)
        local = [
            slice(part.start - starts[i], part.stop - starts[i]) if part.stop else part
            for part, starts, i in zip(index, self.starts, block, strict=True)
        ]
        return self.given[block][tuple(local)]

"""Where tiles lie, how they are weighted, and where a model's results belong."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_imgops._runtime import arguments, layout, sizes
from tf_imgops._runtime.sizes import Size

BLENDS = ("gaussian", "constant")
# MONAI's: the bell's deviation as a part of the tile, and the least weight.
_DEVIATION, _LEAST_WEIGHT = 1 / 8, 1e-3


def parse_overlap(overlap: Any) -> tuple[int | float, ...]:
    given = arguments.plain("overlap", overlap)
    values = [
        arguments.plain("overlap", v)
        for v in (given if isinstance(given, list | tuple) else [given])
    ]
    for value in values:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise TypeError(f"overlap must be one number, or one per axis, got {overlap!r}")
        if not 0 <= value < (1 if isinstance(value, float) else arguments.MAX_ARGUMENT):
            raise ValueError(
                "overlap must be a float in [0, 1) for a share of the tile, "
                f"or an int for pixels, got {overlap!r}"
            )
    return tuple(values)


class Tiles(NamedTuple):
    """One value per spatial axis."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    margins: tuple[int, ...]

    @classmethod
    def of(
        cls, size: Sequence[int], overlaps: Sequence[int | float], margins: Sequence[int]
    ) -> "Tiles":
        strides = [
            max(int(n * (1 - overlap)), 1) if isinstance(overlap, float) else n - overlap
            for n, overlap in zip(size, overlaps, strict=True)
        ]
        pixels = [n - stride for n, stride in zip(size, strides, strict=True)]
        if min(strides) < 1:
            raise ValueError(f"an overlap of {pixels} pixels must be below tile_size {list(size)}")
        if any(overlap < 2 * margin for overlap, margin in zip(pixels, margins, strict=True)):
            raise ValueError(
                f"tiles of size {list(size)} overlap by {pixels} pixels, but margin "
                f"{list(margins)} needs twice itself, or pixels would be left out"
            )
        return cls(tuple(size), tuple(strides), tuple(margins))

    def counts(self, image: Sequence[Size]) -> list[Size]:
        return [
            (sizes.maximum(n - size, 0) + (stride - 1)) // stride + 1
            for n, size, stride in zip(image, self.size, self.strides, strict=True)
        ]

    def corners(self, numbers: tf.Tensor, image: Sequence[Size]) -> tf.Tensor:
        """A row for each tile of these numbers: its image, and its first pixel.

        A tile that is longer than its axis begins outside, so that the axis lies in its middle.
        """
        columns = []
        for n, size, stride, count in reversed(
            [*zip(image, *self[:2], self.counts(image), strict=True)]
        ):
            last = sizes.maximum(n - size, 0) - sizes.maximum(size - n, 0) // 2
            columns.append(tf.minimum(numbers % count * stride, last))
            numbers //= count
        return tf.stack([numbers, *reversed(columns)], -1)

    def placed(
        self, x: Sequence[Size], given: Sequence[Size], result: Sequence[Size], axes: layout.Layout
    ) -> sizes.Geometry:
        """The whole of which `result` is a part, that `fn` made from tiles of shape `given`."""
        problem = f"fn turned tiles of shape {sizes.show(given)} into {sizes.show(result)}"
        problem += ", which cannot be placed"
        if len(result) != len(x):
            raise ValueError(f"{problem}: it must keep the rank")
        shape, faults = (
            [x[0], *result[1:]],
            {f"{problem}: it must keep the batch": result[0] != given[0]},
        )
        for i, axis in enumerate(axes.spatial_axes("x", x)):
            size, stride, n, out = self.size[i], self.strides[i], x[axis], result[axis]
            shrink = sizes.maximum(size // sizes.maximum(out, 1), 1)
            faults[f"{problem}: it must scale axis {axis} by a whole factor"] = sizes.either(
                out < 1, sizes.both(out % size != 0, out * shrink != size)
            )
            faults[
                f"{problem}: the factor that shrinks axis {axis} must divide the stride {stride} "
                f"and that axis of x {sizes.show(x)}"
            ] = sizes.either(sizes.both(stride % shrink != 0, n > size), n % shrink != 0)
            faults[
                f"{problem}: in whole pixels of the result, margin {self.margins[i]} is more than "
                f"half the overlap of {size - stride} on axis {axis}"
            ] = 2 * self.margin_of(i, out) * size > (size - stride) * out
            shape[axis] = n * out // size
        return sizes.Geometry(shape, faults)

    def margin_of(self, axis: int, out: Size) -> Size:
        """In the pixels of a result whose tiles have size `out`."""
        return (self.margins[axis] * out + (self.size[axis] - 1)) // self.size[axis]

    def scaled(self, corners: tf.Tensor, out: Sequence[Size]) -> tf.Tensor:
        """Corners for results of size `out`. Only a tile outside is rounded: half to even."""
        if sizes.known(out) == self.size:
            return corners
        size = sizes.constant((1, *self.size), tf.int64)
        exact = corners * tf.stack([tf.cast(n, tf.int64) for n in (1, *out)])
        return (2 * exact + size - 1 + exact // size % 2) // (2 * size)

    def weights(self, blend: str, out: Sequence[Size], dtype: tf.DType) -> tf.Tensor:
        """Of a result of size `out`. A pixel has the weight of the tile's pixel at its centre."""
        line = _remembered_line if tf.executing_eagerly() else _line
        lines = [line(blend, size, n, dtype) for size, n in zip(self.size, out, strict=True)]
        weights = functools.reduce(lambda a, b: tf.expand_dims(a, -1) * b, lines)
        return tf.maximum(weights, sizes.constant((_LEAST_WEIGHT,), dtype))


def _line(blend: str, size: int, out: Size, dtype: tf.DType) -> tf.Tensor:
    """The weights along one axis."""
    n = tf.cast(out, tf.int64)
    i = tf.cast((2 * tf.range(n) + 1) * size // (2 * n), dtype)
    distance = (i - (size - 1) / 2) / (size * _DEVIATION)
    return tf.exp(-(distance**2) / 2) if blend == "gaussian" else tf.ones_like(i)


@functools.lru_cache(maxsize=8)
def _remembered_line(blend: str, size: int, out: int, dtype: tf.DType) -> tf.Tensor:
    """Its dozen eager ops take longer than all the tiles of a small image."""
    with tf.device("CPU:0"):
        return _line(blend, size, out, dtype)


def kept(
    corners: tf.Tensor, size: Sequence[Size], margins: Sequence[Size], image: Sequence[Size]
) -> tf.Tensor:
    """Whether each pixel of [G, *size] is clear of the margins."""
    clear = tf.ones_like(corners[:, 0], tf.bool)
    for axis, numbers in enumerate(zip(size, margins, image, strict=True), 1):
        length, margin, n = (tf.cast(number, tf.int64) for number in numbers)
        start, i = tf.reshape(corners[:, axis], [-1] + [1] * axis), tf.range(length)
        clear = (
            clear[..., None]
            & ((start <= 0) | (i >= margin))
            & ((start + length >= n) | (i < length - margin))
        )
    return clear


@dataclasses.dataclass
class Canvas(abc.ABC):
    """Where one result of `fn` is blended. What it has summed so far is a list of tensors."""

    shape: Sequence[Size]
    size: Sequence[Size]  # of a tile of the result
    weights: tf.Tensor
    margins: Sequence[Size]
    last: bool

    @abc.abstractmethod
    def start(self, tiles: tf.Tensor, corners: tf.Tensor) -> list[tf.Tensor]:
        """An empty sum, for tiles and corners like these."""

    @abc.abstractmethod
    def add(self, state: list[tf.Tensor], tiles: tf.Tensor, corners: tf.Tensor) -> list[tf.Tensor]:
        """In an eager call, this writes into `state`."""

    @abc.abstractmethod
    def finish(self, state: list[tf.Tensor], corners: tf.Tensor) -> tf.Tensor:
        """The blend, given the corners of all tiles."""

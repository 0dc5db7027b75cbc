"""Runs the model on one batch of tiles, and checks what it gives. It knows no canvas."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, internals, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.grid import moved
from tf_imgops._tiling.keras_state import KerasState
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.signature import Signature


class Batch(NamedTuple):
    scores: list[tf.Tensor]  # each result of the model, in float32 or wider
    losses: list[tf.Tensor]

    def added_to(self, totals: Sequence[tf.Tensor], tiles: Size) -> list[tf.Tensor]:
        """The losses count once for each tile. With none, a NaN among them does not."""
        losses = [
            tf.cast(loss, total.dtype) for total, loss in zip(totals, self.losses, strict=True)
        ]
        return [
            total + tf.math.multiply_no_nan(tf.reduce_sum(loss), tf.cast(tiles, total.dtype))
            for total, loss in zip(totals, losses, strict=True)
        ]


class Outline(NamedTuple):
    """What a trace or a first batch showed of the model's result, which all others must match."""

    structure: Any
    dtypes: list[tf.DType]
    shapes: list[list[Any]]  # of one tile

    @property
    def is_complete(self) -> bool:
        return self.structure is not None and all(None not in shape for shape in self.shapes)


class Part(NamedTuple):
    """One result of the model. A length in pixels of x becomes `length / down * up`."""

    dtype: tf.DType
    channels: Size
    size: Sequence[Size]  # of one tile
    up: Sequence[Size]
    down: Sequence[Size]

    def scaled(self, axis: int, length: Size) -> Size:
        return sizes.ceil_div(length, self.down[axis]) * self.up[axis]


class Window(NamedTuple):
    """The part of each tile that the model gets, without the padding of an axis that is short."""

    fronts: Sequence[Size]
    lengths: Sequence[Size]  # without the context
    parts: Sequence[Part]


class Step:
    def __init__(
        self,
        model: Signature,
        names: Sequence[Any] | None,
        options: Options,
        last: bool,
        origin: Sequence[int] = (),
    ) -> None:
        """`names` are the keys of a dict of inputs. Corners count from `origin`."""
        self.call, self.state, self._names, self._options = (
            model.call,
            KerasState(model.fn),
            names,
            options,
        )
        self._last, self._first_axis = last, 1 if last else 2
        self.size = options.tile_size or ()
        self._inner = [n - 2 * c for n, c in zip(self.size, options.context, strict=True)]
        shift = itertools.zip_longest(origin, (0, *options.context), fillvalue=0)
        self._shift = [start - context for start, context in shift]
        axes = [axis + self._first_axis for axis in options.flips]
        self._flips = [c for n in range(len(axes) + 1) for c in itertools.combinations(axes, n)]
        self.outline = Outline(None, [], [])
        self.window: Window | None = None
        self.kept: tuple[np.ndarray, Batch] | None = None  # a batch that has run, by its corners
        self.losses: list[tf.DType] = []
        # The checks take as long as a small op, so an eager result like the last one skips them.
        self._passed: Any = None

    def __call__(self, tiles: Sequence[tf.Tensor], corners: Any) -> Batch:
        kept, self.kept = self.kept, None
        if kept and not self.window and np.array_equal(kept[0], corners):
            return kept[1]
        if window := self.window:
            tiles, corners = (
                [self._narrowed(x, window) for x in tiles],
                moved(corners, [0, *window.fronts]),
            )
        if self._options.with_corners:
            corners = tf.cast(moved(corners, self._shift), tf.int64)
        total = self._run(tiles, corners, ())
        for axes in self._flips[1:]:
            total = tf.nest.map_structure(tf.add, total, self._run(tiles, corners, axes))
        self.losses = [loss.dtype for loss in total.losses]
        count = len(self._flips)
        return total if count == 1 else tf.nest.map_structure(lambda y: y / count, total)

    def arguments(self, tiles: Sequence[Any], corners: Any) -> list[Any]:
        """As the model takes them."""
        inputs = tiles[0] if self._names is None else dict(zip(self._names, tiles, strict=True))
        return [inputs, corners] if self._options.with_corners else [inputs]

    def learn(self, result: Any, tiles: tf.TensorShape) -> None:
        scores = _as_floats(result)
        for y in scores:
            problem = f"fn turned tiles of shape {tiles.as_list()} into {y.shape.as_list()}"
            if y.shape.rank != tiles.rank and not (y.shape.rank == 2 and tiles.rank > 3):
                raise ValueError(f"{problem}, which cannot be placed: it must keep the rank")
            if not y.shape[:1].is_compatible_with(tiles[:1]):
                raise ValueError(f"{problem}, which cannot be placed: it must keep the batch")
        structure = tf.nest.map_structure(lambda _: 0, result)
        self.outline = Outline(
            structure, [y.dtype for y in scores], [y.shape.as_list()[1:] for y in scores]
        )

    def shape(self, count: Any, size: Sequence[Any], channels: Any) -> list[Any]:
        return [count, *size, channels] if self._last else [count, channels, *size]

    def _run(self, tiles: Sequence[tf.Tensor], corners: Any, flipped: Sequence[int]) -> Batch:
        tiles = [tf.reverse(x, flipped) for x in tiles] if flipped else tiles
        result, losses = self.state.run(self.call, *self.arguments(tiles, corners))
        seen = None
        if type(result) is type(tiles[0]) is internals.EagerTensor and not flipped:
            seen = internals.signature(tiles[0]), internals.signature(result)
            if seen == self._passed:
                return Batch([result], losses)
        scores = _as_floats(result)
        if self.outline.structure is None or (
            tf.executing_eagerly() and not self.outline.is_complete
        ):
            self.learn(result, tiles[0].shape)
        if flipped:
            scores = [y if y.shape.rank == 2 else tf.reverse(y, flipped) for y in scores]
        if window := self.window:
            scores = [
                self._padded(*pair, window) for pair in zip(scores, window.parts, strict=True)
            ]
        _require_alike(scores, [[tiles[0].shape[0], *shape] for shape in self.outline.shapes])
        scores = [self._spread(_widened(y)) for y in scores]
        self._passed = seen if scores[0] is result else None
        return Batch(scores, losses)

    def _narrowed(self, tiles: tf.Tensor, window: Window) -> tf.Tensor:
        ends = zip(window.fronts, window.lengths, self._options.context, strict=True)
        places = [(front, front + n + 2 * context) for front, n, context in ends]
        own = [slice(*(sizes.cast(n, tf.int32) for n in place)) for place in places]
        return tiles[tuple(self.shape(slice(None), own, slice(None)))]

    def _padded(self, y: tf.Tensor, part: Part, window: Window) -> tf.Tensor:
        if y.shape.rank == 2:
            return y
        pairs = []
        for axis, (front, n) in enumerate(zip(window.fronts, window.lengths, strict=True)):
            before, after = (part.scaled(axis, m) for m in (front, self._inner[axis] - front - n))
            pairs.append([sizes.cast(before, tf.int32), sizes.cast(after, tf.int32)])
        y = tf.pad(y, self.shape([0, 0], pairs, [0, 0]))
        return tf.ensure_shape(y, self.shape(None, sizes.known(part.size), None))

    def _spread(self, y: tf.Tensor) -> tf.Tensor:
        """A result of [B, K] counts for every pixel of its tile."""
        if y.shape.rank != 2:
            return y
        count, channels = sizes.of_tensor(y)
        shapes = [
            self.shape(count, size, channels) for size in ([1] * len(self._inner), self._inner)
        ]
        return tf.broadcast_to(tf.reshape(y, shapes[0]), shapes[1])


def parts_of(
    outline: Outline, shapes: Sequence[Sequence[Size]], options: Options, last: bool
) -> tuple[list[Part], sizes.Faults]:
    """From the shape of each result for one tile."""
    parts, faults, tile = [], {}, options.tile_size or ()
    inners = [spacing.tile for spacing in options.spacings()]
    for shape, dtype in zip(shapes, outline.dtypes, strict=True):
        size, channels = (shape[:-1], shape[-1]) if last else (shape[1:], shape[0])
        size = size or inners  # of a classifier
        problem = f"fn turned tiles of size {list(tile)} into shape {[None, *sizes.known(shape)]}"
        problem += ", which cannot be placed"
        up, down = [], []
        for axis, (out, inner, outer) in enumerate(zip(size, inners, tile, strict=True)):
            up.append(sizes.maximum(out // inner, 1))
            down.append(sizes.maximum(inner // sizes.maximum(out, 1), 1))
            if (scale := options.scale[axis]) > 1:
                faults[f"{problem}: scale={scale} asks for {inner * scale} pixels"] = (
                    out != inner * scale
                )
            elif inner < outer:
                hint = f", and for one that enlarges, scale={outer // inner}" * (outer % inner == 0)
                faults[
                    f"{problem}: with a context it must return the inner {inner} of spatial "
                    f"axis {axis}; for a model that keeps its size, use margin{hint}"
                ] = out == outer
            faults[
                f"{problem}: it must scale the {inner} pixels of spatial axis {axis} by a "
                "whole factor; for a model that eats a rim, use context"
            ] = out * down[-1] != inner * up[-1]
        parts.append(Part(dtype, channels, size, up, down))
    return parts, faults


def _as_floats(results: Any) -> list[tf.Tensor]:
    flat = [results] if isinstance(results, tf.Tensor) else tf.nest.flatten(results)
    if not flat or any(y is None for y in flat):
        raise ValueError(
            f"fn must return a tensor, or a structure of tensors, got {results!r:.200}"
        )
    tensors = [arguments.tensor("the result of fn", y) for y in flat]
    for y in tensors:
        arguments.shape_of("the result of fn", y)
        if not arguments.is_inexact(y.dtype):
            raise TypeError(
                f"fn returned {y.dtype.name}, which cannot be blended. Return the scores, and "
                "pass finish='argmax' for labels."
            )
    return tensors


def _require_alike(results: list[tf.Tensor], wanted: list[list[int | None]]) -> None:
    found = [y.shape.as_list() for y in results]
    if found == wanted:
        return
    pairs = zip(results, wanted, strict=False)
    if len(found) != len(wanted) or not all(y.shape.is_compatible_with(s) for y, s in pairs):
        raise ValueError(f"fn must give every batch of tiles alike: shapes {wanted}, not {found}")


def _widened(y: tf.Tensor) -> tf.Tensor:
    dtype = arguments.sum_dtype(y.dtype)
    return y if dtype is y.dtype else tf.cast(y, dtype)

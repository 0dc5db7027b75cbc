"""map_tiles."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_imgops._ops.pad import api as pad
from tf_imgops._ops.pad.geometry import MODES
from tf_imgops._ops.tiles import geometry, portable
from tf_imgops._runtime import arguments, form, layout, sizes, symbolic
from tf_imgops._runtime.arguments import Floats, Ints, TensorLike
from tf_imgops._runtime.library import ops
from tf_imgops._runtime.sizes import Size


class Options(NamedTuple):
    tile_size: tuple[int, ...]
    overlap: tuple[int | float, ...]
    margin: tuple[int, ...]
    blend: str
    batch_size: int
    pad_mode: str
    verbose: bool

    @classmethod
    def parse(
        cls,
        fn: Any,
        tile_size: Any,
        overlap: Any,
        margin: Any,
        blend: Any,
        batch_size: Any,
        pad_mode: Any,
        verbose: Any,
    ) -> "Options":
        if not callable(fn):
            raise TypeError(f"the first argument must be a model or a function, got {fn!r:.200}")
        return cls(
            arguments.integers("tile_size", tile_size),
            geometry.parse_overlap(overlap),
            arguments.integers("margin", margin, low=0),
            arguments.choice("blend", blend, geometry.BLENDS),
            arguments.integers(
                "batch_size", arguments.integer("batch_size", batch_size, batch_size)
            )[0],
            arguments.choice("pad_mode", pad_mode, MODES),
            arguments.flag("verbose", verbose),
        )

    def tiles(self, per_axis: Callable[[str, tuple[Any, ...]], tuple[Any, ...]]) -> geometry.Tiles:
        return geometry.Tiles.of(*map(per_axis, self._fields[:3], self[:3]))


@symbolic.operator
def map_tiles(
    fn: Callable[[tf.Tensor], Any],
    x: TensorLike,
    tile_size: Ints,
    overlap: Floats | Ints = 0.25,
    *,
    blend: str = "gaussian",
    margin: Ints = 0,
    batch_size: int = 4,
    pad_mode: str = "constant",
    data_format: str | None = None,
    verbose: bool = False,
    name: str | None = None,
) -> Any:
    """Runs a model tile by tile over signals, images or volumes, and blends the results.

    With `margin=0` it gives the numbers of MONAI's `sliding_window_inference`.

    >>> model = keras.Sequential([keras.layers.Conv2D(5, 3, padding="same")])
    >>> tf_imgops.map_tiles(model, tf.ones([1, 300, 500, 3]), 128, margin=1).shape
    TensorShape([1, 300, 500, 5])

    Args:
        fn: A Keras model, or any function of a batch of tiles. It returns floats, or a tuple, list
            or dict of them. It may change the channels, and scale each axis by a whole factor.
        x: A batch of signals, images or volumes, or one image.
        tile_size: An int, or one per spatial axis.
        overlap: Likewise. A float is a share of the tile, and an int is pixels.
        blend: "gaussian" favours the middle of each tile; "constant" weighs all pixels alike.
        margin: So many pixels on each side of a tile are left out, except at the image's edge. A
            convolutional model that looks no further and does not pool then gives the result of a
            run without tiles, on an image no smaller than a tile.
        batch_size: The most tiles that `fn` gets at a time.
        pad_mode: How an axis shorter than the tile is padded, as `mode` of `pad_v3`.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        verbose: Shows a progress bar, in an eager call.
        name: A name for the op.

    Returns:
        What `fn` returns, for the whole of `x`.
    """
    options = Options.parse(fn, tile_size, overlap, margin, blend, batch_size, pad_mode, verbose)
    name, axes, x = arguments.op_name(name), layout.parse(data_format), arguments.tensor("x", x)
    shape = arguments.shape_of("x", x)
    tiles = options.tiles(functools.partial(axes.per_axis, shape=shape))
    one_image = axes.is_one_image(len(shape))
    results = _Job(fn, tf.expand_dims(x, 0) if one_image else x, tiles, axes, options).run()
    return tf.nest.map_structure(
        lambda y: tf.squeeze(y, 0, name) if one_image else tf.identity(y, name), results
    )


class _NativeCanvas(geometry.Canvas):
    def start(self, tiles: tf.Tensor, corners: tf.Tensor) -> list[tf.Tensor]:
        self._margins = sizes.stacked(self.margins)
        size = self.shape[:-1] if self.last else [self.shape[0], *self.shape[2:]]
        # Unlike tf.zeros, the sum of no tiles asks for huge pages.
        nothing = tf.stop_gradient(tiles[:0]), corners[:0]
        return [ops.imgops_crops_grad(*nothing, sizes.stacked(size), True, self.last)]

    def add(self, state: list[tf.Tensor], tiles: tf.Tensor, corners: tf.Tensor) -> list[tf.Tensor]:
        inputs = state[0], corners, self.weights, self._margins, tiles
        return [ops.imgops_add_crops(*inputs, self.last, in_place=tf.executing_eagerly())]

    def finish(self, state: list[tf.Tensor], corners: tf.Tensor) -> tf.Tensor:
        inputs = state[0], corners, self.weights, self._margins
        return ops.imgops_divide_by_cover(*inputs, self.last, in_place=tf.executing_eagerly())


class _Job:
    """One call of map_tiles, on a batch."""

    def __init__(
        self,
        fn: Callable[[tf.Tensor], Any],
        x: tf.Tensor,
        tiles: geometry.Tiles,
        axes: layout.Layout,
        options: Options,
    ) -> None:
        self._fn, self._x, self._tiles, self._axes, self._options = fn, x, tiles, axes, options
        self._native = form.is_native(x, tuple(x.shape))
        self._shape = sizes.of_tensor(x, tf.int64)
        self._spatial = slice(1, -1) if axes.last else slice(2, None)
        self._image = self._shape[self._spatial]

    def run(self) -> Any:
        count = sizes.product([self._shape[0], *self._tiles.counts(self._image)])
        corners = self._tiles.corners(tf.range(tf.cast(count, tf.int64)), self._image)
        steps, batch = self._batches(corners, count)
        # The first batch shows what `fn` makes, and lets it create its variables.
        sources, targets = batch(0)
        given = self._cut(sources)
        first = self._fn(given)
        structure, results = tf.nest.map_structure(lambda _: 0, first), _as_floats(first)
        dtypes, shapes = [y.dtype for y in results], [y.shape.as_list()[1:] for y in results]
        canvases = [self._canvas(given, y) for y in results]

        def add(results: list[tf.Tensor], targets: tf.Tensor, states: list[Any]) -> list[Any]:
            return [
                canvas.add(state, _widened(y), self._tiles.scaled(targets, canvas.size))
                for canvas, state, y in zip(canvases, states, results, strict=True)
            ]

        def step(number: Any, states: list[Any]) -> list[Any]:
            sources, targets = batch(number)
            results = _as_floats(self._fn(self._cut(sources)))
            _require_shapes(results, [[sources.shape[0], *shape] for shape in shapes])
            return add(results, targets, states)

        states = [c.start(_widened(y), corners) for c, y in zip(canvases, results, strict=True)]
        states = add(results, targets, states)
        del given, first, results
        states = self._after_the_first(steps, step, states)
        blends = []
        for canvas, state, dtype in zip(canvases, states, dtypes, strict=True):
            blend = canvas.finish(state, self._tiles.scaled(corners, canvas.size))
            blends.append(sizes.with_shape(tf.cast(blend, dtype), sizes.known(canvas.shape)))
        return tf.nest.pack_sequence_as(structure, blends)

    def _after_the_first(self, steps: Size, step: Callable[[Any, Any], Any], states: Any) -> Any:
        if tf.executing_eagerly():
            bar = keras.utils.Progbar(steps, unit_name="batch") if self._options.verbose else None
            for number in range(steps):
                states = step(number, states) if number else states
                if bar:
                    bar.update(number + 1)
            return states
        if sizes.is_static(steps) and steps == 1:
            return states
        limit = tf.cast(steps, tf.int32)
        return tf.while_loop(
            lambda number, _: number < limit,
            lambda number, states: (number + 1, step(number, states)),
            (1, states),
            parallel_iterations=1,
            maximum_iterations=limit,
        )[1]

    def _batches(
        self, corners: tf.Tensor, count: Size
    ) -> tuple[Size, Callable[[Any], tuple[tf.Tensor, tf.Tensor]]]:
        """Their number, and a function that gives each one's corners, to cut at and to add at."""
        most = self._options.batch_size
        steps = sizes.maximum((count + (most - 1)) // most, 1)
        if tf.executing_eagerly() and count > 0:
            parts = tf.split(corners, np.minimum(most, count - most * np.arange(steps)))
            return steps, lambda i: (parts[i], parts[i])
        # In a loop all batches have one size. The last tile fills the gaps, and is added nowhere.
        size = sizes.maximum((count + steps - 1) // steps, 1)
        numbers = tf.reshape(tf.range(tf.cast(steps * size, tf.int64)), [steps, size])
        sources = self._tiles.corners(tf.minimum(numbers, count - 1), self._image)
        nowhere = tf.concat([-tf.ones_like(sources[..., :1]), sources[..., 1:]], -1)
        targets = tf.where((numbers < count)[..., None], sources, nowhere)
        return steps, lambda i: (tf.gather(sources, i), tf.gather(targets, i))

    def _cut(self, corners: tf.Tensor) -> tf.Tensor:
        size, last, mode = self._tiles.size, self._axes.last, self._options.pad_mode
        if self._native:
            zero = sizes.constant((), self._x.dtype)
            tiles = ops.imgops_crops(self._x, corners, sizes.constant(size), zero, True, last)
        else:
            tiles = portable.cut(self._x, corners, size, last)
        if mode == "constant":
            return tiles
        # Padding the tiles, and not `x`, spares a copy of it.
        inside = [
            sizes.cast(sizes.minimum(n, side), tf.int32)
            for n, side in zip(self._image, size, strict=True)
        ]
        if sizes.known(inside) == size:
            return tiles
        centered = functools.partial(pad.pad_to, align="center", data_format=self._axes.name)
        return centered(centered(tiles, inside), size, mode=mode)

    def _canvas(self, given: tf.Tensor, y: tf.Tensor) -> geometry.Canvas:
        result = sizes.of_tensor(y, tf.int64)
        shape, faults = self._tiles.placed(
            self._shape, sizes.of_tensor(given, tf.int64), result, self._axes
        )
        with tf.control_dependencies(sizes.assertions(faults)):
            out = [n if sizes.is_static(n) else tf.identity(n) for n in result[self._spatial]]
            weights = self._tiles.weights(
                self._options.blend, out, arguments.sum_dtype(y.dtype).real_dtype
            )
        margins = [self._tiles.margin_of(axis, n) for axis, n in enumerate(out)]
        kind = _NativeCanvas if self._native else portable.Canvas
        return kind(
            shape, out, sizes.with_shape(weights, sizes.known(out)), margins, self._axes.last
        )


def _as_floats(results: Any) -> list[tf.Tensor]:
    flat = [results] if isinstance(results, tf.Tensor) else tf.nest.flatten(results)
    tensors = [arguments.tensor("the result of fn", y) for y in flat]
    for y in tensors:
        arguments.shape_of("the result of fn", y)
        if not arguments.is_inexact(y.dtype):
            raise TypeError(
                f"fn returned {y.dtype.name}, which cannot be blended. Return the scores, and "
                "take the argmax of what map_tiles gives."
            )
    return tensors


def _require_shapes(results: list[tf.Tensor], wanted: list[list[int | None]]) -> None:
    found = [y.shape.as_list() for y in results]
    if found == wanted:
        return
    pairs = zip(results, wanted, strict=False)
    if len(found) != len(wanted) or not all(y.shape.is_compatible_with(s) for y, s in pairs):
        raise ValueError(f"fn must give every batch of tiles alike: shapes {wanted}, not {found}")


def _widened(y: tf.Tensor) -> tf.Tensor:
    dtype = arguments.sum_dtype(y.dtype)
    return y if dtype is y.dtype else tf.cast(y, dtype)

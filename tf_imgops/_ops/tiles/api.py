"""map_tiles."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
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
            convolutional model that looks no further gives the result of a run without tiles.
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
        self._margins = tf.stack([sizes.cast(n, tf.int32) for n in self.margins])
        size = self.shape[:-1] if self.last else [self.shape[0], *self.shape[2:]]
        # Unlike tf.zeros, the sum of no tiles asks for huge pages.
        size = tf.stack([sizes.cast(n, tf.int32) for n in size])
        return [
            ops.imgops_crops_grad(tf.stop_gradient(tiles[:0]), corners[:0], size, True, self.last)
        ]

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
        bar = (
            keras.utils.Progbar(steps, unit_name="batch")
            if self._options.verbose and tf.executing_eagerly()
            else None
        )

        # The first batch shows what `fn` makes, and lets it create its variables.
        sources, targets = batch(0)
        given = self._cut(sources)
        first = self._fn(given)
        results = [_as_floats(y) for y in tf.nest.flatten(first)]
        structure, dtypes = tf.nest.map_structure(lambda _: 0, first), [y.dtype for y in results]
        shapes = [y.shape[1:] for y in results]
        canvases = [self._canvas(given, y) for y in results]
        states = [
            canvas.start(_widened(y), corners) for canvas, y in zip(canvases, results, strict=True)
        ]

        def add(results: list[tf.Tensor], targets: tf.Tensor, states: list[Any]) -> list[Any]:
            return [
                canvas.add(state, _widened(y), self._scaled(targets, canvas))
                for canvas, state, y in zip(canvases, states, results, strict=True)
            ]

        def step(number: Any, states: list[Any]) -> tuple[Any, list[Any]]:
            sources, targets = batch(number)
            results = [_as_floats(y) for y in tf.nest.flatten(self._fn(self._cut(sources)))]
            found, wanted = [y.shape for y in results], [[sources.shape[0], *s] for s in shapes]
            if len(found) != len(wanted) or not all(
                map(tf.TensorShape.is_compatible_with, found, wanted)
            ):
                raise ValueError(
                    f"fn must give every batch of tiles alike: shapes {wanted}, not {found}"
                )
            return number + 1, add(results, targets, states)

        states = add(results, targets, states)
        del given, first, results
        if tf.executing_eagerly():
            for number in range(1, steps):
                if bar:
                    bar.update(number)
                _, states = step(number, states)
            if bar:
                bar.update(steps)
        elif not sizes.is_static(steps) or steps > 1:
            limit = tf.cast(steps, tf.int32)
            _, states = tf.while_loop(
                lambda number, _: number < limit,
                step,
                (1, states),
                parallel_iterations=1,
                maximum_iterations=limit,
            )
        blends = [
            sizes.with_shape(
                tf.cast(canvas.finish(state, self._scaled(corners, canvas)), dtype),
                sizes.known(canvas.shape),
            )
            for canvas, state, dtype in zip(canvases, states, dtypes, strict=True)
        ]
        return tf.nest.pack_sequence_as(structure, blends)

    def _batches(
        self, corners: tf.Tensor, count: Size
    ) -> tuple[Size, Callable[[Any], tuple[tf.Tensor, tf.Tensor]]]:
        """Their number, and a function that gives each one's corners, to cut at and to add at."""
        most = self._options.batch_size
        steps = sizes.maximum((count + (most - 1)) // most, 1)
        if tf.executing_eagerly() and count > 0:
            table = corners.numpy()
            return steps, lambda i: (tf.constant(table[i * most : (i + 1) * most]),) * 2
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
        arguments.shape_of("the result of fn", y)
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
        return kind(shape, sizes.with_shape(weights, sizes.known(out)), margins, self._axes.last)

    def _scaled(self, corners: tf.Tensor, canvas: geometry.Canvas) -> tf.Tensor:
        return self._tiles.scaled(corners, sizes.of_tensor(canvas.weights))


def _as_floats(result: Any) -> tf.Tensor:
    y = arguments.tensor("the result of fn", result)
    if not arguments.is_inexact(y.dtype):
        raise TypeError(
            f"fn returned {y.dtype.name}, which cannot be blended. Return the scores, and take "
            "the argmax of what map_tiles gives."
        )
    return y


def _widened(y: tf.Tensor) -> tf.Tensor:
    dtype = arguments.sum_dtype(y.dtype)
    return y if dtype is y.dtype else tf.cast(y, dtype)

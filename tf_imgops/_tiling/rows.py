"""Blends a row of tiles at a time, and finishes each pixel once no later tile can reach it."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_imgops._runtime import arguments, converters, gpu, internals, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.bands import Bands
from tf_imgops._tiling.batches import loop, nestable
from tf_imgops._tiling.finish import Finish, Product
from tf_imgops._tiling.run import Run, State
from tf_imgops._tiling.shelf import Shelf
from tf_imgops._tiling.step import Part

# An eager call finishes about so many scores at a time, so that they stay in the cache.
_SCORES_AT_ONCE = 1 << 20


def results(run: Run, finish: Finish | None) -> Any:
    """Of the whole run, in the structure that the caller gets."""
    if finish is None:
        return run.all_at_once()
    bands = run.batches.bands
    return _RowByRow(run, finish, bands).result() if bands else finish.of_whole(run.all_at_once())


class _RowByRow:
    def __init__(self, run: Run, finish: Finish, bands: Bands) -> None:
        self._run, self._finish, self._grid, self._bands = (
            run,
            finish,
            run.batches.tiles.grid,
            bands,
        )
        sides = [axis.n for axis in self._grid.axes]
        self._canvases = run.canvases(1, [self._bands.height, *sides[1:]])
        self._sides = [
            [run.plan.parts[product.part].scaled(axis, n) for axis, n in enumerate(sides)]
            for product in finish.products
        ]

    def result(self) -> Any:
        state, results = self._eagerly() if tf.executing_eagerly() else self._in_a_graph()
        self._run.end(state)
        return tf.nest.pack_sequence_as(self._finish.structure, results)

    def _add_band(self, band: Size, state: State) -> State:
        bands, tiles = self._bands, self._run.batches.tiles
        if not (sizes.is_static(band) and band == 0):
            scroll, pairs = bands.scroll(band), zip(self._canvases, state.sums, strict=True)
            scrolled = [c.scrolled(sums, c.part.scaled(0, scroll)) for c, sums in pairs]
            if tf.executing_eagerly():
                state.sums.clear()  # so that the caller lets go of them too
            state = state._replace(sums=scrolled)
        begin, end = (tiles.before(bands.first_tile(n)) for n in (band, band + 1))
        origin = [band // bands.per_image, bands.top(band), *[0] * (len(self._grid.axes) - 1)]
        return self._run.add_tiles(state, self._canvases, begin, end, bands.most_tiles, origin)

    def _finished(self, state: State, first: Size, count: Size) -> list[tf.Tensor]:
        """These rows of the canvases."""
        return self._finish(
            [
                canvas.blend_rows(sums, *(canvas.part.scaled(0, n) for n in (first, count)))
                for canvas, sums in zip(self._canvases, state.sums, strict=True)
            ]
        )

    def _shape(self, index: int) -> list[Size]:
        product = self._finish.products[index]
        shape = product.shape(self._grid.images, self._sides[index], self._run.plan.last)
        return [sizes.cast(n, tf.int32) for n in shape]

    def _eagerly(self) -> tuple[State, list[tf.Tensor]]:
        state, bands, pieces = self._run.start(self._canvases), self._bands, []
        step = self._grid.axes[0].spacing.multiple
        scores = sum(
            c.part.scaled(0, step) * sizes.product(c.sides[1:]) * c.part.channels
            for c in self._canvases
        )
        rows = max(_SCORES_AT_ONCE // max(scores, 1), 1) * step
        for band in range(bands.count):
            state = self._add_band(band, state)
            # The gradient of each piece is a whole canvas, and a GPU would wait for the host.
            whole = gpu.in_use() or any(
                internals.may_be_differentiated(sums[0]) for sums in state.sums
            )
            (begin, end), top = bands.completes(band), bands.top(band)
            starts = range(begin, end, bands.height if whole else rows)
            pieces += [self._finished(state, i - top, min(starts.step, end - i)) for i in starts]
        state.sums.clear()
        return state, [self._joined(i, [p[i] for p in pieces]) for i in range(len(self._sides))]

    def _joined(self, index: int, pieces: Sequence[tf.Tensor]) -> tf.Tensor:
        product, images = self._finish.products[index], self._grid.images
        if not pieces:
            return tf.zeros(self._shape(index), product.dtype)
        axis = product.first_axis(self._run.plan.last)
        if axis == 1 or images == 1:
            return tf.reshape(tf.concat(pieces, axis), self._shape(index))
        each = len(pieces) // images
        return tf.concat(
            [tf.concat(pieces[i : i + each], axis) for i in range(0, len(pieces), each)], 0
        )

    def _in_a_graph(self) -> tuple[State, list[tf.Tensor]]:
        bands, dtype = self._bands, self._run.batches.tiles.dtype
        lists = [
            _RowList(
                product,
                self._run.plan.parts[product.part],
                self._shape(i),
                bands,
                self._run.plan.last,
            )
            for i, product in enumerate(self._finish.products)
        ]
        alone = sizes.is_static(bands.count) and bands.count < 2
        add_band = self._add_band if alone else nestable(self._add_band)

        def one_band(index: Size, carried: Any) -> Any:
            band = sizes.cast(index, dtype)
            state = add_band(band, carried[0])
            pieces = self._finished(state, tf.zeros([], dtype), bands.height)
            writes = zip(lists, carried[1], pieces, strict=True)
            return state, [rows.write(result, piece, band) for rows, result, piece in writes]

        start = self._run.start(self._canvases), [rows.empty() for rows in lists]
        state, results = loop(one_band, start, bands.count, bands.count)
        return state, [rows.whole(result) for rows, result in zip(lists, results, strict=True)]


class _RowList:
    """A result in a graph, on two shelves, since the items of one must be of one size.

    All bands of an image but the last put their first rows on one, as many as lie between two
    bands. The last puts the image's remaining rows on the other. Each band writes to both, and what
    does not belong there is written over by the next.
    """

    def __init__(
        self, product: Product, part: Part, shape: list[Size], bands: Bands, last: bool
    ) -> None:
        self._product, self._part, self._shape, self._bands = product, part, shape, bands
        axis = product.first_axis(last)
        self._planes, self._width = sizes.product(shape[1:axis]), sizes.product(shape[axis + 1 :])
        self._height = self._lines(bands.height)
        self._early = sizes.cast(bands.per_image - 1, tf.int32)  # bands of an image before its last
        self._last_start = self._lines(bands.start(bands.per_image - 1))
        # LiteRT and ONNX have few kernels for narrow integers.
        narrow = converters.is_converting() and not arguments.is_inexact(product.dtype)
        dtype = tf.int32 if narrow and product.dtype.size < 4 else product.dtype
        step = sizes.minimum(self._lines(bands.step), self._height)
        self._shelves = [
            Shelf(shape[0] * self._early + 1, [self._planes, step, self._width], dtype),
            Shelf(shape[0], [self._planes, shape[axis] - self._last_start, self._width], dtype),
        ]

    def _lines(self, rows_of_x: Size) -> Size:
        return sizes.cast(self._part.scaled(0, rows_of_x), tf.int32)

    def empty(self) -> list[tf.Tensor]:
        return [shelf.empty() for shelf in self._shelves]

    def write(self, lists: list[tf.Tensor], piece: tf.Tensor, band: Size) -> list[tf.Tensor]:
        """`piece` is the band's whole canvas, finished."""
        piece = tf.reshape(piece, [self._planes, self._height, self._width])
        piece = tf.cast(piece, self._shelves[0].dtype)
        image = band // self._bands.per_image
        first, written = self._lines(self._bands.start(band) - self._bands.top(band)), []
        for shelf, items, index in zip(self._shelves, lists, (band - image, image), strict=True):
            lines = tf.minimum(tf.range(shelf.shape[1]) + first, self._height - 1)
            written.append(shelf.put(items, index, tf.gather(piece, lines, axis=1)))
        return written

    def whole(self, lists: list[tf.Tensor]) -> tf.Tensor:
        early, final = (s.stacked(items) for s, items in zip(self._shelves, lists, strict=True))
        images, (planes, step, width) = self._shape[0], self._shelves[0].shape
        early = tf.reshape(early[:-1], [images, self._early, planes, step * width])
        early = tf.transpose(early, [0, 2, 1, 3])
        early = tf.reshape(early, [images, planes, self._early * step, width])
        rows = tf.concat([early[:, :, : self._last_start], final], 2)
        return tf.cast(tf.reshape(rows, self._shape), self._product.dtype)

"""Blends a row of tiles at a time, and finishes each pixel once no later tile can reach it."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_imgops._runtime import arguments, internals, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.batches import loop
from tf_imgops._tiling.finish import Finish, Product
from tf_imgops._tiling.grid import Grid
from tf_imgops._tiling.run import Run, State

# An eager call finishes about so many scores at a time, so that they stay in the cache.
_SCORES_AT_ONCE = 1 << 20


class Bands:
    """A band is one row of tiles, or as many as fit in one batch. Bands are numbered by image.

    All have a canvas of one height. It passes their tiles on both sides, except at the image's
    edge, and so leaves the same margins out as a canvas of the whole image.
    """

    def __init__(self, grid: Grid, batch_size: int) -> None:
        self._grid, self._axis = grid, grid.axes[0]
        axis = self._axis
        self._rows = sizes.clip(batch_size // grid.per_row, 1, axis.count)
        self.per_image = sizes.ceil_div(axis.count, self._rows)
        self.count, self.most_tiles = grid.images * self.per_image, self._rows * grid.per_row
        span = (self._rows - 1) * axis.stride + axis.tile + 2 * axis.spacing.multiple
        self.height = sizes.minimum(span, axis.extended)

    def of_tile(self, number: Size) -> Size:
        row = number // self._grid.per_row
        return row // self._axis.count * self.per_image + row % self._axis.count // self._rows

    def first_tile(self, band: Size) -> Size:
        row = band // self.per_image * self._axis.count + band % self.per_image * self._rows
        return row * self._grid.per_row

    def _start(self, band: Size) -> Size:
        return sizes.maximum(self._axis.start(band % self.per_image * self._rows), 0)

    def top(self, band: Size) -> Size:
        """Of its canvas."""
        above = self._start(band) - self._axis.spacing.multiple
        return sizes.clip(above, 0, self._axis.extended - self.height)

    def scroll(self, band: Size) -> Size:
        """From the canvas before. A new image keeps nothing of it."""
        further = self.top(band) - self.top(sizes.maximum(band - 1, 0))
        return sizes.select(band % self.per_image == 0, further * 0 + self.height, further)

    def completes(self, band: Size) -> tuple[Size, Size]:
        """The rows of pixels that are final after it, and not before."""
        ends_image, following = (band + 1) % self.per_image == 0, self._start(band + 1)
        return self._start(band), sizes.select(ends_image, following * 0 + self._axis.n, following)


class RowByRow:
    def __init__(self, run: Run, finish: Finish) -> None:
        self._run, self._finish, self._grid = run, finish, run.batches.tiles.grid
        self._bands = Bands(self._grid, run.batches.size)
        sides = [axis.n for axis in self._grid.axes]
        self._canvases = run.canvases(1, [self._bands.height, *sides[1:]])
        self._sides = [
            [run.parts[product.part].scaled(axis, n) for axis, n in enumerate(sides)]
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
        shape = product.shape(self._grid.images, self._sides[index], self._run.last)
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
            # The gradient of each piece is a whole canvas.
            whole = any(internals.may_be_differentiated(sums[0]) for sums in state.sums)
            (begin, end), top = bands.completes(band), bands.top(band)
            starts = range(begin, end, bands.height if whole else rows)
            pieces += [self._finished(state, i - top, min(starts.step, end - i)) for i in starts]
        state.sums.clear()
        return state, [self._joined(i, [p[i] for p in pieces]) for i in range(len(self._sides))]

    def _joined(self, index: int, pieces: Sequence[tf.Tensor]) -> tf.Tensor:
        product, images = self._finish.products[index], self._grid.images
        if not pieces:
            return tf.zeros(self._shape(index), product.dtype)
        axis = product.first_axis(self._run.last)
        if axis == 1 or images == 1:
            return tf.reshape(tf.concat(pieces, axis), self._shape(index))
        each = len(pieces) // images
        return tf.concat(
            [tf.concat(pieces[i : i + each], axis) for i in range(0, len(pieces), each)], 0
        )

    def _in_a_graph(self) -> tuple[State, list[tf.Tensor]]:
        bands, dtype = self._bands, self._run.batches.tiles.dtype
        shapes = [self._shape(index) for index in range(len(self._sides))]
        lists = [
            _RowList(product, shape, self._run.last)
            for product, shape in zip(self._finish.products, shapes, strict=True)
        ]

        # Loaded from a SavedModel, a loop right inside another gives its variables no gradient.
        plain = internals.tracing_for_xla() or internals.tracing_for_converter()
        nests = not plain and not (sizes.is_static(bands.count) and bands.count < 2)
        add_band = tf.function(self._add_band, autograph=False) if nests else self._add_band

        def one_band(index: Size, carried: Any) -> Any:
            band = sizes.cast(index, dtype)
            state, results = add_band(band, carried[0]), []
            lines = bands.top(band), *bands.completes(band)
            pieces = self._finished(state, tf.zeros([], dtype), bands.height)
            for rows, result, piece in zip(lists, carried[1], pieces, strict=True):
                scaled = [self._run.parts[rows.product.part].scaled(0, n) for n in lines]
                results.append(rows.write(result, piece, band // bands.per_image, *scaled))
            return state, results

        start = self._run.start(self._canvases), [rows.empty() for rows in lists]
        state, results = loop(one_band, start, bands.count, bands.count)
        return state, [rows.whole(result) for rows, result in zip(lists, results, strict=True)]


class _RowList:
    """A result in a graph, as a list of rows that a scatter writes in place."""

    def __init__(self, product: Product, shape: list[Size], last: bool) -> None:
        self.product, self._shape, axis = product, shape, product.first_axis(last)
        self._planes, self._height = sizes.product(shape[1:axis]), shape[axis]
        self._axis, self._width = axis, sizes.product(shape[axis + 1 :])
        # LiteRT and ONNX scatter few dtypes.
        narrow = internals.tracing_for_converter() and not arguments.is_inexact(product.dtype)
        self._dtype = tf.int32 if narrow and product.dtype.size < 4 else product.dtype

    def empty(self) -> tf.Tensor:
        return tf.zeros([self._shape[0] * self._planes * self._height, self._width], self._dtype)

    def write(self, rows: tf.Tensor, piece: tf.Tensor, *numbers: Size) -> tf.Tensor:
        """`numbers` are the image, the piece's first row, and the rows in it that are final."""
        image, top, begin, end = (sizes.cast(n, tf.int32) for n in numbers)
        count = sizes.of_tensor(piece)[self._axis]
        piece = tf.cast(tf.reshape(piece, [self._planes, count, self._width]), self._dtype)
        lines = tf.range(count) + top
        planes = tf.expand_dims(tf.range(self._planes) + image * self._planes, -1)
        if arguments.is_inexact(self._dtype):  # an update's gradient would copy the result
            final = tf.expand_dims((lines >= begin) & (lines < end), -1)
            places = planes * self._height + tf.minimum(lines, self._height - 1)
            terms = tf.where(final, piece, tf.zeros([], piece.dtype))
            return tf.tensor_scatter_nd_add(rows, tf.expand_dims(places, -1), terms)
        # A later band writes over what is not final. Past the image, the last row is repeated.
        lines = tf.minimum(lines, self._height - 1)
        places, piece = planes * self._height + lines, tf.gather(piece, lines - top, axis=1)
        return tf.tensor_scatter_nd_update(rows, tf.expand_dims(places, -1), piece)

    def whole(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.reshape(rows, self._shape), self.product.dtype)

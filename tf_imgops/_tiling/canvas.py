"""Where one result of the model is blended: a whole batch, a row of tiles, or a chunk."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._ops.blend import api as blend
from tf_imgops._runtime import arguments, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.grid import vector_like
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.step import Part

# MONAI's: the bell's deviation as a part of the tile, and the least weight.
_DEVIATION, _LEAST_WEIGHT = 1 / 8, 1e-3
# The weighted sum, and perhaps the sum of the weights, which is called the cover.
Sums = list[tf.Tensor]


class Canvas:
    """A tile's margin counts on a side that touches the canvas's edge, as at an image's edge."""

    def __init__(
        self,
        part: Part,
        images: Size,
        sides: Sequence[Size],
        options: Options,
        native: bool,
        last: bool,
    ) -> None:
        """`sides`, like all corners here, are in pixels of x."""
        self.part, self._dtype = part, arguments.sum_dtype(part.dtype)
        self.region = images, sides
        self.sides = [part.scaled(axis, n) for axis, n in enumerate(sides)]
        self._margins = [part.scaled(axis, n) for axis, n in enumerate(options.margin)]
        self._weights = _weights(options, part.size, self._dtype.real_dtype)
        self._fill = fill_value(options, part, last)
        # A kernel can find the cover from the corners, once every tile is in.
        keeps_cover = not native or options.finish is not None or self._fill.any()
        self._sheets = [
            blend.sheet(native, images, self.sides, channels, last)
            for channels in [part.channels, 1][: 1 + keeps_cover]
        ]
        factors = *part.up, *part.down
        self._keeps_scale = sizes.is_static(*factors) and max(factors) == 1
        self._ones = functools.lru_cache(1)(self._make_ones)

    def empty(self) -> Sums:
        dtypes = self._dtype, self._dtype.real_dtype
        return [sheet.zeros(dtype) for sheet, dtype in zip(self._sheets, dtypes, strict=False)]

    def add(self, sums: Sums, scores: tf.Tensor, corners: Any) -> Sums:
        """An eager call writes into `sums`."""
        how, terms = (self._scaled(corners), self._weights, self._margins), [scores]
        if len(sums) > 1:
            ones = self._ones if tf.executing_eagerly() else self._make_ones
            terms.append(
                ones(len(corners) if tf.executing_eagerly() else sizes.of_tensor(corners)[0])
            )
        return [
            s.add(total, y, *how) for s, total, y in zip(self._sheets, sums, terms, strict=True)
        ]

    def blend(self, sums: Sums, all_corners: Callable[[], Any]) -> tf.Tensor:
        sheet = self._sheets[0]
        if isinstance(sheet, blend.NativeSheet) and len(sums) == 1:
            corners = self._scaled(all_corners())
            y = tf.cast(
                sheet.divide(sums[0], corners, self._weights, self._margins), self.part.dtype
            )
        else:
            y = self._divided(*(s.unpack(t) for s, t in zip(self._sheets, sums, strict=True)))
        return sizes.with_shape(y, sizes.known(sheet.shape(sheet.images, self.sides)))

    def blend_rows(self, sums: Sums, first: Size, count: Size) -> tf.Tensor:
        """Of a canvas of one image. These rows, and those of `scrolled`, are the result's."""
        return self._divided(*self._rows(sums, first, count))

    def scrolled(self, sums: Sums, rows: Size) -> Sums:
        """The sums of a region that begins so many rows further on."""
        cut = self._rows(sums, rows, self.sides[0])
        return [sheet.pack(values) for sheet, values in zip(self._sheets, cut, strict=True)]

    def _rows(self, sums: Sums, first: Size, count: Size) -> Sums:
        corner = [0, first, *[0] * (len(self.sides) - 1)]
        corners = np.array([corner]) if tf.executing_eagerly() else tf.stack([tf.stack(corner)])
        size = [count, *self.sides[1:]]
        return [s.cut(total, corners, size) for s, total in zip(self._sheets, sums, strict=True)]

    def _divided(self, total: tf.Tensor, cover: tf.Tensor) -> tf.Tensor:
        cover = tf.stop_gradient(cover)
        covered = cover > 0
        y = tf.cast(total / tf.cast(tf.where(covered, cover, 1), total.dtype), self.part.dtype)
        return tf.where(covered, y, self._fill) if self._fill.any() else y

    def _make_ones(self, count: Size) -> tf.Tensor:
        shape = [sizes.cast(n, tf.int32) for n in self._sheets[1].shape(count, self.part.size)]
        return tf.ones(shape, self._weights.dtype)

    def _scaled(self, corners: Any) -> Any:
        if self._keeps_scale:
            return corners
        up, down = (1, *self.part.up), (1, *self.part.down)
        return corners // vector_like(corners, down) * vector_like(corners, up)


def fill_value(options: Options, part: Part, last: bool) -> np.ndarray:
    """The scores of a pixel that no tile reaches. They broadcast against a batch."""
    given = -np.inf if options.label else options.fill_value
    if not isinstance(given, tuple):
        return np.asarray(arguments.fill_value("fill_value", given, part.dtype))
    if sizes.known([part.channels])[0] != len(given):
        raise ValueError(
            f"fill_value has {len(given)} scores, but fn gives {sizes.known([part.channels])[0]} "
            "channels; pass one score, or one per channel"
        )
    scores = np.array([arguments.fill_value("fill_value", n, part.dtype) for n in given])
    return scores if last else scores.reshape(-1, *[1] * len(part.size))


def _weights(options: Options, size: Sequence[Size], dtype: tf.DType) -> tf.Tensor:
    """Of a result of this size. A pixel has the weight of the tile's pixel at its centre."""
    tile = [spacing.tile for spacing in options.spacings()]
    if isinstance(options.blend, str):
        lines = [_line(options.blend, n) for n in tile]
        lines = [_resampled(line, 0, out, dtype) for line, out in zip(lines, size, strict=True)]
        product = functools.reduce(lambda a, b: tf.expand_dims(a, -1) * b, lines)
        weights = tf.maximum(product, sizes.constant((_LEAST_WEIGHT,), dtype))
    else:
        weights = options.blend
        for axis, out in enumerate(size):
            weights = _resampled(weights, axis, out, dtype)
    return sizes.with_shape(weights, sizes.known(size))


def _line(blend: str, n: int) -> np.ndarray:
    distance = (np.arange(n) - (n - 1) / 2) / (n * _DEVIATION)
    return np.exp(-(distance**2) / 2) if blend == "gaussian" else np.ones(n)


def _resampled(weights: Any, axis: int, out: Size, dtype: tf.DType) -> tf.Tensor:
    n = weights.shape[axis]
    weights = tf.constant(weights, dtype) if isinstance(weights, np.ndarray) else weights
    if sizes.is_static(out) and out == n:
        return weights
    # One of the two ratios is 1.
    out = sizes.cast(out, tf.int32)
    up, down = sizes.maximum(out // n, 1), sizes.maximum(n // sizes.maximum(out, 1), 1)
    return tf.gather(weights, tf.range(out) // up * down + down // 2, axis=axis)

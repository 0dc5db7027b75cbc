"""The steps of map_tiles in stock ops: a gather for the tiles, and a scatter for their sum."""

from collections.abc import Sequence

import tensorflow as tf

from tf_imgops._ops.crops import portable as crops
from tf_imgops._ops.tiles import geometry
from tf_imgops._runtime import internals, sizes, stock
from tf_imgops._runtime.sizes import Size


def cut(x: tf.Tensor, corners: tf.Tensor, size: Sequence[Size], last: bool) -> tf.Tensor:
    shape, count = sizes.of_tensor(x), sizes.of_tensor(corners)[0]
    tiles = [count, *size, shape[-1]] if last else [count, shape[1], *size]
    with stock.guarded(sizes.Geometry([sizes.cast(n, tf.int64) for n in tiles], {}), x):
        return tf.reshape(crops.indexed_crops(x, size, corners, None, last), tiles)


class Canvas(geometry.Canvas):
    """Its state is the weighted sum, and the sum of the weights, each as a list of pixels."""

    def _one_channel(self) -> list[Size]:
        shape = [sizes.cast(n, tf.int32) for n in self.shape]
        return [*shape[:-1], 1] if self.last else [shape[0], 1, *shape[2:]]

    def start(self, tiles: tf.Tensor, corners: tf.Tensor) -> list[tf.Tensor]:
        with stock.guarded(sizes.Geometry(self.shape, {}), tiles) as shape:
            ends = [(shape, tiles.dtype), (self._one_channel(), self.weights.dtype)]
            lists = [
                ([sizes.product(s[:-1]), s[-1]] if self.last else [sizes.product(s), 1], d)
                for s, d in ends
            ]
            # An empty result needs one value for the scatter to write.
            return [
                tf.zeros([sizes.maximum(n, 1), sizes.maximum(channels, 1)], dtype)
                for (n, channels), dtype in lists
            ]

    def add(self, state: list[tf.Tensor], tiles: tf.Tensor, corners: tf.Tensor) -> list[tf.Tensor]:
        shape, size = [sizes.cast(n, tf.int32) for n in self.shape], sizes.of_tensor(self.weights)
        kept = geometry.kept(corners, size, self.margins, shape[1:-1] if self.last else shape[2:])
        weights = self.weights[..., None]
        values = tf.expand_dims(tiles, 1 if self.last else -1) * tf.cast(weights, tiles.dtype)
        sums = []
        for total, image, terms in zip(
            state, (shape, self._one_channel()), (values, weights), strict=True
        ):
            pixels, inside = crops.locate(image, size, corners, self.last)
            terms = tf.where(inside & kept[:, None, ..., None], terms, tf.zeros([], terms.dtype))
            rows = tf.reshape(pixels, [-1])
            terms = tf.reshape(terms, [sizes.of_tensor(rows)[0], image[-1] if self.last else 1])
            terms = stock.shifted(terms, 1, 0, sizes.of_tensor(total)[1])
            sums.append(internals.add_to_own_rows(total, rows, terms))
        return sums

    def finish(self, state: list[tf.Tensor], corners: tf.Tensor) -> tf.Tensor:
        shapes = [sizes.cast(n, tf.int32) for n in self.shape], self._one_channel()
        total, cover = (
            tf.reshape(stock.take(tf.reshape(pixels, [-1]), 0, 0, sizes.product(shape)), shape)
            for pixels, shape in zip(state, shapes, strict=True)
        )
        return total / tf.cast(cover, total.dtype)

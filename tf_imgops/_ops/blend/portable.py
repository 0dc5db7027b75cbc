"""A sheet in stock ops: a list of pixels, with a gather to cut and a scatter to add."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_imgops._ops.blend import geometry
from tf_imgops._ops.crops import portable as crops
from tf_imgops._runtime import converters, gpu, internals, sizes, stock
from tf_imgops._runtime.sizes import Size

# The first in which a scatter can add. With an earlier one, tf2onnx writes a broken file.
_OPSET = 16


class Sheet(geometry.Sheet):
    """An empty one still holds one value, for the gather to read and the scatter to write."""

    @property
    def _whole(self) -> list[Size]:
        return [sizes.cast(n, tf.int32) for n in self.shape(self.images, self.sides)]

    def _rule(self, count: Size, sides: Sequence[Size]) -> sizes.Geometry:
        return sizes.Geometry([sizes.cast(n, tf.int64) for n in self.shape(count, sides)], {})

    def zeros(self, dtype: tf.DType) -> tf.Tensor:
        with stock.guarded(self._rule(self.images, self.sides), tf.zeros([])) as shape:
            return tf.zeros(
                [sizes.maximum(n, 1) for n in crops.list_shape(shape, self.last)], dtype
            )

    def pack(self, x: tf.Tensor) -> tf.Tensor:
        with stock.guarded(sizes.Geometry([], {}), x):
            packed = tf.reshape(stock.movable(x), crops.list_shape(self._whole, self.last))
        for axis, n in enumerate(sizes.of_tensor(packed)):
            packed = stock.shifted(packed, axis, 0, sizes.maximum(n, 1))
        return tf.reshape(packed, sizes.of_tensor(packed))  # so that LiteRT sees its width

    def unpack(self, packed: tf.Tensor) -> tf.Tensor:
        values = stock.take(tf.reshape(packed, [-1]), 0, 0, sizes.product(self._whole))
        return tf.reshape(values, self._whole)

    def cut(
        self, packed: tf.Tensor, corners: Any, size: Sequence[Size], constant: Any = None
    ) -> tf.Tensor:
        corners = tf.convert_to_tensor(corners)
        with stock.guarded(self._rule(sizes.of_tensor(corners)[0], size), tf.zeros([])) as shape:
            size = shape[1:-1] if self.last else shape[2:]
            pixels, inside = crops.locate(self._whole, size, corners, self.last)
            value = (
                tf.zeros([], packed.dtype) if constant is None else tf.cast(constant, packed.dtype)
            )
            tiles = tf.where(inside, stock.gather(packed, 0, pixels), value)
            if self.last and not (sizes.is_static(shape[-1]) and shape[-1]):
                tiles = stock.take(tiles, len(shape), 0, shape[-1])
            return tf.reshape(tiles, shape)

    def add(
        self,
        packed: tf.Tensor,
        tiles: tf.Tensor,
        corners: Any,
        weights: tf.Tensor,
        margins: Sequence[Size],
        own: bool = True,
    ) -> tf.Tensor:
        if 0 < converters.target().opset < _OPSET:
            raise ValueError(
                f"map_tiles needs ONNX opset {_OPSET} or later. Pass opset_version={_OPSET}."
            )
        corners, size = tf.convert_to_tensor(corners), sizes.of_tensor(weights)
        pixels, counts = crops.locate(self._whole, size, corners, self.last)
        if not sizes.is_static(*margins) or any(margins):
            kept = geometry.kept(corners, size, margins, self.sides)
            counts &= tf.expand_dims(tf.expand_dims(kept, 1), -1)
        terms = tf.expand_dims(tiles, 1 if self.last else -1)
        terms *= tf.cast(tf.expand_dims(weights, -1), tiles.dtype)
        terms = tf.where(counts, terms, tf.zeros([], terms.dtype))
        rows, width = tf.reshape(pixels, [-1]), crops.list_shape(self._whole, self.last)[1]
        terms = tf.reshape(terms, [sizes.of_tensor(rows)[0], width])
        terms = stock.shifted(terms, 1, 0, sizes.maximum(width, 1))
        if own and tf.executing_eagerly() and not gpu.in_use():
            return internals.add_to_own_rows(packed, rows, terms)
        return tf.tensor_scatter_nd_add(packed, tf.expand_dims(rows, -1), terms)

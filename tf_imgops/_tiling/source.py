"""Cuts the batches of tiles from the inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._ops.blend import api as blend
from tf_imgops._ops.blend.geometry import Sheet
from tf_imgops._ops.pad import api as pad
from tf_imgops._runtime import arguments, converters, internals, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.grid import Grid, moved
from tf_imgops._tiling.options import Options


class Source:
    """One input, ready for a grid. Its `values` are handed on from batch to batch."""

    def __init__(
        self, x: tf.Tensor, fronts: Sequence[Size], options: Options, native: bool, last: bool
    ) -> None:
        """`x` holds `fronts` pixels of padding before the image. The constant lies around it."""
        images, *rest = sizes.of_tensor(x)
        sides, channels = (rest[:-1], rest[-1]) if last else (rest[1:], rest[0])
        self._sheet = blend.sheet(native, images, sides, channels, last)
        self._size, self._dtype = options.tile_size or (), x.dtype
        self._constant = None
        # Its gradient is a sum over the tiles, which half precision would round at every one.
        if internals.may_be_differentiated(x) and not converters.is_converting():
            x = tf.cast(x, arguments.sum_dtype(x.dtype))
        if options.constant_value is not None:
            constant = arguments.fill_value("constant_value", options.constant_value, self._dtype)
            self._constant = np.asarray(constant, x.dtype.as_numpy_dtype)
        self._shift = [0, *(a - b for a, b in zip(fronts, options.context, strict=True))]
        self._own_gradient: tf.Tensor | None = None
        self.values = self._sheet.pack(x)

    @classmethod
    def padded(
        cls, x: tf.Tensor, grid: Grid, options: Options, native: bool, last: bool
    ) -> "Source":
        pairs = [
            (0, 0) if mode == "constant" else axis.paddings()
            for axis, mode in zip(grid.axes, options.pad_mode, strict=True)
        ]
        widths = [sizes.cast(n, tf.int32) for pair in reversed(pairs) for n in pair]
        if not sizes.is_static(*widths) or any(widths):
            modes, data_format = options.pad_mode[::-1], "NWC" if last else "NCW"
            x = pad.pad_v3(x, widths, mode=modes, strict=False, data_format=data_format)
        return cls(x, [before for before, _ in pairs], options, native, last)

    def cut(self, values: tf.Tensor, corners: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """The values to hand on, and the tiles with their context."""
        values, tiles = self._cut(values, moved(corners, self._shift))
        return values, tiles if tiles.dtype is self._dtype else tf.cast(tiles, self._dtype)

    def _cut(self, values: tf.Tensor, corners: Any) -> tuple[tf.Tensor, tf.Tensor]:
        if not arguments.is_inexact(values.dtype) or not internals.may_be_differentiated(values):
            return values, self._sheet.cut(values, corners, self._size, self._constant)
        if tf.executing_eagerly() or internals.tracing_for_xla():
            return self._cut_and_hand_on(self._sheet, values, corners)

        # In a loaded loop, a custom gradient finds only the tensors of a function of its own.
        @tf.function(autograph=False)
        def cut_tiles(values: tf.Tensor) -> list[tf.Tensor]:
            own = tf.nest.map_structure(sizes.copied, vars(self._sheet))
            _, tiles = self._cut_and_hand_on(type(self._sheet)(**own), values, tf.identity(corners))
            # The op of a custom gradient also gives its input back. Left unused in here, that
            # would be kept for every batch, only to make zeros like it.
            return list(tiles.op.outputs)

        values, tiles, _ = cut_tiles(values)
        return values, tiles

    def _cut_and_hand_on(
        self, sheet: Sheet, values: tf.Tensor, corners: Any
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """A plain crop's gradient is a whole image, for each batch. Handed on like this, the values
        have one gradient, which every batch adds its tiles to."""

        def gradient(total: tf.Tensor, tiles: tf.Tensor) -> tf.Tensor:
            own = total is self._own_gradient  # a tape shares its zeros
            total, tiles = tf.convert_to_tensor(total), tf.convert_to_tensor(tiles)
            total = sheet.add_plainly(total, tiles, corners, self._size, own)
            self._own_gradient = total if tf.executing_eagerly() else None
            return total

        @tf.custom_gradient
        def cut(values: tf.Tensor) -> Any:
            return (values, sheet.cut(values, corners, self._size, self._constant)), gradient

        return cut(values)

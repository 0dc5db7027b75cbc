"""im2col and fold in stock ops, one axis at a time.

Taps that lie within one stride of each other are one reshape of the shifted image, so the graph
grows with kernel / stride and never with the image. A convolution would be shorter, but would
spread NaN and round integers.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf

from tf_imgops import _arguments
from tf_imgops._portable import common
from tf_imgops._portable.common import Size
from tf_imgops._windows import Windows


class _Axis(NamedTuple):
    size: Size
    count: Size
    before: Size
    step: Size  # the stride, but no longer than the padded image
    taps: int
    stride: int
    dilation: int

    def groups(self) -> Iterator[tuple[int, int, Size]]:
        """The first tap, number of taps and image position of each group of adjacent taps."""
        width = self.stride if self.dilation == 1 else 1
        for tap in range(0, self.taps, width):
            yield tap, min(width, self.taps - tap), tap * self.dilation - self.before


def _axes(windows: Windows, size: list[Size]) -> list[_Axis]:
    axes = []
    for i, n in enumerate(size):
        count, stride, span = windows.count_along(i, n), windows.strides[i], windows.span(i)
        covered = (count - 1) * stride + span
        before = common.maximum(covered - n, 0) // 2 if windows.same else windows.pads[2 * i]
        step = stride if stride <= span else common.minimum(stride, covered)
        axes.append(_Axis(n, count, before, step, windows.ksizes[i], stride, windows.dilations[i]))
    return axes


def _no_window(axes: list[_Axis]) -> dict[str, Size]:
    return {f"no window fits on spatial axis {i}": axis.count < 1 for i, axis in enumerate(axes)}


def _interleaved(axes: list[_Axis]) -> list[Size]:
    return [n for axis in axes for n in (axis.count, axis.taps)]


def _column_order(rank: int, channels_last: bool) -> list[int]:
    """The permutation from [planes, count, taps, count, taps, ..., channels] to columns."""
    counts, taps = list(range(1, 2 * rank, 2)), list(range(2, 2 * rank + 1, 2))
    return [0, *counts, *taps, 2 * rank + 1] if channels_last else [0, *taps, *counts]


def im2col(x: tf.Tensor, windows: Windows) -> tf.Tensor:
    shape, last = common.dims(x), windows.channels_last
    axes = _axes(windows, shape[windows.spatial_axes])
    planes, pixel = (shape[0], shape[-1:]) if last else (shape[0] * shape[1], [])
    taps, count = math.prod(windows.ksizes), common.product([axis.count for axis in axes])

    def move(y: tf.Tensor) -> tf.Tensor:
        inner = common.product(pixel)
        for i, axis in reversed(list(enumerate(axes))):
            outer = common.product([planes, *(earlier.size for earlier in axes[:i])])
            y = tf.reshape(y, [outer, axis.size, inner])
            parts = []
            for _, width, start in axis.groups():
                part = common.shifted(y, 1, -start, axis.count * axis.step)
                part = tf.reshape(part, [outer, axis.count, axis.step, inner])
                parts.append(common.take(part, 2, 0, width))
            y = tf.concat(parts, 2)
            inner = inner * axis.count * axis.taps
        y = tf.reshape(y, [planes, *_interleaved(axes), *pixel])
        y = tf.transpose(y, _column_order(len(axes), last))
        return tf.reshape(y, [planes, count, taps, *pixel] if last else [*shape[:2], taps, count])

    return common.moved(move, common.checked(x, _no_window(axes)))


def split_taps(columns: tf.Tensor, windows: Windows) -> tf.Tensor:
    """Columns of rank 3 or 4, as rank 4."""
    if columns.shape.rank == 4:
        return columns
    taps, (batch, a, b) = math.prod(windows.ksizes), common.dims(columns)
    merged = b if windows.channels_last else a
    columns = common.checked(
        columns, {"the kernel's taps must divide each column": merged % taps != 0}
    )
    split = [batch, a, taps, b // taps] if windows.channels_last else [batch, a // taps, taps, b]
    return tf.reshape(columns, split)


def _overlap_add(columns: tf.Tensor, axes: list[_Axis], last: bool) -> tf.Tensor:
    shape = common.dims(columns)
    planes, pixel = (shape[0], shape[-1:]) if last else (shape[0] * shape[1], [])
    order = _column_order(len(axes), last)
    interleaved = [planes, *_interleaved(axes), *pixel]
    y = tf.reshape(columns, [interleaved[i] for i in order])
    y = tf.transpose(y, [order.index(i) for i in range(len(order))])
    outer = planes
    for i, axis in enumerate(axes):
        inner = common.product([*_interleaved(axes[i + 1 :]), *pixel])
        y = tf.reshape(y, [outer, axis.count, axis.taps, inner])
        total = None
        for tap, width, start in axis.groups():
            part = common.shifted(common.take(y, 2, tap, tap + width), 2, 0, axis.step)
            part = tf.reshape(part, [outer, axis.count * axis.step, inner])
            part = common.shifted(part, 1, start, axis.size)
            total = part if total is None else total + part
        y, outer = total, outer * axis.size
    size = [axis.size for axis in axes]
    return tf.reshape(y, [planes, *size, *pixel] if last else [*shape[:2], *size])


def fold(
    columns: tf.Tensor,
    size: _arguments.Integers,
    windows: Windows,
    weights: tf.Tensor | None,
    mean: bool,
) -> tf.Tensor:
    last, taps = windows.channels_last, math.prod(windows.ksizes)
    axes = _axes(windows, common.unpack("output_size", size, len(windows.ksizes)))
    count = common.product([axis.count for axis in axes])
    columns = split_taps(columns, windows)
    shape = common.dims(columns)
    faults = {f"output_size[{i}] must be positive": axis.size < 1 for i, axis in enumerate(axes)}
    faults["input must hold as many windows as fit into output_size"] = (
        shape[1 if last else 3] != count
    )
    faults["input must hold as many taps as the kernel"] = shape[2] != taps
    wide = common.sum_dtype(columns.dtype)
    values = tf.cast(common.checked(columns, faults | _no_window(axes)), wide)

    factors = tf.ones([1, 1], wide.real_dtype)
    if weights is not None:
        factors = tf.reshape(tf.ensure_shape(weights, windows.ksizes), [taps, 1])
        values *= tf.cast(factors, wide)
    y = _overlap_add(values, axes, last)
    if mean:
        cover = _overlap_add(tf.broadcast_to(factors, windows.one_plane(count)), axes, last)
        covered = tf.not_equal(cover, 0)
        y = tf.where(covered, y / tf.cast(tf.where(covered, cover, 1), wide), 0)
    return tf.cast(y, columns.dtype)

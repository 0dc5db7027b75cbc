"""pad_v3 in stock ops: slices where the sizes are static, and otherwise a gather per axis."""

from typing import Any

import tensorflow as tf

from tf_imgops import _arguments, _pad_geometry
from tf_imgops._pad_geometry import Options
from tf_imgops._portable import common
from tf_imgops._portable.common import Size


def pad(x: tf.Tensor, widths: _arguments.Integers, constant: Any, options: Options) -> tf.Tensor:
    shape = common.dims(x)
    steps = list(zip(options.axes(len(shape)), _pairs(widths, options, len(shape)), strict=False))
    faults = {}
    for number, (axis, pair) in enumerate(steps):
        found = _pad_geometry.faults(shape[axis], *pair, options.mode(number), options.strict)
        faults |= {f"the paddings of axis {axis} {fault}": value for fault, value in found.items()}
    x = common.checked(x, faults)

    def move(y: tf.Tensor, constant: Any = constant) -> tf.Tensor:
        if constant is not None and not tf.is_tensor(constant):
            constant = constant.astype(y.dtype.as_numpy_dtype)
        for number, (axis, (before, after)) in enumerate(steps):
            y = _pad_axis(y, axis, shape[axis], before, after, options.mode(number), constant)
        return y

    return common.moved(move, *([x, constant] if tf.is_tensor(constant) else [x]))


def _pairs(widths: _arguments.Integers, options: Options, rank: int) -> list[tuple[Size, Size]]:
    count = 2 * len(options.modes) if widths.known is None else len(widths.known)
    if widths.known is None and len(options.modes) == 1:
        # The number of pairs is unknown, so the missing ones become (0, 0).
        most, given = options.most_pairs(rank), tf.size(widths.tensor)
        wrong = (given % 2 != 0) | (given < 2 * options.fewest_pairs(rank)) | (given > 2 * most)
        vector = common.checked(widths.tensor, {"paddings has a wrong number of values": wrong})
        halves = tf.reshape(vector, [1 if options.contiguous else 2, -1])
        halves = common.shifted(halves, 1, 0, 2 * most if options.contiguous else most)
        widths, count = _arguments.Integers(None, tf.reshape(halves, [-1])), 2 * most
    return options.pairs(common.unpack("paddings", widths, count))


def _pad_axis(
    x: tf.Tensor, axis: int, n: Size, before: Size, after: Size, mode: str, constant: Any
) -> tf.Tensor:
    length = before + n + after
    only_crops = common.is_static(before, after) and before <= 0 and after <= 0
    if mode == "constant" or only_crops:
        return common.shifted(x, axis, before, length, constant)
    if common.is_static(n, before, after) and 0 <= min(before, after) <= max(before, after) < n:
        first, last = (_border(x, axis, n, mode, *side) for side in [(before, True), (after, False)])
        return tf.concat([*first, x, *last], axis)

    i = common.arange(length) - before
    if mode == "edge":
        sources = tf.maximum(tf.minimum(i, n - 1), 0)
    elif mode == "circular":
        start = common.maximum(-before, 0)
        sources = start + (i - start) % common.maximum(n - start + common.minimum(after, 0), 1)
    else:
        repeat = int(mode == "symmetric")
        period = common.maximum(2 * (n - 1 + repeat), 1)
        sources = tf.minimum(i % period, period - repeat - i % period)
    return common.gather(x, axis, sources)


def _border(x: tf.Tensor, axis: int, n: int, mode: str, width: int, first: bool) -> list[tf.Tensor]:
    if width == 0:
        return []
    if mode == "edge":
        edge = common.take(x, axis, 0, 1) if first else common.take(x, axis, n - 1, n)
        return [edge] * width
    if mode == "circular":
        return [common.take(x, axis, n - width, n) if first else common.take(x, axis, 0, width)]
    begin = int(mode == "reflect") if first else n - width - int(mode == "reflect")
    return [tf.reverse(common.take(x, axis, begin, begin + width), [axis])]

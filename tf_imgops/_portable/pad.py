"""pad_v3 in stock ops: slices where the sizes are static, and otherwise a gather per axis."""

import functools
from typing import Any

import tensorflow as tf

from tf_imgops import _arguments, _native, _pad_geometry
from tf_imgops._pad_geometry import Options
from tf_imgops._portable import common
from tf_imgops._portable.common import Size


def pad(x: tf.Tensor, widths: _arguments.Integers, constant: Any, options: Options) -> tf.Tensor:
    shape = common.dims(x)
    steps = list(zip(options.axes(len(shape)), _pairs(widths, options, len(shape)), strict=False))
    faults: dict[str, Any] = {}
    for number, (axis, pair) in enumerate(steps):
        found = _pad_geometry.faults(shape[axis], *pair, options.mode(number), options.strict)
        faults |= {f"the paddings of axis {axis} {fault}": value for fault, value in found.items()}
    x = common.checked(x, faults)

    # The gradient runs backwards, and under XLA is fastest if it begins with the innermost axis.
    order = sorted(enumerate(steps), key=lambda step: step[1][0] == len(shape) - 1)

    def move(y: tf.Tensor, constant: Any = constant, gather: bool = False) -> tf.Tensor:
        if constant is not None and not tf.is_tensor(constant):
            constant = constant.astype(y.dtype.as_numpy_dtype)
        for number, (axis, (before, after)) in order:
            n, mode = shape[axis], options.mode(number)
            static = common.is_static(before, after)
            if mode == "constant" or (static and max(before, after) <= 0):
                y = common.shifted(y, axis, before, before + n + after, constant)
            elif static and not gather and _is_narrow(n, before, after):
                first, last = (
                    _border(y, axis, n, mode, before, True),
                    _border(y, axis, n, mode, after, False),
                )
                y = tf.concat([*first, y, *last], axis)
            else:
                y = common.gather(y, axis, _sources(n, before, after, mode))
        return y

    # XLA fuses the gathers of all axes into one pass, but their gradient is a slow scatter.
    fuses = _native.tracing_for_xla() and set(options.modes) != {"constant"}
    inputs = [x, constant] if tf.is_tensor(constant) else [x]
    return common.moved(
        move, *inputs, forward=functools.partial(move, gather=True) if fuses else None
    )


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


def _is_narrow(n: Size, before: int, after: int) -> bool:
    """Whether each border is one slice of the axis, or a few copies of its end."""
    return common.is_static(n) and min(before, after) >= 0 and max(before, after) < min(n, 64)


def _sources(n: Size, before: Size, after: Size, mode: str) -> Any:
    i = common.arange(before + n + after) - before
    if mode == "edge":
        return tf.maximum(tf.minimum(i, n - 1), 0)
    if mode == "circular":
        start = common.maximum(-before, 0)
        return start + (i - start) % common.maximum(n - start + common.minimum(after, 0), 1)
    repeat = int(mode == "symmetric")
    period = common.maximum(2 * (n - 1 + repeat), 1)
    return tf.minimum(i % period, period - repeat - i % period)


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

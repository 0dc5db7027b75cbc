"""pad_v3 in stock ops: slices where the sizes are static, and otherwise a gather per axis."""

import functools
from typing import Any

import tensorflow as tf

from tf_imgops._ops.pad import geometry
from tf_imgops._ops.pad.geometry import Options
from tf_imgops._runtime import arguments, internals, sizes, stock
from tf_imgops._runtime.sizes import Size

# Up to this width, an edge is fastest as one copy of it after another.
_MAX_COPIES = 8


def pad(x: tf.Tensor, widths: arguments.Integers, constant: Any, options: Options) -> tf.Tensor:
    image = sizes.of_tensor(x, tf.int64)
    paddings = _unpack(widths, options, len(image))
    with stock.guarded(geometry.padded(options, image, paddings), x) as shape:
        pairs = options.pairs([sizes.cast(n, tf.int32) for n in paddings])
        steps = {
            axis: (*pair, options.mode(number))
            for number, (axis, pair) in enumerate(
                zip(options.axes(len(shape)), pairs, strict=False)
            )
        }
        # The gradient runs backwards, and under XLA is fastest if it begins with the last axis.
        order = [axis for axis in stock.shrinking_first(image, shape) if axis in steps]

        def move(y: tf.Tensor, constant: Any = constant, gather: bool = False) -> tf.Tensor:
            if constant is not None and not tf.is_tensor(constant):
                constant = constant.astype(y.dtype.as_numpy_dtype)
            for axis in order:
                y = _pad_axis(y, axis, *steps[axis], constant, gather)
            return y

        def rebuild(dy: tf.Tensor) -> tuple[list[Size], stock.Move]:
            unpadded = sizes.of_tensor(dy)
            for axis, (before, after, _) in steps.items():
                unpadded[axis] = unpadded[axis] - before - after
            merged = [a if sizes.is_static(a) else b for a, b in zip(image, unpadded, strict=True)]
            # In such a branch XLA cannot slice by run-time paddings.
            return merged, functools.partial(move, gather=widths.tensor is not None)

        # XLA fuses the gathers of all axes into one pass, but their gradient is a slow scatter.
        fuses = internals.tracing_for_xla() and set(options.modes) != {"constant"}
        return stock.moved(
            move,
            *([x, constant] if tf.is_tensor(constant) else [x]),
            forward=functools.partial(move, gather=True) if fuses else None,
            rebuild=None if sizes.is_static(*(shape[axis] for axis in steps)) else rebuild,
        )


def _unpack(widths: arguments.Integers, options: Options, rank: int) -> list[Size]:
    count = 2 * len(options.modes) if widths.known is None else len(widths.known)
    if widths.known is None and len(options.modes) == 1:
        # The number of pairs is unknown, so the missing ones become (0, 0).
        most, given = options.most_pairs(rank), tf.size(widths.tensor)
        wrong = (given % 2 != 0) | (given < 2 * options.fewest_pairs(rank)) | (given > 2 * most)
        vector = sizes.checked(widths.tensor, {"paddings has a wrong number of values": wrong})
        halves = tf.reshape(vector, [1 if options.contiguous else 2, -1])
        halves = stock.shifted(halves, 1, 0, 2 * most if options.contiguous else most)
        widths, count = arguments.Integers(None, tf.reshape(halves, [-1])), 2 * most
    return stock.unpack("paddings", widths, count)


def _pad_axis(
    x: tf.Tensor, axis: int, before: Size, after: Size, mode: str, constant: Any, gather: bool
) -> tf.Tensor:
    n, static = sizes.of_tensor(x)[axis], sizes.is_static(before, after)
    if mode == "constant" and gather and not static:
        i = tf.reshape(
            stock.arange(before + n + after) - before, [-1] + [1] * (x.shape.rank - axis - 1)
        )
        value = tf.zeros([], x.dtype) if constant is None else tf.reshape(constant, [])
        return tf.where(
            (i >= 0) & (i < n), stock.gather(x, axis, _sources(n, before, after, "edge")), value
        )
    if mode == "constant" or (static and max(before, after) <= 0):
        return stock.shifted(x, axis, before, before + n + after, constant)
    if (
        gather
        or not sizes.is_static(n, before, after)
        or not 0 <= min(before, after) <= max(before, after) < n
    ):
        return stock.gather(x, axis, _sources(n, before, after, mode))
    first, last = (
        _border(x, axis, mode, before, first=True),
        _border(x, axis, mode, after, first=False),
    )
    return tf.concat([*first, x, *last], axis)


def _sources(n: Size, before: Size, after: Size, mode: str) -> tf.Tensor:
    # Twice a size may not fit in int32.
    dtype = tf.int32 if sizes.is_static(n) and n < 2**29 else tf.int64
    n, before, after = (sizes.cast(size, dtype) for size in (n, before, after))
    i = stock.arange(before + n + after, dtype) - before
    if mode != "circular":
        return tf.cast(continued(i, n, mode), tf.int32)
    start = sizes.maximum(-before, 0)  # it crops first
    return tf.cast(
        continued(i - start, n - start + sizes.minimum(after, 0), mode) + start, tf.int32
    )


def period(n: Size, mode: str) -> Size:
    """Of a mode that repeats the axis."""
    return sizes.maximum(n if mode == "circular" else 2 * (n - int(mode == "reflect")), 1)


def continued(i: tf.Tensor, n: Size, mode: str) -> tf.Tensor:
    """The pixels that these positions read, in any mode but "constant"."""
    if mode == "edge":
        return tf.maximum(tf.minimum(i, n - 1), 0)
    rest = i % period(n, mode)
    return (
        rest
        if mode == "circular"
        else tf.minimum(rest, period(n, mode) - int(mode == "symmetric") - rest)
    )


def _border(x: tf.Tensor, axis: int, mode: str, width: int, first: bool) -> list[tf.Tensor]:
    """For a width under the axis's size."""
    n = x.shape[axis]
    if width == 0:
        return []
    if mode == "edge":
        edge = stock.take(x, axis, 0, 1) if first else stock.take(x, axis, n - 1, n)
        return [edge] * width if width <= _MAX_COPIES else [stock.repeated(edge, axis, width)]
    if mode == "circular":
        return [stock.take(x, axis, n - width, n) if first else stock.take(x, axis, 0, width)]
    begin = int(mode == "reflect") if first else n - width - int(mode == "reflect")
    return [tf.reverse(stock.take(x, axis, begin, begin + width), [axis])]

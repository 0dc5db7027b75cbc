"""Helpers for sizes that are each either an int or a scalar tensor."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops import _arguments, _native

Size = Any
Move = Callable[..., tf.Tensor]


def dims(x: tf.Tensor) -> list[Size]:
    if x.shape.is_fully_defined():
        return list(x.shape)
    shape = tf.shape(x)
    return [shape[axis] if n is None else n for axis, n in enumerate(x.shape)]


def is_static(*sizes: Size) -> bool:
    return not any(tf.is_tensor(size) for size in sizes)


def minimum(a: Size, b: Size) -> Size:
    return min(a, b) if is_static(a, b) else tf.minimum(a, b)


def maximum(a: Size, b: Size) -> Size:
    return max(a, b) if is_static(a, b) else tf.maximum(a, b)


def clip(value: Size, low: Size, high: Size) -> Size:
    return minimum(maximum(value, low), high)


def product(sizes: Sequence[Size]) -> Size:
    return functools.reduce(lambda a, b: a * b, sizes) if sizes else 1


def checked(x: tf.Tensor, faults: dict[str, Any]) -> tf.Tensor:
    """`x`, once no fault is found at run time. XLA has no way to report one."""
    if _native.tracing_for_xla():
        return x
    checks = [
        tf.raw_ops.Assert(condition=tf.logical_not(found), data=[message])
        for message, found in faults.items()
        if found is not False
    ]
    with tf.control_dependencies(checks):
        return tf.identity(x) if checks else x


def unpack(name: str, integers: _arguments.Integers, count: int) -> list[Size]:
    """The values one by one, as ints where they are known."""
    known = integers.known or (None,) * count
    if integers.tensor is None:
        return list(known)
    vector = tf.cast(integers.tensor, tf.int64)
    limit = _arguments.MAX_ARGUMENT
    faults = {
        f"{name} must have {count} values": tf.size(vector) != count,
        f"{name} must be at most {limit}": tf.reduce_any((vector > limit) | (vector < -limit)),
    }
    values = tf.unstack(tf.cast(checked(vector, faults), tf.int32), count)
    return [value if n is None else n for n, value in zip(known, values, strict=True)]


def take(x: tf.Tensor, axis: int, begin: Size, end: Size, step: int = 1) -> tf.Tensor:
    if is_static(begin, end) and (begin, end, step) == (0, x.shape[axis], 1):
        return x
    return x[(slice(None),) * axis + (slice(begin, end, step),)]


def gather(x: tf.Tensor, axis: int, indices: Any) -> tf.Tensor:
    # Along the first axis the gradient would be sparse, which callers do not expect.
    if axis == 0 and x.shape.rank < 8:
        return tf.squeeze(tf.gather(tf.expand_dims(x, 0), indices, axis=1), 0)
    return tf.gather(x, indices, axis=axis)


def shifted(x: tf.Tensor, axis: int, shift: Size, length: Size, constant: Any = None) -> tf.Tensor:
    """`y[i] = x[i - shift]` for `length` positions along an axis, and `constant` outside `x`."""
    shape = dims(x)
    begin = clip(-shift, 0, shape[axis])
    end = clip(length - shift, begin, shape[axis])
    before = clip(shift, 0, length)
    after = length - before - (end - begin)
    y = take(x, axis, begin, end)
    if is_static(before, after) and before == after == 0:
        return y
    # tf.pad has no gradient for its constant, loses it under tf.vectorized_map in TensorFlow 2.19,
    # and is not sure to take a rank above 6.
    if constant is not None or len(shape) > 6:
        value = tf.zeros([], x.dtype) if constant is None else tf.reshape(constant, [])
        first, last = (
            tf.fill([*shape[:axis], n, *shape[axis + 1 :]], value) for n in (before, after)
        )
        y = tf.concat([first, y, last], axis)
    else:
        y = tf.pad(y, [[before, after] if i == axis else [0, 0] for i in range(len(shape))])
    static = [*shape[:axis], length, *shape[axis + 1 :]]
    return _arguments.with_shape(y, tuple(n if is_static(n) else None for n in static))


def sum_dtype(dtype: tf.DType) -> tf.DType:
    return tf.float32 if dtype in (tf.float16, tf.bfloat16) else dtype


def moved(move: Move, *inputs: tf.Tensor, forward: Move | None = None) -> tf.Tensor:
    """`move(*inputs)` for a linear `move`, with a gradient that sums half precision in float32.

    `forward` is another way to the same values, to which `move` lends only its gradient.
    """
    dtype = sum_dtype(inputs[0].dtype)
    if dtype == inputs[0].dtype and (forward is None or not _arguments.is_inexact(dtype)):
        return (forward or move)(*inputs)

    @tf.custom_gradient
    def call(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        def gradient(dy: tf.Tensor) -> list[tf.Tensor]:
            wide = [tf.zeros_like(value, dtype) for value in inputs]
            with tf.GradientTape() as tape:
                tape.watch(wide)
                y = move(*wide)
            sums = tape.gradient(y, wide, tf.cast(dy, dtype), "zero")
            return [tf.cast(tf.convert_to_tensor(total), dy.dtype) for total in sums]

        return (forward or move)(*inputs), gradient

    return call(*inputs)


def arange(length: Size) -> Any:
    return np.arange(length, dtype=np.int32) if is_static(length) else tf.range(length)

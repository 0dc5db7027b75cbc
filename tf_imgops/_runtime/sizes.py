"""Arithmetic on sizes, so that each size rule is written once.

A size is an int, a scalar tensor, or UNKNOWN. Each operator's geometry takes sizes and returns a
Geometry. Fed ints and UNKNOWN, that gives the static shape and the errors of the call. Fed ints and
int64 tensors, it gives the portable form's shape and its faults at run time.
"""

import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, converters, form, internals, library
from tf_imgops._runtime.arguments import MAX_ARGUMENT, Integers, Shape

Size: TypeAlias = Any
# Each message, and whether it applies: a bool, a scalar tensor or UNKNOWN.
Faults = dict[str, Any]
# The same limit as in cc/core/shape.h.
MAX_ELEMENTS = 2**40


class _Unknown:
    """A size that Python cannot see. Whatever is computed from it is unknown too."""

    def _absorb(self, *_: object) -> Any:
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _absorb
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _absorb
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _absorb

    def __bool__(self) -> bool:
        raise TypeError("a size rule must not branch on a size")


UNKNOWN = _Unknown()


class Geometry(NamedTuple):
    shape: Sequence[Size]
    faults: Faults

    def static_shape(self) -> Shape:
        """Raises the first fault that is certain."""
        raise_certain(self.faults)
        shape = known(self.shape)
        if math.prod(n or 1 for n in shape) > MAX_ELEMENTS:
            raise ValueError(f"a tensor of shape {list(shape)} is over the limit of 2^40 elements")
        return shape


def of_shape(shape: Iterable[int | None]) -> list[Size]:
    return [UNKNOWN if n is None else n for n in shape]


def of_tensor(x: tf.Tensor, dtype: tf.DType = tf.int32) -> list[Size]:
    """The dimensions of `x`, as ints where they are known."""
    if x.shape.is_fully_defined():
        return list(x.shape)
    shape = tf.shape(x)
    return [tf.cast(shape[axis], dtype) if n is None else n for axis, n in enumerate(x.shape)]


def per_axis(name: str, integers: Integers, rank: int) -> list[Size]:
    """From one value or one per axis: ints where they are known, and else int64 tensors."""
    values = arguments.per_axis(name, (None,) if integers.known is None else integers.known, rank)
    if integers.tensor is None:
        return list(values)
    unknown = tf.broadcast_to(tf.cast(integers.tensor, tf.int64), [rank])
    return [unknown[axis] if n is None else n for axis, n in enumerate(values)]


def known(sizes: Iterable[Size]) -> Shape:
    """For static shapes and for messages."""
    return tuple(n if is_static(n) else None for n in sizes)


def show(sizes: Iterable[Size]) -> str:
    return str(list(known(sizes)))


# Quicker than a generator, which counts in an eager loop over tiles.
_is_int = int.__instancecheck__


def is_static(*sizes: Size) -> bool:
    return all(map(_is_int, sizes))


def minimum(a: Size, b: Size) -> Size:
    if a is UNKNOWN or b is UNKNOWN:
        return UNKNOWN
    return min(a, b) if is_static(a, b) else tf.minimum(*((b, a) if is_static(a) else (a, b)))


def maximum(a: Size, b: Size) -> Size:
    if a is UNKNOWN or b is UNKNOWN:
        return UNKNOWN
    return max(a, b) if is_static(a, b) else tf.maximum(*((b, a) if is_static(a) else (a, b)))


def _joined(conditions: Sequence[Any], plain: Callable[..., bool], op: Callable[..., Any]) -> Any:
    """With TensorFlow's NumPy behaviour on, `&` and `|` fail between a bool and a tensor."""
    if any(condition is UNKNOWN for condition in conditions):
        return UNKNOWN
    if is_static(*conditions):
        return plain(conditions)
    return functools.reduce(op, map(tf.convert_to_tensor, conditions))


def both(*conditions: Any) -> Any:
    return _joined(conditions, all, tf.logical_and)


def either(*conditions: Any) -> Any:
    return _joined(conditions, any, tf.logical_or)


def clip(value: Size, low: Size, high: Size) -> Size:
    return minimum(maximum(value, low), high)


def product(sizes: Sequence[Size]) -> Size:
    return functools.reduce(lambda a, b: a * b, sizes) if sizes else 1


def cast(size: Size, dtype: tf.DType) -> Size:
    return size if is_static(size) else tf.cast(size, dtype)


def copied(size: Size) -> Size:
    """As a tensor of the current graph, which follows its control dependencies."""
    return size if is_static(size) else tf.identity(size)


def floor_div(size: Size, divisor: Size) -> Size:
    """`size // divisor`, for operands that may be int64 tensors, which LiteRT cannot divide."""
    wide = any(tf.is_tensor(n) and n.dtype == tf.int64 for n in (size, divisor))
    if not wide or converters.target().format != "litert":
        return size // divisor
    rest, quotient = size - size % divisor, 0
    for _ in range(3):  # each finds 22 more bits
        guess = tf.cast(
            tf.round(tf.cast(rest, tf.float32) / tf.cast(divisor, tf.float32)), tf.int64
        )
        rest, quotient = rest - guess * divisor, quotient + guess
    return quotient


def ceil_div(size: Size, divisor: Size) -> Size:
    return floor_div(size + (divisor - 1), divisor)


def select(condition: Any, a: Size, b: Size) -> Size:
    if isinstance(condition, bool):
        return a if condition else b
    dtype = next((n.dtype for n in (a, b) if not is_static(n)), tf.int32)
    return tf.where(condition, tf.cast(a, dtype), tf.cast(b, dtype))


def raise_certain(faults: Faults) -> None:
    for message, found in faults.items():
        if found is True:
            raise ValueError(message)


def assertions(faults: Faults) -> list[tf.Operation]:
    """Raises now what is certain, and checks the rest at run time or when XLA compiles."""
    raise_certain(faults)
    return [_assertion(message, found) for message, found in faults.items() if found is not False]


def _assertion(message: str, found: tf.Tensor) -> tf.Operation:
    fine = tf.logical_not(found)
    name = re.sub(r"[^A-Za-z0-9]+", "_", message).strip("_")
    if internals.tracing_for_xla():
        asserts = [library.ops.imgops_assert(fine, name)] if form.xla_can_assert() else []
    else:
        asserts = [tf.raw_ops.Assert(condition=fine, data=[message])]
    if tf.executing_eagerly():
        return asserts[0]
    # XLA drops an Assert, and any graph may be put under XLA later. But most sizes are constants by
    # the time it compiles, so this reshape stops it, and the error shows the node's name.
    with tf.control_dependencies(asserts):
        # Of a size that depends on data, XLA tries the upper bound, and after a minus the lower.
        # Only a fault at both counts.
        flags = (tf.raw_ops.Pack(values=[flag]) for flag in (fine, found))
        at_most, at_least = (tf.raw_ops.Cast(x=flag, DstT=tf.int32) for flag in flags)
        shape = tf.maximum(at_most, 1 - at_least)
        return tf.raw_ops.Reshape(tensor=shape, shape=shape, name=name).op


def checked(x: tf.Tensor, faults: Faults) -> tf.Tensor:
    """`x`, once no fault is found."""
    checks = assertions(faults)
    with tf.control_dependencies(checks):
        return tf.identity(x) if checks else x


def vector(x: tf.Tensor, axes: slice) -> tf.Tensor:
    """Some dimensions of `x` for an op to read. A gradient may not even know its rank."""
    shape = x.shape
    if shape.rank is not None and None not in (values := tuple(shape)[axes]):
        return constant(values)
    long = shape.rank is not None and any(n and n > MAX_ARGUMENT for n in shape)
    return tf.shape(x, tf.int64 if long else tf.int32)[axes]


def _constant(values: tuple[Any, ...], dtype: tf.DType | None) -> tf.Tensor:
    dtype = dtype or (tf.int64 if max(values or [0]) > MAX_ARGUMENT else tf.int32)
    return tf.constant(np.array(values, dtype.as_numpy_dtype))


@functools.lru_cache(maxsize=256)
def _eager_constant(values: tuple[Any, ...], dtype: tf.DType | None) -> tf.Tensor:
    with tf.device("CPU:0"):
        return _constant(values, dtype)


def constant(values: tuple[Any, ...], dtype: tf.DType | None = None) -> tf.Tensor:
    """A short vector for an op to read, in int32 if that fits.

    Making one costs as much as a small op, hence the cache.
    """
    return _eager_constant(values, dtype) if tf.executing_eagerly() else _constant(values, dtype)


def stacked(sizes: Sequence[Size]) -> tf.Tensor:
    """As one vector, in int32 unless a constant needs more."""
    if is_static(*sizes):
        return constant(tuple(sizes))
    return tf.stack([cast(n, tf.int32) for n in sizes])


def of_integers(integers: Integers) -> tf.Tensor:
    return constant(integers.known or ()) if integers.tensor is None else integers.tensor


def with_shape(result: tf.Tensor, shape: Shape) -> tf.Tensor:
    """Python can know sizes that a shape function cannot see."""
    if not tf.executing_eagerly():
        result.set_shape(shape)
    return result

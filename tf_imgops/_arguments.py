"""Turns arguments, as users write them, into one clean form or a clear error."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

# The same limits as in cc/core/shape.h.
MAX_ARGUMENT = 2**31 - 1
MAX_ELEMENTS = 2**40

Shape = tuple[int | None, ...]

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_FLOATS = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
_DTYPES = frozenset(tf.as_dtype(name).as_datatype_enum for name in ["bool", *_INTEGERS, *_FLOATS])
_CHANNELS_LAST = {
    **dict.fromkeys(["NCHW", "NCDHW", "NCW", "CHANNELS_FIRST"], False),
    **dict.fromkeys(["NHWC", "NDHWC", "NWC", "CHANNELS_LAST"], True),
}


class DtypeError(TypeError, ValueError):
    """An input that is no tensor of a usable dtype. The originals differ on which error that is."""


def tensor(name: str, value: Any, dtype_hint: tf.DType | None = None) -> tf.Tensor:
    if not isinstance(value, tf.Tensor):
        try:
            value = tf.convert_to_tensor(value, dtype_hint=dtype_hint)
        except (TypeError, ValueError) as error:
            raise DtypeError(f"{name} must be a tensor, got {value!r:.200}: {error}") from None
    if value.dtype.as_datatype_enum not in _DTYPES:
        raise DtypeError(f"{name} must hold numbers or bools, got dtype {value.dtype.name}")
    return value


def shape_of(name: str, value: tf.Tensor) -> Shape:
    shape = value.shape
    if shape.rank is None:
        raise ValueError(f"the rank of {name} must be known; state it with tf.ensure_shape")
    return tuple(shape)


def real_tensor(name: str, value: Any, dtype: tf.DType) -> tf.Tensor:
    # The hint spares Python floats a detour through float32, but would silently cast an array.
    value = tensor(name, value, None if hasattr(value, "dtype") else dtype)
    if value.dtype is dtype:
        return value
    if value.dtype.is_complex or value.dtype.is_bool:
        raise TypeError(f"{name} must hold real numbers, got dtype {value.dtype.name}")
    return tf.cast(value, dtype)


def is_inexact(dtype: tf.DType) -> bool:
    return bool(dtype.is_floating or dtype.is_complex)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be a bool, got {value!r}")
    return bool(value)


def choice(name: str, value: Any, allowed: Sequence[str]) -> str:
    if not isinstance(value, str) or value.lower() not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return value.lower()


def channels_last(data_format: Any) -> bool:
    name = keras.config.image_data_format() if data_format is None else data_format
    found = _CHANNELS_LAST.get(name.upper()) if isinstance(name, str) else None
    if found is None:
        raise ValueError(
            "data_format must be 'NCHW', 'channels_first', 'NHWC', 'channels_last' or None, "
            f"got {data_format!r}"
        )
    return found


def is_tensor(value: Any) -> bool:
    return isinstance(value, tf.Tensor | tf.Variable | keras.Variable)


def plain(name: str, value: Any) -> Any:
    """Python numbers and lists in place of an array, a shape or a constant tensor."""
    if isinstance(value, tf.TensorShape):
        return value.as_list()
    if is_tensor(value):
        value = tf.get_static_value(tf.convert_to_tensor(value))
        if value is None:
            raise ValueError(f"{name} must be constant, but is known only at run time")
    if isinstance(value, range):
        return list(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def integers(name: str, value: Any, low: int = 1) -> tuple[int, ...]:
    """From one int or a sequence of them."""
    if type(value) is int:
        values: Sequence[Any] = (value,)
    else:
        values = value if isinstance(value, list | tuple) else plain(name, value)
        values = values if isinstance(values, list | tuple) else (values,)
    for item in values:
        if type(item) is not int:
            return integers(name, [integer(name, item, value) for item in values], low)
        if not low <= item <= MAX_ARGUMENT:
            raise ValueError(f"{name} must be between {low} and {MAX_ARGUMENT}, got {value!r}")
    return tuple(values)


def integer(name: str, item: Any, whole: Any) -> int:
    item = plain(name, item)
    if isinstance(item, bool) or not isinstance(item, int):
        raise TypeError(f"{name} must be an int or a sequence of ints, got {whole!r}")
    return operator.index(item)


class Integers(NamedTuple):
    """A vector that may be known, in whole or in part, only at run time."""

    known: Shape | None  # None if even the length is unknown
    tensor: tf.Tensor | None = None  # None if every value is known


def run_time_integers(name: str, value: Any, low: int = 1) -> Integers:
    """From a 1-D tensor, or a sequence of ints and of tensors of shape [] or [1]."""
    if isinstance(value, list | tuple):
        if all(type(item) is int for item in value):
            return Integers(integers(name, value, low))
        parts = [_one_integer(name, item, low) for item in value]
        known = tuple(part if isinstance(part, int) else None for part in parts)
        if None not in known:
            return Integers(known)
        return Integers(known, tf.stack([tf.cast(part, tf.int64) for part in parts]))

    if not is_tensor(value):
        if np.ndim(plain(name, value)) > 1:
            raise ValueError(f"{name} must have rank 1, got shape {np.shape(value)}")
        return Integers(integers(name, value, low))
    vector = _integer_tensor(name, value)
    if vector.shape.rank == 0:
        return run_time_integers(name, [vector], low)
    if not vector.shape.is_compatible_with([None]):
        raise ValueError(f"{name} must have rank 1, got shape {vector.shape}")
    if (values := tf.get_static_value(vector)) is not None:
        return Integers(integers(name, values, low))
    if vector.op.type == "Pack":
        return run_time_integers(name, list(vector.op.inputs), low)
    if vector.dtype != tf.int32:
        vector = tf.cast(vector, tf.int64)
    if low > 0:
        # Shape inference follows the values of `tf.shape(x)[1:3]`; this op itself never runs.
        shape = tf.raw_ops.Fill(dims=vector, value=0).shape
        known = () if shape.rank is None else tuple(shape)
        integers(name, [n for n in known if n is not None], low)
        if known:
            return Integers(known, vector if None in known else None)
    vector = tf.ensure_shape(vector, [None])
    count = vector.shape[0]
    return Integers(None if count is None else (None,) * count, vector)


def _integer_tensor(name: str, value: Any) -> tf.Tensor:
    value = tf.convert_to_tensor(value)
    if not value.dtype.is_integer:
        raise TypeError(f"{name} must hold integers, got a tensor of dtype {value.dtype.name}")
    return value


def _one_integer(name: str, item: Any, low: int) -> int | tf.Tensor:
    if isinstance(item, list | tuple):
        raise ValueError(f"{name} must be flat, but holds {item!r}")
    if is_tensor(item):
        item = _integer_tensor(name, item)
    if tuple(getattr(item, "shape", None) or ()) not in ((), (1,), (None,)):
        raise ValueError(f"a tensor in {name} must have shape [] or [1], got {item.shape}")
    if is_tensor(item) and tf.get_static_value(item) is None:
        return tf.reshape(item, [])
    return integers(name, item, low)[0]


def per_axis(name: str, values: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    if len(values) not in (1, rank):
        raise ValueError(f"{name} must have 1 or {rank} values for {rank} axes, got {list(values)}")
    return values * (rank // len(values))


def product(sizes: Sequence[int | None]) -> int | None:
    return None if None in sizes else math.prod(n for n in sizes if n is not None)


def within_limit(shape: Shape) -> Shape:
    if math.prod(n or 1 for n in shape) > MAX_ELEMENTS:
        raise ValueError(f"a tensor of shape {list(shape)} is over the limit of 2^40 elements")
    return shape


def with_shape(result: tf.Tensor, shape: Shape) -> tf.Tensor:
    """Python can know sizes that a shape function cannot see."""
    if not tf.executing_eagerly():
        result.set_shape(shape)
    return result

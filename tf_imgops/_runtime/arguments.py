"""Turns arguments, as users write them, into one clean form or a clear error."""

import operator
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tf_imgops._runtime import internals

# The same limit as in cc/core/shape.h.
MAX_ARGUMENT = 2**31 - 1

Shape = tuple[int | None, ...]
TensorLike: TypeAlias = tf.Tensor | tf.Variable | keras.KerasTensor | keras.Variable | npt.ArrayLike
Int: TypeAlias = int | np.integer
Ints: TypeAlias = Int | Sequence[Int] | npt.NDArray[np.integer] | tf.TensorShape
RunTimeInts: TypeAlias = Ints | tf.Tensor | Sequence[Int | tf.Tensor]
Floats: TypeAlias = float | Sequence[float] | npt.NDArray[np.floating]

# What PyTorch, NumPy, SciPy and their like call our choices.
_OTHERS_WORDS = {
    "replicate": "edge",
    "nearest": "edge",
    "wrap": "circular",
    "periodic": "circular",
    "mirror": "reflect",
    "zeros": "constant",
    "linear": "bilinear",
    "normal": "gaussian",
    "tflite": "litert",
}
_LIBRARIES = ("tf_imgops.", "keras.", "tensorflow.")
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_FLOATS = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
_DTYPES = frozenset(tf.as_dtype(name).as_datatype_enum for name in ["bool", *_INTEGERS, *_FLOATS])


class DtypeError(TypeError, ValueError):
    """An input that is no tensor of a usable dtype. The originals differ on which error that is."""

    __init__ = internals.AUTOGRAPH_SAFE_INIT


def unmasked(name: str, value: Any) -> Any:
    """TensorFlow would drop the mask of a masked array, such as a netCDF variable gives."""
    if isinstance(value, list | tuple):
        if value and not isinstance(value[0], int | float | list | tuple):
            return [unmasked(name, item) for item in value]
        return value
    # By that method, since the weights of Keras 3.5 are no instances of keras.Variable.
    if is_tensor(value) or hasattr(value, "__tf_tensor__") or not hasattr(value, "__array__"):
        return value
    array = np.asanyarray(value)
    if np.ma.is_masked(array):
        raise ValueError(
            f"{name} has masked values, which would count as data. Say what they are to be, as in "
            "x.filled(0) or x.filled(np.nan)."
        )
    return np.asarray(array, array.dtype.newbyteorder("="))


def tensor(name: str, value: Any, dtype_hint: tf.DType | None = None) -> tf.Tensor:
    if not isinstance(value, tf.Tensor):
        value = unmasked(name, value)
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


def floats(given: dict[str, Any]) -> list[tf.Tensor]:
    """Of one dtype, which a list of numbers takes from the others."""
    typed = {name: tensor(name, value) for name, value in given.items() if hasattr(value, "dtype")}
    hint = next((x.dtype for x in typed.values()), None)
    tensors = [typed[k] if k in typed else tensor(k, value, hint) for k, value in given.items()]
    if not tensors[0].dtype.is_floating or any(x.dtype != tensors[0].dtype for x in tensors):
        raise DtypeError(
            f"{' and '.join(given)} must be float16, bfloat16, float32 or float64, and alike, "
            f"got {' and '.join(x.dtype.name for x in tensors)}"
        )
    return tensors


def is_inexact(dtype: tf.DType) -> bool:
    return bool(dtype.is_floating or dtype.is_complex)


def sum_dtype(dtype: tf.DType) -> tf.DType:
    return tf.float32 if dtype in (tf.float16, tf.bfloat16) else dtype


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be a bool, got {value!r}")
    return bool(value)


def op_name(value: Any) -> str | None:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"name must be a string or None, got {value!r}; is an argument misplaced?")
    return value


def choice(name: str, value: Any, allowed: Sequence[str]) -> str:
    word = value.lower() if isinstance(value, str) else ""
    if word not in allowed:
        ours = _OTHERS_WORDS.get(word)
        hint = f"; here that is called {ours!r}" if ours in allowed else ""
        options = ", ".join(map(repr, allowed))
        raise ValueError(f"{name} must be one of {options}, got {value!r}{hint}")
    return word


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
    return unmasked(name, value).tolist() if isinstance(value, np.ndarray | np.generic) else value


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
        return Integers(known, tf.stack([tf.cast(part, _index_dtype(parts)) for part in parts]))

    if not is_tensor(value):
        if np.ndim(plain(name, value)) > 1:
            raise ValueError(f"{name} must have rank 1, got shape {np.shape(value)}")
        return Integers(integers(name, value, low))
    vector = integer_tensor(name, value)
    if vector.shape.rank == 0:
        return run_time_integers(name, [vector], low)
    if not vector.shape.is_compatible_with([None]):
        raise ValueError(f"{name} must have rank 1, got shape {vector.shape}")
    if (values := tf.get_static_value(vector)) is not None:
        return Integers(integers(name, values, low))
    if (stacked := internals.stacked_parts(vector)) is not None:
        return run_time_integers(name, stacked, low)
    vector = tf.cast(vector, _index_dtype([vector]))
    if low > 0:
        shape = internals.shape_held_by(vector)
        known = () if shape.rank is None else tuple(shape)
        integers(name, [n for n in known if n is not None], low)
        if known:
            return Integers(known, vector if None in known else None)
    vector = tf.ensure_shape(vector, [None])
    count = vector.shape[0]
    return Integers(None if count is None else (None,) * count, vector)


def _index_dtype(parts: Sequence[int | tf.Tensor]) -> tf.DType:
    """TensorFlow keeps int32 on the host, but would wait for a GPU to hand over an int64."""
    wide = any(not isinstance(part, int) and part.dtype.max > MAX_ARGUMENT for part in parts)
    return tf.int64 if wide else tf.int32


def integer_tensor(name: str, value: Any) -> tf.Tensor:
    value = tf.convert_to_tensor(value)
    if not value.dtype.is_integer:
        raise TypeError(f"{name} must hold integers, got a tensor of dtype {value.dtype.name}")
    return value


def _one_integer(name: str, item: Any, low: int) -> int | tf.Tensor:
    if isinstance(item, list | tuple):
        raise ValueError(f"{name} must be flat, but holds {item!r}")
    if is_tensor(item):
        item = integer_tensor(name, item)
    if tuple(getattr(item, "shape", None) or ()) not in ((), (1,), (None,)):
        raise ValueError(f"a tensor in {name} must have shape [] or [1], got {item.shape}")
    if is_tensor(item) and tf.get_static_value(item) is None:
        return tf.reshape(item, [])
    return integers(name, item, low)[0]


def per_axis(name: str, values: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    if len(values) not in (1, rank):
        needed = "1 value for a signal" if rank == 1 else f"1 or {rank} values for {rank} axes"
        raise ValueError(f"{name} must have {needed}, got {list(values)}")
    return values * (rank // len(values))


def one_or_all(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def number(name: str, value: Any) -> np.ndarray:
    huge = type(value) is int and abs(value) >= 2**64
    found = np.asarray(float(value) if huge else unmasked(name, value))
    if found.dtype.kind in "OSU":
        raise TypeError(f"{name} must be a number, got {value!r}")
    if found.shape not in ((), (1,)):
        raise ValueError(f"{name} must be a scalar or have shape [1], got {value!r}")
    return found.reshape(())


def fill_value(name: str, value: Any, dtype: tf.DType) -> tf.Tensor | np.ndarray:
    """One value of `dtype`, from a number or a tensor."""
    if is_tensor(value) or (isinstance(value, list | tuple) and any(map(is_tensor, value))):
        value = tf.convert_to_tensor(value)
        if value.dtype != dtype:
            raise TypeError(f"{name} must have x's dtype {dtype.name}, got {value.dtype.name}")
        if not any(value.shape.is_compatible_with(shape) for shape in ([], [1])):
            raise ValueError(f"{name} must be a scalar or have shape [1], got {value.shape}")
        return value
    given = number(name, value)
    with np.errstate(all="ignore"):
        converted = (given if dtype.is_complex else given.real).astype(dtype.as_numpy_dtype)
    rounds = dtype.is_complex or (dtype.is_floating and given.imag == 0)
    if not rounds and converted.item() != given.item():
        raise ValueError(f"{name} {value!r} does not fit x's dtype {dtype.name}")
    if rounds and not np.isfinite(converted):  # no infinity that was not asked for
        most = float(dtype.real_dtype.max)
        parts = [float(part) for part in (given.real, given.imag)]
        real, imaginary = (np.clip(p, -most, most) if np.isfinite(p) else p for p in parts)
        return np.array(complex(real, imaginary) if dtype.is_complex else real, converted.dtype)
    return converted


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Points at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, level)

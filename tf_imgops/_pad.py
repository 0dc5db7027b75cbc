"""pad_v3: its arguments, native call and gradients."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops import _arguments, _backward, _native, _pad_geometry, _symbolic
from tf_imgops._pad_geometry import Options
from tf_imgops._portable import pad as portable_pad
from tf_imgops._portable.common import sum_dtype


@_symbolic.operator
def pad_v3(
    x: Any,
    paddings: Any,
    constant_value: Any = None,
    mode: Any = "constant",
    paddings_contiguous: bool = True,
    *,
    strict: bool = True,
    data_format: str | None = "NCHW",
    name: str | None = None,
) -> tf.Tensor:
    """Pads or crops the last axes of a tensor.

    >>> tf_imgops.pad_v3([[[1, 2, 3]]], [2, 1], mode="reflect").numpy().tolist()
    [[[3, 2, 1, 2, 3, 2]]]
    >>> tf_imgops.pad_v3([1, 2, 3], [-1, 2], mode="circular", strict=False).numpy().tolist()
    [2, 3, 2, 3]

    Args:
        x: A tensor of rank 8 or less.
        paddings: `[before, after, ...]`, beginning with the last axis. A negative value crops.
            The values may be known only at run time.
        constant_value: What mode "constant" pads with; 0 by default.
        mode: "constant", "edge", "reflect", "symmetric" or "circular", or one of them per pair.
        paddings_contiguous: If False, `paddings` lists every before, and then every after.
        strict: Keeps MindSpore's limits outside constant mode: rank 3 to 5 (3 or 4 for a mirror),
            a pair for each spatial axis, and a mirror no wider than its axis.
        data_format: With "NHWC", the pairs skip the last axis and begin with the width. None
            means Keras's setting.
        name: A name for the op.

    Returns:
        The padded tensor.
    """
    options = Options.parse(mode, paddings_contiguous, strict, data_format)
    widths = parse_paddings(paddings)
    x = _arguments.tensor("x", x)
    constant = None
    if constant_value is not None:
        check_constant_is_used(constant_value, options)
        constant = _constant(constant_value, x.dtype)
    shape = _pad_geometry.output_shape(options, _arguments.shape_of("x", x), widths.known)
    if _native.in_use():
        y = _native.ops.imgops_pad(
            x,
            _native.vector(widths),
            _native.constant((), x.dtype) if constant is None else constant,
            *options,
            name=name,
        )
    else:
        y = tf.identity(portable_pad.pad(x, widths, constant, options), name)
    return _arguments.with_shape(y, shape)


def parse_paddings(paddings: Any) -> _arguments.Integers:
    return _arguments.run_time_integers("paddings", paddings, -_arguments.MAX_ARGUMENT)


def check_constant_is_used(value: Any, options: Options) -> None:
    if "constant" not in options.modes:
        raise ValueError(
            f"constant_value must be None for mode {', '.join(options.modes)}, got {value!r}"
        )


def parse_number(value: Any) -> np.ndarray:
    number = np.asarray(float(value) if type(value) is int and abs(value) >= 2**64 else value)
    if number.dtype.kind in "OSU":
        # In PyTorch, NumPy and tf.pad, the third argument is the mode.
        is_mode = isinstance(value, str) and value.lower() in _pad_geometry.MODES
        hint = f"; write mode={value!r}" if is_mode else ""
        raise TypeError(f"constant_value must be a number, got {value!r}{hint}")
    if number.shape not in ((), (1,)):
        raise ValueError(f"constant_value must be a scalar or have shape [1], got {value!r}")
    return number.reshape(())


def _constant(value: Any, dtype: tf.DType) -> tf.Tensor | np.ndarray:
    listed = isinstance(value, list | tuple) and any(map(_arguments.is_tensor, value))
    if listed or _arguments.is_tensor(value):
        value = tf.convert_to_tensor(value)
        if value.dtype != dtype:
            raise TypeError(
                f"constant_value must have x's dtype {dtype.name}, got {value.dtype.name}"
            )
        if not any(value.shape.is_compatible_with(shape) for shape in ([], [1])):
            raise ValueError(
                f"constant_value must be a scalar or have shape [1], got {value.shape}"
            )
        return value
    number = parse_number(value)
    with np.errstate(all="ignore"):
        converted = (number if dtype.is_complex else number.real).astype(dtype.as_numpy_dtype)
    rounds = dtype.is_complex or (dtype.is_floating and number.imag == 0)
    if not rounds and converted.item() != number.item():
        raise ValueError(f"constant_value {value!r} does not fit x's dtype {dtype.name}")
    return converted


@tf.RegisterGradient("Imgops>Pad")
def _pad_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    x, paddings, constant = op.inputs
    options = _backward.attributes(op, *Options._fields)
    dx = _native.ops.imgops_pad_grad(dy, paddings, **options)
    if not _backward.needs_gradient(op, 2) or constant.shape.num_elements() == 0:
        return [dx, None, None]
    border = _native.ops.imgops_pad(tf.zeros_like(x, tf.bool), paddings, True, **options)
    total = tf.reduce_sum(tf.where(border, tf.cast(dy, sum_dtype(dy.dtype)), 0))
    return [dx, None, tf.fill(tf.shape(constant), tf.cast(total, dy.dtype))]


@tf.RegisterGradient("Imgops>PadGrad")
def _pad_grad_gradient(op: tf.Operation, ddx: tf.Tensor) -> list[tf.Tensor | None]:
    options = _backward.attributes(op, *Options._fields)
    zero = _native.constant((), ddx.dtype)
    return [_native.ops.imgops_pad(ddx, op.inputs[1], zero, **options), None]

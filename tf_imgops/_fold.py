"""fold: its arguments, native call and gradient."""

import functools
import math
from typing import Any

import tensorflow as tf

from tf_imgops import _arguments, _fold_gradient, _native, _symbolic, _windows  # noqa: F401
from tf_imgops._arguments import Shape
from tf_imgops._portable import patches as portable_patches
from tf_imgops._portable.common import sum_dtype

NAMES = ("kernel_size", "stride", "dilation", "padding")
REDUCTIONS = ("sum", "mean")


@_symbolic.operator
def fold(
    input: Any,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
    *,
    reduction: str = "sum",
    weights: Any = None,
    data_format: str | None = "NCHW",
    name: str | None = None,
) -> tf.Tensor:
    """Adds each column back onto the pixels that `im2col` would have read it from.

    >>> columns = tf.ones([1, 4, 2])
    >>> tf_imgops.fold(columns, (2, 3), 2)[0, 0].numpy().tolist()
    [[1.0, 2.0, 1.0], [1.0, 2.0, 1.0]]
    >>> tf_imgops.fold(columns, (2, 3), 2, reduction="mean")[0, 0].numpy().tolist()
    [[1.0, 1.0, 1.0], [1.0, 1.0, 1.0]]

    Args:
        input: `[N, C*K, L]`, `[N, C, K, L]` or the unbatched `[C*K, L]`. For channels-last,
            `[N, L, K*C]`, `[N, L, K, C]` or `[L, K*C]`.
        output_size: The image's size, which may be known only at run time. Three values mean a
            volume.
        kernel_size: As `ksizes` of `im2col`.
        dilation: As `dilations` of `im2col`.
        padding: As `pads` of `im2col`.
        stride: As `strides` of `im2col`.
        reduction: "sum", or "mean" to divide each pixel by the total weight that covers it.
            A pixel that nothing covers is 0.
        weights: Real numbers shaped like the kernel, which scale every window.
        data_format: "NCHW", "NHWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        The images, or one image for an unbatched input.
    """
    given = _windows.Given.parse(NAMES, kernel_size, stride, dilation, padding)
    size = _arguments.run_time_integers("output_size", output_size)
    mean = _arguments.choice("reduction", reduction, REDUCTIONS) == "mean"
    columns = _arguments.tensor("input", input)
    columns_shape = _arguments.shape_of("input", columns)
    windows, known, shape = _plan(
        given, _arguments.channels_last(data_format), columns_shape, size.known
    )
    if columns.dtype.is_bool or (mean and not _arguments.is_inexact(columns.dtype)):
        needed = "floats or complex numbers for a mean" if mean else "numbers"
        raise _arguments.DtypeError(f"input must hold {needed}, got {columns.dtype.name}")

    if len(columns_shape) == 2:
        columns = tf.expand_dims(columns, 0)
    if weights is not None:
        columns, weights = _apply_or_convert(weights, columns, windows)
    sides = size.tensor
    if sides is not None and size.known is not None and len(size.known) == 1:
        sides = tf.tile(sides, [2])

    if _native.in_use():
        y = _native.ops.imgops_fold(
            columns,
            _native.constant(known, tf.int64) if sides is None else sides,
            _native.constant((), tf.float32) if weights is None else weights,
            weighted=weights is not None,
            mean=mean,
            name=name,
            **windows._asdict(),
        )
    else:
        size = _arguments.Integers(known, sides)
        y = tf.identity(portable_patches.fold(columns, size, windows, weights, mean), name)
    y = _arguments.with_shape(y, shape)
    return tf.squeeze(y, 0) if len(columns_shape) == 2 else y


def spatial_rank(given: _windows.Given, size: Shape | None) -> int:
    if size is not None and not 1 <= len(size) <= 3:
        raise ValueError(f"output_size must have 1, 2 or 3 values, got {list(size)}")
    return given.likely_rank if size is None else max(len(size), 2)


@functools.lru_cache(maxsize=256)
def _plan(
    given: _windows.Given, last: bool, columns: Shape, size: Shape | None
) -> tuple[_windows.Windows, tuple[Any, ...], Shape]:
    if len(columns) not in (2, 3, 4):
        raise ValueError(f"input must have rank 2, 3 or 4, got shape {list(columns)}")
    rank = spatial_rank(given, size)
    windows = given.for_rank(rank, last)
    size = _arguments.per_axis("output_size", size or (None,), rank)
    taps = math.prod(windows.ksizes)
    batched = (1, *columns) if len(columns) == 2 else columns
    channels, count = (batched[-1], batched[1]) if last else (batched[1], batched[-1])

    if len(batched) == 4 and batched[2] not in (None, taps):
        raise ValueError(
            f"input of shape {list(columns)} must have {taps} taps on axis 2, "
            f"for kernel_size {list(windows.ksizes)}"
        )
    if len(batched) == 3 and channels is not None:
        if channels % taps:
            raise ValueError(
                f"the {taps} taps of kernel_size {list(windows.ksizes)} do not divide the "
                f"{channels} values per window in input of shape {list(columns)}"
            )
        channels //= taps
    counts = windows.counts(size)
    expected = _arguments.product(counts)
    if None not in (count, expected) and count != expected:
        raise ValueError(
            f"input of shape {list(columns)} holds {count} windows, but L = {expected} was "
            f"expected: {windows.describe()} fits {' x '.join(map(str, counts))} windows "
            f"into output_size {list(size)}"
        )
    shape = (batched[0], *size, channels) if last else (batched[0], channels, *size)
    return windows, size, _arguments.within_limit(shape)


def check_weights_shape(shape: Any, windows: _windows.Windows) -> None:
    if not tf.TensorShape(shape).is_compatible_with(windows.ksizes):
        raise ValueError(f"weights must have the kernel's shape {windows.ksizes}, got {shape}")


def _apply_or_convert(
    weights: Any, columns: tf.Tensor, windows: _windows.Windows
) -> tuple[tf.Tensor, tf.Tensor | None]:
    """The kernels blend only floats, so integer columns are scaled here."""
    inexact = _arguments.is_inexact(columns.dtype)
    if not inexact and not _arguments.tensor("weights", weights).dtype.is_integer:
        raise TypeError(f"weights must be integers for an input of dtype {columns.dtype.name}")
    dtype = sum_dtype(columns.dtype).real_dtype
    weights = _arguments.real_tensor("weights", weights, dtype)
    check_weights_shape(weights.shape, windows)
    if inexact:
        return columns, weights
    return portable_patches.split_taps(columns, windows) * tf.reshape(weights, [-1, 1]), None

"""im2col, unfold and fold."""

import functools
import math
from typing import Any

import tensorflow as tf

from tf_imgops._ops.patches import geometry, portable
from tf_imgops._ops.patches.geometry import Given, PadsLike, Windows
from tf_imgops._runtime import arguments, form, layout, public, replay, sizes
from tf_imgops._runtime.arguments import Ints, RunTimeInts, Shape, TensorLike
from tf_imgops._runtime.library import ops

IM2COL_NAMES = ("ksizes", "strides", "dilations", "pads")
FOLD_NAMES = ("kernel_size", "stride", "dilation", "padding")
REDUCTIONS = ("sum", "mean")


@public.operator
def im2col(
    x: TensorLike,
    ksizes: Ints,
    strides: Ints = 1,
    dilations: Ints = 1,
    pads: PadsLike = 0,
    *,
    data_format: str | None = "NCHW",
    name: str | None = None,
) -> tf.Tensor:
    """Copies every sliding window of an image into a column.

    >>> x = tf.reshape(tf.range(6), [1, 1, 2, 3])
    >>> tf_imgops.im2col(x, ksizes=2)[0, 0].numpy().tolist()
    [[0, 1], [1, 2], [3, 4], [4, 5]]

    Args:
        x: A batch `[N, C, H, W]`, one image `[C, H, W]`, volumes `[N, C, D, H, W]`, or with "NCW"
            signals `[N, C, W]`.
        ksizes: The window's size: an int, or one per spatial axis.
        strides: The step between windows, likewise.
        dilations: The step between a window's taps, likewise.
        pads: Zeros around the image: an int or a `(before, after)` pair per axis, one int for all
            axes, "valid" or "same".
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        `[N, C, K, L]` for K taps and L windows, or `[N, L, K, C]` for channels-last. One image
        gives no N.
    """
    given = Given.parse(IM2COL_NAMES, ksizes, strides, dilations, pads)
    name, x = arguments.op_name(name), arguments.tensor("x", x)
    windows, one_image, shape = _plan_columns(
        given, layout.parse(data_format), arguments.shape_of("x", x)
    )
    y = _columns(tf.expand_dims(x, 0) if one_image else x, windows, shape, name)
    return tf.squeeze(y, 0) if one_image else y


@public.operator
def unfold(
    input: TensorLike,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: PadsLike = 0,
    stride: Ints = 1,
    *,
    grid: bool = False,
    data_format: str | None = "NCHW",
    name: str | None = None,
) -> tf.Tensor:
    """PyTorch's `F.unfold`, and the mirror of `fold`: `im2col` with taps and channels merged.

    >>> tf_imgops.unfold(tf.ones([2, 3, 8, 6]), 2, stride=2).shape
    TensorShape([2, 12, 12])
    >>> tf_imgops.unfold(tf.ones([2, 3, 8, 6]), 2, stride=2, grid=True).shape
    TensorShape([2, 12, 4, 3])

    Args:
        input: As `x` of `im2col`.
        kernel_size: As `ksizes` of `im2col`.
        dilation: As `dilations` of `im2col`.
        padding: As `pads` of `im2col`.
        stride: As `strides` of `im2col`.
        grid: Keeps an axis of windows for each spatial axis.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        `[N, C*K, L]` for K taps and L windows, or `[N, L, K*C]` for channels-last. With `grid`,
        `rows, columns` stand for L. One image gives no N.
    """
    given = Given.parse(FOLD_NAMES, kernel_size, stride, dilation, padding)
    name, grid = arguments.op_name(name), arguments.flag("grid", grid)
    x = arguments.tensor("input", input)
    windows, one_image, shape = _plan_columns(
        given, layout.parse(data_format), arguments.shape_of("input", x)
    )
    x = tf.expand_dims(x, 0) if one_image else x
    merged = geometry.unfolded(windows, sizes.of_tensor(x, tf.int64), grid)[one_image:]
    narrow = all(n is None or n <= arguments.MAX_ARGUMENT for n in sizes.known(merged))
    merged = [sizes.cast(n, tf.int32 if narrow else tf.int64) for n in merged]
    return tf.reshape(_columns(x, windows, shape, None), merged, name)


def _columns(x: tf.Tensor, windows: Windows, shape: Shape, name: str | None) -> tf.Tensor:
    if form.is_native(x, shape):
        return replay.run(ops.imgops_im2_col, x, *windows, name=name)
    return sizes.with_shape(tf.identity(portable.im2col(x, windows), name), shape)


@functools.lru_cache(maxsize=256)
def _plan_columns(given: Given, axes: layout.Layout, image: Shape) -> tuple[Windows, bool, Shape]:
    """The windows, whether `image` needs a batch axis, and the columns' shape with that axis."""
    windows = given.for_image(axes, image)
    one_image = axes.is_one_image(len(image))
    batch = sizes.of_shape((1, *image) if one_image else image)
    return windows, one_image, geometry.columns(windows, batch).static_shape()


@public.operator
def fold(
    input: TensorLike,
    output_size: RunTimeInts,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: PadsLike = 0,
    stride: Ints = 1,
    *,
    reduction: str = "sum",
    weights: TensorLike | None = None,
    grid: bool = False,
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
            volume. With "NCW" or "NWC" it is a signal's length.
        kernel_size: As `ksizes` of `im2col`.
        dilation: As `dilations` of `im2col`.
        padding: As `pads` of `im2col`.
        stride: As `strides` of `im2col`.
        reduction: "sum", or "mean" to divide each pixel by the total weight that covers it.
            A pixel that nothing covers is 0.
        weights: Real numbers shaped like the kernel, which scale every window.
        grid: Takes the shape that `unfold` gives with `grid=True`.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        The images, or one image for an unbatched input.
    """
    given = Given.parse(FOLD_NAMES, kernel_size, stride, dilation, padding)
    name, size = arguments.op_name(name), arguments.run_time_integers("output_size", output_size)
    mean = arguments.choice("reduction", reduction, REDUCTIONS) == "mean"
    columns = arguments.tensor("input", input)
    if arguments.flag("grid", grid):
        columns = _without_grid(columns, given, layout.parse(data_format), size)
    columns_shape = arguments.shape_of("input", columns)
    windows, shape = _plan_image(given, layout.parse(data_format), columns_shape, size.known)
    if columns.dtype.is_bool or (mean and not arguments.is_inexact(columns.dtype)):
        needed = "floats or complex numbers for a mean" if mean else "numbers"
        raise arguments.DtypeError(f"input must hold {needed}, got {columns.dtype.name}")

    if len(columns_shape) == 2:
        columns = tf.expand_dims(columns, 0)
    if weights is not None:
        columns, weights = _apply_or_convert(weights, columns, windows)
    sides = size.tensor
    if sides is not None and size.known is not None and len(size.known) < len(windows.ksizes):
        sides = tf.tile(sides, [len(windows.ksizes)])
    size = arguments.Integers(shape[windows.spatial_axes], sides)

    if form.is_native(columns, shape):
        y = replay.run(
            ops.imgops_fold,
            columns,
            sizes.of_integers(size),
            sizes.constant((), tf.float32) if weights is None else weights,
            *windows[:4],
            weighted=weights is not None,
            mean=mean,
            same=windows.same,
            channels_last=windows.channels_last,
            name=name,
        )
    else:
        y = tf.identity(portable.fold(columns, size, windows, weights, mean), name)
    y = sizes.with_shape(y, shape)
    return tf.squeeze(y, 0) if len(columns_shape) == 2 else y


def _without_grid(
    columns: tf.Tensor, given: Given, axes: layout.Layout, size: arguments.Integers
) -> tf.Tensor:
    windows = given.for_rank(geometry.rank_of_fold(given, axes, size.known), axes.last)
    arguments.shape_of("input", columns)
    sides = sizes.per_axis("output_size", size, len(windows.ksizes))
    merged = geometry.without_grid(windows, sizes.of_tensor(columns, tf.int64), sides)
    return tf.reshape(sizes.checked(columns, merged.faults), merged.shape)


@functools.lru_cache(maxsize=256)
def _plan_image(
    given: Given, axes: layout.Layout, columns: Shape, size: Shape | None
) -> tuple[Windows, Shape]:
    if len(columns) not in (2, 3, 4):
        raise ValueError(f"input must have rank 2, 3 or 4, got shape {list(columns)}")
    if len(columns) == 2:
        axes.allow_one_image("an input without the rank of a batch of columns")
    batch = sizes.of_shape((1, *columns) if len(columns) == 2 else columns)
    rank = geometry.rank_of_fold(given, axes, size)
    windows = given.for_rank(rank, axes.last)
    sides = arguments.per_axis("output_size", size or (None,), rank)
    return windows, geometry.folded(windows, batch, sizes.of_shape(sides)).static_shape()


def _apply_or_convert(
    weights: Any, columns: tf.Tensor, windows: Windows
) -> tuple[tf.Tensor, tf.Tensor | None]:
    """The kernels blend only floats, so integer columns are scaled here."""
    inexact = arguments.is_inexact(columns.dtype)
    if not inexact and not arguments.tensor("weights", weights).dtype.is_integer:
        raise TypeError(f"weights must be integers for an input of dtype {columns.dtype.name}")
    weights = arguments.real_tensor(
        "weights", weights, arguments.sum_dtype(columns.dtype).real_dtype
    )
    windows.check_weights(weights.shape)
    if inexact:
        return columns, weights
    shape = sizes.of_tensor(columns)
    split = geometry.split_taps(windows, shape)
    columns = tf.reshape(sizes.checked(columns, split.faults), split.shape)
    return columns * tf.reshape(weights, [math.prod(windows.ksizes), 1]), None

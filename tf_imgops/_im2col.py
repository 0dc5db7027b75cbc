"""im2col: its arguments, native call and gradient."""

import functools
from typing import Any

import tensorflow as tf

from tf_imgops import _arguments, _backward, _native, _symbolic, _windows
from tf_imgops._arguments import Shape
from tf_imgops._portable import patches as portable_patches

NAMES = ("ksizes", "strides", "dilations", "pads")


@_symbolic.operator
def im2col(
    x: Any,
    ksizes: Any,
    strides: Any = 1,
    dilations: Any = 1,
    pads: Any = 0,
    *,
    data_format: str | None = "NCHW",
    name: str | None = None,
) -> tf.Tensor:
    """Copies every sliding window of an image into a column.

    >>> x = tf.reshape(tf.range(6), [1, 1, 2, 3])
    >>> tf_imgops.im2col(x, ksizes=2)[0, 0].numpy().tolist()
    [[0, 1], [1, 2], [3, 4], [4, 5]]

    Args:
        x: `[N, C, H, W]`, or `[N, C, D, H, W]` for volumes.
        ksizes: The window's size: an int, or one per spatial axis.
        strides: The step between windows, likewise.
        dilations: The step between a window's taps, likewise.
        pads: Zeros around the image: an int or a `(before, after)` pair per axis, one int for all
            axes, "valid" or "same".
        data_format: "NCHW", "NHWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        `[N, C, K, L]` for K taps and L windows, or `[N, L, K, C]` for channels-last.
    """
    given = _windows.Given.parse(NAMES, ksizes, strides, dilations, pads)
    x = _arguments.tensor("x", x)
    windows, shape = _plan(
        given, _arguments.channels_last(data_format), _arguments.shape_of("x", x)
    )
    if _native.in_use():
        return _native.ops.imgops_im2_col(x, *windows, name=name)
    return _arguments.with_shape(tf.identity(portable_patches.im2col(x, windows), name), shape)


@functools.lru_cache(maxsize=256)
def _plan(given: _windows.Given, last: bool, image: Shape) -> tuple[_windows.Windows, Shape]:
    if len(image) not in (4, 5):
        raise ValueError(f"x must have rank 4, or 5 for volumes, got shape {list(image)}")
    windows = given.for_rank(len(image) - 2, last)
    count = _arguments.product(windows.counts(image[windows.spatial_axes]))
    taps = _arguments.product(windows.ksizes)
    shape = (image[0], count, taps, image[-1]) if last else (*image[:2], taps, count)
    return windows, _arguments.within_limit(shape)


@tf.RegisterGradient("Imgops>Im2Col")
def _im2col_gradient(op: tf.Operation, dy: tf.Tensor) -> tf.Tensor:
    windows = _windows.Windows.of_op(op)
    size = _backward.sizes(op.inputs[0], windows.spatial_axes)
    no_weights = _native.constant((), tf.float32)
    return _native.ops.imgops_fold(dy, size, no_weights, allow_empty=True, **windows._asdict())

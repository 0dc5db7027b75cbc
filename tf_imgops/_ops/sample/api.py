"""sample, warp and grid_sample."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from tf_imgops._ops.glimpse.geometry import HALF_PRECISION_STEPS
from tf_imgops._ops.patches.api import fold, unfold
from tf_imgops._ops.sample import geometry, portable
from tf_imgops._ops.sample.geometry import Options
from tf_imgops._runtime import arguments, form, internals, layout, public, replay, sizes
from tf_imgops._runtime.arguments import Shape, TensorLike
from tf_imgops._runtime.library import ops


@public.operator
def sample(
    x: TensorLike,
    points: TensorLike,
    *,
    weights: TensorLike | None = None,
    interpolation: str = "bilinear",
    pad_mode: str | Sequence[str] = "constant",
    constant_value: TensorLike | None = None,
    data_format: str | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Reads an image between its pixels, and perhaps adds up the samples by weights.

    >>> x = tf.constant([[[10.0], [20.0], [40.0]]])
    >>> tf_imgops.sample(x, [[[0.5], [2.0], [2.5]]], data_format="NWC")[0].numpy().tolist()
    [[15.0], [40.0], [20.0]]

    Args:
        x: A batch of signals, images or volumes, or one image, with S spatial axes.
        points: `[N, ..., S]` in pixels, height first, with the middle of pixel `i` at `i`. With
            weights, `[N, ..., G, P, S]`.
        weights: `[N, ..., G, P]`, of x's dtype. Each of G groups of channels gives the weighted sum
            of its P samples, which are never held.
        interpolation: "nearest", which takes any dtype, "bilinear" or "bicubic".
        pad_mode: How the image goes on outside, as `mode` of `pad_to`.
        constant_value: What mode "constant" pads with, and what a point that is not finite gives;
            0 by default.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        `[N, ..., C]`, or `[N, C, ...]` for channels-first.
    """
    options = Options.parse(interpolation, pad_mode, "pixels")._replace(
        weighted=weights is not None
    )
    return _call(x, points, weights, constant_value, options, data_format, name)


@public.operator
def warp(
    x: TensorLike,
    flow: TensorLike,
    *,
    interpolation: str = "bilinear",
    pad_mode: str | Sequence[str] = "constant",
    constant_value: TensorLike | None = None,
    data_format: str | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Gives each pixel `p` the sample of `x` at `p + flow[p]`.

    >>> x = tf.constant([[[10.0], [20.0], [40.0]]])
    >>> flow = tf.fill([1, 3, 1], 0.5)
    >>> tf_imgops.warp(x, flow, pad_mode="edge", data_format="NWC")[0].numpy().tolist()
    [[15.0], [30.0], [40.0]]

    Args:
        x: A batch of signals, images or volumes, or one image.
        flow: In x's layout, with a channel for each spatial axis, height first.
        interpolation: "nearest", which takes any dtype, "bilinear" or "bicubic".
        pad_mode: How the image goes on outside, as `mode` of `pad_to`.
        constant_value: What mode "constant" pads with, and what a flow that is not finite gives;
            0 by default.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        The pixels of `flow`, each with the channels of `x`.
    """
    options = Options.parse(interpolation, pad_mode, "flow")
    return _call(x, flow, None, constant_value, options, data_format, name)


@public.operator
def grid_sample(
    input: TensorLike,
    grid: TensorLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    data_format: str | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """PyTorch's `F.grid_sample`, but for the layout, which follows Keras unless it is given.

    >>> x = tf.reshape(tf.range(4.0), [1, 1, 2, 2])
    >>> float(tf_imgops.grid_sample(x, [[[[0.5, 0.0]]]], data_format="NCHW")[0, 0, 0, 0])
    2.0

    Args:
        input: A batch of images or volumes.
        grid: `[N, H, W, 2]` or `[N, D, H, W, 3]` in either layout: from -1 to 1, width first.
        mode: "bilinear", "nearest" or "bicubic".
        padding_mode: "zeros", "border" or "reflection".
        align_corners: Whether -1 and 1 are the middles of the outer pixels, and not their edges.
        data_format: "NCHW", "NHWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        The pixels of `grid`, each with the channels of `input`.
    """
    options = Options.of_pytorch(mode, padding_mode, align_corners)
    return _call(input, grid, None, None, options, data_format, name)


def _call(
    x: TensorLike,
    points: TensorLike,
    weights: TensorLike | None,
    constant_value: TensorLike | None,
    options: Options,
    data_format: str | None,
    name: str | None,
) -> tf.Tensor:
    name, axes = arguments.op_name(name), layout.parse(data_format)
    if options.weighted:
        x, weights = arguments.floats({"x": x, "weights": weights})
    x, given = arguments.tensor("x", x), arguments.tensor(options.points_name, points)
    if options.taps > 1 and not x.dtype.is_floating:
        raise arguments.DtypeError(
            f"{options.interpolation} interpolation needs real floats, got {x.dtype.name}; "
            "cast x, or take the nearest pixel"
        )
    wide = tf.float64 if given.dtype is tf.float64 else tf.float32
    points, constant = arguments.real_tensor(options.points_name, given, wide), None
    if constant_value is not None:
        constant = arguments.fill_value("constant_value", constant_value, x.dtype)
    image, moves_flow = arguments.shape_of("x", x), options.coordinates == "flow" and not axes.last
    shapes = [
        () if t is None else arguments.shape_of(options.points_name, t) for t in (points, weights)
    ]
    options, one_image, shape = _plan(options, axes, image, *shapes)
    if one_image:
        x, points = tf.expand_dims(x, 0), tf.expand_dims(points, 0)
        weights = None if weights is None else tf.expand_dims(weights, 0)
    if not axes.last:
        x, points = _moved(x, to_last=True), _moved(points, to_last=True) if moves_flow else points
    if options.coordinates == "pixels" and given.dtype in HALF_PRECISION_STEPS:
        points = sizes.checked(
            points, geometry.precision_faults(sizes.of_tensor(x)[1:-1], given.dtype)
        )

    may_vary = internals.tracing_for_xla() and None in shapes[0][1:]
    if form.is_native(x, shape) and not may_vary:
        optional = [sizes.constant((), x.dtype) if t is None else t for t in (weights, constant)]
        y = replay.run(ops.imgops_sample, x, points, *optional, *options, name=name)
    else:
        y = tf.identity(portable.sample(x, points, weights, constant, options), name)
    y = sizes.with_shape(y, shape)
    y = y if axes.last else _moved(y, to_last=False)
    return tf.squeeze(y, 0) if one_image else y


@functools.lru_cache(maxsize=256)
def _plan(
    options: Options, axes: layout.Layout, image: Shape, points: Shape, weights: Shape
) -> tuple[Options, bool, Shape]:
    """With a mode for each axis; whether the inputs need a batch axis; and the result's shape with
    that axis, channels last."""
    options = options._replace(modes=axes.per_axis("pad_mode", options.modes, image))
    one_image = axes.is_one_image(len(image))
    shapes = [sizes.of_shape((1, *s) if one_image else s) for s in (image, points, weights)]
    for shape in shapes[: 1 + (options.coordinates == "flow")] if not axes.last else ():
        shape[1:] = [*shape[2:], *shape[1:2]]
    return options, one_image, geometry.sampled(options, *shapes).static_shape()


def _moved(x: tf.Tensor, to_last: bool) -> tf.Tensor:
    """The kernels take their channels last. Windows that do not overlap make a transpose, and ours
    is several times as fast as TensorFlow's."""
    shape = sizes.of_tensor(x)
    channels, sides = (shape[1], shape[2:]) if to_last else (shape[-1], shape[1:-1])
    plain = x.dtype.is_floating and sizes.is_static(channels) and not internals.tracing_for_xla()
    if not (
        plain
        and sizes.is_static(*sides)
        and 0 < channels * (pixels := sizes.product(sides)) <= arguments.MAX_ARGUMENT
        and form.is_native(x, tuple(x.shape))
    ):
        return layout.to_last(x) if to_last else layout.to_first(x)
    if to_last:
        y = fold(
            tf.reshape(x, [shape[0], channels, pixels]),
            channels * pixels,
            channels,
            stride=channels,
            data_format="NCW",
        )
        return tf.reshape(y, [shape[0], *sides, channels])
    y = unfold(
        tf.reshape(x, [shape[0], 1, pixels * channels]),
        channels,
        stride=channels,
        data_format="NCW",
    )
    return tf.reshape(y, [shape[0], channels, *sides])

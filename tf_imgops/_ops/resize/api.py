"""resize_nearest."""

import functools

import tensorflow as tf

from tf_imgops._ops.resize import geometry, portable
from tf_imgops._runtime import arguments, form, layout, public, replay, sizes
from tf_imgops._runtime.arguments import Floats, RunTimeInts, Shape, TensorLike
from tf_imgops._runtime.library import ops


@public.operator
def resize_nearest(
    input: TensorLike,
    out_shape: RunTimeInts | None = None,
    scale: Floats | tf.Tensor | None = None,
    name: str | None = None,
    actual_shape: RunTimeInts | None = None,
    align_corners: bool = True,
    data_format: str | None = "NCHW",
    *,
    half_pixel_centers: bool = False,
) -> tf.Tensor:
    """Resizes images by copying the nearest pixel, so that any dtype stays exact.

    >>> tf_imgops.resize_nearest([[[[1, 2, 3]]]], [1, 6], align_corners=False).numpy().tolist()
    [[[[1, 1, 2, 2, 3, 3]]]]

    Args:
        input: One image `[C, H, W]`, a batch `[N, C, H, W]`, volumes `[N, C, D, H, W]`,
            or with "NCW" signals `[N, C, W]`.
        out_shape: The new size: a 1-D tensor, or a list of ints and scalar tensors.
        scale: Without `out_shape`, a factor for the size: one for all axes, or one per axis.
        name: A name for the op.
        actual_shape: Overrides both `out_shape` and `scale`, as in Paddle.
        align_corners: Maps the corner pixels onto each other. If False, this is PyTorch's
            "nearest".
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        half_pixel_centers: Overrides `align_corners` and samples at pixel centres, like
            `tf.image.resize` and PyTorch's "nearest-exact".

    Returns:
        The resized images.
    """
    name, spelling = arguments.op_name(name), layout.parse(data_format)
    sampling = geometry.parse_sampling(align_corners, half_pixel_centers)
    x = arguments.tensor("input", input)
    if out_shape is None and scale is None and actual_shape is None:
        raise ValueError("one of out_shape and scale must be given, but both are None")
    size, factors = arguments.Integers(()), geometry.Scale(())
    if actual_shape is not None:
        given, size = "actual_shape", arguments.run_time_integers("actual_shape", actual_shape)
    elif out_shape is not None:
        given, size = "out_shape", arguments.run_time_integers("out_shape", out_shape)
    else:
        given, factors = "scale", geometry.parse_scale(scale)
    values = factors.known if given == "scale" else size.known
    image = arguments.shape_of("input", x)
    axes, shape = _plan(spelling, image, given, values)

    # A custom call needs the first axis to be a batch, if its size is unknown.
    whole = geometry.repeats_pixels(image, shape, axes, sampling)
    if not form.is_native(x, shape, fuses=axes.start == 0 and image[0] is None, fuses_on_gpu=whole):
        y = tf.identity(portable.resize(x, axes, size, factors, sampling), name)
    elif len(axes) > 1:
        y = replay.run(
            ops.imgops_resize_nearest,
            x,
            sizes.of_integers(size),
            factors.vector(),
            sampling,
            spelling.last,
            name=name,
        )
    else:  # a signal is an image of one row
        vectors = [
            tf.concat([tf.ones([1], vector.dtype), vector], 0) if used else vector
            for vector, used in [
                (sizes.of_integers(size), given != "scale"),
                (factors.vector(), given == "scale"),
            ]
        ]
        rows = tf.expand_dims(x, axes.start)
        y = ops.imgops_resize_nearest(rows, *vectors, sampling, spelling.last, name)
        y = tf.squeeze(y, axes.start)
    return sizes.with_shape(y, shape)


@functools.lru_cache(maxsize=256)
def _plan(
    spelling: layout.Layout, image: Shape, given: str, values: Shape | None
) -> tuple[range, Shape]:
    """`values` are those of the argument named `given`."""
    axes = spelling.spatial_axes("input", image)
    if given == "scale":
        factors = sizes.of_shape(spelling.per_axis(given, values or (None,), image))
        return axes, geometry.scaled(sizes.of_shape(image), axes, factors).static_shape()
    if values is not None and len(values) != len(axes):
        raise ValueError(
            f"{given} must have {len(axes)} values for input of shape {list(image)}, got "
            f"{list(values)}{spelling.count_hint(len(image), len(values))}"
        )
    size = sizes.of_shape(values or (None,) * len(axes))
    return axes, geometry.resized(sizes.of_shape(image), axes, size).static_shape()

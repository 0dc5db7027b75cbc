"""neighborhood_attention."""

from collections.abc import Callable

import tensorflow as tf

from tf_imgops._ops.attention import geometry, portable
from tf_imgops._ops.attention.geometry import Options
from tf_imgops._runtime import arguments, form, gpu, layout, public, sizes
from tf_imgops._runtime.arguments import Int, Ints, TensorLike
from tf_imgops._runtime.library import ops

_FUSED_DEPTHS = (32, 64, 128)
# The widest window whose bias, and the sums of its gradient, fit a block's shared memory.
_MOST_BIASED_TAPS, _MOST_TAPS = 19, 1 << 12


@public.operator
def neighborhood_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    kernel_size: Ints,
    dilation: Ints = 1,
    *,
    heads: Int = 1,
    bias: TensorLike | None = None,
    scale: float | None = None,
    mask: TensorLike | None = None,
    data_format: str | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Each pixel attends to the window around it, which slides back into the image at an edge.

    >>> x = tf.constant([[[1.0], [2.0], [6.0]]])
    >>> tf_imgops.neighborhood_attention(0 * x, x, x, 2, data_format="NWC")[0].numpy().tolist()
    [[1.5], [1.5], [4.0]]

    Args:
        query: A batch of signals, images or volumes, or one image, of floats. The heads lie side by
            side in the channels.
        key: Of the same shape and dtype.
        value: Likewise.
        kernel_size: The window's size: an int, or one per spatial axis.
        dilation: The step between a window's taps, likewise.
        heads: How many heads share the channels.
        bias: `[heads, 2 * kernel_size - 1, ...]`, added to the scores by the key's offset.
        scale: A factor for the scores. By default, one over the root of a head's channels.
        mask: Bools with the batch and the spatial axes. A false key takes no part.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        A tensor like `query`.
    """
    options, axes = Options.parse(kernel_size, dilation, heads, scale), layout.parse(data_format)
    return attend(query, key, value, bias, mask, options, axes, arguments.op_name(name))


def attend(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    bias: TensorLike | None,
    mask: TensorLike | None,
    options: Options,
    axes: layout.Layout,
    name: str | None = None,
    drop: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> tf.Tensor:
    given = arguments.floats({"query": query, "key": key, "value": value})
    image = arguments.shape_of("query", given[0])
    options, one_image = options.for_image(axes, image), axes.is_one_image(len(image))
    others = {"key": given[1], "value": given[2]}
    if bias is not None:
        others["bias"] = arguments.real_tensor("bias", bias, arguments.sum_dtype(given[0].dtype))
    if mask is not None:
        others["mask"] = arguments.tensor("mask", mask)
        if not others["mask"].dtype.is_bool:
            raise TypeError("mask must hold bools; compare it with a threshold, as in mask > 0")
    tensors = {"query": given[0]} | others
    for role, x in tensors.items():
        rank = len(arguments.shape_of(role, x))
        x = tf.expand_dims(x, 0) if one_image and role != "bias" else x
        moves = not axes.last and role not in ("bias", "mask") and rank == len(image)
        tensors[role] = layout.to_last(x) if moves else x

    query = tensors.pop("query")
    shapes = {role: sizes.of_tensor(x) for role, x in tensors.items()}
    query = sizes.checked(query, geometry.faults(options, sizes.of_tensor(query), shapes))
    key, value, bias, mask = map(tensors.get, ("key", "value", "bias", "mask"))
    if mask is None and drop is None and _fuses(query, options, bias is not None):
        scale = (
            (query.shape[-1] // options.heads) ** -0.5 if options.scale is None else options.scale
        )
        bias = sizes.constant((), tf.float32) if bias is None else bias
        factor = sizes.constant((scale,), tf.float32)
        y, _ = ops.imgops_neighborhood_attention(query, key, value, bias, factor, *options[:3])
    else:
        y = sizes.with_shape(
            portable.attention(query, key, value, bias, mask, options, drop), tuple(query.shape)
        )
    y = y if axes.last else layout.to_first(y)
    return tf.squeeze(y, 0, name) if one_image else tf.identity(y, name) if name else y


def _fuses(query: tf.Tensor, options: Options, has_bias: bool) -> bool:
    return (
        query.dtype.size == 2
        and len(options.ksizes) == 2
        and query.shape[-1] in [depth * options.heads for depth in _FUSED_DEPTHS]
        and max(options.ksizes) <= (_MOST_BIASED_TAPS if has_bias else _MOST_TAPS)
        and gpu.has_tensor_cores()
        and form.is_native(query, tuple(query.shape))
    )

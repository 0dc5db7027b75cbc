"""Neighbourhood attention as a correlation, a softmax and a filter, which may each be native."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_imgops._ops.attention.geometry import Options
from tf_imgops._ops.local import portable as local
from tf_imgops._ops.local.api import local_correlation, local_filter
from tf_imgops._runtime import arguments, sizes, stock
from tf_imgops._runtime.sizes import Size


def attention(
    query: tf.Tensor,
    key: tf.Tensor,
    value: tf.Tensor,
    bias: tf.Tensor | None,
    mask: tf.Tensor | None,
    options: Options,
    drop: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> tf.Tensor:
    """For batches with their channels last. `drop` is applied to the shares."""
    (batch, *sides, channels), wide = sizes.of_tensor(query), arguments.sum_dtype(query.dtype)
    scale = (
        tf.cast(channels // options.heads, wide) ** -0.5 if options.scale is None else options.scale
    )
    query *= tf.cast(tf.convert_to_tensor(scale, wide), query.dtype)
    if mask is not None:
        mask = tf.expand_dims(mask, -1)
        key, value = (tf.where(mask, x, tf.zeros([], x.dtype)) for x in (key, value))
        mask = tf.cast(mask, tf.float32)

    # A short axis is padded until a window fits, with keys that take no part.
    windows = zip(sides, options.ksizes, options.dilations, strict=True)
    padded = [sizes.maximum(n, taps * dilation) for n, taps, dilation in windows]
    if not sizes.is_static(*sides) or padded != sides:
        mask = tf.ones([1, *sides, 1]) if mask is None else mask
        query, key, value, mask = (_resized(x, padded) for x in (query, key, value, mask))

    window = options.ksizes, options.dilations, "inside"
    pixels, taps = sizes.product(padded), sizes.product(options.ksizes)
    scores = local_correlation(query, key, *window, groups=options.heads, data_format="NWC")
    scores = tf.reshape(tf.cast(scores, wide), [batch, pixels, options.heads, taps])
    if bias is not None:
        table = tf.reshape(tf.cast(bias, wide), [options.heads, -1])
        scores += tf.transpose(stock.gather(table, 1, _offsets(padded, options)), [1, 0, 2])
    if mask is None:
        shares = tf.nn.softmax(scores)
    else:
        counts = local_correlation(tf.ones_like(mask), mask, *window, data_format="NWC") > 0
        counts = tf.reshape(counts, [sizes.of_tensor(mask)[0], pixels, 1, taps])
        shares = tf.where(counts, tf.nn.softmax(tf.where(counts, scores, wide.min)), 0)
    shares = tf.cast(drop(shares) if drop else shares, value.dtype)
    shares = tf.reshape(shares, [batch, *padded, options.heads * taps])
    y = local_filter(value, shares, *window, groups=options.heads, data_format="NWC")
    return y if mask is None else _resized(y, sides)


def _resized(x: tf.Tensor, sides: Sequence[Size]) -> tf.Tensor:
    for axis, n in enumerate(sides, 1):
        x = stock.shifted(x, axis, 0, n)
    return x


def _offsets(sides: Sequence[Size], options: Options) -> tf.Tensor:
    """For [pixels, taps], the entry of one head's bias."""
    entries = tf.zeros([1, 1], tf.int32)
    for n, taps, dilation in zip(sides, options.ksizes, options.dilations, strict=True):
        first = local.first_members(n, taps, dilation) - stock.arange(n) // dilation + taps - 1
        own = tf.expand_dims(first, 1) + stock.arange(taps)
        pixels, outer = sizes.of_tensor(entries)
        both = tf.reshape(entries, [pixels, 1, outer, 1]) * (2 * taps - 1) + tf.expand_dims(own, 1)
        entries = tf.reshape(both, [pixels * n, outer * taps])
    return entries

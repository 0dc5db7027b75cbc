"""extract_glimpse: its arguments and native call."""

import functools
import random
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops import _arguments, _glimpse_gradients, _native, _symbolic  # noqa: F401
from tf_imgops._arguments import Shape
from tf_imgops._glimpse_options import Options
from tf_imgops._portable import glimpse as portable_glimpse

_entropy = random.SystemRandom()


@_symbolic.operator
def extract_glimpse(
    x: Any,
    size: Any,
    offsets: Any,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    noise: str = "uniform",
    *,
    interpolation: str = "nearest",
    seed: Any = None,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> tf.Tensor:
    """Cuts a window out of each image, around an offset of its own.

    >>> x = tf.reshape(tf.range(9.0), [1, 3, 3, 1])
    >>> y = tf_imgops.extract_glimpse(x, (2, 2), [[1, 1]], centered=False, normalized=False)
    >>> y[0, :, :, 0].numpy().tolist()
    [[0.0, 1.0], [3.0, 4.0]]

    Args:
        x: `[N, H, W, C]`.
        size: The window's constant `(height, width)`.
        offsets: The `(y, x)` of each window's centre: `[N, 2]`, or `[N, G, 2]` for G windows per
            image.
        centered: Measures offsets from the image's centre, and halves them.
        normalized: Measures offsets in units of the image's size. With `centered`, -1 and 1 are
            the image's edges.
        uniform_noise: Must be False for any `noise` but "uniform", as in MindSpore.
        noise: What lies outside the image: "uniform" in [-1, 1), "gaussian" or "zero".
        interpolation: "nearest", or "bilinear", which gives `offsets` a gradient.
        seed: An int or two integers, for the same noise on every call.
        data_format: "NHWC", "NCHW", or None for Keras's setting.
        name: A name for the op.

    Returns:
        `[N, height, width, C]`, or `[N, G, height, width, C]`.
    """
    options = Options.parse(
        size, centered, normalized, uniform_noise, noise, interpolation, data_format
    )
    x = _arguments.tensor("x", x)
    offsets = _arguments.real_tensor("offsets", offsets, tf.float32)
    shape = _output_shape(
        options, x.dtype, _arguments.shape_of("x", x), _arguments.shape_of("offsets", offsets)
    )
    seed = None if seed is None else _parse_seed(seed)
    if not _native.in_use():
        y = tf.identity(portable_glimpse.glimpse(x, offsets, seed, options), name)
        return _arguments.with_shape(y, shape)
    if options.noise == "zero":
        seed = _native.constant((), tf.int64)
    elif seed is None:
        seed = _fresh_seed()
    return _native.ops.imgops_glimpse(x, offsets, seed, *options, name=name)


@functools.lru_cache(maxsize=256)
def _output_shape(options: Options, dtype: tf.DType, image: Shape, offsets: Shape) -> Shape:
    if len(image) != 4:
        raise ValueError(f"x must be a 4-D tensor, got shape {list(image)}")
    if len(offsets) not in (2, 3) or offsets[-1] not in (2, None):
        raise ValueError(f"offsets must have shape [N, 2] or [N, G, 2], got {list(offsets)}")
    if None not in (image[0], offsets[0]) and image[0] != offsets[0]:
        raise ValueError(f"offsets has a batch of {offsets[0]}, but x has a batch of {image[0]}")
    if not _arguments.is_inexact(dtype):
        if options.bilinear:
            raise _arguments.DtypeError(
                f"interpolation='bilinear' needs floats, but x is {dtype.name}"
            )
        if options.noise != "zero":
            raise _arguments.DtypeError(
                f"x of dtype {dtype.name} needs noise='zero' and uniform_noise=False, "
                f"got noise={options.noise!r}"
            )
    windows = (offsets[0] if image[0] is None else image[0], *offsets[1:-1])
    window = (*options.size, image[3]) if options.channels_last else (image[1], *options.size)
    return _arguments.within_limit(windows + window)


def _parse_seed(seed: Any) -> tf.Tensor:
    if not _arguments.is_tensor(seed):
        values = _arguments.plain("seed", seed)
        values = values if isinstance(values, list | tuple) else [values, 0]
        if not any(map(_arguments.is_tensor, values)):
            values = [_arguments.integer("seed", value, seed) for value in values]
            values = _native.constant(tuple((n + 2**63) % 2**64 - 2**63 for n in values), tf.int64)
        seed = values
    seed = tf.convert_to_tensor(seed)
    if not seed.dtype.is_integer:
        raise TypeError(f"seed must be an int or two integers, got dtype {seed.dtype.name}")
    if seed.shape.rank == 0:
        seed = tf.stack([seed, 0])
    if not seed.shape.is_compatible_with([2]):
        raise ValueError(f"seed must be an int or two integers, got shape {seed.shape}")
    return seed if seed.dtype is tf.int64 else tf.cast(seed, tf.int64)


def _fresh_seed() -> Any:
    if not tf.executing_eagerly():
        return tf.random.uniform([2], maxval=tf.int64.max, dtype=tf.int64)
    # After tf.random.set_seed this pair is new on each call, yet repeatable. It saves running a
    # random op, of which TensorFlow would keep a kernel for each pair.
    pair = tf.compat.v1.random.get_seed(None)
    return np.array((_entropy.getrandbits(63), 0) if pair[0] is None else pair, np.int64)

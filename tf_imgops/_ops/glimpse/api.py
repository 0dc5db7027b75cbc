"""extract_glimpse."""

import functools
import random
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._ops.glimpse import geometry, portable
from tf_imgops._ops.glimpse.geometry import Options
from tf_imgops._runtime import arguments, form, internals, public, replay, sizes
from tf_imgops._runtime.arguments import Ints, RunTimeInts, Shape, TensorLike
from tf_imgops._runtime.library import ops

_entropy = random.SystemRandom()


@public.operator
def extract_glimpse(
    x: TensorLike,
    size: Ints,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool | None = None,
    noise: str = "uniform",
    *,
    interpolation: str = "nearest",
    seed: RunTimeInts | None = None,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> tf.Tensor:
    """Cuts a glimpse out of each image, around an offset of its own.

    >>> x = tf.reshape(tf.range(9.0), [1, 3, 3, 1])
    >>> y = tf_imgops.extract_glimpse(x, (2, 2), [[1, 1]], centered=False, normalized=False)
    >>> y[0, :, :, 0].numpy().tolist()
    [[0.0, 1.0], [3.0, 4.0]]

    Args:
        x: `[N, H, W, C]`.
        size: The glimpse's constant `(height, width)`.
        offsets: The `(y, x)` of each glimpse's centre: `[N, 2]`, or `[N, G, 2]` for G per image.
        centered: Measures offsets from the image's centre, and halves them.
        normalized: Measures offsets in units of the image's size. With `centered`, -1 and 1 are
            the image's edges.
        uniform_noise: MindSpore's, and not needed. True with another `noise` is an error.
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
    name, x = arguments.op_name(name), arguments.tensor("x", x)
    given = arguments.tensor("offsets", offsets) if hasattr(offsets, "dtype") else None
    offsets = arguments.real_tensor("offsets", offsets if given is None else given, tf.float32)
    shape = _output_shape(
        options, x.dtype, arguments.shape_of("x", x), arguments.shape_of("offsets", offsets)
    )
    if given is not None and given.dtype in geometry.HALF_PRECISION_STEPS:
        faults = geometry.precision_faults(options, sizes.of_tensor(x), given.dtype)
        offsets = sizes.checked(offsets, faults)
    if seed is None:
        require_one_pass(options.noise)
    else:
        seed = _parse_seed(seed)
    if not form.is_native(x, shape):
        y = tf.identity(portable.glimpse(x, offsets, seed, options), name)
        return sizes.with_shape(y, shape)
    if options.noise == "zero":
        seed = sizes.constant((), tf.int64)
    elif seed is None:
        seed = _fresh_seed()
    return replay.run(ops.imgops_glimpse, x, offsets, seed, *options, name=name)


def require_one_pass(noise: str) -> None:
    """For noise that is new on each call."""
    if noise != "zero" and internals.is_recomputed():
        raise ValueError(
            "this glimpse is computed again for its gradient, by tf.recompute_grad or a "
            "keras.RematScope, and would draw other noise then. Use noise='zero', or call "
            "extract_glimpse with a `seed` that is drawn outside the recomputed function."
        )


@functools.lru_cache(maxsize=256)
def _output_shape(options: Options, dtype: tf.DType, image: Shape, offsets: Shape) -> Shape:
    shape = geometry.glimpses(
        options, sizes.of_shape(image), sizes.of_shape(offsets)
    ).static_shape()
    if not arguments.is_inexact(dtype):
        if options.bilinear:
            raise arguments.DtypeError(
                f"interpolation='bilinear' needs floats, but x is {dtype.name}"
            )
        if options.noise != "zero":
            raise arguments.DtypeError(
                f"x of dtype {dtype.name} needs noise='zero', got noise={options.noise!r}"
            )
    return shape


def _parse_seed(seed: Any) -> tf.Tensor:
    if not arguments.is_tensor(seed):
        values = arguments.plain("seed", seed)
        values = values if isinstance(values, list | tuple) else [values, 0]
        if not any(map(arguments.is_tensor, values)):
            values = [arguments.integer("seed", value, seed) for value in values]
            values = sizes.constant(tuple((n + 2**63) % 2**64 - 2**63 for n in values), tf.int64)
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

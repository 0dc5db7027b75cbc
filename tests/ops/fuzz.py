"""Feeds the raw ops and their shape functions hostile arguments, past the Python checks.

    TF_ENABLE_ONEDNN_OPTS=0 python -m tests.ops.fuzz CASES [SEED]

Every input value is zero, so a result that is not all zero was not fully written: without oneDNN
TensorFlow allocates through malloc, which is told to fill new memory with other bytes. Memory is
capped, so that huge valid calls fail to allocate.
"""

import collections
import ctypes
import random
import re
import resource
import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from tf_imgops._runtime.library import ops

EDGES = [0, 2**31, 2**32, 2**40, 2**62, 2**63 - 3]
DTYPES = ["bool", "uint8", "int16", "int32", "int64", "float16", "float32", "float64", "complex128"]
WILD = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, 2.0**63, 1e-40, -1, 0]
M_PERTURB = -6
rng = random.Random()


def rarely(one_in=30):
    return rng.randrange(one_in) == 0


def number(low, high):
    if rarely():
        return (rng.choice(EDGES) + rng.randint(-2, 2)) * rng.choice([1, 1, -1])
    return rng.randint(low, high)


def numbers(count, low, high):
    return [number(low, high) for _ in range(rng.randint(0, 20) if rarely(60) else count)]


def vector(values):
    array = np.array(values, np.int64)
    array = array.astype(np.int32) if rarely(3) else array
    return array[None] if rarely(60) else array


def dimensions(rank):
    return [0 if rarely() else rng.randint(1, 5 if rank < 6 else 2) for _ in range(rank)]


def zeros(shape, dtype):
    """Now and then of another shape, or empty with huge sides."""
    shape = list(shape)
    if rarely(20):
        shape = dimensions(rng.randint(0, 9))
    elif rarely(20) and shape:
        shape[rng.randrange(len(shape))] = rng.randint(0, 7)
    elif rarely(60) and len(shape) > 1:
        empty, huge = rng.sample(range(len(shape)), 2)
        shape[empty], shape[huge] = 0, rng.choice([2**31 - 1, 2**31, 2**39, 2**45])
    return tf.zeros(shape, dtype) if 0 in shape else tf.constant(np.zeros(shape, dtype))


def floats(shape, low, high):
    values = [
        rng.choice(WILD) if rarely(8) else rng.uniform(low, high) for _ in range(np.prod(shape))
    ]
    return np.float32(values).reshape(shape)


def flag():
    return rng.random() < 0.5


def draw_pad(dtype):
    rank, modes = rng.randint(0, 8), ["constant", "edge", "reflect", "symmetric", "circular"]
    pairs = rng.randint(0, min(rank, 4))
    attributes = {
        "modes": rng.choices(modes + ["?"] * rarely(), k=rng.choice([1, pairs])),
        "contiguous": flag(),
        "strict": rarely(5),
        "channels_last": rarely(4),
    }
    inputs = [zeros(dimensions(rank), dtype), vector(numbers(2 * pairs, -1, 2))]
    if flag():
        return ops.imgops_pad_grad, inputs, attributes
    return ops.imgops_pad, [*inputs, zeros(rng.choice([[], [0], [1]]), dtype)], attributes


def draw_resize(dtype):
    rank = rng.randint(3, 5)
    attributes = {
        "sampling": rng.choice(["floor", "align_corners", "half_pixel"]),
        "channels_last": flag(),
    }
    x, size = zeros(dimensions(rank), dtype), numbers(max(rank - 2, 2), 1, 9)
    if flag():
        return ops.imgops_resize_nearest_grad, [x, vector(size)], attributes
    scale = floats([rng.choice([1, 1, 2, 3, 0])], 0.5, 3)
    return ops.imgops_resize_nearest, [x, vector(size if flag() else []), scale], attributes


def draw_patches(dtype):
    rank, last = rng.randint(2, 3), flag()
    window = {name: numbers(rank, 1, 2) for name in ("ksizes", "strides", "dilations")}
    attributes = window | {"pads": numbers(2 * rank, 0, 2), "same": flag(), "channels_last": last}
    if flag():
        attributes["shares"] = rarely(4)
        return ops.imgops_im2_col, [zeros(dimensions(rank + 2), dtype)], attributes
    size = numbers(rank, 1, 5)
    kernel = [min(max(k, 0), 3) for k in window["ksizes"][:3]]
    count = np.prod(
        [
            min(max(-(-n // max(s, 1)), 0), 5)
            for n, s in zip(size[:3], window["strides"], strict=False)
        ],
        dtype=int,
    )
    batch, channels = dimensions(2)
    taps = np.prod(kernel, dtype=int)
    shape = [batch, count, taps, channels] if last else [batch, channels, taps, count]
    if flag():
        shape = [batch, count, taps * channels] if last else [batch, channels * taps, count]
    weights = zeros(kernel, "float64" if dtype in DTYPES[-2:] or rarely() else "float32")
    attributes |= {
        "same": not rarely(4),
        "weighted": rarely(3),
        "mean": rarely(3),
        "allow_empty": flag(),
    }
    return ops.imgops_fold, [zeros(shape, dtype), vector(size), weights], attributes


def draw_glimpse(dtype):
    (batch, *sides, channels), last, bilinear = dimensions(4), flag(), flag()
    size, windows = numbers(2, 1, 5), rng.choice([[batch], [batch, rng.randint(0, 3)]])
    attributes = {"size": size, "centered": flag(), "normalized": flag(), "bilinear": bilinear}
    attributes |= {"derivative": numbers(2, 0, int(bilinear)), "channels_last": last}
    attributes["noise"] = rng.choice(["zero", "zero", "uniform", "gaussian"])
    small = [min(max(n, 0), 5) for n in size[:3]]
    x = zeros([batch, *sides, channels] if last else [batch, channels, *sides], dtype)
    dy = zeros(windows + ([*small, channels] if last else [channels, *small]), dtype)
    offsets = floats(dimensions(rng.randint(1, 4)) if rarely() else [*windows, 2], -2, 5)
    seed = zeros([2], "int64")
    return rng.choice(
        [
            (ops.imgops_glimpse, [x, offsets, seed], attributes),
            (ops.imgops_glimpse_grad, [dy, offsets, vector(numbers(2, 0, 5))], attributes),
            (ops.imgops_glimpse_offsets_grad, [x, offsets, seed, dy], attributes),
        ]
    )


def draw_crops(dtype):
    rank, last, indexed = rng.randint(1, 3), flag(), flag()
    (batch, channels, *sides), size = dimensions(rank + 2), numbers(rank, 1, 4)
    tiling = flag()
    grid = (
        [rng.randint(0, 4)]
        if indexed or tiling
        else rng.choice([[batch], [batch, rng.randint(0, 3)]])
    )
    grid = dimensions(rng.randint(0, 3)) if rarely() else grid
    count = rank + (indexed or tiling)
    corners = np.int64([number(-3, 5) for _ in range(np.prod(grid, dtype=int) * count)]).reshape(
        *grid, count
    )
    small = [min(max(n, 0), 5) for n in size[:4]]
    x = zeros([batch, *sides, channels] if last else [batch, channels, *sides], dtype)
    crops = zeros(grid + ([*small, channels] if last else [channels, *small]), dtype)
    if tiling:
        weights = zeros(small, "float64" if dtype in DTYPES[-2:] or rarely() else "float32")
        inputs, attributes = (
            [x, corners, weights, vector(numbers(rank, 0, 2))],
            {"channels_last": last},
        )
        if flag():
            return ops.imgops_add_crops, [*inputs, crops], attributes
        return ops.imgops_divide_by_cover, inputs, attributes
    attributes = {"indexed": indexed, "channels_last": last}
    if flag():
        return ops.imgops_crops_grad, [crops, corners, vector(numbers(count, 0, 5))], attributes
    return (
        ops.imgops_crops,
        [x, corners, vector(size), zeros(rng.choice([[], [0]]), dtype)],
        attributes,
    )


def draw_local(dtype):
    rank, last, inside, groups = rng.randint(1, 3), flag(), rarely(3), number(1, 3)
    batch, members, *sides = dimensions(rank + 2)
    kernel, upsample = numbers(rank, 1, 2), numbers(rank, 1, 2)
    attributes = {"ksizes": kernel, "strides": numbers(rank, 1, 1), "upsample": upsample}
    attributes |= {"dilations": numbers(rank, 1, 2), "pads": numbers(2 * rank, 0, 0)}
    attributes |= {"same": not inside, "inside": inside, "groups": groups, "channels_last": last}
    fine = [n * min(max(u, 0), 2) for n, u in zip(sides, upsample, strict=False)]
    taps, count = np.prod(np.clip(kernel[:3], 0, 2), dtype=int), min(max(groups, 0), 3)
    x, values, weights = (
        zeros([batch, *size, channels] if last else [batch, channels, *size], dtype)
        for size, channels in [
            (sides, count * members),
            (fine, count * members),
            (fine, count * taps),
        ]
    )
    return rng.choice(
        [
            (ops.imgops_local_correlation, [values, x], attributes),
            (ops.imgops_local_filter, [x, weights], attributes),
            (
                ops.imgops_local_spread,
                [values, weights, vector([number(n, n) for n in sides])],
                attributes,
            ),
        ]
    )


def infer_shape(op, inputs, attributes):
    """Runs the shape function on inputs of which only some part is known."""
    inputs = [tf.convert_to_tensor(value) for value in inputs]
    with tf.Graph().as_default():
        vague = []
        for value in inputs:
            if 0 < value.shape.num_elements() < 30 and not rarely(3):
                vague.append(tf.constant(value.numpy()))
            else:
                shape = None if rarely(8) else [None if rarely(4) else n for n in value.shape]
                vague.append(tf.compat.v1.placeholder(value.dtype, shape))
        return op(*vague, **attributes).shape


def try_one():
    op, inputs, attributes = rng.choice(
        [draw_pad, draw_resize, draw_patches, draw_glimpse, draw_crops, draw_local]
    )(rng.choice(DTYPES))
    described = (op.__name__, [getattr(value, "shape", None) for value in inputs], attributes)
    inferred = tf.TensorShape(None)
    if rarely(4):
        try:
            inferred = infer_shape(op, inputs, attributes)
        except (ValueError, TypeError):
            inferred = None
    try:
        result = op(*inputs, **attributes)
    except (tf.errors.InvalidArgumentError, tf.errors.NotFoundError):
        return "refused"
    except tf.errors.ResourceExhaustedError:
        return "too large to allocate"
    assert inferred is not None and inferred.is_compatible_with(result.shape), described  # noqa: PT018
    if attributes.get("noise", "zero") == "zero" and result.shape.num_elements():
        assert not result.numpy().any(), described
    return "ran"


def cap_memory(spare):
    used = int(re.findall(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
    resource.setrlimit(
        resource.RLIMIT_AS, (used + spare, resource.getrlimit(resource.RLIMIT_AS)[1])
    )


def main(cases, seed=0):
    rng.seed(seed)
    ctypes.CDLL(None).mallopt(M_PERTURB, 165)
    tf.config.set_visible_devices([], "GPU")
    ops.imgops_pad(tf.zeros([999, 999]), [1, 1], 0.0, ["constant"])  # starts the threads
    outcomes, slowest = collections.Counter(), 0
    for case in range(cases):
        # The cap has to move, as TensorFlow keeps a kernel for every set of attributes it has seen.
        if case % 1000 == 0:
            cap_memory(1 << 30)
        started = time.perf_counter()
        outcomes[try_one()] += 1
        slowest = max(slowest, time.perf_counter() - started)
    print(f"{cases} cases: {dict(outcomes)}. The slowest took {slowest:.2f} s.")
    assert outcomes["ran"] > cases / 5 < outcomes["refused"]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

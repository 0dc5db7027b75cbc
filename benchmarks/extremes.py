"""Calls whose arguments range over all that the operators accept, to find the costly ones."""

import dataclasses
import math
import random
from collections.abc import Sequence
from typing import Any

from benchmarks.rows import Call

OPS = ("im2col", "fold", "pad", "resize", "glimpse", "crops")
_BYTES = {"uint8": 1, "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}
_MODES = ("constant", "edge", "reflect", "symmetric", "circular")


def _call(op: str, data_format: str, image: tuple[int, ...], **arguments: Any) -> Call:
    label = " ".join(f"{name}={value}" for name, value in arguments.items())
    return Call(op, label, data_format, image, arguments)


def _signal(op: str, batch: int, length: int, **arguments: Any) -> Call:
    return _call(op, "NHWC", (batch, 1, length, 1), **arguments)


# Each is of a kind that a table per row, or a scan of every window, makes a hundred times dearer.
KNOWN = [
    _call("glimpse", "NHWC", (1, 1620, 1620, 3), size=[8, 8], count=10_000),
    _call("pad", "NCHW", (1, 1, 100, 100, 100), paddings=[46] * 6, mode="edge", strict=False),
    _call("resize", "NCHW", (1, 1, 2, 2, 2), out_shape=[160] * 3),
    _signal("im2col", 8, 160_000, ksizes=[1, 16_384], strides=[1, 4096]),
    _signal("im2col", 1, 1_600_000, ksizes=[1, 400], strides=[1, 160]),
    _signal("resize", 1, 1_600_000, out_shape=[1, 4_410_000]),
    _signal("pad", 1, 1_600_000, paddings=[1_500_000] * 2, mode="reflect", strict=False),
]


# Glimpses that lie about half outside the image.
NOISY = [
    _call("glimpse", "NHWC", (8, side, side, 3), size=[side] * 2, count=count, noise=noise)
    for side, count in [(64, 16), (12, 400)]
    for noise in ("uniform", "gaussian")
]


def _spread(rng: random.Random, most: float) -> int:
    """From 1 to `most`, with every order of magnitude as likely as the next."""
    return int(math.exp(rng.uniform(0, math.log(most + 1))))


def _windows(rng: random.Random, size: list[int]) -> tuple[dict[str, Any], int]:
    ksizes, strides, dilations, pads, values = [], [], [], [], 1
    for n in size:
        pads.append(rng.choice([0, 0, _spread(rng, 8), _spread(rng, 4 * n)]))
        room = n + 2 * pads[-1]
        ksizes.append(k := _spread(rng, room))
        dilations.append(d := rng.choice([1, 1, _spread(rng, (room - 1) // max(k - 1, 1) or 1)]))
        strides.append(s := rng.choice([1, k, _spread(rng, k), _spread(rng, 4 * k)]))
        values *= k * ((room - d * (k - 1) - 1) // s + 1)
    pairs = [[p, p] for p in pads]
    return {"ksizes": ksizes, "strides": strides, "dilations": dilations, "pads": pairs}, values


def _arguments(rng: random.Random, op: str, size: list[int]) -> tuple[dict[str, Any], int]:
    """They come with the pixels that they make of one image."""
    longest = 4e6 ** (1 if rng.random() < 0.5 else 1 / len(size))
    if op == "pad":
        pairs = [
            [rng.choice([1, _spread(rng, longest), -_spread(rng, n) // 3 + 1]) for _ in "ab"]
            for n in size
        ]
        paddings = [width for pair in reversed(pairs) for width in pair]
        pixels = math.prod(n + sum(pair) for n, pair in zip(size, pairs, strict=True))
        return {"paddings": paddings, "mode": rng.choice(_MODES), "strict": False}, pixels
    if op == "resize":
        out = [rng.choice([_spread(rng, longest), _spread(rng, 8) * n // 3 + 1]) for n in size]
        rule = rng.choice([{}, {"align_corners": False}, {"half_pixel_centers": True}])
        return {"out_shape": out, **rule}, math.prod(out)
    if op in ("glimpse", "crops"):
        box, count = [_spread(rng, 2 * n) for n in size], _spread(rng, 1e5)
        blends = {"interpolation": "bilinear"} if op == "glimpse" and rng.random() < 0.5 else {}
        return {"size": box, "count": count, **blends}, count * math.prod(box)
    arguments, pixels = _windows(rng, size)
    blends = rng.choice([{}, {}, {"reduction": "mean"}]) if op == "fold" else {}
    return arguments | blends, pixels


def draw(
    count: int, seed: int, ops: Sequence[str] = OPS, megabytes: tuple[float, float] = (16, 64)
) -> list[Call]:
    """Calls whose tensors hold so many megabytes together."""
    rng, calls = random.Random(seed), list[Call]()
    while len(calls) < count:
        op = ops[len(calls) % len(ops)]
        rank = 2 if op == "glimpse" else rng.choice([2, 2, 3])
        size = [rng.choice([1, _spread(rng, 4e6), _spread(rng, 2000)]) for _ in range(rank)]
        batch, channels = (rng.choice([1, _spread(rng, 8), _spread(rng, 1e5)]) for _ in "nc")
        arguments, pixels = _arguments(rng, op, size)
        blends = op == "fold" or "interpolation" in arguments
        dtype = rng.choice([*_BYTES, "float32", "float32"][blends:])
        total = batch * channels * (math.prod(size) + pixels) * _BYTES[dtype]
        total += batch * arguments.get("count", 0) * 8 * rank
        if megabytes[0] < total / 1e6 < megabytes[1] and pixels > 0:
            last = rng.random() < 0.5
            image = (batch, *size, channels) if last else (batch, channels, *size)
            call = _call(op, "NHWC" if last else "NCHW", image, **arguments)
            calls.append(dataclasses.replace(call, dtype=dtype))
    return calls

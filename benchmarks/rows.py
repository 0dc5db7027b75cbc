"""The benchmark's calls. Each gives two rows: the call, and its gradient."""

import dataclasses
import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Call:
    """An operator on an image. For fold, the image is the result and `arguments` are im2col's."""

    op: str
    label: str
    data_format: str
    image: tuple[int, ...]
    arguments: dict[str, Any]
    dtype: str = "float32"

    @property
    def name(self) -> str:
        dtype = "" if self.dtype == "float32" else f" {self.dtype}"
        return f"{self.op} {self.label}, {self.data_format} {'x'.join(map(str, self.image))}{dtype}"

    @property
    def channels_last(self) -> bool:
        return self.data_format == "NHWC"

    @property
    def size(self) -> tuple[int, ...]:
        return self.image[1:-1] if self.channels_last else self.image[2:]

    @property
    def function(self) -> str:
        """The operator that maps the image forward."""
        names = {"fold": "im2col", "pad": "pad_v3", "resize": "resize_nearest"}
        return "extract_glimpse" if self.op == "glimpse" else names.get(self.op, self.op)

    def keywords(self) -> dict[str, Any]:
        keywords = {**self.arguments, "data_format": self.data_format}
        if self.op == "glimpse":
            # Windows lie inside the image, where every peer is defined, and away from the
            # boundaries between pixels, where peers round differently.
            size, rng = np.array(self.arguments["size"]), np.random.default_rng(0)
            corners = rng.integers(0, self.size - size, (self.image[0], 2)) + 0.25
            keywords |= {"offsets": np.float32(corners + size / 2), "noise": "zero"}
            keywords |= {"centered": False, "normalized": False, "uniform_noise": False}
        return keywords

    def directions(self) -> list[tuple[str, bool]]:
        """The name of each row, and whether it runs the adjoint of `function`."""
        rows = [("forward", self.op == "fold"), ("gradient", self.op != "fold")]
        return rows if "float" in self.dtype else rows[:1]

    def result_shape(self) -> tuple[int, ...]:
        """That of `function`, with one glimpse per image, and no "same" padding."""
        get: Callable[..., Any] = self.arguments.get
        batch, channels = self.image[0], self.image[-1 if self.channels_last else 1]
        size = get("size") or get("out_shape") or np.array(self.size)
        if self.op == "pad":
            size[::-1][: len(get("paddings")) // 2] += np.reshape(get("paddings"), (-1, 2)).sum(1)
        if self.function == "im2col":
            kernel = np.broadcast_to(get("ksizes"), len(size))
            room = size + np.broadcast_to(get("pads", 0), (len(size), 2)).sum(1) - 1
            windows = (room - (kernel - 1) * get("dilations", 1)) // get("strides") + 1
            size = [kernel.prod(), windows.prod()][:: -1 if self.channels_last else 1]
        shape = (batch, *size, channels) if self.channels_last else (batch, channels, *size)
        return tuple(map(int, shape))

    def least_traffic(self, result: tuple[int, ...], adjoint: bool) -> int:
        """The fewest elements that any implementation reads and writes."""
        pixels, values = math.prod(self.image), math.prod(result)
        return values + (pixels if adjoint else min(pixels, values))

    def with_batch(self, batch: int) -> "Call":
        return dataclasses.replace(self, image=(batch, *self.image[1:]))


def _windows(op: str, k: int, s: int, p: int, *image: Any) -> Call:
    label = f"k{k}" + f" s{s}" * (s > 1) + f" p{p}" * (p > 0)
    return Call(op, label, image[0], image[1:], {"ksizes": k, "strides": s, "pads": p})


def _pad(mode: str, width: int, *image: Any) -> Call:
    arguments = {"paddings": [width] * 2 * (len(image) - 3), "mode": mode, "strict": False}
    return Call("pad", f"{mode} {width}", image[0], image[1:], arguments)


def _resize(size: list[int], *image: Any) -> Call:
    arguments = {"out_shape": size, "align_corners": False}
    return Call("resize", f"to {'x'.join(map(str, size))}", image[0], image[1:], arguments)


def _glimpse(side: int, interpolation: str, *image: Any) -> Call:
    label = f"{side}x{side}" + " bilinear" * (interpolation == "bilinear")
    arguments = {"size": [side, side], "interpolation": interpolation}
    return Call("glimpse", label, image[0], image[1:], arguments)


STANDARD = [
    _windows("im2col", 3, 1, 1, "NCHW", 8, 64, 56, 56),
    _windows("im2col", 3, 1, 1, "NHWC", 8, 56, 56, 64),
    _windows("im2col", 7, 2, 3, "NCHW", 8, 3, 224, 224),
    _windows("im2col", 16, 16, 0, "NCHW", 32, 3, 224, 224),
    _windows("im2col", 16, 16, 0, "NHWC", 32, 224, 224, 3),
    _windows("fold", 3, 1, 1, "NCHW", 8, 64, 56, 56),
    _windows("fold", 3, 1, 1, "NHWC", 8, 56, 56, 64),
    _windows("fold", 16, 16, 0, "NCHW", 32, 3, 224, 224),
    _windows("fold", 128, 64, 0, "NHWC", 1, 1024, 1024, 3),
    _pad("reflect", 3, "NCHW", 8, 64, 128, 128),
    _pad("reflect", 3, "NHWC", 32, 256, 256, 3),
    _pad("circular", 2, "NHWC", 4, 128, 256, 32),
    _pad("edge", 1, "NCHW", 96, 256, 14, 14),
    _pad("constant", 1, "NCHW", 32, 64, 56, 56),
    _resize([80, 80], "NCHW", 4, 256, 40, 40),
    _resize([80, 80], "NHWC", 4, 40, 40, 256),
    _resize([513, 513], "NCHW", 2, 21, 65, 65),
    dataclasses.replace(_resize([360, 640], "NHWC", 8, 1080, 1920, 3), dtype="uint8"),
    _glimpse(64, "nearest", "NHWC", 256, 224, 224, 3),
    _glimpse(12, "nearest", "NHWC", 16384, 60, 60, 1),
]


# Windows at a stride, from the stems of networks to large tiles.
STRIDED = [
    _windows("im2col", 8, 4, 0, "NHWC", 8, 224, 224, 3),
    _windows("im2col", 7, 2, 3, "NHWC", 2, 224, 224, 3),
    _windows("im2col", 3, 2, 1, "NHWC", 8, 300, 300, 3),
    _windows("im2col", 4, 4, 0, "NHWC", 16, 224, 224, 3),
    _windows("im2col", 5, 2, 2, "NCHW", 2, 32, 112, 112),
    _windows("im2col", 3, 2, 1, "NCHW", 8, 64, 56, 56),
    _windows("im2col", 7, 4, 3, "NCHW", 8, 3, 224, 224),
    _windows("im2col", 4, 4, 0, "NCHW", 16, 3, 224, 224),
    _windows("fold", 16, 8, 0, "NCHW", 4, 3, 256, 256),
    _windows("fold", 32, 16, 0, "NCHW", 2, 3, 512, 512),
    _windows("fold", 64, 48, 0, "NCHW", 1, 8, 544, 544),
    _windows("fold", 128, 64, 0, "NCHW", 1, 3, 1024, 1024),
]


# What a server sees: a batch of one, whose larger tensor has about 1 MB.
SMALL = [
    _windows("im2col", 3, 1, 1, "NCHW", 1, 32, 28, 28),
    _windows("im2col", 3, 1, 1, "NHWC", 1, 28, 28, 32),
    _windows("im2col", 16, 16, 0, "NCHW", 1, 3, 288, 288),
    _windows("im2col", 16, 16, 0, "NHWC", 1, 288, 288, 3),
    _windows("fold", 3, 1, 1, "NCHW", 1, 32, 28, 28),
    _windows("fold", 8, 4, 0, "NHWC", 1, 144, 144, 3),
    _pad("reflect", 3, "NCHW", 1, 40, 60, 76),
    _pad("reflect", 3, "NHWC", 1, 288, 288, 3),
    _pad("edge", 1, "NCHW", 1, 256, 28, 28),
    _pad("constant", 1, "NCHW", 1, 64, 56, 56),
    _resize([80, 80], "NCHW", 1, 40, 40, 40),
    _resize([80, 80], "NHWC", 1, 40, 40, 40),
    _glimpse(256, "nearest", "NHWC", 1, 320, 320, 3),
]


def _draw(rng: random.Random, op: str) -> Call:
    volume = op != "glimpse" and rng.random() < 0.2
    channels = rng.choice([1, 3, 3, 4, 16, 24, 64, 96, 256])
    longest = 64 if volume else 1100 if channels <= 4 else 120
    size = [rng.randint(longest // 8, longest) for _ in range(2 + volume)]
    batch = rng.choice([1, 1, 2, 4, 8, 16, 32] + [64, 256] * 3 * (op == "glimpse"))
    image = rng.choice([("NHWC", batch, *size, channels), ("NCHW", batch, channels, *size)])
    if op == "pad":
        mode = rng.choice(["constant", "edge", "reflect", "circular"])
        call = _pad(mode, rng.choice([1, 1, 2, 3, 4, 7]), *image)
    elif op == "resize":
        scale = rng.choice([0.5, 2, 2, 4, rng.uniform(0.3, 3), rng.uniform(0.3, 3)])
        call = _resize([int(n * scale) for n in size], *image)
    elif op == "glimpse":
        side = rng.randint(min(size) // 4, min(size) // 2)
        call = _glimpse(side, rng.choice(["nearest", "bilinear"]), *image)
    else:
        shapes = [(2, 2, 0), (3, 1, 1), (3, 2, 1), (4, 4, 0), (5, 1, 2), (7, 4, 3), (8, 4, 0)]
        call = _windows(op, *rng.choice(shapes + [(14, 14, 0)] * (not volume)), *image)
    moves = op != "fold" and call.arguments.get("interpolation") != "bilinear"
    dtypes = ["float32", "float32", "float16", "bfloat16"] + ["uint8"] * moves
    return dataclasses.replace(call, dtype=rng.choice(dtypes))


def random_calls(count: int, seed: int) -> list[Call]:
    """Calls on shapes that models use, whose larger tensor has 0.5 to 16 million elements."""
    rng, calls = random.Random(seed), list[Call]()
    while len(calls) < count:
        call = _draw(rng, ("im2col", "fold", "pad", "resize", "glimpse")[len(calls) % 5])
        get = call.arguments.get
        growth = (get("ksizes", 1) / get("strides", 1)) ** len(call.size)
        growth *= math.prod(get("out_shape", call.size)) / math.prod(call.size)
        if 5e5 < math.prod(call.image) * max(growth, 1) < 16e6:
            calls.append(call)
    return calls


def geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))

"""The calls of the benchmark of sampling, and the peers' ways to make them."""

import dataclasses
import itertools
import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Call:
    """Each pixel is sampled at `count` points around it. With more than one they have weights."""

    label: str
    image: tuple[int, ...]  # channels last
    groups: int = 1
    count: int = 1

    @property
    def name(self) -> str:
        shown = f", {self.groups} groups, {self.count} points" * (self.count > 1)
        return f"{self.label} {'x'.join(map(str, self.image))}{shown}"

    @property
    def sides(self) -> tuple[int, ...]:
        return self.image[1:-1]

    def with_batch(self, batch: int) -> "Call":
        return dataclasses.replace(self, image=(batch, *self.image[1:]))

    def inputs(self) -> list[np.ndarray]:
        """The image, the points, any weights, and the gradient that comes back."""
        rng, tail = np.random.default_rng(0), (self.groups, self.count) * (self.count > 1)
        own = np.moveaxis(np.indices(self.sides, np.float32), 0, -1).reshape(
            *self.sides, *[1] * len(tail), -1
        )
        points = own + 3 * rng.standard_normal(
            (*self.image[:-1], *tail, len(self.sides)), np.float32
        )
        shapes = [self.image, *[points.shape[:-1]] * (self.count > 1), self.image]
        x, *others = (rng.random(shape, np.float32) for shape in shapes)
        return [x, points, *others]


STANDARD = [
    Call("features", (4, 96, 128, 64)),
    Call("RGB", (4, 384, 512, 3)),
    Call("deformable attention", (2, 64, 80, 256), 8, 4),
    Call("deformable convolution", (4, 56, 56, 64), 4, 9),
]


def drawn(count: int, seed: int) -> list[Call]:
    """Of 1 to 4 million values. Every third is a volume, and every fourth has one channel."""
    rng, calls = random.Random(seed), list[Call]()
    while len(calls) < count:
        number = len(calls)
        sides = (
            [rng.randint(9, 90) for _ in range(3)]
            if number % 3 == 2
            else [rng.randint(20, 700) for _ in range(2)]
        )
        groups, points = (
            (rng.choice([1, 2, 6]), rng.choice([2, 4, 9])) if number % 4 == 3 else (1, 1)
        )
        channels = 1 if number % 4 == 0 else groups * rng.choice([2, 4, 5, 12, 24, 40])
        call = Call("drawn", (rng.choice([1, 2, 4]), *sides, channels), groups, points)
        if 1e6 < math.prod(call.image) * points < 4e6:
            calls.append(call)
    return calls


def ours(x: Any, points: Any, weights: Any = None) -> Any:
    import tf_imgops

    return tf_imgops.sample(x, points, weights=weights, data_format="NHWC")


def by_gathers(call: Call) -> Callable[..., Any]:
    """For TensorFlow, to be compiled."""
    import tensorflow as tf

    def form(x: Any, points: Any, weights: Any = None) -> Any:
        batch, rank = call.image[0], len(call.sides)
        rows = tf.reshape(x, [-1, call.image[-1] // call.groups])
        places = tf.unstack(tf.reshape(points, [batch, -1, call.groups, call.count, rank]), axis=-1)
        total = 0
        for corner in itertools.product((0, 1), repeat=rank):
            pixel = tf.reshape(tf.range(batch), [-1, 1, 1, 1])
            share: Any = 1.0 if weights is None else tf.reshape(weights, places[0].shape)
            for place, step, n in zip(places, corner, call.sides, strict=True):
                at, rest = tf.cast(tf.floor(place), tf.int32) + step, place - tf.floor(place)
                share *= tf.where((at >= 0) & (at < n), rest if step else 1 - rest, 0.0)
                pixel = pixel * n + tf.clip_by_value(at, 0, n - 1)
            total += (
                tf.gather(rows, pixel * call.groups + tf.range(call.groups)[:, None])
                * share[..., None]
            )
        return tf.reshape(tf.reduce_sum(total, -2), call.image)

    return form


def in_torch(call: Call, arrays: list[np.ndarray], device: str) -> dict[str, Callable[[], Any]]:
    """Forward and in training, eager and compiled, in either memory layout. The inputs are first
    arranged as it wants them, with the groups in the batch, and that is not timed."""
    import torch

    x, points, *weights, dy = (torch.from_numpy(array).to(device) for array in arrays)
    batch, rank, sides = call.image[0] * call.groups, len(call.sides), call.sides

    def grouped(tensor: Any) -> Any:
        return (
            tensor.reshape(call.image[0], *sides, call.groups, -1)
            .movedim(-2, 1)
            .reshape(batch, *sides, -1)
        )

    grid = (points / (torch.tensor(sides, device=device) - 1) * 2 - 1).flip(-1)
    grid = grouped(grid).reshape(batch, *sides[:-1], -1, rank)

    def form(x: Any, grid: Any, weights: Any = None) -> Any:
        y = torch.nn.functional.grid_sample(x, grid, align_corners=True)
        return (
            y if weights is None else (y.unflatten(-1, (-1, call.count)) * weights[:, None]).sum(-1)
        )

    runs: dict[str, Callable[[], Any]] = {}
    for order, (way, function) in itertools.product(
        ["first", "last"], {"eager": form, "compiled": torch.compile(form, dynamic=False)}.items()
    ):
        image, back = (grouped(t).movedim(-1, 1) for t in (x, dy))
        image, back = (t.contiguous() if order == "first" else t for t in (image, back))
        given = [image, grid, *map(grouped, weights)]
        leaves = [t.detach().requires_grad_() for t in given]
        runs[f"forward {way} {order}"] = lambda f=function, given=given: f(*given)  # type: ignore[misc]
        runs[f"training {way} {order}"] = lambda f=function, x=leaves, dy=back: torch.autograd.grad(
            f(*x), x, dy
        )  # type: ignore[misc]
    return runs

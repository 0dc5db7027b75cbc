"""Compares every op on a device with the same op on the CPU, in one small call each.

It names the ops, and so needs no choice of form, no gradient and no stock op.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import internals, library


class Probe(NamedTuple):
    op: str
    # A tuple is the shape of values that are drawn. Lists and arrays are constants.
    inputs: Sequence[Any]
    attributes: dict[str, Any]
    dtype: str = "float32"

    def __str__(self) -> str:
        return f"{self.op} on {self.dtype}"


def probes() -> list[Probe]:
    image, scores, last = (2, 7, 9, 4), (2, 7, 9, 8), {"channels_last": True}
    mirror, floor = {"modes": ["reflect"], **last}, {"sampling": "floor"}
    window = {
        "ksizes": [2, 2],
        "strides": [1, 1],
        "dilations": [1, 1],
        "pads": [0, 1, 0, 1],
        **last,
    }
    apart = {"ksizes": [4, 4], "strides": [4, 4], "dilations": [1, 1], "pads": [0] * 4}
    local = window | {"groups": 2, "upsample": [1, 1]}
    # Boxes are sorted for their gradient if there are many, and else are looked through.
    few, many = (np.arange(2 * count * 2).reshape(2, count, 2) % 11 - 2 for count in (3, 20))
    offsets, bilinear = np.float32(many / 8), {"size": [2, 3], "bilinear": True}
    none, no_seed = np.zeros(0, "float32"), np.zeros(0, "int64")
    tiles = np.array([[0, 0, 0], [0, 2, 4], [1, 1, 1]]), np.ones((5, 5), "float32"), [1, 0]
    points = np.float32(many * 0.75)
    sampling = {
        "interpolation": "bilinear",
        "modes": ["constant", "reflect"],
        "coordinates": "pixels",
        "weighted": False,
    }
    heads, near = (1, 3, 9, 32), {"ksizes": [3, 3], "dilations": [1, 1], "heads": 1}
    attended = [heads, heads, heads, np.eye(5, dtype="float32")[None], [0.2]]
    calls = [
        Probe("pad", [image, [2, 1, -1, 3], (0,)], mirror),
        Probe("pad_grad", [image, [2, 1, -1, 3]], mirror),
        Probe("fold", [(2, 63, 4, 2), [7, 9], none], window | {"mean": True}),
        Probe("crops_grad", [(2, 20, 2, 3, 4), many, [7, 9]], last),
        Probe("local_correlation", [image, image], local),
        Probe("local_filter", [image, scores], local),
        Probe("local_spread", [image, scores, [7, 9]], local),
        Probe("local_filter", [image, (2, 4, 9, 8)], local | {"strides": [2, 1]}),
        Probe("sample", [image, points, (0,), (0,)], sampling),
        Probe("sample_grad", [(2, 20, 4), points, (0,), [7, 9]], sampling),
        Probe("sample_points_grad", [image, points, (0,), (0,), (2, 20, 4)], sampling),
    ]
    return [
        *calls,
        *(probe._replace(dtype="float16") for probe in calls),
        # Windows that lie far apart take the transposes, and a pixel with many readers a team.
        Probe("im2_col", [(1, 2, 16, 32)], apart),
        Probe("fold", [(1, 2, 16, 32), [16, 32], none], apart),
        Probe("resize_nearest", [(1, 1, 2, 4), [16, 32], none], floor),
        Probe("resize_nearest_grad", [(1, 1, 16, 32), [2, 4]], floor),
        Probe("glimpse", [image, offsets, no_seed], bilinear),
        Probe("glimpse_grad", [(2, 20, 2, 3, 4), offsets, [7, 9]], bilinear),
        Probe("glimpse_offsets_grad", [image, offsets, no_seed, (2, 20, 2, 3, 4)], bilinear),
        Probe("crops", [image, few, [2, 3], (0,)], last),
        Probe("crops_grad", [(2, 3, 2, 3, 4), few, [7, 9]], last),
        Probe("add_crops", [image, *tiles, (3, 5, 5, 4)], last),
        Probe("divide_by_cover", [image, *tiles], last),
        Probe("neighborhood_attention", attended, near, "float16"),
        Probe(
            "neighborhood_attention_grad",
            [*attended, heads, np.full((1, 3, 9, 1), 4, "float32"), heads],
            near,
            "float16",
        ),
        Probe("assert", [np.array(True)], {"message": "never"}),
    ]


def results(device: str, under_xla: bool = False) -> list[np.ndarray]:
    """Of each probe."""
    rng, calls = np.random.default_rng(0), probes()

    def drawn(probe: Probe) -> dict[int, tf.Tensor]:
        shapes = {i: shape for i, shape in enumerate(probe.inputs) if isinstance(shape, tuple)}
        return {i: tf.constant(rng.integers(-7, 8, n) / 8, probe.dtype) for i, n in shapes.items()}

    def run(values: list[dict[int, tf.Tensor]]) -> list[tf.Tensor]:
        return [
            getattr(library.ops, f"imgops_{probe.op}")(
                *(own.get(i, given) for i, given in enumerate(probe.inputs)), **probe.attributes
            )
            for probe, own in zip(calls, values, strict=True)
        ]

    with tf.device(device):
        call = tf.function(run, jit_compile=True, autograph=False) if under_xla else run
        found = call([drawn(probe) for probe in calls])
    return [
        np.concatenate([np.ravel(y) for y in tf.nest.flatten(own)], dtype=float) for own in found
    ]


def fault(device: str, under_xla: bool = False) -> str:
    """Empty if there is none. Raises MemoryError if the device is too full to tell."""
    try:
        return internals.apart(lambda: "; ".join(_wrong_answers(device, under_xla)))
    except Exception as error:  # whatever it is, it is a verdict, and no fault of the caller's
        message = getattr(error, "message", None) or repr(error)
        if isinstance(error, tf.errors.ResourceExhaustedError) or "out of memory" in message:
            raise MemoryError(message) from None
        return message


def _wrong_answers(device: str, under_xla: bool) -> Iterator[str]:
    answers = zip(probes(), results(device, under_xla), results("CPU:0"), strict=True)
    for probe, found, expected in answers:
        tolerance = 1e-4 if probe.dtype == "float32" else 2e-2
        if not np.allclose(found, expected, tolerance, tolerance):
            yield f"{probe} gave a wrong answer"

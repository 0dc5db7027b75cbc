"""Compares every kernel on a device with the portable form on the CPU, in small calls."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import override, recording


class Probe(NamedTuple):
    function: str
    # Each of these arguments is drawn in this shape, and has a gradient.
    shapes: Mapping[str, tuple[int, ...]]
    others: dict[str, Any]
    dtype: str = "float32"

    def __str__(self) -> str:
        return f"{self.function} on {self.dtype} {list(next(iter(self.shapes.values())))}"


def probes() -> list[Probe]:
    image = (2, 7, 9, 4)
    x, first, mean = {"x": image}, {"data_format": "NCHW"}, {"reduction": "mean"}
    glimpse = {"size": (2, 3), "noise": "zero"}
    # Boxes are sorted for their gradient if there are many, and else are looked through.
    few, many = (np.arange(2 * count * 2).reshape(2, count, 2) % 11 - 2 for count in (3, 20))
    calls = [
        Probe("pad_v3", x, {"paddings": [2, 1, -1, 3], "mode": "reflect"}),
        Probe("fold", {"input": (2, 4, 9, 2)}, {"output_size": 4, "kernel_size": 3, **mean}),
        # Windows that lie far apart take the transposes, and a pixel with many readers a team.
        Probe("im2col", {"x": (1, 2, 16, 32)}, {"ksizes": 4, "strides": 4} | first),
        Probe("resize_nearest", {"input": (1, 1, 2, 4)}, {"out_shape": (16, 32)}),
        Probe("extract_glimpse", x, glimpse | {"offsets": np.float32(few / 8)}),
        Probe(
            "extract_glimpse", x | {"offsets": (2, 20, 2)}, glimpse | {"interpolation": "bilinear"}
        ),
        Probe("extract_crops", x, {"size": (2, 3), "corners": few}),
        Probe("extract_crops", x, {"size": (2, 3), "corners": many}),
        Probe("map_tiles", x, {"fn": tf.square, "tile_size": 5, "batch_size": 8}),
        # With its gradients, one of the two runs all three kernels.
        Probe("local_correlation", x | {"query": image}, {"kernel_size": 2, "groups": 2}),
    ]
    return calls + [calls[i]._replace(dtype="float16") for i in (0, 1, 7, 9)]


def values(probe: Probe, device: str, form: str, under_xla: bool = False) -> np.ndarray:
    """The result and its gradients, flat."""

    def run(inputs: dict[str, tf.Tensor]) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            keywords = {"data_format": "NHWC"} | probe.others | inputs
            y = recording.FUNCTIONS[probe.function](**keywords)
        return [y, *tape.gradient(y, list(inputs.values()), y)]

    rng = np.random.default_rng(0)
    with tf.device(device), override.using(form):
        inputs = {
            name: tf.constant(rng.integers(-7, 8, shape) / 8, probe.dtype)
            for name, shape in probe.shapes.items()
        }
        call = tf.function(run, jit_compile=True, autograph=False) if under_xla else run
        return np.concatenate([np.ravel(value) for value in call(inputs)], dtype=np.float64)


def faults(device: str, under_xla: bool = False) -> Iterator[str]:
    """Raises ResourceExhaustedError if the device is too full to tell."""
    for probe in probes():
        expected = values(probe, "CPU:0", "portable")
        tolerance = 1e-4 if probe.dtype == "float32" else 1e-2
        try:
            found = values(probe, device, "native", under_xla)
        except tf.errors.OpError as error:
            if isinstance(error, tf.errors.ResourceExhaustedError):
                raise
            if "out of memory" in error.message:
                raise tf.errors.ResourceExhaustedError(None, None, error.message) from None
            yield f"{probe}: {error.message}"
        else:
            if not np.allclose(found, expected, tolerance, tolerance):
                yield f"{probe} gave a wrong answer"

"""Which plan the CPU picks. All give the same values, so no other test would notice a slow one."""

import numpy as np
import pytest

from tests.kernels.test_kernels import LIBRARY
from tests.support import harness, reference

LAST = {"data_format": "NHWC"}
PLANS = [
    ("pad_v3", (2, 60, 60, 64), {"paddings": [1] * 4, **LAST}, "runs", "runs"),
    (
        "pad_v3",
        (8, 64, 14, 14),
        {"paddings": [1] * 4, "mode": "edge"},
        "shuffles",
        "shuffles that add",
    ),
    ("resize_nearest", (1, 16, 40, 40), {"out_shape": [80, 80]}, "shuffles", "shuffles that add"),
    ("im2col", (1, 56, 56, 64), {"ksizes": 3, **LAST}, "runs", "runs that add"),
    ("im2col", (1, 3, 224, 224), {"ksizes": 7, "strides": 2}, "shuffles", "shuffles that add"),
    ("im2col", (1, 3, 224, 224), {"ksizes": 16, "strides": 16}, "transpose", "transpose"),
    (
        "im2col",
        (64, 4, 1641, 1),
        {"ksizes": [279, 1], "strides": 63, "pads": [7, 0]},
        "lines",
        "shuffles that add",
    ),
    ("pad_v3", (2, 2), {"paddings": [1, 1]}, "lines", "lines that add"),
    (
        "pad_v3",
        (1, 90_000),
        {"paddings": [80_000] * 2, "mode": "reflect", "strict": False},
        "lines",
        "lines that add",
    ),
    ("resize_nearest", (1, 1, 1, 90_000), {"out_shape": [1, 250_000]}, "lines", "lines that add"),
    (
        "im2col",
        (1, 1, 90_001, 1),
        {"ksizes": [1, 400], "strides": 160, **LAST},
        "lines",
        "lines that add",
    ),
    ("resize_nearest", (1, 1, 2, 2, 2), {"out_shape": [160] * 3}, "shuffles", "lines that add"),
]


@pytest.mark.parametrize("vector_bytes", [32, 64])
@pytest.mark.parametrize(("op", "shape", "arguments", "forward", "adjoint"), PLANS)
def test_plan(vector_bytes, op, shape, arguments, forward, adjoint):
    image = np.zeros(shape, "float32")
    result = np.ascontiguousarray(reference.forward(op, image, arguments))
    geometry = harness.describe(op, shape, result.shape, arguments)
    addresses = [image.ctypes.data, result.ctypes.data]
    found = [
        LIBRARY.plan(vector_bytes, geometry, direction, "float32", addresses)
        for direction in (harness.FORWARD, harness.ADJOINT)
    ]
    assert found == [forward, adjoint]

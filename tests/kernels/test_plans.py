"""What the CPU's estimate chooses. All plans give the same values, so no other test would notice.

These hold whatever the fit, since the next method is several times slower.
"""

import numpy as np
import pytest

from tests.kernels.test_kernels import ISAS, LIBRARY
from tests.support import op_calls, reference

LAST = {"data_format": "NHWC"}
METHODS = {"kShuffle": "shuffles", "kByteShuffle": "shuffles", "kTransposeStep": "transpose"}
METHODS |= {"kSweepVisit": "sweep", "kRow": "runs"}
PLANS = [
    ("pad_v3", (2, 60, 60, 64), {"paddings": [1] * 4, **LAST}, "runs"),
    ("resize_nearest", (1, 16, 40, 40), {"out_shape": [80, 80]}, "shuffles"),
    ("im2col", (1, 56, 56, 64), {"ksizes": 3, **LAST}, "runs"),
    ("im2col", (1, 3, 224, 224), {"ksizes": 7, "strides": 2}, "shuffles"),
    ("im2col", (1, 3, 224, 224), {"ksizes": 16, "strides": 16}, "transpose"),
    (
        "pad_v3",
        (1, 90_000),
        {"paddings": [80_000] * 2, "mode": "reflect", "strict": False},
        "sweep",
    ),
    # One long signal, which is cut into periods.
    (
        "resize_nearest",
        (1, 1, 1, 4**10),
        {"out_shape": [1, 2 * 4**10], "align_corners": False},
        "shuffles",
    ),
]


@pytest.mark.parametrize("isa", ISAS[:-1])
@pytest.mark.parametrize(("op", "shape", "arguments", "expected"), PLANS)
def test_plan(isa, op, shape, arguments, expected):
    image = np.zeros(shape, "float32")
    if op == "resize_nearest":
        result = np.zeros((*shape[:2], *arguments["out_shape"]), "float32")
    else:
        result = np.ascontiguousarray(reference.forward(op, image, arguments))
    geometry = op_calls.describe(op, shape, result.shape, arguments)
    addresses = {"image": image.ctypes.data, "result": result.ctypes.data}
    work = LIBRARY.work_of(LIBRARY.bind(isa, geometry, op_calls.FORWARD, "float32", addresses))
    assert next(method for unit, method in METHODS.items() if work[unit]) == expected

"""The table of operators. A row here gives an operator all the generic tests."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tests.support import draws

ZERO_NOISE = {"uniform_noise": False, "noise": "zero"}
PIXELS = {"centered": False, "normalized": False, **ZERO_NOISE}
OFFSETS = np.float32([[0.23, -0.71], [0.93, 0.11]])


@dataclasses.dataclass
class Operator:
    """Its key in the table names the function, both in tf_imgops and in reference.py."""

    layer: str
    native_op: str
    run_time_arguments: tuple  # those that may be tensors of unknown value
    # (input shape, arguments). The first only moves or adds, and is [2, a, b, 2] channels-last.
    samples: list
    draw: Callable | None = None  # (rng, side) to a random (input shape, arguments)
    positions: str | None = None  # an argument with a batch axis, which is the layer's second input


OPERATORS = {
    "extract_glimpse": Operator(
        "Glimpse",
        "Imgops>Glimpse",
        ("offsets",),
        [
            (
                (2, 5, 6, 2),
                {"size": (3, 4), "offsets": OFFSETS, "data_format": "NHWC", **ZERO_NOISE},
            ),
            (
                (2, 2, 5, 6),
                {"size": (2, 3), "offsets": np.stack([OFFSETS, -OFFSETS / 3], 1), **ZERO_NOISE}
                | {"interpolation": "bilinear", "data_format": "NCHW"},
            ),
        ],
        draws.glimpse,
        "offsets",
    ),
    "im2col": Operator(
        "Im2Col",
        "Imgops>Im2Col",
        (),
        [
            ((2, 5, 4, 2), {"ksizes": (3, 2), "strides": (2, 1), "pads": 1, "data_format": "NHWC"}),
            (
                (2, 1, 3, 3, 4),
                {"ksizes": 2, "dilations": (1, 1, 2), "pads": "same", "data_format": "NCDHW"},
            ),
        ],
        draws.im2col,
    ),
    "fold": Operator(
        "Fold",
        "Imgops>Fold",
        ("output_size", "weights"),
        [
            ((2, 6, 4, 2), {"output_size": (3, 4), "kernel_size": 2, "data_format": "NHWC"}),
            (
                (2, 12, 4),
                {
                    "output_size": (4, 5),
                    "kernel_size": (3, 2),
                    "stride": (1, 3),
                    "data_format": "NCHW",
                }
                | {"reduction": "mean", "weights": np.float32([[1, 2], [3, 0.5], [2, 1]])},
            ),
        ],
        draws.fold,
    ),
    "pad_v3": Operator(
        "PadV3",
        "Imgops>Pad",
        ("paddings",),
        [
            ((2, 4, 3, 2), {"paddings": (2, 1, -1, 3), "mode": "reflect", "data_format": "NHWC"}),
            (
                (2, 2, 3, 4),
                {"paddings": (1, 5, 2, 0), "mode": ("circular", "constant"), "constant_value": 2}
                | {"data_format": "NCHW"},
            ),
        ],
        draws.pad,
    ),
    "resize_nearest": Operator(
        "ResizeNearest",
        "Imgops>ResizeNearest",
        ("out_shape", "actual_shape", "scale"),
        [
            ((2, 4, 5, 2), {"out_shape": (7, 3), "data_format": "NHWC"}),
            (
                (2, 1, 2, 3, 4),
                {"scale": (2, 1.5, 0.6), "half_pixel_centers": True, "data_format": "NCHW"},
            ),
        ],
        draws.resize,
    ),
}

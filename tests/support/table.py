"""The table of operators. A row here gives an operator all the generic tests."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tests.support import draws

ZERO_NOISE = {"noise": "zero"}
PIXELS = {"centered": False, "normalized": False, **ZERO_NOISE}
CORNERS = np.int64([[[-1, 1, 0], [1, 2, 1]], [[2, 3, 2], [1, 3, 1]]])
OFFSETS = np.float32([[0.23, -0.71], [0.93, 0.11]])


def mirrored(tiles):
    """A linear model, for NumPy and TensorFlow alike, whose tiles disagree where they overlap."""
    return tiles[:, :, ::-1]


@dataclasses.dataclass
class Operator:
    """Its key in the table names the function, both in tf_imgops and in reference.py."""

    layer: str
    native_op: str
    run_time_arguments: tuple  # those that may be tensors of unknown value
    # (input shape, arguments). The first is [2, a, b, 2] channels-last.
    samples: list
    draw: Callable | None = None  # (rng, side) to a random (input shape, arguments)
    second: str | None = None  # an argument with a batch axis, which is the layer's second input
    multiplies: bool = False  # that input has the first one's dtype, which is a real float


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
    "unfold": Operator(
        "Unfold",
        "Imgops>Im2Col",
        (),
        [
            (
                (2, 5, 4, 2),
                {"kernel_size": (3, 2), "stride": (2, 1), "grid": True, "data_format": "NHWC"},
            ),
            ((2, 2, 9), {"kernel_size": 3, "dilation": 2, "padding": 1, "data_format": "NCW"}),
        ],
        draws.unfold,
    ),
    "pad_to": Operator(
        "PadTo",
        "Imgops>Pad",
        ("size",),
        [
            (
                (2, 5, 3, 2),
                {"size": (2, 6), "mode": "reflect", "align": "center", "data_format": "NHWC"},
            ),
            ((2, 1, 3, 2, 5), {"multiple": (2, 2, 4), "constant_value": 2, "data_format": "NCHW"}),
        ],
        draws.pad_to,
    ),
    "extract_crops": Operator(
        "Crops",
        "Imgops>Crops",
        ("corners",),
        [
            ((2, 5, 6, 2), {"size": (3, 4), "corners": CORNERS[:, 0, :2], "data_format": "NHWC"}),
            (
                (2, 2, 3, 4, 3),
                {"size": 2, "corners": CORNERS, "constant_value": 2, "data_format": "NCHW"},
            ),
        ],
        draws.crops,
        "corners",
    ),
    "local_correlation": Operator(
        "LocalCorrelation",
        "Imgops>LocalCorrelation",
        ("x",),
        [
            (
                (2, 4, 5, 2),
                {"x": draws.signs((2, 4, 5, 2)), "kernel_size": (2, 3), "data_format": "NHWC"},
            ),
            (
                (2, 4, 7),
                {"x": draws.signs((2, 4, 7)), "kernel_size": 3, "dilation": 2, "padding": "inside"}
                | {"groups": 2, "data_format": "NCW"},
            ),
        ],
        draws.correlation,
        "x",
        multiplies=True,
    ),
    "local_filter": Operator(
        "LocalFilter",
        "Imgops>LocalFilter",
        ("weights",),
        [
            (
                (2, 4, 3, 2),
                {"weights": draws.signs((2, 4, 6, 4)), "kernel_size": 2, "upsample": (1, 2)}
                | {"data_format": "NHWC"},
            ),
            (
                (2, 2, 2, 5, 3),
                {
                    "weights": draws.signs((2, 4, 2, 3, 3)),
                    "kernel_size": (1, 2, 1),
                    "stride": (1, 2, 1),
                }
                | {"groups": 2, "data_format": "NCHW"},
            ),
        ],
        draws.filtering,
        "weights",
        multiplies=True,
    ),
    "map_tiles": Operator(
        "MapTiles",
        "Imgops>AddCrops",
        (),
        [
            ((2, 5, 7, 2), {"fn": mirrored, "tile_size": (3, 4), "data_format": "NHWC"}),
            (
                (2, 2, 11),
                {
                    "fn": mirrored,
                    "tile_size": 5,
                    "overlap": 3,
                    "margin": 1,
                    "batch_size": 3,
                    "data_format": "NCW",
                },
            ),
        ],
        draws.tiles,
    ),
}

"""The options of sampling, and the shapes that fit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_imgops._ops.glimpse.geometry import HALF_PRECISION_STEPS
from tf_imgops._ops.pad.geometry import MODES
from tf_imgops._runtime import arguments, sizes
from tf_imgops._runtime.sizes import Size

INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
# The same limit as in cc/core/sample_operations.cc.
MAX_SIDE = 2**26


class Options(NamedTuple):
    """The fields are the attributes of the native ops."""

    interpolation: str
    modes: tuple[str, ...]
    coordinates: str  # "pixels", "flow", "grid" or "aligned_grid"
    weighted: bool = False

    @classmethod
    def parse(cls, interpolation: Any, pad_mode: Any, coordinates: str) -> "Options":
        modes = pad_mode if isinstance(pad_mode, list | tuple) and pad_mode else [pad_mode]
        return cls(
            arguments.choice("interpolation", interpolation, INTERPOLATIONS),
            tuple(arguments.choice("pad_mode", mode, MODES) for mode in modes),
            coordinates,
        )

    @classmethod
    def of_pytorch(cls, mode: Any, padding_mode: Any, align_corners: Any) -> "Options":
        aligned = align_corners is not None and arguments.flag("align_corners", align_corners)
        ours = {
            "zeros": "constant",
            "border": "edge",
            "reflection": "reflect" if aligned else "symmetric",
        }
        return cls(
            arguments.choice("mode", mode, INTERPOLATIONS),
            (ours[arguments.choice("padding_mode", padding_mode, list(ours))],),
            "aligned_grid" if aligned else "grid",
        )

    @property
    def taps(self) -> int:
        return 1 << INTERPOLATIONS.index(self.interpolation)

    @property
    def points_name(self) -> str:
        return {"pixels": "points", "flow": "flow"}.get(self.coordinates, "grid")


def sampled(
    options: Options, image: Sequence[Size], points: Sequence[Size], weights: Sequence[Size]
) -> sizes.Geometry:
    """For a batch with its channels last, and a flow likewise."""
    rank, name, tail = len(image) - 2, options.points_name, 3 if options.weighted else 1
    middle = (
        "..., G, P" if options.weighted else "..." if name == "points" else ", ".join("DHW"[-rank:])
    )
    message = (
        f"{name} must have shape [N, {middle}, {rank}] for a batch of {sizes.known(image)[0]} with "
        f"{rank} spatial axes, and no N for one image; with N, and channels last, it has "
        f"{sizes.show(points)}"
    )
    if len(points) <= tail or (name != "points" and len(points) != len(image)):
        raise ValueError(message)
    faults = {message: points[-1] != rank, f"{message}: another N": points[0] != image[0]}
    for axis, n in enumerate(image[1:-1]):
        faults[f"spatial axis {axis} of x must have 1 to {MAX_SIDE} pixels"] = sizes.either(
            n < 1, n > MAX_SIDE
        )
    if options.weighted:
        wanted, groups = points[:-1], points[-3]
        differs = [a != b for a, b in zip(weights, wanted, strict=False)]
        message = f"weights must have shape {sizes.show(wanted)}, got {sizes.show(weights)}"
        faults[message] = len(weights) != len(wanted) or sizes.either(*differs)
        message = "the {} groups of the points must divide the {} channels of x"
        rest = image[-1] % sizes.maximum(groups, 1)
        faults[message.format(*sizes.known([groups, image[-1]]))] = sizes.either(
            groups < 1, rest != 0
        )
    batch = image[0] if sizes.is_static(image[0]) else points[0]
    return sizes.Geometry([batch, *points[1:-tail], image[-1]], faults)


def precision_faults(sides: Sequence[Size], points: tf.DType) -> sizes.Faults:
    """Whether points of a half-precision dtype can name every pixel."""
    steps = HALF_PRECISION_STEPS[points]
    message = (
        f"points of {points.name} cannot name every pixel of an axis longer than {steps}; keep "
        "them in float32, and give a subclassed model autocast=False"
    )
    return {message: sizes.either(*(n > steps for n in sides))}

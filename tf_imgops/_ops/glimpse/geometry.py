"""The options of extract_glimpse, and the shape of its result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_imgops._runtime import arguments, layout, sizes
from tf_imgops._runtime.sizes import Size

# How many evenly spaced values each can tell apart.
HALF_PRECISION_STEPS = {tf.bfloat16: 2**8, tf.float16: 2**11}


class Options(NamedTuple):
    """The fields are the attributes of the Glimpse op."""

    size: tuple[int, ...]
    centered: bool
    normalized: bool
    bilinear: bool
    noise: str
    derivative: tuple[int, int]  # how often the result is differentiated by each offset
    channels_last: bool

    @classmethod
    def parse(
        cls,
        size: Any,
        centered: Any,
        normalized: Any,
        uniform_noise: Any,
        noise: Any,
        interpolation: Any,
        data_format: Any,
    ) -> "Options":
        sides = arguments.integers("size", size)
        if len(sides) != 2:
            raise ValueError(f"size must be two values, (height, width), got {size!r}")
        noise = arguments.choice("noise", noise, ("uniform", "gaussian", "zero"))
        stated = uniform_noise is not None and arguments.flag("uniform_noise", uniform_noise)
        if stated and noise != "uniform":
            raise ValueError(f"noise={noise!r} contradicts uniform_noise=True; leave that out")
        axes = layout.parse(data_format)
        if axes.spelled_axes == 3:
            raise ValueError(f"a glimpse takes images, not the volumes of {axes.name!r}")
        return cls(
            sides,
            arguments.flag("centered", centered),
            arguments.flag("normalized", normalized),
            arguments.choice("interpolation", interpolation, ("nearest", "bilinear")) == "bilinear",
            noise,
            (0, 0),
            axes.last,
        )


def precision_faults(options: Options, image: Sequence[Size], offsets: tf.DType) -> sizes.Faults:
    """Whether offsets of a half-precision dtype can name every pixel."""
    # Centred offsets spend their sign on the image too.
    most = HALF_PRECISION_STEPS[offsets] * (2 if options.centered else 1)
    sides = image[1:3] if options.channels_last else image[2:]
    message = (
        f"offsets in {offsets.name} cannot name every pixel of an image over {most} on a side, "
        f"and x has shape {sizes.show(image)}. Compute them in float32: under mixed precision, "
        "give their layer dtype='float32', and a subclassed model that takes them autocast=False"
    )
    return {message: sizes.either(*(n > most for n in sides))}


def glimpses(options: Options, image: Sequence[Size], offsets: Sequence[Size]) -> sizes.Geometry:
    if len(image) != 4:
        raise ValueError(f"x must be a 4-D tensor, got shape {sizes.show(image)}")
    wrong_shape = f"offsets must have shape [N, 2] or [N, G, 2], got {sizes.show(offsets)}"
    if len(offsets) not in (2, 3):
        raise ValueError(wrong_shape)
    given, needed = sizes.known([offsets[0], image[0]])
    faults = {
        wrong_shape: offsets[-1] != 2,
        f"offsets has a batch of {given}, but x has a batch of {needed}": offsets[0] != image[0],
    }
    glimpse = [*options.size, image[3]] if options.channels_last else [image[1], *options.size]
    return sizes.Geometry(
        [offsets[0] if needed is None else needed, *offsets[1:-1], *glimpse], faults
    )

"""The options of extract_glimpse, and the shape of its result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tf_imgops._runtime import arguments, layout, sizes
from tf_imgops._runtime.sizes import Size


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
        if arguments.flag("uniform_noise", uniform_noise) and noise != "uniform":
            raise ValueError(f"noise={noise!r} needs uniform_noise=False")
        return cls(
            sides,
            arguments.flag("centered", centered),
            arguments.flag("normalized", normalized),
            arguments.choice("interpolation", interpolation, ("nearest", "bilinear")) == "bilinear",
            noise,
            (0, 0),
            layout.parse(data_format).last,
        )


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

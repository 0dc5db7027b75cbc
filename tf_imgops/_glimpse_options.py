"""The options of extract_glimpse."""

from typing import Any, NamedTuple

from tf_imgops import _arguments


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
        sides = _arguments.integers("size", size)
        if len(sides) != 2:
            raise ValueError(f"size must be two values, (height, width), got {size!r}")
        noise = _arguments.choice("noise", noise, ("uniform", "gaussian", "zero"))
        if _arguments.flag("uniform_noise", uniform_noise) and noise != "uniform":
            raise ValueError(f"noise={noise!r} needs uniform_noise=False")
        return cls(
            sides,
            _arguments.flag("centered", centered),
            _arguments.flag("normalized", normalized),
            _arguments.choice("interpolation", interpolation, ("nearest", "bilinear"))
            == "bilinear",
            noise,
            (0, 0),
            _arguments.channels_last(data_format),
        )

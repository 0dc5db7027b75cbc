"""The options of neighborhood_attention, and the shapes that fit."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tf_imgops._runtime import arguments, layout, sizes
from tf_imgops._runtime.sizes import Size


class Options(NamedTuple):
    """The first three are the attributes of the fused op."""

    ksizes: tuple[int, ...]
    dilations: tuple[int, ...]
    heads: int
    scale: float | None

    @classmethod
    def parse(cls, kernel_size: Any, dilation: Any, heads: Any, scale: Any) -> "Options":
        if scale is not None:
            scale = arguments.number("scale", arguments.plain("scale", scale)).item()
            if isinstance(scale, bool | complex) or not math.isfinite(scale):
                raise ValueError(f"scale must be a finite real number, got {scale!r}")
        return cls(
            arguments.integers("kernel_size", kernel_size),
            arguments.integers("dilation", dilation),
            arguments.integers("heads", [arguments.integer("heads", heads, heads)])[0],
            scale if scale is None else float(scale),
        )

    def for_image(self, axes: layout.Layout, image: arguments.Shape) -> "Options":
        return self._replace(
            ksizes=axes.per_axis("kernel_size", self.ksizes, image),
            dilations=axes.per_axis("dilation", self.dilations, image),
        )

    @property
    def bias_shape(self) -> tuple[int, ...]:
        return (self.heads, *(2 * k - 1 for k in self.ksizes))


def faults(
    options: Options, query: Sequence[Size], others: Mapping[str, Sequence[Size]]
) -> sizes.Faults:
    """For a batch with its channels last. `others` has the shapes of the other arguments."""
    wanted = {"key": query, "value": query, "mask": query[:-1], "bias": options.bias_shape}
    found = {
        f"heads={options.heads} must divide the channels of query, which are "
        f"{sizes.known(query)[-1]}": sizes.either(query[-1] % options.heads != 0, query[-1] == 0)
    }
    for name, shape in others.items():
        message = (
            f"{name} must have shape {sizes.show(wanted[name])}, got {sizes.show(shape)}, with a "
            "batch axis and any channels last"
        )
        differs = [a != b for a, b in zip(shape, wanted[name], strict=False)]
        found[message] = len(shape) != len(wanted[name]) or sizes.either(*differs)
    return found

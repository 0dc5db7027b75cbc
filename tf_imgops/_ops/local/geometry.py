"""The windows that local_correlation and local_filter look through, and the shapes that fit."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tf_imgops._ops.patches.geometry import Given, Windows
from tf_imgops._runtime import arguments, layout, sizes
from tf_imgops._runtime.sizes import Size

_NAMES = ("kernel_size", "stride", "dilation", "padding")


class Neighbourhood(NamedTuple):
    """With the fields of `windows`, these are the attributes of the native ops."""

    windows: Windows
    inside: bool
    groups: int
    upsample: tuple[int, ...]

    @property
    def taps(self) -> int:
        return math.prod(self.windows.ksizes)

    def attributes(self) -> dict[str, Any]:
        own = {"inside": self.inside, "groups": self.groups, "upsample": self.upsample}
        return self.windows._asdict() | own

    def channels_of(self, shape: Sequence[Size]) -> Size:
        return shape[-1 if self.windows.channels_last else 1]

    def shape(self, batch: Size, sides: Sequence[Size], channels: Size) -> list[Size]:
        last = self.windows.channels_last
        return [batch, *sides, channels] if last else [batch, channels, *sides]

    def counts(self, sides: Sequence[Size]) -> sizes.Geometry:
        """The number of windows along each spatial axis."""
        if not self.inside:
            return self.windows.counts(sides)
        faults = {}
        for axis, n in enumerate(sides):
            least = self.windows.ksizes[axis] * self.windows.dilations[axis]
            message = (
                f"padding='inside' needs kernel_size * dilation = {least} pixels on spatial axis "
                f"{axis}, but x has the size {sizes.show(sides)}"
            )
            faults[message] = n < least
        return sizes.Geometry(sides, faults)


class Options(NamedTuple):
    """The arguments as given, before the number of axes is known."""

    window: Given
    inside: bool
    groups: int
    upsample: tuple[int, ...]

    @classmethod
    def parse(
        cls, kernel_size: Any, dilation: Any, padding: Any, stride: Any, groups: Any, upsample: Any
    ) -> "Options":
        if isinstance(padding, str):
            padding = arguments.choice("padding", padding, ("valid", "same", "inside"))
        inside = isinstance(padding, str) and padding == "inside"
        window = Given.parse(_NAMES, kernel_size, stride, dilation, 0 if inside else padding)
        if inside and set(window.strides) != {1}:
            raise ValueError(f"padding='inside' needs stride=1, got {stride!r}")
        (count,) = arguments.integers("groups", arguments.integer("groups", groups, groups))
        return cls(window, inside, count, arguments.integers("upsample", upsample))

    def for_image(self, axes: layout.Layout, image: arguments.Shape) -> Neighbourhood:
        windows = self.window.for_image(axes, image)
        upsample = axes.per_axis("upsample", self.upsample, image)
        return Neighbourhood(windows, self.inside, self.groups, upsample)

    def as_arguments(self) -> dict[str, Any]:
        given = self.window.as_arguments() | ({"padding": "inside"} if self.inside else {})
        return given | {"groups": self.groups, "upsample": arguments.one_or_all(self.upsample)}


def correlated(near: Neighbourhood, query: Sequence[Size], x: Sequence[Size]) -> sizes.Geometry:
    """Both are batches, as in `filtered`."""
    return _result(near, x, "query", query, near.channels_of(x), near.groups * near.taps)


def filtered(near: Neighbourhood, weights: Sequence[Size], x: Sequence[Size]) -> sizes.Geometry:
    return _result(near, x, "weights", weights, near.groups * near.taps, near.channels_of(x))


def _result(
    near: Neighbourhood,
    x: Sequence[Size],
    name: str,
    other: Sequence[Size],
    other_channels: Size,
    channels: Size,
) -> sizes.Geometry:
    """`other` has a pixel for each of the result's."""
    counts, faults = near.counts(x[near.windows.spatial_axes])
    sides = [count * factor for count, factor in zip(counts, near.upsample, strict=True)]
    divides = f"groups={near.groups} must divide the channels of x, of shape {sizes.show(x)}"
    faults[divides] = near.channels_of(x) % near.groups != 0
    wanted = near.shape(x[0], sides, other_channels)
    per_pixel = f"{near.groups} groups of {near.taps} taps" if name == "weights" else "x's channels"
    message = (
        f"{name} must have shape {sizes.show(wanted)}, got {sizes.show(other)}: that is "
        f"{per_pixel} for each of {sizes.show(counts)} windows times upsample "
        f"{list(near.upsample)}, on x of shape {sizes.show(x)}"
    )
    pairs = list(zip(wanted, other, strict=True))
    faults |= {f"{message} (axis {axis})": a != b for axis, (a, b) in enumerate(pairs)}
    best = [a if sizes.is_static(a) else b for a, b in pairs]
    return sizes.Geometry(near.shape(best[0], best[near.windows.spatial_axes], channels), faults)


# The three products are the derivatives of one sum, so the gradient by a factor is the product that
# makes that factor's kind, with the result's gradient in place of the result. By what each makes:
FACTORS = {
    "weights": ("values", "image"),
    "values": ("image", "weights"),
    "image": ("values", "weights"),
}


def factors_of_gradient(
    made: str, index: int, factors: Sequence[Any], dy: Any
) -> tuple[str, list[Any]]:
    """The product that gives the gradient by factor `index`, and its own factors."""
    known, wanted = (
        dict(zip(FACTORS[made], factors, strict=True)) | {made: dy},
        FACTORS[made][index],
    )
    return wanted, [known[kind] for kind in FACTORS[wanted]]

"""The sliding windows that im2col and fold share."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tf_imgops._runtime import arguments, layout, sizes
from tf_imgops._runtime.sizes import Size

PadsLike: TypeAlias = str | arguments.Ints | Sequence[arguments.Ints]
Pads = tuple[tuple[int, int], ...] | str


class Windows(NamedTuple):
    """The fields are the attributes of the Im2Col and Fold ops."""

    ksizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    same: bool
    channels_last: bool

    @property
    def spatial_axes(self) -> slice:
        return slice(1, -1) if self.channels_last else slice(2, None)

    def span(self, axis: int) -> int:
        return self.dilations[axis] * (self.ksizes[axis] - 1) + 1

    def counts(self, size: Sequence[Size]) -> sizes.Geometry:
        """The number of windows along each spatial axis."""
        counts, faults = [], {}
        for axis, (n, stride) in enumerate(zip(size, self.strides, strict=True)):
            room = self.pads[2 * axis] + self.pads[2 * axis + 1] - self.span(axis)
            counts.append(sizes.floor_div(n + (-1 if self.same else room), stride) + 1)
            message = f"no window fits on spatial axis {axis}: {self.describe()}"
            faults[f"{message} on an image of size {sizes.show(size)}"] = counts[-1] < 1
        return sizes.Geometry(counts, faults)

    def before(self, axis: int, n: Size, count: Size) -> Size:
        """The padding in front of an axis of size `n`."""
        if not self.same:
            return self.pads[2 * axis]
        missing = (count - 1) * self.strides[axis] + self.span(axis) - n
        return sizes.floor_div(sizes.maximum(missing, 0), 2)

    def least_size(self, axis: int, count: Size) -> Size:
        """Of an axis that holds `count` windows."""
        reach = 1 if self.same else self.span(axis) - sum(self.pads[2 * axis : 2 * axis + 2])
        return sizes.maximum((count - 1) * self.strides[axis] + reach, 1)

    def check_weights(self, shape: Sequence[int | None]) -> None:
        if not tf.TensorShape(shape).is_compatible_with(self.ksizes):
            raise ValueError(f"weights must have the kernel's shape {self.ksizes}, got {shape}")

    def one_plane(self, count: Any) -> list[Any]:
        """The shape of `count` columns of one image with one channel."""
        taps = math.prod(self.ksizes)
        return [1, count, taps, 1] if self.channels_last else [1, 1, taps, count]

    def describe(self) -> str:
        pairs = list(zip(self.pads[::2], self.pads[1::2], strict=True))
        return (
            f"kernel {list(self.ksizes)} with strides {list(self.strides)}, dilations "
            f"{list(self.dilations)} and padding {'same' if self.same else pairs}"
        )


def parse_pads(name: str, value: Any) -> Pads:
    """Returns "same", or (before, after) pairs."""
    if type(value) is int and 0 <= value <= arguments.MAX_ARGUMENT:
        return ((value, value),)
    if isinstance(value, str):
        return "same" if arguments.choice(name, value, ("valid", "same")) == "same" else ((0, 0),)
    items = arguments.plain(name, value)
    pairs = []
    for item in items if isinstance(items, list | tuple) else [items]:
        sides = arguments.integers(name, item, low=0)
        if len(sides) not in (1, 2):
            raise ValueError(f"{name} must hold ints or (before, after) pairs, got {value!r}")
        pairs.append((sides[0], sides[-1]))
    return tuple(pairs)


class Given(NamedTuple):
    """The windows as given, before the number of axes is known."""

    names: tuple[str, str, str, str]
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: Pads

    @classmethod
    def parse(
        cls, names: tuple[str, str, str, str], kernel: Any, strides: Any, dilations: Any, pads: Any
    ) -> "Given":
        return cls(
            names,
            arguments.integers(names[0], kernel),
            arguments.integers(names[1], strides),
            arguments.integers(names[2], dilations),
            parse_pads(names[3], pads),
        )

    @property
    def most_values(self) -> int:
        return max(len(values) for values in self[1:] if not isinstance(values, str))

    def for_rank(self, rank: int, channels_last: bool) -> Windows:
        same = self.pads == "same"
        if rank == 1 and not same and len(self.pads) == 2:
            raise ValueError(
                f"{self.names[3]} has one value per axis, and a signal has one axis; "
                "for a (before, after) pair, write [(before, after)]"
            )
        given = (self.kernel, self.strides, self.dilations, ((0, 0),) if same else tuple(self.pads))
        kernel, strides, dilations, pairs = (
            arguments.per_axis(name, values, rank)
            for name, values in zip(self.names, given, strict=True)
        )
        return Windows(kernel, strides, dilations, sum(pairs, ()), same, channels_last)

    def check_without_image(self) -> None:
        self.for_rank(3 if self.most_values == 3 else 2, False)

    def for_image(self, axes: layout.Layout, image: arguments.Shape) -> Windows:
        rank = len(axes.spatial_axes("x", image))
        try:
            return self.for_rank(rank, axes.last)
        except ValueError as error:
            raise ValueError(f"{error}{axes.count_hint(len(image), self.most_values)}") from None

    def as_arguments(self) -> dict[str, Any]:
        """The shortest way to write each."""
        pads: Any = self.pads
        if not isinstance(pads, str) and all(before == after for before, after in pads):
            pads = arguments.one_or_all([before for before, _ in pads])
        values = [*map(arguments.one_or_all, self[1:4]), pads]
        return dict(zip(self.names, values, strict=True))


def rank_of_fold(given: Given, axes: layout.Layout, size: arguments.Shape | None) -> int:
    """The number of spatial axes. `size` is None if the number of its values is unknown."""
    if size is not None and not 1 <= len(size) <= 3:
        raise ValueError(f"output_size must have 1, 2 or 3 values, got {list(size)}")
    if axes.spelled_axes != 2:
        return axes.spelled_axes
    return max(len(size), 2) if size else 3 if given.most_values == 3 else 2


def columns(windows: Windows, image: Sequence[Size]) -> sizes.Geometry:
    """What im2col makes of a batch."""
    counts, faults = windows.counts(image[windows.spatial_axes])
    count, taps = _total(counts), math.prod(windows.ksizes)
    shape = (
        [image[0], count, taps, image[-1]] if windows.channels_last else [*image[:2], taps, count]
    )
    return sizes.Geometry(shape, faults)


def unfolded(windows: Windows, image: Sequence[Size], grid: bool) -> list[Size]:
    """The shape that unfold gives a batch whose `columns` have no fault."""
    counts, taps = windows.counts(image[windows.spatial_axes]).shape, math.prod(windows.ksizes)
    places = counts if grid else [sizes.product(counts)]
    if windows.channels_last:
        return [image[0], *places, taps * image[-1]]
    return [image[0], taps * image[1], *places]


def without_grid(windows: Windows, columns: Sequence[Size], size: Sequence[Size]) -> sizes.Geometry:
    """Columns with an axis of windows per spatial axis, as columns with one."""
    rank, shown = len(size), sizes.show(columns)
    if len(columns) - rank not in (1, 2):
        raise ValueError(
            f"with grid=True and {rank} spatial axes, input must have rank {rank + 2}, or "
            f"{rank + 1} for one image, got shape {shown}"
        )
    end = len(columns) - windows.channels_last
    grid, counts = columns[end - rank : end], windows.counts(size).shape
    message = (
        f"input of shape {shown} holds a grid of {sizes.show(grid)} windows, but "
        f"{windows.describe()} fits {sizes.show(counts)} into output_size {sizes.show(size)}"
    )
    faults = {f"{message} (axis {i})": grid[i] != counts[i] for i in range(rank)}
    return sizes.Geometry([*columns[: end - rank], sizes.product(grid), *columns[end:]], faults)


def _total(counts: Sequence[Size]) -> Size:
    if sizes.is_static(*counts):
        return math.prod(counts)
    # Past the portable form's limit, a product of tensors stops growing, and so cannot wrap.
    total: Size = 1
    for count in counts:
        total = sizes.minimum(total, arguments.MAX_ARGUMENT) * sizes.minimum(
            count, arguments.MAX_ARGUMENT
        )
    return total


def split_taps(windows: Windows, columns: Sequence[Size]) -> sizes.Geometry:
    """Columns of rank 3 or 4, as rank 4."""
    taps, kernel, shown = math.prod(windows.ksizes), list(windows.ksizes), sizes.show(columns)
    if len(columns) == 4:
        message = (
            f"input of shape {shown} must have {taps} taps on axis 2, for kernel_size {kernel}"
        )
        return sizes.Geometry(columns, {message: columns[2] != taps})
    batch, a, b = columns
    merged = b if windows.channels_last else a
    channels = sizes.floor_div(merged, taps)
    shape = [batch, a, taps, channels] if windows.channels_last else [batch, channels, taps, b]
    message = f"the {taps} taps of kernel_size {kernel} do not divide the values per window"
    return sizes.Geometry(shape, {f"{message} in input of shape {shown}": merged % taps != 0})


def folded(windows: Windows, columns: Sequence[Size], size: Sequence[Size]) -> sizes.Geometry:
    """What fold makes of a batch of columns."""
    (batch, a, _, b), faults = split_taps(windows, columns)
    count, channels = (a, b) if windows.channels_last else (b, a)
    counts, no_window = windows.counts(size)
    faults |= {f"output_size[{i}] must be positive": n < 1 for i, n in enumerate(size)} | no_window
    found, expected = sizes.known([count, _total(counts)])
    faults[
        f"input of shape {sizes.show(columns)} holds {found} windows, but L = {expected} was "
        f"expected: {windows.describe()} fits {' x '.join(map(str, sizes.known(counts)))} windows "
        f"into output_size {sizes.show(size)}"
    ] = count != _total(counts)
    shape = [batch, *size, channels] if windows.channels_last else [batch, channels, *size]
    return sizes.Geometry(shape, faults)

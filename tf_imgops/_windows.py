"""The sliding windows that im2col and fold share."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from tf_imgops import _arguments, _backward

Pads = tuple[tuple[int, int], ...] | str


class Windows(NamedTuple):
    """The fields are the attributes of the Im2Col and Fold ops."""

    ksizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    same: bool
    channels_last: bool

    @classmethod
    def of_op(cls, op: tf.Operation) -> "Windows":
        return cls(**_backward.attributes(op, *cls._fields))

    @property
    def spatial_axes(self) -> slice:
        return slice(1, -1) if self.channels_last else slice(2, None)

    def span(self, axis: int) -> int:
        return self.dilations[axis] * (self.ksizes[axis] - 1) + 1

    def count_along(self, axis: int, size: Any) -> Any:
        """The number of windows along an axis, whose size is an int or a tensor."""
        if self.same:
            return (size + self.strides[axis] - 1) // self.strides[axis]
        padded = size + self.pads[2 * axis] + self.pads[2 * axis + 1]
        return (padded - self.span(axis)) // self.strides[axis] + 1

    def counts(self, size: _arguments.Shape) -> _arguments.Shape:
        counts = tuple(n if n is None else self.count_along(axis, n) for axis, n in enumerate(size))
        if any(count is not None and count < 1 for count in counts):
            raise ValueError(f"no window fits: {self.describe()} on an image of size {list(size)}")
        return counts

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
    if type(value) is int and 0 <= value <= _arguments.MAX_ARGUMENT:
        return ((value, value),)
    if isinstance(value, str):
        return "same" if _arguments.choice(name, value, ("valid", "same")) == "same" else ((0, 0),)
    items = _arguments.plain(name, value)
    pairs = []
    for item in items if isinstance(items, list | tuple) else [items]:
        sides = _arguments.integers(name, item, low=0)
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
            _arguments.integers(names[0], kernel),
            _arguments.integers(names[1], strides),
            _arguments.integers(names[2], dilations),
            parse_pads(names[3], pads),
        )

    @property
    def likely_rank(self) -> int:
        return 3 if any(len(values) == 3 for values in self[1:]) else 2

    def for_rank(self, rank: int, channels_last: bool) -> Windows:
        same = self.pads == "same"
        given = (self.kernel, self.strides, self.dilations, ((0, 0),) if same else tuple(self.pads))
        kernel, strides, dilations, pairs = (
            _arguments.per_axis(name, values, rank)
            for name, values in zip(self.names, given, strict=True)
        )
        return Windows(kernel, strides, dilations, sum(pairs, ()), same, channels_last)

    def config(self) -> dict[str, Any]:
        pads = self.pads if isinstance(self.pads, str) else [list(pair) for pair in self.pads]
        return dict(zip(self.names, [*map(list, self[1:4]), pads], strict=True))

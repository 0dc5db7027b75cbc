"""The options of pad_v3, and the rules that its paddings must keep."""

import functools
from typing import Any, NamedTuple

from tf_imgops import _arguments
from tf_imgops._arguments import Shape

MODES = ("constant", "edge", "reflect", "symmetric", "circular")
MIRRORS = ("reflect", "symmetric")
MAX_RANK = 8
_LIFT = "strict=False lifts this limit"


class Options(NamedTuple):
    """The fields are the attributes of the Pad op."""

    modes: tuple[str, ...]
    contiguous: bool
    strict: bool
    channels_last: bool

    @classmethod
    def parse(cls, mode: Any, contiguous: Any, strict: Any, data_format: Any) -> "Options":
        modes = mode if isinstance(mode, list | tuple) and mode else (mode,)
        return cls(
            tuple([_arguments.choice("mode", item, MODES) for item in modes]),
            _arguments.flag("paddings_contiguous", contiguous),
            _arguments.flag("strict", strict),
            _arguments.channels_last(data_format),
        )

    def axes(self, rank: int) -> range:
        """The axes that pairs apply to, in their order."""
        return range(rank - 2, 0, -1) if self.channels_last else range(rank - 1, -1, -1)

    def mode(self, pair: int) -> str:
        return self.modes[pair if len(self.modes) > 1 else 0]

    def pairs(self, paddings: Any) -> list[tuple[Any, Any]]:
        count, odd = divmod(len(paddings), 2)
        if odd:
            raise ValueError(f"paddings must have an even number of values, got {list(paddings)}")
        if len(self.modes) not in (1, count):
            raise ValueError(f"mode has {len(self.modes)} values, but paddings has {count} pairs")
        if self.contiguous:
            return list(zip(paddings[::2], paddings[1::2], strict=True))
        return list(zip(paddings[:count], paddings[count:], strict=True))

    def fewest_pairs(self, rank: int) -> int:
        free = not self.strict or all(
            mode == "constant" or (mode == "edge" and rank == 5) for mode in self.modes
        )
        return 0 if free else rank - 2

    def most_pairs(self, rank: int) -> int:
        limited = self.strict and set(self.modes) != {"constant"}
        return rank - 2 if limited else len(self.axes(rank))


def faults(size: Any, before: Any, after: Any, mode: str, strict: bool) -> dict[str, Any]:
    """Whether a pair breaks each rule. The numbers are ints or tensors."""
    touched = (before != 0) | (after != 0)
    found = {
        "crop more than the axis holds": (before < -size) | (after < -size),
        "leave an empty result": touched & (before + size + after <= 0),
    }
    if mode != "constant":
        gone = (before + size <= 0) | (size + after <= 0) if mode == "circular" else False
        found["leave nothing to copy from"] = touched & ((size <= 0) | gone)
    if strict and mode in MIRRORS:
        found[f"mirror more than the axis holds; {_LIFT}"] = (before > size) | (after > size)
    return found


@functools.lru_cache(maxsize=256)
def output_shape(options: Options, image: Shape, paddings: Shape | None) -> Shape:
    rank, axes = len(image), options.axes(len(image))
    if rank > MAX_RANK:
        raise ValueError(f"x must have rank {MAX_RANK} or less, got shape {list(image)}")
    pairs = None if paddings is None else options.pairs(paddings)
    if pairs is not None and len(pairs) > len(axes):
        raise ValueError(
            f"paddings has {len(pairs)} pairs, but x of shape {list(image)} has only {len(axes)} "
            f"{'spatial ' * options.channels_last}axes"
        )
    for mode in options.modes if options.strict else ():
        highest = 4 if mode in MIRRORS else 5
        if mode != "constant" and not 3 <= rank <= highest:
            raise ValueError(
                f"mode {mode!r} needs x of rank 3 to {highest}, got shape {list(image)}; {_LIFT}"
            )
    if pairs is None:
        pairs = [(None, None)] * min(options.most_pairs(rank), len(axes))
    elif not options.fewest_pairs(rank) <= len(pairs) <= options.most_pairs(rank):
        raise ValueError(
            f"mode {', '.join(options.modes)} needs {rank - 2} pairs of paddings for x of shape "
            f"{list(image)}, got {len(pairs)}; {_LIFT}"
        )

    shape = list(image)
    for number, (axis, (before, after)) in enumerate(zip(axes, pairs, strict=False)):
        size = image[axis]
        if size is None or before is None or after is None:
            shape[axis] = None
            continue
        for fault, found in faults(
            size, before, after, options.mode(number), options.strict
        ).items():
            if found:
                raise ValueError(
                    f"paddings ({before}, {after}) on axis {axis} of size {size} {fault}"
                )
        shape[axis] = before + size + after
    return _arguments.within_limit(tuple(shape))

"""The options of pad_v3, and the rules that its paddings must keep."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tf_imgops._runtime import arguments, sizes
from tf_imgops._runtime.sizes import Size

MODES = ("constant", "edge", "reflect", "symmetric", "circular")
MIRRORS = ("reflect", "symmetric")
ALIGNMENTS = ("start", "center")
MAX_RANK = 8
_LIFT = "strict=False lifts this limit"


class Options(NamedTuple):
    """The fields are the attributes of the Pad op."""

    modes: tuple[str, ...]
    contiguous: bool
    strict: bool
    channels_last: bool

    @classmethod
    def parse(cls, mode: Any, contiguous: Any, strict: Any, last: bool) -> "Options":
        modes = mode if isinstance(mode, list | tuple) and mode else (mode,)
        return cls(
            tuple([arguments.choice("mode", item, MODES) for item in modes]),
            arguments.flag("paddings_contiguous", contiguous),
            arguments.flag("strict", strict),
            last,
        )

    @property
    def limited(self) -> bool:
        """Whether MindSpore's limits on the rank and the number of pairs apply."""
        return self.strict and set(self.modes) != {"constant"}

    def axes(self, rank: int) -> range:
        """The axes that pairs apply to, in their order."""
        return range(rank - 2, 0, -1) if self.channels_last else range(rank - 1, -1, -1)

    def mode(self, pair: int) -> str:
        return self.modes[pair if len(self.modes) > 1 else 0]

    def pairs(self, paddings: Any) -> list[tuple[Any, Any]]:
        count, odd = divmod(len(paddings), 2)
        if odd:
            raise ValueError(
                f"paddings must have an even number of values, got {sizes.show(paddings)}"
            )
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
        return rank - 2 if self.limited else len(self.axes(rank))


def sides(change: Size, centered: bool) -> tuple[Size, Size]:
    """The pair that changes a size by so much. Rounding toward zero lets a crop undo a pad."""
    before = sizes.maximum(change, 0) // 2 - sizes.maximum(-change, 0) // 2 if centered else 0
    return before, change - before


def size_faults(size: Sequence[Size]) -> sizes.Faults:
    limit = arguments.MAX_ARGUMENT
    return {
        f"size[{i}] must be between 1 and {limit}": sizes.either(n < 1, n > limit)
        for i, n in enumerate(size)
    }


def check_counts(options: Options, image: Sequence[Size], pairs: int | None) -> None:
    """The rules on the rank and on the number of pairs."""
    rank, axes, shown = len(image), len(options.axes(len(image))), sizes.show(image)
    if rank > MAX_RANK:
        raise ValueError(f"x must have rank {MAX_RANK} or less, got shape {shown}")
    if pairs is not None and pairs > axes:
        raise ValueError(
            f"paddings has {pairs} pairs, but x of shape {shown} has only {axes} "
            f"{'spatial ' * options.channels_last}axes"
        )
    for mode in options.modes if options.strict else ():
        highest = 4 if mode in MIRRORS else 5
        if mode != "constant" and not 3 <= rank <= highest:
            raise ValueError(
                f"mode {mode!r} needs x of rank 3 to {highest}, got shape {shown}; {_LIFT}"
            )
    if pairs is not None and not options.fewest_pairs(rank) <= pairs <= options.most_pairs(rank):
        raise ValueError(
            f"mode {', '.join(options.modes)} needs {rank - 2} pairs of paddings for x of shape "
            f"{shown}, got {pairs}; {_LIFT}"
        )


def padded(
    options: Options, image: Sequence[Size], paddings: Sequence[Size] | None
) -> sizes.Geometry:
    """`paddings` is None if even their number is unknown."""
    shape, faults, axes = list(image), {}, options.axes(len(image))
    pairs = None if paddings is None else options.pairs(paddings)
    check_counts(options, image, None if pairs is None else len(pairs))
    if pairs is None:
        count = options.most_pairs(len(image)) if len(options.modes) == 1 else len(options.modes)
        pairs = [(sizes.UNKNOWN, sizes.UNKNOWN)] * count
    for number, (axis, (before, after)) in enumerate(zip(axes, pairs, strict=False)):
        n, mode = image[axis], options.mode(number)
        out = shape[axis] = before + n + after
        these = f"paddings {sizes.known([before, after])} on axis {axis} of x {sizes.show(image)}"
        faults[f"{these} crop more than the axis holds"] = sizes.either(
            before < -n, after < -n, out < 0
        )
        if options.strict:
            faults[f"{these} leave an empty result; {_LIFT}"] = sizes.both(
                out == 0, sizes.either(before != 0, after != 0)
            )
        if mode != "constant":
            kept = sizes.minimum(before + n, n + after) if mode == "circular" else n
            faults[f"{these} leave nothing to copy from"] = sizes.both(
                out > 0, sizes.either(n <= 0, kept <= 0)
            )
        if options.strict and mode in MIRRORS:
            faults[f"{these} mirror more than the axis holds; {_LIFT}"] = sizes.either(
                before > n, after > n
            )
    return sizes.Geometry(shape, faults)

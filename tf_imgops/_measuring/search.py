"""Finds a tile that the model takes, and the options that go with it."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tf_imgops._measuring.axis import STEPS, Axis, along
from tf_imgops._measuring.trials import Size, Trials
from tf_imgops._runtime import layout
from tf_imgops._tiling.signature import Signature

# By the number of spatial axes: the side of the first tile, and of the largest that is chosen.
_SIDES = {1: (4096, 1 << 16), 2: (256, 1024), 3: (64, 160)}
# A chosen tile is so many margins long, of which two are computed in vain.
_MARGINS_PER_TILE = 16


@dataclasses.dataclass(frozen=True)
class Tiling:
    """What `measure_tiling` found. Printed, it shows what each margin gains and costs."""

    options: dict[str, Any]
    exact: bool
    table: list[tuple[int, float, float]]  # a margin, its error, and its cost in tiles

    def __str__(self) -> str:
        rows = [f"{margin:6}  {error:7.1e}  {cost:5.2f}" for margin, error, cost in self.table]
        verdict = (
            "Tiles are exact" if self.exact else "No margin makes tiles exact, so they are blended"
        )
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        return "\n".join(["margin    error  tiles", *rows, f"{verdict}, with {options}"])


def measure(
    model: Signature, inputs: Any, tile_size: Size | None, tolerance: float, axes: layout.Layout
) -> Tiling:
    """`inputs` is a batch that can be sliced, or a dict of them."""
    trials = Trials(model, inputs, axes.last)
    rank = len(trials.sides)
    stated = (model.shape[1:-1] if axes.last else model.shape[2:]) if model.shape else ()
    fixed = [n or 0 for n in stated] if len(stated) == rank else [0] * rank
    first, most = _SIDES[rank]
    size = tuple(own or n for own, n in zip(fixed, tile_size or [first] * rank, strict=True))
    is_free = tile_size is None and not any(fixed)
    tried: list[tuple[Size, list[Axis]]] = []
    while True:
        size = _taken(trials, size, fixed)
        tried.append(
            (size, found := [along(trials, size, axis, tolerance) for axis in range(rank)])
        )
        margins = [next(iter(np.flatnonzero(axis.errors <= tolerance)), None) for axis in found]
        # The error of a model that sees its whole tile is much the same everywhere.
        falls = all(a.errors[-1] < max(a.errors[len(a.errors) // 4] / 8, tolerance) for a in found)
        exact = None not in margins
        if exact or not is_free or 2 * max(size) > most or not (falls or len(tried) == 1):
            break
        size = tuple(2 * n for n in size)
    size, found = tried[-1 if exact else 0]
    chosen = [int(m or 0) * exact for m in margins]
    if is_free and exact:
        wanted = [
            min(_MARGINS_PER_TILE * m + 8 * a.context, most)
            for m, a in zip(chosen, found, strict=True)
        ]
        steps = [math.lcm(a.multiple, 32) for a in found]
        larger = tuple(
            n + max(w - n, 0) // step * step for n, w, step in zip(size, wanted, steps, strict=True)
        )
        size = larger if larger == size or _sizes(trials, larger, read=True) else size
    return _report(size, found, chosen, exact)


def _sizes(trials: Trials, size: Size, read: bool = False) -> Size | None:
    """Of the first result that has any; or None if the model refuses this tile."""
    if read:
        trials.read(size)
    try:
        results = trials.run(size, parts=1)
    except Exception:
        return None
    return next((y.shape[1:-1] for y in results if y.ndim > 2), size)


def _taken(trials: Trials, size: Size, fixed: Sequence[int]) -> Size:
    """The nearest tile that the model takes, and if there is one, that it scales as a whole."""
    trials.read(tuple(n + min(n, 128) for n in size))

    def changed(sizes: Iterator[int]) -> Size:
        return tuple(own or n for own, n in zip(fixed, sizes, strict=True))

    rounded = [changed(max(round(n / i), 1) * i for n in size) for i in STEPS if i <= 2 * min(size)]
    nearby = [
        changed(n + sign * i for n in size) for i in range(1, min(33, *size)) for sign in (1, -1)
    ]
    taken = None
    for own in dict.fromkeys(rounded):
        if out := _sizes(trials, own):
            if all(max(a, b) % min(a, b) == 0 for a, b in zip(own, out, strict=True)):
                return own
            taken = taken or own
    taken = taken or next((own for own in dict.fromkeys(nearby) if _sizes(trials, own)), None)
    if taken is None:
        trials.run(size)  # for the model's own message
    return taken or size


def _report(size: Size, found: Sequence[Axis], margins: Sequence[int], exact: bool) -> Tiling:
    each = {
        "margin": margins,
        "multiple": [a.multiple for a in found],
        "context": [a.context for a in found],
    }
    if any(a.context and a.scale > 1 for a in found):
        each["scale"] = [max(int(a.scale), 1) for a in found]
    widest, table = min(len(a.errors) for a in found) - 1, []
    shown = itertools.takewhile(
        lambda m: m < (max(margins) if exact else widest), (0, 1, 4, 16, 32, 64, 128, 256)
    )
    for margin in [*shown, max(margins) if exact else widest]:
        cost = 1.0
        for n, a in zip(size, found, strict=True):
            cost *= n / max((n - 2 * a.context - 2 * margin) // a.multiple * a.multiple, 1)
        table.append(
            (margin, float(max(a.errors[min(margin, len(a.errors) - 1)] for a in found)), cost)
        )
    options = {name: own[0] if len({*own}) == 1 else tuple(own) for name, own in each.items()}
    return Tiling({"tile_size": size} | options, exact, table)

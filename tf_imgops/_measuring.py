"""Finds how a model must be tiled, by comparing its results on tiles shifted against each other.

Where two tiles give the same for the pixels that they share, a run without tiles gives it too.
"""

import dataclasses
import fractions
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, layout
from tf_imgops._tiling.signature import Signature

# By the number of spatial axes: the side of the first tile, and of the largest that is chosen.
_SIDES = {1: (4096, 1 << 16), 2: (256, 1024), 3: (64, 160)}
_STEPS = (1, 2, 4, 8, 16, 32, 64, 128, 3, 6, 12, 24, 48, 96, 5, 10, 20, 7, 14, 28, 56, 112)
_FACTORS = [1, 2, 3, 4, 5, 6, 7, 8, 14, 16, 32, 64]
# A chosen tile is so many margins long, of which two are computed in vain.
_MARGINS_PER_TILE = 16
Size = tuple[int, ...]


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


class _Axis(NamedTuple):
    """What was found along one axis."""

    context: int
    scale: fractions.Fraction  # of the first result
    multiple: int
    errors: np.ndarray  # for each margin from 0, as a share of the largest result


class _Trials:
    """Runs the model on tiles of a few parts of the image. Here the channels come last."""

    def __init__(self, model: Signature, inputs: Any, last: bool) -> None:
        self._model, self._inputs, self._last = model, inputs, last
        self._images, *rest = map(int, tf.nest.flatten(inputs)[0].shape)
        self.sides = rest[:-1] if last else rest[1:]
        self._parts: list[Any] = []

    def read(self, size: Size) -> None:
        """The two busiest of five parts, half as large again as a tile. Glass shows nothing."""
        wanted = [n + n // 2 for n in size]

        def part(x: Any, place: float) -> np.ndarray:
            image = int(place * self._images)
            starts = [int(max(n - w, 0) * place) for n, w in zip(self.sides, wanted, strict=True)]
            own = [
                slice(i, min(i + w, n)) for i, w, n in zip(starts, wanted, self.sides, strict=True)
            ]
            index = [*own, slice(None)] if self._last else [slice(None), *own]
            values = np.asarray(arguments.unmasked("x", x[(slice(image, image + 1), *index)]))[0]
            values = values if self._last else np.moveaxis(values, 0, -1)
            return np.pad(
                values,
                [(0, w - n) for w, n in zip(wanted, values.shape, strict=False)] + [(0, 0)],
                "wrap",
            )

        def contrast(own: Any) -> float:
            values = tf.nest.flatten(own)[0].astype(np.float32)
            return float(np.nan_to_num(values.std(tuple(range(len(size)))).max(), nan=-1))

        places = (
            (0.5, 0.3, 0.7, 0.1, 0.9)
            if self._images > 1 or any(np.greater(self.sides, wanted))
            else (0,)
        )
        parts = [
            tf.nest.map_structure(lambda x, place=place: part(x, place), self._inputs)
            for place in places
        ]  # type: ignore[misc]
        busiest, *others = sorted(parts, key=contrast, reverse=True)
        self._parts = [busiest, tf.nest.map_structure(_faded, others[0] if others else busiest)]

    def run(self, size: Size, axis: int = 0, shift: int = 0, parts: int = 2) -> list[np.ndarray]:
        """Each result, with a tile for each part."""
        index = tuple(
            slice(shift * (i == axis), shift * (i == axis) + n) for i, n in enumerate(size)
        )

        def batch(values: np.ndarray) -> tf.Tensor:
            tiles = np.stack([values[index]] * (self._model.batch or 1))
            return arguments.tensor("x", tiles if self._last else np.moveaxis(tiles, -1, 1))

        each = [
            tf.nest.flatten(self._model.call(tf.nest.map_structure(batch, part)))
            for part in self._parts[:parts]
        ]
        results = [np.stack([np.asarray(y)[0] for y in own]) for own in zip(*each, strict=True)]
        if any(y.dtype.kind in "iub" for y in results):
            raise TypeError("fn returned integers, which cannot be blended. Return the scores.")
        results = [y.astype(np.float32) if y.dtype.itemsize == 2 else y for y in results]
        return [y if self._last else np.moveaxis(y, 1, -1) for y in results]


def _faded(values: np.ndarray) -> np.ndarray:
    """Tiles of an even texture have the same statistics, and would hide that a model uses those."""
    ramp = sum(np.ix_(*(np.linspace(0, 1, n) for n in values.shape[:-1]))) / (values.ndim - 1)
    least = values.min().astype(np.promote_types(values.dtype, np.float32))
    return (least + (values - least) * np.expand_dims(ramp, -1)).astype(values.dtype)


def measure(
    model: Signature, inputs: Any, tile_size: Size | None, tolerance: float, axes: layout.Layout
) -> Tiling:
    """`inputs` is a batch that can be sliced, or a dict of them."""
    trials = _Trials(model, inputs, axes.last)
    rank = len(trials.sides)
    stated = (model.shape[1:-1] if axes.last else model.shape[2:]) if model.shape else ()
    fixed = [n or 0 for n in stated] if len(stated) == rank else [0] * rank
    first, most = _SIDES[rank]
    size = tuple(own or n for own, n in zip(fixed, tile_size or [first] * rank, strict=True))
    is_free = tile_size is None and not any(fixed)
    tried: list[tuple[Size, list[_Axis]]] = []
    while True:
        size = _taken(trials, size, fixed)
        tried.append(
            (size, found := [_along(trials, size, axis, tolerance) for axis in range(rank)])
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


def _sizes(trials: _Trials, size: Size, read: bool = False) -> Size | None:
    """Of the first result that has any; or None if the model refuses this tile."""
    if read:
        trials.read(size)
    try:
        results = trials.run(size, parts=1)
    except Exception:
        return None
    return next((y.shape[1:-1] for y in results if y.ndim > 2), size)


def _taken(trials: _Trials, size: Size, fixed: Sequence[int]) -> Size:
    """The nearest tile that the model takes, and if there is one, that it scales as a whole."""
    trials.read(tuple(n + min(n, 128) for n in size))

    def changed(sizes: Iterator[int]) -> Size:
        return tuple(own or n for own, n in zip(fixed, sizes, strict=True))

    rounded = [
        changed(max(round(n / i), 1) * i for n in size) for i in _STEPS if i <= 2 * min(size)
    ]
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


def _along(trials: _Trials, size: Size, axis: int, tolerance: float) -> _Axis:
    n, results = size[axis], {0: trials.run(size)}
    if not all(np.isfinite(y).all() for y in results[0]):
        raise ValueError(
            "fn gives values that are not finite on tiles of x, so they cannot be compared"
        )
    lengths = [y.shape[1 + axis] if y.ndim > 2 else 1 for y in results[0]]

    def differences(shift: int, inner: int) -> np.ndarray:
        """For each pixel of x that the two tiles share."""
        if shift not in results:
            results[shift] = trials.run(size, axis, shift)
        worst = np.zeros(inner - shift)
        for a, b, length in zip(results[0], results[shift], lengths, strict=True):
            largest = max(np.abs(a).max(), np.finfo(np.float32).tiny)
            if a.ndim == 2:  # a classifier's
                worst = np.maximum(worst, np.abs(a - b).max() / largest)
                continue
            moved = shift * length // inner
            a, b = (np.moveaxis(y, 1 + axis, 0).reshape(length, -1) for y in (a, b))
            own = np.abs(a[moved:] - b[: length - moved]).max(1) / largest
            worst = np.maximum(
                worst,
                own.repeat(inner // length)
                if length < inner
                else own.reshape(len(worst), -1).max(1),
            )
        return worst

    # The sizes leave open what the model scales by and what it eats, and the values decide.
    out = next((length for length, y in zip(lengths, results[0], strict=True) if y.ndim > 2), n)
    candidates = []
    for scale in [fractions.Fraction(f) ** sign for f in _FACTORS for sign in (1, -1)][1:]:
        inner = out / scale
        if (
            inner.denominator > 1
            or not n / 8 < inner <= n
            or (n - inner) % 2
            or any(max(int(inner), m) % min(int(inner), m) for m in lengths)
        ):
            continue
        unit = math.lcm(
            *(
                max(int(inner) // m, 1)
                for m, y in zip(lengths, results[0], strict=True)
                if y.ndim > 2
            )
        )
        for step in sorted(
            {math.lcm(unit, step) for step in _STEPS if step <= inner / 4} or {unit},
            key=lambda step: (step & step - 1 != 0, step),
        ):
            if step < inner and (inner < n or n % step == 0):
                error = _by_margin(differences(step, int(inner)))[-1]
                candidates.append((error, n - int(inner), scale, step))
                if error <= tolerance:
                    break
    if not candidates:
        raise ValueError(
            f"fn turns {n} pixels into {out} on spatial axis {axis}, which is no whole factor, even with a context"
        )
    bar = max(2 * min(candidates)[0], tolerance)
    _, eaten, scale, step = min(
        (own for own in candidates if own[0] <= bar), key=lambda own: (own[1], own[3])
    )
    # A short shift leaves room for a wide margin, and a long one shows what far pixels change.
    inner = n - eaten
    near, far = (
        _by_margin(differences(max(inner // share // step, 1) * step, inner)) for share in (8, 2)
    )
    errors = near.copy()
    errors[: len(far) * 3 // 4] = np.maximum(near, np.resize(far, len(near)))[: len(far) * 3 // 4]
    return _Axis(eaten // 2, scale, step, np.minimum.accumulate(errors))


def _by_margin(differences: np.ndarray) -> np.ndarray:
    """The largest that is left by each margin, up to the one that leaves an eighth of the pixels."""
    folded = np.maximum(differences, differences[::-1])[: (len(differences) + 1) // 2]
    return np.maximum.accumulate(folded[::-1])[::-1][: max(len(folded) * 7 // 8, 1)]


def _report(size: Size, found: Sequence[_Axis], margins: Sequence[int], exact: bool) -> Tiling:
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

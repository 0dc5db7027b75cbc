"""What tiles that are shifted along one axis show of a model."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tf_imgops._measuring.trials import Size, Trials

# The usual steps of pooling, the likeliest first, and the usual factors.
STEPS = (1, 2, 4, 8, 16, 32, 64, 128, 3, 6, 12, 24, 48, 96, 5, 10, 20, 7, 14, 28, 56, 112)
_FACTORS = [1, 2, 3, 4, 5, 6, 7, 8, 14, 16, 32, 64]


class Axis(NamedTuple):
    """What was found along one axis."""

    context: int
    scale: float  # of the first result
    multiple: int
    errors: np.ndarray  # for each margin from 0, as a share of the largest result


class _Comparison:
    def __init__(self, trials: Trials, size: Size, axis: int) -> None:
        self._trials, self._size, self._axis, self._results = (
            trials,
            size,
            axis,
            {0: trials.run(size)},
        )
        if not all(np.isfinite(y).all() for y in self._results[0]):
            raise ValueError("fn gives values that are not finite on tiles of x")
        # Of each result but a classifier's.
        self.lengths = [y.shape[1 + axis] for y in self._results[0] if y.ndim > 2] or [size[axis]]

    def errors(self, shift: int, inner: int) -> np.ndarray:
        """The largest that each margin leaves, up to one that leaves an eighth of the pixels."""
        if shift not in self._results:
            self._results[shift] = self._trials.run(self._size, self._axis, shift)
        pairs = zip(self._results[0], self._results[shift], strict=True)
        worst = np.max([self._differences(a, b, shift, inner) for a, b in pairs], 0)
        folded = np.maximum(worst, worst[::-1])[: (len(worst) + 1) // 2]
        return np.maximum.accumulate(folded[::-1])[::-1][: max(len(folded) * 7 // 8, 1)]

    def _differences(self, a: np.ndarray, b: np.ndarray, shift: int, inner: int) -> np.ndarray:
        """For each pixel of x that the two tiles share."""
        largest = max(np.abs(a).max(), np.finfo(np.float32).tiny)
        if a.ndim == 2:
            return np.full(inner - shift, np.abs(a - b).max() / largest)
        length = a.shape[1 + self._axis]
        a, b = (np.moveaxis(y, 1 + self._axis, 0).reshape(length, -1) for y in (a, b))
        moved = shift * length // inner
        own = np.abs(a[moved:] - b[: length - moved]).max(1) / largest
        return own.repeat(max(inner // length, 1)).reshape(inner - shift, -1).max(1)


def _inner_tiles(n: int, lengths: Sequence[int]) -> Iterator[int]:
    """What a context may leave of `n` pixels, if each result scales that by a whole factor."""
    for inner in {lengths[0] * f for f in _FACTORS} | {lengths[0] // f for f in _FACTORS}:
        if (
            n / 8 < inner <= n
            and (n - inner) % 2 == 0
            and all(max(inner, m) % min(inner, m) == 0 for m in lengths)
        ):
            yield inner


def along(trials: Trials, size: Size, axis: int, tolerance: float) -> Axis:
    """The sizes leave open what the model scales by and what it eats, and the values decide."""
    n, compared, candidates = size[axis], _Comparison(trials, size, axis), []
    for inner in _inner_tiles(n, compared.lengths):
        unit = math.lcm(*(max(inner // m, 1) for m in compared.lengths))
        for step in dict.fromkeys(math.lcm(unit, s) for s in STEPS if s <= max(inner / 4, 1)):
            if step < inner and (inner < n or n % step == 0):
                candidates.append((error := compared.errors(step, inner)[-1], n - inner, step))
                if error <= tolerance:
                    break
    if not candidates:
        raise ValueError(
            f"fn turns {n} pixels into {compared.lengths} on spatial axis {axis}, which is no "
            "whole factor, even with a context"
        )
    bar = max(2 * min(candidates)[0], tolerance)
    eaten, step = min(own for error, *own in candidates if error <= bar)
    # A short shift leaves room for a wide margin, and a long one shows what far pixels change.
    inner = n - eaten
    errors, far = (
        compared.errors(max(inner // share // step, 1) * step, inner) for share in (8, 2)
    )
    both = len(far) * 3 // 4
    errors[:both] = np.maximum(errors[:both], far[:both])
    return Axis(eaten // 2, compared.lengths[0] / inner, step, np.minimum.accumulate(errors))

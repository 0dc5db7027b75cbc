"""The size of a chunk, in pixels of x."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_imgops._lazy import arrays
from tf_imgops._lazy.plan import LazyPlan
from tf_imgops._runtime import arguments, sizes

# A chunk grows to the first size, and on to the second while too many tiles would run twice.
_USUAL_BYTES, _MOST_BYTES = 256 << 20, 1 << 30
_MOST_RUNS_PER_TILE = 1.5


def checked(chunks: Any, plan: LazyPlan) -> list[int]:
    sides = [axis.n for axis in plan.grid.axes]
    given = arguments.integers("chunks", chunks, low=-1)
    if len(given) not in (1, len(sides)) or 0 in given:
        raise ValueError(
            f"chunks must be one positive size, or one for each of the spatial axes {sides} of x, "
            f"with -1 for a whole axis; got {chunks!r}"
        )
    each = given * (len(sides) // len(given))
    each = tuple(n if size == -1 else min(size, n) for size, n in zip(each, sides, strict=True))
    for axis, (size, n) in enumerate(zip(each, sides, strict=True)):
        factor = math.lcm(*(part.down[axis] for part in plan.parts))
        if size % factor and size < n:
            raise ValueError(
                f"chunks {list(each)} do not fit x of size {sides}: fn shrinks spatial axis {axis} "
                f"by {factor}, so a chunk must be a multiple of that"
            )
    return list(each)


def chosen(plan: LazyPlan, inputs: Sequence[Any]) -> list[int]:
    """Whole strides, added to whichever axis has the fewest, and rounded to the chunks of x."""
    axes = plan.grid.axes
    most = [sizes.ceil_div(axis.n, axis.stride) for axis in axes]
    strides = [1] * len(axes)
    while growing := [i for i, n in enumerate(strides) if n < most[i]]:
        larger, axis = list(strides), min(reversed(growing), key=strides.__getitem__)
        larger[axis] = min(most[axis], math.ceil(strides[axis] * 1.05))
        runs = math.prod(1 + _extra(plan, i) / strides[i] for i in growing)
        if _bytes(plan, inputs, larger) > (
            _MOST_BYTES if runs > _MOST_RUNS_PER_TILE else _USUAL_BYTES
        ):
            break
        strides = larger
    stored = plan.view.spatial(arrays.stored_chunks(inputs[0]) or [1] * len(inputs[0].shape))
    sides = []
    for count, line, own in zip(strides, axes, stored, strict=True):
        side, step = count * line.stride, math.lcm(own, line.spacing.multiple)
        sides.append(line.n if side >= line.n else side // step * step or side)
    return sides


def _extra(plan: LazyPlan, index: int) -> int:
    """How many of a chunk's tiles along an axis also run for a neighbour."""
    axis, margin = plan.grid.axes[index], plan.options.margin[index]
    return sizes.ceil_div(axis.tile - margin, axis.stride) - 1 - margin // axis.stride


def _bytes(plan: LazyPlan, inputs: Sequence[Any], strides: Sequence[int]) -> float:
    """The input and the result are each held twice, as an array and as a tensor."""
    sides = [
        min((n + _extra(plan, i) - 1) * axis.stride + axis.tile, axis.n)
        for i, (n, axis) in enumerate(zip(strides, plan.grid.axes, strict=True))
    ]
    scales = [math.prod(part.up) / math.prod(part.down) for part in plan.parts]
    given = sum(plan.view.channels_of(x.shape) * np.dtype(x.dtype).itemsize for x in inputs)
    made = sum(scales[p.part] * (p.channels or 1) * p.dtype.size for p in plan.products)
    sums = sum(
        scale * (part.channels + 1) * arguments.sum_dtype(part.dtype).size
        for scale, part in zip(scales, plan.parts, strict=True)
    )
    summed_rows = sides[0] if plan.options.finish is None else 2 * plan.grid.axes[0].tile
    return math.prod(sides[1:]) * (sides[0] * 2 * (given + made) + summed_rows * sums)

"""Computes one chunk of the result, by a run on just the pixels under its tiles.

That run takes its own edge for the image's, and leaves out no margin there. Those pixels belong to
other tiles, so they lie outside the chunk or under no chosen tile, and are cut off.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._lazy import reading
from tf_imgops._lazy.plan import LazyPlan
from tf_imgops._lazy.reading import Blocks, Box, View
from tf_imgops._lazy.shipping import Loaded, Model
from tf_imgops._runtime import form, gpu, override
from tf_imgops._tiling import compiling, rows, selection
from tf_imgops._tiling.batches import Batches
from tf_imgops._tiling.finish import Finish
from tf_imgops._tiling.grid import Grid
from tf_imgops._tiling.plan import Request
from tf_imgops._tiling.run import Run
from tf_imgops._tiling.source import Source


def compute(
    plan: LazyPlan, model: Model, image: int, pixels: Sequence[range], mask: Any, *inputs: Any
) -> list[np.ndarray]:
    """Each product of the plan. The mask and the inputs are each a `Reader` or `Blocks`."""
    tiles = [plan.tiles_for(axis, span) for axis, span in enumerate(pixels)]
    chosen = None if mask is None else _chosen(plan, mask, image, tiles)
    if chosen is not None and not chosen.any():
        return empty(plan, pixels)
    if chosen is not None:
        box = [slice(int(places.min()), int(places.max()) + 1) for places in chosen[0].nonzero()]
        tiles, chosen = (
            [t[part] for t, part in zip(tiles, box, strict=True)],
            chosen[(slice(None), *box)],
        )
        chosen = None if chosen.all() else chosen
    with override.using(plan.form) if plan.form else contextlib.nullcontext():
        results = model.run(lambda loaded: _run(plan, loaded, image, tiles, chosen, inputs))
    return [_cut_to(plan, index, results.pop(0), tiles, pixels) for index in range(len(results))]


def empty(plan: LazyPlan, pixels: Sequence[range]) -> list[np.ndarray]:
    """A chunk that no tile reaches."""
    chunks = [_filled(plan, index, pixels) for index in range(len(plan.products))]
    return [chunk if plan.view.batched else chunk[0] for chunk in chunks]


def mask_pieces(plan: LazyPlan, mask: Any, tiles: Sequence[range]) -> list[list[reading.Piece]]:
    view = View(plan.view.batched, "none")
    cuts = view.spatial(mask.starts) if isinstance(mask, Blocks) else [()] * len(tiles)
    return [
        reading.pieces(plan.entries_under(axis, tiles[axis], m), m, "constant", cuts[axis])
        for axis, m in enumerate(view.spatial(mask.shape))
    ]


def _chosen(plan: LazyPlan, mask: Any, image: int, tiles: Sequence[range]) -> np.ndarray:
    view, pieces = View(plan.view.batched, "none"), mask_pieces(plan, mask, tiles)
    under = [
        selection.entries(axis, np.array(span), int(m)) - own[0].place.start
        for axis, span, m, own in zip(
            plan.grid.axes, tiles, view.spatial(mask.shape), pieces, strict=True
        )
    ]
    return selection.holding_true(reading.read(mask, view, image, pieces), under)


def _cuts(plan: LazyPlan, x: Any, axis: int, tiles: range, partial: bool) -> Sequence[int]:
    """Where reading is split, so that a box can be left out."""
    if isinstance(x, Blocks):
        return plan.view.spatial(x.starts)[axis]
    if not partial:
        return ()
    line, size = plan.grid.axes[axis], (plan.options.tile_size or ())[axis]
    if x.chunks:
        step = plan.view.spatial(x.chunks)[axis]
        return range(0, line.n, step * max(size // step, 1))
    starts = [line.start(index) - plan.options.context[axis] for index in tiles]
    return sorted({*starts, *(start + size for start in starts)})


def _run(
    plan: LazyPlan,
    model: Loaded,
    image: int,
    tiles: Sequence[range],
    chosen: np.ndarray | None,
    inputs: Sequence[Any],
) -> list[tf.Tensor]:
    options, (signature, finish) = plan.options, model
    under = [axis.under(span) for axis, span in zip(plan.grid.axes, tiles, strict=True)]
    grid = Grid(1, [len(span) for span in under], [axis.spacing for axis in plan.grid.axes])

    def is_needed(box: Box) -> bool:
        over = [plan.tiles_over(axis, piece.place, tiles[axis]) for axis, piece in enumerate(box)]
        index = [
            slice(a.start - b.start, a.stop - b.start) for a, b in zip(over, tiles, strict=True)
        ]
        return chosen is None or bool(chosen[0][tuple(index)].any())

    sources, native = [], True
    for x in inputs:
        pieces = [
            plan.pieces_for(axis, span, _cuts(plan, x, axis, span, chosen is not None))
            for axis, span in enumerate(tiles)
        ]
        values = gpu.uploaded("x", reading.read(x, plan.view, image, pieces, is_needed))
        native = form.is_native(values, tuple(values.shape))
        fronts = [span.start - own[0].place.start for span, own in zip(under, pieces, strict=True)]
        sources.append(Source(values, fronts, options, native, plan.last))

    step = plan.tiles.step(signature, [image, *(span.start for span in under)])
    traced = compiling.traced(Request(signature, options, plan.tiles.names, plan.last, plan.kinds))
    group = traced.take_over(step, plan.compiles) if traced else None
    batches = Batches.chosen(
        selection.Selection(grid, chosen, tf.int64), options, finish is not None, group
    )
    finisher = None if finish is None else Finish(finish, plan.tiles)
    return tf.nest.flatten(rows.results(Run(plan.tiles, sources, step, batches, native), finisher))


def _filled(plan: LazyPlan, index: int, pixels: Sequence[range]) -> np.ndarray:
    product = plan.products[index]
    sides = [plan.parts[product.part].scaled(axis, len(span)) for axis, span in enumerate(pixels)]
    shape, pixel = product.shape(1, sides, plan.last), plan.empty_pixels[index]
    # Zeros cost no memory until they are written to.
    return np.full(shape, pixel) if any(pixel.tobytes()) else np.zeros(shape, pixel.dtype)


def _cut_to(
    plan: LazyPlan, index: int, result: tf.Tensor, tiles: Sequence[range], pixels: Sequence[range]
) -> np.ndarray:
    product, chunk = plan.products[index], _filled(plan, index, pixels)
    part = plan.parts[product.part]
    sources: list[slice] = []
    targets: list[slice] = []
    for axis, (line, span) in enumerate(zip(plan.grid.axes, tiles, strict=True)):
        first, last = (line.reach(span[i], plan.margin(axis, part)) for i in (0, -1))
        low = max(first.start, pixels[axis].start)
        high = max(min(last.stop, pixels[axis].stop), low)
        for slices, origin in [(sources, line.under(span).start), (targets, pixels[axis].start)]:
            slices.append(slice(part.scaled(axis, low - origin), part.scaled(axis, high - origin)))
    source, target = (
        tuple(product.shape(0, s, plan.last, slice(None))) for s in (sources, targets)
    )
    chunk[target] = np.asarray(result)[source]
    return chunk if plan.view.batched else chunk[0]

"""The plan of a lazy call, and what it means for a chunk. It holds no tensor, model or image."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._lazy.reading import Piece, View, pieces
from tf_imgops._lazy.shipping import Loaded
from tf_imgops._runtime import layout, sizes
from tf_imgops._tiling import canvas, compiling
from tf_imgops._tiling.finish import Finish, Product
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.plan import Plan, Request, named_inputs
from tf_imgops._tiling.step import Part


@dataclasses.dataclass
class LazyPlan:
    tiles: Plan  # its `finish` only says whether there is one, and whether it is "argmax"
    view: View
    kinds: Sequence[tuple[tf.DType, int | None]]  # as in the request
    products: list[Product]  # what the caller gets
    empty_pixels: list[np.ndarray]  # each product where no tile runs
    form: str
    compiles: bool

    def __post_init__(self) -> None:
        self.options, self.grid, self.parts, self.last = (
            self.tiles.options,
            self.tiles.grid,
            self.tiles.parts,
            self.tiles.last,
        )

    def margin(self, axis: int, part: Part) -> int:
        """In pixels of x, once it is rounded up to those of the part."""
        return sizes.ceil_div(self.options.margin[axis], part.down[axis]) * part.down[axis]

    def tiles_for(self, axis: int, pixels: range) -> range:
        margin = min(self.margin(axis, part) for part in self.parts)
        return self.grid.axes[axis].reaching(pixels, margin)

    def pieces_for(self, axis: int, tiles: range, cuts: Sequence[int]) -> list[Piece]:
        """What the model is given along an axis, context included."""
        line, context = self.grid.axes[axis], self.options.context[axis]
        span = range(line.start(tiles[0]) - context, line.start(tiles[-1]) + line.tile + context)
        return pieces(span, line.n, self.options.pad_mode[axis], cuts)

    def tiles_over(self, axis: int, place: range, among: range) -> range:
        """Those that are given any of these places."""
        line, context = self.grid.axes[axis], self.options.context[axis]
        found = line.starting_in(range(place.start - line.tile - context + 1, place.stop + context))
        return range(max(found.start, among.start), min(found.stop, among.stop))

    def entries_under(self, axis: int, tiles: range, m: int) -> range:
        """Of a mask of length `m`."""
        line = self.grid.axes[axis]
        pixels = line.under(tiles)
        return range(pixels[0] * m // line.n, pixels[-1] * m // line.n + 1)


def learn(
    x: Any, mask: Any, options: Options, axes: layout.Layout, form: str, model: Loaded
) -> tuple[LazyPlan, Any]:
    """Runs the model on one batch of zeros. Also gives the structure of the caller's result."""
    (signature, finish), shape = model, tuple(map(int, named_inputs(x)[1][0].shape))
    request, _ = Request.checked(signature, x, mask, options, axes)
    view, step = (
        View(not axes.is_one_image(len(shape)), "last" if axes.last else "first"),
        request.step(),
    )
    request.probe(step)
    plan = request.plan(
        step.outline, step.outline.shapes, shape[0] if view.batched else 1, view.spatial(shape)
    )
    traced = compiling.traced(request)
    compiles = traced is not None and traced.compiles(plan.grid.count, counts_earlier_calls=False)

    structure, empty = plan.outline.structure, []
    products = [Product(i, part.dtype, part.channels) for i, part in enumerate(plan.parts)]
    for product, part in zip(products, plan.parts, strict=True):
        sides = [part.scaled(i, 2 * axis.spacing.multiple) for i, axis in enumerate(plan.grid.axes)]
        scores = canvas.fill_value(options, part, axes.last)
        empty.append(tf.constant(np.broadcast_to(scores, product.shape(1, sides, axes.last))))
    if finish is not None:
        finisher = Finish.checked(finish, plan)
        structure, products, empty = finisher.structure, finisher.products, finisher(empty)
    corner = [slice(1)] * len(plan.grid.axes)
    pixels = [
        y.numpy()[tuple(product.shape(slice(1), corner, axes.last, slice(None)))]
        for y, product in zip(empty, products, strict=True)
    ]
    if callable(finish):
        plan = plan._replace(options=plan.options._replace(finish="shipped"))
    return LazyPlan(plan, view, request.kinds, products, pixels, form, compiles), structure

"""What is known of a call before any chunk runs. It holds no tensor, model or image."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._lazy.reading import Piece, View, pieces
from tf_imgops._lazy.shipping import Loaded
from tf_imgops._runtime import arguments, layout, sizes
from tf_imgops._tiling import canvas, fit, job, selection
from tf_imgops._tiling.finish import Finish, Product
from tf_imgops._tiling.grid import Grid
from tf_imgops._tiling.keras_state import KerasState
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.step import Outline, Part, Step, Window


@dataclasses.dataclass
class Plan:
    options: Options  # its `finish` only says whether there is one
    names: list[Any] | None
    view: View
    grid: Grid
    outline: Outline
    parts: list[Part]
    window: Window | None
    products: list[Product]  # what the caller gets
    empty_pixels: list[np.ndarray]  # each product where no tile runs
    form: str

    @property
    def last(self) -> bool:
        return self.view.channels == "last"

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
) -> tuple[Plan, Any]:
    """Runs the model on one batch of zeros. Also gives the structure of the caller's result."""
    (names, inputs), (signature, finish) = job.named_inputs(x), model
    shapes = [tuple(map(int, value.shape)) for value in inputs]
    options = fit.options_for(options, signature, axes, shapes[0], names is None)
    view = View(not axes.is_one_image(len(shapes[0])), "last" if axes.last else "first")
    sizes.raise_certain(job.input_faults(shapes, axes))
    rank, images = len(options.margin), shapes[0][0] if view.batched else 1
    if mask is not None:
        shape, is_bool = tuple(map(int, mask.shape)), np.dtype(mask.dtype) == bool
        sizes.raise_certain(selection.mask_faults(shape, is_bool, [images] * view.batched, rank))

    def new_step(options: Options) -> Step:
        return Step(signature.call, KerasState(None), names, options, axes.last)

    kinds = [
        (np.dtype(value.dtype).newbyteorder("="), view.channels_of(shape))
        for value, shape in zip(inputs, shapes, strict=True)
    ]
    fit.try_if_suspect(new_step(options), signature, options, axes, shapes[0], kinds)
    count, batch = options.batch_size if options.full_batches else 1, view._replace(batched=True)
    tiles = [
        arguments.tensor("x", np.zeros(batch.ordered(count, options.tile_size or (), n), dtype))
        for dtype, n in kinds
    ]
    step = new_step(options)
    parts, faults = step.parts(step(tiles, np.zeros((count, 1 + rank), np.int64)), tf.int64)
    sizes.raise_certain(faults)
    spacings, faults = job.spacings_for(options, parts)
    sizes.raise_certain(faults)

    structure, products = (
        step.outline.structure,
        [Product(i, p.dtype, p.channels) for i, p in enumerate(parts)],
    )
    empty = []
    for product, part in zip(products, parts, strict=True):
        sides = [part.scaled(axis, 2 * spacing.multiple) for axis, spacing in enumerate(spacings)]
        empty.append(tf.fill(product.shape(1, sides, axes.last), canvas.fill_value(options, part)))
    if finish is not None:
        finisher = Finish(finish, step.outline.structure, parts, axes.last)
        finisher.require_pixel_by_pixel()
        structure, products, empty = finisher.structure, finisher.products, finisher(empty)
    corner, grid = [slice(1)] * rank, Grid(images, view.spatial(shapes[0]), spacings)
    plan = Plan(
        options._replace(finish=None if finish is None else "shipped"),
        names,
        view,
        grid,
        step.outline,
        parts,
        fit.window(signature, new_step, options, grid, parts, kinds),
        products,
        [
            y.numpy()[tuple(product.shape(slice(1), corner, axes.last, slice(None)))]
            for y, product in zip(empty, products, strict=True)
        ],
        form,
    )
    return plan, structure

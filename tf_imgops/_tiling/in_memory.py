"""The driver for an image in memory: it makes the plan, and runs every tile."""

from typing import Any

import tensorflow as tf

from tf_imgops._runtime import arguments, converters, form, gpu, layout, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling import compiling, fit, rows, signature
from tf_imgops._tiling.batches import Batches
from tf_imgops._tiling.finish import Finish
from tf_imgops._tiling.grid import Grid
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.plan import Request, each_input, named_inputs
from tf_imgops._tiling.run import Run
from tf_imgops._tiling.selection import Selection
from tf_imgops._tiling.source import Source
from tf_imgops._tiling.step import Step


def map_tiles(
    fn: Any, x: Any, mask: Any, options: Options, axes: layout.Layout, name: str | None = None
) -> Any:
    fit.refuse_list_of_batches(x, options, axes)
    x = each_input(lambda value: gpu.uploaded("x", value), x)
    mask = None if mask is None else arguments.tensor("mask", mask)
    request, faults = Request.checked(signature.of(fn), x, mask, options, axes)
    inputs = named_inputs(x)[1]
    inputs[0] = sizes.checked(inputs[0], faults)
    if one_image := axes.is_one_image(inputs[0].shape.rank):
        inputs = [tf.expand_dims(value, 0) for value in inputs]
        mask = None if mask is None else tf.expand_dims(mask, 0)
    results = _Call(request, inputs, mask).results()
    return tf.nest.map_structure(
        lambda y: tf.squeeze(y, 0, name) if one_image else tf.identity(y, name), results
    )


class _Call:
    def __init__(self, request: Request, inputs: list[tf.Tensor], mask: tf.Tensor | None) -> None:
        self._request, self._inputs, self._mask, self._options = (
            request,
            inputs,
            mask,
            request.options,
        )
        self._native = form.is_native(inputs[0], tuple(inputs[0].shape))
        # The kernels take int64, which LiteRT cannot divide.
        self._dtype = tf.int64 if self._native else tf.int32
        self._images, *rest = sizes.of_tensor(inputs[0], self._dtype)
        self._sides = rest[:-1] if request.last else rest[1:]
        # tf2onnx loses the shapes of the weights in a nested loop, on some runs and not on others.
        self._by_rows = self._options.finish is not None and converters.target().format != "onnx"

    def results(self) -> Any:
        request, step = self._request, self._request.step()
        traced = compiling.traced(request)
        shapes = self._learn(step, traced)
        plan = request.plan(step.outline, shapes, self._images, self._sides)
        finish = (
            None if self._options.finish is None else Finish.checked(self._options.finish, plan)
        )
        step.window, tiles = plan.window, Selection.of(plan.grid, self._mask, self._dtype)
        size = traced.take_over(step, traced.compiles(tiles.count)) if traced else None
        batches = Batches.chosen(tiles, self._options, self._by_rows, size)
        run = Run(plan, self._sources(plan.grid), step, batches, self._native)
        return rows.results(run, finish)

    def _learn(self, step: Step, traced: compiling.Traced | None) -> list[list[Size]]:
        """Gives the step its outline. Returns the shape of each result for one tile."""
        request = self._request
        if traced:
            step.learn(traced.result, request.specs(request.model.batch, step)[0][0].shape)
        elif not tf.executing_eagerly():
            count = Grid(self._images, self._sides, self._options.spacings()).count
            most = sizes.is_static(count) and not self._options.full_batches and max(count, 1)
            request.trial(step, min(most or self._options.batch_size, self._options.batch_size))
        elif not step.state.trains:
            self._run_first_batch(step)
        if step.outline.is_complete:
            return step.outline.shapes
        channels = [sizes.of_tensor(x)[-1 if request.last else 1] for x in self._inputs]
        return [sizes.of_tensor(y, self._dtype)[1:] for y in request.probe(step, channels).scores]

    def _run_first_batch(self, step: Step) -> None:
        """The step keeps it for the run, whose first batch it is unless the tiles move."""
        grid = Grid(self._images, self._sides, self._options.spacings())
        batches = Batches.chosen(
            Selection.of(grid, self._mask, self._dtype), self._options, self._by_rows
        )
        corners = batches.first()
        step.kept = (
            corners,
            step([s.cut(s.values, corners)[1] for s in self._sources(grid)], corners),
        )

    def _sources(self, grid: Grid) -> list[Source]:
        how = self._options, self._native, self._request.last
        return [Source.padded(x, grid, *how) for x in self._inputs]

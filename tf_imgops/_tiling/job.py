"""One call of map_tiles: checks the inputs, learns what the model makes, and starts the run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_imgops._runtime import arguments, converters, form, internals, layout, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling import fit, selection, signature
from tf_imgops._tiling.batches import Batches, Filling
from tf_imgops._tiling.finish import Finish
from tf_imgops._tiling.grid import Grid, Spacing
from tf_imgops._tiling.keras_state import KerasState
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.rows import Bands, RowByRow
from tf_imgops._tiling.run import Head, Run
from tf_imgops._tiling.selection import Selection
from tf_imgops._tiling.source import Source
from tf_imgops._tiling.step import Batch, Part, Step


def map_tiles(
    fn: Any, x: Any, mask: Any, options: Options, axes: layout.Layout, name: str | None = None
) -> Any:
    names, given = named_inputs(x)
    refuse_list_of_batches(x, options, axes)
    inputs = [arguments.tensor("x", value) for value in given]
    shape, model = arguments.shape_of("x", inputs[0]), signature.of(fn)
    options = fit.options_for(options, model, axes, shape, names is None)
    one_image = axes.is_one_image(len(shape))
    mask = None if mask is None else arguments.tensor("mask", mask)
    for value in [*inputs, *([] if mask is None else [mask])]:
        arguments.shape_of("x and mask", value)
    faults = input_faults([sizes.of_tensor(value) for value in inputs], axes)
    if mask is not None:
        batch = [] if one_image else sizes.of_tensor(inputs[0])[:1]
        rank = len(options.margin)
        faults |= selection.mask_faults(sizes.of_tensor(mask), mask.dtype.is_bool, batch, rank)
    inputs[0] = sizes.checked(inputs[0], faults)
    if one_image:
        inputs = [tf.expand_dims(value, 0) for value in inputs]
        mask = None if mask is None else tf.expand_dims(mask, 0)

    def new_step(options: Options) -> Step:
        return Step(model.call, KerasState(fn), names, options, axes.last)

    kinds = [(value.dtype, value.shape[-1 if axes.last else 1]) for value in inputs]
    fit.try_if_suspect(new_step(options), model, options, axes, shape, kinds)
    # tf2onnx loses the shapes of the weights in a nested loop, on some runs and not on others.
    by_rows = options.finish is not None and converters.target().format != "onnx"
    how = options if by_rows else options._replace(finish=None)
    run = Job(inputs, kinds, mask, model, new_step, how, axes.last).prepare()
    if options.finish is None:
        results = run.all_at_once()
    else:
        finish = Finish(options.finish, run.step.outline.structure, run.parts, axes.last)
        finish.require_pixel_by_pixel()
        results = RowByRow(run, finish).result() if by_rows else finish.of_whole(run.all_at_once())
    return tf.nest.map_structure(
        lambda y: tf.squeeze(y, 0, name) if one_image else tf.identity(y, name), results
    )


def named_inputs(x: Any) -> tuple[list[Any] | None, list[Any]]:
    """The keys of a dict, and the inputs."""
    if hasattr(x, "attrs") and hasattr(x, "keys") and not hasattr(x, "shape"):  # Zarr's, HDF5's
        names = sorted(x.keys())
        raise ValueError(
            f"x is a group that holds {names[:8]}, such as the levels of a pyramid. Pass one "
            f"array, as in x[{next(iter(names), 'name')!r}], or a dict of those that fn takes."
        )
    if not isinstance(x, Mapping):
        return None, [x]
    if not x:
        raise ValueError("x is an empty dict")
    return list(x), list(x.values())


def refuse_list_of_batches(x: Any, options: Options, axes: layout.Layout) -> None:
    shape = getattr(x[0], "shape", ()) if isinstance(x, list | tuple) and x else ()
    volumes = axes.spelled_axes == 3 or len(options.tile_size or ()) == 3
    if len(shape) == 5 or (len(shape) == 4 and not volumes) or (len(shape) == 3 and axes.signals):
        raise ValueError(
            f"x is a list of tensors of shape {list(shape)}. They could be several batches, or the "
            "items of one batch. For a model with several inputs, pass a dict of them; else join "
            "them with stack or concatenate."
        )


def input_faults(shapes: Sequence[Sequence[Size]], axes: layout.Layout) -> sizes.Faults:
    spatial = axes.spatial_axes("x", shapes[0])
    empty = sizes.either(*(shapes[0][axis] < 1 for axis in spatial))
    faults = {f"x has no pixels to tile: its shape is {sizes.show(shapes[0])}": empty}
    channels = spatial.stop if axes.last else spatial.start - 1
    for index, shape in enumerate(shapes[1:], 1):
        message = (
            f"the inputs in x may differ only in their channels, but input {index} has shape "
            f"{sizes.show(shape)} and the first {sizes.show(shapes[0])}"
        )
        pairs = enumerate(zip(shape, shapes[0], strict=False))
        differs = [a != b for axis, (a, b) in pairs if axis != channels]
        faults[message] = len(shape) != len(shapes[0]) or sizes.either(*differs)
    return faults


def spacings_for(options: Options, parts: Sequence[Part]) -> tuple[list[Spacing], sizes.Faults]:
    spacings = []
    faults: sizes.Faults = {}
    for axis, given in enumerate(options.spacings()):
        spacing, found = given.shrunk_by([part.down[axis] for part in parts])
        spacings.append(spacing)
        faults |= {f"on spatial axis {axis}, {message}": fault for message, fault in found.items()}
    return spacings, faults


class Job:
    """The tiles' places depend on what the model shrinks by, which only its result shows.

    A trace shows it without running the model. Failing that, the first batch runs where the tiles
    would lie otherwise, and is dropped if they move.
    """

    def __init__(
        self,
        inputs: list[tf.Tensor],
        kinds: fit.Inputs,
        mask: tf.Tensor | None,
        model: signature.Signature,
        new_step: Callable[[Options], Step],
        options: Options,
        last: bool,
    ) -> None:
        self._inputs, self._kinds, self._mask = inputs, kinds, mask
        self._model, self._new_step, self._step = model, new_step, new_step(options)
        self._options, self._last = options, last
        self._native = form.is_native(inputs[0], tuple(inputs[0].shape))
        # The kernels take int64, which LiteRT cannot divide.
        self._dtype = tf.int64 if self._native else tf.int32
        self._images, *rest = sizes.of_tensor(inputs[0], self._dtype)
        self._sides = rest[:-1] if last else rest[1:]

    def prepare(self) -> Run:
        grid = Grid(self._images, self._sides, self._options.spacings())
        head, undo = None, self._step.state.checkpoint()
        batch = None if tf.executing_eagerly() else self._traced(grid)
        placed = None
        if batch is None:
            # XLA drops a batch of which only the shape is used.
            reused = not (
                internals.tracing_for_xla() or fit.may_narrow(self._model, self._options, grid)
            )
            placed = self._place(grid, has_head=reused)
            batch, head = self._first_batch(*placed)
            if not reused:
                head = None
                undo()
        parts, faults = self._step.parts(batch, self._dtype)
        sizes.raise_certain(faults)
        spacings, more = spacings_for(self._options, parts)
        with tf.control_dependencies(sizes.assertions(faults | more)):
            parts = [part._replace(size=[sizes.copied(n) for n in part.size]) for part in parts]
        final = Grid(self._images, self._sides, spacings)
        self._step.window = fit.window(
            self._model, self._new_step, self._options, final, parts, self._kinds
        )
        same = grid.equals(final)
        if placed is not None and same is True:
            sources, batches = placed
            batches.tiles.grid = final
        else:
            sources, batches = self._place(final, has_head=head is not None)
        if head:
            head = head._replace(count=sizes.select(same, head.count, head.count * 0))
            if sizes.is_static(head.count) and head.count == 0:
                undo()
        losses = [tf.TensorSpec([], loss.dtype) for loss in batch.losses]
        how = self._options, self._native, self._last
        return Run(sources, self._step, parts, losses, batches, head, *how)

    def _traced(self, grid: Grid) -> Batch | None:
        """A batch that never runs, if its shapes are known."""
        options = self._options
        count = options.batch_size
        if sizes.is_static(grid.count) and not options.full_batches:
            count = sizes.clip(grid.count, 1, count)
        batch = self._step.trial(self._kinds, count, options.tile_size or ())
        return batch if all(y.shape[1:].is_fully_defined() for y in batch.scores) else None

    def _place(self, grid: Grid, has_head: bool) -> tuple[list[Source], Batches]:
        options, how = self._options, (self._options, self._native, self._last)
        sources = [Source.padded(x, grid, *how) for x in self._inputs]
        size, most = options.batch_size, self._most_at_once(grid)
        if not options.full_batches and sizes.is_static(most):
            size = sizes.clip(most, 1, size)
        uneven = self._mask is not None or options.finish is not None
        if options.full_batches or (uneven and internals.tracing_for_xla()):
            filling = Filling.REPEATED
        else:
            filling = Filling.SHORT if uneven else Filling.APART
        if filling is Filling.APART and has_head and not tf.executing_eagerly():
            filling = Filling.FIRST
        return sources, Batches(Selection.of(grid, self._mask, self._dtype), size, filling)

    def _most_at_once(self, grid: Grid) -> Size:
        if self._options.finish is None:
            return grid.count
        return Bands(grid, self._options.batch_size).most_tiles

    def _first_batch(self, sources: list[Source], batches: Batches) -> tuple[Batch, Head]:
        tiles, end = batches.tiles, batches.tiles.count
        if self._options.finish is not None:
            bands = Bands(tiles.grid, batches.size)
            band = bands.of_tile(tiles.first_number())
            following = sizes.minimum(bands.first_tile(band + 1), tiles.grid.count)
            end = tiles.before(following)
        count, corners, targets = batches.first(end)
        cut = []
        for source in sources:
            source.values, own = source.cut(source.values, corners)
            cut.append(own)
        batch = self._step(cut, corners)
        return batch, Head(batch, targets, count)

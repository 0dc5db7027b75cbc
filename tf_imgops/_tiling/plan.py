"""What a call asks for, checked; and the plan, which is all that is known before a tile runs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, internals, layout, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling import fit, keras_state, selection
from tf_imgops._tiling.grid import Grid
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.signature import Signature
from tf_imgops._tiling.step import Batch, Outline, Part, Step, Window, parts_of


class Plan(NamedTuple):
    """It holds no model or image. Made eagerly it holds no tensor either, and can be pickled."""

    options: Options
    names: list[Any] | None  # the keys of a dict of inputs
    last: bool
    grid: Grid
    outline: Outline
    parts: list[Part]
    window: Window | None

    def step(self, model: Signature, origin: Sequence[int] = ()) -> Step:
        step = Step(model, self.names, self.options, self.last, origin)
        step.outline, step.window = self.outline, self.window
        return step


class Request(NamedTuple):
    model: Signature
    options: Options  # with a value for each axis
    names: list[Any] | None
    last: bool
    kinds: Sequence[tuple[tf.DType, int | None]]  # the dtype and the channels of each input

    @classmethod
    def checked(
        cls, model: Signature, x: Any, mask: Any, options: Options, axes: layout.Layout
    ) -> tuple["Request", sizes.Faults]:
        """The inputs and the mask need only a shape and a dtype. No pixel is touched."""

        def size(value: Any) -> list[Size]:
            if not tf.is_tensor(value):
                return list(map(int, value.shape))
            arguments.shape_of("x and mask", value)
            return sizes.of_tensor(value)

        names, inputs = named_inputs(x)
        shapes = list(map(size, inputs))
        image = tuple(sizes.known(shapes[0]))
        options = fit.options_for(options, model, axes, image, names is None)
        faults, one_image = fit.input_faults(shapes, axes), axes.is_one_image(len(image))
        if mask is not None:
            batch = [] if one_image else shapes[0][:1]
            faults |= selection.mask_faults(
                size(mask), _dtype(mask).is_bool, batch, len(options.margin)
            )
        sizes.raise_certain(faults)
        channels = -1 if axes.last else int(not one_image)
        kinds = [
            (_dtype(value), sizes.known(shape)[channels])
            for value, shape in zip(inputs, shapes, strict=True)
        ]
        request = cls(model, options, names, axes.last, kinds)
        if model.traces and fit.is_suspect(options, axes, image, kinds):
            request.suspect_trial()
        return request, faults

    def step(self, tile_size: tuple[int, ...] | None = None) -> Step:
        options = self.options._replace(tile_size=tile_size or self.options.tile_size)
        return Step(self.model, self.names, options, self.last)

    def specs(self, count: int | None, step: Step) -> tuple[list[tf.TensorSpec], tf.TensorSpec]:
        """Of a batch of tiles, and of their corners."""
        tiles = [tf.TensorSpec(step.shape(count, step.size, n), dtype) for dtype, n in self.kinds]
        return tiles, tf.TensorSpec([count, 1 + len(step.size)], tf.int64)

    def trial(self, step: Step, count: int) -> Batch:
        """A batch that is traced, and never runs."""
        with keras_state.stateless_values_kept(), internals.scratch_graph():
            given = tf.nest.map_structure(
                lambda s: tf.compat.v1.placeholder(s.dtype, s.shape), self.specs(count, step)
            )
            return step(*given)

    def suspect_trial(self) -> None:
        """A Keras layer that states no input still names one that it refuses, when it is traced."""
        try:
            self.trial(self.step(), self.options.batch_size)
        except (TypeError, AttributeError, NotImplementedError):
            return  # it runs only eagerly

    def probe(self, step: Step, channels: Sequence[Size] = ()) -> Batch:
        """A batch of zeros, in inference, for a model whose shapes only a run shows."""
        count = self.options.batch_size if self.options.full_batches else 1
        each = zip(self.kinds, channels or [n for _, n in self.kinds], strict=True)
        tiles = [tf.zeros(step.shape(count, step.size, n), dtype) for (dtype, _), n in each]
        corners = np.zeros((count, 1 + len(step.size)), np.int64)
        with step.state.inferring():
            return step(tiles, corners if tf.executing_eagerly() else tf.constant(corners))

    def plan(
        self,
        outline: Outline,
        shapes: Sequence[Sequence[Size]],
        images: Size,
        sides: Sequence[Size],
    ) -> Plan:
        """`shapes` are those of one tile's results. What these shrink by moves the tiles."""
        parts, faults = parts_of(outline, shapes, self.options, self.last)
        sizes.raise_certain(faults)
        spacings = []
        for axis, given in enumerate(self.options.spacings()):
            spacing, found = given.shrunk_by([part.down[axis] for part in parts])
            spacings.append(spacing)
            faults |= {f"on spatial axis {axis}, {text}": fault for text, fault in found.items()}
        with tf.control_dependencies(sizes.assertions(faults)):
            parts = [part._replace(size=[sizes.copied(n) for n in part.size]) for part in parts]
        grid = Grid(images, sides, spacings)
        return Plan(
            self.options, self.names, self.last, grid, outline, parts, self._window(grid, parts)
        )

    def _window(self, grid: Grid, parts: Sequence[Part]) -> Window | None:
        """A margin asks for the result of a run without tiles, which padding would change. So a
        model that takes a smaller tile gets just the pixels of a short axis."""
        model, options = self.model, self.options
        short = any(not sizes.is_static(axis.n) or axis.n < axis.tile for axis in grid.axes)
        fixed = model.shape is not None and None not in model.shape[1:]
        if not (model.traces and short and any(options.margin)) or fixed:
            return None
        lengths = [sizes.minimum(axis.extended, axis.tile) for axis in grid.axes]
        # Where a length is unknown, the model must take the least and the last before a whole tile.
        least = [sizes.known([axis.spacing.multiple])[0] or 1 for axis in grid.axes]
        most = [max(axis.tile - n, n) for axis, n in zip(grid.axes, least, strict=True)]
        for inner in {
            tuple(n or guess for n, guess in zip(sizes.known(lengths), own, strict=True))
            for own in (least, most)
        }:
            step = self.step(tuple(n + 2 * c for n, c in zip(inner, options.context, strict=True)))
            try:
                scores = self.trial(step, options.batch_size).scores
            except Exception:  # however it says so, it does not take that size
                return None
            for part, y in zip(parts, scores, strict=True):
                wanted = sizes.known(part.scaled(axis, n) for axis, n in enumerate(inner))
                if not y.shape.is_compatible_with(step.shape(None, wanted, None)):
                    return None
        return Window([axis.front for axis in grid.axes], lengths, parts)


def _dtype(value: Any) -> tf.DType:
    return (
        value.dtype
        if tf.is_tensor(value)
        else arguments.tensor("x", np.zeros(0, value.dtype)).dtype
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


def each_input(function: Any, x: Any) -> Any:
    names, inputs = named_inputs(x)
    return function(x) if names is None else dict(zip(names, map(function, inputs), strict=True))

"""Whether x fits the model and the tiles, told before anything large is allocated."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_imgops._runtime import layout, sizes
from tf_imgops._runtime.arguments import Shape
from tf_imgops._tiling.grid import Grid
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.signature import Signature
from tf_imgops._tiling.step import Part, Step, Window

# The dtype and the channels of each input.
Inputs = Sequence[tuple[Any, int | None]]
# A batch of so many values that is mostly padding is traced before it is cut.
_SUSPECT_VALUES = 1 << 26


def options_for(
    options: Options, model: Signature, axes: layout.Layout, image: Shape, alone: bool
) -> Options:
    """`image` is the shape of the first input, which may be `alone`."""
    spatial = axes.spatial_axes("x", image)
    channels = _stated_channels(model.shape, axes, image, alone)
    options = options.for_image(axes, image, model.shape)
    if axes.assumed and channels is None:
        other = axes._replace(last=not axes.last)
        own, others = (_filled(options, image, a.spatial_axes("x", image)) for a in (axes, other))
        if own < 0.5 <= others:
            raise ValueError(
                f"x of shape {list(image)} is read as {axes.name!r}, with a spatial size of "
                f"{[image[axis] for axis in spatial]}, so its tiles would be mostly padding. Pass "
                f"data_format={other.name!r}, or data_format={axes.name!r} if that is meant."
            )
    return options._replace(batch_size=model.batch, full_batches=True) if model.batch else options


def _stated_channels(
    stated: Shape | None, axes: layout.Layout, image: Shape, alone: bool
) -> int | None:
    """Those that the model takes, once they and its rank are found to be x's."""
    tiles = (None, *image) if axes.is_one_image(len(image)) else image
    if stated is None or not alone:
        return None
    # Keras adds or drops a last axis of 1 by itself.
    longer = max(stated, tiles, key=len)
    if abs(len(stated) - len(tiles)) == 1 and longer[-1] in (1, None):
        return None
    axis = -1 if axes.last else 1
    if len(stated) != len(tiles) or len({stated[axis], tiles[axis]} - {None}) > 1:
        raise ValueError(
            f"the model takes {list(stated)}, but x of shape {list(image)}, read as {axes.name!r}, "
            f"gives tiles of rank {len(tiles)} with {tiles[axis]} channels. Check data_format, "
            "and merge any axes of separate images into the batch."
        )
    return stated[axis]


def _filled(options: Options, image: Shape, spatial: range) -> float:
    """The share of a tile that lies in the image."""
    pairs = zip((image[axis] for axis in spatial), options.tile_size or (), strict=True)
    return math.prod(1 if n is None else min(n / tile, 1) for n, tile in pairs)


def try_if_suspect(
    step: Step,
    model: Signature,
    options: Options,
    axes: layout.Layout,
    image: Shape,
    inputs: Inputs,
) -> None:
    """A Keras layer that states no input still names one that it refuses, when it is traced."""
    size = options.tile_size or ()
    values = options.batch_size * math.prod(size) * sum(n or 1 for _, n in inputs)
    padded = _filled(options, image, axes.spatial_axes("x", image)) < 0.5
    if model.traces and padded and values > _SUSPECT_VALUES:
        with contextlib.suppress(
            TypeError, AttributeError, NotImplementedError
        ):  # it runs only eagerly
            step.trial(inputs, options.batch_size, size)


def window(
    model: Signature,
    new_step: Callable[[Options], Step],
    options: Options,
    grid: Grid,
    parts: Sequence[Part],
    inputs: Inputs,
) -> Window | None:
    """A margin asks for the result of a run without tiles, which padding would change. So a model
    that takes a smaller tile gets just the pixels of a short axis."""
    lengths = [sizes.minimum(axis.extended, axis.tile) for axis in grid.axes]
    if not may_narrow(model, options, grid):
        return None
    # Where a length is unknown, the model must take the least and the last before a whole tile.
    steps = [sizes.known([axis.spacing.multiple])[0] for axis in grid.axes]
    for short in {True, sizes.is_static(*lengths)}:
        inner = [
            n
            if sizes.is_static(n)
            else (step or 1)
            if short
            else max(axis.tile - (step or 1), step or 1)
            for n, step, axis in zip(lengths, steps, grid.axes, strict=True)
        ]
        size = tuple(n + 2 * context for n, context in zip(inner, options.context, strict=True))
        step = new_step(options._replace(tile_size=size))
        try:
            found, _ = step.parts(step.trial(inputs, options.batch_size, size), tf.int32)
        except Exception:  # however it says so, it does not take that size
            return None
        for part, own in zip(parts, found, strict=True):
            wanted = sizes.known(part.scaled(axis, n) for axis, n in enumerate(inner))
            if not tf.TensorShape(wanted).is_compatible_with(sizes.known(own.size)):
                return None
    return Window([axis.front for axis in grid.axes], lengths, parts)


def may_narrow(model: Signature, options: Options, grid: Grid) -> bool:
    short = any(not sizes.is_static(axis.n) or axis.n < axis.tile for axis in grid.axes)
    fixed = model.shape is not None and None not in model.shape[1:]
    return model.traces and short and not fixed and any(options.margin)

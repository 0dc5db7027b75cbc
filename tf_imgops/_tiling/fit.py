"""Whether x fits the model and the tiles, told before anything large is allocated."""

import math
from collections.abc import Sequence
from typing import Any

from tf_imgops._runtime import layout, sizes
from tf_imgops._runtime.arguments import Shape
from tf_imgops._tiling.options import Options
from tf_imgops._tiling.signature import Signature

# A batch of so many values that is mostly padding is traced before it is cut.
_SUSPECT_VALUES = 1 << 26


def options_for(
    options: Options, model: Signature, axes: layout.Layout, image: Shape, alone: bool
) -> Options:
    """`image` is the shape of the first input, which may be `alone`."""
    spatial = axes.spatial_axes("x", image)
    channels = stated_channels(model.shape, axes, image, alone)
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


def stated_channels(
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
            "and merge any axes of separate images into the batch, or name them with axes."
        )
    return stated[axis]


def _filled(options: Options, image: Shape, spatial: range) -> float:
    """The share of a tile that lies in the image."""
    pairs = zip((image[axis] for axis in spatial), options.tile_size or (), strict=True)
    return math.prod(1 if n is None else min(n / tile, 1) for n, tile in pairs)


def is_suspect(
    options: Options, axes: layout.Layout, image: Shape, inputs: Sequence[tuple[Any, int | None]]
) -> bool:
    """Whether a batch would be large, and mostly padding."""
    values = (
        options.batch_size * math.prod(options.tile_size or ()) * sum(n or 1 for _, n in inputs)
    )
    return values > _SUSPECT_VALUES and _filled(options, image, axes.spatial_axes("x", image)) < 0.5


def refuse_list_of_batches(x: Any, options: Options, axes: layout.Layout) -> None:
    shape = getattr(x[0], "shape", ()) if isinstance(x, list | tuple) and x else ()
    volumes = axes.spelled_axes == 3 or len(options.tile_size or ()) == 3
    if len(shape) == 5 or (len(shape) == 4 and not volumes) or (len(shape) == 3 and axes.signals):
        raise ValueError(
            f"x is a list of tensors of shape {list(shape)}. They could be several batches, or the "
            "items of one batch. For a model with several inputs, pass a dict of them; else join "
            "them with stack or concatenate."
        )


def input_faults(shapes: Sequence[Sequence[sizes.Size]], axes: layout.Layout) -> sizes.Faults:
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

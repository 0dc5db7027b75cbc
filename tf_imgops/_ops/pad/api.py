"""pad_v3 and pad_to."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_imgops._ops.pad import geometry, portable
from tf_imgops._ops.pad.geometry import Options
from tf_imgops._runtime import arguments, form, layout, public, replay, sizes
from tf_imgops._runtime.arguments import Ints, RunTimeInts, Shape, TensorLike
from tf_imgops._runtime.library import ops


@public.operator
def pad_v3(
    x: TensorLike,
    paddings: RunTimeInts,
    constant_value: TensorLike | None = None,
    mode: str | Sequence[str] = "constant",
    paddings_contiguous: bool = True,
    *,
    strict: bool = True,
    data_format: str | None = "NCHW",
    name: str | None = None,
) -> tf.Tensor:
    """Pads or crops the last axes of a tensor.

    >>> tf_imgops.pad_v3([[[1, 2, 3]]], [2, 1], mode="reflect").numpy().tolist()
    [[[3, 2, 1, 2, 3, 2]]]
    >>> tf_imgops.pad_v3([1, 2, 3], [-1, 2], mode="circular", strict=False).numpy().tolist()
    [2, 3, 2, 3]

    Args:
        x: A tensor of rank 8 or less.
        paddings: `[before, after, ...]`, beginning with the last axis. A negative value crops.
            The values may be known only at run time.
        constant_value: What mode "constant" pads with; 0 by default.
        mode: "constant", "edge", "reflect", "symmetric" or "circular", or one of them per pair.
        paddings_contiguous: If False, `paddings` lists every before, and then every after.
        strict: Keeps MindSpore's limits outside constant mode: rank 3 to 5 (3 or 4 for a mirror),
            a pair for each spatial axis, and a mirror no wider than its axis. In any mode, it
            refuses to crop an axis to nothing.
        data_format: With "NHWC" or "NWC", the pairs skip the last axis and begin with the width.
            None means Keras's setting.
        name: A name for the op.

    Returns:
        The padded tensor.
    """
    name, axes = arguments.op_name(name), layout.parse(data_format)
    options = Options.parse(mode, paddings_contiguous, strict, axes.last)
    widths = arguments.run_time_integers("paddings", paddings, -arguments.MAX_ARGUMENT)
    x = arguments.tensor("x", x)
    constant = None
    if constant_value is not None:
        check_constant_is_used(constant_value, options)
        constant = arguments.fill_value("constant_value", constant_value, x.dtype)
    one_image, shape = _plan(options, axes, arguments.shape_of("x", x), widths.known)

    x = tf.expand_dims(x, 0) if one_image else x
    # A custom call also needs the first axis to be a batch, if its size is unknown.
    whole = widths.known is None or len(widths.known) == 2 * len(shape)
    if form.is_native(x, shape, fuses=whole or options.modes == ("constant",), fuses_on_gpu=True):
        constant = sizes.constant((), x.dtype) if constant is None else constant
        y = replay.run(ops.imgops_pad, x, sizes.of_integers(widths), constant, *options, name=name)
    else:
        y = tf.identity(portable.pad(x, widths, constant, options), name)
    y = sizes.with_shape(y, shape)
    return tf.squeeze(y, 0) if one_image else y


@functools.lru_cache(maxsize=256)
def _plan(
    options: Options, axes: layout.Layout, image: Shape, paddings: Shape | None
) -> tuple[bool, Shape]:
    """Whether `x` is one [H, W, C] image that needs a batch axis, and the shape with that axis."""
    axes.check_rank("x", image)
    two_pairs = not options.limited if paddings is None else len(paddings) == 4
    one_image = axes.last and two_pairs and axes.is_one_image(len(image))
    if one_image and paddings is not None:
        geometry.check_counts(options._replace(channels_last=False), image, 2)
    shape = sizes.of_shape((1, *image) if one_image else image)
    widths = None if paddings is None else sizes.of_shape(paddings)
    return one_image, geometry.padded(options, shape, widths).static_shape()


@public.operator
def pad_to(
    x: TensorLike,
    size: RunTimeInts | None = None,
    *,
    multiple: Ints | None = None,
    mode: str | Sequence[str] = "constant",
    constant_value: TensorLike | None = None,
    align: str = "start",
    data_format: str | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Pads or crops each spatial axis to a size, or pads it to the next multiple of a number.

    >>> tf_imgops.pad_to(tf.ones([2, 50, 70, 3]), multiple=32).shape
    TensorShape([2, 64, 96, 3])
    >>> tf_imgops.pad_to([[[1, 2]]], 5, align="center", data_format="NCW").numpy().tolist()
    [[[0, 1, 2, 0, 0]]]

    Args:
        x: A batch of signals, images or volumes, or one image.
        size: An int, or one per spatial axis, height first. It may be known only at run time.
        multiple: In place of `size`: an int, or one per spatial axis.
        mode: "constant", "edge", "reflect", "symmetric" or "circular", or one per axis, height
            first.
        constant_value: What mode "constant" pads with; 0 by default.
        align: "start" changes only the end of an axis. "center" changes both ends, the front by
            half the change, rounded toward zero.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        name: A name for the op.

    Returns:
        `x` with its new size.
    """
    if (size is None) == (multiple is None):
        raise ValueError(f"give exactly one of size and multiple, got {size!r} and {multiple!r}")
    centered = arguments.choice("align", align, geometry.ALIGNMENTS) == "center"
    x = arguments.tensor("x", x)
    spelling, image = layout.parse(data_format), arguments.shape_of("x", x)
    axes = spelling.spatial_axes("x", image)
    shape = sizes.of_tensor(x)
    old = shape[axes.start : axes.stop]
    if size is None:
        steps = spelling.per_axis("multiple", arguments.integers("multiple", multiple), image)
        changes = [-n % step for n, step in zip(old, steps, strict=True)]
        new = [n + change for n, change in zip(old, changes, strict=True)]
    else:
        wanted = arguments.run_time_integers("size", size)
        spelling.per_axis("size", wanted.known or (None,), image)
        new = sizes.per_axis("size", wanted, len(axes))
        x = sizes.checked(x, geometry.size_faults(new))
        changes = [sizes.cast(out, tf.int32) - n for n, out in zip(old, new, strict=True)]
    modes = arguments.per_axis("mode", Options.parse(mode, True, False, False).modes, len(axes))
    y = pad_v3(
        x,
        [side for change in reversed(changes) for side in geometry.sides(change, centered)],
        constant_value,
        modes[0] if len(set(modes)) == 1 else modes[::-1],
        strict=False,
        data_format=data_format,
        name=name,
    )
    return sizes.with_shape(y, sizes.known([*shape[: axes.start], *new, *shape[axes.stop :]]))


def check_constant_is_used(value: Any, options: Options) -> None:
    # In PyTorch, NumPy and tf.pad, the third argument is the mode.
    if isinstance(value, str) and value.lower() in geometry.MODES:
        raise TypeError(f"constant_value must be a number, got {value!r}; write mode={value!r}")
    if "constant" not in options.modes:
        raise ValueError(
            f"constant_value must be None for mode {', '.join(options.modes)}, got {value!r}"
        )

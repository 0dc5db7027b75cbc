"""Helpers of the portable form, for sizes that are each an int or a scalar tensor."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, converters, internals, sizes
from tf_imgops._runtime.arguments import MAX_ARGUMENT
from tf_imgops._runtime.sizes import Size, clip, is_static

Move = Callable[..., tf.Tensor]
# Longer tables of indices are computed by the graph, which would otherwise grow with the image.
MAX_STORED_INDICES = 4096
# How far from the image a window may lie, since the positions of shifted slices are int32.
MAX_REACH = 2**29


@contextlib.contextmanager
def guarded(geometry: sizes.Geometry, x: tf.Tensor) -> Iterator[list[Size]]:
    """Yields the result's shape. Nothing in the block runs before its faults are ruled out.

    A geometry counts in int64. Inside the block, all sizes fit in int32.
    """
    faults = dict(geometry.faults)
    for name, shape in [
        ("the input", sizes.of_tensor(x, tf.int64)),
        ("the result", geometry.shape),
    ]:
        count: Size = 1
        for n in shape:
            count = sizes.minimum(count * clip(n, 1, MAX_ARGUMENT), MAX_ARGUMENT)
        message = f"{name}, of shape {sizes.show(shape)}, is over the portable form's limit"
        faults[f"{message} of 2^31 - 2 elements"] = count >= MAX_ARGUMENT
    with tf.control_dependencies(sizes.assertions(faults)):
        yield [sizes.cast(n, tf.int32) for n in geometry.shape]


def unpack(name: str, integers: arguments.Integers, count: int) -> list[Size]:
    """The values one by one, as ints where they are known and else in int64."""
    known = integers.known or (None,) * count
    if integers.tensor is None:
        return list(known)
    vector = tf.cast(integers.tensor, tf.int64)
    limit = MAX_ARGUMENT
    faults = {
        f"{name} must have {count} values": tf.size(vector) != count,
        f"{name} must be at most {limit}": tf.reduce_any((vector > limit) | (vector < -limit)),
    }
    vector = sizes.checked(vector, faults)
    return [vector[i] if n is None else n for i, n in enumerate(known)]  # LiteRT unstacks no int64


def shrinking_first(before: Sequence[Size], after: Sequence[Size]) -> list[int]:
    """An order of the axes in which no step is larger than both ends, as far as Python can see."""
    grows = [not is_static(a, b) or b >= a for a, b in zip(before, after, strict=True)]
    return sorted(range(len(grows)), key=grows.__getitem__)


def take(x: tf.Tensor, axis: int, begin: Size, end: Size, step: int = 1) -> tf.Tensor:
    if is_static(begin, end) and (begin, end, step) == (0, x.shape[axis], 1):
        return x
    return x[(slice(None),) * axis + (slice(begin, end, step),)]


def gather(x: tf.Tensor, axis: int, indices: Any) -> tf.Tensor:
    # Along the first axis the gradient would be sparse, which callers do not expect.
    if axis > 0:
        return tf.gather(x, indices, axis=axis)
    (n, *rest), indices = sizes.of_tensor(x), tf.convert_to_tensor(indices)
    y = tf.gather(tf.reshape(x, [1, n, sizes.product(rest)]), indices, axis=1)
    return tf.reshape(y, [*sizes.of_tensor(indices), *rest])


def keeping_its_batch(x: tf.Tensor) -> tf.Tensor:
    """Under XLA a batch may depend on data, and a gather's gradient forgets its size."""
    if x.shape[0] is not None or not x.dtype.is_floating or not internals.tracing_for_xla():
        return x
    return tf.where(tf.fill(tf.shape(x), True), x, tf.zeros([], x.dtype))


def movable(x: tf.Tensor) -> tf.Tensor:
    """LiteRT and ONNX Runtime have few kernels for narrow integers."""
    narrow = x.dtype.is_integer and x.dtype.size < 4
    return tf.cast(x, tf.int32) if narrow and converters.is_converting() else x


def repeated(x: tf.Tensor, axis: int, copies: int, stack: bool = False) -> tf.Tensor:
    """Each position of an axis `copies` times over, by stacking or by a broadcast."""
    shape = sizes.of_tensor(x)
    outer, inner = sizes.product(shape[: axis + 1]), sizes.product(shape[axis + 1 :])
    x = tf.reshape(x, [outer, 1, inner])
    x = tf.concat([x] * copies, 1) if stack else tf.broadcast_to(x, [outer, copies, inner])
    return tf.reshape(x, [*shape[:axis], shape[axis] * copies, *shape[axis + 1 :]])


def shifted(x: tf.Tensor, axis: int, shift: Size, length: Size, constant: Any = None) -> tf.Tensor:
    """`y[i] = x[i - shift]` for `length` positions along an axis, and `constant` outside `x`."""
    shape = sizes.of_tensor(x)
    # XLA must know the padding in front, even of an axis whose size depends on data.
    begin = 0 if is_static(shift) and shift >= 0 else clip(-shift, 0, shape[axis])
    before = 0 if is_static(shift) and shift <= 0 else clip(shift, 0, length)
    end = begin + sizes.minimum(length - before, shape[axis] - begin)
    after = length - before - (end - begin)
    y = take(x, axis, begin, end)
    if is_static(before, after) and before == after == 0:
        return y
    # tf.pad has no gradient for its constant, loses it under tf.vectorized_map in TensorFlow 2.19,
    # and is not sure to take a rank above 6.
    if constant is not None or len(shape) > 6:
        value = tf.zeros([], x.dtype) if constant is None else tf.reshape(constant, [])
        first, last = (
            tf.fill([*shape[:axis], n, *shape[axis + 1 :]], value) for n in (before, after)
        )
        y = tf.concat([first, y, last], axis)
    else:
        y = tf.pad(y, [[before, after] if i == axis else [0, 0] for i in range(len(shape))])
    static = [*shape[:axis], length, *shape[axis + 1 :]]
    return sizes.with_shape(y, sizes.known(static))


def moved(
    move: Move,
    *inputs: tf.Tensor,
    forward: Move | None = None,
    rebuild: Callable[[tf.Tensor], tuple[list[Size], Move]] | None = None,
) -> tf.Tensor:
    """`move(*inputs)` for a linear `move`, with a gradient that sums half precision in float32.

    `forward` is another way to the same values, to which `move` lends only its gradient.
    `rebuild(dy)` gives the first input's shape and `move` anew. XLA also compiles the gradient of a
    branch that is not taken, and there every size that the forward pass computed is 0.
    """
    if inputs[0].dtype.is_integer:
        return tf.cast((forward or move)(*map(movable, inputs)), inputs[0].dtype)
    dtype = arguments.sum_dtype(inputs[0].dtype)
    rebuild = rebuild if internals.tracing_for_xla() else None
    if dtype == inputs[0].dtype and not (arguments.is_inexact(dtype) and (forward or rebuild)):
        return (forward or move)(*inputs)

    graph = tf.compat.v1.get_default_graph()

    @tf.custom_gradient
    def call(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        def gradient(dy: tf.Tensor) -> list[tf.Tensor]:
            apart = tf.compat.v1.get_default_graph() is not graph
            shape, linear = rebuild(dy) if rebuild and apart else (sizes.of_tensor(inputs[0]), move)
            wide = [tf.zeros(shape, dtype), *(tf.zeros_like(value, dtype) for value in inputs[1:])]
            with tf.GradientTape() as tape:
                tape.watch(wide)
                y = linear(*wide)
            sums = tape.gradient(y, wide, tf.cast(dy, dtype), "zero")
            return [tf.cast(tf.convert_to_tensor(total), dy.dtype) for total in sums]

        return (forward or move)(*inputs), gradient

    return call(*inputs)


def arange(length: Size, dtype: tf.DType = tf.int32) -> tf.Tensor:
    if is_static(length) and length <= MAX_STORED_INDICES:
        return tf.constant(np.arange(length), dtype)
    return tf.cast(tf.range(sizes.cast(length, tf.int32)), dtype)

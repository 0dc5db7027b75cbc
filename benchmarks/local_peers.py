"""Other ways to compute a call of local_rows, from and to the same memory layout."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.local_rows import Call

# Takes the image and the other input.
Form = Callable[[Any, Any], Any]


def _sides(call: Call, coarse: bool) -> list[int]:
    return [n for side in call.size for n in (side, 1 if coarse else call.upsample)]


def _grouped(call: Call, coarse: bool = False) -> list[int]:
    """Splits the channels into groups and members, and each axis into windows and their pixels."""
    sides = _sides(call, coarse) if call.upsample > 1 else list(call.size)
    channels = [call.groups, -1]
    return [call.batch, *(sides + channels if call.channels_last else channels + sides)]


def _shifted_slices(call: Call, library: Any, pad: Form, total: Form, split: Form) -> Form:
    """For TensorFlow or PyTorch, to be compiled. `pad(x, n)` adds zeros around the image."""
    members, (height, width) = -1 if call.channels_last else 2, call.size

    def slices(x: Any) -> Iterator[Any]:
        x = pad(x, call.kernel // 2 * call.dilation)
        for i, j in itertools.product(
            range(0, call.kernel * call.dilation, call.dilation), repeat=2
        ):
            rows, columns = slice(i, i + height), slice(j, j + width)
            y = x[:, rows, columns] if call.channels_last else x[:, :, rows, columns]
            yield library.reshape(y, _grouped(call, coarse=True))

    def form(x: Any, other: Any) -> Any:
        other = library.reshape(other, _grouped(call))
        if call.correlates:
            y = library.stack([total(other * y, members) for y in slices(x)], members)
        else:
            weights = split(other, members)
            y = sum(weight * y for weight, y in zip(weights, slices(x), strict=True))
        return library.reshape(y, call.result)

    return form


def in_torch(call: Call) -> Form:
    import torch

    def pad(x: Any, n: int) -> Any:
        return torch.nn.functional.pad(x, [0, 0] * call.channels_last + [n] * 4)

    return _shifted_slices(call, torch, pad, torch.sum, lambda x, axis: x.split(1, axis))


def in_tensorflow(call: Call) -> Form:
    import tensorflow as tf

    def pad(x: Any, n: int) -> Any:
        widths = [[n, n], [n, n], [0, 0]] if call.channels_last else [[0, 0], [n, n], [n, n]]
        return tf.pad(x, [[0, 0], *widths])

    return _shifted_slices(
        call, tf, pad, tf.reduce_sum, lambda x, axis: tf.split(x, call.kernel**2, axis)
    )


def by_columns(call: Call) -> Form:
    """Our own unfold, and an einsum."""
    import tensorflow as tf

    import tf_imgops

    taps, layout = call.kernel**2, call.keywords()["data_format"]
    pixels, shape = "hiwj", [call.batch, *_sides(call, coarse=False), call.groups, -1]
    values, weights, columns = f"n{pixels}gd", f"n{pixels}gk", "nhwkgd"
    columns_shape = [call.batch, *call.size, taps, call.groups, -1]
    if not call.channels_last:
        shape = [call.batch, call.groups, -1, *_sides(call, coarse=False)]
        values, weights, columns = f"ngd{pixels}", f"ngk{pixels}", "ngdkhw"
        columns_shape = [call.batch, call.groups, -1, taps, *call.size]
    given, made = (values, weights) if call.correlates else (weights, values)

    def form(x: Any, other: Any) -> Any:
        y = tf_imgops.unfold(x, call.kernel, call.dilation, "same", data_format=layout)
        y = tf.einsum(
            f"{given},{columns}->{made}", tf.reshape(other, shape), tf.reshape(y, columns_shape)
        )
        return tf.reshape(y, call.result)

    return form

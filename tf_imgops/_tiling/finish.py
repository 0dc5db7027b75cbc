"""What `finish` makes of the blended scores."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_imgops._runtime import arguments, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.step import Part

# Sides that differ from each other show a change of any.
_SAMPLE_SIDES = (2, 3, 5)


class Product(NamedTuple):
    """One result of `finish`."""

    part: int  # the result of the model whose scale it has
    dtype: tf.DType
    channels: Size | None

    def shape(
        self, images: Any, sides: Sequence[Any], last: bool, channels: Any = None
    ) -> list[Any]:
        own = [] if self.channels is None else [self.channels if channels is None else channels]
        return [images, *sides, *own] if last else [images, *own, *sides]

    def first_axis(self, last: bool) -> int:
        return 1 if last or self.channels is None else 2


class Finish:
    """Tries the function on a few pixels at once, so that a mistake shows before the work."""

    def __init__(
        self,
        function: str | Callable[[Any], Any],
        structure: Any,
        parts: Sequence[Part],
        last: bool,
    ) -> None:
        self._function = (
            functools.partial(argmax, last=last) if isinstance(function, str) else function
        )
        self._given, self._last = structure, last
        self._sides = [
            [sizes.cast(n, tf.int32) for n in _sample_sides(part, parts)] for part in parts
        ]
        samples = []
        for part, sides in zip(parts, self._sides, strict=True):
            shape = Product(0, part.dtype, sizes.cast(part.channels, tf.int32)).shape(
                1, sides, last
            )
            samples.append(tf.zeros(shape, part.dtype))
        result = self._function(tf.nest.pack_sequence_as(structure, samples))
        self.structure = tf.nest.map_structure(lambda _: 0, result)
        results = _tensors(result)
        self.products = [self._product(y, i, samples, len(results)) for i, y in enumerate(results)]

    def _product(self, y: tf.Tensor, index: int, samples: list[tf.Tensor], count: int) -> Product:
        shape, rank = sizes.of_tensor(y), samples[0].shape.rank
        channels = shape[-1 if self._last else 1] if len(shape) == rank else None
        # Where sizes are unknown and cannot tell, a result goes with the scores in its place.
        for part in [index, *range(count)] if count == len(samples) else range(len(samples)):
            product = Product(part, y.dtype, channels)
            if y.shape.is_compatible_with(
                sizes.known(product.shape(1, self._sides[part], self._last))
            ):
                return product
        raise ValueError(
            f"finish turned scores of shape {', '.join(str(s.shape.as_list()) for s in samples)} "
            f"into {y.shape.as_list()}. It must work pixel by pixel, and keep the batch axis and "
            "the spatial size."
        )

    def __call__(self, scores: list[tf.Tensor]) -> list[tf.Tensor]:
        results = _tensors(self._function(tf.nest.pack_sequence_as(self._given, scores)))
        for y, product in zip(results, self.products, strict=True):
            given = scores[product.part].shape.as_list()
            wanted = product.shape(1, given[1:-1] if self._last else given[2:], self._last)
            if not y.shape.is_compatible_with(sizes.known(wanted)):
                raise ValueError(
                    f"finish turned scores of shape {given} into {y.shape.as_list()}. It must work "
                    "pixel by pixel, and keep the batch axis and the spatial size."
                )
        return results

    def of_whole(self, scores: Any) -> Any:
        return tf.nest.pack_sequence_as(self.structure, self(tf.nest.flatten(scores)))


def _sample_sides(part: Part, parts: Sequence[Part]) -> list[Size]:
    """Of a region that holds whole pixels of every part."""
    return [
        part.scaled(axis, n * functools.reduce(_multiple_of, [p.down[axis] for p in parts]))
        for axis, n in enumerate(_SAMPLE_SIDES[: len(part.size)])
    ]


def _multiple_of(a: Size, b: Size) -> Size:
    return sizes.select(a % b == 0, a, a * b)


def _tensors(result: Any) -> list[tf.Tensor]:
    tensors = [arguments.tensor("the result of finish", y) for y in tf.nest.flatten(result)]
    for y in tensors:
        arguments.shape_of("the result of finish", y)
    return tensors


def argmax(scores: Any, last: bool) -> Any:
    return tf.nest.map_structure(lambda y: _labels(y, y.shape.rank - 1 if last else 1), scores)


def _labels(y: tf.Tensor, axis: int) -> tf.Tensor:
    classes = y.shape[axis]
    if classes is None:
        raise ValueError(
            "finish='argmax' needs the number of channels while tracing, for its dtype; state it "
            "with tf.ensure_shape in fn, or pass a function"
        )
    if classes < 2:
        raise ValueError(
            f"finish='argmax' needs two channels or more, but fn gives {classes}. For one, pass a "
            "threshold, such as finish=lambda y: y > 0.5"
        )
    dtype = next(t for t in (tf.uint8, tf.uint16, tf.uint32) if classes - 1 <= t.max)
    return tf.expand_dims(tf.cast(tf.argmax(y, axis, tf.int32), dtype), axis)

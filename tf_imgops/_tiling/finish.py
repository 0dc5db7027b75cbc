"""What `finish` makes of the blended scores."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, internals, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.plan import Plan
from tf_imgops._tiling.step import Part

# Sides that differ from each other show a change of any.
_SAMPLE_SIDES = (2, 3, 5)
_SOME_CHANNELS = 3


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

    def __init__(self, function: str | Callable[[Any], Any], plan: Plan) -> None:
        structure, parts, last = plan.outline.structure, plan.parts, plan.last
        labels = functools.partial(argmax, last=last, label=int(plan.options.label))
        self._function = labels if isinstance(function, str) else function
        self._given, self._parts, self._last = structure, parts, last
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

    @classmethod
    def checked(cls, function: str | Callable[[Any], Any], plan: Plan) -> "Finish":
        """Finishes a small region at once, and two opposite corners of it each by itself."""
        finish = cls(function, plan)
        if isinstance(function, str) or not all(
            sizes.is_static(*p.up, *p.down) for p in plan.parts
        ):
            return finish
        if not (finish._agrees() if tf.executing_eagerly() else internals.apart(finish._agrees)):
            raise ValueError(
                "finish must work pixel by pixel, since it gets the result in parts, but a part "
                "gave other values by itself than within a larger one. Apply it to the result of "
                "map_tiles instead."
            )
        return finish

    def _agrees(self) -> bool:
        rng, scores = np.random.default_rng(0), []
        sides = [_sample_sides(part, self._parts) for part in self._parts]
        for part, own in zip(self._parts, sides, strict=True):
            channels = sizes.known([part.channels])[0] or _SOME_CHANNELS
            shape = Product(0, part.dtype, channels).shape(1, [2 * n for n in own], self._last)
            # Scores grow from corner to corner, and each channel's at its own rate.
            slope = np.indices([2 * n for n in own]).sum(0) / (2 * sum(own))
            rates = rng.random(
                Product(0, part.dtype, channels).shape(1, [1] * len(own), self._last)
            )
            scores.append(
                rng.random(shape) / 4 + np.expand_dims(slope, -1 if self._last else 0) * rates
            )

        def corner(values: Any, product: Product, half: int) -> Any:
            places = [slice(half * n, (half + 1) * n) for n in sides[product.part]]
            return values[tuple(product.shape(slice(None), places, self._last, slice(None)))]

        def finished(half: int | None) -> list[np.ndarray]:
            given = []
            for index, (y, part) in enumerate(zip(scores, self._parts, strict=True)):
                own = y if half is None else corner(y, Product(index, part.dtype, 1), half)
                given.append(tf.constant(own.astype(part.dtype.as_numpy_dtype)))
            return [y.numpy().astype(complex) for y in self(given)]

        try:
            whole, again, *halves = map(finished, (None, None, 0, 1))
        except Exception:  # it needs real scores, or the graph that is being traced
            return True
        if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(whole, again, strict=True)):
            return True  # it draws at random
        tolerance = (
            2e-2
            if 2 in [p.dtype.size for p in self._parts] + [p.dtype.size for p in self.products]
            else 2e-3
        )
        return all(
            np.allclose(own, corner(y, product, half), tolerance, tolerance, equal_nan=True)
            for half, results in enumerate(halves)
            for own, y, product in zip(results, whole, self.products, strict=True)
        )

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
    if not tf.nest.flatten(result):
        raise ValueError(f"finish must return a tensor, or a structure of tensors, got {result!r}")
    tensors = [arguments.tensor("the result of finish", y) for y in tf.nest.flatten(result)]
    for y in tensors:
        arguments.shape_of("the result of finish", y)
    return tensors


def argmax(scores: Any, last: bool, label: int = 0) -> Any:
    """`label` is for pixels whose scores are all minus infinity."""
    return tf.nest.map_structure(
        lambda y: _labels(y, y.shape.rank - 1 if last else 1, label), scores
    )


def _labels(y: tf.Tensor, axis: int, label: int) -> tf.Tensor:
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
    kinds = (tf.int8, tf.int16, tf.int32) if label < 0 else (tf.uint8, tf.uint16, tf.uint32)
    dtype = next(t for t in kinds if t.min <= label and max(classes - 1, label) <= t.max)
    labels = tf.argmax(y, axis, tf.int32)
    labels = tf.where(tf.reduce_all(y == -np.inf, axis), label, labels) if label else labels
    return tf.expand_dims(tf.cast(labels, dtype), axis)

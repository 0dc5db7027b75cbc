"""Runs the model on tiles of a few parts of the image. Here the channels come last."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments
from tf_imgops._tiling.signature import Signature

Size = tuple[int, ...]


class Trials:
    def __init__(self, model: Signature, inputs: Any, last: bool) -> None:
        self._model, self._inputs, self._last = model, inputs, last
        self._images, *rest = map(int, tf.nest.flatten(inputs)[0].shape)
        self.sides = rest[:-1] if last else rest[1:]
        self._parts: list[Any] = []

    def read(self, size: Size) -> None:
        """The two busiest of five parts, half as large again as a tile. Glass shows nothing."""
        wanted = [n + n // 2 for n in size]

        def part(x: Any, place: float) -> np.ndarray:
            image = int(place * self._images)
            starts = [int(max(n - w, 0) * place) for n, w in zip(self.sides, wanted, strict=True)]
            own = [
                slice(i, min(i + w, n)) for i, w, n in zip(starts, wanted, self.sides, strict=True)
            ]
            index = [*own, slice(None)] if self._last else [slice(None), *own]
            values = np.asarray(arguments.unmasked("x", x[(slice(image, image + 1), *index)]))[0]
            values = values if self._last else np.moveaxis(values, 0, -1)
            return np.pad(
                values,
                [(0, w - n) for w, n in zip(wanted, values.shape, strict=False)] + [(0, 0)],
                "wrap",
            )

        def contrast(own: Any) -> float:
            values = tf.nest.flatten(own)[0].astype(np.float32)
            return float(np.nan_to_num(values.std(tuple(range(len(size)))).max(), nan=-1))

        places = (
            (0.5, 0.3, 0.7, 0.1, 0.9)
            if self._images > 1 or any(np.greater(self.sides, wanted))
            else (0,)
        )
        parts = [
            tf.nest.map_structure(lambda x, place=place: part(x, place), self._inputs)
            for place in places
        ]
        busiest, *others = sorted(parts, key=contrast, reverse=True)
        self._parts = [busiest, tf.nest.map_structure(_faded, others[0] if others else busiest)]

    def run(self, size: Size, axis: int = 0, shift: int = 0, parts: int = 2) -> list[np.ndarray]:
        """Each result, with a tile for each part."""
        index = tuple(
            slice(shift * (i == axis), shift * (i == axis) + n) for i, n in enumerate(size)
        )

        def batch(values: np.ndarray) -> tf.Tensor:
            tiles = np.stack([values[index]] * (self._model.batch or 1))
            return arguments.tensor("x", tiles if self._last else np.moveaxis(tiles, -1, 1))

        each = [
            tf.nest.flatten(self._model.call(tf.nest.map_structure(batch, part)))
            for part in self._parts[:parts]
        ]
        results = [np.stack([np.asarray(y)[0] for y in own]) for own in zip(*each, strict=True)]
        if any(y.dtype.kind in "iub" for y in results):
            raise TypeError("fn returned integers, which cannot be blended. Return the scores.")
        results = [y.astype(np.float32) if y.dtype.itemsize == 2 else y for y in results]
        return [y if self._last else np.moveaxis(y, 1, -1) for y in results]


def _faded(values: np.ndarray) -> np.ndarray:
    """Tiles of an even texture have the same statistics, and would hide that a model uses those."""
    ramp = sum(np.ix_(*(np.linspace(0, 1, n) for n in values.shape[:-1]))) / (values.ndim - 1)
    least = values.min().astype(np.promote_types(values.dtype, np.float32))
    return (least + (values - least) * np.expand_dims(ramp, -1)).astype(values.dtype)

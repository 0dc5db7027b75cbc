"""Turns an array with named axes into the batch that a model takes, and its results back."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_imgops._images import extras
from tf_imgops._runtime import layout
from tf_imgops._runtime.arguments import Shape


class Naming(NamedTuple):
    letters: str  # of x
    spatial: str  # those that the model takes, in x's order
    stack: dict[str, int]  # the others but "c", whose images are numbered as one batch
    last: bool  # where the model has its channels

    @classmethod
    def of(
        cls, axes: Any, x: Any, model: Shape | None, tile_size: Any, last: bool
    ) -> "Naming | None":
        """None if neither the caller nor the file names the axes."""
        if axes is None and extras.is_file(x) and "?" in (x.axes or ""):
            raise ValueError(
                f"{x.path} has shape {list(x.shape)}, and says of its axes only {x.axes!r}. "
                "Name them all with axes."
            )
        if (axes := x.axes if axes is None and extras.is_file(x) else axes) is None:
            return None
        if not isinstance(axes, str | list | tuple) or not all(
            isinstance(letter, str) for letter in axes
        ):
            raise TypeError(
                f"axes must be a letter for each axis of x, such as 'tczyx', got {axes!r}"
            )
        letters = "".join(axes).lower()
        if not (
            letters.isalpha()
            and len(set(letters)) == len(letters) == len(x.shape)
            and "x" in letters
        ):
            raise ValueError(
                f"axes must give each axis of x {list(x.shape)} a letter of its own, and one of "
                f"them 'x'; got {axes!r}"
            )
        sizes = dict(zip(letters, map(int, x.shape), strict=True))
        present = [letter for letter in "zyx" if letter in letters]
        rank = len(model) - 2 if model else len(tile_size) if np.ndim(tile_size) else None
        if rank is None and sizes.get("z", 1) > 1:
            raise ValueError(
                f"x has axes {letters!r}, and fn does not say whether it takes slices or volumes. "
                "Give tile_size two values for slices, or three for volumes."
            )
        rank = len({*present} - {"z"}) if rank is None else rank
        if not 0 < rank <= len(present):
            raise ValueError(
                f"fn takes {rank} spatial axes, but the axes {letters!r} have {len(present)}"
            )
        spatial = "".join(letter for letter in letters if letter in present[-rank:])
        return cls(
            letters, spatial, {k: n for k, n in sizes.items() if k not in f"c{spatial}"}, last
        )

    @property
    def layout(self) -> layout.Layout:
        return layout.Layout(self.last, len(self.spatial))

    def of_model(self, has_channels: bool) -> str:
        """The letters after the batch axis."""
        return (
            self.spatial
            if not has_channels
            else f"{self.spatial}c"
            if self.last
            else f"c{self.spatial}"
        )

    def of_result(self, has_channels: bool) -> str:
        return (
            self.letters + "c" * ("c" not in self.letters)
            if has_channels
            else self.letters.replace("c", "")
        )

    def of_mask(self, shape: Sequence[int]) -> str:
        """A mask with fewer axes counts for every image of the stack."""
        choices = [
            "".join(k for k in self.letters if k in own)
            for own in (self.of_result(False), "zyx", "yx")
        ]
        letters = next((own for own in choices if len(own) == len(shape)), "")
        if not letters or any(
            n not in (1, self.stack.get(k, n)) for k, n in zip(letters, shape, strict=True)
        ):
            raise ValueError(
                f"mask must have the axes {choices[0]!r} with sizes {self.stack}, or only the "
                f"spatial ones, but has shape {list(shape)}"
            )
        return letters

    def in_result_order(self, of_stack: Sequence[Any], of_model: Sequence[Any]) -> tuple[Any, ...]:
        """From a value for each axis of the stack, and for each of a result but its first."""
        has_channels = len(of_model) > len(self.spatial)
        values = dict(
            zip([*self.stack, *self.of_model(has_channels)], [*of_stack, *of_model], strict=True)
        )
        return tuple(values[letter] for letter in self.of_result(has_channels))

    def restored(self, image: np.ndarray) -> np.ndarray:
        """A result that is a batch of one."""
        count = len(self.stack)
        order = self.in_result_order(range(count), range(count, count + image.ndim - 1))
        return image.reshape([1] * count + list(image.shape[1:])).transpose(order)

    def as_batch(self, x: Any, is_mask: bool = False) -> "Batched":
        if not is_mask and len(x.shape) != len(self.letters):
            raise ValueError(
                f"every input must have the axes {self.letters!r}, but one is {list(x.shape)}"
            )
        letters = self.of_mask(x.shape) if is_mask else self.letters
        if not is_mask and any(
            self.stack.get(k, n) != n for k, n in zip(letters, x.shape, strict=True)
        ):
            raise ValueError(
                f"every input must have the sizes {self.stack}, but one has shape {list(x.shape)}"
            )
        return Batched(x, letters, self.stack, self.of_model(not is_mask))


class Batched:
    """Stands in for an array, with a batch axis and then those of `inner`. It copies nothing."""

    def __init__(self, values: Any, letters: str, stack: dict[str, int], inner: str) -> None:
        self.values, self._letters, self._stack, self._inner = values, letters, stack, inner
        self._sizes, self.dtype = (
            dict(zip(letters, map(int, values.shape), strict=True)),
            values.dtype,
        )
        self.shape = (math.prod(stack.values()), *(self._sizes.get(k, 1) for k in inner))
        stored = getattr(values, "chunks", None)
        own = dict(zip(letters, stored, strict=False)) if isinstance(stored, tuple) else {}
        self.chunks = (1, *(own.get(k, 1) for k in inner))

    def _in_order(self, x: Any) -> Any:
        """With an axis for each letter of the stack and of `inner`."""
        wanted = [*self._stack, *self._inner]
        x = x.transpose([self._letters.index(k) for k in wanted if k in self._letters])
        return x[tuple(slice(None) if k in self._letters else None for k in wanted)]

    def __getitem__(self, index: Sequence[slice]) -> np.ndarray:
        """For one image, or none."""
        image, *parts = index
        if image.stop == 0:
            return np.zeros([0] * len(self.shape), self.dtype)
        places = zip(
            self._stack,
            np.unravel_index(image.start, list(self._stack.values()) or 1),
            strict=False,
        )
        own = {
            k: slice(int(i), int(i) + 1) if self._sizes.get(k, 1) > 1 else slice(0, 1)
            for k, i in places
        }
        own |= dict(zip(self._inner, parts, strict=True))
        found = self._in_order(np.asanyarray(self.values[tuple(own[k] for k in self._letters)]))
        return found.reshape(1, *found.shape[len(self._stack) :])

    def as_array(self) -> Any:
        """Of a Dask array; or of a NumPy array, unless that would take a copy."""
        x, count = self._in_order(self.values), len(self._stack)
        x = np.broadcast_to(x, (*self._stack.values(), *x.shape[count:]))
        if not isinstance(x, np.ndarray):
            return x.rechunk(dict.fromkeys(range(count), 1)).reshape(self.shape)
        steps = [
            (n, step) for n, step in zip(self._stack.values(), x.strides, strict=False) if n > 1
        ]
        merges = all(outer == n * inner for (_, outer), (n, inner) in itertools.pairwise(steps))
        return x.reshape(self.shape) if merges else None

"""What a data_format says about the axes of a tensor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_imgops._runtime import arguments

_NAMES = {1: ("NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


class Layout(NamedTuple):
    last: bool  # whether the channels come last
    spelled_axes: int  # 1 for "NWC", 3 for "NDHWC"; with 2 the rank of the tensor decides
    batched: bool = False  # whether the first axis is known to be a batch, as in a Keras model
    assumed: bool = False  # whether the caller left it to Keras's setting

    @property
    def signals(self) -> bool:
        return self.spelled_axes == 1

    @property
    def name(self) -> str:
        return _NAMES[self.spelled_axes][self.last]

    def is_one_image(self, rank: int) -> bool:
        """Whether a tensor of this rank lacks a batch axis."""
        lacks_batch = rank == 3 and not self.signals
        if lacks_batch:
            self.allow_one_image(f"a tensor of rank {rank}")
        return lacks_batch

    def allow_one_image(self, what: str) -> None:
        if self.batched:
            raise ValueError(
                f"{what} is one image with {self.name!r}, but in a Keras model the first axis is "
                f"the batch. For signals, pass data_format={_NAMES[1][self.last]!r}. For images, "
                "give each an axis of channels."
            )

    def rank_3_hint(self, rank: int) -> str:
        """For a message about a wrong number of values."""
        image, signals = _NAMES[2][self.last], _NAMES[1][self.last]
        hint = f"; rank 3 is one image with {image!r}, and a batch of signals with {signals!r}"
        return hint if rank == 3 else ""

    def count_hint(self, rank: int, values: int) -> str:
        if (rank, values) == (4, 3):
            return "; rank 4 is a batch of images, so add a batch axis to a volume"
        return self.rank_3_hint(rank)

    def check_rank(self, name: str, shape: Sequence[Any]) -> None:
        if self.spelled_axes == 3 and len(shape) != 5:
            raise ValueError(
                f"with {self.name!r}, {name} must have rank 5, got shape {list(shape)}; add a "
                f"batch axis to a volume, or pass {_NAMES[2][self.last]!r} for images"
            )

    def spatial_axes(self, name: str, shape: Sequence[Any]) -> range:
        rank = len(shape)
        if rank not in (3, 4, 5):
            channels = f"{name}[..., None]" if self.last else f"{name}[None]"
            hint = f". A grey image needs an axis of channels: {channels}" if rank == 2 else ""
            raise ValueError(f"{name} must have rank 3, 4 or 5, got shape {list(shape)}{hint}")
        self.check_rank(name, shape)
        end = rank - self.last
        return range(end - (2 if self.is_one_image(rank) else rank - 2), end)

    def per_axis(self, name: str, values: tuple[Any, ...], shape: Sequence[Any]) -> tuple[Any, ...]:
        """From one value, or one for each spatial axis of a tensor of this shape."""
        rank = len(self.spatial_axes("x", shape))
        try:
            return arguments.per_axis(name, values, rank)
        except ValueError as error:
            hint = self.count_hint(len(shape), len(values))
            raise ValueError(f"{error}, for x of shape {list(shape)}{hint}") from None


_SPELLED = [Layout(last, axes) for axes in _NAMES for last in (False, True)]
_LAYOUTS = {
    **{found.name: found for found in _SPELLED},
    "CHANNELS_FIRST": Layout(False, 2),
    "CHANNELS_LAST": Layout(True, 2),
}
_ASSUMED = [Layout(last, 2, assumed=True) for last in (False, True)]


def for_batches(data_format: Any) -> Layout:
    """Our layers pass it as a `data_format`, under which a tensor is never one image."""
    return parse(data_format)._replace(batched=True, assumed=False)


def parse(data_format: Any) -> Layout:
    if isinstance(data_format, Layout):
        return data_format
    name = keras.config.image_data_format() if data_format is None else data_format
    found = _LAYOUTS.get(name.upper()) if isinstance(name, str) else None
    if found is None:
        raise ValueError(
            "data_format must be 'NCHW' or 'channels_first', 'NHWC' or 'channels_last', 'NCW' or "
            f"'NWC' for signals, or None, got {data_format!r}"
        )
    return _ASSUMED[found.last] if data_format is None else found


def to_last(x: tf.Tensor) -> tf.Tensor:
    """For a batch with its channels first."""
    return tf.transpose(x, [0, *range(2, x.shape.rank), 1])


def to_first(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(x, [0, x.shape.rank - 1, *range(1, x.shape.rank - 1)])


def require_like_keras(function: str, default: str | None) -> None:
    """For a call on symbolic tensors that gave no data_format."""
    if parse(default).last != parse(None).last:
        raise ValueError(
            f"{function} reads {default!r} by default, but Keras's layers use "
            f"{keras.config.image_data_format()!r}. Pass data_format=None to follow Keras, or "
            f"data_format={default!r} if that is what this tensor holds."
        )

"""What a data_format says about the axes of a tensor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras

from tf_imgops._runtime import arguments


class Layout(NamedTuple):
    last: bool  # whether the channels come last
    spelled_axes: int  # 1 for "NWC", 3 for "NDHWC"; the rank of the tensor usually decides

    @property
    def signals(self) -> bool:
        return self.spelled_axes == 1

    @property
    def name(self) -> str:
        """The spelling for a layer's config."""
        return ("NCW", "NWC")[self.last] if self.signals else ("NCHW", "NHWC")[self.last]

    def is_one_image(self, rank: int) -> bool:
        """Whether a tensor of this rank lacks a batch axis."""
        return rank == 3 and not self.signals

    def rank_3_hint(self, rank: int) -> str:
        """For a message about a wrong number of values."""
        image, signals = Layout(self.last, 2).name, Layout(self.last, 1).name
        hint = f"; rank 3 is one image with {image!r}, and a batch of signals with {signals!r}"
        return hint if rank == 3 else ""

    def spatial_axes(self, name: str, shape: Sequence[Any]) -> range:
        rank = len(shape)
        if rank not in (3, 4, 5):
            raise ValueError(f"{name} must have rank 3, 4 or 5, got shape {list(shape)}")
        end = rank - self.last
        return range(end - (2 if self.is_one_image(rank) else rank - 2), end)

    def per_axis(self, name: str, values: tuple[Any, ...], shape: Sequence[Any]) -> tuple[Any, ...]:
        """From one value, or one for each spatial axis of a tensor of this shape."""
        rank = len(self.spatial_axes("x", shape))
        try:
            return arguments.per_axis(name, values, rank)
        except ValueError as error:
            hint = self.rank_3_hint(len(shape))
            raise ValueError(f"{error}, for x of shape {list(shape)}{hint}") from None


_LAYOUTS = {
    name: Layout(last, axes)
    for axes, names in [
        (1, ("NCW", "NWC")),
        (2, ("NCHW", "NHWC")),
        (2, ("CHANNELS_FIRST", "CHANNELS_LAST")),
        (3, ("NCDHW", "NDHWC")),
    ]
    for last, name in zip((False, True), names, strict=True)
}


def parse(data_format: Any) -> Layout:
    name = keras.config.image_data_format() if data_format is None else data_format
    found = _LAYOUTS.get(name.upper()) if isinstance(name, str) else None
    if found is None:
        raise ValueError(
            "data_format must be 'NCHW' or 'channels_first', 'NHWC' or 'channels_last', 'NCW' or "
            f"'NWC' for signals, or None, got {data_format!r}"
        )
    return found


def warn_if_unlike_keras(user: str, default: str | None) -> None:
    """For a part of a Keras model that was given no data_format."""
    if parse(default).last != parse(None).last:
        arguments.warn(
            f"{user} uses its default data_format {default!r}, but Keras's layers use "
            f"{keras.config.image_data_format()!r}. Pass data_format=None to follow Keras, or "
            f"data_format={default!r} to keep the default."
        )

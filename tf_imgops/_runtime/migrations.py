"""Gives the arguments in a stored layer or call the meaning that they had when it was made.

A config says which release made it. Those before 0.3.0 do not, and count as `UNMARKED`.
"""

from typing import Any

import tensorflow as tf

from tf_imgops._runtime import arguments, layout

UNMARKED = "0.2.0"


def upgraded(function: str, given: dict[str, Any]) -> dict[str, Any]:
    """For a call of `function` that is `UNMARKED`."""
    given = dict(given)
    if given.get("data_format") is not None:
        axes = layout.parse(given["data_format"])
        # "NDHWC" only placed the channels. So did "NWC", in a fold with two values anywhere.
        if axes.spelled_axes == 3 or (function == "fold" and _folds_images(given)):
            given["data_format"] = axes._replace(spelled_axes=2).name
    # Offsets in half precision were taken on an image of any size.
    if function == "extract_glimpse" and arguments.is_tensor(given.get("offsets")):
        given["offsets"] = tf.cast(given["offsets"], tf.float32)
    return given


def _folds_images(given: dict[str, Any]) -> bool:
    def count(value: Any) -> int:
        if isinstance(value, list | tuple):
            return len(value)
        return next(iter(getattr(value, "shape", ())), 1) or 1

    names = "output_size", "kernel_size", "dilation", "padding", "stride"
    return any(count(given.get(name)) > 1 for name in names)

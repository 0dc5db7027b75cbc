"""Gives the arguments in a stored layer or call the meaning that they had when it was made.

A config says which release made it. Those before 0.3.0 do not, and count as `UNMARKED`.
"""

import copy
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_imgops._runtime import arguments, internals, layout

UNMARKED = "0.2.0"


def upgraded(function: str, given: dict[str, Any]) -> dict[str, Any]:
    """For the arguments of `function` that are `UNMARKED`, as they load."""
    if given.get("data_format") is None:
        return given
    axes = layout.parse(given["data_format"])
    # "NDHWC" only placed the channels. So did "NWC", in a fold with two values anywhere.
    if axes.spelled_axes == 3 or (function == "fold" and _folds_images(given)):
        return given | {"data_format": axes._replace(spelled_axes=2).name}
    return given


def with_inputs(function: str, given: dict[str, Any]) -> dict[str, Any]:
    """The two rules that depend on an input, which no config shows, and so wait for the call."""
    # Offsets in half precision were taken on an image of any size.
    if function == "extract_glimpse" and arguments.is_tensor(given.get("offsets")):
        return given | {"offsets": tf.cast(given["offsets"], tf.float32)}
    return upgraded(function, given) if function == "fold" else given


def upgraded_tiles(config: dict[str, Any]) -> dict[str, Any]:
    """The key "jit_compile" came with 0.4.0. Before, a fill_value under "argmax" gave label 0."""
    was_a_score = "jit_compile" not in config and config.get("finish") == "argmax"
    return config | {"fill_value": 0} if was_a_score else config


def _folds_images(given: dict[str, Any]) -> bool:
    def count(value: Any) -> int:
        if isinstance(value, list | tuple):
            return len(value)
        return next(iter(getattr(value, "shape", ())), 1) or 1

    names = "output_size", "kernel_size", "dilation", "padding", "stride"
    return any(count(given.get(name)) > 1 for name in names)


def restore_sharing(layer: keras.layers.Layer, config: Any) -> None:
    """For a `MapTiles` that is `UNMARKED`, while its file loads.

    Keras marks each copy of a shared layer's config, but those releases lost the mark of the first,
    in `config`. So when a later copy turns up, the mark is put back and the model loads again.
    """

    def put_back(mark: int, shared: Any) -> None:
        identity = type(shared).__name__, getattr(shared, "name", None)
        alike = [c for c in _configs(config) if (c["class_name"], c["config"]["name"]) == identity]
        if len(alike) == 1 and "shared_object_id" not in alike[0]:
            alike[0]["shared_object_id"] = mark
            internals.replace_sublayer(
                layer, "model", keras.saving.deserialize_keras_object(copy.deepcopy(config))
            )

    internals.on_shared_object(put_back)


def _configs(value: Any) -> Iterator[dict[str, Any]]:
    """Of the named objects in it."""
    if isinstance(value, dict):
        if (
            "class_name" in value
            and isinstance(value.get("config"), dict)
            and "name" in value["config"]
        ):
            yield value
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        yield from _configs(item)

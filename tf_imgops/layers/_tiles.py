"""The MapTiles layer."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_imgops._ops.tiles import api
from tf_imgops._runtime import arguments, layout, symbolic
from tf_imgops._runtime.arguments import Floats, Ints
from tf_imgops.layers._base import OperatorLayer, register


@register
class MapTiles(OperatorLayer):
    """`map_tiles` as a layer, which trains, saves and exports with its model.

    >>> model = keras.Sequential([keras.Input((64, 64, 3)), keras.layers.Conv2D(5, 1)])
    >>> tf_imgops.MapTiles(model, 64)(keras.Input((None, None, 3))).shape
    (None, None, None, 5)

    Args:
        model: A Keras model or layer. A plain function works too, and saves if it is registered
            with `keras.saving.register_keras_serializable`.
        tile_size: An int, or one per spatial axis.
        overlap: Likewise. A float is a share of the tile, and an int is pixels.
        blend: "gaussian" or "constant".
        margin: So many pixels on each side of a tile are left out, except at the image's edge.
        batch_size: The most tiles that the model gets at a time.
        pad_mode: How an axis shorter than the tile is padded, as `mode` of `PadV3`.
        verbose: Shows a progress bar, in an eager call.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    def __init__(
        self,
        model: Callable[[tf.Tensor], Any],
        tile_size: Ints,
        overlap: Floats | Ints = 0.25,
        *,
        blend: str = "gaussian",
        margin: Ints = 0,
        batch_size: int = 4,
        pad_mode: str = "constant",
        data_format: str | None = None,
        verbose: bool = False,
        **kwargs: Any,
    ) -> None:
        options = api.Options.parse(
            model, tile_size, overlap, margin, blend, batch_size, pad_mode, verbose
        )
        rank = max(map(len, options[:3]))
        options.tiles(lambda name, values: arguments.per_axis(name, values, rank))
        given = {
            name: arguments.one_or_all(value) if isinstance(value, tuple) else value
            for name, value in options._asdict().items()
        }
        super().__init__(given, data_format, **kwargs)
        self.model = model

    def build(self, input_shape: Any) -> None:
        if not isinstance(self.model, keras.layers.Layer) or self.model.built:
            return
        axes = layout.parse(self.data_format)
        size = axes.per_axis(
            "tile_size", arguments.integers("tile_size", self.tile_size), input_shape
        )
        channels = input_shape[-1] if axes.last else input_shape[-len(size) - 1]
        shape = (None, *size, channels) if axes.last else (None, channels, *size)
        self.model(keras.KerasTensor(shape, self.compute_dtype))

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        """Keras hands `training` on to the model."""
        return api.map_tiles(self.model, self._image(inputs), **self._keywords())

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"model": keras.saving.serialize_keras_object(self.model)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**config | {"model": keras.saving.deserialize_keras_object(config["model"])})


def _record(fn: Callable[[tf.Tensor], Any], x: keras.KerasTensor, **given: Any) -> Any:
    return MapTiles(fn, **given, autocast=False)(x)


symbolic.RECORDERS["map_tiles"] = _record

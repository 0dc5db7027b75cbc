"""The Glimpse layer."""

from typing import Any

import keras
import tensorflow as tf

from tf_imgops._ops.glimpse import api, geometry
from tf_imgops._runtime import arguments
from tf_imgops._runtime.arguments import Ints
from tf_imgops.layers._base import PairLayer, register


@register
class Glimpse(PairLayer):
    """`extract_glimpse` as a layer, called on `[images, offsets]`.

    >>> tf_imgops.Glimpse((8, 8))([tf.ones([2, 32, 32, 3]), tf.zeros([2, 2])]).shape
    TensorShape([2, 8, 8, 3])

    Args:
        size: The glimpse's `(height, width)`.
        centered: Measures offsets from the image's centre, and halves them.
        normalized: Measures offsets in units of the image's size.
        uniform_noise: MindSpore's, and not needed. True with another `noise` is an error.
        noise: What lies outside the image: "uniform", "gaussian" or "zero".
        interpolation: "nearest", or "bilinear", which gives the offsets a gradient.
        seed: Starts a repeatable sequence of noise, as in Keras's random layers.
        data_format: "NHWC", "NCHW", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _function_name = "extract_glimpse"
    _input_names = "images, offsets"
    _second_input_dtype = "float32"

    def __init__(
        self,
        size: Ints,
        centered: bool = True,
        normalized: bool = True,
        uniform_noise: bool | None = None,
        noise: str = "uniform",
        *,
        interpolation: str = "nearest",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        options = geometry.Options.parse(
            size, centered, normalized, uniform_noise, noise, interpolation, data_format
        )
        seed = None if seed is None else arguments.integer("seed", seed, seed)
        given = {
            "size": options.size,
            "centered": options.centered,
            "normalized": options.normalized,
            "uniform_noise": None if uniform_noise is None else bool(uniform_noise),
            "noise": options.noise,
            "interpolation": interpolation.lower(),
            "seed": seed,
        }
        super().__init__(given, data_format, **kwargs)
        draws = seed is not None and options.noise != "zero"
        self._seeds = keras.random.SeedGenerator(seed) if draws else None

    def call(self, inputs: Any) -> tf.Tensor:
        x, offsets = self._image_and_second(inputs)
        api.require_one_pass(self.noise)
        keywords = self._keywords(offsets=offsets, seed=self._seeds and self._seeds.next())
        return api.extract_glimpse(x, **keywords)

"""The five layers. Their arguments are those of the functions."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_imgops import (
    _arguments,
    _fold,
    _glimpse,
    _glimpse_options,
    _im2col,
    _pad,
    _pad_geometry,
    _resize,
    _windows,
)
from tf_imgops.layers._base import NCHW, NHWC, OperatorLayer, as_inputs, fixed, is_pair
from tf_imgops.layers._sized import SizedLayer

_register = keras.saving.register_keras_serializable("tf_imgops")


def _fixed_integers(name: str, value: Any, low: int = 1) -> list[int] | None:
    if value is None:
        return None
    integers = _arguments.run_time_integers(name, fixed(name, value), low)
    if integers.tensor is not None:
        raise ValueError(f"{name} is known only at run time; call the layer on [x, {name}]")
    return list(_arguments.integers(name, integers.known, low))


@_register
class Glimpse(OperatorLayer):
    """`extract_glimpse` as a layer, called on `[images, offsets]`.

    A `seed` starts a repeatable sequence of noise, as in Keras's random layers.

    >>> tf_imgops.Glimpse((8, 8))([tf.ones([2, 32, 32, 3]), tf.zeros([2, 2])]).shape
    TensorShape([2, 8, 8, 3])
    """

    _second_input_dtype = "float32"

    def __init__(
        self,
        size: Any,
        centered: bool = True,
        normalized: bool = True,
        uniform_noise: bool = True,
        noise: str = "uniform",
        *,
        interpolation: str = "nearest",
        seed: int | None = None,
        data_format: str | None = NHWC,
        **kwargs: Any,
    ) -> None:
        options = _glimpse_options.Options.parse(
            size, centered, normalized, uniform_noise, noise, interpolation, data_format
        )
        seed = None if seed is None else _arguments.integer("seed", seed, seed)
        arguments = {
            "size": list(options.size),
            "centered": options.centered,
            "normalized": options.normalized,
            "uniform_noise": bool(uniform_noise),
            "noise": options.noise,
            "interpolation": interpolation.lower(),
            "seed": seed,
        }
        super().__init__(arguments, data_format, **kwargs)
        draws = seed is not None and options.noise != "zero"
        self._seeds = keras.random.SeedGenerator(seed) if draws else None

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(as_inputs(inputs) if is_pair(inputs) else inputs, *args, **kwargs)

    def call(self, inputs: Any) -> tf.Tensor:
        if not isinstance(inputs, list | tuple) or len(inputs) != 2:
            raise ValueError("Glimpse must be called on [images, offsets]")
        keywords = self._keywords(offsets=inputs[1], seed=self._seeds and self._seeds.next())
        return _glimpse.extract_glimpse(self._image(inputs[0]), **keywords)


@_register
class Im2Col(OperatorLayer):
    """`im2col` as a layer.

    >>> tf_imgops.Im2Col(16, 16, data_format="NHWC")(tf.ones([2, 224, 224, 3])).shape
    TensorShape([2, 196, 256, 3])
    """

    def __init__(
        self,
        ksizes: Any,
        strides: Any = 1,
        dilations: Any = 1,
        pads: Any = 0,
        *,
        data_format: str | None = NCHW,
        **kwargs: Any,
    ) -> None:
        given = _windows.Given.parse(_im2col.NAMES, ksizes, strides, dilations, pads)
        given.for_rank(given.likely_rank, False)
        super().__init__(given.config(), data_format, **kwargs)

    def call(self, inputs: Any) -> tf.Tensor:
        return _im2col.im2col(self._image(inputs), **self._keywords())


@_register
class Fold(SizedLayer):
    """`fold` as a layer.

    With `output_size=None`, call it on `[columns, size]` or as `layer(columns, like=image)`.

    >>> layer = tf_imgops.Fold(None, 2, stride=2)
    >>> layer(tf.ones([1, 12, 6]), like=tf.ones([1, 5, 4, 6])).shape
    TensorShape([1, 3, 4, 6])
    """

    _target = "output_size"

    def __init__(
        self,
        output_size: Any,
        kernel_size: Any,
        dilation: Any = 1,
        padding: Any = 0,
        stride: Any = 1,
        *,
        reduction: str = "sum",
        weights: Any = None,
        data_format: str | None = NCHW,
        **kwargs: Any,
    ) -> None:
        given = _windows.Given.parse(_fold.NAMES, kernel_size, stride, dilation, padding)
        size = _fixed_integers("output_size", output_size)
        rank = _fold.spatial_rank(given, None if size is None else tuple(size))
        if weights is not None:
            array = np.asarray(fixed("weights", weights))
            if array.dtype.kind not in "iuf":
                raise TypeError(f"weights must hold real numbers, got {weights!r}")
            rank = 3 if size is None and array.ndim == 3 else rank
            _fold.check_weights_shape(array.shape, given.for_rank(rank, False))
            weights = array.tolist()
        windows = given.for_rank(rank, False)
        if size is not None:
            windows.counts(_arguments.per_axis("output_size", tuple(size), rank))
        reduction = _arguments.choice("reduction", reduction, _fold.REDUCTIONS)
        arguments = {
            "output_size": size,
            **given.config(),
            "reduction": reduction,
            "weights": weights,
        }
        super().__init__(arguments, data_format, **kwargs)

    def call(self, inputs: Any, like: Any = None, _constants: Any = None) -> tf.Tensor:
        x, keywords = self._image_and_keywords(inputs, like, _constants)
        return _fold.fold(x, **keywords)


@_register
class PadV3(SizedLayer):
    """`pad_v3` as a layer. With `paddings=None`, call it on `[x, paddings]`.

    >>> tf_imgops.PadV3([3, 3, 1, 1], "reflect", data_format="NHWC")(tf.ones([2, 8, 8, 3])).shape
    TensorShape([2, 10, 14, 3])
    """

    _target = "paddings"

    def __init__(
        self,
        paddings: Any = None,
        mode: Any = "constant",
        paddings_contiguous: bool = True,
        constant_value: Any = None,
        *,
        strict: bool = True,
        data_format: str | None = NCHW,
        **kwargs: Any,
    ) -> None:
        options = _pad_geometry.Options.parse(mode, paddings_contiguous, strict, data_format)
        widths = _fixed_integers("paddings", paddings, -_arguments.MAX_ARGUMENT)
        if widths is not None:
            options.pairs(widths)
        if constant_value is not None:
            _pad.check_constant_is_used(constant_value, options)
            constant_value = _pad.parse_number(fixed("constant_value", constant_value)).item()
        arguments = {
            "paddings": widths,
            "mode": options.modes[0] if len(options.modes) == 1 else list(options.modes),
            "paddings_contiguous": options.contiguous,
            "constant_value": constant_value,
            "strict": options.strict,
        }
        super().__init__(arguments, data_format, **kwargs)

    def call(self, inputs: Any, _constants: Any = None) -> tf.Tensor:
        x, keywords = self._image_and_keywords(inputs, None, _constants)
        return _pad.pad_v3(x, **keywords)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if isinstance(config["constant_value"], complex):  # which JSON cannot hold
            config["constant_value"] = str(config["constant_value"])
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "PadV3":
        if isinstance(config.get("constant_value"), str):
            config = {**config, "constant_value": complex(config["constant_value"])}
        return super().from_config(config)


@_register
class ResizeNearest(SizedLayer):
    """`resize_nearest` as a layer.

    Without `out_shape` and `scale`, call it on `[x, size]` or as `layer(x, like=other)`.

    >>> layer = tf_imgops.ResizeNearest(data_format="NHWC")
    >>> layer(tf.ones([1, 4, 4, 8]), like=tf.ones([1, 9, 7, 3])).shape
    TensorShape([1, 9, 7, 8])
    """

    _target = "out_shape"

    def __init__(
        self,
        out_shape: Any = None,
        scale: Any = None,
        align_corners: bool = True,
        data_format: str | None = NCHW,
        *,
        half_pixel_centers: bool = False,
        **kwargs: Any,
    ) -> None:
        _resize.parse_sampling(align_corners, half_pixel_centers)
        size = _fixed_integers("out_shape", out_shape)
        if size is not None and len(size) not in (2, 3):
            raise ValueError(f"out_shape must have 2 values, or 3 for volumes, got {out_shape!r}")
        if scale is not None:
            factors = list(_resize.parse_scale(fixed("scale", scale)).known or ())
            scale = factors[0] if len(factors) == 1 else factors
        arguments = {
            "out_shape": size,
            "scale": scale,
            "align_corners": bool(align_corners),
            "half_pixel_centers": bool(half_pixel_centers),
        }
        super().__init__(arguments, data_format, **kwargs)

    @property
    def _configured(self) -> bool:
        return self._fixed.out_shape is not None or self._fixed.scale is not None

    def call(self, inputs: Any, like: Any = None, _constants: Any = None) -> tf.Tensor:
        x, keywords = self._image_and_keywords(inputs, like, _constants)
        return _resize.resize_nearest(x, **keywords)

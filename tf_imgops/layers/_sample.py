"""The layers that read an image between its pixels. None of them narrows its points."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_imgops._ops.sample import api
from tf_imgops._ops.sample.geometry import Options
from tf_imgops._runtime import arguments
from tf_imgops.layers._base import PairLayer, as_inputs, fixed_number, register


class _InterpolatingLayer(PairLayer):
    _second_input_dtype = "float32"

    def __init__(
        self,
        *,
        interpolation: str = "bilinear",
        pad_mode: str | Sequence[str] = "constant",
        constant_value: complex | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        options = Options.parse(interpolation, pad_mode, "pixels")
        given = {
            "interpolation": options.interpolation,
            "pad_mode": arguments.one_or_all(options.modes),
            "constant_value": fixed_number("constant_value", constant_value),
        }
        super().__init__(given, data_format, **kwargs)


@register
class Sample(_InterpolatingLayer):
    """`sample` as a layer, called on `[x, points]` or `[x, points, weights]`.

    >>> tf_imgops.Sample()([tf.ones([2, 32, 32, 3]), tf.ones([2, 5, 2])]).shape
    TensorShape([2, 5, 3])

    Args:
        interpolation: "nearest", which takes any dtype, "bilinear" or "bicubic".
        pad_mode: How the image goes on outside, as `mode` of `PadTo`.
        constant_value: What mode "constant" pads with; 0 by default.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _input_names = "x, points] or [x, points, weights"

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(
            as_inputs(inputs) if _has_weights(inputs) else inputs, *args, **kwargs
        )

    def call(self, inputs: Any) -> tf.Tensor:
        x, points = self._image_and_second(inputs[:2] if _has_weights(inputs) else inputs)
        weights = self._image(inputs[2]) if _has_weights(inputs) else None
        return api.sample(x, points, weights=weights, **self._keywords())


def _has_weights(inputs: Any) -> bool:
    return isinstance(inputs, list | tuple) and len(inputs) == 3


@register
class Warp(_InterpolatingLayer):
    """`warp` as a layer, called on `[x, flow]`.

    >>> tf_imgops.Warp(pad_mode="edge")([tf.ones([2, 32, 32, 3]), tf.ones([2, 32, 32, 2])]).shape
    TensorShape([2, 32, 32, 3])

    Args:
        interpolation: "nearest", which takes any dtype, "bilinear" or "bicubic".
        pad_mode: How the image goes on outside, as `mode` of `PadTo`.
        constant_value: What mode "constant" pads with; 0 by default.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _input_names = "x, flow"

    def call(self, inputs: Any) -> tf.Tensor:
        return api.warp(*self._image_and_second(inputs), **self._keywords())


@register
class GridSample(PairLayer):
    """`grid_sample` as a layer, called on `[x, grid]`.

    >>> tf_imgops.GridSample()([tf.ones([2, 32, 32, 3]), tf.zeros([2, 8, 9, 2])]).shape
    TensorShape([2, 8, 9, 3])

    Args:
        mode: "bilinear", "nearest" or "bicubic".
        padding_mode: "zeros", "border" or "reflection".
        align_corners: Whether -1 and 1 are the middles of the outer pixels, and not their edges.
        data_format: "NCHW", "NHWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _input_names, _second_input_dtype = "x, grid", "float32"

    def __init__(
        self,
        mode: str = "bilinear",
        padding_mode: str = "zeros",
        align_corners: bool = False,
        *,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        options = Options.of_pytorch(mode, padding_mode, align_corners)
        given = {
            "mode": options.interpolation,
            "padding_mode": padding_mode.lower(),
            "align_corners": options.coordinates == "aligned_grid",
        }
        super().__init__(given, data_format, **kwargs)

    def call(self, inputs: Any) -> tf.Tensor:
        return api.grid_sample(*self._image_and_second(inputs), **self._keywords())

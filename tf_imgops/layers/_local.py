"""The layers that multiply each pixel's window."""

from typing import Any

import tensorflow as tf

from tf_imgops._ops.local import api
from tf_imgops._ops.local.geometry import Options
from tf_imgops._ops.patches.geometry import PadsLike
from tf_imgops._runtime.arguments import Int, Ints
from tf_imgops.layers._base import PairLayer, register


class _LocalLayer(PairLayer):
    _second_input_dtype = "float32"

    def __init__(
        self,
        kernel_size: Ints,
        dilation: Ints = 1,
        padding: PadsLike = "same",
        stride: Ints = 1,
        *,
        groups: Int = 1,
        upsample: Ints = 1,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        options = Options.parse(kernel_size, dilation, padding, stride, groups, upsample)
        options.window.check_without_image()
        super().__init__(options.as_arguments(), data_format, **kwargs)

    def _both(self, inputs: Any) -> tuple[tf.Tensor, tf.Tensor]:
        first, second = self._image_and_second(inputs)
        return first, self._image(second)


@register
class LocalCorrelation(_LocalLayer):
    """`local_correlation` as a layer, called on `[query, x]`.

    >>> tf_imgops.LocalCorrelation(9)([tf.ones([2, 24, 32, 16])] * 2).shape
    TensorShape([2, 24, 32, 81])

    Args:
        kernel_size: The window's size: an int, or one per spatial axis.
        dilation: The step between a window's taps, likewise.
        padding: As in `Unfold`, or "inside" to slide each window back into the image.
        stride: The step between windows: an int, or one per spatial axis.
        groups: The channels form so many groups, each with dot products of its own.
        upsample: So many pixels along each axis share a window: an int, or one per spatial axis.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _input_names = "query, x"

    def call(self, inputs: Any) -> tf.Tensor:
        return api.local_correlation(*self._both(inputs), **self._keywords())


@register
class LocalFilter(_LocalLayer):
    """`local_filter` as a layer, called on `[x, weights]`.

    >>> tf_imgops.LocalFilter(3, upsample=2)([tf.ones([2, 8, 8, 5]), tf.ones([2, 16, 16, 9])]).shape
    TensorShape([2, 16, 16, 5])

    Args:
        kernel_size: The window's size: an int, or one per spatial axis.
        dilation: The step between a window's taps, likewise.
        padding: As in `Unfold`, or "inside" to slide each window back into the image.
        stride: The step between windows: an int, or one per spatial axis.
        groups: The channels form so many groups, each with weights of its own.
        upsample: So many pixels along each axis share a window: an int, or one per spatial axis.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _input_names = "x, weights"

    def call(self, inputs: Any) -> tf.Tensor:
        return api.local_filter(*self._both(inputs), **self._keywords())

"""The Crops layer."""

from typing import Any

import tensorflow as tf

from tf_imgops._ops.crops import api
from tf_imgops._runtime import arguments
from tf_imgops._runtime.arguments import Ints
from tf_imgops.layers._base import PairLayer, fixed_number, register


@register
class Crops(PairLayer):
    """`extract_crops` as a layer, called on `[images, corners]`.

    >>> tf_imgops.Crops(8)([tf.ones([2, 32, 32, 3]), tf.zeros([2, 5, 2], tf.int32)]).shape
    TensorShape([2, 5, 8, 8, 3])

    Args:
        size: An int, or one per spatial axis.
        constant_value: What lies outside the image; 0 by default.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _input_names = "images, corners"

    def __init__(
        self,
        size: Ints,
        *,
        constant_value: complex | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        given = {
            "size": arguments.one_or_all(arguments.integers("size", size)),
            "constant_value": fixed_number("constant_value", constant_value),
        }
        super().__init__(given, data_format, **kwargs)

    def call(self, inputs: Any) -> tf.Tensor:
        x, corners = self._image_and_second(inputs)
        return api.extract_crops(x, corners=corners, **self._keywords())

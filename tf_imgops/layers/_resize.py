"""The ResizeNearest layer."""

from typing import Any

import tensorflow as tf

from tf_imgops._ops.resize import api, geometry
from tf_imgops._runtime import arguments, layout
from tf_imgops._runtime.arguments import Floats, Ints
from tf_imgops.layers._base import fixed_integers, not_a_variable, register
from tf_imgops.layers._sized import SizedLayer


@register
class ResizeNearest(SizedLayer):
    """`resize_nearest` as a layer.

    >>> layer = tf_imgops.ResizeNearest()
    >>> layer(tf.ones([1, 4, 4, 8]), like=tf.ones([1, 9, 7, 3])).shape
    TensorShape([1, 9, 7, 8])

    Args:
        out_shape: The new size. Without it and `scale`, call the layer on `[x, size]`, or as
            `layer(x, like=other)`.
        scale: Without `out_shape`, a factor for the size: one for all axes, or one per axis.
        align_corners: Maps the corner pixels onto each other. If False, this is PyTorch's
            "nearest".
        half_pixel_centers: Overrides `align_corners` and samples at pixel centres, like
            `tf.image.resize`.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _target = "out_shape"

    def __init__(
        self,
        out_shape: Ints | None = None,
        scale: Floats | None = None,
        align_corners: bool = True,
        data_format: str | None = None,
        *,
        half_pixel_centers: bool = False,
        **kwargs: Any,
    ) -> None:
        geometry.parse_sampling(align_corners, half_pixel_centers)
        size = fixed_integers("out_shape", out_shape)
        if size is not None and not 2 - layout.parse(data_format).signals <= len(size) <= 3:
            raise ValueError(
                "out_shape must have 2 values, 3 for volumes, or 1 for signals in 'NWC' or 'NCW', "
                f"got {out_shape!r}"
            )
        if scale is not None:
            factors = geometry.parse_scale(arguments.plain("scale", not_a_variable("scale", scale)))
            scale = arguments.one_or_all(factors.known or ())
        given = {
            "out_shape": size,
            "scale": scale,
            "align_corners": bool(align_corners),
            "half_pixel_centers": bool(half_pixel_centers),
        }
        super().__init__(given, data_format, **kwargs)

    @property
    def _configured(self) -> bool:
        return self.out_shape is not None or self.scale is not None

    def call(self, inputs: Any, like: Any = None, _constants: Any = None) -> tf.Tensor:
        x, keywords = self._image_and_keywords(inputs, like, _constants)
        return api.resize_nearest(x, **keywords)

"""The layers of sliding windows."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._ops.patches import api, geometry
from tf_imgops._ops.patches.geometry import Given, PadsLike
from tf_imgops._runtime import arguments, layout, sizes, stored_values
from tf_imgops._runtime.arguments import Ints, TensorLike
from tf_imgops.layers._base import OperatorLayer, fixed_integers, not_a_variable, register
from tf_imgops.layers._sized import SizedLayer


def _consistent(given: Given) -> dict[str, Any]:
    given.check_without_image()
    return given.as_arguments()


@register
class Im2Col(OperatorLayer):
    """`im2col` as a layer.

    >>> tf_imgops.Im2Col(16, 16)(tf.ones([2, 224, 224, 3])).shape
    TensorShape([2, 196, 256, 3])

    Args:
        ksizes: The window's size: an int, or one per spatial axis.
        strides: The step between windows, likewise.
        dilations: The step between a window's taps, likewise.
        pads: Zeros around the image: an int or a `(before, after)` pair per axis, one int for all
            axes, "valid" or "same".
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    def __init__(
        self,
        ksizes: Ints,
        strides: Ints = 1,
        dilations: Ints = 1,
        pads: PadsLike = 0,
        *,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        given = Given.parse(api.IM2COL_NAMES, ksizes, strides, dilations, pads)
        super().__init__(_consistent(given), data_format, **kwargs)

    def call(self, inputs: Any) -> tf.Tensor:
        return api.im2col(self._image(inputs), **self._keywords())


@register
class Unfold(OperatorLayer):
    """`unfold` as a layer.

    >>> tf_imgops.Unfold(16, stride=16)(tf.ones([2, 224, 224, 3])).shape
    TensorShape([2, 196, 768])

    Args:
        kernel_size: As `ksizes` of `Im2Col`.
        dilation: As `dilations` of `Im2Col`.
        padding: As `pads` of `Im2Col`.
        stride: As `strides` of `Im2Col`.
        grid: Keeps an axis of windows for each spatial axis.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    def __init__(
        self,
        kernel_size: Ints,
        dilation: Ints = 1,
        padding: PadsLike = 0,
        stride: Ints = 1,
        *,
        grid: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        given = Given.parse(api.FOLD_NAMES, kernel_size, stride, dilation, padding)
        super().__init__(
            _consistent(given) | {"grid": arguments.flag("grid", grid)}, data_format, **kwargs
        )

    def call(self, inputs: Any) -> tf.Tensor:
        return api.unfold(self._image(inputs), **self._keywords())


@register
class Fold(SizedLayer):
    """`fold` as a layer.

    >>> layer = tf_imgops.Fold(None, 2, stride=2)
    >>> layer(tf.ones([1, 6, 12]), like=tf.ones([1, 4, 6, 5])).shape
    TensorShape([1, 4, 6, 3])

    Args:
        output_size: The image's size. With None, call the layer on `[columns, size]`, or as
            `layer(columns, like=image)`.
        kernel_size: As `ksizes` of `Im2Col`.
        dilation: As `dilations` of `Im2Col`.
        padding: As `pads` of `Im2Col`.
        stride: As `strides` of `Im2Col`.
        reduction: "sum", or "mean" to divide each pixel by the total weight that covers it.
        weights: Fixed numbers shaped like the kernel, which scale every window. Since Keras has a
            use of its own for `layer.weights`, this attribute is `kernel_weights`.
        grid: Takes the shape that `Unfold` gives with `grid=True`.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _function_name = "fold"
    _target = "output_size"

    def __init__(
        self,
        output_size: Ints | None,
        kernel_size: Ints,
        dilation: Ints = 1,
        padding: PadsLike = 0,
        stride: Ints = 1,
        *,
        reduction: str = "sum",
        weights: TensorLike | None = None,
        grid: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        given = Given.parse(api.FOLD_NAMES, kernel_size, stride, dilation, padding)
        size, axes = fixed_integers("output_size", output_size), layout.parse(data_format)
        array = None if weights is None else np.array(not_a_variable("weights", weights))
        if array is not None:
            array = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
            if array.dtype.kind not in "iuf":
                raise TypeError(f"weights must hold real numbers, got {weights!r}")
        # Where the size comes with the call, the weights may still tell how many values it has.
        stand_in = (None,) * (2 if array is None else array.ndim) if size is None else size
        if size is not None or array is not None:
            windows = given.for_rank(geometry.rank_of_fold(given, axes, stand_in), False)
            sides = arguments.per_axis("output_size", stand_in, len(windows.ksizes))
            sizes.raise_certain(windows.counts(sizes.of_shape(sides)).faults)
            windows.check_weights(windows.ksizes if array is None else array.shape)
        fixed = {
            "output_size": size and arguments.one_or_all(size),
            **_consistent(given),
            "reduction": arguments.choice("reduction", reduction, api.REDUCTIONS),
            "grid": arguments.flag("grid", grid),
        }
        super().__init__(fixed, data_format, **kwargs)
        self.kernel_weights = array

    def call(self, inputs: Any, like: Any = None, _constants: Any = None) -> tf.Tensor:
        x, keywords = self._image_and_keywords(inputs, like, _constants)
        return api.fold(x, weights=self.kernel_weights, **keywords)

    def get_config(self) -> dict[str, Any]:
        weights = None if self.kernel_weights is None else stored_values.store(self.kernel_weights)
        return super().get_config() | {"weights": weights}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        if isinstance(config.get("weights"), dict):
            config = config | {"weights": stored_values.restore(config["weights"])}
        return super().from_config(config)

    def _could_be_a_batch(self, rank: int) -> bool:
        return not self.grid and rank == 3

    def _for_no_images(self, x: tf.Tensor, length: int) -> list[sizes.Size]:
        axes = layout.parse(self.data_format)
        given = Given.parse(api.FOLD_NAMES, *(getattr(self, name) for name in api.FOLD_NAMES))
        windows = given.for_rank(geometry.rank_of_fold(given, axes, (None,) * length), axes.last)
        places = sizes.of_tensor(x)[1:-1] if axes.last else sizes.of_tensor(x)[2:]
        counts = places if self.grid else [places[0 if axes.last else -1], 1, 1]
        return [
            windows.least_size(axis, count)
            for axis, count in zip(range(length), counts, strict=False)
        ]

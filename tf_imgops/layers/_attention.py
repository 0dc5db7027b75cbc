"""The NeighborhoodAttention layer."""

from typing import Any

import keras
import tensorflow as tf

from tf_imgops._ops.attention import api
from tf_imgops._ops.attention.geometry import Options
from tf_imgops._runtime import arguments, layout
from tf_imgops._runtime.arguments import Int, Ints
from tf_imgops.layers._base import OperatorLayer, register


@register
class NeighborhoodAttention(OperatorLayer):
    """Self-attention over each pixel's window, with its projections, as in NAT and DiNAT.

    It is called on `x`, or as `layer(x, mask=mask)`.

    >>> layer = tf_imgops.NeighborhoodAttention(2, 7)
    >>> layer(tf.ones([1, 14, 14, 64])).shape
    TensorShape([1, 14, 14, 64])
    >>> [tuple(weight.shape) for weight in layer.weights]
    [(64, 192), (192,), (64, 64), (64,), (2, 13, 13)]

    Args:
        num_heads: How many heads share the channels.
        kernel_size: The window's size: an int, or one per spatial axis.
        dilation: The step between a window's taps, likewise.
        use_relative_bias: Learns a score for each offset of a key from its query.
        use_bias: Whether the projections have a bias.
        dropout: The share of the attention weights that training drops. Above 0, training is not
            fused.
        scale: A factor for the scores. By default, one over the root of a head's channels.
        seed: Starts a repeatable sequence for the dropout.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    def __init__(
        self,
        num_heads: Int,
        kernel_size: Ints,
        dilation: Ints = 1,
        *,
        use_relative_bias: bool = True,
        use_bias: bool = True,
        dropout: float = 0.0,
        scale: float | None = None,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        options, rate = (
            Options.parse(kernel_size, dilation, num_heads, scale),
            arguments.number("dropout", dropout),
        )
        if not 0 <= rate < 1:
            raise ValueError(f"dropout must be in [0, 1), got {dropout!r}")
        given = {
            "num_heads": options.heads,
            "kernel_size": arguments.one_or_all(options.ksizes),
            "dilation": arguments.one_or_all(options.dilations),
            "use_relative_bias": arguments.flag("use_relative_bias", use_relative_bias),
            "use_bias": arguments.flag("use_bias", use_bias),
            "dropout": float(rate),
            "scale": options.scale,
            "seed": seed if seed is None else arguments.integer("seed", seed, seed),
        }
        super().__init__(given, data_format, **kwargs)
        self.supports_masking = True
        if self.dropout:
            self._seeds = keras.random.SeedGenerator(self.seed)

    def _options(self) -> Options:
        return Options.parse(self.kernel_size, self.dilation, self.num_heads, self.scale)

    def build(self, input_shape: Any) -> None:
        axes, shape = layout.parse(self.data_format), tuple(input_shape)
        spatial = axes.spatial_axes("x", shape)
        channels = shape[-1 if axes.last else spatial.start - 1]
        if not channels or channels % self.num_heads:
            raise ValueError(
                f"num_heads={self.num_heads} must divide the channels of x {list(shape)}"
            )

        def projection(name: str, width: int) -> tuple[Any, Any]:
            kernel = self.add_weight((channels, width), "glorot_uniform", name=f"{name}_kernel")
            return kernel, self.add_weight(
                (width,), "zeros", name=f"{name}_bias"
            ) if self.use_bias else None

        self.qkv_kernel, self.qkv_bias = projection("qkv", 3 * channels)
        self.output_kernel, self.output_bias = projection("output", channels)
        self.relative_bias = None
        if self.use_relative_bias:
            table, start = (
                self._options().for_image(axes, shape).bias_shape,
                keras.initializers.TruncatedNormal(stddev=0.02),
            )
            self.relative_bias = self.add_weight(table, start, autocast=False, name="relative_bias")

    def call(self, inputs: Any, mask: Any = None, training: bool | None = None) -> tf.Tensor:
        x, axes = self._image(inputs), layout.parse(self._keywords()["data_format"])
        axis = -1 if axes.last else axes.spatial_axes("x", x.shape).start - 1
        x, channels = (
            keras.ops.moveaxis(x, axis, -1) if axis != -1 else x,
            self.output_kernel.shape[0],
        )

        def project(x: tf.Tensor, kernel: Any, bias: Any, part: int = 0) -> tf.Tensor:
            own = slice(part * channels, (part + 1) * channels)
            y = tf.tensordot(x, tf.cast(kernel[:, own], x.dtype), 1)
            return y if bias is None else y + tf.cast(bias[own], x.dtype)

        def drop(shares: tf.Tensor) -> tf.Tensor:
            return keras.random.dropout(shares, self.dropout, seed=self._seeds)

        # As one product, its result would be copied once more to split it.
        query, key, value = (project(x, self.qkv_kernel, self.qkv_bias, part) for part in range(3))
        how = (
            self._options(),
            axes._replace(last=True),
            None,
            drop if training and self.dropout else None,
        )
        y = api.attend(query, key, value, self.relative_bias, mask, *how)
        y = project(y, self.output_kernel, self.output_bias)
        return y if axis == -1 else keras.ops.moveaxis(y, -1, axis)

    def compute_output_shape(self, input_shape: Any, like_shape: Any = None) -> Any:
        return tuple(input_shape)

"""The padding layers."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_imgops._ops.pad import api, geometry
from tf_imgops._runtime import arguments, sizes
from tf_imgops._runtime.arguments import Ints
from tf_imgops.layers._base import fixed_integers, fixed_number, register
from tf_imgops.layers._sized import SizedLayer


@register
class PadV3(SizedLayer):
    """`pad_v3` as a layer.

    >>> tf_imgops.PadV3([3, 3, 1, 1], "reflect")(tf.ones([2, 8, 8, 3])).shape
    TensorShape([2, 10, 14, 3])

    Args:
        paddings: `[before, after, ...]`, beginning with the last axis, or with the width for
            channels-last. A negative value crops. With None, call the layer on `[x, paddings]`.
        mode: "constant", "edge", "reflect", "symmetric" or "circular", or one of them per pair.
        paddings_contiguous: If False, `paddings` lists every before, and then every after.
        constant_value: What mode "constant" pads with; 0 by default.
        strict: Keeps MindSpore's limits on the rank, the pairs and their widths.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _target = "paddings"

    def __init__(
        self,
        paddings: Ints | None = None,
        mode: str | Sequence[str] = "constant",
        paddings_contiguous: bool = True,
        constant_value: complex | None = None,
        *,
        strict: bool = True,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        options = geometry.Options.parse(mode, paddings_contiguous, strict, last=False)
        widths = fixed_integers("paddings", paddings, -arguments.MAX_ARGUMENT)
        if widths is not None:
            options.pairs(widths)
        if constant_value is not None:
            api.check_constant_is_used(constant_value, options)
        given = {
            "paddings": widths,
            "mode": arguments.one_or_all(options.modes),
            "paddings_contiguous": options.contiguous,
            "constant_value": fixed_number("constant_value", constant_value),
            "strict": options.strict,
        }
        super().__init__(given, data_format, **kwargs)

    def call(self, inputs: Any, _constants: Any = None) -> tf.Tensor:
        x, keywords = self._image_and_keywords(inputs, None, _constants)
        return api.pad_v3(x, **keywords)

    def _axes_given(self) -> int:
        return len(self.paddings or ()) // 2

    def _for_no_images(self, x: tf.Tensor, length: int) -> list[sizes.Size]:
        return [0] * length


@register
class PadTo(SizedLayer):
    """`pad_to` as a layer.

    >>> x = tf.ones([1, 50, 70, 3])
    >>> padded = tf_imgops.PadTo(multiple=32, mode="reflect")(x)
    >>> padded.shape, tf_imgops.PadTo()(padded, like=x).shape
    (TensorShape([1, 64, 96, 3]), TensorShape([1, 50, 70, 3]))

    Args:
        size: An int, or one per spatial axis, height first. Without it and `multiple`, call the
            layer on `[x, size]`, or as `layer(x, like=other)`.
        multiple: In place of `size`, pads each axis to the next multiple of this.
        mode: "constant", "edge", "reflect", "symmetric" or "circular", or one per axis.
        constant_value: What mode "constant" pads with; 0 by default.
        align: "start" changes only the end of an axis, and "center" both ends.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    _target = "size"

    def __init__(
        self,
        size: Ints | None = None,
        *,
        multiple: Ints | None = None,
        mode: str | Sequence[str] = "constant",
        constant_value: complex | None = None,
        align: str = "start",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        if size is not None and multiple is not None:
            raise ValueError(f"give only one of size and multiple, got {size!r} and {multiple!r}")
        options = geometry.Options.parse(mode, True, False, False)
        if constant_value is not None:
            api.check_constant_is_used(constant_value, options)
        given = {
            name: None if value is None else arguments.one_or_all(fixed_integers(name, value) or ())
            for name, value in [("size", size), ("multiple", multiple)]
        } | {
            "mode": arguments.one_or_all(options.modes),
            "constant_value": fixed_number("constant_value", constant_value),
            "align": arguments.choice("align", align, geometry.ALIGNMENTS),
        }
        super().__init__(given, data_format, **kwargs)

    @property
    def _configured(self) -> bool:
        return self.size is not None or self.multiple is not None

    def call(self, inputs: Any, like: Any = None, _constants: Any = None) -> tf.Tensor:
        x, keywords = self._image_and_keywords(inputs, like, _constants)
        return api.pad_to(x, **keywords)

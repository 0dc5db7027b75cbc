"""The padding layers."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_imgops._ops.pad import api, geometry
from tf_imgops._runtime import arguments, sizes
from tf_imgops._runtime.arguments import Ints
from tf_imgops.layers._base import NCHW, fixed_integers, fixed_number, register
from tf_imgops.layers._sized import SizedLayer


@register
class PadV3(SizedLayer):
    """`pad_v3` as a layer.

    >>> tf_imgops.PadV3([3, 3, 1, 1], "reflect", data_format="NHWC")(tf.ones([2, 8, 8, 3])).shape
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
        data_format: str | None = NCHW,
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

"""The layers whose size or paddings may come with the call."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_imgops import _arguments
from tf_imgops._portable import common
from tf_imgops.layers._base import OperatorLayer, as_inputs, is_pair


class SizedLayer(OperatorLayer):
    """Takes the function's argument `_target` from its config, a second input, or `like`."""

    _target: str

    @property
    def _configured(self) -> bool:
        return getattr(self._fixed, self._target) is not None

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_pair(inputs):
            return super().__call__(inputs, *args, **kwargs)
        x, given = inputs
        if self._configured and getattr(given, "shape", None) == x.shape:
            return super().__call__(tf.stack(inputs), *args, **kwargs)  # a batch of two
        batched = (_arguments.is_tensor(given) or isinstance(given, np.ndarray)) and len(
            given.shape
        ) == 2
        if not isinstance(given, keras.KerasTensor | tf.Variable | keras.Variable) and not batched:
            integers = _arguments.run_time_integers(self._target, given, -_arguments.MAX_ARGUMENT)
            if integers.tensor is None:
                # As a keyword, constants stay constants in a functional model.
                return super().__call__(x, *args, _constants=integers.known, **kwargs)
            given = integers.tensor
        return super().__call__(as_inputs([x, given]), *args, **kwargs)

    def _image_and_keywords(
        self, inputs: Any, like: Any, constants: Any
    ) -> tuple[tf.Tensor, dict[str, Any]]:
        paired = is_pair(inputs)
        if self._configured + paired + (like is not None) + (constants is not None) != 1:
            ways = "to the constructor, or by calling the layer on [x, integers]"
            ways += "" if self._target == "paddings" else ", or by like="
            raise ValueError(
                f"{type(self).__name__} needs {self._target} in exactly one way: {ways}"
            )
        if paired:
            inputs, constants = inputs[0], self._without_batch(inputs[1])
        elif like is not None:
            constants = self._spatial_size(like)
        changes = {} if self._configured else {self._target: constants}
        return self._image(inputs), self._keywords(**changes)

    def _spatial_size(self, like: Any) -> list[common.Size]:
        like = _arguments.tensor("like", like)
        rank = len(_arguments.shape_of("like", like))
        if rank not in (3, 4, 5):
            raise ValueError(f"like must have rank 3, 4 or 5, got shape {like.shape}")
        end = rank - (self.data_format == "NHWC")
        return common.dims(like)[end - max(rank - 2, 2) : end]

    def _without_batch(self, integers: tf.Tensor) -> tf.Tensor:
        """`fit` and `predict` give every input a batch axis, so rows that agree count as one."""
        if integers.shape.rank != 2:
            return integers
        faults = {
            f"an empty batch has no row to take {self._target} from": common.dims(integers)[0] == 0,
            f"every row of {self._target} must be the same": tf.reduce_any(
                integers != integers[:1]
            ),
        }
        return common.checked(integers, faults)[0]

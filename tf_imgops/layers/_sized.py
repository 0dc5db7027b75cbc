"""The layers whose size or paddings may come with the call."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, internals, layout, sizes
from tf_imgops.layers._base import OperatorLayer, as_inputs, is_pair


class SizedLayer(OperatorLayer):
    """Takes the function's argument `_target` from its config, a second input, or `like`."""

    _target: str

    @property
    def _configured(self) -> bool:
        return getattr(self, self._target) is not None

    def _brings_sizes(self, inputs: Any) -> bool:
        """For a layer that needs none, two tensors of one shape are a list of images."""
        if not is_pair(inputs):
            return False
        alike = hasattr(inputs[1], "shape") and list(inputs[1].shape) == list(inputs[0].shape)
        return not (self._configured and alike)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._brings_sizes(inputs):
            return super().__call__(inputs, *args, **kwargs)
        x, given = inputs
        rows = (arguments.is_tensor(given) or isinstance(given, np.ndarray)) and len(
            given.shape
        ) == 2
        if not rows and not isinstance(given, keras.KerasTensor | tf.Variable | keras.Variable):
            integers = arguments.run_time_integers(self._target, given, -arguments.MAX_ARGUMENT)
            if integers.tensor is None:
                # As a keyword, constants stay constants in a functional model.
                return super().__call__(x, *args, _constants=integers.known, **kwargs)
            given = integers.tensor
        return super().__call__(as_inputs([x, given]), *args, **kwargs)

    def _image_and_keywords(
        self, inputs: Any, like: Any, constants: Any
    ) -> tuple[tf.Tensor, dict[str, Any]]:
        paired = self._brings_sizes(inputs)
        if self._configured + paired + (like is not None) + (constants is not None) != 1:
            ways = "to the constructor, or by calling the layer on [x, integers]"
            ways += "" if self._target == "paddings" else ", or by like="
            raise ValueError(
                f"{type(self).__name__} needs {self._target} in exactly one way: {ways}"
            )
        x = self._image(inputs[0] if paired else inputs)
        if paired:
            constants = self._one_row(x, inputs[1])
        elif like is not None:
            like = arguments.tensor("like", like)
            axes = layout.parse(self.data_format).spatial_axes(
                "like", arguments.shape_of("like", like)
            )
            constants = sizes.of_tensor(like)[axes.start : axes.stop]
        return x, self._keywords(**({} if self._configured else {self._target: constants}))

    def _one_row(self, x: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """`fit` and `predict` give every input a batch axis, so rows that agree count as one."""
        if rows.shape.rank != 2:
            return rows
        rows = arguments.integer_tensor(self._target, rows)
        count, length = sizes.of_tensor(rows)
        batch = sizes.of_tensor(x)[0] if x.shape.rank else 1
        faults = {
            f"{self._target} of shape {rows.shape} must have one row, or one per image of x, which "
            f"has shape {x.shape}; a row is flat, not a pair per axis": (count != 1)
            & (count != batch),
            f"every row of {self._target} must be the same": tf.reduce_any(rows != rows[:1]),
        }
        rows = sizes.checked(rows, faults)
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        shared = replicas > 1 and not tf.distribute.in_cross_replica_context()
        if internals.tracing_for_xla() or (sizes.is_static(count) and count and not shared):
            return rows[0]
        # A replica that is left without images takes the others' row, to match its empty labels.
        spare = tf.cast(tf.stack(self._for_no_images(x, rows.shape[1] or 2)), rows.dtype)
        spare = spare if sizes.is_static(length) else tf.fill([length], spare[-1])
        if shared:
            own = tf.cast(tf.concat([rows[:1], tf.ones_like(rows[:1, :1])], 1), tf.float64)
            if (total := internals.sum_over_replicas(tf.reduce_sum(own, 0))) is not None:
                others = tf.cast(tf.math.divide_no_nan(total[:-1], total[-1]), rows.dtype)
                spare = tf.where(total[-1] > 0, others, spare)
        return tf.ensure_shape(tf.concat([rows, [spare]], 0)[0], rows.shape[1:])

    def _for_no_images(self, x: tf.Tensor, length: int) -> list[sizes.Size]:
        """A valid row for an empty batch, which brings none."""
        return [1] * length

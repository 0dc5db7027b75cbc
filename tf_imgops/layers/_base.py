"""What the five layers share: config, casting, output shapes and the data_format warning."""

import copy
import types
import warnings
from typing import Any

import keras
import tensorflow as tf

from tf_imgops import _arguments, _symbolic
from tf_imgops._portable import common


class Default(str):
    """A data_format that the caller left out."""


NCHW, NHWC = Default("NCHW"), Default("NHWC")


class OperatorLayer(keras.layers.Layer):
    """Subclasses pass on their function's arguments, cleaned for JSON, and define `call`."""

    _second_input_dtype = "int32"

    def __init__(self, arguments: dict[str, Any], data_format: Any, **kwargs: Any) -> None:
        # Keras would narrow offsets and scales along with the image.
        casts_image = kwargs.pop("autocast", True)
        super().__init__(autocast=False, **kwargs)
        self._casts_image = casts_image
        self._allow_non_tensor_positional_args = True
        self._format_unchecked = isinstance(data_format, Default)
        self.data_format = "NHWC" if _arguments.channels_last(data_format) else "NCHW"
        # In a namespace, Keras does not mistake these containers for state.
        self._fixed = types.SimpleNamespace(**arguments, data_format=self.data_format)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        # Keras refuses a list that mixes tensors with anything else, as in `layer([x, [4, 4]])`.
        if _is_pair(inputs):
            inputs = [
                x if isinstance(x, keras.KerasTensor) else _arguments.tensor("a layer's input", x)
                for x in inputs
            ]
        return super().__call__(inputs, *args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **copy.deepcopy(vars(self._fixed))}

    def compute_output_spec(self, inputs: Any, like: Any = None) -> keras.KerasTensor:
        self._check_format()
        return self._trace(inputs, like)

    def compute_output_shape(self, input_shape: Any, like_shape: Any = None) -> _arguments.Shape:
        if isinstance(input_shape[0], list | tuple | tf.TensorShape):
            image, second = map(tuple, input_shape)
            inputs = [keras.KerasTensor(image), keras.KerasTensor(second, self._second_input_dtype)]
        else:
            inputs = keras.KerasTensor(tuple(input_shape))
        like = None if like_shape is None else keras.KerasTensor(tuple(like_shape))
        return self._trace(inputs, like).shape

    def _trace(self, inputs: Any, like: Any) -> keras.KerasTensor:
        return _symbolic.trace(self.call, inputs, *([] if like is None else [like]))

    def _check_format(self) -> None:
        setting = keras.config.image_data_format()
        differs = _arguments.channels_last(setting) != (self.data_format == "NHWC")
        if self._format_unchecked and differs:
            warnings.warn(
                f"{type(self).__name__} layer {self.name!r} uses its default data_format "
                f"{self.data_format!r}, but Keras's layers use {setting!r}. Pass data_format=None "
                f"to follow Keras, or data_format={self.data_format!r} to keep the default.",
                stacklevel=2,
            )
        self._format_unchecked = False

    def _keywords(self, **changes: Any) -> dict[str, Any]:
        return vars(self._fixed) | changes

    def _image(self, x: Any) -> tf.Tensor:
        # Subclassed models make no symbolic call, but their layers have a parent in their path.
        if self._format_unchecked and "/" in (self.path or ""):
            self._check_format()
        x = _arguments.tensor("the layer's input", x)
        return tf.cast(x, self.compute_dtype) if self._casts_image and x.dtype.is_floating else x

    def _image_and_target(
        self, inputs: Any, name: str, configured: bool, like: Any = None
    ) -> tuple[tf.Tensor, dict[str, Any]]:
        """The image, and the argument `name` if it is given at run time."""
        paired = _is_pair(inputs)
        if configured + paired + (like is not None) != 1:
            ways = "to the constructor, or by calling the layer on [x, integers]"
            ways += "" if name == "paddings" else ", or by like="
            raise ValueError(f"{type(self).__name__} needs {name} in exactly one way: {ways}")
        if configured:
            return self._image(inputs), {}
        if paired:
            return self._image(inputs[0]), {name: _without_batch(name, inputs[1])}
        return self._image(inputs), {name: self._spatial_size(like)}

    def _spatial_size(self, like: Any) -> list[common.Size]:
        like = _arguments.tensor("like", like)
        rank = len(_arguments.shape_of("like", like))
        if rank not in (3, 4, 5):
            raise ValueError(f"like must have rank 3, 4 or 5, got shape {like.shape}")
        end = rank - (self.data_format == "NHWC")
        return common.dims(like)[end - max(rank - 2, 2) : end]


def _is_pair(inputs: Any) -> bool:
    return isinstance(inputs, list | tuple) and len(inputs) == 2 and hasattr(inputs[0], "shape")


def _without_batch(name: str, integers: Any) -> Any:
    """`fit` and `predict` give every input a batch axis, so rows that all agree count as one."""
    if not _arguments.is_tensor(integers) or integers.shape.rank != 2:
        return integers
    differ = tf.reduce_any(integers != integers[:1])
    return common.checked(integers, {f"every row of {name} must be the same": differ})[0]


def fixed(name: str, value: Any) -> Any:
    """A constructor argument as plain Python, since it is saved in the config."""
    if isinstance(value, tf.Variable | keras.Variable):
        raise TypeError(
            f"{name} of a layer is fixed; to train it, use the function in your own layer"
        )
    return _arguments.plain(name, value)

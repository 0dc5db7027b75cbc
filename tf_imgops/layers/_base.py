"""What the five layers share: config, casting, output shapes and the data_format warning."""

import copy
import types
import warnings
from typing import Any

import keras
import tensorflow as tf

from tf_imgops import _arguments, _symbolic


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

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), **copy.deepcopy(vars(self._fixed))}
        return config if self._casts_image else {**config, "autocast": False}

    def compute_output_spec(self, inputs: Any, **keywords: Any) -> keras.KerasTensor:
        self._check_format()
        return _symbolic.trace(self.call, inputs, **keywords)

    def compute_output_shape(self, input_shape: Any, like_shape: Any = None) -> _arguments.Shape:
        if isinstance(input_shape[0], list | tuple | tf.TensorShape):
            image, second = map(tuple, input_shape)
            inputs = [keras.KerasTensor(image), keras.KerasTensor(second, self._second_input_dtype)]
        else:
            inputs = keras.KerasTensor(tuple(input_shape))
        keywords = {} if like_shape is None else {"like": keras.KerasTensor(tuple(like_shape))}
        return _symbolic.trace(self.call, inputs, **keywords).shape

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


def as_inputs(values: Any) -> list[Any]:
    """Keras refuses a list that mixes tensors with anything else."""
    return [
        x if isinstance(x, keras.KerasTensor) else _arguments.tensor("a layer's input", x)
        for x in values
    ]


def is_pair(inputs: Any) -> bool:
    return isinstance(inputs, list | tuple) and len(inputs) == 2 and hasattr(inputs[0], "shape")


def fixed(name: str, value: Any) -> Any:
    """A constructor argument as plain Python, since it is saved in the config."""
    if isinstance(value, tf.Variable | keras.Variable):
        raise TypeError(
            f"{name} of a layer is fixed; to train it, use the function in your own layer"
        )
    return _arguments.plain(name, value)

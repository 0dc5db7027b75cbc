"""What the layers share: arguments as attributes, config, casting and output shapes."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_imgops._build.location import VERSION
from tf_imgops._runtime import arguments, internals, layout, migrations, tracing

register = keras.saving.register_keras_serializable("tf_imgops")


class OperatorLayer(internals.Layer):
    """Subclasses pass on their function's arguments, as numbers and tuples, and define `call`."""

    _function_name = ""  # for the migrations, where they have a rule for it
    _second_input_dtype = "int32"

    def __init__(self, given: dict[str, Any], data_format: str | None, **kwargs: Any) -> None:
        tracing.require_tensorflow_backend(type(self).__name__)
        # Keras would narrow offsets and scales along with the image.
        casts_image = kwargs.pop("autocast", True)
        super().__init__(autocast=False, **kwargs)
        self._casts_image = casts_image
        self._made_with = VERSION
        self._format_given = data_format is not None
        self._tracing_a_batch = False
        self.data_format = layout.parse(data_format).name
        self._argument_names = (*given, "data_format")
        for name, value in given.items():
            setattr(self, name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for value in keras.tree.flatten([args, kwargs]):  # before Keras makes tensors of them
            if isinstance(value, np.ma.MaskedArray):
                arguments.unmasked("the layer's input", value)
        return super().__call__(*args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        config |= {name: _for_json(getattr(self, name)) for name in self._argument_names}
        config["made_with"] = self._made_with
        return config if self._casts_image else {**config, "autocast": False}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        config = dict(config)
        made_with = config.pop("made_with", migrations.UNMARKED)
        if made_with == migrations.UNMARKED:
            config = migrations.upgraded(cls._function_name, config)
        for name in ("constant_value", "fill_value"):
            if name in config:
                config[name] = keras.tree.map_structure(
                    lambda n: complex(n) if isinstance(n, str) else n, config[name]
                )
        layer = super().from_config(config)
        layer._made_with = made_with
        return layer

    def compute_output_spec(self, inputs: Any, **keywords: Any) -> Any:
        return tracing.outputs(self._trace(inputs, **keywords))

    def _trace(self, inputs: Any, **keywords: Any) -> Any:
        self._tracing_a_batch = tracing.starts_with_a_batch(inputs, self._format_given)
        try:
            return tracing.trace(self.call, inputs, **keywords)
        finally:
            self._tracing_a_batch = False

    def compute_output_shape(self, input_shape: Any, like_shape: Any = None) -> Any:
        if isinstance(input_shape, dict):
            inputs: Any = {key: keras.KerasTensor(tuple(s)) for key, s in input_shape.items()}
        elif isinstance(input_shape[0], list | tuple | tf.TensorShape):
            image, *others = map(tuple, input_shape)
            inputs = [keras.KerasTensor(image)]
            inputs += [keras.KerasTensor(shape, self._second_input_dtype) for shape in others]
        else:
            inputs = keras.KerasTensor(tuple(input_shape))
        keywords = {} if like_shape is None else {"like": keras.KerasTensor(tuple(like_shape))}
        outputs = tracing.outputs(tracing.trace(self.call, inputs, **keywords))
        return keras.tree.map_structure(lambda y: y.shape, outputs)

    def _keywords(self, **changes: Any) -> dict[str, Any]:
        keywords = {name: getattr(self, name) for name in self._argument_names} | changes
        if self._made_with == migrations.UNMARKED:
            return migrations.with_inputs(self._function_name, keywords)
        if self._tracing_a_batch or (not self._format_given and self._has_parent()):
            keywords["data_format"] = layout.for_batches(self.data_format)
        return keywords

    def _image(self, x: Any) -> tf.Tensor:
        listed = isinstance(x, list | tuple) and len(x) > 0 and hasattr(x[0], "shape")
        if listed and self._could_be_a_batch(len(x[0].shape)):
            raise ValueError(
                f"{type(self).__name__} got a list of tensors of shape {list(x[0].shape)}. They "
                "could be several batches, or the items of one batch. Call the layer on each, or "
                "join them with keras.ops.stack or keras.ops.concatenate."
            )
        x = arguments.tensor("the layer's input", x)
        return tf.cast(x, self.compute_dtype) if self._casts_image and x.dtype.is_floating else x

    def _could_be_a_batch(self, rank: int) -> bool:
        """A list of tensors is stacked, unless each could be an input of its own."""
        is_batch = rank == 4 or (rank == 3 and layout.parse(self.data_format).signals)
        return is_batch and self._axes_given() < rank - 1

    def _axes_given(self) -> int:
        """How many spatial axes the arguments speak of."""
        values = [getattr(self, name) for name in self._argument_names]
        return max((len(value) for value in values if isinstance(value, tuple)), default=0)


class PairLayer(OperatorLayer):
    """A layer that is called on images and on a second input, such as positions in them."""

    _input_names: str

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(as_inputs(inputs) if is_pair(inputs) else inputs, *args, **kwargs)

    def _image_and_second(self, inputs: Any) -> tuple[tf.Tensor, Any]:
        if not isinstance(inputs, list | tuple) or len(inputs) != 2:
            raise ValueError(f"{type(self).__name__} must be called on [{self._input_names}]")
        return self._image(inputs[0]), inputs[1]


def _for_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    return str(value) if isinstance(value, complex) else value


def as_inputs(values: Any) -> list[Any]:
    """Keras refuses a list that mixes tensors with anything else."""
    return [
        x if isinstance(x, keras.KerasTensor) else arguments.tensor("a layer's input", x)
        for x in values
    ]


def is_pair(inputs: Any) -> bool:
    return isinstance(inputs, list | tuple) and len(inputs) == 2 and hasattr(inputs[0], "shape")


def not_a_variable(name: str, value: Any) -> Any:
    if isinstance(value, tf.Variable | keras.Variable):
        raise TypeError(
            f"{name} of a layer is fixed; to train it, use the function in your own layer"
        )
    return value


def fixed_integers(name: str, value: Any, low: int = 1) -> tuple[int, ...] | None:
    if value is None:
        return None
    integers = arguments.run_time_integers(name, not_a_variable(name, value), low)
    if integers.tensor is not None:
        raise ValueError(f"{name} is known only at run time; call the layer on [x, {name}]")
    return arguments.integers(name, integers.known, low)


def fixed_number(name: str, value: Any) -> Any:
    if value is None:
        return None
    return arguments.number(name, arguments.plain(name, not_a_variable(name, value))).item()

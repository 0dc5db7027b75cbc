"""The MapTiles layer."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from tf_imgops._runtime import arguments, layout, migrations, stored_values, tracing
from tf_imgops._runtime.arguments import Floats, Ints, TensorLike
from tf_imgops._tiling import fit, in_memory, plan, signature
from tf_imgops._tiling.options import PER_AXIS, Options, require_callable
from tf_imgops.layers._base import OperatorLayer, register


@register
class MapTiles(OperatorLayer):
    """`map_tiles` as a layer, which trains, saves and exports with its model.

    It is called on `x`, or as `layer(x, mask=mask)`. It leaves casting to its model.

    >>> model = keras.Sequential([keras.Input((64, 64, 3)), keras.layers.Conv2D(5, 1)])
    >>> tf_imgops.MapTiles(model)(keras.Input((None, None, 3))).shape
    (None, None, None, 5)

    Args:
        model: A Keras model or layer. A function without weights works too, and saves if it is
            registered with `keras.saving.register_keras_serializable`.
        tile_size: An int, or one per spatial axis, with -1 for a whole axis. By default, the
            model's input size.
        overlap: Likewise. A float is a share of the tile, and an int is pixels.
        blend: "gaussian", "constant", or positive weights shaped like a tile.
        margin: So many pixels on each side of a tile are left out, except at the image's edge.
        context: So many pixels on each side of a tile are eaten by the model.
        multiple: The step of a model that pools. Every tile starts on a multiple of it.
        scale: What the model enlarges by, where with a context that gives the tile's own size.
        finish: "argmax", or a layer or registered function that works pixel by pixel.
        fill_value: The score of a pixel that no tile reaches, or one per channel. With "argmax",
            one number is its label.
        flips: Spatial axes, from 0. The results for every combination of flips are averaged.
        batch_size: The most tiles that the model gets at a time.
        full_batches: Gives the model exactly `batch_size` tiles every time.
        jit_compile: For an eager call. "auto" traces a Keras model, and on a GPU compiles it with
            XLA for large jobs. True always compiles, and False calls it as it is.
        with_corners: Calls `model(tiles, corners)`, with each tile's image and first pixel.
        pad_mode: What lies outside the image, as `mode` of `PadTo`.
        constant_value: What mode "constant" pads with; 0 by default.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        verbose: Shows a progress bar, in an eager call.
        **kwargs: Keras's own, such as `name` and `dtype`.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        tile_size: Ints | None = None,
        overlap: Floats | Ints = 0.25,
        *,
        blend: str | TensorLike = "gaussian",
        margin: Ints = 0,
        context: Ints = 0,
        multiple: Ints = 1,
        scale: Ints = 1,
        finish: str | Callable[[Any], Any] | None = None,
        fill_value: complex | Sequence[complex] = 0,
        flips: Ints = (),
        batch_size: int = 4,
        full_batches: bool = False,
        jit_compile: bool | str = "auto",
        with_corners: bool = False,
        pad_mode: str | Sequence[str] = "constant",
        constant_value: complex | None = None,
        data_format: str | None = None,
        verbose: bool = False,
        **kwargs: Any,
    ) -> None:
        options = Options.parse(locals())
        require_callable(model)
        options.check_without_image()
        given = {
            name: arguments.one_or_all(value) if value is not None and name in PER_AXIS else value
            for name, value in options._asdict().items()
        }
        super().__init__(given, data_format, **kwargs)
        self.model = model

    def __call__(self, inputs: Any, *args: Any, mask: Any = None, **kwargs: Any) -> Any:
        # Under the name `mask`, Keras would hand over a mask of its own.
        kwargs |= {} if mask is None else {"tile_mask": mask}
        fit.refuse_list_of_batches(inputs, self._options(), layout.parse(self.data_format))
        return super().__call__(inputs, *args, **kwargs)

    def _options(self) -> Options:
        return Options.parse(self._keywords())

    def build(self, inputs_shape: Any) -> None:
        layers = [f for f in (self.model, self.finish) if isinstance(f, keras.layers.Layer)]
        if all(layer.built for layer in layers):
            return
        if isinstance(inputs_shape, list | tuple) and isinstance(inputs_shape[0], list | tuple):
            inputs_shape = (len(inputs_shape), *inputs_shape[0])
        if isinstance(self.model, keras.Sequential) and not self.model.built:
            self._build_for_any_size(self.model, inputs_shape)
        names, shapes = plan.named_inputs(inputs_shape)
        inputs = [keras.KerasTensor(tuple(shape), self.variable_dtype) for shape in shapes]
        tracing.build_by_calling(
            self.call, inputs[0] if names is None else dict(zip(names, inputs, strict=True))
        )

    def _build_for_any_size(self, model: keras.Sequential, image: Any) -> None:
        """Called on tiles, it would take no other size, though it may also run without them."""
        axes = layout.parse(self.data_format)
        if isinstance(image, dict):
            return
        size = (
            self._options().for_image(axes, tuple(image), signature.of(model).shape).tile_size or ()
        )
        channels = image[-1] if axes.last else image[-len(size) - 1]
        tiles, any_size = (
            (None, *sides, channels) if axes.last else (None, channels, *sides)
            for sides in (size, [None] * len(size))
        )

        def chain(x: Any) -> Any:
            for layer in model.layers:
                x = layer(x)
            return x

        tracing.build_by_calling(chain, keras.KerasTensor(tiles, self.variable_dtype))
        try:
            tracing.build_by_calling(chain, keras.KerasTensor(any_size, self.variable_dtype))
        except (TypeError, ValueError):
            return  # it needs the size of the tiles
        model.build(any_size)

    def call(self, inputs: Any, training: bool | None = None, tile_mask: Any = None) -> Any:
        """Keras hands `training` on to the model."""
        keywords = self._keywords()
        axes = layout.parse(keywords["data_format"])._replace(assumed=not self._format_given)
        return in_memory.map_tiles(self.model, inputs, tile_mask, Options.parse(keywords), axes)

    def compute_output_spec(self, inputs: Any, **keywords: Any) -> Any:
        traced = self._trace(inputs, **keywords)
        own = {id(variable.value) for variable in self.variables}
        foreign = [variable.name for variable in traced.variables if id(variable) not in own]
        plain = [
            f for f in (self.model, self.finish) if callable(f) and not hasattr(f, "variables")
        ]
        if foreign and plain and self._made_with != migrations.UNMARKED:
            raise ValueError(
                f"{plain[0]!r} uses variables that a model around it would not train or save: "
                f"{', '.join(foreign[:3])}. Pass a Keras model or layer that holds them, such as "
                "keras.Sequential([net, ...]) or a keras.layers.TFSMLayer."
            )
        return tracing.outputs(traced)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {"model": _serialized(self.model)}
        if callable(self.finish):
            config["finish"] = _serialized(self.finish)
        if isinstance(self.blend, np.ndarray):
            config["blend"] = stored_values.store(self.blend)
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        stored = None if "made_with" in config else copy.deepcopy(config["model"])
        config = config | {"blend": stored_values.restore(config["blend"])}
        config = migrations.upgraded_tiles(config)
        for name in ("model", "finish"):
            if isinstance(config.get(name), dict):
                config[name] = keras.saving.deserialize_keras_object(config[name])
        layer = super().from_config(config)
        if stored and isinstance(layer.model, keras.layers.Layer):
            migrations.restore_sharing(layer, stored)
        return layer


def _serialized(model: Any) -> Any:
    """Keras marks a layer as shared when it meets it again, too late for a copy of this config."""
    keras.saving.serialize_keras_object(model)
    return keras.saving.serialize_keras_object(model)

"""The arguments of map_tiles in one clean form."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_imgops._ops.pad.geometry import MODES
from tf_imgops._runtime import arguments, layout
from tf_imgops._runtime.arguments import Shape
from tf_imgops._tiling.grid import Spacing

BLENDS = ("gaussian", "constant")
WHOLE_AXIS = -1
PER_AXIS = ("tile_size", "overlap", "margin", "context", "multiple", "scale", "pad_mode")


class Options(NamedTuple):
    """Each of `PER_AXIS` has one value, or one per axis."""

    tile_size: tuple[int, ...] | None
    overlap: tuple[int | float, ...]
    margin: tuple[int, ...]
    context: tuple[int, ...]
    multiple: tuple[int, ...]
    scale: tuple[int, ...]
    pad_mode: tuple[str, ...]
    constant_value: complex | None
    blend: str | np.ndarray
    batch_size: int
    full_batches: bool
    flips: tuple[int, ...]
    with_corners: bool
    finish: str | Callable[[Any], Any] | None
    fill_value: complex | tuple[complex, ...]
    jit_compile: bool | str
    verbose: bool

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Options":
        """From the arguments of a call, by name."""
        options = cls(
            _tile_size(given["tile_size"]),
            _overlap(given["overlap"]),
            arguments.integers("margin", given["margin"], low=0),
            arguments.integers("context", given["context"], low=0),
            arguments.integers("multiple", given["multiple"]),
            arguments.integers("scale", given["scale"]),
            tuple(arguments.choice("pad_mode", mode, MODES) for mode in _listed(given["pad_mode"])),
            _number("constant_value", given["constant_value"]),
            _blend(given["blend"]),
            _batch_size(given["batch_size"]),
            arguments.flag("full_batches", given["full_batches"]),
            arguments.integers("flips", given["flips"], low=0),
            arguments.flag("with_corners", given["with_corners"]),
            _finish(given["finish"]),
            _fill_value(given["fill_value"]),
            _jit_compile(given["jit_compile"]),
            arguments.flag("verbose", given.get("verbose", False)),
        )
        if options.constant_value is not None and "constant" not in options.pad_mode:
            raise ValueError(f"constant_value needs pad_mode='constant', got {given['pad_mode']!r}")
        if len(set(options.flips)) < len(options.flips):
            raise ValueError(f"flips names an axis twice: {list(options.flips)}")
        if options.label and not (
            np.isreal(options.label) and abs(options.label) < 2**31 and options.label % 1 == 0
        ):
            raise ValueError(
                f"with finish='argmax', one fill_value is a label, so it must be a whole number; "
                f"got {options.label}. For scores, pass one per channel."
            )
        return options

    @property
    def label(self) -> Any:
        """Of the pixels that no tile reaches, under finish="argmax"."""
        is_label = (
            isinstance(self.finish, str)
            and self.finish == "argmax"
            and not isinstance(self.fill_value, tuple)
        )
        return self.fill_value if is_label else 0

    def for_image(self, axes: layout.Layout, image: Shape, model_input: Shape | None) -> "Options":
        """With one value per spatial axis of `image`, and a size for every tile."""
        spatial = axes.spatial_axes("x", image)
        tile = self.tile_size
        if tile is None:
            stated = (
                () if model_input is None else model_input[1:-1] if axes.last else model_input[2:]
            )
            tile = tuple(n for n in stated if n is not None)
            if len(tile) != len(spatial):
                raise ValueError(
                    f"tile_size is needed, since the model states no fixed size for the "
                    f"{len(spatial)} spatial axes of x {list(image)}; its input is {model_input}"
                )
        given = self._replace(tile_size=tile)._asdict()
        given |= {name: axes.per_axis(name, given[name], image) for name in PER_AXIS}
        each = Options(**given)
        if max(self.flips, default=0) >= len(spatial):
            raise ValueError(
                f"flips {list(self.flips)} must count the {len(spatial)} spatial axes of x "
                f"{list(image)} from 0"
            )
        sized = each._replace(tile_size=each._whole_axes([image[axis] for axis in spatial]))
        inner = tuple(spacing.tile for spacing in sized.spacings())
        if not isinstance(self.blend, str) and self.blend.shape != inner:
            raise ValueError(f"blend must have the shape {inner} of a tile, got {self.blend.shape}")
        return sized

    def _whole_axes(self, sides: Sequence[int | None]) -> tuple[int, ...]:
        tile = list(self.tile_size or ())
        for axis, n in enumerate(sides):
            if n == 0:
                raise ValueError(f"x has no pixels to tile: its spatial size is {list(sides)}")
            if tile[axis] == WHOLE_AXIS:
                if n is None:
                    raise ValueError(f"tile_size -1 needs spatial axis {axis} of x to be known")
                tile[axis] = n + -n % self.multiple[axis] + 2 * self.context[axis]
        return tuple(tile)

    def spacings(self) -> list[Spacing]:
        """For options with one value per axis."""
        values = self.tile_size or (), self.overlap, self.margin, self.context, self.multiple
        return [Spacing.of(*numbers) for numbers in zip(*values, strict=True)]

    def check_without_image(self) -> None:
        """What can be told from the arguments alone."""
        given = self._asdict()
        rank = max(len(given[name] or ()) for name in PER_AXIS)
        each = {
            name: arguments.per_axis(name, given[name], rank) for name in PER_AXIS if given[name]
        }
        if WHOLE_AXIS not in each.get("tile_size", [WHOLE_AXIS]):
            given |= each
            Options(**given).spacings()


def require_callable(fn: Any) -> None:
    if not callable(fn):
        raise TypeError(f"the first argument must be a model or a function, got {fn!r:.200}")


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) and value else [value]


def _tile_size(value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    size = arguments.integers("tile_size", value, low=WHOLE_AXIS)
    if 0 in size or not size:
        raise ValueError(f"tile_size must be positive, or -1 for a whole axis, got {value!r}")
    return size


def _overlap(overlap: Any) -> tuple[int | float, ...]:
    values = [arguments.plain("overlap", v) for v in _listed(arguments.plain("overlap", overlap))]
    for value in values:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise TypeError(f"overlap must be one number, or one per axis, got {overlap!r}")
        if not 0 <= value < (1 if isinstance(value, float) else arguments.MAX_ARGUMENT):
            raise ValueError(
                "overlap must be a float in [0, 1) for a share of the tile, "
                f"or an int for pixels, got {overlap!r}"
            )
    return tuple(values)


def _number(name: str, value: Any) -> Any:
    return None if value is None else arguments.number(name, arguments.plain(name, value)).item()


def _fill_value(value: Any) -> Any:
    given = arguments.plain("fill_value", value)
    if isinstance(given, list | tuple) and len(given) > 1:
        return tuple(_number("fill_value", n) for n in given)
    return _number("fill_value", value) or 0


def _jit_compile(value: Any) -> bool | str:
    if isinstance(value, str):
        return arguments.choice("jit_compile", value, ("auto",))
    return arguments.flag("jit_compile", value)


def _batch_size(value: Any) -> int:
    return arguments.integers("batch_size", arguments.integer("batch_size", value, value))[0]


def _blend(blend: Any) -> str | np.ndarray:
    if isinstance(blend, str) or blend is None:
        return arguments.choice("blend", blend, BLENDS)
    weights = np.array(
        (arguments.plain if arguments.is_tensor(blend) else arguments.unmasked)("blend", blend)
    )
    if weights.dtype.kind not in "iuf" or weights.ndim == 0:
        raise TypeError(f"blend must be 'gaussian', 'constant' or weights, got {blend!r:.200}")
    with np.errstate(over="ignore"):
        narrow = weights.astype(np.float32)
    if not np.all((narrow >= np.finfo(np.float32).tiny) & np.isfinite(narrow)):
        raise ValueError(
            f"the weights in blend must be positive and finite in float32, but go from "
            f"{weights.min()} to {weights.max()}; to leave a rim out, use margin"
        )
    return weights


def _finish(finish: Any) -> Any:
    if finish is None or callable(finish):
        return finish
    if not isinstance(finish, str):
        raise TypeError(f"finish must be a function or 'argmax', got {finish!r:.200}")
    return arguments.choice("finish", finish, ("argmax",))

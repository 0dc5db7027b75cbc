"""Turns a call of a public function into calls of the native ops, for it and for its gradients."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from tests.support import reference

FORWARD, ADJOINT, BLEND, BLEND_MEAN, SECOND_GRAD, SHARES = range(6)
# Beside these roles, an input may be "extra" (a fill value or weights), "offsets", "corners" or
# "seed". None stands for one that the host reads, which is an attribute here.
WRITTEN = ("result", "image", "image", "image", "second_grad", "result")


class Op(NamedTuple):
    name: str
    roles: tuple
    attributes: dict = {}  # noqa: RUF012


@dataclasses.dataclass
class Geometry:
    shapes: dict  # by role
    attributes: dict  # of all its ops
    ops: dict  # by direction

    def op(self, direction, given):
        """A role that is not among those `given` is empty."""
        name, roles, own = self.ops[direction]
        weighted = {"weighted": "extra" in given} if name == "Fold" else {}
        return Op(name, roles, self.attributes | own | weighted)


def describe(op, image, result, arguments):
    """The geometry of `op`, any but fold, between the shapes `image` and `result`."""
    default = "NHWC" if op == "extract_glimpse" else "NCHW"
    last = reference.is_channels_last(arguments.get("data_format", default))
    geometry = _DESCRIBERS[op](image, result, last, arguments)
    geometry.attributes["channels_last"] = last
    return geometry


def window_of_fold(arguments):
    """The arguments of the im2col whose adjoint a fold is."""
    names = {
        "kernel_size": "ksizes",
        "stride": "strides",
        "dilation": "dilations",
        "padding": "pads",
        "data_format": "data_format",
    }
    return {names[name]: value for name, value in arguments.items() if name in names}


def _integers(values):
    return [int(n) for n in np.ravel(values)]


def _sides(shape, last):
    return _integers(shape[1:-1] if last else shape[2:])


def _is(value, word):
    return isinstance(value, str) and value == word


def _pad(image, result, _last, arguments):
    attributes = {
        "paddings": _integers(arguments["paddings"]),
        "modes": ",".join(np.atleast_1d(arguments.get("mode", "constant"))),
        "contiguous": bool(arguments.get("paddings_contiguous", True)),
        "strict": bool(arguments.get("strict", True)),
    }
    ops = {FORWARD: Op("Pad", ("image", None, "extra")), ADJOINT: Op("PadGrad", ("result", None))}
    return Geometry({"image": image, "result": result, "extra": (1,)}, attributes, ops)


def _resize(image, result, last, arguments):
    if arguments.get("data_format") in ("NWC", "NCW"):  # the op sees an image of one row
        image, result = (np.insert(shape, 2 - last, 1) for shape in (image, result))
    sampling = "align_corners" if arguments.get("align_corners", True) else "floor"
    attributes = {
        "sampling": "half_pixel" if arguments.get("half_pixel_centers") else sampling,
        "scale": np.zeros(0, np.float32),
    }
    before, after = (
        {"size": _integers(shape[: len(shape) - last][-3 if len(shape) == 5 else -2 :])}
        for shape in (image, result)
    )
    ops = {
        FORWARD: Op("ResizeNearest", ("image", None, None), after),
        ADJOINT: Op("ResizeNearestGrad", ("result", None), before),
    }
    return Geometry({"image": image, "result": result}, attributes, ops)


def _windows(sides, arguments):
    names, pads = ("ksizes", "strides", "dilations"), arguments.get("pads", 0)
    window = [_integers(reference.per_axis(arguments.get(n, 1), len(sides))) for n in names]
    same = _is(pads, "same")
    pads = _integers(reference.window_pads(0 if same else pads, sides, *window))
    return dict(zip(names, window, strict=True)) | {"pads": pads, "same": same}


def _im2col(image, result, last, arguments):
    attributes = _windows(_sides(image, last), arguments)
    fold = {"output_size": _sides(image, last), "allow_empty": True, "mean": False}
    ops = {
        FORWARD: Op("Im2Col", ("image",), {"shares": False}),
        SHARES: Op("Im2Col", ("image",), {"shares": True}),
        ADJOINT: Op("Fold", ("result", None, None), fold),
        BLEND: Op("Fold", ("result", None, "extra"), fold),
        BLEND_MEAN: Op("Fold", ("result", None, "extra"), fold | {"mean": True}),
    }
    shapes = {"image": image, "result": result, "extra": attributes["ksizes"]}
    return Geometry(shapes, attributes, ops)


def _local(image, result, last, arguments):
    if reference.is_one_image(np.empty([0] * len(image)), arguments.get("data_format")):
        image, result = (1, *image), (1, *result)
    sides, padding = _sides(image, last), arguments.get("padding", "same")
    inside, groups = _is(padding, "inside"), int(arguments.get("groups", 1))
    attributes = _windows(sides, window_of_fold(arguments | {"padding": 0 if inside else padding}))
    upsample = _integers(reference.per_axis(arguments.get("upsample", 1), len(sides)))
    attributes |= {"inside": inside, "groups": [groups], "upsample": upsample}
    weights = list(result)
    weights[-1 if last else 1] = groups * math.prod(attributes["ksizes"])
    ops = {
        FORWARD: Op("LocalFilter", ("image", "extra")),
        ADJOINT: Op("LocalSpread", ("result", "extra", None), {"image_size": sides}),
        SECOND_GRAD: Op("LocalCorrelation", ("result", "image")),
    }
    shapes = {"image": image, "result": result, "extra": weights, "second_grad": weights}
    return Geometry(shapes, attributes, ops)


def _crops(image, result, last, arguments):
    """With "margins" they are tiles, whose corners name their image."""
    sides = _sides(image, last)
    size, margin = (
        _integers(reference.per_axis(arguments.get(name, 0), len(sides)))
        for name in ("size", "margins")
    )
    shapes = {"image": image, "result": result, "corners": np.shape(arguments["corners"])}
    if "margins" in arguments:
        tiling = ("image", "corners", "extra", None)
        ops = {BLEND: Op("AddCrops", (*tiling, "result")), BLEND_MEAN: Op("DivideByCover", tiling)}
        return Geometry(shapes | {"extra": size}, {"margin": margin, "in_place": True}, ops)
    ops = {
        FORWARD: Op("Crops", ("image", "corners", None, "extra"), {"size": size}),
        ADJOINT: Op("CropsGrad", ("result", "corners", None), {"image_size": sides}),
    }
    return Geometry(shapes | {"extra": (1,)}, {"indexed": False}, ops)


def _glimpse(image, result, last, arguments):
    attributes = {name: bool(arguments.get(name, True)) for name in ("centered", "normalized")}
    attributes |= {
        "size": _integers(arguments["size"]),
        "derivative": [0, 0],
        "bilinear": arguments.get("interpolation") == "bilinear",
        "noise": arguments.get("noise", "uniform"),
    }
    ops = {
        FORWARD: Op("Glimpse", ("image", "offsets", "seed")),
        ADJOINT: Op(
            "GlimpseGrad", ("result", "offsets", None), {"image_size": _sides(image, last)}
        ),
        SECOND_GRAD: Op("GlimpseOffsetsGrad", ("image", "offsets", "seed", "result")),
    }
    offsets = dict.fromkeys(["offsets", "second_grad"], np.shape(arguments["offsets"]))
    return Geometry({"image": image, "result": result, "seed": (2,)} | offsets, attributes, ops)


_DESCRIBERS = {
    "pad_v3": _pad,
    "resize_nearest": _resize,
    "im2col": _im2col,
    "local_filter": _local,
    "extract_crops": _crops,
    "extract_glimpse": _glimpse,
}

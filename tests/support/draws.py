"""Random valid calls of each operator, as (input shape, arguments). Sides go up to `side`."""

import dataclasses
import math
import sys

import numpy as np

from tests.support import reference


def _image(rng, side, rank):
    size = [
        rng.randint(1, (4 * side, side, side if axis == 2 else 5)[rank - 1]) for axis in range(rank)
    ]
    batch, channels = rng.choice([1, 2, 3, 9]), rng.choice([1, 1, 2, 3, 3, 4, 8, 17])
    if rng.random() < 0.5:
        return (batch, *size, channels), size, "NWC" if rank == 1 else "NHWC"
    return (batch, channels, *size), size, "NCW" if rank == 1 else "NCHW"


def glimpse(rng, side):
    shape, sides, data_format = _image(rng, side, 2)
    centered, normalized = rng.random() < 0.5, rng.random() < 0.5
    offsets_shape = rng.choice([(shape[0], 2), (shape[0], rng.choice([1, 2, 3, 20]), 2)])
    offsets = np.random.default_rng(rng.getrandbits(32)).uniform(-1.2, 1.2, offsets_shape)
    offsets = offsets if centered else offsets / 2 + 0.5
    if not normalized:
        steps = rng.choice([1, 2, 1000])
        offsets = np.round(offsets * sides * steps) / steps
    return shape, {
        "size": [rng.randint(1, side), rng.randint(1, side)],
        "offsets": offsets.astype(np.float32),
        "centered": centered,
        "normalized": normalized,
        "uniform_noise": False,
        "noise": "zero",
        "interpolation": rng.choice(["nearest", "bilinear"]),
        "data_format": data_format,
    }


def im2col(rng, side):
    rank = rng.choice([1, 2, 2, 2, 3])
    shape, size, data_format = _image(rng, side, rank)
    while True:
        kernel = [rng.randint(1, (50, 4, 3)[rank - 1]) for _ in size]
        strides = [rng.choice([1, 1, 2, 3, 4, k, 9]) for k in kernel]
        dilations = [rng.choice([1, 1, 1, 2, 3]) for _ in size]
        nested = [[rng.randint(0, 3), rng.randint(0, 3)] for _ in size]
        pads = rng.choice(["same", "valid", rng.randint(0, 2), nested, [*nested[0], 1][:rank]])
        pairs = reference.window_pads(pads, size, kernel, strides, dilations)
        axes = zip(size, pairs, kernel, dilations, strict=True)
        if all(n + sum(pair) > d * (k - 1) for n, pair, k, d in axes):
            window = {"ksizes": kernel, "strides": strides, "dilations": dilations, "pads": pads}
            return shape, {**window, "data_format": data_format}


def fold(rng, side):
    image, window = im2col(rng, side)
    last = reference.is_channels_last(window["data_format"])
    shape = n, a, taps, b = reference.im2col(np.zeros(image, bool), **window).shape
    merged = (n, a, taps * b) if last else (n, a * taps, b)
    arguments = {
        "output_size": list(image[1:-1] if last else image[2:]),
        "kernel_size": window["ksizes"],
        "dilation": window["dilations"],
        "padding": window["pads"],
        "stride": window["strides"],
        "reduction": rng.choice(["sum", "sum", "mean"]),
        "data_format": window["data_format"],
    }
    if rng.random() < 0.25:
        weights = [rng.randint(0, 8) / 4 for _ in range(taps)]
        arguments["weights"] = np.float32(weights).reshape(window["ksizes"])
    return rng.choice([shape, merged, merged[1:]]), arguments


def pad(rng, side):
    last = rng.random() < 0.4
    rank = rng.choice([3, 4, 4, 5] if last else [1, 2, 3, 4, 4, 4, 5, 6, 8])
    shape = [
        rng.randint(1, side if rank - axis <= 2 + last and rank < 6 else 3) for axis in range(rank)
    ]
    if last:
        shape[-1] = rng.choice([1, 2, 3, 4, 8, 17])
    choices = ["constant", "edge", "reflect", "symmetric", "circular"]
    one_mode = rng.choice([None, None, *choices])
    pairs, modes = [], []
    for number in range(rng.randint(1, rank - 2 * last)):
        n = shape[rank - 1 - last - number]
        widths = [0, 1, rng.randint(-n, 2)] + [rng.randint(0, 2 * n + 2)] * (
            number < 2 and rank < 6
        )
        modes.append(one_mode or rng.choice(choices))
        while True:
            before, after = rng.choice(widths), rng.choice(widths)
            kept = n + min(before, 0) + min(after, 0)
            if before + n + after > 0 and (kept > 0 or modes[-1] != "circular"):
                break
        pairs.append((before, after))
    contiguous = rng.random() < 0.7
    arguments = {
        "paddings": np.ravel(pairs, "C" if contiguous else "F").tolist(),
        "mode": one_mode or modes,
        "paddings_contiguous": contiguous,
        "strict": False,
        "data_format": "NHWC" if last else "NCHW",
    }
    if "constant" in modes and rng.random() < 0.7:
        arguments["constant_value"] = 1
    return tuple(shape), arguments


def resize(rng, side):
    shape, size, data_format = _image(rng, side, rng.choice([1, 2, 2, 2, 3]))
    if len(size) == 2 and rng.random() < 0.2:
        shape = shape[1:]
    target = {"out_shape": [rng.choice([n, 2 * n, rng.randint(1, 3 * n)]) for n in size]}
    if rng.random() < 0.3:
        scales = [round(rng.uniform(1 / n + 0.01, 3), 2) for n in size]
        target = {"scale": rng.choice([scales, max(scales)])}
    return shape, {
        **target,
        "align_corners": rng.random() < 0.5,
        "half_pixel_centers": rng.random() < 0.3,
        "data_format": data_format,
    }


def unfold(rng, side):
    shape, window = im2col(rng, side)
    names = {
        "ksizes": "kernel_size",
        "strides": "stride",
        "dilations": "dilation",
        "pads": "padding",
    }
    one_image = len(shape) == 4 and rng.random() < 0.2
    return shape[one_image:], {names.get(k, k): v for k, v in window.items()} | {
        "grid": rng.random() < 0.5
    }


def pad_to(rng, side):
    shape, size, data_format = _image(rng, side, rng.choice([1, 2, 2, 3]))
    target = [rng.randint(1, 2 * n + 1) for n in size]
    modes = [rng.choice(["constant", "edge", "reflect", "symmetric", "circular"]) for _ in size]
    return shape[len(shape) == 4 and rng.random() < 0.2 :], {
        rng.choice(["size", "multiple"]): rng.choice([target, target[0]]),
        "mode": rng.choice([modes, modes[0]]),
        "align": rng.choice(["start", "center"]),
        "data_format": data_format,
    }


def crops(rng, side):
    shape, sides, data_format = _image(rng, side, rng.choice([1, 2, 2, 3]))
    size = [rng.randint(1, min(n + 2, 12)) for n in sides]
    grid = rng.choice([(shape[0],), (shape[0], rng.choice([1, 3, 20]))])
    corners = np.random.default_rng(rng.getrandbits(32)).integers(
        np.negative(size) - 1, np.add(sides, 2), (*grid, len(size))
    )
    constant = {"constant_value": 1} if rng.random() < 0.5 else {}
    return shape, {"size": size, "corners": corners, "data_format": data_format, **constant}


def _local(rng, side):
    """The shapes of x, the values and the weights, and the arguments."""
    rank, inside = rng.choice([1, 2, 2, 2, 3]), rng.random() < 0.3
    groups, members = rng.choice([1, 1, 2, 3, 5]), rng.choice([1, 1, 2, 3, 4, 7, 8, 16, 21, 33, 70])
    while True:
        size = [rng.randint(1, (2 * side, side, 5)[rank - 1]) for _ in range(rank)]
        kernel = [rng.randint(1, (19, 4, 3)[rank - 1]) for _ in size]
        dilation = [rng.choice([1, 1, 1, 2, 3]) for _ in size]
        stride = [1 if inside else rng.choice([1, 1, 1, 2, 3, 5]) for _ in size]
        nested = [[rng.randint(0, 5), rng.randint(0, 5)] for _ in size]
        padding = "inside" if inside else rng.choice(["same", "same", "valid", nested])
        pairs = reference.window_pads(
            "valid" if inside else padding, size, kernel, stride, dilation
        )
        axes = zip(size, pairs, kernel, dilation, strict=True)
        if all(n + sum(pair) >= (d * k if inside else d * (k - 1) + 1) for n, pair, k, d in axes):
            break
    batch, last, channels = rng.choice([1, 2]), rng.random() < 0.6, groups * members
    shape = (batch, *size, channels) if last else (batch, channels, *size)
    arguments = {"kernel_size": kernel, "dilation": dilation, "padding": padding, "stride": stride}
    arguments |= {
        "groups": groups,
        "upsample": rng.choice([1, 1, 2, [rng.randint(1, 3) for _ in size]]),
        "data_format": ("NCW", "NWC", "NCHW", "NHWC")[2 * (rank > 1) + last],
    }
    shape = shape[rank == 2 and rng.random() < 0.15 :]
    return shape, *reference.Neighbours(shape, **arguments).shapes(), arguments


def signs(shape, seed=0):
    """A second input of -1, 0 and 1, which keeps sums exact."""
    return np.float32(np.random.default_rng(seed).integers(-1, 2, shape))


def correlation(rng, side):
    x, values, _, arguments = _local(rng, side)
    return values, arguments | {"x": signs(x, rng.getrandbits(32))}


def filtering(rng, side):
    x, _, weights, arguments = _local(rng, side)
    return x, arguments | {"weights": signs(weights, rng.getrandbits(32))}


@dataclasses.dataclass
class TileModel:
    """Only moves values, and its tiles disagree where they overlap.

    It takes tensors too, though the checks of the kernels import this where TensorFlow is missing.
    """

    last: bool
    context: list
    scale: list  # 2 grows an axis, and -2 shrinks it

    def __call__(self, tiles):
        take = np.take if isinstance(tiles, np.ndarray) else sys.modules["tensorflow"].gather
        for axis, (rim, factor) in enumerate(
            zip(self.context, self.scale, strict=True), 2 - self.last
        ):
            inner = np.arange(tiles.shape[axis])[::-1][rim : tiles.shape[axis] - rim]
            tiles = take(tiles, inner.repeat(factor) if factor > 0 else inner[::-factor], axis=axis)
        return tiles


def tiles(rng, side):
    rank, last = rng.choice([1, 2, 2, 2, 3]), rng.random() < 0.5
    axes = []
    for _ in range(rank):
        scale, multiple = rng.choice([1, 1, 1, 2, -2]), rng.choice([1, 1, 1, 2, 3])
        step = math.lcm(multiple, max(-scale, 1))
        tile = step * rng.randint(1 + (step == 1), max(8 // step, 2))
        shared = rng.choice(range(0, tile, step))
        context = rng.choice([0, 0, 1, 2])
        axes.append(
            {
                "n": rng.randint(1, (3 * tile + side, 3 * tile, 2 * tile)[rank - 1]),
                "scale": scale,
                "tile_size": tile
                + 2 * (context := 0 if scale * tile == tile + 2 * context else context),
                "overlap": rng.choice([shared, 0.0, 0.25, 0.5]),
                "margin": rng.choice([0, shared // (2 * step) * step, shared // 2 * (scale > 0)]),
                "context": context,
                "multiple": multiple,
                "pad_mode": rng.choice(["constant", "edge", "reflect", "symmetric", "circular"]),
            }
        )
    arguments = {name: [axis[name] for axis in axes] for name in axes[0]}
    size, batch, channels = arguments.pop("n"), rng.choice([1, 2]), rng.choice([1, 2, 3])
    inner = [axis["tile_size"] - 2 * axis["context"] for axis in axes]
    arrays = np.random.default_rng(rng.getrandbits(32))
    arguments |= {
        "fn": TileModel(last, arguments["context"], arguments.pop("scale")),
        "blend": rng.choice(["gaussian", "constant", arrays.uniform(1e-4, 2, inner)]),
        "batch_size": rng.choice([1, 3, 4, 50]),
        "full_batches": rng.random() < 0.2,
        "flips": rng.sample(range(rank), rng.choice([0, 0, 0, 1, min(rank, 2)])),
        "data_format": ("NCW", "NWC", "NCHW", "NHWC")[2 * (rank > 1) + last],
    }
    if rng.random() < 0.3:
        arguments["pad_mode"] = "constant"
    if "constant" in arguments["pad_mode"] and rng.random() < 0.5:
        arguments["constant_value"] = 2
    if rng.random() < 0.4:
        entries = [rng.choice([1, 3, n, 2 * n + 1]) for n in size]
        share = rng.choice([0, 1.5, 4]) / math.prod(entries)
        arguments |= {
            "mask": arrays.random((batch, *entries)) < share,
            "fill_value": rng.choice([0, -3]),
        }
    if rng.random() < 0.4:
        arguments["finish"] = lambda y: y * 1
    return ((batch, *size, channels) if last else (batch, channels, *size)), arguments

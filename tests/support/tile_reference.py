"""map_tiles in plain NumPy, a tile at a time, from the rules in docs/api.md."""

import functools
import itertools
import math

import numpy as np


def _each(value, rank):
    return list(value) if isinstance(value, list | tuple) else [value] * rank


def _starts(n, tile, overlap, margin, step):
    if isinstance(overlap, float):
        stride = max(min(int(tile * (1 - overlap)), tile - 2 * margin) // step, 1) * step
    else:
        stride = tile - overlap
    end = math.ceil(n / step) * step
    return (
        [*range(0, end - tile, stride), end - tile]
        if end >= tile
        else [-((tile - end) // 2 // step * step)]
    )


def _weights(blend, tile, out):
    if isinstance(blend, str):
        bells = [np.exp(-((np.arange(n) - (n - 1) / 2) ** 2) / (2 * (n / 8) ** 2)) for n in tile]
        bell = np.maximum(functools.reduce(np.multiply.outer, bells), 1e-3)
        blend = bell if blend == "gaussian" else np.ones(tile)
    centres = [(2 * np.arange(m) + 1) * n // (2 * m) for n, m in zip(tile, out, strict=True)]
    return np.array(blend, float)[np.ix_(*centres)]


def _tiles(
    fn,
    x,
    tile_size,
    overlap=0.25,
    *,
    blend="gaussian",
    margin=0,
    context=0,
    multiple=1,
    mask=None,
    flips=(),
    with_corners=False,
    pad_mode="constant",
    constant_value=0,
    data_format="NHWC",
    **_,
):
    """The result's shape, channels last, and then each tile's place in it, weights and values."""
    rank, last = x.ndim - 2, data_format.endswith("C")
    x = x if last else np.moveaxis(x, 1, -1)
    sides, outer, context = x.shape[1:-1], _each(tile_size, rank), _each(context, rank)
    tile = [n - 2 * c for n, c in zip(outer, context, strict=True)]

    def run(values, corner):
        values = values[None] if last else np.moveaxis(values, -1, 0)[None]
        y = fn(values, np.int64([corner])) if with_corners else fn(values)
        if y.ndim == 2:
            return np.broadcast_to(y[0], (*tile, y.shape[1]))
        return y[0] if last else np.moveaxis(y[0], 0, -1)

    *out, channels = run(np.zeros((*outer, x.shape[-1]), x.dtype), [0] * (rank + 1)).shape
    shrink = [max(n // m, 1) for n, m in zip(tile, out, strict=True)]
    margin = [math.ceil(m / f) * f for m, f in zip(_each(margin, rank), shrink, strict=True)]
    steps = map(math.lcm, _each(multiple, rank), shrink)
    starts = list(map(_starts, sides, tile, _each(overlap, rank), margin, steps))
    result = [math.ceil(n * m / size) for n, m, size in zip(sides, out, tile, strict=True)]
    yield len(x), *result, channels

    wide = max(outer)
    for axis, mode in enumerate(_each(pad_mode, rank), 1):
        widths = [(wide, wide) if i == axis else (0, 0) for i in range(x.ndim)]
        more = {"constant_values": constant_value} if mode == "constant" else {}
        x = np.pad(x, widths, mode.replace("circular", "wrap"), **more)
    if mask is not None:
        entries = [np.arange(n) * m // n for n, m in zip(sides, mask.shape[1:], strict=True)]
        mask = mask[np.ix_(range(len(mask)), *entries)]
    flipped = [axes for n in range(len(flips) + 1) for axes in itertools.combinations(flips, n)]
    for image, *corner in itertools.product(range(len(x)), *starts):
        inside = [slice(max(s, 0), s + n) for s, n in zip(corner, tile, strict=True)]
        if mask is not None and not mask[image][tuple(inside)].any():
            continue
        first = np.subtract(corner, context)
        given = x[image][
            tuple(slice(wide + s, wide + s + n) for s, n in zip(first, outer, strict=True))
        ]
        place, own = [], []
        for axis, start in enumerate(corner):
            low = 0 if start == starts[axis][0] else start + margin[axis]
            high = start + tile[axis] - (0 if start == starts[axis][-1] else margin[axis])
            start, low, high = (n * out[axis] // tile[axis] for n in (start, low, high))
            place.append(slice(low, min(high, result[axis])))
            own.append(slice(low - start, min(high, result[axis]) - start))
        weights = _weights(blend, tile, out)[tuple(own)][..., None] / len(flipped)
        for axes in flipped:
            y = np.flip(run(np.flip(given, axes), [image, *first]), axes)
            yield (image, *place), weights, y[tuple(own)]


def _cover(shape, tiles):
    cover = np.zeros((*shape[:-1], 1))
    for place, weights, _ in tiles:
        cover[place] += weights
    return cover


def map_tiles(fn, x, *arguments, fill_value=0, finish=None, **keywords):
    """For one input and one result, in the widest dtype."""
    shape, *tiles = _tiles(fn, x, *arguments, **keywords)
    total, cover = np.zeros(shape, np.result_type(x, float)), _cover(shape, tiles)
    for place, weights, y in tiles:
        total[place] += weights * y
    y = np.where(cover > 0, total / np.where(cover > 0, cover, 1), fill_value)
    y = y if keywords.get("data_format", "NHWC").endswith("C") else np.moveaxis(y, -1, 1)
    return finish(y) if finish else y


def shares(dy, **arguments):
    """For each tile, what `fn` returns, and the part of `dy` that comes back to that."""
    shape, *tiles = _tiles(**arguments)
    dy = dy if arguments.get("data_format", "NHWC").endswith("C") else np.moveaxis(dy, 1, -1)
    cover = _cover(shape, tiles)
    return [(y, dy[place] * weights / cover[place]) for place, weights, y in tiles]

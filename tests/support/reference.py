"""The operators in plain NumPy, written for clarity. They assume valid arguments."""

import itertools
import math
from fractions import Fraction

import numpy as np

from tests.support import tile_reference

f32 = np.float32


def is_channels_last(data_format):
    return data_format.upper() in ("NWC", "NHWC", "NDHWC", "CHANNELS_LAST")


def is_one_image(x, data_format):
    return x.ndim == 3 and data_format.upper() not in ("NWC", "NCW")


def spatial_rank(x, data_format):
    return 2 if is_one_image(x, data_format) else x.ndim - 2


def per_axis(value, rank):
    return np.broadcast_to(np.asarray(value), [rank]).tolist()


def pad_pairs(paddings, contiguous):
    paddings = np.asarray(paddings, np.int64)
    return paddings.reshape(-1, 2) if contiguous else paddings.reshape(2, -1).T


def pad_v3(
    x,
    paddings,
    constant_value=None,
    mode="constant",
    paddings_contiguous=True,
    strict=True,
    data_format="NCHW",
):
    pairs = pad_pairs(paddings, paddings_contiguous)
    modes = [mode] * len(pairs) if isinstance(mode, str) else mode
    for number, ((before, after), how) in enumerate(zip(pairs, modes, strict=True)):
        axis = x.ndim - 1 - is_channels_last(data_format) - number
        n = x.shape[axis]
        grow = (max(before, 0), max(after, 0))
        left, right = max(-before, 0), max(-after, 0)
        if how == "circular":
            index = np.pad(np.arange(left, n - right), grow, "wrap")
        else:
            outside = {"constant_values": n} if how == "constant" else {}
            index = np.pad(np.arange(n), grow, how, **outside)
            index = index[left : len(index) - right]
        border = np.zeros((*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.dtype)
        if constant_value is not None:
            border[...] = constant_value
        x = np.concatenate([x, border], axis).take(index, axis)
    return x


def nearest_float32(value):
    """Of a fraction, by the definition: 24 binary digits, and ties to even."""
    unit = Fraction(2) ** (value.numerator.bit_length() - value.denominator.bit_length() - 24)
    unit *= 2 if value >= unit * 2**24 else 1
    return round(value / unit) * unit


def resize_sources(n, out, align_corners=True, half_pixel_centers=False, positions=None):
    """In exact fractions, so that it shares neither code nor arithmetic with the product."""
    n, out = int(n), int(out)
    positions = range(out) if positions is None else positions
    if half_pixel_centers:
        return [math.floor((i + Fraction(1, 2)) * Fraction(n, out)) for i in positions]
    if out == 1:
        return [0]
    lengths = (n - 1, out - 1) if align_corners else (n, out)
    ratio = nearest_float32(
        nearest_float32(Fraction(lengths[0])) / nearest_float32(Fraction(lengths[1]))
    )
    places = (
        nearest_float32(ratio * (i if i < 2**24 else nearest_float32(Fraction(i))))
        for i in positions
    )
    return [min(math.floor(p + Fraction(1, 2) if align_corners else p), n - 1) for p in places]


def resize_nearest(
    x,
    out_shape=None,
    scale=None,
    actual_shape=None,
    align_corners=True,
    data_format="NCHW",
    half_pixel_centers=False,
):
    rank = spatial_rank(x, data_format)
    first = x.ndim - rank - is_channels_last(data_format)
    size = out_shape if actual_shape is None else actual_shape
    if size is None:
        size = (f32(x.shape[first : first + rank]) * f32(scale)).astype(np.int64)
    for axis, out in enumerate(size, first):
        x = x.take(resize_sources(x.shape[axis], out, align_corners, half_pixel_centers), axis)
    return x


def window_pads(pads, size, kernel, strides, dilations):
    """One (before, after) pair per axis."""
    if isinstance(pads, str):
        if pads == "valid":
            return [(0, 0)] * len(size)
        totals = [
            max((-(-n // s) - 1) * s + d * (k - 1) + 1 - n, 0)
            for n, k, s, d in zip(size, kernel, strides, dilations, strict=True)
        ]
        return [(total // 2, total - total // 2) for total in totals]
    if np.ndim(pads) == 2:
        return [tuple(pair) for pair in pads]
    return [(pad, pad) for pad in per_axis(pads, len(size))]


def im2col(x, ksizes, strides=1, dilations=1, pads=0, data_format="NCHW"):
    if is_one_image(x, data_format):
        return im2col(x[None], ksizes, strides, dilations, pads, data_format)[0]
    if is_channels_last(data_format):
        columns = im2col(np.moveaxis(x, -1, 1), ksizes, strides, dilations, pads, "NCW")
        return columns.transpose(0, 3, 2, 1)
    rank = x.ndim - 2
    kernel, strides, dilations = (per_axis(value, rank) for value in (ksizes, strides, dilations))
    x = np.pad(x, [(0, 0), (0, 0), *window_pads(pads, x.shape[2:], kernel, strides, dilations)])
    spans = [d * (k - 1) + 1 for k, d in zip(kernel, dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    windows = windows[(..., *(slice(None, None, step) for step in strides + dilations))]
    count = np.prod(windows.shape[2 : 2 + rank])
    return windows.reshape(*x.shape[:2], count, np.prod(kernel)).swapaxes(2, 3)


def unfold(x, kernel_size, dilation=1, padding=0, stride=1, grid=False, data_format="NCHW"):
    if is_one_image(x, data_format):
        return unfold(x[None], kernel_size, dilation, padding, stride, grid, data_format)[0]
    last = is_channels_last(data_format)
    columns = im2col(x, kernel_size, stride, dilation, padding, data_format)
    size = x.shape[1:-1] if last else x.shape[2:]
    window = [per_axis(value, len(size)) for value in (kernel_size, stride, dilation)]
    places = [
        len(range(0, n + sum(pair) - d * (k - 1), s))
        for n, pair, k, s, d in zip(size, window_pads(padding, size, *window), *window, strict=True)
    ]
    n, a, taps, b = columns.shape
    places = places if grid else [math.prod(places)]
    return columns.reshape((n, *places, taps * b) if last else (n, a * taps, *places))


def pad_to(
    x,
    size=None,
    multiple=None,
    mode="constant",
    constant_value=None,
    align="start",
    data_format="NHWC",
):
    rank = spatial_rank(x, data_format)
    old = x.shape[: x.ndim - is_channels_last(data_format)][-rank:]
    if size is None:
        size = [
            math.ceil(n / step) * step
            for n, step in zip(old, per_axis(multiple, rank), strict=True)
        ]
    changes = np.subtract(per_axis(size, rank), old)
    fronts = np.trunc(changes / 2) if align == "center" else 0 * changes
    paddings = np.stack([fronts, changes - fronts], 1)[::-1].ravel()
    return pad_v3(x, paddings, constant_value, per_axis(mode, rank)[::-1], data_format=data_format)


def extract_crops(x, size, corners, constant_value=None, data_format="NHWC"):
    corners = np.asarray(corners)
    if is_one_image(x, data_format):
        return extract_crops(x[None], size, corners[None], constant_value, data_format)[0]
    last, size = is_channels_last(data_format), per_axis(size, x.ndim - 2)
    images = x if last else np.moveaxis(x, 1, -1)
    crops = np.zeros((*corners.shape[:-1], *size, images.shape[-1]), x.dtype)
    crops[...] = 0 if constant_value is None else constant_value
    for index in np.ndindex(corners.shape[:-1]):
        boxes = _shared(corners[index], size, images.shape[1:-1])
        crops[index][boxes[1]] = images[index[0]][boxes[0]]
    return crops if last else np.moveaxis(crops, -1, corners.ndim - 1)


def _shared(corner, size, image):
    """Where a box meets the image: as slices of the image, and as slices of the box."""
    ranges = [
        range(max(int(c), 0), min(int(c) + k, n))
        for c, k, n in zip(corner, size, image, strict=True)
    ]
    if not all(ranges):
        return [(slice(0),) * len(size)] * 2
    shifts = [[0] * len(size), corner]
    return [
        tuple(slice(r.start - c, r.stop - c) for r, c in zip(ranges, s, strict=True))
        for s in shifts
    ]


def blend_tiles(shape, tiles, corners, weights, margins):
    """The weighted sum and the sum of the weights, channels-last. Corners name their image."""
    total, cover = np.zeros(shape, np.result_type(tiles, np.float64)), np.zeros((*shape[:-1], 1))
    for tile, (image, *corner) in zip(tiles, corners, strict=True):
        kept = np.ones(weights.shape, bool)
        for axis, (start, margin) in enumerate(zip(corner, margins, strict=True)):
            along = np.moveaxis(kept, axis, 0)
            along[: margin * (start > 0)] = False
            along[max(len(along) - margin * (start + len(along) < shape[1 + axis]), 0) :] = False
        there, here = _shared(corner, weights.shape, shape[1:-1])
        total[image][there] += np.where(kept[..., None], weights[..., None] * tile, 0)[here]
        cover[image][there] += (kept * weights)[here][..., None]
    return total, cover


def map_tiles(x, fn, **arguments):
    return tile_reference.map_tiles(fn, x, **arguments)


def _inside_ids(ids, kernel_size, dilation):
    """Like `unfold` of channels-last images with `grid=True`, by the rule of padding="inside"."""
    rank = ids.ndim - 2
    for axis, (k, d) in enumerate(
        zip(per_axis(kernel_size, rank), per_axis(dilation, rank), strict=True)
    ):
        n, windows = ids.shape[1 + axis], []
        for pixel in range(n):
            members = list(range(pixel % d, n, d))
            start = np.clip(members.index(pixel) - k // 2, 0, len(members) - k)
            windows.append(members[start : start + k])
        ids = np.moveaxis(ids.take(windows, 1 + axis), 2 + axis, -2)
    return ids


class Neighbours:
    """The id in x that each tap of each pixel reads, as [N, *pixels, K, G, D], or 0 for none."""

    def __init__(
        self,
        shape,
        kernel_size,
        dilation=1,
        padding="same",
        stride=1,
        groups=1,
        upsample=1,
        data_format="NHWC",
    ):
        self.shape, self.groups, self.last = shape, groups, is_channels_last(data_format)
        ids = pixel_ids(shape)
        self.one_image = is_one_image(ids, data_format)
        ids = self._as_batch(ids)
        rank, channels = ids.ndim - 2, ids.shape[-1]
        self.taps = math.prod(per_axis(kernel_size, rank))
        if isinstance(padding, str) and padding == "inside":
            ids = _inside_ids(ids, kernel_size, dilation)
        else:
            ids = unfold(ids, kernel_size, dilation, padding, stride, True, "NWC")
        ids = ids.reshape(*ids.shape[: 1 + rank], self.taps, groups, channels // groups)
        for axis, factor in enumerate(per_axis(upsample, rank), 1):
            ids = ids.repeat(factor, axis)
        self.ids = ids

    def _as_batch(self, x):
        x = np.asarray(x)[None] if self.one_image else np.asarray(x)
        return x if self.last else np.moveaxis(x, 1, -1)

    def _grouped(self, x):
        x = self._as_batch(x).astype(np.float64)
        return x.reshape(*x.shape[:-1], self.groups, x.shape[-1] // self.groups)

    def _as_given(self, y):
        y = y.reshape(*y.shape[:-2], y.shape[-2] * y.shape[-1])
        y = y if self.last else np.moveaxis(y, -1, 1)
        return y[0] if self.one_image else y

    def _columns(self, x):
        return np.append(0.0, x)[self.ids]

    def correlation(self, query, x):
        return self._as_given(
            np.einsum("...gd,...kgd->...gk", self._grouped(query), self._columns(x))
        )

    def filter(self, x, weights):
        return self._as_given(
            np.einsum("...gk,...kgd->...gd", self._grouped(weights), self._columns(x))
        )

    def spread(self, values, weights):
        terms = np.einsum("...gk,...gd->...kgd", self._grouped(weights), self._grouped(values))
        return scatter_add(self.ids, terms, self.shape)

    def shapes(self):
        """Of the values and of the weights."""
        sizes = self.ids.shape[-1], self.taps
        return [
            self._as_given(np.empty((*self.ids.shape[:-3], self.groups, n))).shape for n in sizes
        ]


def local_correlation(query, x, **arguments):
    return Neighbours(np.shape(x), **arguments).correlation(query, x)


def local_filter(x, weights, **arguments):
    return Neighbours(x.shape, **arguments).filter(x, weights)


def pixel_ids(shape):
    """Numbers the elements from 1, so that a mover's result shows where each value came from."""
    return np.arange(1, np.prod(shape, dtype=np.int64) + 1).reshape(shape)


def scatter_add(ids, values, shape):
    """Sums `values` into the elements that `ids` name; id 0 is the padding."""
    wide = np.int64 if values.dtype.kind in "iu" else np.result_type(values, np.float64)
    total = np.zeros(np.prod(shape, dtype=np.int64) + 1, wide)
    np.add.at(total, ids.ravel(), values.astype(wide).ravel())
    return total[1:].reshape(shape)


def fold(
    x,
    output_size,
    kernel_size,
    dilation=1,
    padding=0,
    stride=1,
    reduction="sum",
    weights=None,
    data_format="NCHW",
):
    """Returns the widest dtype of the input's kind."""
    if x.ndim == 2:
        arguments = (kernel_size, dilation, padding, stride, reduction, weights, data_format)
        return fold(x[None], output_size, *arguments)[0]
    size = per_axis(output_size, max(np.size(output_size), 2 - (data_format in ("NWC", "NCW"))))
    taps = np.prod(per_axis(kernel_size, len(size)))
    last = is_channels_last(data_format)
    channels = x.shape[-1 if last else 1] // (taps if x.ndim == 3 else 1)
    shape = (len(x), *size, channels) if last else (len(x), channels, *size)
    ids = im2col(pixel_ids(shape), kernel_size, stride, dilation, padding, data_format)
    weights = np.ones(taps, np.int64) if weights is None else np.asarray(weights)
    weights = np.broadcast_to(weights.reshape(-1, 1), ids.shape)
    total = scatter_add(ids, x.reshape(ids.shape) * weights, shape)
    if reduction == "sum":
        return total
    cover = scatter_add(ids, weights, shape)
    return np.divide(total, cover, out=np.zeros_like(total), where=cover != 0)


def glimpse_terms(
    shape,
    size,
    offsets,
    centered=True,
    normalized=True,
    interpolation="nearest",
    data_format="NHWC",
    derivative=None,
    **noise_arguments,
):
    """Yields (ids, weights) such that the glimpse is the sum of weights * x[ids].

    With `derivative`, an axis, they give its derivative by that offset instead.
    """
    last = is_channels_last(data_format)
    ids = pixel_ids(shape) if last else np.moveaxis(pixel_ids(shape), 1, -1)
    offsets = np.asarray(offsets, f32)
    sides = np.array(ids.shape[1:3])
    with np.errstate(all="ignore"):
        p = offsets * f32(sides) if normalized else offsets
        p = p / f32(2) + f32(sides) / f32(2) if centered else p
        q = p - f32(size) / f32(2)
    finite = np.isfinite(q)
    q = np.where(finite, q, f32(1e12)).clip(f32(-1e12), f32(1e12))
    bilinear = interpolation == "bilinear"
    start = np.floor(q) if bilinear else np.trunc(q)
    fraction = (q - start).astype(np.float64)
    slope = finite * (sides if normalized else 1) / (2 if centered else 1)

    ids = np.pad(ids, [(0, 0), (1, 1), (1, 1), (0, 0)])
    batch = np.arange(len(ids)).reshape(-1, *[1] * offsets.ndim)
    for corner in itertools.product(range(1 + bilinear), repeat=2):
        y, x = (
            (start[..., axis, None].astype(np.int64) + np.arange(size[axis]) + step).clip(-1, n) + 1
            for axis, (step, n) in enumerate(zip(corner, sides, strict=True))
        )
        found = ids[batch, y[..., :, None], x[..., None, :]]
        factors = np.where(corner, fraction, 1 - fraction) if bilinear else np.ones(q.shape)
        if derivative is not None:
            factors[..., derivative] = slope[..., derivative] * (2 * corner[derivative] - 1)
        yield found if last else np.moveaxis(found, -1, -3), factors.prod(-1)[..., None, None, None]


def extract_glimpse(x, **arguments):
    """With zero noise."""
    values = np.concatenate([np.zeros(1, x.dtype), x.ravel()])
    terms = list(glimpse_terms(x.shape, **arguments))
    if len(terms) == 1:
        return values[terms[0][0]]
    return sum(weights * values[ids] for ids, weights in terms)


def offsets_gradient(x, dy, **arguments):
    slopes = [extract_glimpse(x, derivative=axis, **arguments) for axis in (0, 1)]
    return np.stack([(slope * np.conj(dy)).real.sum((-3, -2, -1)) for slope in slopes], -1)


def forward(op, x, arguments):
    return globals()[op](x, **arguments)


def gradient(op, shape, dy, arguments):
    """The gradient by the input, of shape `shape`, in the widest dtype."""
    if op == "extract_glimpse":
        terms = glimpse_terms(shape, **arguments)
        return sum(scatter_add(ids, weights * dy, shape) for ids, weights in terms)
    if op == "fold":
        return _fold_gradient(shape, dy, **arguments)
    arguments = {name: value for name, value in arguments.items() if name != "constant_value"}
    if op == "local_correlation":
        return local_filter(arguments.pop("x"), dy, **arguments)
    if op == "local_filter":
        weights = arguments.pop("weights")
        return Neighbours(shape, **arguments).spread(dy, weights)
    if op == "map_tiles":  # whose `fn` only moves values
        terms = tile_reference.shares(x=pixel_ids(shape), dy=dy, **arguments)
        return sum((scatter_add(ids, values, shape) for ids, values in terms), np.zeros(shape))
    return scatter_add(forward(op, pixel_ids(shape), arguments), dy, shape)


def other_gradient(op, x, dy, arguments, name):
    """The gradient by the argument `name`."""
    others = {key: value for key, value in arguments.items() if key != name}
    if name == "offsets":
        return offsets_gradient(x, dy, **arguments)
    if op == "local_correlation":
        return Neighbours(np.shape(arguments[name]), **others).spread(x, dy)
    if op == "local_filter":
        return local_correlation(dy, x, **others)
    # Of fold's weights. In a mean, a weight draws each pixel towards the value that it brings.
    window = [others.get(key, default) for key, default in _FOLD_WINDOW.items()]
    shares, y = (
        _fold_gradient(x.shape, dy, **others | {"weights": arguments[name]}, by_weight=True),
        fold(x, **arguments),
    )
    values = x.reshape(shares.shape)
    if arguments.get("reduction") == "mean":
        values = values - im2col(y[None] if x.ndim == 2 else y, *window)
    return (shares * np.conj(values)).real.sum((0, 1, 3)).reshape(np.shape(arguments[name]))


_FOLD_WINDOW = {
    "kernel_size": None,
    "stride": 1,
    "dilation": 1,
    "padding": 0,
    "data_format": "NCHW",
}


def _fold_gradient(shape, dy, reduction="sum", by_weight=False, **arguments):
    if reduction == "mean":
        cover = fold(np.ones(shape), **arguments)
        dy = np.divide(dy, cover, out=np.zeros_like(dy * cover), where=cover != 0)
    window = [arguments.get(key, default) for key, default in _FOLD_WINDOW.items()]
    columns = im2col(dy[None] if len(shape) == 2 else dy, *window)
    factors = np.reshape(arguments.get("weights", 1), (-1, 1))
    return columns if by_weight else (columns * factors).reshape(shape)

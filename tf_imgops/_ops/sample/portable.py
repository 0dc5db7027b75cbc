"""Sampling in stock ops: a gather of whole groups for each corner, in turn."""

import itertools
from typing import Any, NamedTuple

import tensorflow as tf

from tf_imgops._ops.pad import portable as pad
from tf_imgops._ops.sample import geometry
from tf_imgops._ops.sample.geometry import Options
from tf_imgops._runtime import arguments, converters, sizes, stock
from tf_imgops._runtime.sizes import Size

_CUBIC = -0.75


class _Tap(NamedTuple):
    pixel: tf.Tensor
    inside: tf.Tensor
    weight: tf.Tensor


def sample(
    x: tf.Tensor, points: tf.Tensor, weights: tf.Tensor | None, constant: Any, options: Options
) -> tf.Tensor:
    """For a batch with its channels last."""
    shapes = [() if t is None else sizes.of_tensor(t, tf.int64) for t in (x, points, weights)]
    with (
        stock.guarded(geometry.sampled(options, *shapes), x) as shape,
        stock.guarded(sizes.Geometry([], {}), points),
    ):
        return tf.reshape(tf.cast(_sample(x, points, weights, constant, options), x.dtype), shape)


def _sample(
    x: tf.Tensor, points: tf.Tensor, weights: tf.Tensor | None, constant: Any, options: Options
) -> tf.Tensor:
    (batch, *sides, channels), given = sizes.of_tensor(x), sizes.of_tensor(points)[1:-1]
    queries, (groups, count) = (given[:-2], given[-2:]) if options.weighted else (given, (1, 1))
    grid = [batch, sizes.product(queries), groups, count]
    places = _places(points, sides, queries, grid, options)
    finite = sizes.both(*(tf.abs(place) < float("inf") for place in places))
    moves = options.taps == 1 and weights is None
    dtype = stock.movable(x).dtype if x.dtype.is_integer else arguments.sum_dtype(x.dtype)
    taps = [
        _taps(tf.where(finite, place, 0), n, mode, options.taps)
        for place, n, mode in zip(places, sides, options.modes, strict=True)
    ]

    rows = tf.reshape(
        tf.cast(stock.keeping_its_batch(x), dtype),
        [batch * sizes.product(sides) * groups, channels // groups],
    )
    fill = tf.zeros([], dtype) if constant is None else tf.reshape(tf.cast(constant, dtype), [])
    image, group = (
        tf.reshape(stock.arange(batch), [-1, 1, 1, 1]),
        tf.reshape(stock.arange(groups), [-1, 1]),
    )
    total = None
    for corner in itertools.product(*taps):
        pixel, inside = image, finite
        share = (
            tf.ones([], dtype.real_dtype)
            if weights is None
            else tf.reshape(tf.cast(weights, dtype), grid)
        )
        for tap, n in zip(corner, sides, strict=True):
            pixel, inside = pixel * n + tap.pixel, inside & tap.inside
            share = share if options.taps == 1 else share * tf.cast(tap.weight, dtype)
        values = stock.gather(rows, 0, tf.reshape(pixel * groups + group, [-1]))
        values = tf.where(tf.reshape(inside, [-1, 1]), values, fill)
        if moves:
            return values
        # A pixel of weight 0 takes no part. A finite one stays in, for the slope.
        share = tf.reshape(share, [-1, 1])
        counts = tf.not_equal(share, 0) | (tf.abs(tf.stop_gradient(values)) < float("inf"))
        term = tf.where(counts, values, 0) * share
        total = term if total is None else total + term
    return tf.reduce_sum(tf.reshape(total, [sizes.product(grid[:3]), count, channels // groups]), 1)


def _places(
    points: tf.Tensor, sides: list[Size], queries: list[Size], grid: list[Size], options: Options
) -> list[tf.Tensor]:
    """In pixels, along each axis."""
    places = tf.unstack(points, len(sides), -1)
    if options.coordinates == "flow":
        for axis, n in enumerate(queries):
            own = tf.cast(stock.arange(n), points.dtype)
            places[axis] += tf.reshape(own, [-1] + [1] * (len(sides) - 1 - axis))
    elif options.coordinates != "pixels":
        each = zip(reversed(places), sides, options.modes, strict=True)
        places = [_of_grid(*axis, options) for axis in each]
    return [tf.reshape(place, grid) for place in places]


def _of_grid(given: tf.Tensor, n: Size, mode: str, options: Options) -> tf.Tensor:
    """As SampleAxis::OfGrid."""
    aligned, last = options.coordinates == "aligned_grid", tf.cast(n - 1, given.dtype)
    span, low = last + (0 if aligned else 1), 0 if aligned else -0.5
    exact = (given + 1) * (span / 2) + low
    if mode == "constant" or options.interpolation == "bicubic":
        return exact
    finite = tf.abs(exact) < float("inf")
    place = tf.where(finite, exact, 0)
    if mode != "edge":
        way, period = tf.abs(place - low), tf.maximum(2 * span, 1)
        up = way - tf.floor(way / period) * period
        place = tf.minimum(up, period - up) + low
    return tf.where(
        finite, tf.where(place > 0, tf.where(place < last, place, last), 0), float("inf")
    )


def _taps(place: tf.Tensor, n: Size, mode: str, taps: int) -> list[_Tap]:
    anchor = tf.stop_gradient(tf.round(place) if taps == 1 else tf.floor(place))
    rest = place - anchor
    weights = [1 - rest, rest]
    if taps == 4:
        near = [((_CUBIC + 2) * t - (_CUBIC + 3)) * t * t + 1 for t in (rest, 1 - rest)]
        far = [_CUBIC * t * (t - 1) * (t - 1) for t in (rest, 1 - rest)]
        weights = [far[0], *near, far[1]]
    if mode in ("constant", "edge"):
        anchor = tf.clip_by_value(anchor, -8, 2 * geometry.MAX_SIDE)
    else:  # in float64, which holds any period; LiteRT has none, and gets by up to 2^23 pixels
        wide = tf.float32 if converters.target().format == "litert" else tf.float64
        anchor = tf.cast(anchor, wide) % tf.cast(pad.period(n, mode), wide)
    first = tf.cast(anchor, tf.int32) - taps // 4
    return [
        _Tap(
            pad.continued(first + tap, n, "edge" if mode == "constant" else mode),
            (first + tap >= 0) & (first + tap < n) if mode == "constant" else tf.constant(True),
            weights[tap],
        )
        for tap in range(taps)
    ]

"""local_correlation and local_filter in stock ops: one shifted image for each tap, in turn.

Left to itself, a tape would keep all those images, which are the columns. So the gradients are
given, as in gradient.py.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_imgops._ops.local import geometry
from tf_imgops._ops.local.geometry import Neighbourhood
from tf_imgops._runtime import arguments, internals, sizes, stock
from tf_imgops._runtime.sizes import Size


def first_members(size: Size, taps: int, dilation: int) -> tf.Tensor:
    """Where each window of "inside" starts, among the pixels that are a dilation apart."""
    own = stock.arange(size)
    last = (size - 1 - own % dilation) // dilation + 1 - taps
    return sizes.clip(own // dilation - taps // 2, 0, last)


class _Axis(NamedTuple):
    """Its methods take and give tensors of [outer, positions, inner]."""

    size: Size
    count: Size
    before: Size  # int64 if it is a tensor
    taps: int
    stride: int
    dilation: int
    upsample: int
    inside: bool
    shifts: bool  # whether a tap reads a slice of the image

    def sources(self) -> tf.Tensor:
        """For [taps, windows], the position that is read, or `size` for none."""
        size, window = sizes.cast(self.size, tf.int64), stock.arange(self.count, tf.int64)
        start = window * self.stride - self.before
        if self.inside:
            number = first_members(self.size, self.taps, self.dilation)
            start = tf.cast(
                stock.arange(self.count) % self.dilation + number * self.dilation, tf.int64
            )
        exact = tf.expand_dims(stock.arange(self.taps, tf.int64) * self.dilation, 1) + start
        return tf.where((exact >= 0) & (exact < size), tf.cast(exact, tf.int32), self.size)

    def _shift(self, tap: int) -> Size:
        return sizes.cast(self.before, tf.int32) - tap * self.dilation

    def take(self, x: tf.Tensor, tap: int, sources: tf.Tensor) -> tf.Tensor:
        if self.shifts:
            x = stock.shifted(x, 1, self._shift(tap), self.count)
        else:
            x = x if self.inside else stock.shifted(x, 1, 0, self.size + 1)
            x = tf.gather(x, sources[tap], axis=1)
        return stock.repeated(x, 1, self.upsample) if self.upsample > 1 else x

    def put(self, y: tf.Tensor, tap: int, sources: tf.Tensor) -> tf.Tensor:
        """The adjoint of `take`."""
        if self.upsample > 1:
            outer, _, inner = sizes.of_tensor(y)
            y = tf.reduce_sum(tf.reshape(y, [outer, self.count, self.upsample, inner]), 2)
        if self.shifts:
            return stock.shifted(y, 1, -self._shift(tap), self.size)
        sums = tf.math.unsorted_segment_sum(tf.transpose(y, [1, 0, 2]), sources[tap], self.size + 1)
        return tf.transpose(stock.take(sums, 0, 0, self.size), [1, 0, 2])


class _Products:
    """The derivatives of sum `values[p, g, d] * weights[p, g, k] * x[source(p, k), g, d]`."""

    def __init__(self, near: Neighbourhood, x: tf.Tensor) -> None:
        """`x` lends only its shape."""
        windows, shape = near.windows, sizes.of_tensor(x)
        self._near, self._batch, self._channels = near, shape[0], near.channels_of(shape)
        sides, self._axes = sizes.of_tensor(x, tf.int64)[windows.spatial_axes], []
        for i, (n, count) in enumerate(zip(sides, near.counts(sides).shape, strict=True)):
            window = windows.ksizes[i], windows.strides[i], windows.dilations[i]
            far = max(windows.span(i), *windows.pads[2 * i : 2 * i + 2]) >= stock.MAX_REACH
            size, places = sizes.cast(n, tf.int32), sizes.cast(count, tf.int32)
            how = near.upsample[i], near.inside, not (far or near.inside or windows.strides[i] > 1)
            self._axes.append(_Axis(size, places, windows.before(i, n, count), *window, *how))
        self._sources = [axis.sources() for axis in self._axes]
        self._sides = [axis.size for axis in self._axes]
        self._fine = [axis.count * axis.upsample for axis in self._axes]
        self._latest: list[tf.Tensor] = []

    def correlation(self, values: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        values = self._grouped(values)
        scores = [self._done(tf.reduce_sum(values * y, 2)) for y in self._shifted(x)]
        return self._whole(self._masked(tf.stack(scores, 2)), self._near.groups * self._near.taps)

    def filtered(self, x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        total = None
        for y, weight in zip(self._shifted(x), self._by_tap(weights), strict=True):
            total = self._done(y * weight if total is None else total + y * weight)
        return self._whole(total, self._channels)

    def spread(self, values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        values, each_weight = self._grouped(values), self._by_tap(weights)

        def summed(axis: int) -> tf.Tensor:
            if axis == len(self._axes):
                return values * next(each_weight)
            total = None
            for tap in range(self._axes[axis].taps):
                y = self._around(summed(axis + 1), axis, self._fine[axis])
                y = self._axes[axis].put(y, tap, self._sources[axis])
                total = self._done(y if total is None else total + y)
            return total

        return tf.reshape(summed(0), self._near.shape(self._batch, self._sides, self._channels))

    def _shifted(self, x: tf.Tensor, axis: int = 0) -> Iterator[tf.Tensor]:
        """What each tap sees, grouped."""
        if axis == len(self._axes):
            yield self._grouped(x)
            return
        x = self._around(x, axis, self._sides[axis])
        for tap in range(self._axes[axis].taps):
            with tf.control_dependencies(self._latest):
                taken = self._axes[axis].take(x, tap, self._sources[axis])
            yield from self._shifted(taken, axis + 1)

    def _by_tap(self, weights: tf.Tensor) -> Iterator[tf.Tensor]:
        weights = self._masked(self._grouped(weights, self._near.taps))
        for tap in range(self._near.taps):
            with tf.control_dependencies(self._latest):
                weight = stock.take(weights, 2, tap, tap + 1)
            yield weight

    def _done(self, y: tf.Tensor) -> tf.Tensor:
        """The next tap waits for `y`, or a graph would hold the images of all taps at once."""
        self._latest = [] if internals.tracing_for_xla() else [y]
        return y

    def _around(self, x: tf.Tensor, axis: int, length: Size) -> tf.Tensor:
        """The axes before this one have the result's size, and those after it have x's."""
        first, last = self._near.shape(self._batch, [], self._channels), [self._channels]
        first, last = (first[:1], last) if self._near.windows.channels_last else (first, [])
        outer, inner = [*first, *self._fine[:axis]], [*self._sides[axis + 1 :], *last]
        return tf.reshape(x, [sizes.product(outer), length, sizes.product(inner)])

    def _grouped(self, x: tf.Tensor, members: Size = None) -> tf.Tensor:
        """As [outer, groups, members, inner], where one of the two ends holds the pixels."""
        groups, pixels = self._near.groups, sizes.product(self._fine)
        members = self._channels // groups if members is None else members
        last = self._near.windows.channels_last
        outer, inner = (self._batch * pixels, 1) if last else (self._batch, pixels)
        return tf.reshape(x, [outer, groups, members, inner])

    def _whole(self, y: tf.Tensor, channels: Size) -> tf.Tensor:
        return tf.reshape(y, self._near.shape(self._batch, self._fine, channels))

    def _masked(self, weights: tf.Tensor) -> tf.Tensor:
        """0 for the taps outside the image, where a product with infinity would give NaN."""
        if self._near.inside:
            return weights
        reads = tf.ones([1, 1])
        for axis, sources in zip(self._axes, self._sources, strict=True):
            own = stock.repeated(tf.cast(sources < axis.size, tf.float32), 1, axis.upsample)
            (taps, pixels), (_, length) = sizes.of_tensor(reads), sizes.of_tensor(own)
            both = tf.reshape(reads, [taps, 1, pixels, 1]) * tf.expand_dims(own, 1)
            reads = tf.reshape(both, [taps * axis.taps, pixels * length])
        shape, (taps, pixels) = sizes.of_tensor(weights), sizes.of_tensor(reads)
        if self._near.windows.channels_last:
            reads = tf.expand_dims(tf.transpose(reads), 1)
            weights = tf.reshape(weights, [self._batch, pixels, self._near.groups, taps])
        return tf.reshape(tf.where(reads > 0, weights, tf.zeros([], weights.dtype)), shape)


def _product(
    made: str, inputs: Sequence[tf.Tensor], near: Neighbourhood, like: tf.Tensor | None = None
) -> tf.Tensor:
    """`like` has the shape of the image, for the product that makes one."""
    kinds = geometry.FACTORS[made]
    method = {
        "weights": _Products.correlation,
        "values": _Products.filtered,
        "image": _Products.spread,
    }[made]

    @tf.custom_gradient
    def call(*inputs: tf.Tensor) -> Any:
        def gradients(dy: tf.Tensor) -> list[tf.Tensor]:
            dy = tf.convert_to_tensor(dy)
            return [
                _product(*geometry.factors_of_gradient(made, i, inputs, dy), near, x)
                for i, x in enumerate(inputs)
            ]

        wide, image = (
            arguments.sum_dtype(inputs[0].dtype),
            dict(zip(kinds, inputs, strict=True)).get("image", like),
        )
        # A graph keeps the plain way open, since tf.vectorized_map drops a custom gradient.
        hidden = tf.stop_gradient if tf.executing_eagerly() else tf.identity
        factors = [tf.cast(hidden(value), wide) for value in inputs]
        return tf.cast(method(_Products(near, image), *factors), inputs[0].dtype), gradients

    return call(*inputs)


def correlation(query: tf.Tensor, x: tf.Tensor, near: Neighbourhood) -> tf.Tensor:
    rule = geometry.correlated(near, *(sizes.of_tensor(value, tf.int64) for value in (query, x)))
    with stock.guarded(rule, x), stock.guarded(sizes.Geometry([], {}), query):
        return _product("weights", [query, x], near)


def filtered(x: tf.Tensor, weights: tf.Tensor, near: Neighbourhood) -> tf.Tensor:
    rule = geometry.filtered(near, *(sizes.of_tensor(value, tf.int64) for value in (weights, x)))
    with stock.guarded(rule, x), stock.guarded(sizes.Geometry([], {}), weights):
        return _product("values", [x, weights], near)

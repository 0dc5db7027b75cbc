"""Runs batches a group at a time, which keeps the time of a portable graph linear.

There each addition to a canvas copies it. So the tiles of a group, a fixed share of the canvas, are
cut and added at once, and an inner loop gives them to the model batch by batch.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_imgops._runtime import converters, internals, sizes
from tf_imgops._runtime.sizes import Size
from tf_imgops._tiling.batches import Batches, Filling, State, loop, nestable
from tf_imgops._tiling.shelf import Shelf
from tf_imgops._tiling.step import Batch, Step

# Fewer groups would save copies, but their tiles would take more memory than the copy does.
_GROUPS_PER_CANVAS = 4


def batches_per_group(batches: Batches, images: Size, sides: Sequence[Size], most: Size) -> Size:
    """For a canvas of this size that gets at most so many tiles. 1 means no groups."""
    if tf.executing_eagerly() or internals.tracing_for_xla() or converters.is_converting():
        return 1
    tiles = [axis.tile + 2 * axis.spacing.context for axis in batches.tiles.grid.axes]
    to_cover = sizes.product([sizes.ceil_div(*pair) for pair in zip(sides, tiles, strict=True)])
    per_image, in_all = (n * to_cover // batches.size // _GROUPS_PER_CANVAS for n in (1, images))
    # Such a SavedModel may be on its way to tf2onnx, which cannot convert nested loops.
    if internals.tracing_for_export() and sizes.is_static(per_image) and per_image < 2:
        return 1
    return sizes.maximum(sizes.minimum(in_all, most // batches.size), 1)


class Groups(NamedTuple):
    step: Step
    batches: Batches
    slots: Size  # batches in a group
    results: Sequence[tuple[Sequence[Size], tf.DType]]  # the shape and dtype of a tile's scores
    losses: list[tf.DType]

    def run(
        self,
        cut: Callable[[State, Any], tuple[State, list[tf.Tensor]]],
        add: Callable[[State, Batch, Any], State],
        most: Size,
        state: State,
        begin: Size,
        end: Size,
    ) -> State:
        """Over the positions from `begin` up to `end`."""
        per_batch = self.batches.size
        if self.batches.filling is Filling.SHORT:
            per_batch = sizes.clip(end - begin, 1, per_batch)
        size = self.slots * per_batch

        def one_group(index: Size, state: State) -> State:
            first = self.batches.position(begin, index, size)
            sources, targets = self.batches.corners(first, end, size)
            state, tiles = cut(state, sources)
            count = sizes.minimum(end - first, size)
            group = nestable(lambda given: self._in_batches(given, count, per_batch))
            return add(state, group([*tiles, sources]), targets)

        return loop(one_group, state, *(sizes.ceil_div(n, size) for n in (end - begin, most)))

    def _in_batches(self, given: list[tf.Tensor], count: Size, size: Size) -> Batch:
        """`given` are the inputs' tiles, and their corners. Those after `count` score zeros."""
        short = self.batches.filling is Filling.SHORT
        inputs = [Shelf(self.slots, [size, *sizes.of_tensor(x)[1:]], x.dtype) for x in given]
        outputs = [Shelf(self.slots, [size, *shape], dtype) for shape, dtype in self.results]
        held = [shelf.holding(x) for shelf, x in zip(inputs, given, strict=True)]

        def one_batch(index: Size, done: Batch) -> Batch:
            own = [shelf.get(items, index) for shelf, items in zip(inputs, held, strict=True)]
            *tiles, corners = [x[: count - index * size] for x in own] if short else own
            batch = self.step(tiles, corners)
            scores = [_padded(y, size) if short else y for y in batch.scores]
            places = zip(outputs, done.scores, scores, strict=True)
            lists = [shelf.put(items, index, y) for shelf, items, y in places]
            return Batch(
                lists, batch.added_to(done.losses, sizes.minimum(count - index * size, size))
            )

        start = Batch([shelf.empty() for shelf in outputs], [tf.zeros([], t) for t in self.losses])
        done = loop(one_batch, start, sizes.ceil_div(count, size), self.slots)
        scores = [
            tf.reshape(shelf.stacked(items), sizes.stacked([self.slots * size, *shelf.shape[1:]]))
            for shelf, items in zip(outputs, done.scores, strict=True)
        ]
        tiles = sizes.maximum(count, 1)
        return Batch(scores, [total / tf.cast(tiles, total.dtype) for total in done.losses])


def _padded(scores: tf.Tensor, count: Size) -> tf.Tensor:
    missing = count - sizes.of_tensor(scores)[0]
    return tf.pad(scores, [[0, missing], *[[0, 0]] * (scores.shape.rank - 1)])

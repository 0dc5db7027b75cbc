"""Neighbourhood attention in stock ops, as fast as we can write it."""

from typing import Any

import numpy as np
import tensorflow as tf

import tf_imgops


def _axis(side: int, taps: int, block: int) -> tuple[np.ndarray, np.ndarray]:
    """The keys of each block, and for [block, query, key] the bias's entry, or one past them."""
    queries, reach = np.arange(side).reshape(-1, block, 1), block + taps - 1
    keys = np.clip(queries[:, :1] - taps // 2, 0, side - reach) + np.arange(reach)
    first = np.clip(queries - taps // 2, 0, side - taps)
    near = (keys >= first) & (keys < first + taps)
    return keys[:, 0], np.where(near, keys - queries + taps - 1, 2 * taps - 1)


def blocked_attention(query: Any, key: Any, value: Any, bias: Any, block: int) -> tf.Tensor:
    """Each square of queries takes one matrix product with all the keys that it may need."""
    (_, side, _, channels), heads, taps = query.shape, bias.shape[0], (bias.shape[1] + 1) // 2
    keys, entries = _axis(side, taps, block)
    count, reach, depth = side // block, keys.shape[1], channels // heads

    def blocks(x: tf.Tensor, n: int) -> tf.Tensor:
        x = tf.transpose(
            tf.reshape(x, [-1, count, n, count, n, heads, depth]), [0, 5, 1, 3, 2, 4, 6]
        )
        return tf.reshape(x, [-1, heads, count * count, n * n, depth])

    def around(x: tf.Tensor) -> tf.Tensor:
        for axis in (1, 2):
            x = tf.concat(
                [x[(slice(None),) * axis + (slice(row[0], row[0] + reach),)] for row in keys], axis
            )
        return blocks(x, reach)

    table = tf.pad(tf.cast(bias, query.dtype), [[0, 0], [0, 1], [0, 1]], constant_values=-3e4)
    table = tf.gather(tf.gather(table, entries, axis=2), entries, axis=1)
    table = tf.reshape(
        tf.transpose(table, [0, 1, 4, 2, 5, 3, 6]), [heads, count * count, block**2, reach**2]
    )
    scores = tf.matmul(blocks(query * depth**-0.5, block), around(key), transpose_b=True)
    y = tf.matmul(tf.nn.softmax(scores + table), around(value))
    y = tf.transpose(
        tf.reshape(y, [-1, heads, count, count, block, block, depth]), [0, 2, 4, 3, 5, 1, 6]
    )
    return tf.reshape(y, [-1, side, side, channels])


class BlockedAttention(tf_imgops.NeighborhoodAttention):
    """With our layer's weights, for square images whose side is a multiple of `block`."""

    def __init__(self, *args: Any, block: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._block = block

    def call(self, inputs: Any) -> tf.Tensor:  # type: ignore[override]
        x = self._image(inputs)
        parts = tf.split(x @ self.qkv_kernel + self.qkv_bias, 3, -1)
        y = blocked_attention(parts[0], parts[1], parts[2], self.relative_bias, self._block)
        return y @ self.output_kernel + self.output_bias

"""The model of optical_flow.py. The training benchmark also builds it on stock ops."""

from collections.abc import Callable

import keras
import numpy as np
from keras import layers, ops

import tf_imgops

REACH = 4  # how far it looks for a match, in pixels of half the resolution


def flow_model(
    size: tuple[int | None, int | None] = (None, None),
    correlation: Callable[..., layers.Layer] = tf_imgops.LocalCorrelation,
    weighted_sum: Callable[..., layers.Layer] = tf_imgops.LocalFilter,
    batch_size: int | None = None,
) -> keras.Model:
    """From two RGB frames, joined by channels, to the (y, x) motion of the first's pixels."""
    frames = keras.Input((*size, 6), batch_size)
    features = keras.Sequential(
        [
            layers.Conv2D(16, 4, 2, "same", activation="relu"),
            layers.Conv2D(32, 3, padding="same"),
            layers.UnitNormalization(),
        ]
    )
    first, second = features(frames[..., :3] - 0.5), features(frames[..., 3:] - 0.5)

    # The cost volume says how well each displacement fits. The flow is their weighted mean.
    fits = correlation(2 * REACH + 1)([30 * first, second])
    steps = 2 * (np.indices((2 * REACH + 1,) * 2).reshape(2, -1).T - REACH)
    coarse = ops.matmul(ops.softmax(fits), steps.astype(np.float32))

    # As in RAFT, each fine pixel takes a learned mix of the coarse flow around it.
    trust = layers.Conv2D(4 * 49, 1)(first)
    shares = ops.softmax(ops.depth_to_space(trust, 2))
    return keras.Model(frames, weighted_sum(7, upsample=2)([coarse, shares]))

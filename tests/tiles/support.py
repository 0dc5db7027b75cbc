"""Ways to run map_tiles."""

import numpy as np
import tensorflow as tf

import tf_imgops
from tests.support.running import in_form, over

WAYS = ["eager", "portable eager", "graph", "portable graph"]
each_way = over("way", WAYS)
each_way_and_xla = over("way", [*WAYS, "xla graph"])


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def tiled(way, fn, x, *arguments, channels_known=True, **keywords):
    def call(x):
        return tf_imgops.map_tiles(fn, x, *arguments, **keywords)

    return in_way(way, call, x, channels_known, keywords.get("data_format", "NHWC").endswith("C"))


def in_way(way, call, x, channels_known=True, last=True):
    """A graph knows only the rank of `x` and, unless told otherwise, its channels."""

    def unknown(value):
        shape = [None] * value.ndim
        if channels_known:
            shape[-1 if last else 1] = value.shape[-1 if last else 1]
        return tf.TensorSpec(shape, value.dtype)

    specs = [tf.nest.map_structure(unknown, x)]
    with in_form(way):
        if "eager" in way:
            return call(x)
        return tf.function(call, specs, autograph=False, jit_compile="xla" in way)(x)


class Spy:
    """The identity as a model, which notes each batch that really runs."""

    def __init__(self, hides_shape=False):
        self.batches, self.hides_shape = [], hides_shape

    def __call__(self, tiles):
        y = tf.numpy_function(lambda t: self.batches.append(t.copy()) or t, [tiles], tiles.dtype)
        return tf.ensure_shape(y, [None] * tiles.shape.rank if self.hides_shape else tiles.shape)

    @property
    def sizes(self):
        return [len(batch) for batch in self.batches]

"""Times a training step of four models, on our layers and on stock ops, with the same weights."""

import functools
import runpy
import sys
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import tf_imgops
from benchmarks import attention_peers, local_peers, local_rows, timing

BATCH = 8


def style_network(ours: bool) -> keras.Model:
    """A small image-to-image network after Johnson et al. (2016), with resize and convolve."""

    def convolve(x: keras.KerasTensor, filters: int, stride: int = 1) -> keras.KerasTensor:
        if ours:
            x = tf_imgops.PadV3([1] * 4, "reflect", data_format="NHWC")(x)
        else:
            x = keras.ops.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "reflect")
        return layers.Conv2D(filters, 3, stride, activation="relu")(x)

    image = keras.Input((128, 128, 3))
    x = convolve(convolve(convolve(image, 16), 32, 2), 64, 2)
    for _ in range(3):
        x = x + convolve(convolve(x, 64), 64)
    for filters in (32, 16):
        double = (
            tf_imgops.ResizeNearest(scale=2, align_corners=False, data_format="NHWC")
            if ours
            else layers.UpSampling2D()
        )
        x = convolve(double(x), filters)
    return keras.Model(image, convolve(x, 3))


def patch_denoiser(ours: bool) -> keras.Model:
    """A perceptron on overlapping patches, whose outputs are averaged (Burger et al., 2012)."""
    window = {"sizes": [1, 8, 8, 1], "strides": [1, 4, 4, 1], "rates": [1] * 4, "padding": "VALID"}

    def overlap_add(patches: tf.Tensor) -> tf.Tensor:
        """Each patch is 2x2 blocks of 4x4 pixels, so four shifted sums do."""
        blocks = tf.reshape(patches, [-1, 31, 31, 2, 4, 2, 4, 3])
        shifts = [(i, j, [[0, 0], [i, 1 - i], [j, 1 - j], [0, 0]]) for i in (0, 1) for j in (0, 1)]
        parts = [
            tf.pad(tf.reshape(blocks[:, :, :, i, :, j], [-1, 31, 31, 48]), pads)
            for i, j, pads in shifts
        ]
        return tf.nn.depth_to_space(tf.add_n(parts), 4)

    image = keras.Input((128, 128, 3))
    unfold = (
        tf_imgops.Im2Col(8, 4, data_format="NHWC")
        if ours
        else layers.Lambda(lambda x: tf.image.extract_patches(x, **window))
    )
    x = layers.Reshape((31 * 31, 192))(unfold(image))
    x = layers.Dense(192)(layers.Dense(256, "gelu")(x))
    if ours:
        return keras.Model(
            image, tf_imgops.Fold(128, 8, stride=4, reduction="mean", data_format="NHWC")(x)
        )
    cover = overlap_add(tf.ones([1, 31 * 31, 192]))
    return keras.Model(image, layers.Lambda(lambda x: overlap_add(x) / cover)(x))


def shifted_slices(correlates: bool, kernel: int, **options: Any) -> layers.Layer:
    """In place of LocalCorrelation or LocalFilter."""

    def call(inputs: list[tf.Tensor]) -> tf.Tensor:
        x, other = inputs[::-1] if correlates else inputs
        row = local_rows.Call("", correlates, BATCH, x.shape[1:3], x.shape[3], kernel, **options)
        return local_peers.in_tensorflow(row)(x, other)

    return layers.Lambda(call)


def local_layers(ours: bool) -> Sequence[Callable[..., layers.Layer]]:
    stock = [functools.partial(shifted_slices, correlates) for correlates in (True, False)]
    return [tf_imgops.LocalCorrelation, tf_imgops.LocalFilter] if ours else stock


def optical_flow(ours: bool) -> keras.Model:
    build = runpy.run_path("examples/flow_model.py")["flow_model"]
    return build((128, 128), *local_layers(ours), batch_size=BATCH)


def attention_block(ours: bool, block: int = 4) -> keras.Model:
    """The first block of NAT (Hassani et al., 2023)."""
    stock = functools.partial(attention_peers.BlockedAttention, block=block)
    tokens = keras.Input((56, 56, 64), BATCH)
    attend = (tf_imgops.NeighborhoodAttention if ours else stock)(2, 7)
    x = tokens + attend(layers.LayerNormalization()(tokens))
    hidden = layers.Dense(128, "relu")(layers.LayerNormalization()(x))
    return keras.Model(tokens, x + layers.Dense(64)(hidden))


def ways(build: Callable[..., keras.Model]) -> dict[str, Callable[[], keras.Model]]:
    """Ours first."""
    stock = (
        {f"blocks of {n}": (False, n) for n in (4, 8)}
        if build is attention_block
        else {"stock": (False,)}
    )
    return {
        name: functools.partial(build, *given)
        for name, given in ({"ours": (True,)} | stock).items()
    }


def compare(build: Callable[..., keras.Model]) -> None:
    first, rng = build(True), np.random.default_rng(0)
    x, y = (
        tf.constant(rng.random((BATCH, *s[1:]), np.float32))
        for s in (first.input_shape, first.output_shape)
    )
    weights, steps = first.get_weights(), {}
    for name, make in ways(build).items():
        for jit in (False, True):
            model = make()
            model.set_weights(weights)
            model.compile(keras.optimizers.Adam(1e-4), "mse", jit_compile=jit)
            steps[f"{name} {jit}"] = functools.partial(model.train_on_batch, x, y)
    losses = [[step() for _ in range(2)] for step in steps.values()]
    np.testing.assert_allclose(losses, [losses[0]] * len(steps), rtol=2e-3)
    times = list(timing.compare(dict(steps), seconds=2).values())
    cells = [*times[:2], min(times[2::2]), min(times[3::2])]
    print(f"| {build.__name__} | {' | '.join(f'{time * 1e3:.1f}' for time in cells)} |")


if __name__ == "__main__":
    print(f"{timing.machine()}; ms per step, on a batch of {BATCH}\n")
    print("| model | ours | ours under XLA | stock | stock under XLA |\n|---|--:|--:|--:|--:|")
    for build in (style_network, patch_denoiser, optical_flow, attention_block):
        if build.__name__ in sys.argv or len(sys.argv) == 1:
            compare(build)

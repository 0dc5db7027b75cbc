"""Our plainest calls, under XLA as Keras runs them, and TensorFlow's contenders."""

import functools
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_imgops
from benchmarks import local_peers, local_rows, sample_rows, training, unets
from benchmarks.gpu.turns import Runs

wait, release = tf.test.experimental.sync_devices, keras.backend.clear_session


def _compiled(function: Callable[..., Any], inputs: list[tf.Tensor]) -> Callable[[], Any]:
    traced = tf.function(lambda *x: function(*x), jit_compile=True, autograph=False)
    return functools.partial(traced.get_concrete_function(*inputs), *inputs)


def _both_passes(name: str, form: Callable[..., Any], inputs: list[Any], dy: Any) -> Runs:
    def step(dy: tf.Tensor, *inputs: tf.Tensor) -> Any:
        y = form(*inputs)
        return [y, *tf.gradients(y, inputs, dy)]

    return {
        f"forward {name}": _compiled(form, inputs),
        f"training {name}": _compiled(step, [dy, *inputs]),
    }


def local(call: local_rows.Call) -> Runs:
    def ours(x: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
        if call.correlates:
            return tf_imgops.local_correlation(other, x, **call.keywords())
        return tf_imgops.local_filter(x, other, **call.keywords())

    *inputs, dy = (
        tf.random.uniform(s, dtype=call.dtype) for s in (call.image, call.other, call.result)
    )
    return _both_passes("ours", ours, inputs, dy) | _both_passes(
        "XLA", local_peers.in_tensorflow(call), inputs, dy
    )


def attention(batch: int, side: int, heads: int, depth: int, taps: int, biased: bool) -> Runs:
    def ours(query: Any, key: Any, value: Any, bias: Any = None) -> tf.Tensor:
        return tf_imgops.neighborhood_attention(query, key, value, taps, heads=heads, bias=bias)

    *inputs, dy = (
        tf.random.uniform((batch, side, side, heads * depth), dtype="bfloat16") for _ in range(4)
    )
    return _both_passes(
        "ours", ours, inputs + [tf.random.uniform((heads, 2 * taps - 1, 2 * taps - 1))] * biased, dy
    )


def sampling(call: sample_rows.Call) -> Runs:
    *inputs, dy = map(tf.constant, call.inputs())
    return _both_passes("ours", sample_rows.ours, inputs, dy)


def model(name: str, policy: str, way: str) -> Runs:
    """The gradients of a batch of 64."""
    keras.config.set_dtype_policy(policy)
    training.BATCH = 64
    net = training.ways(getattr(training, name))[way]()

    def step(x: tf.Tensor) -> Any:
        loss = tf.reduce_mean(tf.cast(net(x, training=True), tf.float32) ** 2)
        return list(
            map(
                tf.convert_to_tensor, tf.gradients(loss, [v.value for v in net.trainable_variables])
            )
        )

    return {f"training {way}": _compiled(step, [tf.random.uniform((64, *net.input_shape[1:]))])}


def tiles(batch: int) -> Runs:
    image = np.random.default_rng(0).random((1, 4096, 4096, 3), np.float32)
    run = functools.partial(tf_imgops.map_tiles, unets.in_keras(), tile_size=256, batch_size=batch)
    x, started = tf.identity(image), time.perf_counter()
    run(x).numpy()
    print(f"A first tiled call, batch {batch}, takes {time.perf_counter() - started:.1f} s")
    return {
        "scores ours": lambda: run(x),
        "labels ours": lambda: run(image, finish="argmax").numpy(),
    }

"""jit_compile: what is traced and compiled, how often, and that nothing else changes."""

import collections
import gc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import execute

import tf_imgops
from tests.support.running import over
from tests.tiles.support import noise
from tf_imgops._runtime import gpu

CALLS = []


class Noted(keras.layers.Conv2D):
    def call(self, x):
        note(x)
        return super().call(x)


def note(x):
    globals()["CALLS"].append(tf.executing_eagerly())


@pytest.fixture
def model():
    model = keras.Sequential([keras.Input((None, None, 2)), Noted(3, 3, padding="same")])
    CALLS.clear()
    return model


@pytest.fixture
def programs(monkeypatch):
    """With a GPU's choices, on whatever is here. Counts the programs that the host starts."""
    in_use, started, run = gpu.in_use, collections.Counter(), execute.execute
    monkeypatch.setattr(
        "tf_imgops._tiling.compiling.gpu", type("Gpu", (), {"in_use": lambda: in_use() or "GPU:0"})
    )
    monkeypatch.setattr(
        execute, "execute", lambda op, *a, **k: started.update([str(op)]) or run(op, *a, **k)
    )
    return started


@over("jit", ["auto", True])
def test_a_model_is_traced_once_for_all_sizes_and_sees_new_weights(model, jit):
    for side in (40, 57, 33):
        model.set_weights([noise(*w.shape) * side for w in model.weights])
        x = noise(1, side, 40, 2)
        expected = tf_imgops.map_tiles(model, x, 16, jit_compile=False)
        assert all(CALLS)
        CALLS.clear()
        np.testing.assert_allclose(
            tf_imgops.map_tiles(model, x, 16, jit_compile=jit), expected, atol=1e-3
        )
        assert not any(CALLS)
        assert bool(CALLS) == (side == 40)
        CALLS.clear()


def test_a_lazy_call_runs_the_trace_too(model):
    pytest.importorskip("dask")
    lazy = tf_imgops.lazy_map_tiles(model, noise(40, 40, 2), 16, chunks=20)
    CALLS.clear()
    lazy.compute()
    assert not CALLS


def test_a_changed_model_is_traced_again():
    factor, x = 2, np.ones((1, 8, 8, 1), "f")
    model = keras.Sequential([keras.layers.Lambda(lambda t: t * factor), keras.layers.Rescaling(1)])
    seen = [tf_imgops.map_tiles(model, x, 4)]
    factor = 3
    seen.append(tf_imgops.map_tiles(model, x, 4))
    model.layers[1].scale = 5
    seen.append(tf_imgops.map_tiles(model, x, 4))
    model.add(keras.layers.Rescaling(2))
    seen.append(tf_imgops.map_tiles(model, x, 4))
    np.testing.assert_allclose([np.mean(y) for y in seen], [2, 3, 15, 30], 1e-6)


def test_the_trace_does_not_keep_its_model_alive():
    model = keras.Sequential([keras.layers.Dense(2)])
    tf_imgops.map_tiles(model, noise(1, 8, 8, 2), 4, jit_compile=True)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


class ThroughNumpy(keras.layers.Layer):
    def call(self, x):
        return tf.constant(np.sin(x.numpy()))


class Refused(keras.layers.Layer):
    def call(self, x):
        return tf.ensure_shape(tf.numpy_function(np.sin, [x], x.dtype), x.shape)


class OfUnknownRank(keras.layers.Layer):
    def call(self, x):
        return tf.numpy_function(np.sin, [x], x.dtype)


@over("layer", [ThroughNumpy, Refused, OfUnknownRank])
def test_a_model_that_cannot_be_traced_or_compiled_still_runs(programs, layer):
    x = noise(1, 190, 190, 1)
    np.testing.assert_allclose(tf_imgops.map_tiles(layer(), x, 4, 0), np.sin(x), atol=1e-6)
    with pytest.raises((AttributeError, ValueError, tf.errors.InvalidArgumentError)):
        tf_imgops.map_tiles(layer(), x, 4, 0, jit_compile=True)


@over("finish", [None, "argmax"])
def test_on_a_gpu_a_large_job_is_a_few_programs_and_no_copy_to_the_host(
    model, programs, finish, monkeypatch
):
    def run(side, **options):
        programs.clear()
        return tf_imgops.map_tiles(model, noise(1, side, 520, 2), 8, 0, finish=finish, **options)

    expected = run(400, jit_compile=False)
    CALLS.clear()
    run(16)
    assert len(CALLS) == 1, "a small job is only traced"
    found = run(400)
    assert np.mean(np.isclose(found, expected, atol=1e-5)) > 0.999
    CALLS.clear()
    copies, to_host = [], type(found)._numpy_internal
    monkeypatch.setattr(
        type(found),
        "_numpy_internal",
        lambda y: copies.append(y.shape.num_elements()) or to_host(y),
    )
    run(480)
    assert not CALLS, "another size compiles nothing"
    # 3,900 tiles make 975 batches.
    assert 16 <= sum(n for name, n in programs.items() if "__inference" in name) <= 20
    assert max(copies, default=0) < 10


def test_no_batch_runs_only_to_be_undone():
    """The tiles move, since the model shrinks."""
    norm, x = keras.layers.BatchNormalization(momentum=0.5), np.ones((1, 20, 8, 1), "f")
    for jit in ("auto", False):
        layer = tf_imgops.MapTiles(
            keras.Sequential([norm, keras.layers.MaxPool2D(4)]), 8, jit_compile=jit
        )
        layer(x)
        norm.moving_mean.assign([0])
        layer(x, training=True)
        assert float(norm.moving_mean[0]) == 0.5  # four tiles are one batch

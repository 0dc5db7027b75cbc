"""A repeated eager call skips its checks, and must give what a first call would."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import cases, reference
from tests.support.running import each_sample, function_of
from tests.support.table import PIXELS
from tf_imgops._runtime import arguments, replay

X = np.arange(24, dtype="float32").reshape(1, 2, 3, 4)


@pytest.fixture(autouse=True)
def forget():
    replay._known.clear()


@pytest.fixture
def parsed(monkeypatch):
    """Grows with each call that reads its arguments."""
    calls, op_name = [], arguments.op_name
    monkeypatch.setattr(arguments, "op_name", lambda name: calls.append(name) or op_name(name))
    return calls


@pytest.mark.parametrize(
    "call",
    [
        lambda x: tf_imgops.pad_v3(x, [1, 2, 0, 1], mode="edge"),
        lambda x: tf_imgops.resize_nearest(x, (5, 6)),
        lambda x: tf_imgops.im2col(x, 2),
        lambda x: tf_imgops.fold(x, (1, 6), (1, 3)),
        lambda x: tf_imgops.extract_glimpse(x, (2, 2), tf.ones([1, 2]), **PIXELS),
        lambda x: tf_imgops.extract_crops(x, (2, 2), tf.ones([1, 2], "int64")),
    ],
)
def test_only_the_first_call_reads_its_arguments(call, parsed):
    call(tf.constant(X))
    count = len(parsed)
    call(tf.constant(-X))
    assert len(parsed) == count > 0


@each_sample
def test_later_calls_have_their_own_values_and_gradients(case):
    gradients = []
    for seed in range(3):
        x = tf.constant(cases.small_values(case.shape, "float32", seed))
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function_of(case)(x)
        expected = reference.forward(case.op, x.numpy(), case.arguments)
        np.testing.assert_allclose(y, expected, atol=1e-5)
        gradients.append(tape.gradient(y, x))
    np.testing.assert_array_equal(gradients[0], gradients[2])


def test_values_that_python_calls_equal_are_told_apart():
    x = tf.constant(X)
    tf_imgops.im2col(x, 1)
    with pytest.raises((TypeError, ValueError)):
        tf_imgops.im2col(x, True)
    zeros = [tf_imgops.pad_v3(x, [1, 0], constant_value=zero) for zero in (0.0, -0.0)]
    assert [np.signbit(y[0, 0, 0, 0]) for y in zeros] == [False, True]


def test_another_shape_or_dtype_is_another_call():
    for x in (X, X[..., :3], X.astype("int16")):
        y = tf_imgops.pad_v3(tf.constant(x), [1, 0], constant_value=7)
        np.testing.assert_array_equal(y, np.insert(x, 0, 7, axis=-1), strict=True)


def test_a_tensor_that_holds_sizes_is_read_each_time():
    x = tf.constant(X)
    for n in (1, 2, 3):
        assert tf_imgops.pad_v3(x, tf.constant([n, 0])).shape[-1] == 4 + n
        assert tf_imgops.resize_nearest(x, tf.constant([n, n])).shape[-1] == n
        assert tf_imgops.pad_v3(x, [1, 0], constant_value=tf.constant(n / 2))[0, 0, 0, 0] == n / 2


def test_a_list_that_changed_is_read_again():
    x, paddings = tf.constant(X), [1, 0]
    tf_imgops.pad_v3(x, paddings)
    paddings[1] = 2
    assert tf_imgops.pad_v3(x, paddings).shape[-1] == 7


def test_unseeded_noise_stays_fresh():
    x, outside = tf.constant(X), tf.constant([[9.0, 9.0]])
    draws = {tf_imgops.extract_glimpse(x, (2, 2), outside).numpy().tobytes() for _ in range(3)}
    assert len(draws) == 3


def test_the_keras_setting_is_read_each_time():
    x, shapes = tf.constant(X), []
    for setting in ("channels_first", "channels_last"):
        keras.config.set_image_data_format(setting)
        shapes.append(tf_imgops.resize_nearest(x, (5, 5), data_format=None).shape)
    assert shapes == [(1, 2, 5, 5), (1, 5, 5, 4)]


def test_a_portable_block_and_a_trace_are_not_skipped(parsed):
    x = tf.constant(X)
    tf_imgops.im2col(x, 2)
    with tf_imgops.portable():
        tf_imgops.im2col(x, 2)
    tf.function(lambda: tf_imgops.im2col(x, 2), autograph=False)()
    assert len(parsed) == 3


def test_ever_new_calls_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(replay, "_MAX_CALLS", 4)
    x = tf.constant(X)
    for width in range(10):
        tf_imgops.pad_v3(x, [width, 1])
    assert 0 < len(replay._known) <= 4

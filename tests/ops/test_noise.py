"""What a glimpse sees outside the image, and when that repeats."""

import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.running import each_form, in_form, over

pytestmark = pytest.mark.usefixtures("device")


def outside(noise="uniform", dtype="float32", **options):
    x = tf.zeros([2, 4, 4, 2], dtype)
    return tf_imgops.extract_glimpse(
        x, (64, 64), [[50, 50]] * 2, True, True, False, noise, **options
    )


@each_form
@over("dtype", ["float16", "bfloat16", "float32", "float64", "complex64"])
def test_distributions(form, dtype):
    with in_form(form):
        uniform, gaussian = (
            outside(noise, dtype, seed=1).numpy().astype(complex).real
            for noise in ("uniform", "gaussian")
        )
    assert -1 <= uniform.min() < -0.98 < 0.98 < uniform.max() < 1
    assert abs(uniform.mean()) < 0.03
    assert abs(gaussian.mean()) < 0.04
    assert abs(gaussian.std() - 1) < 0.04


@each_form
@over("wrap", [lambda f: f, tf.function, tf.function(jit_compile=True)])
def test_a_seed_repeats_and_none_does_not(form, wrap):
    with in_form(form):
        seeded, fresh = wrap(lambda seed: outside(seed=seed)), wrap(lambda: outside())
        for seed, other in [(7, 8), (2**40, 2**41), (tf.constant([1, 2]), tf.constant([1, 3]))]:
            assert np.array_equal(seeded(seed), seeded(seed))
            assert not np.array_equal(seeded(seed), seeded(other))
        assert not np.array_equal(fresh(), fresh())


@each_form
@over("wrap", [lambda f: f, tf.function])
def test_set_seed_repeats_the_sequence(form, wrap):
    def sequence():
        tf.random.set_seed(5)
        draw = wrap(lambda: outside())
        return [draw().numpy().tobytes() for _ in range(2)]

    try:
        with in_form(form):
            first, second = sequence(), sequence()
    finally:
        tf.random.set_seed(None)
    assert first == second
    assert first[0] != first[1]


def test_fresh_noise_is_refused_where_it_would_be_drawn_twice():
    x = tf.ones([1, 2, 2, 1])

    def gradient(glimpse):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.recompute_grad(lambda x: glimpse(x) * x[0, 0, 0, 0])(x)
        return y, tape.gradient(y, x)

    y, dx = gradient(lambda x: tf_imgops.extract_glimpse(x, (3, 3), [[9, 9]], seed=1))
    np.testing.assert_allclose(dx[0, 0, 0, 0], np.sum(y), 1e-5)
    layer = tf_imgops.Glimpse((3, 3), seed=1)
    for glimpse in (
        lambda x: tf_imgops.extract_glimpse(x, (3, 3), [[9, 9]]),
        lambda x: layer([x, [[9.0, 9.0]]]),
    ):
        with pytest.raises(ValueError, match="`seed`"):
            gradient(glimpse)


@over("jit", [False, True])
def test_a_layers_seed_starts_a_sequence(jit):
    def sequence():
        layer = tf_imgops.Glimpse((8, 8), seed=3)
        draw = tf.function(
            lambda: layer([tf.zeros([1, 2, 2, 1]), tf.ones([1, 2])]), jit_compile=jit
        )
        return [draw().numpy().tobytes() for _ in range(2)]

    first = sequence()
    assert first == sequence()
    assert first[0] != first[1]

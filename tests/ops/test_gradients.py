"""Gradients to second order, in both modes, and under TensorFlow's function transforms."""

import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import reference
from tests.support.running import (
    SAMPLES,
    each_form,
    each_sample,
    function_of,
    in_form,
    over,
    some_samples,
)
from tests.support.table import OFFSETS, PIXELS, ZERO_NOISE

pytestmark = pytest.mark.usefixtures("device")


def normal(shape, dtype="float64", seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), dtype)


def gradient_of(function):
    """The gradients of a scalar that depends on every output in a non-linear way."""

    def gradients(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = tf.nest.flatten(function(*inputs))
            loss = sum(tf.reduce_sum(tf.sin(tf.cast(y, tf.float64) / 4 + 1)) for y in outputs)
        return [loss, *tape.gradient(loss, inputs)]

    return gradients


def assert_matches_differences(function, inputs, orders=2, step=1e-6, tolerance=1e-6):
    """Compares slopes along random directions with central differences."""
    for order in range(orders):
        gradients = gradient_of(function)
        _, *found = gradients(*inputs)
        for i, x in enumerate(inputs):
            direction = tf.sign(normal(x.shape, x.dtype, seed=order + 1))
            ahead, behind = (
                gradients(*inputs[:i], x + sign * step * direction, *inputs[i + 1 :])[0]
                for sign in (1, -1)
            )
            slope = tf.reduce_sum(found[i] * direction)
            np.testing.assert_allclose(slope, (ahead - behind) / (2 * step), tolerance, tolerance)
        function = lambda *inputs, gradients=gradients: gradients(*inputs)[1:]  # noqa: E731


@each_form
@each_sample
def test_to_third_order(form, case):
    # Offsets are float32, and have a test of their own.
    others = {name: np.float64(v) for name, v in case.differentiable.items() if name != "offsets"}

    def function(first, *values):
        return function_of(case)(first, **dict(zip(others, values, strict=True)))

    inputs = [normal(case.shape), *map(tf.constant, others.values())]
    with in_form(form):
        assert_matches_differences(function, inputs, orders=3)


@each_form
@over("reduction", ["sum", "mean"])
@over("data_format", ["NCHW", "NHWC"])
def test_fold_weights(form, reduction, data_format):
    def fold(x, weights):
        options = {"reduction": reduction, "weights": weights, "data_format": data_format}
        return tf_imgops.fold(x, (4, 4), 2, padding=1, dilation=(1, 2), stride=(1, 2), **options)

    shape = (2, 8, 10) if data_format == "NCHW" else (2, 10, 8)
    with in_form(form):
        assert_matches_differences(fold, [normal(shape), tf.exp(normal((2, 2)))])


@each_form
@pytest.mark.parametrize(("shape", "listed"), [((), False), ((1,), False), ((), True)])
def test_pad_constant(form, shape, listed):
    def pad(x, constant):
        constant = [constant] if listed else constant
        return tf_imgops.pad_v3(x, [1, -1, 2, 1], constant, ["constant", "edge"], strict=False)

    with in_form(form):
        assert_matches_differences(pad, [normal((2, 3, 4)), normal(shape)])


@each_form
def test_crop_constant(form):
    def crop(x, constant):
        return tf_imgops.extract_crops(x, 3, [[-1, 2], [1, 1]], constant_value=constant)

    with in_form(form):
        assert_matches_differences(crop, [normal((3, 4, 2)), normal(())])


@each_form
@over("noise", [ZERO_NOISE, {"seed": 3}])
def test_glimpse_offsets_to_second_order(form, noise):
    def glimpse(x, offsets):
        return tf_imgops.extract_glimpse(x, (3, 4), offsets, interpolation="bilinear", **noise)

    # The offsets are float32, which limits the step.
    with in_form(form):
        inputs = [normal((2, 5, 6, 2)), tf.constant(OFFSETS)]
        assert_matches_differences(glimpse, inputs, step=2.0**-10, tolerance=5e-3)


@each_form
@over("jit", [False, True])
def test_at_whole_pixels_the_offsets_gradient_is_the_right_hand_one(form, jit):
    x = np.float32([[0, 1, 5], [2, 7, np.inf], [3, 4, 6]]).reshape(1, 3, 3, 1)

    def gradient(offsets):
        with tf.GradientTape() as tape:
            tape.watch(offsets)
            y = tf_imgops.extract_glimpse(x, (1, 1), offsets, interpolation="bilinear", **PIXELS)
        return tf.reshape(y, [-1]), tape.gradient(y, offsets)

    with in_form(form):
        y, found = tf.function(gradient, jit_compile=jit)(tf.constant([[[0.5, 0.5], [1.5, 1.5]]]))
    assert (y.numpy().tolist(), found.numpy().tolist()) == ([0, 7], [[[2, 1], [-3, np.inf]]])


def test_a_sparse_gradient_of_the_offsets_gradient():
    def second_order(pick):
        x, offsets = normal((2, 5, 6, 2)), tf.constant(OFFSETS)
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(offsets)
                y = tf_imgops.extract_glimpse(x, (2, 2), offsets, interpolation="bilinear", seed=0)
            picked = pick(inner.gradient(y, offsets))
        return outer.gradient(picked, x)

    np.testing.assert_array_equal(
        second_order(lambda g: tf.gather(g, [0])), second_order(lambda g: g[:1])
    )


@each_form
def test_offsets_without_a_gradient(form):
    offsets = tf.constant([[np.nan, 0.1], [np.inf, -np.inf]], tf.float32)
    with in_form(form), tf.GradientTape(persistent=True) as tape:
        tape.watch(offsets)
        nearest, bilinear = (
            tf_imgops.extract_glimpse(normal((2, 4, 4, 1)), (2, 2), offsets, interpolation=how)
            for how in ("nearest", "bilinear")
        )
    assert tape.gradient(nearest, offsets) is None
    assert not tape.gradient(bilinear, offsets).numpy()[~np.isfinite(offsets)].any()


def linear_part(case, x):
    return reference.forward(case.op, np.asarray(x), case.arguments) - reference.forward(
        case.op, np.zeros(case.shape), case.arguments
    )


@each_form
@over("dtype", ["float16", "float64"])
def test_forward_mode(form, dtype):
    # One test for all ranks, as TensorFlow then retraces its helper with unknown shapes.
    for case in SAMPLES:
        x, tangent = normal(case.shape, dtype), normal(case.shape, dtype, seed=1)
        with in_form(form), tf.autodiff.ForwardAccumulator(x, tangent) as accumulator:
            y = function_of(case)(x)
        tolerance = 1e-2 if dtype == "float16" else 1e-7
        np.testing.assert_allclose(accumulator.jvp(y), linear_part(case, tangent), atol=tolerance)


@each_form
@each_sample
def test_jacobian(form, case):
    x, direction = normal(case.shape), normal(case.shape, seed=1)
    with in_form(form), tf.GradientTape() as tape:
        tape.watch(x)
        y = function_of(case)(x)
    found = np.tensordot(tape.jacobian(y, x), direction, len(case.shape))
    np.testing.assert_allclose(found, linear_part(case, direction), atol=1e-7)


def in_while_loop(function, stack):
    return tf.function(lambda stack: tf.map_fn(function, stack))(stack)


def in_dataset(function, stack):
    return tf.stack(list(tf.data.Dataset.from_tensor_slices(stack).map(function, tf.data.AUTOTUNE)))


@each_form
@some_samples
@over("transform", [tf.vectorized_map, in_while_loop, in_dataset])
def test_mapped_over_a_stack(form, case, transform):
    stack = normal((3, *case.shape))
    with in_form(form), tf.GradientTape() as tape:
        tape.watch(stack)
        found = transform(function_of(case), stack)
    expected = [reference.forward(case.op, x, case.arguments) for x in stack.numpy()]
    np.testing.assert_allclose(found, expected, atol=1e-7)
    if transform is not in_dataset:
        expected = [reference.gradient(case.op, case.shape, dy, case.arguments) for dy in expected]
        np.testing.assert_allclose(tape.gradient(found, stack, found), expected, atol=1e-6)


@each_form
@some_samples
def test_recompute_grad(form, case):
    x, plain = normal(case.shape), function_of(case)
    with in_form(form):
        found = tf.function(gradient_of(tf.recompute_grad(lambda x: plain(x))), autograph=False)(x)
        np.testing.assert_allclose(found[1], gradient_of(plain)(x)[1])

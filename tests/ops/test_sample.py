"""sample, warp and grid_sample, against PyTorch and against a padded image."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import cases
from tests.support.running import each_form, in_form, over

pytestmark = pytest.mark.usefixtures("device")
NUMPY_MODES = {
    "constant": "constant",
    "edge": "edge",
    "reflect": "reflect",
    "symmetric": "symmetric",
    "circular": "wrap",
}
each_way = over("way", ["native", "portable", "unknown sizes", "xla native", "xla portable"])
each_interpolation = over("interpolation", ["nearest", "bilinear", "bicubic"])


def with_gradients(way, function, inputs, dy):
    def run(*inputs):
        with in_form("portable" if "portable" in way else "native"), tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        return [y, *map(tf.convert_to_tensor, tape.gradient(y, inputs, tf.constant(dy), "zero"))]

    inputs = list(map(tf.constant, inputs))
    specs = [
        tf.TensorSpec([None] * x.ndim if way == "unknown sizes" else x.shape, x.dtype)
        for x in inputs
    ]
    return (
        tf.function(run, specs, autograph=False, jit_compile="xla" in way) if " " in way else run
    )(*inputs)


def assert_all_close(found, expected, tolerance):
    for index, (own, wanted) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_allclose(own, wanted, tolerance, tolerance, err_msg=f"result {index}")


@each_way
@over("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "rank"), [*itertools.product(["nearest", "bilinear"], [2, 3]), ("bicubic", 2)]
)
def test_pytorchs_values_and_gradients(way, padding, mode, rank):
    torch, rng = (
        pytest.importorskip("torch"),
        np.random.default_rng(list(f"{way}{padding}{mode}{rank}".encode())),
    )
    for draw in range(2 if " " in way else 12):
        aligned, last, dtype = draw % 2 == 0, rng.random() < 0.5, rng.choice(["float32", "float64"])
        images, channels = rng.integers(1, 4), rng.choice([1, 2, 3, 4, 7, 16, 37])
        x, dy = (
            rng.normal(size=(images, channels, *rng.integers(1, 8, rank))).astype(dtype)
            for _ in range(2)
        )
        grid = rng.normal(scale=1.3, size=(images, *dy.shape[2:], rank)).astype(dtype)
        leaves = [torch.tensor(t, requires_grad=True) for t in (x, grid)]
        y = torch.nn.functional.grid_sample(*leaves, mode, padding, aligned)

        def ours(x, grid, last=last, aligned=aligned):
            x = keras.ops.moveaxis(x, 1, -1) if last else x
            y = tf_imgops.grid_sample(
                x, grid, mode, padding, aligned, data_format="NHWC" if last else "NCHW"
            )
            return keras.ops.moveaxis(y, -1, 1) if last else y

        expected = [y.detach(), *torch.autograd.grad(y, leaves, torch.tensor(dy))]
        assert_all_close(
            with_gradients(way, ours, [x, grid], dy), expected, 3e-4 if dtype == "float32" else 1e-9
        )


@each_form
@each_interpolation
@over("rank", [1, 2, 3])
def test_the_outside_is_that_of_a_padded_image(form, interpolation, rank):
    rng = np.random.default_rng(rank)
    for first in NUMPY_MODES:
        modes = [first, *map(str, rng.choice(list(NUMPY_MODES), rank - 1))]
        padded = x = rng.normal(size=(2, *rng.integers(1, 5, rank), 3))
        for axis, mode in sorted(enumerate(modes, 1), key=lambda pair: pair[1] == "constant"):
            widths = [(14, 14) if own == axis else (0, 0) for own in range(x.ndim)]
            padded = np.pad(
                padded,
                widths,
                NUMPY_MODES[mode],
                **{"constant_values": 7} if mode == "constant" else {},
            )
        points, how = (
            rng.uniform(-11, 12, (2, 50, rank)),
            {"interpolation": interpolation, "data_format": "NWC"},
        )
        with in_form(form):
            found = tf_imgops.sample(
                x, points, pad_mode=modes, constant_value=7 if "constant" in modes else None, **how
            )
            np.testing.assert_allclose(
                found, tf_imgops.sample(padded, points + 14, **how), atol=1e-9
            )


@each_way
@each_interpolation
def test_a_weighted_sum_and_all_its_gradients(way, interpolation):
    rng = np.random.default_rng(0)
    x, points, weights, dy = (
        rng.normal(size=s) for s in [(2, 4, 5, 6), (2, 7, 3, 4, 2), (2, 7, 3, 4), (2, 7, 6)]
    )
    inputs = [x, 2 * points + 2, weights, np.float64(0.5)]

    def summed(x, points, weights, fill):
        return tf_imgops.sample(
            x, points, weights=weights, constant_value=fill, interpolation=interpolation
        )

    def by_groups(x, points, weights, fill):
        each = zip(
            tf.split(x, 3, -1), tf.unstack(points, axis=2), tf.unstack(weights, axis=2), strict=True
        )
        how = {"constant_value": fill, "interpolation": interpolation}
        return tf.concat(
            [tf.einsum("nqpc,nqp->nqc", tf_imgops.sample(a, b, **how), c) for a, b, c in each], -1
        )

    expected = with_gradients("portable", by_groups, inputs, dy)
    assert np.abs(expected[-1]) > 0.01
    assert_all_close(with_gradients(way, summed, inputs, dy), expected, 1e-9)


@each_form
@over("interpolation", ["bilinear", "bicubic"])
def test_gradients_of_the_second_order_by_differences(form, interpolation):
    rng = np.random.default_rng(1)
    inputs = [
        tf.constant(rng.uniform(0.1, 1.9, s))
        for s in [(1, 2, 3, 2), (1, 2, 1, 2, 2), (1, 2, 1, 2), ()]
    ]

    def first(*inputs):
        with in_form(form), tf.GradientTape() as tape:
            tape.watch(inputs)
            y = (
                tf_imgops.sample(
                    *inputs[:2],
                    weights=inputs[2],
                    constant_value=inputs[3],
                    interpolation=interpolation,
                )
                ** 2
            )
        return tf.concat([tf.reshape(g, [-1]) for g in tape.gradient(y, inputs)], 0)

    assert_all_close(*tf.test.compute_gradient(first, inputs, 1e-6), 1e-5)


@each_form
@each_interpolation
@over("mode", list(NUMPY_MODES))
def test_wild_points(form, interpolation, mode):
    x, points = (
        np.ones((1, 3, 4, 2), "f"),
        np.float32([[[np.nan, 1], [1, np.inf], [-np.inf, 0], [1e30, 1], [1, -3e9]]]),
    )

    def call(x, points):
        return tf_imgops.sample(
            x, points, interpolation=interpolation, pad_mode=mode, constant_value=5
        )

    y, dx, dpoints = with_gradients(form, call, [x, points], np.ones((1, 5, 2), "f"))
    np.testing.assert_allclose(y[0, :, 0], [5] * 3 + [5 if mode == "constant" else 1] * 2, 1e-6)
    np.testing.assert_allclose(np.sum(dx), 0 if mode == "constant" else 4, 1e-6)
    np.testing.assert_allclose(dpoints, 0, atol=1e-5)


@each_form
@over("dtype", ["bool", "uint8", "int16", "float16", "float32", "int64", "uint64", "complex128"])
def test_nearest_rounds_halves_to_even_and_moves_any_dtype(form, dtype):
    x = cases.random_bits((1, 5, 3), np.dtype(dtype))
    with in_form(form):
        y = tf_imgops.sample(
            x, [[[0.5], [1.5], [2.5], [3.6]]], interpolation="nearest", data_format="NWC"
        )
    assert y.numpy().tobytes() == x[:, [0, 2, 2, 4]].tobytes()


@each_form
@each_interpolation
def test_whole_points_copy_beside_infinity_and_have_the_right_hand_slope(form, interpolation):
    x = np.float32([np.inf, 1, np.nan, 0, 2, 7, 9]).reshape(1, 7, 1)

    def call(x, flow):
        return tf_imgops.warp(x, flow, interpolation=interpolation, data_format="NWC")

    y, _, slopes = with_gradients(form, call, [x, np.zeros_like(x)], np.ones_like(x))
    np.testing.assert_array_equal(y, x)
    assert slopes[0, 4, 0] == {"nearest": 0, "bilinear": 5, "bicubic": 0.75 * 7}[interpolation]


@each_form
def test_a_flow_in_each_layout_and_for_one_image(form):
    rng = np.random.default_rng(0)
    x, flow = (np.float32(rng.normal(size=s)) for s in [(2, 5, 6, 3), (2, 4, 7, 2)])
    with in_form(form):
        expected = tf_imgops.sample(x, flow + np.float32(np.stack(np.indices((4, 7)), -1)))
        first = tf_imgops.warp(*(np.moveaxis(t, -1, 1) for t in (x, flow)), data_format="NCHW")
        found = [
            tf_imgops.warp(x, flow),
            np.moveaxis(first, 1, -1),
            tf_imgops.warp(x[1], flow[1].tolist()),
        ]
    assert_all_close(found, [expected, expected, expected[1]], 1e-5)


@over("policy", ["mixed_float16", "mixed_bfloat16"])
def test_no_layer_narrows_its_points(policy):
    x, points = np.float32(np.arange(6000) % 2).reshape(1, 1, -1, 1), np.float32([[[[0, 4999.25]]]])
    grid = (points[..., ::-1] * 2 + 1) / np.float32([6000, 1]) - 1
    for layer, second in [("Sample", points), ("Warp", points), ("GridSample", grid)]:
        y = getattr(tf_imgops, layer)(dtype=policy)([x, second])
        assert y.dtype.name == policy.removeprefix("mixed_")
        assert abs(float(y[0, 0, 0, 0]) - 0.75) < 0.01


@each_form
def test_no_images_and_no_points(form):
    for images, count in [(0, 3), (2, 0)]:
        inputs = [np.ones((images, 3, 4, 2), "f"), np.ones((images, count, 2), "f")]
        y, dx, _ = with_gradients(form, tf_imgops.sample, inputs, inputs[1])
        assert y.shape == (images, count, 2)
        np.testing.assert_array_equal(dx, 0 * inputs[0])


@each_form
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": np.ones((2, 5, 3))}, "points must have shape"),
        ({"points": np.ones((3, 5, 2))}, "another N"),
        ({"x": np.ones((2, 3, 3, 4), "uint8")}, "needs real floats"),
        ({"x": np.ones((2, 0, 3, 4))}, "must have 1 to"),
        ({"x": np.ones((2, 3000, 1, 4)), "points": np.ones((2, 5, 2), "float16")}, "cannot name"),
        ({"points": np.ones((2, 3, 1, 2)), "weights": np.ones((2, 3, 1))}, "must divide"),
        ({"points": np.ones((2, 2, 1, 2)), "weights": np.ones((2, 2, 2))}, "weights must have"),
        ({"pad_mode": ["edge"] * 3}, "pad_mode"),
        ({"interpolation": "area"}, "interpolation"),
    ],
)
def test_mistakes(form, change, message):
    with pytest.raises((TypeError, ValueError), match=message), in_form(form):
        tf_imgops.sample(**{"x": np.ones((2, 3, 3, 4)), "points": np.ones((2, 5, 2))} | change)

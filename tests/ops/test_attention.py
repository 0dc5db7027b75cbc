"""neighborhood_attention, composed and fused, against attention over all pixels under a mask."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.ops.test_sample import assert_all_close, each_way, with_gradients
from tests.support.running import each_form, in_form, over
from tf_imgops._runtime import gpu

pytestmark = pytest.mark.usefixtures("device")


def dense(query, key, value, bias=None, *, kernel, dilation, heads, mask=None):
    sides, near, entries = query.shape[1:-1], True, []
    for place, n, taps, step in zip(
        np.indices(sides).reshape(len(sides), -1), sides, kernel, dilation, strict=True
    ):
        members = (n - 1 - place % step) // step + 1
        first = np.clip(place // step - taps // 2, 0, np.maximum(members - taps, 0))[:, None]
        apart = place - place[:, None]
        near &= (apart % step == 0) & (place // step >= first) & (place // step < first + taps)
        entries.append(np.clip(apart // step + taps - 1, 0, 2 * taps - 2))
    near = near & (True if mask is None else mask.reshape(len(mask), 1, 1, -1))
    q, k, v = (
        tf.reshape(x, [len(x), -1, heads, x.shape[-1] // heads]) for x in (query, key, value)
    )
    scores = tf.einsum("nqhd,nkhd->nhqk", q, k) * q.shape[-1] ** -0.5
    if bias is not None:
        scores += tf.gather(
            tf.reshape(bias, [heads, -1]), np.ravel_multi_index(entries, bias.shape[1:]), axis=1
        )
    shares = tf.where(near, tf.nn.softmax(tf.where(near, scores, -1e300)), 0)
    return tf.reshape(tf.einsum("nhqk,nkhd->nqhd", shares, v), query.shape)


def ours(query, key, value, bias=None, *, kernel, **options):
    return tf_imgops.neighborhood_attention(
        query, key, value, kernel, bias=bias, data_format="NWC", **options
    )


def drawn(rng, rank, depth, biased):
    sides, heads = rng.integers(1, [30, 13, 6][rank - 1], rank), int(rng.integers(1, 3))
    kernel, dilation = (
        rng.integers(1, 9 - 2 * rank + 3 * (depth > 8), rank),
        rng.choice([1, 1, 2, 3], rank),
    )
    *inputs, dy = rng.normal(size=(4, 2, *sides, heads * depth))
    inputs += [rng.normal(size=(heads, *2 * kernel - 1))] * biased
    return inputs, dy, {"kernel": kernel, "dilation": dilation, "heads": heads}


@each_way
@over("rank", [1, 2, 3])
def test_drawn_calls_and_their_gradients(way, rank):
    rng = np.random.default_rng(list(f"{way}{rank}".encode()))
    for draw in range(8 if way == "native" else 2):
        inputs, dy, options = drawn(rng, rank, 3, biased=draw % 4 != 1)
        options["mask"] = rng.random(dy.shape[:-1]) < 0.5 if draw % 2 else None
        expected = with_gradients("portable", functools.partial(dense, **options), inputs, dy)
        assert_all_close(
            with_gradients(way, functools.partial(ours, **options), inputs, dy), expected, 1e-9
        )


@pytest.fixture
def fused(monkeypatch):
    """The fused op has a plain kernel for the CPU, so that a model from a GPU runs there."""
    if not gpu.in_use():
        monkeypatch.setattr(gpu, "has_tensor_cores", lambda: True)


def narrowed(function, dtype):
    def run(*inputs):
        return tf.cast(function(*[tf.cast(x, dtype) for x in inputs[:3]], *inputs[3:]), "float64")

    return run


@over("way", ["native", "xla native"])
@over("dtype", ["float16", "bfloat16"])
@over("depth", [32, 64, 128])
def test_the_fused_op(fused, way, dtype, depth):
    rng = np.random.default_rng(list(f"{way}{dtype}{depth}".encode()))
    for draw in range(2):
        inputs, dy, options = drawn(rng, 2, depth, biased=draw == 0)
        function = narrowed(functools.partial(ours, **options), dtype)
        graph = (
            tf.function(function, autograph=False)
            .get_concrete_function(*map(tf.constant, inputs))
            .graph
        )
        assert (
            "Imgops>NeighborhoodAttention" in {op.type for op in graph.get_operations()}
        ) == gpu.has_tensor_cores()
        expected = with_gradients("portable", functools.partial(dense, **options), inputs, dy)
        for own, wanted in zip(with_gradients(way, function, inputs, dy), expected, strict=True):
            tolerance = (4e-3 if dtype == "float16" else 3e-2) * max(1, np.abs(wanted).max())
            np.testing.assert_allclose(own, wanted, atol=tolerance, err_msg=str(options))


def test_the_fused_ops_second_order(fused):
    inputs, dy, options = drawn(np.random.default_rng(3), 2, 32, biased=True)

    def twice(way, function):
        def first(*inputs):
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                y = function(*inputs) ** 2
            return sum(tape.gradient(y, inputs[:3]))

        return with_gradients(way, first, inputs, dy)

    found = twice("native", narrowed(functools.partial(ours, **options), "float16"))
    for own, wanted in zip(
        found, twice("portable", functools.partial(dense, **options)), strict=True
    ):
        np.testing.assert_allclose(own, wanted, atol=2e-2 * np.abs(wanted).max())


@over("depth", [32, 256])
def test_float16_does_not_overflow(fused, depth):
    x = tf.fill([1, 3, 3, depth], np.float16(50))
    np.testing.assert_allclose(tf_imgops.neighborhood_attention(x, x, x, 3), x, 2e-3)


@each_form
def test_a_masked_key_takes_no_part_even_if_it_is_nan(form):
    x = np.float32([1, np.nan, np.nan, np.nan, 5]).reshape(1, 5, 1)
    with in_form(form):
        y = tf_imgops.neighborhood_attention(
            np.ones_like(x), x, x, 3, mask=x[..., 0] > 0, data_format="NWC"
        )
    assert y.numpy().ravel().tolist() == [1, 1, 0, 5, 5]


def test_channels_first_one_image_and_a_scale():
    x = np.float32(np.random.default_rng(0).normal(size=(1, 5, 6, 8)))
    first = np.moveaxis(x[0], -1, 0)
    found = tf_imgops.neighborhood_attention(
        first / 4, first, first, 3, heads=2, scale=2, data_format="NCHW"
    )
    np.testing.assert_allclose(
        np.moveaxis(found, 0, -1),
        tf_imgops.neighborhood_attention(x, x, x, 3, heads=2)[0],
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"heads": 3}, "must divide"),
        ({"key": np.ones((1, 4, 4, 8))}, "key must have shape"),
        ({"bias": np.ones((1, 3, 3))}, "bias must have shape"),
        ({"mask": np.ones((1, 4, 5))}, "must hold bools"),
        ({"mask": np.ones((1, 4, 5, 1), bool)}, "mask must have shape"),
        ({"scale": np.nan}, "finite"),
    ],
)
def test_mistakes(change, message):
    given = dict.fromkeys(["query", "key", "value"], np.ones((1, 4, 5, 8)))
    with pytest.raises((TypeError, ValueError), match=message):
        tf_imgops.neighborhood_attention(**given | change, kernel_size=3)


@over("policy", ["float32", "mixed_bfloat16"])
@over("jit", [False, True])
def test_the_layer_learns_on_any_size_and_is_saved(fused, policy, jit, tmp_path):
    keras.utils.set_random_seed(0)
    layer = tf_imgops.NeighborhoodAttention(1, 3, dtype=policy)
    model, x = (
        keras.Sequential([keras.Input((None, None, 32)), layer]),
        np.random.normal(size=(8, 9, 8, 32)),
    )
    model.compile(keras.optimizers.Adam(0.03), "mse", jit_compile=jit)
    losses = model.fit(x, np.roll(x, 1, 1), epochs=60, verbose=0).history["loss"]
    assert losses[-1] < 0.6 * losses[0]
    assert np.argmax(layer.relative_bias) == np.ravel_multi_index((1, 2), (5, 5))
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "model.keras")(x[:, :2]), model(x[:, :2])
    )


def test_dropout_acts_in_training_alone():
    layer, x = (
        tf_imgops.NeighborhoodAttention(2, 3, dropout=0.5, seed=1),
        tf.random.normal([1, 5, 5, 8]),
    )
    np.testing.assert_array_equal(layer(x), layer(x))
    assert np.abs(layer(x, training=True) - layer(x, training=True)).max() > 0.01

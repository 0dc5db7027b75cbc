"""map_tiles against MONAI and against a run without tiles, and as a layer."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.layers.test_layers import reloaded
from tests.support.running import each_form, in_form, over, run_script

pytestmark = pytest.mark.usefixtures("device")
WAYS = ["eager", "portable eager", "graph", "portable graph"]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def tiled(way, fn, x, *arguments, **keywords):
    def call(x):
        return tf_imgops.map_tiles(fn, x, *arguments, **keywords)

    unknown = [tf.TensorSpec([None] * x.ndim, x.dtype)]
    with in_form(way):
        return call(x) if "eager" in way else tf.function(call, unknown, autograph=False)(x)


def uneven(tiles, step, repeat):
    """Depends on the whole tile, so that tiles disagree. Works in PyTorch and TensorFlow."""
    y = (
        tiles[:, :1] * tiles[:, -1:]
        + tiles[(slice(None), slice(1), *[slice(1)] * (len(tiles.shape) - 2))]
    )
    for axis in range(2, len(tiles.shape)):
        y = repeat(y[(slice(None),) * axis + (slice(None, None, step),)], axis)
    return y


@over("way", WAYS)
@over("rank", [1, 2, 3])
def test_it_equals_monai(way, rank):
    inferers, torch = pytest.importorskip("monai.inferers"), pytest.importorskip("torch")
    rng = random.Random(f"{way} {rank}")
    for _ in range(25 if "eager" in way else 4):
        step, copies = rng.choice([(1, 1), (1, 1), (1, 2), (1, 3), (2, 1)])
        tile = [rng.randint(3, 9) if step == 1 else 8 for _ in range(rank)]
        size = [
            rng.randint(n // 2 + 1, 4 * n) if step == 1 else rng.choice([8, 18, 22]) for n in tile
        ]
        overlap = [rng.choice([0.0, 0.25, 0.5, 0.25 if step > 1 else 0.6]) for _ in tile]
        blend, mode = (
            rng.choice(["gaussian", "constant"]),
            rng.choice(["constant", "reflect", "edge", "circular"]),
        )
        x, batch = noise(rng.randint(1, 2), 2, *size), rng.choice([3, 4, 50])
        expected = inferers.sliding_window_inference(
            torch.from_numpy(x),
            tile,
            batch,
            lambda t: uneven(t, step, lambda y, axis: y.repeat_interleave(copies, axis)),  # noqa: B023
            overlap,
            blend,
            padding_mode=mode.replace("edge", "replicate"),
        )
        found = tiled(
            way,
            lambda t: uneven(t, step, lambda y, axis: tf.repeat(y, copies, axis)),  # noqa: B023
            x,
            tile,
            overlap,
            blend=blend,
            batch_size=batch,
            pad_mode=mode,
            data_format="NCW" if rank == 1 else "NCHW",
        )
        np.testing.assert_allclose(
            found, expected, 1e-4, 1e-5, err_msg=str((size, tile, overlap, step, copies, mode))
        )


def convolutional():
    """Looks 3 pixels far."""
    keras.utils.set_random_seed(0)
    convolutions = [
        keras.layers.Conv2D(n, k, padding="same", activation="tanh") for n, k in [(4, 5), (2, 3)]
    ]
    tf.random.set_seed(None)
    return keras.Sequential([keras.Input((None, None, 3)), *convolutions])


@over("way", ["eager", "portable eager"])
def test_with_a_margin_it_equals_a_run_without_tiles(way):
    model = convolutional()
    for size in [(16, 16), (17, 40), (61, 33)]:
        x = noise(2, *size, 3)
        np.testing.assert_allclose(tiled(way, model, x, 16, 6, margin=3), model(x), atol=1e-5)
    assert np.abs(tiled(way, model, x, 16, 6, margin=2) - model(x)).max() > 1e-3


@over("way", WAYS)
def test_what_fn_returns_in_the_margin_takes_no_part(way):
    x = np.pad(np.zeros((1, 10, 1), "float32"), [(0, 0), (1, 1), (0, 0)], constant_values=1)
    rim = np.array([1, 0, 0, 0, 0, 1], bool)[:, None]
    found = tiled(
        way, lambda t: tf.where(rim & (t == 0), np.nan, t), x, 6, 2, margin=1, data_format="NWC"
    )
    np.testing.assert_allclose(found, x, 1e-6)


@over("way", WAYS)
def test_structures_dtypes_and_one_image(way):
    x = np.arange(7 * 9 * 2, dtype="uint8").reshape(7, 9, 2)

    def fn(tiles):
        wide = tf.cast(tiles, tf.float64)
        return {
            "half": tf.cast(tiles, tf.float16),
            "more": (wide[..., :1], [tf.complex(wide, -wide)]),
        }

    found = tiled(way, fn, x, (4, 12))
    np.testing.assert_array_equal(found["half"], x.astype("float16"), strict=True)
    np.testing.assert_allclose(found["more"][0], x[..., :1].astype("float64"), 1e-12, strict=True)
    np.testing.assert_allclose(found["more"][1][0], x * (1 - 1j), 1e-12, strict=True)


@over("way", WAYS)
def test_batches_span_images_and_keep_their_limit(way):
    seen = []

    def note(tiles):
        seen.append(len(tiles))
        return tiles

    def fn(tiles):
        return tf.ensure_shape(tf.numpy_function(note, [tiles], tiles.dtype), [None] * 4)

    x = noise(7, 4, 4, 1)
    np.testing.assert_allclose(tiled(way, fn, x, 4, batch_size=3), x, 1e-6)
    assert (len(seen), max(seen)) == (3, 3)


def test_the_progress_bar(capsys):
    tf_imgops.map_tiles(tf.sin, noise(1, 8, 8, 1), 2, 0, batch_size=3, verbose=True)
    assert "6/6" in capsys.readouterr().out


@each_form
def test_the_input_and_earlier_results_are_left_alone(form):
    x = tf.constant(noise(1, 4, 4, 1))
    with in_form(form):
        first, second = (tf_imgops.map_tiles(lambda t, k=k: k * t, x, 4) for k in (1.0, 2.0))
    np.testing.assert_allclose([x, first, second / 2], [noise(1, 4, 4, 1)] * 3, 1e-6)


@over("jit", [False, True])
def test_the_layer_trains_saves_and_exports_at_any_size(jit, tmp_path):
    inner = keras.layers.Conv2D(2, 3, padding="same")
    image = keras.Input((None, None, 3))
    model = keras.Model(image, tf_imgops.MapTiles(inner, 16, 4, margin=1, pad_mode="edge")(image))
    model.compile(keras.optimizers.Adam(0.02), "mse", jit_compile=jit)
    x = noise(4, 40, 70, 3)
    losses = model.fit(x, x[..., :2], batch_size=2, epochs=4, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]
    np.testing.assert_allclose(model.predict(x, verbose=0), inner(x), atol=1e-5)
    if jit:
        return
    model.export(str(tmp_path / "native"), verbose=False)
    tf_imgops.export_portable(model, tmp_path / "portable")
    served = [tf.saved_model.load(str(tmp_path / name)) for name in ("native", "portable")]
    for serve in [reloaded(model, tmp_path), *(loaded.serve for loaded in served)]:
        for x in (noise(1, 5, 50, 3), noise(3, 33, 16, 3)):
            np.testing.assert_allclose(serve(x), model(x), atol=1e-5)


def test_training_reaches_the_model():
    layer, x = tf_imgops.MapTiles(keras.layers.Dropout(0.5), 4, 0), tf.ones([1, 8, 8, 1])
    assert (tf.reduce_min(layer(x)), tf.reduce_min(layer(x, training=True))) == (1, 0)


@over("way", ["eager", "graph"])
def test_memory_beyond_the_image_and_the_result_is_small(way):
    megabytes = run_script(
        f"""
        import tensorflow as tf, tf_imgops
        from benchmarks.scaling import kilobytes as status

        call = lambda x: tf_imgops.map_tiles(tf.negative, x, 256, 0.5, pad_mode="reflect")
        if {way == "graph"}:
            call = tf.function(call, input_signature=[tf.TensorSpec([None, None, None, 2])])
        call(tf.ones([1, 600, 600, 2]))
        x = tf.ones([1, 4096, 4096, 2])
        open("/proc/self/clear_refs", "w").write("5")
        before = status("VmRSS")
        call(x)
        print((status("VmHWM") - before) / 1024)
        """,
        TF_ENABLE_ONEDNN_OPTS="0",
        CUDA_VISIBLE_DEVICES="",
    )
    assert 128 <= float(megabytes) + 8 < 128 + 48

"""map_tiles against MONAI and against a run without tiles."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.cases import FULL
from tests.support.processes import run_script
from tests.support.running import each_form, in_form, over
from tests.tiles.support import WAYS, Spy, noise, tiled

pytestmark = pytest.mark.usefixtures("device")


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
    for _ in range(25 if FULL or way == "eager" else 6 if "eager" in way else 2):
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
            channels_known=rank == 2,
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
@over("hides_shape", [False, True])
def test_batches_span_images_and_no_tile_runs_twice(way, hides_shape):
    spy, x = Spy(hides_shape), noise(7, 4, 4, 1)
    np.testing.assert_allclose(tiled(way, spy, x, 4, batch_size=3), x, 1e-6)
    # A tile of zeros shows a graph a shape that tracing does not.
    probes = hides_shape and "graph" in way
    assert spy.sizes == [1] * probes + [3, 3, 1]
    assert spy.batches[0].any() != probes


def test_the_progress_bar(capsys):
    tf_imgops.map_tiles(tf.sin, noise(1, 8, 8, 1), 2, 0, batch_size=3, verbose=True)
    assert "16/16" in capsys.readouterr().out


@each_form
def test_the_input_and_earlier_results_are_left_alone(form):
    x = tf.constant(noise(1, 4, 4, 1))
    with in_form(form):
        first, second = (tf_imgops.map_tiles(lambda t, k=k: k * t, x, 4) for k in (1.0, 2.0))
    np.testing.assert_allclose([x, first, second / 2], [noise(1, 4, 4, 1)] * 3, 1e-6)


@over("way", ["eager", "graph"])
def test_memory_beyond_the_image_and_the_result_is_small(way):
    megabytes = run_script(
        f"""
        import tensorflow as tf, tf_imgops
        from benchmarks.memory import kilobytes as status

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
        CUDA_VISIBLE_DEVICES="",
    )
    assert 128 <= float(megabytes) + 8 < 128 + 48

"""lazy_map_tiles on Dask's threads: the same result, from no more work than it needs."""

import importlib.util
import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import cases, tile_reference
from tests.support.running import each_form, in_form, over
from tests.tiles.support import Spy, noise

dask, zarr = pytest.importorskip("dask"), pytest.importorskip("zarr")
da = pytest.importorskip("dask.array")


class Watched:
    """An array that notes what is read of it."""

    def __init__(self, values):
        self.values, self.shape, self.dtype, self.ndim = (
            values,
            values.shape,
            values.dtype,
            values.ndim,
        )
        self.read = np.zeros(values.shape, bool)

    def __getitem__(self, index):
        self.read[index] = True
        return self.values[index]


def stored(x, chunks):
    return zarr.create_array(zarr.storage.MemoryStore(), data=x, chunks=chunks)


@each_form
@over("kind", ["numpy", "dask", "zarr"])
def test_it_equals_map_tiles_for_any_chunks(form, kind):
    rng = random.Random(kind)
    for case in cases.random_cases("map_tiles", 20 if form == "native" else 5, seed=kind + form):
        x, arguments = cases.small_values(case.shape, "float32"), dict(case.arguments)
        fn, last = arguments.pop("fn"), arguments["data_format"].endswith("C")
        sides = case.shape[1:-1] if last else case.shape[2:]
        chunks = [2 * rng.randint(n // 6 + 1, n // 2 + 1) for n in sides]

        def held(values):
            blocks = [rng.randint(n // 3 + 1, n) for n in values.shape]
            return {
                "numpy": values,
                "dask": da.from_array(values, blocks),
                "zarr": stored(values, blocks),
            }[kind]

        with in_form(form):
            expected = tf_imgops.map_tiles(fn, x, **arguments)
            if "mask" in arguments and rng.random() < 0.5:
                arguments["mask"] = held(arguments["mask"])
            lazy = tf_imgops.lazy_map_tiles(fn, held(x), chunks=chunks, **arguments)
        assert lazy.shape == expected.shape
        found = lazy.compute(scheduler=rng.choice(["threads", "sync"]))
        np.testing.assert_array_equal(found, expected, f"{case} {chunks}", strict=True)


def test_corners_count_from_the_whole_image():
    def fn(tiles, corners):
        return tf.cast(corners, tf.float32)

    x, options = noise(2, 20, 30, 1), {"with_corners": True, "context": 1}
    expected = tile_reference.map_tiles(lambda t, corners: corners, x, 6, **options)
    np.testing.assert_allclose(
        tf_imgops.lazy_map_tiles(fn, x, 6, chunks=7, **options), expected, atol=1e-5
    )


def test_several_results_of_one_image_share_their_runs():
    spy, x = Spy(), {"a": noise(8, 16, 2), "b": noise(8, 16, 1)}

    def fn(tiles):
        return {"sum": spy(tiles["a"]) + tiles["b"], "small": (tiles["b"][:, ::2, ::2],)}

    lazy = tf_imgops.lazy_map_tiles(fn, x, 4, 0, chunks=8)
    assert spy.sizes == [1]
    (found,) = dask.compute(lazy)
    assert sum(spy.sizes) == 1 + 8
    np.testing.assert_allclose(found["sum"], x["a"] + x["b"], 1e-5)
    np.testing.assert_allclose(found["small"][0], x["b"][::2, ::2], 1e-5)


def test_a_chunk_runs_and_reads_just_the_tiles_that_have_a_weight_in_it():
    spy, x = Spy(), Watched(noise(40, 40, 1))
    lazy = tf_imgops.lazy_map_tiles(spy, x, 8, 4, margin=2, chunks=2)
    assert not x.read.any()
    # Tiles start every 4 pixels, and the one at 8 has a weight from 10 to 13.
    lazy[10:14, 12:16].compute()
    expected = np.zeros_like(x.read)
    expected[8:16, 8:20] = True
    np.testing.assert_array_equal(x.read, expected)
    assert spy.sizes == [1] * 5


@over("wrap", [lambda x: x, lambda x: da.from_array(x, 4, meta=np.float32([[[]]]), name=False)])
def test_under_a_mask_only_the_chosen_tiles_are_read(wrap):
    x, mask = Watched(noise(32, 32, 1)), np.zeros((8, 8), bool)
    mask[0, 0] = mask[3, 2] = True
    found = tf_imgops.lazy_map_tiles(tf.identity, wrap(x), 4, 0, mask=mask, chunks=16, fill_value=5)
    chosen = mask.repeat(4, 0).repeat(4, 1)[..., None]
    np.testing.assert_allclose(found, np.where(chosen, x.values, 5), 1e-6)
    np.testing.assert_array_equal(x.read, chosen)


def test_a_terapixel_slide_costs_only_its_chunks():
    slide = zarr.create_array(
        zarr.storage.MemoryStore(), shape=(10**6, 10**6, 3), dtype="uint8", chunks=(512, 512, 3)
    )
    slide[500_000:500_010, 7:9, 2] = 9
    lazy = tf_imgops.lazy_map_tiles(
        lambda t: tf.cast(t, tf.float32), slide, 512, margin=32, finish="argmax"
    )
    assert (lazy.shape, lazy.dtype) == ((10**6, 10**6, 1), "uint8")
    assert all(3000 < sizes[0] < 8000 and len(set(sizes[:-1])) == 1 for sizes in lazy.chunks[:2])
    assert lazy[499_990:500_020, :20].sum().compute() == 2 * 20


@over("kind", ["keras", "saved model"])
def test_from_a_path_and_a_memory_map_to_zarr(kind, tmp_path):
    net = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(4, 3, padding="same")])
    path = tmp_path / ("net.keras" if kind == "keras" else "net")
    net.save(path) if kind == "keras" else net.export(str(path), verbose=False)
    x = np.memmap(tmp_path / "x", ">u2", "w+", shape=(30, 45, 3))
    x[:] = np.random.default_rng(0).integers(0, 9, x.shape)
    tf_imgops.lazy_map_tiles(path, x, margin=1, chunks=16).to_zarr(tmp_path / "y.zarr")
    expected = tf_imgops.map_tiles(net, np.float32(x), margin=1)
    np.testing.assert_allclose(zarr.open(tmp_path / "y.zarr")[:], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ((4, 4, 3), r"each of the spatial axes \[8, 12\]"),
        (0, "positive"),
        (5, "shrinks spatial axis 0 by 2"),
    ],
)
def test_chunks_that_do_not_fit(chunks, message):
    with pytest.raises(ValueError, match=message):
        tf_imgops.lazy_map_tiles(lambda t: t[:, ::2], noise(8, 12, 3), 4, chunks=chunks)


def test_no_images():
    assert tf_imgops.lazy_map_tiles(tf.sin, noise(0, 8, 9, 2), 4).compute().shape == (0, 8, 9, 2)


def test_without_dask_the_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"tf_imgops\[dask\]"):
        tf_imgops.lazy_map_tiles(tf.sin, noise(8, 8, 1), 4)

"""lazy_map_tiles on a cluster of real processes, on the loopback interface."""

import asyncio
import os
import pickle
import signal
import textwrap
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.processes import LOOPBACK, run_python
from tests.tiles.support import noise

distributed, zarr = pytest.importorskip("distributed"), pytest.importorskip("zarr")
arrays = pytest.importorskip("tf_imgops._lazy.arrays")


class Logged:
    """A model that logs each process that unpickles it, and kills the first to reach a tile."""

    def __init__(self, net, folder):
        self.net, self.folder = net, folder

    def __setstate__(self, state):
        vars(self).update(state)
        with (self.folder / "loads").open("a") as log:
            print(os.getpid(), file=log)

    def __call__(self, tiles, corners):
        if tf.reduce_any(corners[:, 1] > 30) and (self.folder / "armed").exists():
            try:
                (self.folder / "armed").rename(self.folder / "fired")
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass  # the other worker was first
        return self.net(tiles)


def test_a_cluster_gives_the_same_store_though_a_worker_is_killed(tmp_path):
    net = keras.Sequential(
        [keras.Input((None, None, 3)), keras.layers.Conv2D(4, 3, padding="same")]
    )
    net.save(tmp_path / "net.keras")
    x = noise(64, 80, 3)
    slide = zarr.create_array(tmp_path / "x.zarr", data=x, chunks=(20, 20, 3))
    options = {"tile_size": 12, "margin": 1, "batch_size": 1, "finish": "argmax"}
    expected = tf_imgops.map_tiles(net, x, **options)
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster),
    ):
        (tmp_path / "armed").touch()
        lazy = tf_imgops.lazy_map_tiles(
            Logged(net, tmp_path), slide, chunks=16, with_corners=True, **options
        )
        lazy.to_zarr(tmp_path / "y.zarr")
        assert (tmp_path / "fired").exists()
        np.testing.assert_array_equal(zarr.open(tmp_path / "y.zarr")[:], expected, strict=True)
        loads = (tmp_path / "loads").read_text().split()
        assert len(loads) == len(set(loads)) in (2, 3)
        assert str(os.getpid()) not in loads

        from_path = tf_imgops.lazy_map_tiles(tmp_path / "net.keras", slide, chunks=40, **options)
        np.testing.assert_array_equal(from_path.compute(), expected)

        lock = threading.Lock()
        with pytest.raises(TypeError, match=r"cannot be sent to a worker.*pass the path"):
            tf_imgops.lazy_map_tiles(lambda tiles: lock and tiles, slide, 12)


def test_a_view_of_a_memory_map_travels_by_name(tmp_path):
    x = np.memmap(tmp_path / "x", "int16", "w+", offset=6, shape=(300, 400))
    x[:] = np.arange(x.size).reshape(x.shape)
    data = pickle.dumps(arrays.opened("x", x[:7:-2, 5:]))
    assert len(data) < 1000
    np.testing.assert_array_equal(pickle.loads(data)[:, :], x[:7:-2, 5:], strict=True)


def test_an_asynchronous_client():
    async def run():
        local = distributed.LocalCluster(
            1, processes=False, protocol="tcp", asynchronous=True, **LOOPBACK
        )
        async with local as cluster, distributed.Client(cluster, asynchronous=True) as client:
            return await client.compute(tf_imgops.lazy_map_tiles(tf.sin, noise(9, 9, 1), 4))

    np.testing.assert_allclose(asyncio.run(run()), np.sin(noise(9, 9, 1)), atol=1e-6)


def test_models_with_code_of_their_own_load_in_another_process(tmp_path):
    (tmp_path / "my_layers.py").write_text(
        "import keras\nclass Twice(keras.layers.Layer):\n    def call(self, x): return 2 * x"
    )
    notebook = """
        import keras, numpy as np, cloudpickle, tf_imgops, my_layers
        class Plus(keras.layers.Layer):
            def build(self, shape): self.w = self.add_weight((), "ones")
            def call(self, x): return x + self.w
        def cubed(x): return x ** 3
        def own_loss(a, b): return a - b
        inner = keras.Sequential([Plus(), keras.layers.Activation(cubed)])
        model = keras.Sequential([keras.Input((None, None, 1)), my_layers.Twice(), inner])
        for each in (inner, model): each.compile("sgd", own_loss)
        lazy = tf_imgops.lazy_map_tiles(lambda t: model(t), np.ones((9, 9, 1), "float32"), 4)
        open("lazy", "wb").write(cloudpickle.dumps(lazy))
    """
    worker = "import pickle; print(pickle.load(open('lazy', 'rb')).compute().mean().round(3))"
    settings = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path)}
    run_python("-c", textwrap.dedent(notebook), **settings)
    assert run_python("-c", worker, **settings).stdout == "27.0\n"

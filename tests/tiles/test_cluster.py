"""lazy_map_tiles on a cluster of real processes, on the loopback interface."""

import os
import pickle
import signal
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.processes import LOOPBACK
from tests.tiles.support import noise
from tf_imgops._lazy import shipping

distributed, zarr = pytest.importorskip("distributed"), pytest.importorskip("zarr")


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
    data = pickle.dumps(shipping.Array(x[:7:-2, 5:]))
    assert len(data) < 1000
    np.testing.assert_array_equal(pickle.loads(data).values, x[:7:-2, 5:], strict=True)

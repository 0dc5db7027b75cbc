"""Arrays as people have them: scaled, masked, mapped, wrapped, or in another order."""

import os
import pickle
import time

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.running import over
from tests.tiles.support import noise

dask, zarr = pytest.importorskip("dask"), pytest.importorskip("zarr")
cloudpickle, da = pytest.importorskip("cloudpickle"), pytest.importorskip("dask.array")
both_calls = over("call", [tf_imgops.map_tiles, tf_imgops.lazy_map_tiles])
COUNTS = np.arange(20 * 30, dtype="uint16").reshape(20, 30, 1) % 100


def copied(x, **options):
    return tf_imgops.lazy_map_tiles(lambda t: tf.cast(t, tf.float64), x, 8, chunks=12, **options)


def sent(lazy):
    """As another process would get it."""
    return pickle.loads(cloudpickle.dumps(lazy))


@pytest.mark.parametrize(("slope", "intercept"), [(1 / 128, 0), (1, -1024)])
def test_a_scaled_nifti(slope, intercept, tmp_path):
    nibabel = pytest.importorskip("nibabel")
    image = nibabel.Nifti1Image(COUNTS, np.eye(4))
    image.header.set_slope_inter(slope, intercept)
    image.to_filename(tmp_path / "x.nii")
    proxy = nibabel.load(tmp_path / "x.nii").dataobj
    np.testing.assert_allclose(copied(proxy), COUNTS.astype(float) * slope + intercept, atol=1e-9)
    with pytest.raises(TypeError, match="says that it holds uint16, but gives float"):
        copied(da.from_array(proxy, meta=COUNTS[:0])).compute()


@pytest.fixture
def heights(tmp_path):
    with pytest.importorskip("netCDF4").Dataset(tmp_path / "x.nc", "w") as file:
        for name, n in zip("yxc", COUNTS.shape, strict=True):
            file.createDimension(name, n)
        variable = file.createVariable(
            "h", "i2", tuple("yxc"), zlib=True, chunksizes=(2, 2, 1), fill_value=-9999
        )
        variable.scale_factor, variable[:] = 0.25, COUNTS / 4
        yield variable


def test_a_packed_and_compressed_netcdf_variable(heights):
    np.testing.assert_allclose(copied(heights).compute(num_workers=8), COUNTS / 4, 1e-9)


def test_unknown_readers_take_turns():
    inside = []

    class Fragile:
        shape, dtype = COUNTS.shape, COUNTS.dtype

        def __getitem__(self, index):
            inside.append(index)
            time.sleep(0.02)
            assert [inside.pop(), *inside] == [index]
            return COUNTS[index]

    np.testing.assert_allclose(
        dask.compute(copied(Fragile()), copied(Fragile()), num_workers=8), [COUNTS] * 2
    )


@over(
    "call",
    [
        lambda x: copied(x).compute(),
        lambda x: tf_imgops.map_tiles(tf.identity, x, 8),
        lambda x: tf_imgops.pad_to(x, (20, 30)),
        lambda x: tf_imgops.pad_to([x], (20, 30))[0],
        lambda x: tf_imgops.PadTo((20, 30))(x[:]),
        lambda x: tf_imgops.local_filter(np.ones(x.shape), x, 1),
    ],
)
@over("kind", ["array", "variable"])
def test_masked_values_are_no_data(call, kind, heights):
    given = (lambda: heights) if kind == "variable" else lambda: heights[:]
    np.testing.assert_allclose(call(given()), COUNTS / 4, 1e-6)
    heights[3, 4] = np.ma.masked
    with pytest.raises(ValueError, match=r"masked values.*x\.filled\("):
        call(given())


@over("chunks", [None, 7])
def test_a_data_array_under_a_mask(chunks):
    x = pytest.importorskip("xarray").DataArray(COUNTS[:16, :16], dims=tuple("yxc"))
    chosen = np.eye(2, dtype=bool)
    found = tf_imgops.lazy_map_tiles(
        lambda t: tf.cast(t, tf.float64), x.chunk(chunks) if chunks else x, 8, 0, mask=chosen
    )
    np.testing.assert_allclose(found, x.values * np.kron(chosen, np.ones((8, 8)))[..., None])


@over("compression", [None, "zlib"])
def test_any_slice_of_a_tiff(compression, tmp_path):
    tifffile, x = pytest.importorskip("tifffile"), np.tile(COUNTS, (2, 2, 3))
    tifffile.imwrite(tmp_path / "x.tif", x, tile=(16, 16), compression=compression)
    with tifffile.imread(tmp_path / "x.tif", aszarr=True) as store:
        np.testing.assert_allclose(copied(zarr.open(store, mode="r")), x)


def test_big_endian_values():
    np.testing.assert_array_equal(tf_imgops.pad_to(COUNTS.astype(">u2"), (20, 30)), COUNTS)


class Unstated(keras.Model):
    def __init__(self):
        super().__init__()
        self.convolution = keras.layers.Conv2D(2, 1)

    def call(self, x):
        return self.convolution(x)


@both_calls
@pytest.mark.parametrize(
    ("shape", "model", "message"),
    [
        ((2, 3, 3, 600, 700), "stated", r"takes \[None, None, None, 3\].*rank 5 with 700 channels"),
        ((2, 3, 600, 700), "stated", "rank 4 with 700 channels"),
        ((2, 3, 3, 600, 700), "unstated", "Kernel shape must have the same length as input"),
        ((3, 2000, 2000), "plain", "mostly padding. Pass data_format='NCHW'"),
        ((600, 700), "plain", r"needs an axis of channels: x\[\.\.\., None\]"),
    ],
)
def test_axes_in_the_wrong_places_are_named_before_any_tile_is_cut(call, shape, model, message):
    stated = keras.Sequential([keras.Input((None, None, 3)), keras.layers.Conv2D(2, 1)])
    fn = {"stated": stated, "unstated": Unstated(), "plain": tf.sin}[model]
    with pytest.raises(ValueError, match=message):
        call(fn, np.zeros(shape, "float16"), 256)


@both_calls
def test_a_thin_image_runs_once_its_layout_is_named(call):
    x = noise(3, 20, 20)
    np.testing.assert_allclose(call(tf.identity, x, 16, data_format="NHWC"), x, 1e-5)


@both_calls
def test_a_pyramids_group(call):
    group = zarr.group()
    group["0"], group["1"] = COUNTS, COUNTS[::2, ::2]
    with pytest.raises(ValueError, match=r"a group that holds \['0', '1'\].*x\['0'\]"):
        call(tf.sin, group, 8)


@over("change", [os.remove, lambda path: os.replace(path.with_name("other.npy"), path)])
def test_a_memory_map_whose_file_goes(change, tmp_path):
    np.save(tmp_path / "x.npy", COUNTS)
    np.save(tmp_path / "other.npy", COUNTS + 1)
    x = np.load(tmp_path / "x.npy", "r")
    earlier = copied(x)
    on_its_way = cloudpickle.dumps(earlier)
    change(tmp_path / "x.npy")
    for lazy in (earlier, sent(copied(x))):
        np.testing.assert_allclose(lazy, COUNTS)
    for arrive in (lambda: sent(earlier), lambda: pickle.loads(on_its_way)):
        with pytest.raises(FileNotFoundError, match="replaced or deleted"):
            arrive()


def test_each_task_gets_its_part_of_a_numpy_array():
    x, mask = noise(2, 400, 400, 1), np.ones((2, 400, 400), bool)
    lazy = tf_imgops.lazy_map_tiles(tf.sin, x, 20, 0, chunks=100, mask=mask, pad_mode="reflect")
    weights = [len(cloudpickle.dumps(task)) for task in dict(lazy.dask).values()]
    assert max(weights) < x.nbytes / 20
    np.testing.assert_allclose(sent(lazy), np.sin(x), atol=1e-6)


def test_default_chunks_end_where_the_sources_do():
    x = zarr.create_array({}, shape=(50_000, 50_000, 3), dtype="uint8", chunks=(1000, 700, 3))
    rows, columns, _ = tf_imgops.lazy_map_tiles(lambda t: tf.cast(t, tf.float32), x, 256).chunksize
    assert (rows % 1000, columns % 700) == (0, 0)
    assert max(rows, columns) < 10_000


@over("kind", ["model", "closure", "variable", "keras", "saved model"])
@over("travel", [lambda lazy: lazy, sent])
def test_the_weights_are_those_of_the_call(kind, travel, tmp_path):
    net = keras.Sequential([keras.Input((None, None, 1)), keras.layers.Dense(1, use_bias=False)])
    factor, path, results = (
        tf.Variable(0.0),
        tmp_path / ("net.keras" if kind == "keras" else "net"),
        [],
    )
    fn = {"model": net, "closure": lambda t: net(t), "variable": lambda t: t * factor}.get(
        kind, path
    )
    for value in (1.0, 2.0, 3.0):
        net.set_weights([np.full((1, 1), value)])
        factor.assign(value)
        if fn is path:
            net.save(path) if kind == "keras" else net.export(str(path), verbose=False)
        results.append(tf_imgops.lazy_map_tiles(fn, np.ones((8, 8, 1), "float32"), 4, chunks=4))
    found = dask.compute(*map(travel, results))
    assert [round(float(y.mean()), 3) for y in found] == [1, 2, 3]
    assert (net.get_weights()[0], factor) == (3, 3)


GLOBAL = tf.Variable(1.0)


def times_global(tiles):
    return tiles * GLOBAL


def test_changed_weights_that_cannot_be_copied_are_an_error():
    lazy = tf_imgops.lazy_map_tiles(times_global, noise(8, 8, 1), 4)
    lazy.compute()
    GLOBAL.assign_add(1)
    with pytest.raises(TypeError, match="weights of fn changed after the call"):
        lazy.compute()


def test_a_model_that_takes_gradients_of_its_own():
    def slopes(tiles):
        with tf.GradientTape() as tape:
            tape.watch(tiles)
            y = tf.sin(tiles)
        return tape.gradient(y, tiles)

    x = noise(8, 8, 1)
    np.testing.assert_allclose(tf_imgops.lazy_map_tiles(slopes, x, 4), np.cos(x), atol=1e-6)

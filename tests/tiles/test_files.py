"""From file to file: sources as their libraries write them, and results as others read them."""

import os
import pickle
import random
import signal
import subprocess
import sys
import time

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.processes import LOOPBACK, ROOT, run_python
from tests.support.running import over
from tests.tiles.support import noise

zarr, tifffile = pytest.importorskip("zarr", "3.1"), pytest.importorskip("tifffile")
PIXELS = np.random.default_rng(0).integers(0, 256, (70, 90, 3), "uint8")


def net(seed=0, channels=3, rank=2):
    keras.utils.set_random_seed(seed)
    convolve = getattr(keras.layers, f"Conv{rank}D")(4, 3, padding="same")
    return keras.Sequential([keras.Input((*[None] * rank, channels)), convolve])


def to_file(fn, x, path, tile_size=32, **options):
    return tf_imgops.map_tiles_to_file(fn, x, path, tile_size, **{"verbose": False} | options)


def first_level(path):
    return (
        tifffile.imread(path, squeeze=False).squeeze()
        if path.suffix == ".tif"
        else zarr.open(path / "0", mode="r")[:].squeeze()
    )


def as_floats(tiles):
    return tf.cast(tiles, "float32")


def write_ome_zarr(path, values, letters, version="0.5", **options):
    ngff = pytest.importorskip("ngff_zarr")
    image = ngff.to_ngff_image(values, list(letters), **options)
    ngff.to_ngff_zarr(
        str(path), ngff.to_multiscales(image, [2], ngff.Methods.ITKWASM_BIN_SHRINK), version=version
    )


SOURCES = {
    "tiled.tif": lambda path: tifffile.imwrite(path, PIXELS, tile=(32, 32), compression="zlib"),
    "strips.TIFF": lambda path: tifffile.imwrite(path, PIXELS, rowsperstrip=7, compression="lzw"),
    "plain.tif": lambda path: tifffile.imwrite(path, PIXELS, metadata=None),
    "planar.tif": lambda path: tifffile.imwrite(
        path, np.moveaxis(PIXELS, -1, 0), photometric="rgb", planarconfig="separate"
    ),
    "big-endian.tif": lambda path: tifffile.imwrite(
        path, np.uint16(PIXELS), byteorder=">", bigtiff=True
    ),
    "a b ü.ome.tif": lambda path: tifffile.imwrite(
        path, np.moveaxis(PIXELS, -1, 0), photometric="minisblack", metadata={"axes": "CYX"}
    ),
    "imagej.tif": lambda path: tifffile.imwrite(
        path, np.moveaxis(PIXELS, -1, 0), imagej=True, metadata={"axes": "CYX"}
    ),
    "jpeg2000.svs": lambda path: tifffile.imwrite(
        path,
        PIXELS,
        tile=(48, 48),
        compression="jpeg2000",
        compressionargs={"reversible": True},
        metadata=None,
        description="Aperio Image Library\n90x70|MPP = 0.25",
    ),
    "2.zarr": lambda path: zarr.create_array(path, data=PIXELS, chunks=(9, 40, 1), zarr_format=2),
    "sharded.zarr": lambda path: zarr.create_array(
        path, data=PIXELS, chunks=(8, 8, 3), shards=(32, 32, 3)
    ),
    "named.zarr": lambda path: zarr.create_array(
        path, data=np.moveaxis(PIXELS, -1, 0), dimension_names=["channel", "Y", "X"]
    ),
    "0.4.ome.zarr": lambda path: write_ome_zarr(path, np.moveaxis(PIXELS, -1, 0), "cyx", "0.4"),
    "0.5.ome.zarr": lambda path: write_ome_zarr(
        path, np.moveaxis(PIXELS, -1, 0)[None, :, None], "tczyx"
    ),
}


@over("name", list(SOURCES))
def test_every_source_gives_the_same_result(name, tmp_path):
    SOURCES[name](tmp_path / name)
    model = net()
    assert (
        to_file(model, str(tmp_path / name), tmp_path / "y.zarr", margin=1, chunks=48)
        == tmp_path / "y.zarr"
    )
    np.testing.assert_allclose(
        first_level(tmp_path / "y.zarr"), np.moveaxis(model(PIXELS[None])[0], -1, 0), atol=2e-3
    )
    assert sorted(os.listdir(tmp_path)) == sorted([name, "y.zarr"])


def test_a_level_of_a_tiff_has_its_own_pixel_size_and_travels_by_its_path(tmp_path):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 250, "PhysicalSizeYUnit": "nm"}
    with tifffile.TiffWriter(tmp_path / "x.ome.tif") as file:
        file.write(PIXELS, tile=(32, 32), subifds=1, metadata=sizes)
        file.write(PIXELS[::2, ::2], tile=(32, 32), subfiletype=1)
    lazy = tf_imgops.lazy_map_tiles(as_floats, tmp_path / "x.ome.tif", 16, level=1)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(lazy)).compute(), PIXELS[::2, ::2], 1e-6)
    to_file(as_floats, tmp_path / "x.ome.tif", tmp_path / "y.zarr", 16, level=1)
    image = pytest.importorskip("ngff_zarr").from_ngff_zarr(str(tmp_path / "y.zarr")).images[0]
    assert (image.scale["y"], image.scale["x"], image.translation["x"]) == (500, 1, 0.25)
    assert (image.axes_units["y"], image.axes_units["x"]) == ("nanometer", "micrometer")
    with pytest.raises(ValueError, match="only levels 0 to 1"):
        tf_imgops.lazy_map_tiles(as_floats, tmp_path / "x.ome.tif", 16, level=2)


@over("finish", [None, "argmax"])
@over("suffix", [".ome.zarr", ".tif"])
def test_a_second_library_reads_a_valid_pyramid(finish, suffix, tmp_path):
    x, path = noise(2, 2, 41, 1051), tmp_path / f"y{suffix}"
    units = {"t": "second", "y": "micrometer", "x": "micrometer"}
    write_ome_zarr(
        tmp_path / "x.zarr", x, "tcyx", scale={"t": 3, "y": 0.5, "x": 0.25}, axes_units=units
    )
    to_file(keras.layers.UpSampling2D(), tmp_path / "x.zarr", path, 64, finish=finish, chunks=384)
    if suffix == ".tif":
        pixels = pytest.importorskip("ome_types").from_tiff(path, validate=True).images[0].pixels
        sizes = [pixels.time_increment, pixels.physical_size_y, pixels.physical_size_x]
        with tifffile.TiffFile(path) as file:
            assert file.is_bigtiff
            assert file.pages.first.is_tiled
            levels = [level.asarray() for level in file.series[0].levels]
        first_plane = pytest.importorskip("PIL.Image").open(path)
        np.testing.assert_array_equal(first_plane, levels[0].reshape(-1, 82, 2102)[0])
    else:
        images = pytest.importorskip("ngff_zarr").from_ngff_zarr(str(path), validate=True).images
        levels, sizes = (
            [np.asarray(image.data) for image in images],
            [images[0].scale[k] for k in "tyx"],
        )
        assert (list(images[0].dims), images[2].scale["x"]) == (list("tcyx"), 0.5)
    assert sizes == [3, 0.25, 0.125]
    assert [level.shape[-2:] for level in levels] == [(82, 2102), (41, 1051), (21, 526)]
    middle = x.argmax(1)[:, None].astype("uint8") if finish else x
    even = np.pad(middle, [(0, 0), (0, 0), (0, 1), (0, 1)], "edge")
    last = middle[..., ::2, ::2] if finish else even.reshape(2, 2, 21, 2, 526, 2).mean((3, 5))
    for level, expected in zip(
        levels, [middle.repeat(2, 2).repeat(2, 3), middle, last], strict=True
    ):
        assert level.dtype == middle.dtype
        np.testing.assert_allclose(level.squeeze(), expected.squeeze(), atol=1e-5)


@over("kind", ["numpy", "dask", "zarr"])
@over("letters", ["TCZYX", "zyxc", "xyzt", "yx", "ncyx", "zcnxy"])
@over("rank", [2, 3])
def test_named_axes(kind, letters, rank):
    sizes, lower = {"t": 2, "n": 2, "c": 3, "z": 5, "y": 11, "x": 14}, letters.lower()
    x, model = noise(*map(sizes.get, lower)), net(channels=3 if "c" in lower else 1, rank=rank)
    given = {
        "numpy": x,
        "dask": pytest.importorskip("dask.array").from_array(x, 4),
        "zarr": zarr.array(x),
    }[kind]
    if rank == 3 and "z" not in lower:
        with pytest.raises(ValueError, match="takes 3 spatial axes"):
            tf_imgops.lazy_map_tiles(model, given, 6, axes=letters)
        return
    lazy = tf_imgops.lazy_map_tiles(model, given, 6, margin=1, axes=letters, chunks=8)
    own = lower if "c" in lower else f"{lower}c"
    inner = [k for k in own if k in "zyx"[-rank:]] + ["c"]
    order = "".join([k for k in own if k not in inner] + inner)
    batch = np.einsum(f"{own}->{order}", x if "c" in lower else x[..., None])
    y = model(batch.reshape(-1, *batch.shape[-len(inner) :])).numpy().reshape(*batch.shape[:-1], 4)
    np.testing.assert_allclose(lazy.compute(), np.einsum(f"{order}->{own}", y), atol=1e-5)
    assert all(max(n) == 1 for k, n in zip(own, lazy.chunks, strict=True) if k not in inner)


def test_a_mask_and_a_layout_with_named_axes():
    x, mask = noise(2, 3, 8, 8), np.array([[True, False]])
    how = {
        "axes": "zcyx",
        "data_format": "NCHW",
        "finish": lambda y: y[:, 1],
        "fill_value": [5, 6, 7],
    }
    for given in (mask, np.stack([mask, mask])):
        y = tf_imgops.lazy_map_tiles(tf.identity, x, (4, 4), 0, mask=given, **how).compute()
        np.testing.assert_allclose(y, np.where(np.arange(8) < 4, x[:, 1], 6), 1e-6)
    with pytest.raises(ValueError, match="slices or volumes"):
        tf_imgops.lazy_map_tiles(tf.identity, x, 4, **how)


class Stopping:
    """A plain function, which raises at a given batch."""

    def __init__(self, at=None):
        self.at, self.batches = at, 0

    def __call__(self, tiles):
        self.batches += 1
        if self.batches == self.at:
            raise KeyboardInterrupt
        return as_floats(tiles)


@pytest.fixture
def in_turn():
    with pytest.importorskip("dask").config.set(scheduler="sync"):
        yield


@over("name", ["y.zarr", "y.tif"])
def test_a_plain_function_resumes_when_told_and_runs_only_what_is_left(in_turn, name, tmp_path):
    how = {"x": PIXELS, "path": tmp_path / name, "overlap": 0, "chunks": 32}
    with pytest.raises(KeyboardInterrupt):
        to_file(Stopping(at=6), **how)
    assert not how["path"].exists()
    with pytest.raises(ValueError, match="weights or layers cannot be compared"):
        to_file(Stopping(), **how)
    to_file(rest := Stopping(), **how, resume=True)
    assert rest.batches == 1 + 9 - 4  # the first shows what it makes
    np.testing.assert_allclose(first_level(how["path"]), np.moveaxis(PIXELS, -1, 0), 1e-6)


def test_a_run_that_differs_says_how(in_turn, tmp_path, monkeypatch):
    tifffile.imwrite(source := tmp_path / "x.tif", PIXELS)
    how = {"fn": net(), "x": source, "path": tmp_path / "y.zarr", "chunks": 48}
    with monkeypatch.context() as patch:
        patch.setattr("tf_imgops._files.workspace.Workspace.deliver", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            to_file(**how)
    changes = {
        "weights": {"fn": net(1)},
        "option margin": {"margin": 1},
        "mask": {"mask": np.ones((1, 1), bool)},
    }
    changes |= {"source": {"x": PIXELS}, "finish": {"finish": "argmax"}}
    for what, change in changes.items():
        with pytest.raises(ValueError, match=f"differs in.*{what}"):
            to_file(**how | change, resume=True)
    tifffile.imwrite(source, PIXELS[::-1])
    with pytest.raises(ValueError, match=r"differs in the source\."):
        to_file(**how | {"fn": net()})
    to_file(**how, margin=1, resume=False)
    np.testing.assert_allclose(
        first_level(how["path"]), np.moveaxis(net()(PIXELS[None, ::-1])[0], -1, 0), atol=2e-3
    )


def test_only_an_image_is_replaced_and_never_the_source(tmp_path):
    dask_array = pytest.importorskip("dask.array")
    to_file(as_floats, PIXELS, old := tmp_path / "old.zarr")
    (tmp_path / "link.zarr").symlink_to(old)
    for x in (old, old / "0", zarr.open(old / "0"), dask_array.from_zarr(old / "0") + 1):
        with pytest.raises(ValueError, match="which this call reads"):
            to_file(tf.sin, x, tmp_path / "link.zarr", overwrite=True, axes="cyx")
    tifffile.imwrite(tiff := tmp_path / "x.tif", PIXELS)
    for x in (tiff, tifffile.memmap(tiff), zarr.open(tifffile.imread(tiff, aszarr=True), mode="r")):
        with pytest.raises(ValueError, match="which this call reads"):
            to_file(as_floats, x, tiff, overwrite=True)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        to_file(as_floats, PIXELS, old)
    for name, file in [
        ("notes.tif", "notes.tif"),
        ("a.zarr", "a.zarr/notes"),
        ("b.zarr", "b.zarr.partial/notes"),
    ]:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text("mine")
        with pytest.raises(FileExistsError, match=r"no image|other files"):
            to_file(as_floats, PIXELS, tmp_path / name, overwrite=True)
        assert (tmp_path / file).read_text() == "mine"
    with pytest.raises(KeyboardInterrupt):
        to_file(Stopping(at=2), 0 * PIXELS, old, overwrite=True)
    np.testing.assert_allclose(first_level(old)[0], PIXELS[..., 0], 1e-6)
    to_file(as_floats, 0 * PIXELS, old, overwrite=True, resume=True)
    assert not first_level(old).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"path": "y.png"}, "must end in"),
        ({"path": "s3://bucket/y.zarr"}, "on a disk"),
        ({"x": "none.tif"}, "no image at"),
        ({"x": __file__}, "neither a TIFF"),
        ({"x": "."}, "neither a TIFF"),
        ({"level": 1}, "path of a pyramid"),
        ({"axes": "yyx"}, "a letter of its own"),
        ({"fn": lambda t: [as_floats(t)] * 2}, "one result"),
        ({"path": "y.tif", "finish": lambda y: tf.argmax(y, -1)}, "cannot hold int64"),
        ({"data_format": "NWC"}, "axes y and x"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(change, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        to_file(**{"fn": as_floats, "x": PIXELS, "path": "y.zarr"} | change)
    assert not os.listdir()


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tifffile", None)
    with pytest.raises(ImportError, match="pip install tifffile"):
        to_file(as_floats, PIXELS, "y.zarr")


def test_the_bar_counts_chunks(capsys, tmp_path):
    to_file(as_floats, PIXELS, tmp_path / "y.zarr", chunks=32, verbose=True)
    assert "9/9" in capsys.readouterr().out


def test_the_command_measures_and_names_mistakes_in_one_line(tmp_path):
    (model := net()).save(tmp_path / "net.keras")
    tifffile.imwrite(tmp_path / "x.tif", PIXELS)
    pytest.importorskip("PIL.Image").new("L", (3, 2), 1).save(tmp_path / "mask.png")
    command = ["-m", "tf_imgops", "tile", "net.keras", "x.tif"]
    output = run_python(
        *command, "y.tif", "--labels", "--tile", 32, "--mask", "mask.png", cwd=tmp_path
    ).stdout
    assert "Running with tile_size=(32, 32), overlap=0.0, margin=1, multiple=1" in output
    assert np.mean(first_level(tmp_path / "y.tif") == np.argmax(model(PIXELS[None])[0], -1)) > 0.999
    for more, message in [
        (["y.tif"], "pass --overwrite"),
        (["z.tif", "--axes", "cyx"], "channels"),
        (["z.tif", "--batch", "few"], "--batch"),
    ]:
        result = run_python(*command, *more, cwd=tmp_path, check=False)
        assert result.returncode == 2
        assert "Traceback" not in result.stderr
        assert message in result.stderr.splitlines()[-1]


def test_killed_at_drawn_moments_on_a_cluster_the_command_goes_on_to_the_same_pixels(tmp_path):
    distributed, rng = pytest.importorskip("distributed"), random.Random(0)
    x = np.random.default_rng(0).integers(0, 256, (40, 3, 70, 1100), "uint8")
    tifffile.imwrite(tmp_path / "x.tif", x, imagej=True, metadata={"axes": "TCYX"})
    net().save(tmp_path / "net.keras")
    files = [tmp_path / name for name in ("net.keras", "x.tif")]
    to_file(*files, tmp_path / "whole.zarr", 64, margin=1, finish="argmax")
    target, environment = (
        tmp_path / "y.zarr",
        {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"},
    )

    def done():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("y.zarr.partial/*/done/*")}

    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **LOOPBACK) as cluster:
        command = [
            sys.executable,
            "-m",
            "tf_imgops",
            "tile",
            *files,
            target,
            "--labels",
            "--tile",
            "64",
            "--margin",
            "1",
        ]
        command += ["--scheduler", cluster.scheduler_address]
        finished = {}
        for moment in (
            rng.randrange(1, 30),
            rng.randrange(41, 60),
        ):  # among the tiles, and in the pyramid
            with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
                while len(done()) < moment and process.poll() is None:
                    time.sleep(0.002)
                process.kill()
            assert process.returncode == -signal.SIGKILL
            assert not target.exists()
            assert finished.items() <= done().items(), "a finished chunk ran again"
            finished = done()
            with pytest.raises(ValueError, match=r"neither|no OME-Zarr"):
                tf_imgops.lazy_map_tiles(
                    as_floats, next(tmp_path.glob("y.zarr.partial/*/image")), 8
                )
        result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    for level in "01":
        np.testing.assert_array_equal(
            zarr.open(target / level)[:], zarr.open(tmp_path / "whole.zarr" / level)[:]
        )

"""The tiled calls. They stand above the layers, since a symbolic call becomes one."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from tf_imgops._images import extras
from tf_imgops._images.naming import Naming
from tf_imgops._measuring import search
from tf_imgops._runtime import arguments, internals, layout, model_files, recording, tracing
from tf_imgops._runtime.arguments import Floats, Ints, TensorLike
from tf_imgops._tiling import fit, in_memory, plan, signature
from tf_imgops._tiling.options import Options, require_callable
from tf_imgops.layers import MapTiles


class Sliceable(Protocol):
    @property
    def shape(self) -> Any: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, index: Any, /) -> Any: ...


Image = Sliceable | str | os.PathLike[str]


def map_tiles(
    fn: Callable[..., Any],
    x: TensorLike | Mapping[str, TensorLike],
    tile_size: Ints | None = None,
    overlap: Floats | Ints = 0.25,
    *,
    blend: str | TensorLike = "gaussian",
    margin: Ints = 0,
    context: Ints = 0,
    multiple: Ints = 1,
    scale: Ints = 1,
    finish: str | Callable[[Any], Any] | None = None,
    mask: TensorLike | None = None,
    fill_value: complex | Sequence[complex] = 0,
    flips: Ints = (),
    batch_size: int = 4,
    full_batches: bool = False,
    jit_compile: bool | str = "auto",
    with_corners: bool = False,
    pad_mode: str | Sequence[str] = "constant",
    constant_value: complex | None = None,
    data_format: str | None = None,
    verbose: bool = False,
    name: str | None = None,
) -> Any:
    """Runs a model tile by tile over signals, images or volumes, and blends the results.

    With `margin=0` it gives the numbers of MONAI's `sliding_window_inference`.

    >>> model = keras.Sequential([keras.layers.Conv2D(5, 3, padding="same")])
    >>> x = tf.ones([1, 300, 500, 3])
    >>> tf_imgops.map_tiles(model, x, 128, margin=1).shape
    TensorShape([1, 300, 500, 5])
    >>> labels = tf_imgops.map_tiles(model, x, 128, margin=1, finish="argmax")
    >>> labels.shape, labels.dtype
    (TensorShape([1, 300, 500, 1]), tf.uint8)

    Args:
        fn: A Keras model, or any function of a batch of tiles. It returns floats, or a tuple, list
            or dict of them. It may change the channels, and scale each axis by a whole factor.
        x: A batch of signals, images or volumes, or one image; or a dict of such inputs.
        tile_size: An int, or one per spatial axis, with -1 for a whole axis. By default, the
            model's input size.
        overlap: Likewise. A float is a share of the tile, and an int is pixels.
        blend: "gaussian" favours the middle of each tile, and "constant" weighs all pixels alike.
            It may also be positive weights, shaped like a tile.
        margin: So many pixels on each side of a tile are left out, except at the image's edge. A
            convolutional model that looks no further then gives the result of a run without tiles.
        context: So many pixels on each side of a tile are eaten by `fn`, as by valid convolutions.
        multiple: The step of a model that pools. Every tile starts on a multiple of it.
        scale: What the model enlarges by, where with a context that gives the tile's own size.
        finish: "argmax", or a function of the blended scores that works pixel by pixel. The scores
            of the whole image then never exist.
        mask: Bools without a channel axis, at any resolution. Only tiles with a true pixel run.
        fill_value: The score of a pixel that no tile reaches, or one per channel. With "argmax",
            one number is its label.
        flips: Spatial axes, from 0. The results for every combination of flips are averaged.
        batch_size: The most tiles that `fn` gets at a time.
        full_batches: Gives `fn` exactly `batch_size` tiles every time.
        jit_compile: For an eager call. "auto" traces a Keras model, and on a GPU compiles it with
            XLA for large jobs. True always compiles, and False calls it as it is.
        with_corners: Calls `fn(tiles, corners)`, with each tile's image and first pixel.
        pad_mode: What lies outside the image, as `mode` of `pad_to`.
        constant_value: What mode "constant" pads with; 0 by default.
        data_format: "NCHW", "NHWC", "NCW", "NWC", or None for Keras's setting.
        verbose: Shows a progress bar, in an eager call.
        name: A name for the op.

    Returns:
        What `fn` returns, or `finish` makes of that, for the whole of `x`.
    """
    given = {key: value for key, value in locals().items() if key in Options._fields}
    require_callable(fn)
    if recording.holds_symbolic([*plan.named_inputs(x)[1], mask]):
        layer = MapTiles(fn, **given, data_format=data_format, name=arguments.op_name(name))
        return layer(x, mask=mask)
    tracing.refuse_other_backends("map_tiles", x)
    axes = layout.parse(data_format)
    return in_memory.map_tiles(fn, x, mask, Options.parse(given), axes, arguments.op_name(name))


def lazy_map_tiles(
    fn: Callable[..., Any] | str | os.PathLike[str],
    x: Image | Mapping[str, Image],
    tile_size: Ints | None = None,
    overlap: Floats | Ints = 0.25,
    *,
    chunks: Ints | None = None,
    axes: str | None = None,
    level: int = 0,
    blend: str | TensorLike = "gaussian",
    margin: Ints = 0,
    context: Ints = 0,
    multiple: Ints = 1,
    scale: Ints = 1,
    finish: str | Callable[[Any], Any] | None = None,
    mask: Sliceable | None = None,
    fill_value: complex | Sequence[complex] = 0,
    flips: Ints = (),
    batch_size: int = 4,
    full_batches: bool = False,
    jit_compile: bool | str = "auto",
    with_corners: bool = False,
    pad_mode: str | Sequence[str] = "constant",
    constant_value: complex | None = None,
    data_format: str | None = None,
    name: str | None = None,
) -> Any:
    """`map_tiles` for images that do not fit in memory. It gives a Dask array, and needs Dask.

    >>> slide = tf.ones([900, 1200, 3]).numpy()  # or a Zarr array of any size
    >>> labels = tf_imgops.lazy_map_tiles(tf.sin, slide, 256, finish="argmax", chunks=600)
    >>> labels.chunks, int(labels[:10, :10].compute().max())
    (((600, 300), (600, 600), (1,)), 0)

    Args:
        fn: As for `map_tiles`, or the path of a `.keras` file or a SavedModel. Its weights are
            those that it has at this call.
        x: A Dask array, or anything with `shape`, `dtype` and slicing; the path of a TIFF, a Zarr
            array or an OME-Zarr image; or a dict of such inputs.
        chunks: In pixels of `x`: an int, or one per spatial axis. By default, a chunk takes about
            256 MB while it runs.
        axes: A letter for each axis of `x`, such as "tczyx". By default, those that a file gives.
        level: Of a pyramid that is given by its path, from 0 for the finest.
        name: How the names of the Dask tasks begin.

    The other arguments are those of `map_tiles`. For progress, use Dask's own bar.

    Returns:
        A Dask array of what `map_tiles` would give, or a structure of them.
    """
    given = dict(locals())
    extras.require("lazy_map_tiles", "dask")
    call = _lazy_call(given, Options.parse(given), _opened(x, level))
    return tf.nest.pack_sequence_as(call.structure, call.results)


def map_tiles_to_file(
    fn: Callable[..., Any] | str | os.PathLike[str],
    x: Image | Mapping[str, Image],
    path: str | os.PathLike[str],
    tile_size: Ints | None = None,
    overlap: Floats | Ints = 0.25,
    *,
    overwrite: bool = False,
    resume: bool | None = None,
    verbose: bool = True,
    chunks: Ints | None = None,
    axes: str | None = None,
    level: int = 0,
    blend: str | TensorLike = "gaussian",
    margin: Ints = 0,
    context: Ints = 0,
    multiple: Ints = 1,
    scale: Ints = 1,
    finish: str | Callable[[Any], Any] | None = None,
    mask: Sliceable | None = None,
    fill_value: complex | Sequence[complex] = 0,
    flips: Ints = (),
    batch_size: int = 4,
    full_batches: bool = False,
    jit_compile: bool | str = "auto",
    with_corners: bool = False,
    pad_mode: str | Sequence[str] = "constant",
    constant_value: complex | None = None,
    data_format: str | None = None,
    name: str | None = None,
) -> str | os.PathLike[str]:
    """Runs a model over an image of any size, into a pyramid that viewers open.

    The same call goes on with a run that was stopped. It needs the extra `tf_imgops[slides]`.

    Args:
        path: Ending in ".zarr" for an OME-Zarr image, or in ".tif" or ".tiff" for an OME-TIFF.
        overwrite: Replaces an image of that format, once the new one is whole.
        resume: True goes on with an unfinished run although `fn` or `x` cannot be compared with its
            own, and False starts again.
        verbose: Shows a progress bar.

    The other arguments are those of `lazy_map_tiles`. There must be one result.

    Returns:
        `path`.
    """
    given = dict(locals())
    options, overwrite = Options.parse(given), arguments.flag("overwrite", overwrite)
    resume = resume if resume is None else arguments.flag("resume", resume)
    extras.require("map_tiles_to_file", "dask", "zarr", "tifffile")
    from tf_imgops._files import driver

    x = _opened(x, level)
    lazy = functools.partial(_lazy_call, given, options._replace(verbose=False), x)
    driver.write(lazy, fn, x, mask, path, int(level), overwrite, resume, options.verbose)
    return path


def measure_tiling(
    fn: Callable[..., Any] | str | os.PathLike[str],
    x: Image | TensorLike | Mapping[str, Image],
    tile_size: Ints | None = None,
    *,
    tolerance: float = 1e-4,
    axes: str | None = None,
    level: int = 0,
    data_format: str | None = None,
) -> search.Tiling:
    """Finds the options with which tiles give the result of a run without tiles, if any do.

    >>> model = keras.Sequential([keras.layers.Conv2D(5, 7, padding="same")])
    >>> found = tf_imgops.measure_tiling(model, tf.random.uniform([1, 500, 500, 3]))
    >>> found.exact, found.options
    (True, {'tile_size': (256, 256), 'margin': 3, 'multiple': 1, 'context': 0})

    Args:
        fn: As for `lazy_map_tiles`. It runs on a few tiles of `x`.
        x: Likewise. It is never read whole.
        tile_size: Rounded to one that the model takes. By default, the model's own, or one that
            wastes little.
        tolerance: The error that counts as none, as a share of the largest result.
        axes: As for `lazy_map_tiles`.
        level: Likewise.
        data_format: Likewise.

    Returns:
        `options` for `map_tiles`, and whether they are `exact`. Printed, it is a table of margins.
    """
    if not 0 <= (tolerance := float(arguments.number("tolerance", tolerance))) < 1:
        raise ValueError(f"tolerance must be a share in [0, 1), got {tolerance}")
    require_callable(fn := model_files.callable_of(model_files.read(fn)))
    model, where, x = signature.of(fn), layout.parse(data_format), _opened(x, level)
    x = plan.each_input(
        lambda v: v if hasattr(v, "shape") and not tf.is_tensor(v) else np.asarray(v), x
    )
    first = plan.named_inputs(x)[1][0]
    if (naming := Naming.of(axes, first, model.shape, tile_size, where.last)) is None:
        spatial = "zyx"[-len(where.spatial_axes("x", first.shape)) :]
        letters = "n" * (len(first.shape) > len(spatial) + 1) + (
            f"{spatial}c" if where.last else f"c{spatial}"
        )
        naming = Naming(
            letters, spatial, {"n": first.shape[0]} if "n" in letters else {}, where.last
        )
    batches = plan.each_input(naming.as_batch, x)
    shape = plan.named_inputs(batches)[1][0].shape
    if 0 in shape:
        raise ValueError(f"x has no pixels to tile: its shape is {list(first.shape)}")
    fit.stated_channels(model.shape, naming.layout, shape, not isinstance(x, dict))
    size = (
        None
        if tile_size is None
        else naming.layout.per_axis("tile_size", arguments.integers("tile_size", tile_size), shape)
    )
    return search.measure(model, batches, size, tolerance, naming.layout)


def _opened(x: Any, level: int) -> Any:
    return plan.each_input(lambda value: extras.opened_if_path(value, level), x)


def _lazy_call(given: dict[str, Any], options: Options, x: Any) -> Any:
    from tf_imgops._lazy import graph

    how = {name: given[name] for name in ("axes", "tile_size", "chunks")}
    where, name = layout.parse(given["data_format"]), arguments.op_name(given["name"])
    return graph.Call(given["fn"], x, given["mask"], options, where, **how, name=name)


internals.hide_from_autograph(map_tiles)
recording.FUNCTIONS["map_tiles"] = map_tiles

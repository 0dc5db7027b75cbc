"""The two tiled calls. They stand above the layers, since a symbolic call becomes one."""

import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from tf_imgops._runtime import arguments, internals, layout, recording, tracing
from tf_imgops._runtime.arguments import Floats, Ints, TensorLike
from tf_imgops._tiling import job
from tf_imgops._tiling.options import Options, require_callable
from tf_imgops.layers import MapTiles


class Sliceable(Protocol):
    @property
    def shape(self) -> Any: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, index: Any, /) -> Any: ...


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
    fill_value: complex = 0,
    flips: Ints = (),
    batch_size: int = 4,
    full_batches: bool = False,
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
        fill_value: The score of a pixel that no tile reaches.
        flips: Spatial axes, from 0. The results for every combination of flips are averaged.
        batch_size: The most tiles that `fn` gets at a time.
        full_batches: Gives `fn` exactly `batch_size` tiles every time.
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
    if recording.holds_symbolic([*job.named_inputs(x)[1], mask]):
        layer = MapTiles(fn, **given, data_format=data_format, name=arguments.op_name(name))
        return layer(x, mask=mask)
    tracing.refuse_other_backends("map_tiles", x)
    axes = layout.parse(data_format)
    return job.map_tiles(fn, x, mask, Options.parse(given), axes, arguments.op_name(name))


def lazy_map_tiles(
    fn: Callable[..., Any] | str | os.PathLike[str],
    x: Sliceable | Mapping[str, Sliceable],
    tile_size: Ints | None = None,
    overlap: Floats | Ints = 0.25,
    *,
    chunks: Ints | None = None,
    blend: str | TensorLike = "gaussian",
    margin: Ints = 0,
    context: Ints = 0,
    multiple: Ints = 1,
    scale: Ints = 1,
    finish: str | Callable[[Any], Any] | None = None,
    mask: Sliceable | None = None,
    fill_value: complex = 0,
    flips: Ints = (),
    batch_size: int = 4,
    full_batches: bool = False,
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
        x: A Dask array, or anything with `shape`, `dtype` and slicing; or a dict of such inputs.
        chunks: In pixels of `x`: an int, or one per spatial axis. By default, a chunk takes about
            256 MB while it runs.
        name: How the names of the Dask tasks begin.

    The other arguments are those of `map_tiles`. For progress, use Dask's own bar.

    Returns:
        A Dask array of what `map_tiles` would give, or a structure of them.
    """
    options = Options.parse(locals())
    if importlib.util.find_spec("dask") is None:
        raise ImportError("lazy_map_tiles needs Dask, which the extra tf_imgops[dask] installs")
    from tf_imgops._lazy import graph

    axes = layout.parse(data_format)
    return graph.map_tiles(fn, x, mask, chunks, options, axes, arguments.op_name(name))


internals.hide_from_autograph(map_tiles)
recording.FUNCTIONS["map_tiles"] = map_tiles

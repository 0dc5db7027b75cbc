"""What a run must share with the one that it resumes. None stands for what cannot be compared."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import dask.array
import keras
import numpy as np
import tensorflow as tf

from tf_imgops._images import extras
from tf_imgops._runtime import internals, model_files


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr((part.shape, part.dtype)).encode())
            for piece in np.nditer(
                part, ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=1 << 20
            ):
                digest.update(np.ascontiguousarray(piece).view(np.uint8).data)
        else:
            digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()


def of_function(fn: Any) -> str | None:
    """Of a model or of `finish`."""
    if isinstance(fn, model_files.SavedModel):
        return _digest(part for pair in sorted(fn.files.items()) for part in pair)
    if not isinstance(fn, keras.layers.Layer):
        return None if callable(fn) else repr(fn)
    layers = internals.sublayers(fn)
    if any(isinstance(layer, keras.layers.Lambda) for layer in layers):
        return None
    settings = [_settings(layer) for layer in layers if not isinstance(layer, keras.Model)]
    return _digest([settings, *(np.asarray(weight.numpy()) for weight in fn.weights)])


def _settings(layer: keras.layers.Layer) -> list[Any]:
    """Without its name, which is numbered anew each time that a model is built."""
    own = {name: getattr(value, "__name__", value) for name, value in vars(layer).items()}
    plain = {
        name: value for name, value in own.items() if isinstance(value, int | float | str | tuple)
    }
    return [
        type(layer).__name__,
        *sorted(pair for pair in plain.items() if pair[0][0] != "_" and pair[0] != "name"),
    ]


def files_behind(x: Any) -> Iterator[Path]:
    """The files or folders that an array reads, as far as it shows them."""
    store = getattr(x, "store", None)
    if isinstance(x, dask.array.Array):
        for layer in x.dask.layers.values():
            held = (
                layer.values()
                if layer.is_materialized()
                else [given for given, _ in getattr(layer, "indices", ())]
            )
            for value in itertools.islice(held, 8):  # a layer of tasks holds none
                yield from files_behind(getattr(value, "value", value))
    elif extras.is_file(x):
        yield x.path
    elif isinstance(
        root := getattr(store, "root", getattr(store, "path", None)), str | Path
    ):  # Zarr's
        yield from filter(Path.exists, [Path(root, x.path).resolve()])
    elif type(store).__module__.startswith("tifffile"):
        yield from (
            Path(page.parent.filehandle.path).resolve()
            for page in getattr(x.store, "_data", ())[:1]
        )
    elif isinstance(
        name := getattr(getattr(x, "file", x), "filename", None), str | os.PathLike
    ):  # HDF5's, a memory map's
        yield Path(name).resolve()
    elif dask.is_dask_collection(x) and hasattr(x, "data"):  # xarray's
        yield from files_behind(x.data)


def of_array(x: Any) -> str | None:
    """Files count as the same while their sizes and times are."""
    if x is None or isinstance(x, list | tuple) or tf.is_tensor(x) or type(x) is np.ndarray:
        return _digest([None if x is None else np.asarray(x)])
    stamps: list[Any] = []
    for root in files_behind(x):
        for path in sorted(_chunks_under(root)) if root.is_dir() else [root]:
            stamps.append(
                (str(path.relative_to(root)), (found := path.stat()).st_size, found.st_mtime_ns)
            )
    # Which part of the file it is.
    if isinstance(x, np.memmap):
        whole = x.base if isinstance(x.base, np.memmap) else x
        stamps += [whole.offset + x.ctypes.data - whole.ctypes.data, x.strides]
    return _digest([stamps, x.shape, str(x.dtype), getattr(x, "name", None)]) if stamps else None


def _chunks_under(root: Path) -> Iterator[Path]:
    """An image's labels lie within it, and so may the result."""
    for folder, folders, names in os.walk(root):
        folders[:] = [
            name
            for name in folders
            if name != "labels" and not name.endswith((".partial", ".zarr"))
        ]
        yield from (Path(folder, name) for name in names)


def of_options(options: dict[str, Any]) -> dict[str, str]:
    return {f"the option {name}": _digest([value]) for name, value in options.items()}

"""The arrays that people have, behind one way to read them that is safe on any scheduler."""

import contextlib
import mmap
import os
import platform
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import dask.array
import numpy as np
import tensorflow as tf

from tf_imgops._images.naming import Batched
from tf_imgops._runtime import arguments

# The packages whose arrays may be read by several threads at once. netCDF's crash, even on
# different files, so all others take turns under one lock.
_THREAD_SAFE = ("numpy", "zarr", "h5py", "tensorstore", "tf_imgops")
_turn = threading.RLock()


def opened(name: str, x: Any) -> Any:
    """A Dask array, a NumPy array in memory, or a `Reader`."""
    if dask.is_dask_collection(x) and not isinstance(x, dask.array.Array):
        x = x.data  # of xarray's
    if isinstance(x, dask.array.Array):
        if np.isnan(x.shape).any():
            raise ValueError(f"the shape {x.shape} is unknown; call compute_chunk_sizes() first")
        return x
    sliceable = all(hasattr(x, part) for part in ("shape", "dtype", "__getitem__"))
    if tf.is_tensor(x) or not sliceable:
        return np.asarray(arguments.unmasked(name, x))
    if not isinstance(x, np.ndarray):
        return Reader(x)
    if np.ma.isMaskedArray(x):
        x = arguments.unmasked(name, x)
    return Reader(x, file) if (file := _MappedFile.under(x)) else x


def batched(batch: Batched) -> Any:
    """The like, for one of those with named axes."""
    array = None if isinstance(batch.values, Reader) else batch.as_array()
    return Reader(batch) if array is None else array


def stored_chunks(x: Any) -> Sequence[int] | None:
    """The size of the parts that are decoded whole."""
    chunks = x.chunksize if isinstance(x, dask.array.Array) else getattr(x, "chunks", None)
    if not isinstance(chunks, tuple | list) or len(chunks) != len(x.shape):
        return None
    return chunks if all(isinstance(n, int | np.integer) for n in chunks) else None


class Reader:
    """Anything with slicing. Its dtype is that of a slice, which a scaled file does not declare."""

    def __init__(self, values: Any, file: "_MappedFile | None" = None) -> None:
        if type(getattr(values, "store", None)).__module__.startswith("tifffile"):
            from tf_imgops._images import tiff_store  # which needs Zarr

            values = tiff_store.with_ranges(values)
        self._values, self._file = values, file
        self._takes_turns = type(values).__module__.partition(".")[0] not in _THREAD_SAFE
        self.shape, self.chunks = tuple(map(int, values.shape)), stored_chunks(values)
        self.dtype = self[(slice(0, 0),) * len(self.shape)].dtype

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        with _turn if self._takes_turns else contextlib.nullcontext():
            return np.asanyarray(self._values[index])

    def __reduce__(self) -> tuple[Any, ...]:
        if self._file:
            self._file.require_unchanged()
            x = self._values
            return _mapped, (self._file, x.shape, x.dtype, x.strides)
        try:
            return _unpickled, (cloudpickle.dumps(self._values),)
        except Exception as error:
            raise TypeError(
                f"an array of type {type(self._values).__name__} cannot be sent to a worker: "
                f"{error}. Open it as a Zarr store, or compute on Dask's threads."
            ) from error


class _MappedFile(NamedTuple):
    """A memory map travels as this, and not as its values."""

    path: str
    offset: int  # of the array's first element
    host: str
    inode: int

    @classmethod
    def under(cls, x: np.ndarray) -> "_MappedFile | None":
        """None if no file holds its values, or no longer one of that name."""
        root: Any = x
        while isinstance(root, np.ndarray) and not isinstance(root.base, mmap.mmap):
            root = root.base
        if not isinstance(root, np.memmap) or not root.filename or root.mode == "c":
            return None
        path = os.path.realpath(root.filename)
        for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
            low, high = (int(end, 16) for end in line.split()[0].split("-"))
            if low <= root.ctypes.data < high and line.endswith(f" {path}"):
                offset = root.offset + x.ctypes.data - root.ctypes.data
                return cls(path, offset, platform.node(), os.stat(path).st_ino)
        return None

    def require_unchanged(self) -> None:
        # A shared disk need not show another host the same inodes.
        here = platform.node() == self.host
        if not os.path.exists(self.path) or (here and os.stat(self.path).st_ino != self.inode):
            raise FileNotFoundError(
                f"x is a memory map of {self.path}, which was replaced or deleted after the call, "
                "or which a worker cannot see. Call lazy_map_tiles again, or compute on threads."
            )


def _mapped(file: _MappedFile, shape: Any, dtype: Any, strides: Any) -> Reader:
    file.require_unchanged()
    data = np.memmap(file.path, np.uint8, "r")
    return Reader(np.ndarray(shape, dtype, data, file.offset, strides), file)


def _unpickled(data: bytes) -> Reader:
    return Reader(cloudpickle.loads(data))

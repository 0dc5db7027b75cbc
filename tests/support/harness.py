"""Runs the native ops without TensorFlow, through cc/testing/harness.cc."""

import ctypes
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from tests.support import op_calls

# The operators that have kernels of their own.
OPS = (
    "extract_glimpse",
    "im2col",
    "fold",
    "pad_v3",
    "resize_nearest",
    "extract_crops",
    "local_filter",
)
SCALARS = ("uint8", "uint16", "uint32", "uint64", "float16", "bfloat16", "float32", "float64")
COMPLEX_PARTS = {"complex64": "float32", "complex128": "float64"}
ALLOCATE = ctypes.CFUNCTYPE(
    ctypes.c_void_p, ctypes.c_int64, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_int64)
)


class Tensor(NamedTuple):
    """On the backend's device. `memory` keeps it alive."""

    memory: Any
    address: int
    dtype: str
    shape: tuple


def host_bytes(count):
    """Memory and its address. Nothing may count on its values."""
    memory = np.full(count + 256, 0xA5, np.uint8)
    memory = memory[-memory.ctypes.data % 256 :][:count]
    return memory, memory.ctypes.data


def encode_op(name, inputs, attributes):
    """The text and the words that cc/testing/operation_call.h reads."""
    pairs = [f"op=Imgops>{name}"]
    for key, value in attributes.items():
        items = np.ravel(int(value) if isinstance(value, bool) else value)
        pairs.append(f"{key}={','.join(map(str, items))}")
    words = []
    for x in inputs:
        scalar = SCALARS.index(COMPLEX_PARTS.get(x.dtype, x.dtype))
        words += [x.address, scalar, 1 + (x.dtype in COMPLEX_PARTS), len(x.shape), *x.shape]
    return " ".join(pairs), [int(word) for word in words]


def op_of(geometry, direction, dtype, addresses):
    """The name, inputs and attributes of one direction's op. `addresses` go by role."""
    name, roles, attributes = geometry.op(direction, addresses)
    dtypes = {"offsets": "float32", "seed": "uint64", "corners": "uint64"}
    if direction in (op_calls.BLEND, op_calls.BLEND_MEAN):
        dtypes["extra"] = "float64" if dtype in ("float64", "complex128") else "float32"
    inputs = [
        Tensor(None, addresses[role], dtypes.get(role, dtype), geometry.shapes[role])
        if role in addresses
        else Tensor(None, 0, dtype, (0,))
        for role in roles
    ]
    return name, inputs, attributes


class Library:
    def __init__(self, path):
        self._library = ctypes.CDLL(str(path))
        for name in ("imgops_run_op", "imgops_isa", "imgops_unit"):
            getattr(self._library, name).restype = ctypes.c_char_p

    def instruction_sets(self):
        names = (self._library.imgops_isa(ctypes.c_size_t(i)) for i in itertools.count())
        return [name.decode() for name in itertools.takewhile(bool, names)]

    def bind(self, backend, geometry, direction, dtype, addresses, threads=1, allocate=host_bytes):
        """Returns a function that runs one direction, on and into the `addresses` of its roles."""
        role = op_calls.WRITTEN[direction]
        op = op_of(geometry, direction, dtype, addresses)
        launch = self.bind_op(backend, *op, allocate, threads, addresses[role])
        size = math.prod(geometry.shapes[role])

        def run():
            (output,) = launch()
            assert math.prod(output.shape) == size, f"the op wrote a tensor of {output.shape}"

        return run

    def bind_op(self, backend, op, inputs, attributes, allocate=host_bytes, threads=1, into=None):
        """Returns a function that runs an op by its name on Tensors, and gives its outputs."""
        text, words = encode_op(op, inputs, attributes)
        held = []

        @ALLOCATE
        def callback(count, scalar, rank, shape):
            is_output = rank >= 0
            memory = (None, into) if is_output and into is not None else allocate(count)
            held.append(
                Tensor(*memory, SCALARS[scalar], tuple(shape[:rank]) if is_output else None)
            )
            return held[-1].address

        encoded = (ctypes.c_int64 * len(words))(*words), ctypes.c_int64(len(words))
        arguments = backend.encode(), threads, text.encode(), *encoded, callback

        def run(_alive=inputs):
            held.clear()
            if error := self._library.imgops_run_op(*arguments):
                raise RuntimeError(error.decode())
            return [x for x in held if x.shape is not None]

        return run

    def units(self):
        """Each unit of the CPU's estimate, and its nanoseconds."""
        time, found = ctypes.c_double(), {}
        while name := self._library.imgops_unit(len(found), ctypes.byref(time)):
            found[name.decode()] = time.value
        return found

    def work_of(self, run):
        """How many of each unit the CPU's plan has counted for a call that `bind` gave."""
        units = self.units()
        counts = (ctypes.c_double * len(units))()
        self._library.imgops_take_work(counts)
        run()
        self._library.imgops_take_work(counts)
        return dict(zip(units, counts, strict=True))

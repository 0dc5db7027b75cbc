"""Calls the C++ kernels directly, through cc/testing/harness.cc."""

import ctypes
import dataclasses
import itertools
from typing import Any, NamedTuple

import numpy as np

from tests.support import reference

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
FORWARD, ADJOINT, BLEND, BLEND_MEAN, SECOND_GRAD, SHARES = range(6)
PAD_MODES = ("constant", "edge", "reflect", "symmetric", "circular")
NOISES = ("zero", "uniform", "gaussian")
SCALARS = ("uint8", "uint16", "uint32", "uint64", "float16", "bfloat16", "float32", "float64")
COMPLEX_PARTS = {"complex64": "float32", "complex128": "float64"}


@dataclasses.dataclass
class Geometry:
    """A linear map from an image; see `Call` in cc/testing/call.h."""

    family: int
    channels_last: bool
    image: tuple
    lists: list


def describe(op, image, result, arguments):
    """The geometry of `op`, any but fold, between shapes `image` and `result`."""
    get = arguments.get
    last = reference.is_channels_last(
        get("data_format", "NHWC" if op == "extract_glimpse" else "NCHW")
    )
    if op == "local_filter":
        image = (
            (1, *image)
            if reference.is_one_image(np.empty([0] * len(image)), get("data_format"))
            else image
        )
        inside = isinstance(get("padding"), str) and get("padding") == "inside"
        window = window_of_fold(arguments | {"padding": 0 if inside else get("padding", "same")})
        own = [reference.per_axis(get("upsample", 1), len(image) - 2), [inside, get("groups", 1)]]
        return Geometry(5, last, image, describe("im2col", image, None, window).lists + own)
    if op == "extract_crops":
        size, margins = (reference.per_axis(get(n, 0), len(image) - 2) for n in ("size", "margins"))
        return Geometry(
            4, last, image, [size, np.shape(get("corners")), margins, ["margins" in arguments]]
        )
    if op == "pad_v3":
        modes = [PAD_MODES.index(mode) for mode in np.atleast_1d(get("mode", "constant"))]
        flags = [get("paddings_contiguous", True), get("strict", True)]
        return Geometry(0, last, image, [get("paddings"), modes, flags])
    if op == "resize_nearest":
        rule = 5 if get("half_pixel_centers") else 4 if get("align_corners", True) else 3
        if get("data_format") in ("NWC", "NCW"):  # the kernel sees an image of one row
            image, result = (np.insert(shape, 2 - last, 1) for shape in (image, result))
        size = result[: len(result) - last][-3 if len(result) == 5 else -2 :]
        return Geometry(1, last, image, [size, [rule]])
    if op == "im2col":
        size = image[1:-1] if last else image[2:]
        window = [
            reference.per_axis(get(n, 1), len(size)) for n in ("ksizes", "strides", "dilations")
        ]
        same = isinstance(get("pads"), str) and get("pads") == "same"
        pads = reference.window_pads(0 if same else get("pads", 0), size, *window)
        return Geometry(2, last, image, [*window, np.ravel(pads), [same]])
    flags = [
        get("centered", True),
        get("normalized", True),
        get("interpolation") == "bilinear",
        NOISES.index(get("noise", "uniform")),
    ]
    return Geometry(3, last, image, [get("size"), np.shape(get("offsets")), [0, 0], flags])


def window_of_fold(arguments):
    """The arguments of the im2col whose adjoint a fold is."""
    names = {
        "kernel_size": "ksizes",
        "stride": "strides",
        "dilation": "dilations",
        "padding": "pads",
        "data_format": "data_format",
    }
    return {names[name]: value for name, value in arguments.items() if name in names}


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


def _recording(allocate, held):
    def callback(count, scalar, rank, shape):
        held.append(
            Tensor(*allocate(count), SCALARS[scalar], None if rank < 0 else tuple(shape[:rank]))
        )
        return held[-1].address

    return ALLOCATE(callback)


class Library:
    def __init__(self, path):
        self._library = ctypes.CDLL(str(path))
        for name in ("imgops_run", "imgops_run_op", "imgops_isa"):
            getattr(self._library, name).restype = ctypes.c_char_p

    def instruction_sets(self):
        names = (self._library.imgops_isa(ctypes.c_size_t(i)) for i in itertools.count())
        return [name.decode() for name in itertools.takewhile(bool, names)]

    def bind(self, backend, geometry, direction, dtype, addresses, threads=1, allocate=host_bytes):
        """Returns a function that runs the kernel. `addresses` follow the C++ `Buffers`."""
        call, scratch = encode_call(geometry, direction, dtype, addresses), []
        callback = _recording(allocate, scratch)

        def run():
            scratch.clear()
            if error := self._library.imgops_run(backend.encode(), threads, *call, callback):
                raise RuntimeError(error.decode())

        return run

    def bind_op(self, backend, op, inputs, attributes, allocate=host_bytes):
        """Returns a function that runs an op by its name on Tensors, and gives its outputs."""
        texts = {
            k: ",".join(map(str, np.ravel(v + 0 if isinstance(v, bool) else v)))
            for k, v in attributes.items()
        }
        text = " ".join([f"op=Imgops>{op}", *map("=".join, texts.items())]).encode()
        words = [
            n
            for x in inputs
            for n in (x.address, SCALARS.index(x.dtype), 1, len(x.shape), *x.shape)
        ]
        encoded, held = ((ctypes.c_int64 * len(words))(*words), ctypes.c_int64(len(words))), []
        callback = _recording(allocate, held)

        def run(_alive=inputs):
            held.clear()
            if error := self._library.imgops_run_op(backend.encode(), 1, text, *encoded, callback):
                raise RuntimeError(error.decode())
            return [x for x in held if x.shape is not None]

        return run

    def units(self):
        """Each unit of the CPU's estimate, and its nanoseconds."""
        self._library.imgops_unit.restype, time, found = ctypes.c_char_p, ctypes.c_double(), {}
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


def encode_call(geometry, direction, dtype, addresses):
    scalar = SCALARS.index(COMPLEX_PARTS.get(dtype, dtype))
    words = [
        geometry.family,
        direction,
        scalar,
        1 + (dtype in COMPLEX_PARTS),
        geometry.channels_last,
    ]
    for values in [geometry.image, *geometry.lists]:
        words += [len(values), *values]
    encoded = (ctypes.c_int64 * len(words))(*map(int, words))
    return encoded, ctypes.c_int64(len(words)), (ctypes.c_void_p * 6)(*addresses)

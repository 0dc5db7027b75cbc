"""Says whether the native ops may run on the GPU that a call is about to use."""

import concurrent.futures
import functools
import threading
from typing import Any

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, internals, library, self_check

_PIECE_BYTES = 8 << 20
_lock = threading.Lock()
# By device, and by whether XLA runs the kernels.
_verdicts: dict[tuple[str, bool], bool] = {}
# What CUDA says, and what helps.
_REMEDIES = {
    "driver version is insufficient": "Update the NVIDIA driver, or rebuild with an older nvcc",
    "unsupported toolchain": "Update the NVIDIA driver, or rebuild with an older nvcc",
    "no kernel image": "Name this GPU in TF_IMGOPS_CUDA_ARCHS, and rebuild",
    "invalid device function": "Name this GPU in TF_IMGOPS_CUDA_ARCHS, and rebuild",
}
_OTHERWISE = "Please report this. To do without the CUDA kernels, set TF_IMGOPS_CUDA=0 and rebuild"


@functools.cache
def _count() -> int:
    return sum(device.device_type == "GPU" for device in tf.config.list_logical_devices())


def in_use() -> str:
    """The GPU that an op made now would run on, or "". To touch another would reserve it whole."""
    if not _count() or internals.tracing_for_input_pipeline():
        return ""
    spec = tf.DeviceSpec.from_string(internals.requested_device())
    index = spec.device_index or 0
    # A GPU that this machine lacks is another task's, or is replaced by soft placement.
    return f"GPU:{index if index < _count() else 0}" if spec.device_type in (None, "GPU") else ""


def uploaded(name: str, value: Any) -> tf.Tensor:
    """As a tensor on the GPU in use, if any, so that many eager ops do not each copy it there."""
    device = in_use() if tf.executing_eagerly() else ""
    if not device:
        return arguments.tensor(name, value)
    is_plain = type(value) is np.ndarray and value.dtype.kind in "iuf" and value.dtype.isnative
    if not (is_plain and value.flags.carray and value.nbytes >= 2 * _PIECE_BYTES):
        return tf.identity(arguments.tensor(name, value))

    # TensorFlow would first copy the array on the host, which takes several times as long as the
    # bus does. Through DLPack it reads aligned pieces where they lie.
    def upload(piece: np.ndarray) -> tf.Tensor:
        with tf.device(device):
            return tf.identity(tf.experimental.dlpack.from_dlpack(piece.__dlpack__()))

    flat, first = value.reshape(-1), -value.ctypes.data % 64 // value.itemsize
    head, *pieces = np.split(flat, range(first, flat.size, _PIECE_BYTES // value.itemsize))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        return tf.reshape(tf.concat([tf.constant(head), *pool.map(upload, pieces)], 0), value.shape)


def has_tensor_cores() -> bool:
    """Whether an op made now would run on a GPU that has those of the fused attention kernel."""
    return bool(device := in_use()) and _has_tensor_cores(int(device.partition(":")[2]))


@functools.cache
def _has_tensor_cores(index: int) -> bool:
    # A physical GPU may be split into several logical ones.
    cards = tf.config.get_visible_devices("GPU")
    cards = [c for c in cards for _ in tf.config.get_logical_device_configuration(c) or [c]]
    details = tf.config.experimental.get_device_details(cards[index]) if index < len(cards) else {}
    nvcc = tuple(map(int, (library.build_info.get("cuda") or "0").split(".")))
    return bool(details.get("compute_capability", (0,)) >= (8, 0)) and nvcc >= (11, 8)


def runs_kernels(under_xla: bool = False) -> bool:
    """The first call for a GPU checks the kernels there."""
    if not (device := in_use()):
        return True
    key = (device, under_xla) if library.build_info["cuda"] else ("every GPU", False)
    with _lock:  # so that racing threads warn once
        if key not in _verdicts:
            try:
                problem = _problem(device, under_xla)
            except MemoryError:
                return False  # for this call; a full GPU is no verdict on the kernels
            _verdicts[key] = not problem
            if problem:
                message = f"tf_imgops: {problem}: {library.REBUILD}"
                arguments.warn(f"{message}\nUntil then the portable form runs.", RuntimeWarning)
        return _verdicts[key]


def _problem(device: str, under_xla: bool) -> str:
    if not library.build_info["cuda"]:
        why = library.build_info.get("cuda_problem", "no nvcc, or TF_IMGOPS_CUDA=0")
        return (
            f"there is a GPU, but the CUDA kernels were not built ({why}). With nvcc on the path "
            "and TF_IMGOPS_CUDA=1, run"
        )
    fault = self_check.fault(device, under_xla)
    return fault and f"the CUDA kernels fail on {device}: {fault}. {remedy(fault)}"


def remedy(fault: str) -> str:
    return next((text for sign, text in _REMEDIES.items() if sign in fault), _OTHERWISE)

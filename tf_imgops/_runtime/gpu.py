"""Checks the CUDA kernels against the CPU's, once, before a process first relies on them."""

import functools
import threading
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf_imgops._runtime import arguments, internals, library

_lock = threading.Lock()
# What CUDA says, and what helps.
_REMEDIES = {
    "driver version is insufficient": "Update the NVIDIA driver, or rebuild with an older nvcc",
    "unsupported toolchain": "Update the NVIDIA driver, or rebuild with an older nvcc",
    "no kernel image": "Name this GPU in TF_IMGOPS_CUDA_ARCHS, and rebuild",
    "invalid device function": "Name this GPU in TF_IMGOPS_CUDA_ARCHS, and rebuild",
}
_OTHERWISE = "Please report this. To do without the CUDA kernels, set TF_IMGOPS_CUDA=0 and rebuild"


def _probes() -> dict[str, Callable[[], tf.Tensor]]:
    """One small call of each kernel."""
    ops, rng, none = library.ops, np.random.default_rng(0), np.zeros(0, np.float32)
    x, dy = (np.float32(rng.integers(0, 8, shape)) for shape in [(2, 7, 9, 4), (2, 20, 2, 3, 4)])
    offsets, seed = np.float32(rng.integers(-8, 8, (2, 20, 2)) / 8), np.zeros(0, np.int64)
    pad = {"paddings": [2, 1, -1, 3], "modes": ["reflect"]}
    glimpse = {"size": [2, 3], "bilinear": True}
    window = [3, 3], [1, 1], [1, 1], [0] * 4
    corners, weights = (
        rng.integers(0, 7, (40, 3)) % [2, 7, 7],
        np.array([[1, 2, 3], [3, 2, 1]], np.float32),
    )
    crops, tiling = dy.reshape(40, 2, 3, 4), {"indexed": True, "channels_last": True}
    # Windows that lie far apart take the transposes, and a pixel with many readers takes a team.
    wide, apart = np.float32(rng.integers(0, 8, (1, 2, 16, 32))), ([4, 4], [4, 4], [1, 1], [0] * 4)
    return {
        "Pad": lambda: ops.imgops_pad(x, constant=none, **pad),
        "PadGrad": lambda: ops.imgops_pad_grad(dy.reshape(2, 3, 16, 10), **pad),
        "Fold": lambda: ops.imgops_fold(x, [4, 4], none, *window, mean=True),
        "Im2Col": lambda: ops.imgops_im2_col(wide, *apart),
        "Fold of patches": lambda: ops.imgops_fold(wide, [16, 32], none, *apart),
        "ResizeNearestGrad": lambda: ops.imgops_resize_nearest_grad(wide, [1, 2], "floor"),
        "Glimpse": lambda: ops.imgops_glimpse(x, offsets, seed, **glimpse),
        "GlimpseGrad": lambda: ops.imgops_glimpse_grad(dy, offsets, [7, 9], **glimpse),
        "GlimpseOffsetsGrad": lambda: ops.imgops_glimpse_offsets_grad(
            x, offsets, seed, dy, **glimpse
        ),
        "Crops": lambda: ops.imgops_crops(x, corners, [2, 3], none, **tiling),
        "CropsGrad": lambda: ops.imgops_crops_grad(crops, corners, [2, 7, 9], **tiling),
        "AddCrops": lambda: ops.imgops_add_crops(x, corners, weights, [0, 1], crops, True),
        "DivideByCover": lambda: ops.imgops_divide_by_cover(x, corners, weights, [0, 1], True),
    }


def _devices() -> list[str]:
    count = len(tf.config.get_visible_devices("GPU")) if library.build_info.get("cuda") else 0
    return [f"GPU:{number}" for number in range(count)]


def _run(probe: Callable[[], tf.Tensor], device: str) -> np.ndarray:
    with tf.device(device):
        return probe().numpy()


def _fault(device: str) -> str:
    for name, probe in _probes().items():
        expected = _run(probe, "CPU:0")
        try:
            if not np.allclose(_run(probe, device), expected, rtol=1e-5, atol=1e-4):
                return f"{name} gave a wrong answer"
        except tf.errors.OpError as error:
            return str(error.message)
    return ""


@functools.cache
def _problem() -> str:
    for device in _devices():
        with internals.eagerly():
            fault = _fault(device)
        if fault:
            remedy = next((text for sign, text in _REMEDIES.items() if sign in fault), _OTHERWISE)
            problem = f"the CUDA kernels fail on {device}: {fault}. {remedy}: {library.REBUILD}"
            arguments.warn(
                f"tf_imgops: {problem}\nUntil then the portable form runs.", RuntimeWarning
            )
            return problem
    return ""


@functools.cache
def is_trusted() -> bool:
    with _lock:  # so that racing threads warn once
        return not _problem()

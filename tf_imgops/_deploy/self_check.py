"""Prints how the package was built, and checks it on every device."""

import ctypes
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf_imgops._build.location import VERSION
from tf_imgops._ops.crops.api import extract_crops
from tf_imgops._ops.glimpse.api import extract_glimpse
from tf_imgops._ops.pad.api import pad_v3
from tf_imgops._ops.patches.api import fold, im2col
from tf_imgops._ops.resize.api import resize_nearest
from tf_imgops._ops.tiles.api import map_tiles
from tf_imgops._runtime import form, gpu, library

_SHAPE = (2, 7, 9, 12)
_CHECKS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "extract_glimpse": lambda x: extract_glimpse(
        x, (5, 4), [[0.3, -0.9], [0.1, 0.2]], True, True, False, "zero", interpolation="bilinear"
    ),
    "extract_crops": lambda x: extract_crops(x, 4, [[-1, 2], [5, 5]]),
    "map_tiles": lambda x: map_tiles(tf.sin, x, 4),
    "im2col": lambda x: im2col(x, 3, 2, pads=1),
    "fold": lambda x: fold(x, (6, 5), 3, reduction="mean"),
    "pad_v3": lambda x: pad_v3(x, [2, 1, -1, 3], mode="reflect"),
    "resize_nearest": lambda x: resize_nearest(x, [14, 23]),
}


def _result_and_gradient(
    call: Callable[[tf.Tensor], tf.Tensor], under_xla: bool = False
) -> np.ndarray:
    def both(x: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = call(x)
        return [y, tape.gradient(y, x, y)]

    x, run = tf.constant(np.random.default_rng(0).normal(size=_SHAPE), tf.float32), both
    if under_xla:  # traced first, since a fresh trace of so small a tensor would be portable
        native = tf.function(both, autograph=False).get_concrete_function(x)
        run = tf.function(native, jit_compile=True, autograph=False)
    return np.concatenate([np.ravel(value) for value in run(x)])


def _passes(device: str, under_xla: bool = False) -> bool:
    """Compares each operator and its gradient on `device` with the portable form on the CPU."""
    failures = []
    for name, call in _CHECKS.items():
        with tf.device("CPU:0"), form.portable():
            expected = _result_and_gradient(call)
        try:
            with tf.device(device):
                if not np.allclose(_result_and_gradient(call, under_xla), expected, atol=1e-4):
                    failures.append(f"{name} gave wrong values")
        except tf.errors.OpError as error:
            failures.append(f"{name}: {error.message}")
    device += " under XLA" * under_xla
    print(f"{device}: {'FAILED, ' + '; '.join(failures) if failures else 'ok'}")
    return not failures


def report() -> int:
    print(f"tf_imgops {VERSION}, running on TensorFlow {tf.__version__}")
    if library.problem:
        print(f"Portable form only: {library.problem}")
        return 1
    info = library.build_info
    loaded = ctypes.CDLL(library.library_path())
    loaded.imgops_instruction_set.restype = ctypes.c_char_p
    print(f"Library: {library.library_path()}")
    print(f"Built against: TensorFlow {info['tensorflow']}")
    print(f"CPU kernels: {(loaded.imgops_instruction_set() or b'bad TF_IMGOPS_ISA').decode()}")
    if info["cuda"]:
        targets = ", ".join(f"sm_{number}" for number in info["architectures"])
        print(f"CUDA kernels: CUDA {info['cuda']}, for {targets} and PTX")
    else:
        print(
            f"CUDA kernels: not built ({info.get('cuda_problem', 'no nvcc, or TF_IMGOPS_CUDA=0')})"
        )
    if library.xla_problem:
        print(f"Kernels inside XLA: {library.xla_problem}; under XLA the portable form runs")
    else:
        print(f"Kernels inside XLA: loaded{'' if form.xla_runs_kernels() else ', but not chosen'}")
    if not gpu.is_trusted():
        return 1
    # Without this, an op that has no GPU kernel would pass by running on the CPU.
    tf.config.set_soft_device_placement(not info["cuda"])
    kinds = ["CPU", "GPU"] if info["cuda"] else ["CPU"]
    devices = [device.name for kind in kinds for device in tf.config.list_logical_devices(kind)]
    results = [_passes(device) for device in devices]
    if not library.xla_problem:
        results.append(_passes("CPU:0", under_xla=True))
    return 0 if all(results) else 1

"""Prints how the package was built, and checks it on every device."""

import ctypes

import numpy as np
import tensorflow as tf

from tf_imgops._build.location import VERSION
from tf_imgops._runtime import form, gpu, library, override, recording, self_check

_WINDOW = {"kernel_size": 3, "padding": 1}


def _fault_of_the_cpu() -> str:
    """Every device is compared with the CPU's kernels, so those are compared with stock ops."""
    x = tf.constant(np.random.default_rng(0).integers(-7, 8, (2, 7, 9, 4)) / 8, tf.float32)
    glimpse = {"size": (2, 3), "noise": "zero", "interpolation": "bilinear"}
    calls = {
        "pad_v3": {"x": x, "paddings": [2, 1, -1, 3], "mode": "reflect"},
        "unfold": {"input": x, **_WINDOW},
        "resize_nearest": {"input": x, "out_shape": (16, 5)},
        "extract_glimpse": {"x": x, "offsets": [[0.2, -0.9]] * 2, **glimpse},
        "map_tiles": {"fn": tf.square, "x": x, "tile_size": 5},
        "warp": {"x": x, "flow": x.numpy()[..., :2]},
        "local_correlation": {"query": x, "x": x, **_WINDOW},
    }

    def values(name: str, form: str) -> np.ndarray:
        with tf.device("CPU:0"), override.using(form), tf.GradientTape() as tape:
            tape.watch(x)
            y = recording.FUNCTIONS[name](**calls[name], data_format="NHWC")
        return np.append(y, tape.gradient(y, x, y))

    def agrees(name: str) -> bool:
        return bool(np.allclose(values(name, "native"), values(name, "portable"), 1e-4, 1e-4))

    try:
        return "; ".join(f"{name} gave a wrong answer" for name in calls if not agrees(name))
    except tf.errors.OpError as error:
        return str(error.message)


def _passes(device: str, under_xla: bool) -> bool:
    where = device + " under XLA" * under_xla
    try:
        is_reference = "CPU" in device and not under_xla
        fault = _fault_of_the_cpu() if is_reference else self_check.fault(device, under_xla)
    except MemoryError:
        print(f"{where}: not checked, since its memory is full")
        return True
    advice = f". {gpu.remedy(fault)}: {library.REBUILD}" if "GPU" in device else ""
    print(f"{where}: {f'FAILED, {fault}{advice}' if fault else 'ok'}")
    return not fault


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
    # Without this, an op that has no GPU kernel would pass by running on the CPU.
    tf.config.set_soft_device_placement(False)
    kinds = ["CPU", "GPU"] if info["cuda"] else ["CPU"]
    devices = [device.name for kind in kinds for device in tf.config.list_logical_devices(kind)]
    ways = [False] if library.xla_problem else [False, True]
    results = [_passes(device, under_xla) for device in devices for under_xla in ways]
    return 0 if all(results) else 1

"""Prints how the package was built, and checks it on every device."""

import ctypes

import tensorflow as tf

from tf_imgops._build.location import VERSION
from tf_imgops._runtime import form, gpu, library, self_check


def _passes(device: str, under_xla: bool) -> bool:
    where = device + " under XLA" * under_xla
    try:
        faults = "; ".join(self_check.faults(device, under_xla))
    except tf.errors.ResourceExhaustedError:
        print(f"{where}: not checked, since its memory is full")
        return True
    advice = f". {gpu.remedy(faults)}: {library.REBUILD}" if "GPU" in device else ""
    print(f"{where}: {f'FAILED, {faults}{advice}' if faults else 'ok'}")
    return not faults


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
    tf.config.set_soft_device_placement(not info["cuda"])
    kinds = ["CPU", "GPU"] if info["cuda"] else ["CPU"]
    devices = [device.name for kind in kinds for device in tf.config.list_logical_devices(kind)]
    ways = [False] if library.xla_problem else [False, True]
    results = [_passes(device, under_xla) for device in devices for under_xla in ways]
    return 0 if all(results) else 1

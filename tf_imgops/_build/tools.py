"""The TensorFlow to build against, the CUDA compiler, and the settings of a build."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping

from . import settings

OLDEST, NEWEST = (2, 19), (2, 22)
SUPPORTED = f">={OLDEST[0]}.{OLDEST[1]},<{NEWEST[0]}.{NEWEST[1] + 1}"
# None of them can be imported with a later one, though not all say so.
NUMPY = "numpy<2.6"
_OLDEST_NVCC = (11, 7)
_PASCAL, _VOLTA = 60, 70

_ASK = """
import importlib.util, json
spec = importlib.util.find_spec("tensorflow")
if spec and spec.origin:  # an uninstalled one may leave an empty folder
    import tensorflow as tf
    flags = [tf.sysconfig.get_compile_flags(), tf.sysconfig.get_link_flags()]
    gpus = tf.sysconfig.get_build_info().get("cuda_compute_capabilities", [])
    print(json.dumps([tf.__version__, tf.sysconfig.get_include(), *flags, gpus]))
else:
    print("null")
"""


class BuildError(Exception):
    pass


def run(*command: str, cwd: os.PathLike[str] | None = None, env: Mapping[str, str] | None = None) -> str:
    try:
        result = subprocess.run(
            command, cwd=cwd, env=env, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise BuildError(f"cannot run {command[0]}: {error.strerror}") from None
    if result.returncode:
        raise BuildError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


@dataclasses.dataclass
class TensorFlow:
    version: str
    headers: str
    compile_flags: list[str]
    link_flags: list[str]
    gpus: list[str]

    @classmethod
    def find(cls, environment: Mapping[str, str] = os.environ) -> "TensorFlow | None":
        """The one that `import tensorflow` finds."""
        found = json.loads(run(sys.executable, "-c", _ASK, env=environment).splitlines()[-1])
        return cls(*found) if found else None

    @property
    def minor(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split(".")[:2]))

    @property
    def oldest_gpu(self) -> int:
        return min(map(int, re.findall(r"\d+", " ".join(self.gpus))), default=_PASCAL)


@dataclasses.dataclass
class Cuda:
    nvcc: str
    version: str
    architectures: list[int]

    @classmethod
    def find(cls, oldest_gpu: int = _PASCAL) -> "Cuda | None":
        wanted, nvcc = settings.flag("TF_IMGOPS_CUDA"), shutil.which(os.environ.get("NVCC", "nvcc"))
        if wanted and not nvcc:
            raise BuildError("TF_IMGOPS_CUDA=1, but nvcc is not on the path; NVCC can name it")
        if wanted is False or not nvcc:
            return None
        nvcc = os.path.abspath(nvcc)
        version = (re.findall(r"release (\d+\.\d+)", run(nvcc, "--version")) or ["0.0"])[0]
        if tuple(map(int, version.split("."))) < _OLDEST_NVCC:
            raise BuildError(f"nvcc {version} is older than {_OLDEST_NVCC[0]}.{_OLDEST_NVCC[1]}")
        if chosen := os.environ.get("TF_IMGOPS_CUDA_ARCHS"):
            return cls(nvcc, version, sorted(map(int, re.findall(r"\d+", chosen.replace(".", "")))))
        # Machine code also runs on the later GPUs of its major version.
        known = map(int, re.findall(r"sm_(\d+)", run(nvcc, "--list-gpu-code")))
        first = {n // 10: n for n in sorted(known, reverse=True) if n // 10 >= oldest_gpu // 10}
        return cls(nvcc, version, sorted(first.values()))

    def target_flags(self, least: int = 0) -> list[str]:
        """For kernels that use nothing newer than Volta, or than `least`. So one PTX serves for all
        GPUs from there on."""
        usable = [n for n in self.architectures if n >= least] or [least]
        older = [n for n in usable if n < _VOLTA]
        flags = []
        for group in filter(None, [older, usable[len(older) :]]):
            ptx = f"compute_{least or min(group[0], 75)}"
            targets = [f"sm_{n}" for n in group] + [ptx] * (group[-1] == usable[-1])
            flags.append(f"-gencode=arch={ptx},code=[{','.join(targets)}]")
        return [*flags, "-Wno-deprecated-gpu-targets", "-Xfatbin=-compress-all"]

    def link_flags(self) -> list[str]:
        plan = subprocess.run([self.nvcc, "--dryrun", "a.o"], capture_output=True, text=True).stderr
        folders = [f"-L{path}" for path in dict.fromkeys(re.findall(r'-L"?([^"\s]+)', plan))]
        return [*folders, "-lcudart_static", "-ldl", "-lrt", "-Wl,--exclude-libs,ALL"]

"""Compiles the op library, in parallel, and only what changed since the last build."""

import concurrent.futures
import dataclasses
import hashlib
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

# BUILD uses the same patterns and flags; tests/test_build_files.py compares them.
HOST_SOURCES = ("cc/ops/*.cc", "cc/core/*.cc", "cc/cpu/*.cc")
CUDA_SOURCES = ("cc/cuda/*.cu",)
# No fused multiply-add, so that every instruction set rounds alike.
HOST_FLAGS = ("-O3", "-DNDEBUG", "-fvisibility=hidden", "-ffp-contract=off", "-fno-trapping-math")
TURING = 75


def setting(name: str) -> bool | None:
    """An environment variable that is on, off or left to us."""
    value = os.environ.get(name, "").strip().lower()
    if value not in ("", "1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"{name} must be 1 or 0, got {value!r}")
    return value in ("1", "true", "yes", "on") if value else None


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@dataclasses.dataclass
class Cuda:
    nvcc: str
    version: str
    architectures: list[int]

    @classmethod
    def find(cls) -> "Cuda | None":
        wanted, nvcc = setting("TF_IMGOPS_CUDA"), shutil.which(os.environ.get("NVCC", "nvcc"))
        if wanted and not nvcc:
            raise RuntimeError("TF_IMGOPS_CUDA=1, but nvcc is not on the path; NVCC can name it")
        if wanted is False or not nvcc:
            return None
        version = re.findall(r"release ([\d.]+)", _output(nvcc, "--version"))[0]
        if chosen := os.environ.get("TF_IMGOPS_CUDA_ARCHS"):
            return cls(nvcc, version, sorted(map(int, re.findall(r"\d+", chosen.replace(".", "")))))
        # Machine code also runs on the later GPUs of its major version.
        known = map(int, re.findall(r"sm_(\d+)", _output(nvcc, "--list-gpu-code")))
        first = {n // 10: n for n in sorted(known, reverse=True) if n >= TURING}
        return cls(nvcc, version, sorted(first.values()))

    def compile_command(self) -> list[str]:
        # The kernels use nothing newer than Turing, so one PTX serves for every architecture.
        ptx = f"compute_{min(TURING, *self.architectures)}"
        targets = ",".join([*(f"sm_{n}" for n in self.architectures), ptx])
        flags = ["-std=c++17", "-O3", "-DNDEBUG", "--fmad=false", "-Xfatbin=-compress-all"]
        flags += ["-Xcompiler=-fPIC,-fvisibility=hidden", f"-gencode=arch={ptx},code=[{targets}]"]
        return [
            self.nvcc,
            *flags,
            *(["-Werror=all-warnings"] if setting("TF_IMGOPS_WERROR") else []),
        ]

    def link_flags(self) -> list[str]:
        plan = subprocess.run([self.nvcc, "--dryrun", "a.o"], capture_output=True, text=True).stderr
        folders = [f"-L{path}" for path in dict.fromkeys(re.findall(r'-L"?([^"\s]+)', plan))]
        return [*folders, "-lcudart_static", "-ldl", "-lrt", "-Wl,--exclude-libs,ALL"]


def _compile(command: list[str], source: Path, headers: bytes) -> Path:
    """Names the object after everything that went into it."""
    digest = hashlib.sha256(repr(command).encode() + headers + source.read_bytes()).hexdigest()
    target = Path("build/objects") / f"{source.stem}-{digest[:16]}.o"
    if not target.exists():
        print(f"compiling {source}", flush=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(f".{os.getpid()}.o")
        subprocess.run([*command, "-I.", "-c", str(source), "-o", str(partial)], check=True)
        partial.replace(target)
    return target


def _included(source: Path, seen: set[Path]) -> set[Path]:
    for name in re.findall(r'#include "(cc/[^"]+)"', source.read_text()):
        if Path(name) not in seen:
            seen.add(Path(name))
            _included(Path(name), seen)
    return seen


def compile_library(
    target: Path, version: str, compile_flags: list[str], link_flags: list[str], cuda: Cuda | None
) -> None:
    """The version and the flags are TensorFlow's."""
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    host = [*compiler, "-std=c++17", "-fPIC", *HOST_FLAGS]
    if setting("TF_IMGOPS_WERROR"):
        host += ["-Wall", "-Wextra", "-Werror"]
    # As system headers, TensorFlow's raise no warnings. Its version keeps stale objects out.
    glue = [re.sub("^-I", "-isystem", flag) for flag in compile_flags]
    glue += [f"-DIMGOPS_TENSORFLOW={version}", *(["-DIMGOPS_WITH_CUDA"] if cuda else [])]
    host += [flag for flag in compile_flags if "_GLIBCXX_USE_CXX11_ABI" in flag]

    jobs = []
    for pattern in (CUDA_SOURCES if cuda else ()) + HOST_SOURCES:
        for source in sorted(Path().glob(pattern)):
            command = cuda.compile_command() if cuda and source.suffix == ".cu" else host
            headers = b"".join(path.read_bytes() for path in sorted(_included(source, set())))
            jobs.append((command + glue * (source.parent.name == "ops"), source, headers))
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = [str(path) for path in pool.map(lambda job: _compile(*job), jobs)]

    # The CUDA runtime goes before TensorFlow, whose GPU build exports another version of it.
    libraries = [*(cuda.link_flags() if cuda else []), *link_flags, "-pthread"]
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([*compiler, "-shared", *objects, *libraries, "-o", str(target)], check=True)

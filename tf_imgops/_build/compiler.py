"""Compiles the libraries, in parallel, and only what changed since the last build."""

import concurrent.futures
import hashlib
import json
import os
import re
import runpy
import shlex
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from . import location, settings
from .tools import NEWEST, OLDEST, SUPPORTED, BuildError, Cuda, TensorFlow, run

# An installed package holds the sources; in a checkout they lie beside it.
ROOT = location.PACKAGE if (location.PACKAGE / "cc").is_dir() else location.PACKAGE.parent
_XLA_NEEDS = ("highwayhash", "farmhash_archive/src")
KERNELS = ("cc/core/*.cc", "cc/cpu/**/*.cc")


class Compiler:
    def __init__(self, tensorflow: TensorFlow, cuda: Cuda | None, objects: Path) -> None:
        self._tensorflow, self._cuda, self._objects = tensorflow, cuda, objects.absolute()
        self._cxx = shlex.split(os.environ.get("CXX") or "c++")
        flags, strict = runpy.run_path(str(ROOT / "cc/flags.bzl")), settings.flag("TF_IMGOPS_WERROR")
        self._host = [*self._cxx, *flags["HOST_FLAGS"].split()]
        self._host += ["-Wall", "-Wextra", "-Werror"] if strict else []
        self._host += [flag for flag in tensorflow.compile_flags if "CXX11_ABI" in flag]
        self._host += shlex.split(os.environ.get("CXXFLAGS", ""))
        self._versions = run(*self._cxx, "--version")
        if cuda:
            self._device = [cuda.nvcc, *flags["CUDA_FLAGS"].split()]
            self._device += ["-Werror=all-warnings"] if strict else []
            if os.environ.get("CXX"):  # nvcc takes one program, without a wrapper or flags
                self._device += ["-ccbin", [word for word in self._cxx if word[0] != "-"][-1]]
            self._nvcc_version = run(cuda.nvcc, "--version")

    def _command(self, source: Path) -> list[str]:
        if self._cuda and source.suffix == ".cu":
            return self._device + self._cuda.target_flags(80 if source.stem.endswith("_sm80") else 0)
        if source.parts[1] not in ("ops", "xla"):
            return self._host
        # As system headers, TensorFlow's raise no warnings. Its version keeps stale objects out.
        glue = [re.sub("^-I", "-isystem", flag) for flag in self._tensorflow.compile_flags]
        glue += [f"-DIMGOPS_TENSORFLOW={self._tensorflow.version}"]
        if source.parts[1] == "xla":
            folders = [f"{self._tensorflow.headers}/external/{name}" for name in _XLA_NEEDS]
            glue += [f"-isystem{folder}" for folder in folders] + ["-idirafter", "cc/xla/missing"]
            glue += ["-O1", "-fpermissive"]  # the headers are slow to optimise, and written for clang
        return self._host + glue + ["-DIMGOPS_WITH_CUDA"] * bool(self._cuda)

    def _compile(self, source: Path) -> Path:
        """Names the object after everything that went into it."""
        command = self._command(source)
        versions = [self._versions, self._nvcc_version if source.suffix == ".cu" else ""]
        texts = [(ROOT / path).read_bytes() for path in sorted(_included(source, {source}))]
        digest = hashlib.sha256(repr([command, versions, texts]).encode()).hexdigest()
        target = self._objects / f"{source.stem}-{digest[:16]}.o"
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_suffix(f".{os.getpid()}.o")
            run(*command, "-I.", "-c", str(source), "-o", str(partial), cwd=ROOT)
            partial.replace(target)
        return target

    def library(self, target: Path, pattern: str, *more_libraries: str, later: str = "") -> None:
        """Links the sources that match `pattern` with the kernels. Those that match `later` are for
        another library, and are only compiled, so that no core is idle at the end of this one."""
        patterns = (*["cc/cuda/*.cu"] * bool(self._cuda), pattern, *KERNELS)
        sources = [path.relative_to(ROOT) for p in patterns for path in sorted(ROOT.glob(p))]
        sources.sort(key=lambda source: source.parent.name != "targets")  # the slowest first
        objects, started = [], time.monotonic()
        pool = concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            ahead = [pool.submit(self._compile, path.relative_to(ROOT)) for path in (ROOT.glob(later) if later else ())]
            for source, made in zip(sources, pool.map(self._compile, sources), strict=True):
                objects.append(str(made))
                done = f"{len(objects)}/{len(sources)}, {time.monotonic() - started:.0f} s"
                print(f"{target.name} [{done}] {source}", flush=True)
            concurrent.futures.wait(ahead)
        finally:
            pool.shutdown(cancel_futures=True)
        # The CUDA runtime goes before TensorFlow, whose GPU build exports another version of it.
        libraries = [*(self._cuda.link_flags() if self._cuda else []), *self._tensorflow.link_flags]
        flags = shlex.split(f"{os.environ.get('CXXFLAGS', '')} {os.environ.get('LDFLAGS', '')}")
        run(*self._cxx, *flags, "-shared", *objects, *libraries, *more_libraries, "-pthread", "-o", str(target))


def _included(source: Path, seen: set[Path]) -> set[Path]:
    for name in re.findall(r'"(cc/[^"]+\.h)"', (ROOT / source).read_text()):
        if Path(name) not in seen:
            seen.add(Path(name))
            _included(Path(name), seen)
    return seen


def _went_without(part: str, error: BuildError) -> str:
    print(f"warning: building without {part}: {error}", file=sys.stderr, flush=True)
    lines = str(error).splitlines()
    return next((line for line in lines if "error" in line), lines[0])


def _build_into(folder: Path, tensorflow: TensorFlow, objects: Path) -> dict[str, Any]:
    info: dict[str, Any] = {"tf_imgops": location.VERSION, "tensorflow": tensorflow.version}
    cuda, later = None, "" if settings.flag("TF_IMGOPS_XLA") is False else "cc/xla/*.cc"
    try:
        if cuda := Cuda.find(tensorflow.oldest_gpu):
            Compiler(tensorflow, cuda, objects).library(folder / location.LIBRARY, "cc/ops/*.cc", later=later)
    except BuildError as error:
        if settings.flag("TF_IMGOPS_CUDA"):
            raise
        cuda, info["cuda_problem"] = None, _went_without("the CUDA kernels", error)
    if not cuda:
        Compiler(tensorflow, None, objects).library(folder / location.LIBRARY, "cc/ops/*.cc", later=later)
    try:
        if settings.flag("TF_IMGOPS_XLA") is False:
            info["xla_problem"] = "TF_IMGOPS_XLA=0"
        else:
            target, needs = folder / location.XLA_LIBRARY, "-l:libtensorflow_cc.so.2"
            Compiler(tensorflow, cuda, objects).library(target, "cc/xla/*.cc", needs)
    except BuildError as error:
        if settings.flag("TF_IMGOPS_XLA"):
            raise
        info["xla_problem"] = _went_without("the kernels for XLA", error)
    return info | {"cuda": cuda and cuda.version, "architectures": cuda and cuda.architectures}


def build(folder: Path, tensorflow: TensorFlow, objects: Path) -> None:
    """A failure leaves the libraries in `folder` as they were."""
    if tensorflow.minor < OLDEST:
        raise BuildError(f"tf_imgops needs TensorFlow {SUPPORTED}, found {tensorflow.version}")
    if tensorflow.minor > NEWEST:
        print(f"warning: TensorFlow {tensorflow.version} is untested", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.absolute(), prefix=".build-") as name:
        new = Path(name)
        (new / location.INFO).write_text(json.dumps(_build_into(new, tensorflow, objects)))
        # Files are replaced, never rewritten: a process may have one loaded, and uv shares them.
        # Without the description, no library is loaded, so it goes first and comes last.
        files = [location.XLA_LIBRARY, location.LIBRARY, location.INFO]
        for file in reversed(files):
            (folder / file).unlink(missing_ok=True)
        for file in files:
            if (new / file).exists():
                (new / file).replace(folder / file)

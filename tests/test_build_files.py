"""BUILD and setup.py compile the same sources with the same flags."""

import re

from build_support import compile_library
from tests.operators import ROOT

BUILD = (ROOT / "BUILD").read_text()


def test_the_source_patterns_match():
    patterns = set(re.findall(r'"(cc/\w+/\*\.c[cu])"', BUILD))
    assert patterns == {*compile_library.HOST_SOURCES, *compile_library.CUDA_SOURCES}
    built = {path for pattern in patterns for path in ROOT.glob(pattern)}
    assert built == set(ROOT.glob("cc/**/*.c[cu]")) - set(ROOT.glob("cc/testing/*"))


def test_the_flags_match():
    flags = re.findall(r'"(.+)"', BUILD.split("HOST_FLAGS = [")[1].split("]")[0])
    assert tuple(flags) == compile_library.HOST_FLAGS


def test_settings_choose_the_cuda_build(monkeypatch, tmp_path):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text("#!/bin/sh\necho release 12.8, sm_70 sm_75 sm_80 sm_86 sm_90 sm_120 sm_100\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("NVCC", str(nvcc))
    monkeypatch.delenv("TF_IMGOPS_CUDA", raising=False)
    monkeypatch.delenv("TF_IMGOPS_CUDA_ARCHS", raising=False)
    assert compile_library.Cuda.find().architectures == [75, 80, 90, 100, 120]
    monkeypatch.setenv("TF_IMGOPS_CUDA_ARCHS", "sm_90; 8.6")
    assert "code=[sm_86,sm_90,compute_75]" in " ".join(
        compile_library.Cuda.find().compile_command()
    )
    monkeypatch.setenv("TF_IMGOPS_CUDA", "Off")
    assert compile_library.Cuda.find() is None

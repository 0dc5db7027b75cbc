"""The build's choices, with stand-ins for the compilers."""

import json
import sys

import pytest

from tf_imgops._build import compiler, location, tools

TENSORFLOW = tools.TensorFlow("2.22.1", "/include", [], [], [])
# Logs its arguments, and makes the file after -o.
COMPILER = """#!/bin/sh
case "$1" in --version|--list-gpu-code) echo "{says}"; exit;; esac
echo "$@" >> "$0.log"
{then}
while [ $# -gt 1 ]; do [ "$1" = -o ] && echo made > "$2"; shift; done; true
"""


@pytest.fixture
def fake(tmp_path, monkeypatch):
    for name in (
        "TF_IMGOPS_CUDA",
        "TF_IMGOPS_CUDA_ARCHS",
        "TF_IMGOPS_WERROR",
        "TF_IMGOPS_XLA",
        "CXXFLAGS",
    ):
        monkeypatch.delenv(name, raising=False)

    def make(variable, says, then=""):
        (tmp_path / variable).write_text(COMPILER.format(says=says, then=then))
        (tmp_path / variable).chmod(0o755)
        monkeypatch.setenv(variable, str(tmp_path / variable))

    make("CXX", "g++ 12")
    make("NVCC", "release 12.8, sm_52 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_90 sm_120 sm_100")
    return make


def build(folder):
    """The description of the build, and the host compiler's commands."""
    (folder / "CXX.log").write_text("")
    compiler.build(folder / "out", TENSORFLOW, folder / "objects")
    commands = [line for line in (folder / "CXX.log").read_text().splitlines() if " -c " in line]
    return json.loads((folder / "out" / location.INFO).read_text()), commands


def test_every_gpu_that_nvcc_and_tensorflow_know_is_built_for(fake, monkeypatch):
    assert tools.Cuda.find().architectures == [60, 70, 80, 90, 100, 120]
    assert tools.Cuda.find().target_flags()[:2] == [
        "-gencode=arch=compute_60,code=[sm_60]",
        "-gencode=arch=compute_70,code=[sm_70,sm_80,sm_90,sm_100,sm_120,compute_70]",
    ]
    monkeypatch.setenv("TF_IMGOPS_CUDA_ARCHS", "sm_90; 8.6")
    assert "code=[sm_86,sm_90,compute_75]" in tools.Cuda.find().target_flags()[0]
    monkeypatch.setenv("TF_IMGOPS_CUDA", "Off")
    assert tools.Cuda.find() is None


@pytest.mark.parametrize(
    ("says", "then", "reason"),
    [
        ("release 11.2, sm_75", "", "older than 11.7"),
        ("release 12.1, sm_75", "echo error: unsupported GNU version; exit 1", "unsupported GNU"),
    ],
)
def test_an_unusable_nvcc_gives_a_cpu_build(
    fake, tmp_path, capsys, monkeypatch, says, then, reason
):
    fake("NVCC", says, then)
    info, _ = build(tmp_path)
    assert info["cuda"] is None
    assert reason in info["cuda_problem"]
    assert reason in capsys.readouterr().err
    monkeypatch.setenv("TF_IMGOPS_CUDA", "1")
    with pytest.raises(tools.BuildError, match=reason):
        build(tmp_path)
    assert (tmp_path / "out" / location.LIBRARY).exists()


def test_the_library_for_xla_may_fail_to_build(fake, tmp_path):
    fake("CXX", "g++ 12", 'case "$*" in *lowering.cc*) echo error: no such header; exit 1;; esac')
    assert build(tmp_path)[0]["xla_problem"] == "error: no such header"
    assert {path.name for path in (tmp_path / "out").iterdir()} == {location.LIBRARY, location.INFO}


def test_objects_are_reused_until_the_compiler_or_its_flags_change(fake, tmp_path, monkeypatch):
    count = len(build(tmp_path)[1])
    assert count > 10
    assert build(tmp_path)[1] == []
    fake("CXX", "g++ 13")
    assert len(build(tmp_path)[1]) == count
    monkeypatch.setenv("CXXFLAGS", "-DMINE='a b'")
    assert sum("-DMINE=a b" in command for command in build(tmp_path)[1]) == count


def test_nvcc_is_told_of_the_host_compiler(fake, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", f"env {tmp_path / 'CXX'} -pipe")
    build(tmp_path)
    assert f"-ccbin {tmp_path / 'CXX'} " in (tmp_path / "NVCC.log").read_text()


def stand_in_for_tensorflow(version):
    return (
        f"import unittest.mock as m; __version__ = '{version}'; sysconfig = m.Mock(**{{"
        "'get_include.return_value': '', 'get_compile_flags.return_value': [],"
        "'get_link_flags.return_value': [],"
        "'get_build_info.return_value': {'cuda_compute_capabilities': ['sm_70', 'compute_90']}})"
    )


def test_the_tensorflow_that_python_imports_is_found(tmp_path):
    (tmp_path / "tensorflow_cpu-2.20.0.dist-info").mkdir()
    (tmp_path / "tensorflow.py").write_text(stand_in_for_tensorflow("2.19.9"))
    found = tools.TensorFlow.find({"PYTHONPATH": str(tmp_path), "PATH": sys.prefix})
    assert (found.version, found.oldest_gpu) == ("2.19.9", 70)

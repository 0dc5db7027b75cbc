"""Installs the package as users do, into new environments. These tests download TensorFlow."""

import shutil
import sys

import pytest

from build_support import find_tensorflow
from tests.operators import ROOT, run_python

pytestmark = pytest.mark.packaging
OLDEST, NEWEST = (".".join(map(str, v)) for v in (find_tensorflow.OLDEST, find_tensorflow.NEWEST))
USE = "import tf_imgops; print(tf_imgops.pad_v3([1], [1, 0], 7).numpy())"


@pytest.fixture
def python(tmp_path):
    """Runs the Python of an empty environment, outside the checkout."""
    run_python("-m", "venv", tmp_path / "venv")

    def run(*arguments, **settings):
        settings = {"PYTHONPATH": "", "TF_IMGOPS_REQUIRE_NATIVE": "0", **settings}
        return run_python(*arguments, cwd=tmp_path, python=tmp_path / "venv/bin/python", **settings)

    yield run
    shutil.rmtree(tmp_path / "venv")


def install(python, *arguments, **settings):
    python("-m", "pip", "install", "--no-compile", *arguments, **settings)


def test_the_oldest_tensorflow_is_built_against_kept_and_then_upgraded(python, tmp_path):
    install(python, f"tensorflow-cpu=={OLDEST}.*", "pytest")
    before = set(python("-m", "pip", "freeze").stdout.splitlines())
    install(python, ROOT)
    after = set(python("-m", "pip", "freeze").stdout.splitlines())
    assert before < after
    assert len(after - before) == 1
    assert f"Built against: TensorFlow {OLDEST}" in python("-m", "tf_imgops").stdout

    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    files = [
        f"tests/test_{name}.py" for name in ("conformance", "arguments", "gradients", "layers")
    ]
    quick = "(recorded and eager) or bit_for_bit or faults or third_order or mapped or saving"
    python("-m", "pytest", "-qx", *files, "-k", quick, TF_IMGOPS_REQUIRE_NATIVE="1")

    install(python, f"tensorflow-cpu=={NEWEST}.*")
    result = python("-c", USE)
    assert result.stdout == "[7 1]\n"
    assert result.stderr.count(f"built for TensorFlow {OLDEST}") == 1


def test_an_empty_environment_gets_tensorflow_with_the_sdist(python, tmp_path):
    build = "import sys, setuptools.build_meta as b; b.build_sdist(sys.argv[1])"
    run_python("-c", build, tmp_path, python=sys.executable)
    (sdist,) = tmp_path.glob("*.tar.gz")
    install(python, sdist, TF_IMGOPS_CUDA="0")
    report = python("-m", "tf_imgops").stdout
    assert f"Built against: TensorFlow {NEWEST}" in report
    assert "CUDA kernels: not built" in report

    without_compiler = {"TF_IMGOPS_NATIVE": "0", "CXX": "false"}
    install(python, "--force-reinstall", "--no-deps", f"git+file://{ROOT}", **without_compiler)
    result = python("-c", USE)
    assert result.stdout == "[7 1]\n"
    assert "installed without its native library" in result.stderr

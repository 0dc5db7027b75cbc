"""Installs the package as users do, into new environments. These tests download TensorFlow."""

import json
import os
import shutil
import sys
import zipfile

import pytest

from tests.build_tools.test_compiler import COMPILER, stand_in_for_tensorflow
from tests.manual.test_pages import SLIDE, blocks
from tests.support.processes import ROOT, run_python
from tf_imgops._build import tools

pytestmark = pytest.mark.packaging
OLDEST, NEWEST = (".".join(map(str, version)) for version in (tools.OLDEST, tools.NEWEST))
USE = "import tf_imgops; print(tf_imgops.pad_v3([1], [1, 0], 7).numpy())"
EXPORT = """
import numpy as np, tensorflow as tf, tf_imgops
from tests.support import models
model, x = models.small_model(), models.images(2)
tf_imgops.export_portable(model, "model")
loaded = tf.saved_model.load("model")
np.testing.assert_allclose(loaded.serve(x), model(x), atol=1e-5)
"""
NO_COMPILER = {"TF_IMGOPS_NATIVE": "0", "CXX": "false"}


class Environment:
    """An empty one, outside the checkout. It shares the checkout's objects, to save minutes."""

    def __init__(self, folder, python=sys.executable):
        self.folder, self.python = folder, folder / "venv/bin/python"
        run_python("-m", "venv", folder / "venv", python=python)
        (folder / "tf_imgops").mkdir()
        (folder / "tf_imgops/objects").symlink_to(ROOT / "build/objects")
        (folder / "work").mkdir()

    def run(self, *arguments, **settings):
        settings = {"PYTHONPATH": "", "TF_IMGOPS_REQUIRE_NATIVE": "0", **settings}
        settings["XDG_CACHE_HOME"] = str(self.folder)
        return run_python(*arguments, cwd=self.folder / "work", python=self.python, **settings)

    def pip(self, *arguments, **settings):
        self.run("-m", "pip", "install", "--no-compile", *arguments, **settings)

    def uv(self, *arguments, **settings):
        certificates = {"SSL_CERT_FILE": os.environ["PIP_CERT"]} if "PIP_CERT" in os.environ else {}
        command = ["-m", "uv", "pip", "install", "--python", self.python, *arguments]
        run_python(*command, python=sys.executable, PYTHONPATH="", **certificates, **settings)

    def tensorflows(self):
        found = self.folder.glob("venv/lib/*/site-packages/tensorflow*.dist-info")
        return [path.stem for path in found if "gcs_filesystem" not in path.name]


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path)
    shutil.rmtree(tmp_path / "venv")


def test_the_oldest_tensorflow_is_built_against_and_kept(environment):
    # In one command, the build cannot see the TensorFlow that it will meet.
    environment.pip(f"tensorflow-cpu=={OLDEST}.*", "pytest", ROOT, **NO_COMPILER)
    (mine,) = environment.tensorflows()
    assert mine.startswith(f"tensorflow_cpu-{OLDEST}")
    assert "installed without its native library" in environment.run("-c", USE).stderr
    environment.uv("--reinstall-package", "tf_imgops", ROOT, **NO_COMPILER)
    assert environment.tensorflows() == [mine]
    environment.pip(ROOT)
    assert environment.tensorflows() == [mine]
    report = environment.run("-m", "tf_imgops").stdout
    assert f"Built against: TensorFlow {OLDEST}" in report
    assert "under XLA: ok" in report

    shutil.copytree(ROOT / "tests", environment.folder / "work/tests")
    quick = (
        "(recorded and eager) or bit_for_bit or faults or third_order or saving or internals"
        " or arguments_are_passed_on or stored"
    )
    folders = [f"tests/{name}" for name in ("ops", "layers", "runtime", "deploy")]
    environment.run("-m", "pytest", "-qx", *folders, "-k", quick, TF_IMGOPS_REQUIRE_NATIVE="1")

    environment.pip("keras==3.5.0")  # the oldest that this TensorFlow allows
    environment.run("-c", EXPORT)


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    build = "import sys, setuptools.build_meta as b; b.build_sdist(sys.argv[1])"
    run_python("-c", build, folder, python=sys.executable)
    return next(folder.glob("*.tar.gz"))


def write_stand_in(folder, name, version):
    """A wheel that pip prefers to the real one, since its version is later."""
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr("tensorflow/__init__.py", stand_in_for_tensorflow(version))
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "tensorflow/__init__.py,,")


def test_which_tensorflow_each_way_of_calling_pip_brings(environment, sdist):
    work, mine = environment.folder / "work", f"tensorflow-cpu=={OLDEST}.*"
    write_stand_in(work, "tensorflow", f"{NEWEST}.99")
    write_stand_in(work, "tensorflow_cpu", f"{OLDEST}.99")
    (work / "r.txt").write_text(f"{mine}\n{sdist}\n")
    (work / "app").mkdir()
    project = (
        f'name = "app"\nversion = "1"\ndependencies = ["{mine}", "tf_imgops @ {sdist.as_uri()}"]'
    )
    (work / "app/pyproject.toml").write_text(f"[project]\n{project}")
    for arguments, expected in [
        (["-qr", "r.txt"], "tensorflow_cpu"),
        (["./app"], "tensorflow_cpu"),
        ([sdist], "tensorflow"),
    ]:
        environment.pip("--dry-run", "--report", "report", "-f", work, *arguments, **NO_COMPILER)
        names = [
            item["metadata"]["name"]
            for item in json.loads((work / "report").read_text())["install"]
        ]
        assert [name for name in names if name.startswith("tensorflow")] == [expected]

    (work / "c++").write_text(COMPILER.format(says="g++ 12", then=""))
    (work / "c++").chmod(0o755)
    settings = {"CXX": str(work / "c++"), "TF_IMGOPS_CUDA": "0", "PIP_FIND_LINKS": str(work)}
    settings |= {"PIP_CACHE_DIR": str(work / "cache"), "PIP_NO_CACHE_DIR": ""}
    # The wheel that pip keeps from an install that brought TensorFlow brings none to the next.
    named = f"tf_imgops @ {sdist.as_uri()}"
    environment.pip(named, **settings)
    assert environment.tensorflows() == [f"tensorflow-{NEWEST}.99"]
    assert list(work.glob("cache/wheels/**/tf_imgops*.whl"))
    environment.run("-m", "pip", "uninstall", "-y", "tensorflow", "tf_imgops")
    environment.pip(mine, **settings)
    environment.pip(named, **settings)
    assert environment.tensorflows() == [f"tensorflow_cpu-{OLDEST}.99"]

    for name, version in [("", OLDEST), (NEWEST, NEWEST)]:
        command = ["-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist]
        environment.run(*command, TF_IMGOPS_TENSORFLOW=name, **settings)
        with zipfile.ZipFile(next(work.glob("tf_imgops*.whl"))) as wheel:
            (metadata,) = [name for name in wheel.namelist() if name.endswith("METADATA")]
            assert b"Requires-Dist: tensorflow" not in wheel.read(metadata)
            assert (
                json.loads(wheel.read("tf_imgops/_build_info.json"))["tensorflow"]
                == f"{version}.99"
            )


def test_a_first_install_on_the_newest_python_and_then_an_upgrade(tmp_path):
    """With the newest releases of everything, from a git URL, as the README has it."""
    environment = Environment(tmp_path, os.environ.get("NEWEST_PYTHON", sys.executable))
    quick = {"TF_IMGOPS_CUDA": "0", "TF_IMGOPS_XLA": "0"}  # each takes a minute
    environment.pip(f"tf_imgops[slides] @ git+{ROOT.as_uri()}", **quick)
    (brought,) = environment.tensorflows()
    assert brought.startswith(f"tensorflow-{NEWEST}")
    assert "CPU:0: ok" in environment.run("-m", "tf_imgops").stdout
    script = "\n".join([SLIDE, *blocks("README.md")])
    environment.run("-c", script, TF_IMGOPS_REQUIRE_NATIVE="1")

    (package,) = environment.folder.glob("venv/lib/*/site-packages/tf_imgops")
    info = package / "_build_info.json"
    info.write_text(info.read_text().replace(NEWEST, OLDEST))
    result = environment.run("-c", USE)
    assert result.stdout == "[7 1]\n"
    assert "run: python -m tf_imgops build" in result.stderr
    report = environment.run(
        "-m", "tf_imgops", "build", TF_IMGOPS_REQUIRE_NATIVE="1", **quick
    ).stdout
    assert "cc/ops/op_kernels.cc" in report
    assert f"Built against: TensorFlow {NEWEST}" in report
    shutil.rmtree(tmp_path / "venv")

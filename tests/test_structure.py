"""The layout that docs/architecture.md describes."""

import ast
import inspect
import re
import subprocess

import pytest

import tf_imgops
from tests.support.cases import FULL
from tests.support.processes import ROOT

PACKAGE = ROOT / "tf_imgops"
MAY_IMPORT = {
    "_build": [],
    "_runtime": ["_runtime", "_build.location", "_build.settings", "_command_line"],
    "_ops": ["_ops", "_runtime"],
    "_tiling": ["_tiling", "_ops", "_runtime"],
    "_measuring": ["_measuring", "_tiling", "_runtime"],
    "_images": ["_images", "_runtime"],
    "_files": ["_files", "_images", "_lazy", "_tiling", "_runtime", "_tiled"],
    "_lazy": ["_lazy", "_images", "_tiling", "_runtime"],
    "layers": ["layers", "_tiling", "_ops", "_runtime", "_build.location"],
    "_deploy": ["_deploy", "_runtime", "_build.location"],
}
SHARED_BY_THE_CPU = r"core/|cpu/(simd/|\w+\.h)"
MAY_INCLUDE = {
    "core": "core/",
    "cpu/simd": SHARED_BY_THE_CPU,
    **{
        f"cpu/{family}": f"{SHARED_BY_THE_CPU}|cpu/{family}/"
        for family in ("map", "boxes", "local", "sample")
    },
    "cpu": "core/|cpu/",
    "cuda": "core/|cuda/",
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_flow_one_way(folder):
    for path in (PACKAGE / folder).rglob("*.py"):
        for name in imports(path):
            if name.startswith("tf_imgops"):
                assert name.startswith(tuple(f"tf_imgops.{f}" for f in MAY_IMPORT[folder])), (
                    path,
                    name,
                )
            if "_runtime.stock" in name:
                assert path.name == "portable.py", (path, name)
            if re.match(r"tf_imgops\._ops\.\w+\.portable", name):
                assert path.name in ("api.py", "portable.py", "gradient.py"), (path, name)


def test_every_operator_has_the_same_files():
    for folder in PACKAGE.glob("_ops/[a-z]*"):
        names = {path.stem for path in folder.glob("*.py")}
        assert names == {"__init__", "api", "geometry", "gradient", "portable"}, folder


def test_private_names_of_tensorflow_and_keras_stay_in_their_modules():
    private = r"\b(tf|keras)\.(\w+\.)*_(?!_version)|tensorflow\.(python|core)|keras\.src"
    users = [p.name for p in PACKAGE.rglob("*.py") if re.search(private, p.read_text())]
    assert sorted(users) == ["converters.py", "internals.py"]  # the first knows Keras's exporters


def test_public_parameters_have_real_types():
    for name in set(tf_imgops.__all__) - {"layers"}:
        for parameter in inspect.signature(getattr(tf_imgops, name)).parameters.values():
            if parameter.name not in ("args", "kwargs"):
                assert str(parameter.annotation) not in ("typing.Any", str(parameter.empty)), (
                    name,
                    parameter,
                )


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes_flow_one_way(folder):
    for path in (ROOT / "cc" / folder).rglob("*.*"):
        for name in re.findall(r'#include "(.*)"', path.read_text()):
            assert re.match(f"cc/({MAY_INCLUDE[folder]})", name), (path, name)


@pytest.mark.skipif(not FULL, reason="it parses the loops fifty times")
def test_each_header_of_the_loops_stands_alone():
    for_one_processor = ("avx2", "avx512", "neon", "x86_fma")
    headers = [p for p in ROOT.glob("cc/cpu/*/*.h") if p.stem not in for_one_processor]
    command = ["c++", "-std=c++17", "-I.", "-w", "-fsyntax-only", "-x", "c++", *headers]
    subprocess.run(command, cwd=ROOT, check=True)

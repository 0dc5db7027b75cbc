"""The code in the README and the docs runs, and their links lead somewhere."""

import doctest
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.processes import ROOT, run_python

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
# What the README's code takes for granted.
SLIDE = """
import numpy, zarr
pixels = numpy.random.default_rng(0).integers(0, 256, (600, 700, 3), "uint8")
zarr.create_array("slide.zarr", data=pixels)
"""


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme(tmp_path, monkeypatch):
    zarr, names = pytest.importorskip("zarr", "3.1"), {}
    monkeypatch.chdir(tmp_path)
    exec("\n".join([SLIDE, *blocks("README.md")]), names)
    slide = names["pixels"]
    assert names["model"].output_shape == (None, None, None, 16)
    assert names["scores"].shape == (1, 1000, 1500, 16)
    assert names["costs"].shape == (1, 1000, 1500, 9)
    untiled = np.argmax(names["model"](slide[None]), -1)[0]
    assert np.mean(zarr.open("labels.zarr/0")[0] == untiled) > 0.999


def test_the_tutorial(tmp_path):
    pytest.importorskip("onnxruntime")
    output = run_python("-c", "\n".join(blocks("docs/tutorial.md")), cwd=tmp_path).stdout
    shares = [float(share) for share in re.findall(r"([\d.]+)% of the pixels", output)]
    assert shares[0] > 85
    assert len(shares) == 4
    assert min(shares[1:]) > 99.9
    pictures = re.findall(r"images/(tutorial\w+.png)", (ROOT / "docs/tutorial.md").read_text())
    assert sorted(path.name for path in tmp_path.glob("*.png")) == sorted(pictures)


def test_the_examples_of_the_reference(tmp_path, monkeypatch):
    pytest.importorskip("zarr", "3.1")
    monkeypatch.chdir(tmp_path)
    examples = blocks("docs/api.md", "pycon")
    for name in set(tf_imgops.__all__) - {"layers", "library_path", "export_portable"}:
        assert not name.islower() or any(f"{name}(" in example for example in examples), name
    names = {"keras": keras, "np": np, "tf": tf, **vars(tf_imgops)}
    test = doctest.DocTestParser().get_doctest("\n".join(examples), names, "api.md", None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]

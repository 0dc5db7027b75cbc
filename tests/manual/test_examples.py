"""The programs in examples/, in their quick mode, and the GPU check on the host."""

import re

import pytest

from tests.support.processes import run_python

pytest.importorskip("skimage")
from PIL import Image


def run_example(name, folder, *flags):
    output = run_python(f"examples/{name}.py", "--quick", "--out", folder, *flags).stdout
    for path in re.findall(r"Wrote (.*)", output):
        assert len(Image.open(path).convert("RGB").getcolors(1 << 24)) > 50
    return output


def test_demo(tmp_path):
    first, last = map(
        float, re.findall(r"Loss: (\S+) .*, (\S+) in", run_example("demo", tmp_path))[0]
    )
    assert last < first / 2
    assert {path.stem for path in tmp_path.iterdir()} == {
        "glimpse",
        "im2col",
        "fold",
        "pad",
        "resize",
        "operators",
    }


@pytest.mark.parametrize("size", [None, (5, 3), (97, 260)])
def test_tiles_leave_no_seams(size, tmp_path):
    flags = []
    if size:
        Image.effect_noise(size, 60).save(tmp_path / "grey.png")
        flags = ["--image", tmp_path / "grey.png"]
    output = run_example("tiled_inference", tmp_path, *flags)
    assert float(re.findall(r"without tiles: (\S+)", output)[0]) < 1e-5


def test_learned_attention(tmp_path):
    assert "Test accuracy" in run_example("learned_attention", tmp_path)
    assert (tmp_path / "learned_attention.png").exists()


def test_unet(tmp_path):
    output = run_example("unet", tmp_path)
    assert "right digit" in output
    assert "On a canvas of 160 x 240" in output
    assert (tmp_path / "unet.png").exists()


def test_the_gpu_check_runs_on_the_host():
    pytest.importorskip("torch")
    output = run_python(
        "-m", "benchmarks.gpu_check", "build/harness_host.so", "--host", "--cases", 8
    ).stdout
    assert "match the reference" in output
    assert output.count("Geometric means") == 2

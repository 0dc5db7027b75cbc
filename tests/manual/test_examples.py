"""The programs in examples/, in their quick mode, and the GPU check on the host."""

import re

import pytest

from tests.support.processes import run_python

pytest.importorskip("skimage")
from PIL import Image


def run_example(name, folder, *flags):
    output = run_python(f"examples/{name}.py", "--quick", "--out", folder, *flags).stdout
    pictures = re.findall(r"Wrote (.*)", output)
    assert pictures
    for path in pictures:
        assert len(Image.open(path).convert("RGB").getcolors(1 << 24)) > 50
    return output


def numbers(start, output):
    (line,) = re.findall(f"{start}(.*)", output)
    return [float(number) for number in re.findall(r"\d+\.\d+(?:e.\d+)?", line)]


def test_demo(tmp_path):
    first, last = numbers("Loss:", run_example("demo", tmp_path))
    assert last < first / 2
    names = {"glimpse", "im2col", "fold", "pad", "resize", "operators"}
    assert {path.stem for path in tmp_path.iterdir()} == names


@pytest.mark.parametrize("size", [None, (5, 3), (97, 260)])
def test_tiles_leave_no_seams(size, tmp_path):
    flags = []
    if size:
        Image.effect_noise(size, 60).save(tmp_path / "grey.png")
        flags = ["--image", tmp_path / "grey.png"]
    assert numbers("without tiles:", run_example("tiled_inference", tmp_path, *flags))[0] < 1e-5


def test_a_learned_window_beats_a_fixed_one(tmp_path):
    learned, fixed = numbers("Test accuracy:", run_example("learned_attention", tmp_path))
    assert learned > fixed + 15


def test_the_unet_learns_and_tiles_keep_that(tmp_path):
    output = run_example("unet", tmp_path)
    # Guessing gets 10%.
    assert min(numbers("on test pages:", output) + numbers("in tiles:", output)) > 18


def test_optical_flow_is_learned(tmp_path):
    error, still = numbers("another photograph:", run_example("optical_flow", tmp_path))
    assert error < still / 2


def test_a_slide_is_labelled(tmp_path):
    pytest.importorskip("zarr", "3.1")
    output = run_example("slide", tmp_path)
    glass, nuclei, stain = numbers("classes:", output)
    assert 0.75 < glass < 0.9
    assert min(nuclei, stain) > 0.03
    assert "Tiles are exact, with tile_size=(256, 256), margin=1" in output


def test_the_gpu_check_runs_on_the_host():
    pytest.importorskip("torch")
    flags = [
        "build/harness_host.so",
        "--host",
        "--cases",
        8,
        "--steps",
        "reference",
        "random",
    ]
    output = run_python("-m", "benchmarks.gpu_check", *flags).stdout
    assert "match the reference" in output
    assert "Geometric means" in output

"""The model of a GPU's memory, and what it says of the CUDA kernels. None of this is a time."""

import dataclasses

import pytest

from benchmarks import extremes, gpu_traffic, rows
from tests.kernels.test_kernels import LIBRARY


def test_a_plain_copy_wastes_nothing():
    call = rows.Call("pad", "", "NHWC", (1, 8, 8, 64), {"paddings": [0, 0]})
    traffic, size = gpu_traffic.count(LIBRARY, call, adjoint=False), 8 * 8 * 64 * 4
    assert (traffic.needed, traffic.sectors, traffic.lines) == (2 * size, size / 16, size / 64)


def test_reading_one_value_in_eight_wastes_the_rest_of_its_sector():
    arguments = {"out_shape": [1, 1024], "align_corners": False}
    call = rows.Call("resize", "", "NCHW", (1, 1, 1, 8192), arguments)
    traffic = gpu_traffic.count(LIBRARY, call, adjoint=False)
    assert (traffic.needed, traffic.sectors) == (2 * 4096, 1024 + 4096 / 32)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("adjoint", [False, True])
def test_windows_that_lie_far_apart_are_coalesced(dtype, adjoint):
    call = rows.Call("im2col", "", "NCHW", (1, 3, 96, 256), {"ksizes": 16, "strides": 16})
    call = dataclasses.replace(call, dtype=dtype)
    assert gpu_traffic.count(LIBRARY, call, adjoint).useful_share > 0.7


@pytest.mark.parametrize("call", extremes.KNOWN[1:3], ids=lambda call: call.op)
def test_no_thread_sums_a_heavy_pixel_alone(call):
    """A corner of the pad has 100,000 readers, and a pixel of the resize 500,000."""
    assert gpu_traffic.count(LIBRARY, call, adjoint=True).longest_thread < 5000

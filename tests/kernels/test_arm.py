"""The NEON loops, cross-compiled and run under qemu. This says nothing of their speed."""

import pathlib

import pytest

from tests.kernels.test_kernels import BEYOND_THE_TABLES, ISAS, LIBRARY
from tests.support import cases, harness, kernel_checks
from tests.support.kernel_checks import Backend
from tests.support.remote_harness import RemoteLibrary

PROGRAM = pathlib.Path(__file__).parents[2] / "build" / "harness_arm"
pytestmark = [pytest.mark.arm, pytest.mark.parametrize("method", ["tables", "sweep"])]


@pytest.fixture
def neon(tmp_path, method):
    remote = RemoteLibrary(["qemu-aarch64", PROGRAM], tmp_path / "memory")
    with remote.process:
        assert remote.instruction_sets == ["neon", "baseline"]
        yield Backend(remote, f"neon:{method}", threads=2, unaligned=True, memory=remote)


@pytest.mark.parametrize("op", harness.OPS)
def test_recorded_and_random_cases(neon, op):
    kernel_checks.check_all(neon, cases.recorded_cases(op) + kernel_checks.drawn_cases(op, 100, 0))


def test_products_along_the_pixels(neon, method):
    neon.name = "neon:transpose"
    kernel_checks.check_all(neon, kernel_checks.drawn_cases("local_filter", 50, method))


def test_axes_longer_than_the_tables(neon):
    kernel_checks.check_all(neon, BEYOND_THE_TABLES)


def test_float16_conversions_are_exact_for_every_value(neon):
    kernel_checks.check_float16_conversions(neon)


@pytest.mark.parametrize("op", kernel_checks.SAME_BITS_ANYWHERE)
def test_sums_have_the_same_bits_as_on_this_processor(neon, method, op):
    kernel_checks.check_same_bits([neon, Backend(LIBRARY, f"{ISAS[0]}:{method}")], op)

"""The kernels and their threads, under sanitizers."""

import pathlib
import subprocess

BUILD = pathlib.Path(__file__).parents[2] / "build"


def test_the_core_survives_fuzzing():
    subprocess.run([BUILD / "fuzz_core", "30000"], check=True, timeout=600)


def test_the_cuda_kernels_that_multiply_agree_with_the_cpus_on_real_values():
    subprocess.run([BUILD / "fuzz_products", "300"], check=True, timeout=600)


def test_the_threads_do_not_race():
    # ThreadSanitizer cannot place its tables under the widest address randomisation.
    subprocess.run(["setarch", "-R", BUILD / "race_check"], check=True, timeout=600)

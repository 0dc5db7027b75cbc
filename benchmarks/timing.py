"""Times functions side by side."""

import concurrent.futures
import multiprocessing
import os
import platform
import re
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from multiprocessing import forkserver
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")
CORES = len(os.sched_getaffinity(0))
ROUNDS = 5
# A heap takes about six calls before it reuses an aligned block.
WARM_UP_CALLS = 8
_pool = concurrent.futures.ThreadPoolExecutor(CORES)
_server_environment: dict[str, str] = {}


def keep_pages() -> None:
    """Makes malloc reuse large blocks in fresh processes, as a tuned server's allocator does."""
    os.environ.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 34))


def compare(runs: dict[str, Callable[[], Any]], seconds: float = 0.2) -> dict[str, float]:
    """The median time of each. They take turns, so that a noisy moment hits them all."""
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for run in runs.values():
        deadline = time.perf_counter() + 5 * seconds
        for _ in range(WARM_UP_CALLS):
            run()
            if time.perf_counter() > deadline:
                break
    for _ in range(ROUNDS):
        for name, run in runs.items():
            # A library's threads spin for a while after its last call.
            time.sleep(0.02)
            deadline = time.perf_counter() + seconds / ROUNDS
            while True:
                started = time.perf_counter()
                run()
                samples[name].append(time.perf_counter() - started)
                if time.perf_counter() > deadline:
                    break
    return {name: statistics.median(times) for name, times in samples.items()}


def least_of(run: Callable[[], Any], calls: int) -> float:
    """For calls that are too long to take turns, after one that is not timed."""
    run()
    return min(timeit.repeat(run, number=1, repeat=calls))


def plain_copy(size: int, cores: int = CORES) -> Callable[[], None]:
    """Copies `size` bytes between buffers that are already mapped."""
    sources, targets = (np.array_split(np.ones(size, np.uint8), cores) for _ in range(2))

    def run() -> None:
        helpers = [
            _pool.submit(np.copyto, *pair) for pair in zip(targets[1:], sources[1:], strict=True)
        ]
        np.copyto(targets[0], sources[0])
        concurrent.futures.wait(helpers)

    return run


def in_fresh_processes(function: Callable[[T], R], items: list[T]) -> Iterator[R]:
    """One after another. Whether malloc reuses a large block or maps a new one depends on all that
    the process did before, and changes a peer's time tenfold."""
    os.environ["TF_IMGOPS_REQUIRE_NATIVE"] = "1"  # or the portable form would be timed as ours
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow", "torch", "tf_imgops"])
    if _server_environment != dict(os.environ):  # which malloc and TensorFlow read as they start
        forkserver._forkserver._stop()  # type: ignore[attr-defined]
        _server_environment.clear()
        _server_environment.update(os.environ)
    for item in items:
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            result = pool.submit(function, item).result()
        yield result


def machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{names[0] if names else platform.machine()}, {CORES} cores"

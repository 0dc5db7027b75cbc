"""Times functions side by side."""

import concurrent.futures
import os
import platform
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

CORES = len(os.sched_getaffinity(0))
_pool = concurrent.futures.ThreadPoolExecutor(CORES)


def compare(runs: dict[str, Callable[[], Any]], seconds: float = 0.12) -> dict[str, float]:
    """The median time of each. They take turns, so that a noisy moment hits them all."""
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(3):
        for name, run in runs.items():
            # A library's threads spin for a while after its last call.
            time.sleep(0.02)
            deadline = time.perf_counter() + seconds / 3
            while True:
                started = time.perf_counter()
                run()
                samples[name].append(time.perf_counter() - started)
                if time.perf_counter() > deadline:
                    break
    return {name: statistics.median(times) for name, times in samples.items()}


def plain_copy(size: int) -> Callable[[], None]:
    """All cores copy `size` bytes between buffers that are already mapped."""
    sources, targets = (np.array_split(np.ones(size, np.uint8), CORES) for _ in range(2))

    def run() -> None:
        helpers = [_pool.submit(np.copyto, *pair) for pair in zip(targets[1:], sources[1:], strict=True)]
        np.copyto(targets[0], sources[0])
        concurrent.futures.wait(helpers)

    return run


def machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{names[0] if names else platform.machine()}, {CORES} cores"

"""Compiles many contenders side by side, and times them one at a time on the one GPU."""

import concurrent.futures
import contextlib
import fcntl
import importlib
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

Runs = dict[str, Callable[[], Any]]
# A module of this package, its function that gives the contenders, and that one's arguments.
Job = tuple[Any, ...]


@contextlib.contextmanager
def _turn(kind: int) -> Iterator[None]:
    with open(__file__) as file:
        fcntl.flock(file, kind)
        yield


def _milliseconds(run: Callable[[], Any], wait: Callable[[], None]) -> float:
    def burst(count: int) -> float:
        started = time.perf_counter()
        for _ in range(count):
            run()
        wait()
        return (time.perf_counter() - started) / count * 1e3

    count = max(1, min(30, int(15 / burst(1))))
    return statistics.median(burst(count) for _ in range(3))


def _measure(job: Job) -> dict[str, float]:
    module = importlib.import_module(f"benchmarks.gpu.{job[0]}")
    wait = module.wait
    module.release()
    with _turn(fcntl.LOCK_SH):
        runs = getattr(module, job[1])(*job[2:])
        for run in [*runs.values()] * 2:
            run()
        wait()
    with _turn(fcntl.LOCK_EX):
        return {name: _milliseconds(run, wait) for name, run in runs.items()}


def measure(jobs: list[Job], processes: int) -> list[dict[str, float]]:
    """A process serves one framework. A job that fails says why, and has no times."""
    futures: dict[int, concurrent.futures.Future[dict[str, float]]] = {}
    context = multiprocessing.get_context("spawn")
    for module in dict.fromkeys(job[0] for job in jobs):
        with concurrent.futures.ProcessPoolExecutor(processes, context) as pool:
            futures |= {
                i: pool.submit(_measure, job) for i, job in enumerate(jobs) if job[0] == module
            }
    for index, future in futures.items():
        if future.exception():
            print(f"{jobs[index]} failed: {future.exception()!r}"[:900])
    return [{} if future.exception() else future.result() for _, future in sorted(futures.items())]

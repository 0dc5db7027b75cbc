"""Fits the times in cc/cpu/estimate.h, and says how well the present ones choose.

It runs drawn calls by every method on one core, without TensorFlow.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import scipy.optimize

from benchmarks import extremes, local_rows, rows
from tests.support import harness, kernel_checks, op_calls

METHODS = ("", ":runs", ":shuffles", ":transpose", ":sweep")
# Takes an instruction set, with a method or without.
Binder = Callable[[str], Callable[[], None]]


def _ones(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    stored = kernel_checks.storage(dtype)
    data = np.empty(math.prod(shape) * stored.itemsize, np.uint8)
    aligned = kernel_checks.HostMemory().upload(data)[0].view(stored)
    aligned[:] = kernel_checks.encode(1, dtype)
    return aligned


def kernels_of(library: harness.Library, call: rows.Call) -> Iterator[tuple[str, Binder]]:
    keywords = {**call.arguments, "data_format": call.data_format}
    shape, function, held = call.result_shape(), call.function, {}
    passes = {"forward": op_calls.FORWARD, "adjoint": op_calls.ADJOINT}
    if call.op in ("glimpse", "crops"):
        grid = (call.image[0], keywords.get("count", 1), len(call.size))
        centres = np.random.default_rng(0).uniform(0, call.size, grid)
        corners = (centres - np.divide(keywords["size"], 2)).astype("int64")
        offsets = centres.astype("float32")
        keywords = {"noise": "zero", "centered": False, "normalized": False} | keywords
        keywords |= {"corners": corners, "offsets": offsets}
        shape = (*grid[:2], *shape[1:])
        held = {"offsets": offsets, "corners": corners, "second_grad": offsets.copy()}
        held["seed"] = np.zeros(2, "int64")
        function = "extract_crops" if call.op == "crops" else function
        if keywords.get("interpolation") == "bilinear":
            passes["offsets"] = op_calls.SECOND_GRAD
    elif keywords.get("reduction") == "mean":
        passes = {"forward": op_calls.SHARES, "adjoint": op_calls.BLEND_MEAN}
    geometry = op_calls.describe(function, call.image, shape, keywords)
    arrays = {"image": _ones(call.image, call.dtype), "result": _ones(shape, call.dtype), **held}
    for name, direction in passes.items() if "float" in call.dtype else [("forward", 0)]:
        yield name, _binder(library, geometry, direction, call.dtype, arrays)


def local_kernels_of(
    library: harness.Library, call: local_rows.Call
) -> Iterator[tuple[str, Binder]]:
    geometry = op_calls.describe("local_filter", call.image, call.values, call.keywords())
    x, values, weights = (_ones(s, call.dtype) for s in (call.image, call.values, call.weights))
    passes = {"filter": op_calls.FORWARD, "spread": op_calls.ADJOINT, "dots": op_calls.SECOND_GRAD}
    for name, direction in passes.items():
        arrays = {"image": x, "result": values, "extra": weights, "second_grad": weights}
        yield name, _binder(library, geometry, direction, call.dtype, arrays)
        x[:] = values[:] = weights[:] = kernel_checks.encode(1, call.dtype)


def _binder(
    library: harness.Library, geometry: op_calls.Geometry, direction: int, dtype: str, arrays: dict
) -> Binder:
    def bind(backend: str) -> Callable[[], None]:
        addresses = {role: array.ctypes.data for role, array in arrays.items()}
        return library.bind(backend, geometry, direction, dtype, addresses)

    return bind


def nanoseconds(run: Callable[[], None]) -> float:
    times: list[int] = []
    while len(times) < 2 or (sum(times) < 5e6 and len(times) < 20):
        started = time.perf_counter_ns()
        run()
        times.append(time.perf_counter_ns() - started)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1200)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--isa", nargs="+", help="by default the best, and AVX2")
    flags = parser.parse_args()
    library = harness.Library("build/harness_host.so")
    best, *others = library.instruction_sets()
    isas = flags.isa or [best, *{"avx2"}.intersection(others)]
    calls = extremes.draw(flags.count, flags.seed, megabytes=(1, 16))
    calls += (
        rows.random_calls(flags.count // 3, flags.seed) + rows.SMALL + rows.STRIDED + extremes.NOISY
    )
    kernels = [kernels_of(library, call) for call in calls]
    kernels += [
        local_kernels_of(library, c) for c in local_rows.drawn(flags.count // 10, flags.seed)
    ]
    counts: list[tuple[float, ...]] = []
    times: list[float] = []
    regrets = []
    for bind, isa in ((bind, isa) for group in kernels for _, bind in group for isa in isas):
        plans: dict[tuple[float, ...], float] = {}
        for method in METHODS:
            work = tuple(library.work_of(run := bind(isa + method)).values())
            plans[work] = plans.get(work) or nanoseconds(run)
        counts += plans
        times += plans.values()
        if len(plans) > 1:
            regrets.append(next(iter(plans.values())) / min(plans.values()))
    units, shares = library.units(), np.array(counts) / np.array(times)[:, None]
    present = np.array(list(units.values()))

    def misses(logs: np.ndarray) -> np.ndarray:
        """As ratios. A unit that the calls say little of stays near its present time."""
        return np.concatenate([np.log(shares @ np.exp(logs)), logs - np.log(present)])

    fitted = np.exp(scipy.optimize.least_squares(misses, np.log(present), loss="soft_l1").x)
    for name, time_of_unit in zip(units, fitted, strict=True):
        print(f"  UNIT({name}, {time_of_unit:.2g})")
    for title, constants in [("present", present), ("fitted", fitted)]:
        low, middle, high = np.percentile(shares @ constants, [5, 50, 95])
        print(f"The {title} estimate is {middle:.2f} of the time ({low:.2f} to {high:.2f} for 90%)")
    print(
        f"Of {len(regrets)} calls with a choice, the chosen method takes "
        f"{rows.geometric_mean(regrets):.2f} times as long as the best, and over twice as long on "
        f"{np.mean(np.array(regrets) > 2):.1%}"
    )


if __name__ == "__main__":
    main()

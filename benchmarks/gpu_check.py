"""Checks the CUDA kernels on a GPU and times them beside PyTorch's. Run it by `make gpu-check`.

It needs NumPy and PyTorch, but no TensorFlow. With --host it runs on the host emulation of the
kernels, on small sizes, which tests this script and says nothing of speed.
"""

import argparse
import dataclasses
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from benchmarks import rows, torch_peers
from tests.support import cases, harness, kernel_checks, op_calls

# Far more than any L2 cache holds.
TIMED_BYTES = 800e6


class GpuMemory(kernel_checks.HostMemory):
    @staticmethod
    def allocate(count: int) -> tuple[torch.Tensor, int]:
        memory = torch.empty(count, dtype=torch.uint8, device="cuda")
        return memory, memory.data_ptr()

    def upload(self, data: np.ndarray, alignment: int = 64) -> tuple[torch.Tensor, int]:
        copy = torch.from_numpy(data).cuda()
        return copy, copy.data_ptr()

    def download(self, copy: torch.Tensor) -> np.ndarray:
        return copy.cpu().numpy()


def check_against_reference(library: harness.Library, host: bool, count: int) -> None:
    memory = kernel_checks.HostMemory() if host else GpuMemory()
    checked = 0
    for name, unaligned in itertools.product(["cuda", "cuda64"], [False, True]):
        backend = kernel_checks.Backend(library, name, unaligned=unaligned, memory=memory)
        for op in harness.OPS:
            some = cases.recorded_cases(op)[:count] + kernel_checks.drawn_cases(
                op, count, unaligned
            )
            kernel_checks.check_all(backend, some)
            checked += len(some)
        kinds = [kernel_checks.FLOATS, ["uniform", "gaussian"], ["nearest", "bilinear"]]
        for kind in itertools.product(*kinds):
            kernel_checks.check_noise(backend, *kind)
    print(f"{checked} cases and their gradients match the reference", flush=True)


def run_sanitizer(library_path: str) -> None:
    for tool in ("memcheck", "racecheck"):
        check = [sys.executable, "-m", "benchmarks.gpu_check", library_path, "--steps", "reference"]
        for command in ([*check, "--cases", "24"], ["build/fuzz_products_gpu", "100"]):
            subprocess.run(
                ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *command], check=True
            )


def seconds(run: Callable[[], Any], host: bool) -> float:
    """The median of five bursts of five launches."""
    run()
    if host:
        started = time.perf_counter()
        run()
        return time.perf_counter() - started
    times = []
    for _ in range(5):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        run()  # keeps the device busy while the timed launches are queued
        start.record()
        for _ in range(5):
            run()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 5e3)
    return statistics.median(times)


def whole_numbers(shape: tuple[int, ...], dtype: str, device: str) -> torch.Tensor:
    """Small enough that a peer which sums in float16 is exact too."""
    return torch.randint(0, 8, shape, dtype=torch.uint8, device=device).to(getattr(torch, dtype))


def _addresses(**tensors: torch.Tensor) -> dict[str, int]:
    return {role: x.data_ptr() for role, x in tensors.items()}


def bind(
    library: harness.Library, call: rows.Call, source: torch.Tensor, adjoint: bool
) -> Callable[[], torch.Tensor]:
    result, keywords = call.result_shape(), call.keywords()
    out = torch.full(
        call.image if adjoint else result, 99, dtype=source.dtype, device=source.device
    )
    offsets = torch.tensor(keywords.get("offsets", 0), device=source.device)
    image, values = (out, source) if adjoint else (source, out)
    addresses = _addresses(image=image, result=values, offsets=offsets)
    geometry = op_calls.describe(call.function, call.image, result, keywords)
    memory = GpuMemory if source.is_cuda else kernel_checks.HostMemory
    launch = library.bind("cuda", geometry, int(adjoint), call.dtype, addresses, 1, memory.allocate)

    def run(_alive: object = (source, offsets)) -> torch.Tensor:
        launch()
        return out

    return run


def check_huge_tensors(library: harness.Library) -> None:
    """A plane, and then a batch, of more than 2^31 elements."""
    for image in [(1, 1, 47_000, 47_000), (2300, 1, 1000, 1000)]:
        call = rows.Call("pad", "", "NCHW", image, {"paddings": [1, 2, 2, 1]})
        x = whole_numbers(image, "uint8", "cuda")
        padded = torch.full(
            (*image[:2], image[2] + 3, image[3] + 3), 0, dtype=x.dtype, device="cuda"
        )
        geometry = op_calls.describe("pad_v3", image, padded.shape, call.keywords())
        padded.fill_(99)
        library.bind("cuda", geometry, 0, "uint8", _addresses(image=x, result=padded))()
        back = torch.full_like(x, 99)
        library.bind("cuda", geometry, 1, "uint8", _addresses(image=back, result=padded))()
        assert torch.equal(padded[:, :, 2:-1, 1:-2], x)
        assert torch.equal(back, x)
        padded[:, :, 2:-1, 1:-2] = 0
        assert padded.max() == 0
    print("tensors of more than 2^31 elements pad and unpad correctly", flush=True)


def enlarged(calls: list[rows.Call], host: bool) -> Iterator[rows.Call]:
    for call in calls:
        size = getattr(torch, call.dtype).itemsize
        traffic = call.least_traffic(call.result_shape(), adjoint=False) * size
        yield call.with_batch(1 if host else call.image[0] * int(np.ceil(TIMED_BYTES / traffic)))


def time_rows(library: harness.Library, host: bool, calls: list[rows.Call]) -> None:
    device = "cpu" if host else "cuda"
    print("| row | ours, ms | share of copy | lead over PyTorch |\n|---|--:|--:|--:|")
    shares, leads = [], []
    for call in enlarged(calls, host):
        image = whole_numbers(call.image, call.dtype, device)
        for direction, adjoint in call.directions():
            dy = whole_numbers(call.result_shape(), call.dtype, device) if adjoint else None
            ours = bind(library, call, image if dy is None else dy, adjoint)
            peers = torch_peers.runs(call, image, dy)
            for name, peer in peers.items():
                assert torch.allclose(ours().float(), peer().float(), 0.02, 0.1), (call, name)
            elements = call.least_traffic(call.result_shape(), adjoint) // 2
            a, b = (whole_numbers((elements,), call.dtype, device) for _ in range(2))
            own = seconds(ours, host)
            shares.append(seconds(lambda a=a, b=b: a.copy_(b), host) / own)  # type: ignore[misc]
            lead = "no peer"
            if peers:
                leads.append(min(seconds(peer, host) for peer in peers.values()) / own)
                lead = f"{leads[-1]:.2f}"
            print(f"| {call.name}, {direction} | {own * 1e3:.3f} | {shares[-1]:.0%} | {lead} |")
    print(
        f"\nGeometric means: {rows.geometric_mean(shares):.0%} of copy bandwidth, "
        f"{rows.geometric_mean(leads):.2f} times PyTorch (lowest {min(leads):.2f})",
        flush=True,
    )


def main() -> None:
    steps = ["reference", "huge", "sanitizer", "standard", "random"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("--host", action="store_true")
    parser.add_argument("--steps", nargs="+", choices=steps, default=steps)
    parser.add_argument("--cases", type=int, default=150, help="per operator and variant")
    flags = parser.parse_args()
    library = harness.Library(flags.library)
    print("host emulation" if flags.host else torch.cuda.get_device_name(), flush=True)
    print(f"PyTorch {torch.__version__}", flush=True)
    if "reference" in flags.steps:
        check_against_reference(library, flags.host, flags.cases)
    if "huge" in flags.steps and not flags.host:
        check_huge_tensors(library)
    if "sanitizer" in flags.steps and not flags.host:
        run_sanitizer(flags.library)
    if "standard" in flags.steps:
        floats = [call for call in rows.STANDARD if call.dtype == "float32"]
        halves = [dataclasses.replace(call, dtype="float16") for call in floats]
        time_rows(library, flags.host, rows.STANDARD + halves)
    if "random" in flags.steps:
        time_rows(library, flags.host, rows.random_calls(5 if flags.host else 30, seed=0))


if __name__ == "__main__":
    main()

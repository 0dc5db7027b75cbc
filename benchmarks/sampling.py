"""Times sample on the CPU beside the best of PyTorch's grid_sample and of gathers under XLA."""

import argparse
import gc
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks import memory, rows, sample_rows, timing
from benchmarks.sample_rows import Call

PASSES = ("forward", "training")


def in_tensorflow(
    form: Callable[..., Any], arrays: list[np.ndarray], name: str, xla: bool
) -> dict[str, Callable[[], Any]]:
    *inputs, dy = map(tf.constant, arrays)

    def step(inputs: list[tf.Tensor], dy: tf.Tensor) -> Any:
        y = form(*inputs)
        return [y, *map(tf.convert_to_tensor, tf.gradients(y, inputs, dy))]

    forward, training = (tf.function(f, jit_compile=xla, autograph=False) for f in (form, step))
    return {
        f"forward {name}": lambda: forward(*inputs),
        f"training {name}": lambda: training(inputs, dy),
    }


def times(call: Call) -> dict[str, float]:
    arrays = call.inputs()
    runs = in_tensorflow(sample_rows.ours, arrays, "ours", False) | sample_rows.in_torch(
        call, arrays, "cpu"
    )
    runs |= in_tensorflow(sample_rows.by_gathers(call), arrays, "XLA", True)
    found = runs["forward ours"]().numpy()
    peer = (
        runs["forward eager first"]().unflatten(0, (call.image[0], -1)).flatten(1, 2).movedim(1, -1)
    )
    for expected in (runs["forward XLA"](), peer):
        np.testing.assert_allclose(found, expected, atol=2e-3)
    return timing.compare(runs)


def peak(job: tuple[Call, str]) -> float:
    """Of a training step, after a small one."""
    call, way = job
    for own in (call.with_batch(1), call):
        arrays = own.inputs()
        runs = (
            in_tensorflow(sample_rows.ours, arrays, way, False)
            if way == "ours"
            else sample_rows.in_torch(own, arrays, "cpu")
        )
        del arrays
        gc.collect()
        _, megabytes = memory.peak_megabytes(runs[f"training {way}"])
    return megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drawn", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    print(
        f"{timing.machine()}; ms, and the lead over the fastest peer\n\n"
        "| row | forward | training |\n|---|--:|--:|"
    )
    for calls in (sample_rows.STANDARD, sample_rows.drawn(flags.drawn, flags.seed)):
        leads: dict[str, list[float]] = {name: [] for name in PASSES}
        for call, found in zip(calls, timing.in_fresh_processes(times, calls), strict=True):
            cells = []
            for name in PASSES:
                own = found.pop(f"{name} ours")
                best, peer = min((time, way) for way, time in found.items() if way.startswith(name))
                leads[name].append(best / own)
                cells.append(f"{own * 1e3:.2f}, {best / own:.1f}x {peer.removeprefix(name + ' ')}")
            print(f"| {call.name} | {' | '.join(cells)} |", flush=True)
        if calls:
            print(
                "| geometric mean |", *(f"{rows.geometric_mean(v):.2f}x |" for v in leads.values())
            )
    call = sample_rows.STANDARD[2].with_batch(8)
    with memory.returning_pages():
        own, peer_peak = timing.in_fresh_processes(peak, [(call, "ours"), (call, "eager first")])
    print(f"\nA training step of {call.name} adds {own:.0f} MB; PyTorch's adds {peer_peak:.0f} MB.")


if __name__ == "__main__":
    main()

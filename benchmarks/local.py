"""Times local_correlation and local_filter beside their peers, forward and in training."""

import contextlib
import dataclasses
import functools
import math
import subprocess
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from absl import app, flags

import tf_imgops
from benchmarks import local_peers, local_rows, memory, rows, timing
from benchmarks.local_peers import Form
from benchmarks.local_rows import Call

_RANDOM = flags.DEFINE_integer("random", 0, "Time this many drawn calls, not the standard ones.")
_OTHERS = flags.DEFINE_bool("others", False, "Time few channels to a group, and channels first.")
_SEED = flags.DEFINE_integer("seed", 0, "Chooses them.")
_MATCH = flags.DEFINE_string("match", "", "Time only the calls whose name holds this text.")
_MEMORY = flags.DEFINE_bool("memory", False, "Measure memory and growth, not speed.")
PEERS = ("XLA", "torch.compile", "columns")
Run = Callable[[], Any]


def ours(call: Call) -> Form:
    if call.correlates:
        return lambda x, query: tf_imgops.local_correlation(query, x, **call.keywords())
    return lambda x, weights: tf_imgops.local_filter(x, weights, **call.keywords())


def inputs_of(call: Call) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [
        rng.integers(-2, 3, s, np.int8).astype("float32")
        for s in (call.image, call.other, call.result)
    ]


def in_torch(call: Call, trains: bool) -> Run:
    import torch

    x, other, dy = map(torch.from_numpy, inputs_of(call))
    form = torch.compile(local_peers.in_torch(call), dynamic=False)
    if not trains:
        return lambda: [form(x, other)]
    both = x.requires_grad_(), other.requires_grad_()
    return lambda: [(y := form(*both)).detach(), *torch.autograd.grad(y, both, dy)]


def prepare(call: Call, way: str, trains: bool) -> Run:
    """A function that gives the result and, if it trains, both gradients."""
    if way == "torch.compile":
        return in_torch(call, trains)
    form = {"XLA": local_peers.in_tensorflow, "columns": local_peers.by_columns}.get(way, ours)(
        call
    )

    def step(x: tf.Tensor, other: tf.Tensor, dy: tf.Tensor) -> list[tf.Tensor]:
        if not trains:
            return [form(x, other)]
        with tf.GradientTape() as tape:
            tape.watch([x, other])
            y = form(x, other)
        return [y, *tape.gradient(y, [x, other], dy)]

    inputs = list(map(tf.constant, inputs_of(call)))
    with tf_imgops.portable() if way == "portable" else contextlib.nullcontext():
        traced = tf.function(step, jit_compile=way == "XLA", autograph=False)
        return functools.partial(traced.get_concrete_function(*inputs), *inputs)


def measure(call: Call) -> list[dict[str, float]]:
    """Forward and in training: the seconds of each way, and of a copy of as many bytes."""
    table = []
    for trains in (False, True):
        runs = {way: prepare(call, way, trains) for way in ("ours", *PEERS)}
        for way in PEERS:
            for found, expected in zip(runs[way](), runs["ours"](), strict=True):
                np.testing.assert_allclose(found, expected, 1e-5, err_msg=way)
        values = sum(map(math.prod, (call.image, call.values, call.weights))) * (1 + 2 * trains)
        copy = timing.plain_copy(values * 4 // 2)
        table.append(timing.compare(runs | {"copy": copy}, seconds=0.3))
    return table


def peak_products() -> float:
    """Multiply-adds of float32 per second on all cores, from a loop that does nothing else."""
    subprocess.run(["make", "-s", "build/peak_products"], check=True)
    loops = [
        subprocess.Popen("build/peak_products", stdout=subprocess.PIPE) for _ in range(timing.CORES)
    ]
    return sum(float(loop.communicate()[0]) for loop in loops)


def compare_speed(calls: list[Call]) -> None:
    peak, leads = peak_products(), []
    print(f"{timing.machine()}, {peak / 1e9:.0f} billion multiply-adds a second; times in ms\n")
    print(f"| row | ours | {' | '.join(PEERS)} | lead | share of its bound |\n|---|{'--:|' * 6}")
    for call, table in zip(calls, timing.in_fresh_processes(measure, calls), strict=True):
        for trains, times in enumerate(table):
            leads.append(min(times[way] for way in PEERS) / times["ours"])
            bounds = {"peak": call.products * (1 + 2 * trains) / peak, "a copy": times["copy"]}
            bound = max(bounds, key=bounds.__getitem__)
            cells = " | ".join(f"{times[way] * 1e3:.1f}" for way in ("ours", *PEERS))
            print(
                f"| {call.name}, {('forward', 'training')[trains]} | {cells} | {leads[-1]:.1f} | "
                f"{bounds[bound] / times['ours']:.0%} of {bound} |",
                flush=True,
            )
    for title, some in [("All rows", leads), ("Forward", leads[::2]), ("Training", leads[1::2])]:
        mean = rows.geometric_mean(some)
        print(f"{title}: {mean:.1f} times the fastest peer, lowest {min(some):.2f}")


def peak_of_training(job: tuple[Call, str]) -> float:
    run = prepare(*job, trains=True)
    run()
    return memory.peak_megabytes(run)[1]


def growth(call: Call) -> float:
    taller = dataclasses.replace(call, size=(10 * call.size[0], call.size[1]))
    runs = {"small": prepare(call, "ours", True), "large": prepare(taller, "ours", True)}
    times = timing.compare(runs, seconds=0.5)
    return times["large"] / times["small"]


def compare_memory(calls: list[Call]) -> None:
    ways = ("ours", "portable", *PEERS)
    with memory.returning_pages():
        peaks = [
            list(timing.in_fresh_processes(peak_of_training, [(c, w) for w in ways])) for c in calls
        ]
    timing.keep_pages()
    print(f"{timing.machine()}; the peak MB of a training step, its three results included\n")
    print(f"| row | results | {' | '.join(ways)} | ten times the pixels |\n|---|{'--:|' * 7}")
    for call, own, times in zip(
        calls, peaks, timing.in_fresh_processes(growth, calls), strict=True
    ):
        results = sum(map(math.prod, (call.image, call.values, call.weights))) * 4 / 2**20
        print(f"| {call.name} | {' | '.join(f'{n:.0f}' for n in (results, *own))} | {times:.1f} |")


def main(_: list[str]) -> None:
    listed = local_rows.OTHERS if _OTHERS.value else local_rows.STANDARD
    calls = local_rows.drawn(_RANDOM.value, _SEED.value) if _RANDOM.value else listed
    (compare_memory if _MEMORY.value else compare_speed)(
        [c for c in calls if _MATCH.value in c.name]
    )


if __name__ == "__main__":
    app.run(main)

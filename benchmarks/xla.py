"""Times each row under XLA: as a fresh trace has it, in both forms, and in the best stock ops."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from absl import app

import tf_imgops
from benchmarks import cpu, rows, tensorflow_peers, timing

COLUMNS = ("without XLA", "fresh trace", "kernels", "portable", "stock")


def measure(call: rows.Call) -> list[tuple[str, dict[str, float]]]:
    image, forward = cpu.whole_numbers(call.image, call.dtype), tensorflow_peers.ours(call)
    dy = cpu.whole_numbers(forward(image).shape, call.dtype)
    table = []
    for direction, adjoint in call.directions():
        label, given = f"{call.name}, {direction}", dy if adjoint else None
        function, x, upstream = forward, image, given
        if call.op == "fold":
            function, x, upstream = tensorflow_peers.our_fold(call), dy, None if adjoint else image
        runs: dict[str, Callable[[], Any]] = {"without XLA": cpu.our_run(call, image, dy, adjoint)}
        expected = runs["without XLA"]()
        for name in COLUMNS[1:4]:
            with tf_imgops.portable() if name == "portable" else contextlib.nullcontext():
                runs[name] = tensorflow_peers.compiled(function, x, upstream, name == "kernels")
                np.testing.assert_allclose(
                    cpu.as_floats(runs[name]()), cpu.as_floats(expected), 0.02, 0.05
                )
        stock = cpu.agreeing(cpu.stock_xla_runs(call, image, given), expected, label)
        times = timing.compare(runs | stock)
        table.append((label, times | {"stock": min((times[name] for name in stock), default=0)}))
    return table


def main(_: list[str]) -> None:
    print(f"{timing.machine()}; TensorFlow {tf.__version__}; times in ms\n")
    print(f"| row | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    table = []
    for measured in timing.in_fresh_processes(measure, cpu.chosen_calls()):
        for label, times in measured:
            cells = [f"{times[name] * 1e3:.2f}" if times[name] else "" for name in COLUMNS]
            print(f"| {label} | {' | '.join(cells)} |", flush=True)
            table.append(times)
    print()
    for name in ("without XLA", "portable", "stock"):
        ratios = [times[name] / times["fresh trace"] for times in table if times[name]]
        mean, lowest = rows.geometric_mean(ratios), min(ratios)
        print(f"A fresh trace against {name}: {mean:.2f} times as fast (lowest {lowest:.2f})")


if __name__ == "__main__":
    app.run(main)

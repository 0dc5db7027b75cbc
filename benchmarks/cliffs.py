"""Searches for arguments that cost more per byte than the standard rows do."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from absl import app, flags

import tf_imgops
from benchmarks import extremes, rows, tensorflow_peers, timing

_COUNT = flags.DEFINE_integer("count", 600, "How many calls to draw.")
_SEED = flags.DEFINE_integer("seed", 0, "Chooses them.")
_SHOWN = flags.DEFINE_integer("shown", 10, "How many of the costliest rows to print.")
_OPS = flags.DEFINE_list("ops", list(extremes.OPS), "The operators to draw from.")
LIMIT = 5
BURST_SECONDS = 0.025
# Each row's label, and its ns of processor time per byte.
Costs = list[tuple[str, float]]


def boxes(call: rows.Call) -> tuple[Callable[..., tf.Tensor], tf.Tensor]:
    """Glimpses or crops all over the image, some partly outside it, and their positions."""
    keywords: dict[str, Any] = {**call.arguments, "data_format": call.data_format}
    shape, size = (call.image[0], keywords.pop("count"), len(call.size)), keywords["size"]
    centres = np.random.default_rng(0).uniform(0, call.size, shape)
    if call.op == "crops":
        corners = tf.constant((centres - np.array(size) / 2).astype(np.int64))
        return lambda x: tf_imgops.extract_crops(x, corners=corners, **keywords), corners
    offsets = tf.constant(centres, tf.float32)
    keywords = {"centered": False, "normalized": False, "noise": "zero", **keywords}
    return lambda x, at=offsets: tf_imgops.extract_glimpse(x, offsets=at, **keywords), offsets


def runs(call: rows.Call) -> tuple[dict[str, Callable[[], Any]], int]:
    """The rows of a call, and the bytes of its tensors."""
    image, get = tf.ones(call.image, call.dtype), call.arguments.get
    positions = None
    if "count" in call.arguments:
        function, positions = boxes(call)
    elif call.op == "fold":
        window = [get("ksizes"), get("dilations", 1), get("pads"), get("strides")]
        image = tf_imgops.unfold(image, *window, data_format=call.data_format)
        keywords = {"reduction": get("reduction", "sum"), "data_format": call.data_format}
        function = lambda x: tf_imgops.fold(x, call.size, *window, **keywords)  # noqa: E731
    else:
        function = tensorflow_peers.ours(call)
    result = function(image)
    found = {"forward": lambda: function(image)}
    if "float" in call.dtype:
        found["gradient"] = tensorflow_peers.in_a_graph(function, image, result)
    if positions is not None and get("interpolation") == "bilinear":
        found["offsets' gradient"] = tensorflow_peers.in_a_graph(
            lambda at: function(image, at), positions, result
        )
    tensors = [image, result] + [positions] * (positions is not None)
    return found, sum(x.shape.num_elements() * x.dtype.size for x in tensors)


def least_seconds(run: Callable[[], Any]) -> float:
    """The better of two bursts. Another thread's time is brought up to date only now and then."""
    means = []
    for _ in range(2):
        run()
        started, calls = time.process_time(), 0
        while (spent := time.process_time() - started) < BURST_SECONDS:
            run()
            calls += 1
        means.append(spent / calls)
    return min(means)


def measure(calls: list[rows.Call]) -> Costs:
    costs = []
    for call in calls:
        found, size = runs(call)
        costs += [
            (f"{call.name}, {n}", least_seconds(run) / size * 1e9) for n, run in found.items()
        ]
    return costs


def show(title: str, costs: Costs, usual: float) -> None:
    print(f"\n| {title} | times the usual |\n|---|--:|")
    for label, cost in costs:
        print(f"| {label} | {cost / usual:.1f} |")


def main(_: list[str]) -> None:
    timing.keep_pages()
    drawn = extremes.draw(_COUNT.value, _SEED.value, _OPS.value)
    groups = [rows.STANDARD, extremes.KNOWN + extremes.NOISY, drawn]
    standard, known, costs = timing.in_fresh_processes(measure, groups)
    usual = statistics.median(cost for _, cost in standard)
    print(f"{timing.machine()}. The usual cost is {usual:.3f} ns of processor time per byte.")
    show("a known kind", known, usual)
    costs.sort(key=lambda row: -row[1])
    show("the costliest", costs[: _SHOWN.value], usual)
    print("\n| operator | rows | median | 95th percentile | worst | over the limit |")
    print("|---|--:|--:|--:|--:|--:|")
    for op in [*_OPS.value, ""]:
        own = np.array([cost / usual for label, cost in costs if label.startswith(op)])
        figures = " | ".join(f"{figure:.1f}" for figure in np.percentile(own, [50, 95, 100]))
        print(f"| {op or 'all'} | {len(own)} | {figures} | {sum(own > LIMIT)} |")


if __name__ == "__main__":
    app.run(main)

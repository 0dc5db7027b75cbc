"""Times each operator and its gradient beside PyTorch, stock TensorFlow and a plain copy."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from absl import app, flags

from benchmarks import rows, tensorflow_peers, timing

_RANDOM = flags.DEFINE_integer("random", 0, "Time this many random calls, not the standard ones.")
_SMALL = flags.DEFINE_bool("small", False, "Time the calls on a batch of one.")
_STRIDED = flags.DEFINE_bool("strided", False, "Time windows at a stride, and large tiles.")
_EAGER = flags.DEFINE_bool("eager", False, "Time all our calls eagerly, gradients through a tape.")
_KEEP = flags.DEFINE_bool("keep_pages", False, "Keep malloc from returning large blocks.")
_COMPILE = flags.DEFINE_bool(
    "compile", True, "Include torch.compile, which takes minutes at first."
)
_SEED = flags.DEFINE_integer("seed", 0, "Chooses the random calls.")
_MATCH = flags.DEFINE_string("match", "", "Time only the calls whose name holds this text.")
_CHART = flags.DEFINE_string("chart", None, "Also draw the leads into this picture file.")

Runs = dict[str, Callable[[], Any]]
# How many of our calls share the cost of starting a graph, which a model pays once for a step.
SMALL_CALLS, GRADIENT_CALLS = 50, 8


def whole_numbers(shape: Any, dtype: str) -> tf.Tensor:
    """Small enough that a peer which sums in half precision is nearly exact too."""
    return tf.cast(np.random.default_rng(0).integers(0, 4, shape, np.uint8), dtype)


def as_floats(result: Any) -> np.ndarray:
    return tf.cast(result, "float32").numpy() if tf.is_tensor(result) else result.float().numpy()


def torch_runs(call: rows.Call, image: tf.Tensor, dy: tf.Tensor | None, compiling: bool) -> Runs:
    if importlib.util.find_spec("torch") is None:
        return {}
    import torch

    from benchmarks import torch_peers

    def convert(x: tf.Tensor) -> Any:
        return torch.from_numpy(as_floats(x)).to(getattr(torch, call.dtype), copy=True)

    x, given = convert(image), None if dy is None else convert(dy)
    runs = torch_peers.runs(call, x, given)
    if not compiling:
        return runs
    if given is None:
        return runs | torch_peers.compiled_runs(call, x)
    return runs | torch_peers.compiled_fold(call, given)


def stock_runs(call: rows.Call, image: tf.Tensor, dy: tf.Tensor | None) -> Runs:
    peers = tensorflow_peers.forward_peers(call)
    if dy is None:
        return {name: lambda peer=peer: peer(image) for name, peer in peers.items()}  # type: ignore[misc]
    if call.op == "glimpse":
        return {}  # ExtractGlimpse has no gradient
    return {name: tensorflow_peers.backward(peer, image, dy) for name, peer in peers.items()}


def stock_xla_runs(call: rows.Call, image: tf.Tensor, dy: tf.Tensor | None) -> Runs:
    peers = tensorflow_peers.xla_peers(call).items()
    return {f"{name} under XLA": tensorflow_peers.compiled(peer, image, dy) for name, peer in peers}


def our_run(
    call: rows.Call, image: tf.Tensor, dy: tf.Tensor, adjoint: bool, calls: int = 0
) -> Callable[[], Any]:
    """So many calls in one graph, or else one eager call."""
    function, x, upstream = tensorflow_peers.ours(call), image, dy if adjoint else None
    if call.op == "fold":
        function, x, upstream = tensorflow_peers.our_fold(call), dy, None if adjoint else image
    if calls:
        return tensorflow_peers.in_a_graph(function, x, upstream, calls)
    return (
        (lambda: function(x))
        if upstream is None
        else tensorflow_peers.backward(function, x, upstream)
    )


def negate(size: int) -> Callable[[], Any]:
    """TensorFlow's simplest op, reading and writing `size` bytes."""
    x = whole_numbers(size // 4, "float32")
    return lambda: tf.raw_ops.Neg(x=x)


def agreeing(peers: Runs, expected: Any, label: str) -> Runs:
    """Drops, with a note, a peer that lacks this dtype or gives other numbers."""
    kept, differing, expected = {}, False, as_floats(expected)
    for name, run in peers.items():
        try:
            agrees = np.allclose(as_floats(run()), expected, rtol=0.02, atol=0.05)
        except (tf.errors.OpError, NotImplementedError, TypeError):
            print(f"<!-- {label}: {name} cannot run this -->")
            continue
        if agrees:
            kept[name] = run
        else:
            differing = True
            print(f"<!-- {label}: {name} gives other numbers -->")
    if differing and not kept:
        raise AssertionError(f"{label}: no peer agrees with tf_imgops")
    return kept


def measure(call: rows.Call, compiling: bool, calls: dict[str, int]) -> list[dict[str, Any]]:
    table = []
    image = whole_numbers(call.image, call.dtype)
    dy = whole_numbers(tensorflow_peers.ours(call)(image).shape, call.dtype)
    for direction, adjoint in call.directions():
        label, given = f"{call.name}, {direction}", dy if adjoint else None
        ours = our_run(call, image, dy, adjoint, calls[direction])
        groups = {
            "PyTorch": torch_runs(call, image, given, compiling),
            "TensorFlow": stock_runs(call, image, given) | stock_xla_runs(call, image, given),
        }
        peers = agreeing(groups["PyTorch"] | groups["TensorFlow"], ours(), label)
        size = call.least_traffic(tuple(dy.shape), adjoint) * image.dtype.size // 2
        copies = {cores: timing.plain_copy(size, cores) for cores in (1, timing.CORES)}
        yardsticks = {f"copy {cores}": run for cores, run in copies.items()} | {"Neg": negate(size)}
        times = timing.compare({"ours": ours, **yardsticks, **peers})
        times["ours"] /= calls[direction] or 1
        row: dict[str, Any] = {"row": label, "ours": times["ours"], "Neg": times["Neg"]}
        row["copy"] = min(times[f"copy {cores}"] for cores in copies)
        for group, runs in groups.items():
            row[group] = min((times[name] for name in runs if name in peers), default=None)
        row["lead"] = min((times[name] / times["ours"] for name in peers), default=None)
        table.append(row)
    return table


def draw(table: list[dict[str, Any]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1 + 0.2 * len(table)), layout="constrained")
    axes = figure.subplots()
    labels, leads = [row["row"] for row in table], np.array([row["lead"] for row in table])
    axes.barh(labels, leads - 1, left=1, label="tf_imgops")
    limits = [row["lead"] * row["ours"] / row["copy"] for row in table]
    axes.plot(limits, labels, "k|", label="a plain copy")
    axes.set(xscale="log", xlabel="times as fast as the fastest peer", ylim=(len(table), -1))
    axes.set_xticks(2.0 ** np.arange(6), [str(2**n) for n in range(6)])
    axes.tick_params(labelsize=8)
    axes.legend()
    figure.savefig(path, dpi=100)


def chosen_calls() -> list[rows.Call]:
    calls = rows.random_calls(_RANDOM.value, _SEED.value) if _RANDOM.value else rows.STANDARD
    if _SMALL.value or _STRIDED.value:
        calls = rows.SMALL if _SMALL.value else rows.STRIDED
    return [call for call in calls if _MATCH.value in call.name]


def summarise(title: str, table: list[dict[str, Any]]) -> None:
    leads = [row["lead"] for row in table if row["lead"]]
    share = rows.geometric_mean([row["copy"] / row["ours"] for row in table])
    costs = [row["ours"] / row["Neg"] for row in table]
    print(
        f"{title}: {rows.geometric_mean(leads):.2f} times the fastest peer (lowest "
        f"{min(leads):.2f}, behind on {sum(lead < 1 for lead in leads)} of {len(leads)}), "
        f"{share:.0%} of the copy's speed, {rows.geometric_mean(costs):.2f} of Neg's time "
        f"(highest {max(costs):.2f})"
    )


def main(_: list[str]) -> None:
    if _KEEP.value:
        timing.keep_pages()
    columns = ("ours", "PyTorch", "TensorFlow", "copy", "Neg")
    print(f"{timing.machine()}; TensorFlow {tf.__version__}; times in ms\n")
    print(f"| row | {' | '.join(columns)} | lead |\n|---|{'--:|' * (len(columns) + 1)}")
    table = []
    counts = (0, 0) if _EAGER.value else (SMALL_CALLS,) * 2 if _SMALL.value else (0, GRADIENT_CALLS)
    calls = dict(zip(("forward", "gradient"), counts, strict=True))
    measure_call = functools.partial(measure, compiling=_COMPILE.value, calls=calls)
    for measured in timing.in_fresh_processes(measure_call, chosen_calls()):
        for row in measured:
            times = [row[name] for name in columns]
            cells = [f"{time * 1e3:.{2 + _SMALL.value}f}" if time else "" for time in times]
            lead = f"{row['lead']:.1f}" if row["lead"] else "no peer"
            print(f"| {row['row']} | {' | '.join(cells)} | {lead} |", flush=True)
            table.append(row)
    print("\nGeometric means")
    summarise("all rows", table)
    for direction in ("forward", "gradient"):
        if some := [row for row in table if row["row"].endswith(direction) and row["lead"]]:
            summarise(direction, some)
    if _CHART.value:
        draw([row for row in table if row["lead"]], _CHART.value)


if __name__ == "__main__":
    app.run(main)

"""Prints the tables of docs/gpu.md. Run it by `make bench-gpu`."""

import argparse
import dataclasses
import os
from collections.abc import Iterator

from benchmarks import local_rows, rows, sample_rows, timing
from benchmarks.gpu import turns

# A table's rows: the label, and each job as its module, its function and its arguments.
Table = dict[str, list[turns.Job]]


def _three_ways(name: str, *arguments: object) -> list[turns.Job]:
    places = [("in_tensorflow", name), ("in_torch", f"{name}_kernels"), ("in_torch", name)]
    return [(*place, *arguments) for place in places]


def _local(calls: list[local_rows.Call], dtypes: list[str]) -> Table:
    large = [
        dataclasses.replace(c, batch=c.batch * 16, dtype=dtype) for dtype in dtypes for c in calls
    ]
    return {f"{call.name} {call.dtype}": _three_ways("local", call) for call in large}


def _tables() -> Iterator[tuple[str, Table]]:
    plain = [
        call
        for call in rows.STANDARD
        if call.op not in ("fold", "glimpse") and call.dtype == "float32"
    ]
    for dtype in ("float32", "float16"):
        yield (
            f"moves-{dtype}",
            {c.name: [("in_torch", "moves", dataclasses.replace(c, dtype=dtype))] for c in plain},
        )
    yield "local", _local(local_rows.STANDARD, ["float32", "bfloat16"])
    yield "local-drawn", _local(local_rows.drawn(6, seed=0), ["float32"])
    shapes = [(128, 56, 2, 32, 7), (16, 64, 8, 64, 13)]
    yield (
        "attention",
        {
            f"{shape}{', bias' * biased}": _three_ways("attention", *shape, biased)
            for shape in shapes
            for biased in (False, True)
        },
    )
    calls = [
        sample_rows.Call("features", (64, 96, 128, 64)),
        sample_rows.Call("RGB", (32, 512, 512, 3)),
        sample_rows.Call("deformable attention", (8, 100, 100, 256), 8, 16),
    ]
    yield "sampling", {call.name: _three_ways("sampling", call) for call in calls}
    stock = {"attention_block": ["blocks of 4", "blocks of 8"]}
    yield (
        "models",
        {
            f"{name} {policy}": [
                ("in_tensorflow", "model", name, policy, way)
                for way in ["ours", *stock.get(name, ["stock"])]
            ]
            for name in ("style_network", "patch_denoiser", "optical_flow", "attention_block")
            for policy in ["float32", "mixed_bfloat16"][
                : 1 + (name in ("style_network", "attention_block"))
            ]
        },
    )
    yield (
        "tiles",
        {
            f"batch {n}": [(module, "tiles", n) for module in ("in_tensorflow", "in_torch")]
            for n in (4, 32)
        },
    )


def _print(title: str, found: dict[str, dict[str, float]]) -> None:
    """Each time is named by its pass and its contender."""
    leads: dict[str, list[float]] = {}
    print(f"\n{title}: ms of ours, of our kernels alone, and of the fastest peer; and the lead")
    for label, times in found.items():
        cells = []
        for step in dict.fromkeys(name.split()[0] for name in times):
            ways = {
                name.split(maxsplit=1)[1]: time
                for name, time in times.items()
                if name.startswith(step)
            }
            own = [ways.pop(name) for name in ("ours", "kernels") if name in ways]
            cells.append(f"{step} " + ", ".join(f"{time:.3f}" for time in own))
            if own and ways:
                best, peer = min((time, name) for name, time in ways.items())
                leads.setdefault(step, []).append(best / own[0])
                cells[-1] += f", {peer} {best:.3f}: {best / own[0]:.2f}x"
        print(f"| {label} | {' | '.join(cells)} |")
    for step, values in leads.items():
        print(
            f"{step}: geometric mean {rows.geometric_mean(values):.2f}x, lowest {min(values):.2f}x"
        )


def main() -> None:
    tables = dict(_tables())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=list(tables), default=list(tables))
    parser.add_argument("--kernels", action="store_true", help="time only our kernels, for tuning")
    flags = parser.parse_args()
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    wanted = [
        (title, label, job)
        for title in flags.tables
        for label, jobs in tables[title].items()
        for job in jobs
        if not flags.kernels or job[1].endswith(("kernels", "moves"))
    ]
    found: dict[str, dict[str, dict[str, float]]] = {}
    for (title, label, _), times in zip(
        wanted, turns.measure([job for *_, job in wanted], min(timing.CORES, 10)), strict=True
    ):
        found.setdefault(title, {}).setdefault(label, {}).update(times)
    for title, table in found.items():
        _print(title, table)


if __name__ == "__main__":
    main()

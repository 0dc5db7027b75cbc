"""Measures how time grows with ten times the batch, and the memory that a call takes."""

import concurrent.futures
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from benchmarks import cpu, memory, rows, tensorflow_peers, timing


def copy_into_new(source: np.ndarray, size: int) -> np.ndarray:
    """All cores fill a new array of `size` bytes from `source`, reading it again if need be."""
    target = np.empty(size, np.uint8)
    piece = max(min(len(source), size) // timing.CORES, 1)

    def copy(start: int) -> None:
        part = target[start : start + piece]
        part[:] = source[start % (len(source) - piece + 1) :][: len(part)]

    with concurrent.futures.ThreadPoolExecutor(timing.CORES) as pool:
        list(pool.map(copy, range(0, size, piece)))
    return target


def measure(call: rows.Call) -> Iterator[tuple[float, float, float]]:
    """For each direction: our time, the copy's, and our extra memory as a share of the tensors."""
    image = cpu.whole_numbers(call.image, call.dtype)
    dy = tf.ones_like(tensorflow_peers.ours(call)(image))
    for _, adjoint in call.directions():
        ours = cpu.our_run(call, image, dy, adjoint)
        source, target = (
            np.asarray(x).ravel().view(np.uint8) for x in ((dy, image) if adjoint else (image, dy))
        )
        ours()
        extra = max(memory.peak_megabytes(ours)[1] * 2**20 - len(target), 0)
        copy = lambda: copy_into_new(source, len(target))  # noqa: B023, E731
        times = timing.compare({"ours": ours, "copy": copy}, seconds=0.3)
        yield times["ours"], times["copy"], extra / (len(source) + len(target))


def report(call: rows.Call) -> list[tuple[str, float, float, float]]:
    small, large = list(measure(call)), list(measure(call.with_batch(10 * call.image[0])))
    return [
        (f"{call.name}, {direction}", b[0] / a[0], b[1] / a[1], b[2])
        for (direction, _), a, b in zip(call.directions(), small, large, strict=True)
    ]


def main() -> None:
    print(
        f"{timing.machine()}\n\n| row | our growth | the copy's | extra memory |\n|---|--:|--:|--:|"
    )
    with memory.returning_pages():
        table = [row for rest in timing.in_fresh_processes(report, rows.STANDARD) for row in rest]
    for label, ours, copy, extra in table:
        print(f"| {label} | {ours:.1f} | {copy:.1f} | {extra:.2%} |")
    # A median, since one stalled page fault would sway a mean.
    ours, copy = np.median([row[1:3] for row in table], axis=0)
    print(f"\nMedian growth: {ours:.1f}, and {copy:.1f} for the copy")
    print(f"Most extra memory: {max(row[3] for row in table):.2%}")


if __name__ == "__main__":
    main()

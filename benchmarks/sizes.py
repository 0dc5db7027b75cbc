"""Times a byte of the result, from 1 MB to 2 GB, to show any step that our own settings make."""

import itertools

import tensorflow as tf

import tf_imgops
from benchmarks import timing

MEGABYTES = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 2048)
# The shape of an input that gives about one MB, and the call.
CALLS = {
    "pad": ((1, 16, 126, 126), lambda x: tf_imgops.pad_v3(x, [1] * 4, mode="reflect")),
    "resize, NHWC": (
        (1, 32, 32, 64),
        lambda x: tf_imgops.resize_nearest(x, scale=2, data_format="NHWC"),
    ),
    "im2col, NCHW": ((1, 9, 56, 58), lambda x: tf_imgops.im2col(x, 3, pads=1)),
    "im2col, NHWC": ((1, 30, 30, 32), lambda x: tf_imgops.im2col(x, 3, pads=1, data_format="NHWC")),
}


def picoseconds(job: tuple[str, int]) -> float:
    (_, *image), call = CALLS[job[0]]
    x = tf.ones([job[1], *image])
    return timing.compare({"": lambda: call(x)}, 0.1)[""] / call(x).shape.num_elements() / 4e-12


def of_all_sizes(name: str) -> list[float]:
    return [picoseconds((name, size)) for size in MEGABYTES]


def main() -> None:
    print(f"{timing.machine()}; ps for a byte of the result\n")
    print(
        f"| MB | {' | '.join(map(str, MEGABYTES))} | largest step |\n"
        f"|---|{'--:|' * (len(MEGABYTES) + 1)}"
    )
    for name, times in zip(
        CALLS, timing.in_fresh_processes(of_all_sizes, list(CALLS)), strict=True
    ):
        step = max(b / a for a, b in itertools.pairwise(times))
        print(
            f"| {name} | {' | '.join(f'{time:.0f}' for time in times)} | {step:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()

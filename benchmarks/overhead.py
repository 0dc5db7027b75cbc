"""Times an eager call on a tiny tensor, beside tf.pad."""

import tensorflow as tf

import tf_imgops
from benchmarks import timing


def main() -> None:
    x, columns, offsets = tf.ones([1, 1, 4, 4]), tf.ones([1, 4, 9]), tf.zeros([1, 2])
    times = timing.compare(
        {
            "tf.pad": lambda: tf.pad(x, [[0, 0], [0, 0], [1, 1], [1, 1]]),
            "extract_glimpse": lambda: tf_imgops.extract_glimpse(x, (1, 2), offsets),
            "im2col": lambda: tf_imgops.im2col(x, 2),
            "fold": lambda: tf_imgops.fold(columns, (4, 4), 2),
            "pad_v3": lambda: tf_imgops.pad_v3(x, [1, 1, 1, 1]),
            "resize_nearest": lambda: tf_imgops.resize_nearest(x, [8, 8]),
        },
        seconds=1.5,
    )
    print(f"{timing.machine()}\n\n| call | µs | against tf.pad |\n|---|--:|--:|")
    for name, seconds in times.items():
        print(f"| {name} | {seconds * 1e6:.1f} | {seconds / times['tf.pad']:.2f} |")


if __name__ == "__main__":
    main()

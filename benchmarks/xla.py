"""Times the portable form under XLA, beside stock TensorFlow and Keras under XLA."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from absl import app, flags

from benchmarks import cpu, rows, tensorflow_peers, timing


def compiled(
    function: tensorflow_peers.Peer, image: tf.Tensor, dy: tf.Tensor | None
) -> Callable[[], tf.Tensor]:
    """The function or, given `dy`, its gradient, of which XLA drops the unused forward pass."""

    def gradient(dy: tf.Tensor) -> tf.Tensor:
        return tensorflow_peers.backward(function, tf.zeros(image.shape, image.dtype), dy)()

    traced = tf.function(function if dy is None else gradient, jit_compile=True, autograph=False)
    return lambda: traced(image if dy is None else dy)


def main(_: list[str]) -> None:
    print(f"{timing.machine()}; TensorFlow {tf.__version__}; times in ms\n")
    print("| row | ours | best stock form | its time | lead |\n|---|--:|---|--:|--:|")
    leads = []
    for call in [call for call in rows.STANDARD if flags.FLAGS.match in call.name]:
        image, forward = cpu.whole_numbers(call.image, call.dtype), tensorflow_peers.ours(call)
        dy = cpu.whole_numbers(forward(image).shape, call.dtype)
        for direction, adjoint in call.directions():
            label, given = f"{call.name}, {direction}", dy if adjoint else None
            if call.op == "fold":
                ours = compiled(tensorflow_peers.our_fold(call), dy, None if adjoint else image)
            else:
                ours = compiled(forward, image, given)
            expected = cpu.our_run(call, image, dy, adjoint)()
            np.testing.assert_array_equal(ours(), expected)
            stock = tensorflow_peers.xla_peers(call)
            peers = cpu.agreeing(
                {n: compiled(f, image, given) for n, f in stock.items()}, expected, label
            )
            times = timing.compare({"ours": ours, **peers})
            best = min(peers, key=lambda name: times[name], default=None)
            if best is None:
                print(f"| {label} | {times['ours'] * 1e3:.2f} | none | | |", flush=True)
                continue
            leads.append(times[best] / times["ours"])
            cells = (
                f"{times['ours'] * 1e3:.2f} | {best} | {times[best] * 1e3:.2f} | {leads[-1]:.1f}"
            )
            print(f"| {label} | {cells} |", flush=True)
    print(f"\nGeometric mean: {rows.geometric_mean(leads):.2f} (lowest {min(leads):.2f})")


if __name__ == "__main__":
    app.run(main)

"""Learns optical flow from shifted and warped crops of a photograph.

The model, in flow_model.py, matches features in a cost volume and upsamples with learned kernels.
"""

import example_io
import keras
import numpy as np
from absl import app, flags
from flow_model import flow_model
from matplotlib.colors import hsv_to_rgb

import tf_imgops

IMAGE = flags.DEFINE_string("image", None, "A photograph to train on; by default the astronaut.")
OUT = flags.DEFINE_string("out", "out", "The folder for the picture.")
QUICK = flags.DEFINE_bool("quick", False, "Train only briefly.")
MOST_SHIFT = 4


def pairs(photo: np.ndarray, count: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Two frames, joined by channels, and the flow such that first[p] = second[p + flow[p]]."""
    rng, places = np.random.default_rng(0), np.moveaxis(np.indices((side, side)), 0, -1)
    frames, flows = [], []
    for _ in range(count):
        corner = rng.integers(0, np.maximum(np.subtract(photo.shape[:2], side), 1))
        turn = (places / side - 0.5) @ rng.uniform(-4, 4, (2, 2))
        flows.append(rng.uniform(-MOST_SHIFT, MOST_SHIFT, 2) + turn)
        both = [tf_imgops.warp(photo, corner + moved) for moved in (flows[-1], 0 * turn)]
        frames.append(np.concatenate(both, -1))
    return np.array(frames, np.float32), np.array(flows, np.float32)


def distance(truth: keras.KerasTensor, guess: keras.KerasTensor) -> keras.KerasTensor:
    return keras.ops.sqrt(keras.ops.sum((truth - guess) ** 2, -1) + 1e-6)


def colours(flow: np.ndarray) -> np.ndarray:
    """The hue is the direction, and the saturation the length."""
    hue = np.arctan2(flow[..., 0], flow[..., 1]) / (2 * np.pi) % 1
    length = (np.linalg.norm(flow, axis=-1) / (1.5 * MOST_SHIFT)).clip(0, 1)
    return hsv_to_rgb(np.stack([hue, length, np.ones_like(hue)], -1))


def main(_: list[str]) -> None:
    keras.utils.set_random_seed(0)
    model = flow_model()
    model.compile(keras.optimizers.Adam(3e-3), distance, jit_compile=False)
    frames, flows = pairs(
        example_io.photograph(IMAGE.value, "astronaut"), 320 if QUICK.value else 2400, 48
    )
    model.fit(frames, flows, batch_size=8, epochs=2 if QUICK.value else 6, verbose=2)

    frames, flows = pairs(example_io.photograph(None, "chelsea"), 32, 128)
    guesses = model.predict(frames, verbose=0)
    error, still = (np.mean(distance(flows, guess)) for guess in (guesses, 0))
    print(f"Mean error on another photograph: {error:.2f} pixels, and {still:.2f} for no motion")
    figure, axes = example_io.panels(2, 4, height=2.2, width=2.2)
    for row, pair, truth, guess in zip(axes, frames, flows, guesses, strict=False):
        pictures = {"first": pair[..., :3], "second": pair[..., 3:]}
        pictures |= {"true flow": colours(truth), "predicted": colours(guess)}
        for panel, (title, image) in zip(row, pictures.items(), strict=True):
            example_io.show(panel, image, title)
    example_io.save(figure, OUT.value, "optical_flow.png")


if __name__ == "__main__":
    app.run(main)

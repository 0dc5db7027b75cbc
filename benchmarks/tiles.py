"""Times map_tiles beside MONAI's sliding_window_inference, and measures the memory of each."""

import math
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tf_imgops
from benchmarks import scaling, timing

WAYS = ("MONAI", "eager", "SavedModel")


class Job(NamedTuple):
    """One grey image, channels first. The model returns a copy of its input for each class."""

    size: tuple[int, ...]
    tile: int
    classes: int
    overlap: float
    way: str = ""

    def prepare(self) -> tuple[Any, Callable[[], Any]]:
        """The input, made in place so that no allocator holds a spare copy, and the call."""
        shape = (1, 1, *self.size)
        if self.way == "MONAI":
            import torch
            from monai.inferers import sliding_window_inference as infer

            def peer(tiles: Any) -> Any:
                return torch.cat([tiles] * self.classes, 1) if self.classes > 1 else tiles

            image = torch.rand(shape)
            return image, lambda: infer(image, self.tile, 4, peer, self.overlap, "gaussian")

        def model(tiles: tf.Tensor) -> tf.Tensor:
            return tf.concat([tiles] * self.classes, 1) if self.classes > 1 else tiles

        tensor = tf.raw_ops.RandomUniform(shape=shape, dtype=tf.float32)

        def serve(x: tf.Tensor) -> tf.Tensor:
            return tf_imgops.map_tiles(model, x, self.tile, self.overlap, data_format="NCHW")

        if self.way == "eager":
            return tensor, lambda: serve(tensor)
        module = tf.Module()
        unknown = tf.TensorSpec([None, 1, *[None] * len(self.size)])
        module.serve = tf.function(serve, input_signature=[unknown], autograph=False)
        with tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(module, folder)
            loaded = tf.saved_model.load(folder)
        return tensor, lambda: loaded.serve(tensor)


def measure(job: Job) -> tuple[float, float]:
    """The median time, and the peak of the memory that the first call adds, in MB."""
    job._replace(size=(job.tile * 2,) * len(job.size)).prepare()[1]()
    image, run = job.prepare()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = scaling.kilobytes("VmRSS")
    result = run()
    memory = (scaling.kilobytes("VmHWM") - before) / 1024
    np.testing.assert_allclose(np.asarray(result)[0, -1, ::7], np.asarray(image)[0, 0, ::7], 1e-4)
    del result
    times = []
    for _ in range(3):
        run()
    for _ in range(9 if math.prod(job.size) < 1e8 else 3):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return statistics.median(times), memory


def main() -> None:
    jobs = [
        Job(*image, overlap)
        for image in [((4096, 4096), 256, 1), ((128,) * 3, 32, 8)]
        for overlap in (0.25, 0.5)
    ]
    jobs.append(jobs[0]._replace(size=(40960, 4096)))
    print(f"{timing.machine()}; ms, and in brackets the peak MB beyond the input\n")
    print(f"| size | overlap | {' | '.join(WAYS)} | leads |\n|---|--:|--:|--:|--:|--:|")
    for job in jobs:
        results = list(timing.in_fresh_processes(measure, [job._replace(way=way) for way in WAYS]))
        cells = " | ".join(f"{seconds * 1e3:.0f} ({memory:.0f})" for seconds, memory in results)
        leads = ", ".join(f"{results[0][0] / seconds:.1f}" for seconds, _ in results[1:])
        print(f"| {'x'.join(map(str, job.size))} | {job.overlap} | {cells} | {leads} |", flush=True)


if __name__ == "__main__":
    main()

"""Times map_tiles beside MONAI's sliding_window_inference, and measures the memory of each."""

import contextlib
import functools
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tf_imgops
from benchmarks import memory, timing, unets

WAYS = ("MONAI", "eager", "SavedModel")
# With these, the best of 16 classes is the sixteenth of [0, 1) that a pixel lies in.
SLOPES = np.arange(16, dtype=np.float32).reshape(16, 1, 1)
OFFSETS = -SLOPES * (SLOPES + 1) / 32


class Job(NamedTuple):
    """One grey image, channels first. The model returns a copy of its input for each class."""

    size: tuple[int, ...]
    tile: int
    classes: int
    overlap: float
    way: str = ""
    labels: bool = False

    def prepare(self) -> tuple[Any, Callable[[], Any]]:
        """The input, made in place so that no allocator holds a spare copy, and the call."""
        shape = (1, 1, *self.size)
        if self.way.startswith("MONAI"):
            import torch
            from monai.inferers import sliding_window_inference as infer

            def peer(tiles: Any) -> Any:
                if self.labels:
                    return tiles * torch.from_numpy(SLOPES) + torch.from_numpy(OFFSETS)
                return torch.cat([tiles] * self.classes, 1) if self.classes > 1 else tiles

            image = torch.rand(shape)
            buffered = {"buffer_steps": 1, "buffer_dim": 0} if "buffer_steps" in self.way else {}

            def run() -> Any:
                y = infer(image, self.tile, 4, peer, self.overlap, "gaussian", **buffered)
                # PyTorch's argmax over an outer axis is several times slower than its max.
                return y.max(1, keepdim=True).indices.to(torch.uint8) if self.labels else y

            return image, run

        def model(tiles: tf.Tensor) -> tf.Tensor:
            if self.labels:
                return tiles * SLOPES + OFFSETS
            return tf.concat([tiles] * self.classes, 1) if self.classes > 1 else tiles

        tensor = tf.raw_ops.RandomUniform(shape=shape, dtype=tf.float32)

        def serve(x: tf.Tensor) -> tf.Tensor:
            options: dict[str, Any] = {
                "finish": "argmax" if self.labels else None,
                "data_format": "NCHW",
            }
            return tf_imgops.map_tiles(model, x, self.tile, self.overlap, **options)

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
    result, peak = memory.peak_megabytes(run)
    found, pixels = np.asarray(result)[0, -1, ::7], np.asarray(image)[0, 0, ::7]
    if job.labels:  # where two classes tie, rounding decides
        assert np.abs(found + 0.5 - 16 * pixels).max() < 0.5001
    else:
        np.testing.assert_allclose(found, pixels, 1e-4)
    del result, found
    times, large = [], math.prod(job.size) * job.classes > 1e8
    for _ in range(0 if large else 3):
        run()
    for _ in range(3 if large else 15):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return statistics.median(times), peak


def compare(jobs: list[Job], ways: tuple[str, ...]) -> None:
    print(f"\n| size | overlap | {' | '.join(ways)} | leads |\n|---|{'--:|' * (len(ways) + 2)}")
    for job in jobs:
        results = list(timing.in_fresh_processes(measure, [job._replace(way=way) for way in ways]))
        cells = " | ".join(f"{seconds * 1e3:.0f} ({peak:.0f})" for seconds, peak in results)
        best = min(seconds for seconds, _ in results[:-2])
        leads = ", ".join(f"{best / seconds:.1f}" for seconds, _ in results[-2:])
        print(f"| {'x'.join(map(str, job.size))} | {job.overlap} | {cells} | {leads} |", flush=True)


def with_a_unet(job: tuple[int, int, str]) -> tuple[float, dict[str, float]]:
    """The seconds of our first call, and then of each way's later ones."""
    import torch
    from monai.inferers import sliding_window_inference

    side, tile, way = job
    image = np.random.default_rng(0).random((1, side, side, 3), np.float32)
    model, net, planes = (
        unets.in_keras(),
        unets.in_torch("cpu"),
        torch.from_numpy(image).movedim(-1, 1),
    )
    peers = {
        f"MONAI {name}": functools.partial(
            sliding_window_inference, x, tile, 4, net, 0.25, "gaussian"
        )
        for name, x in [("planar", planes.contiguous()), ("channels last", planes)]
    }

    def ours() -> Any:
        if way == "in memory":
            return tf_imgops.map_tiles(model, image, tile)
        return tf_imgops.lazy_map_tiles(model, image, tile).compute()

    with contextlib.ExitStack() as stack:
        if way == "on a worker":
            import distributed

            cluster = distributed.LocalCluster(
                n_workers=1, host="127.0.0.1", dashboard_address=None
            )
            stack.enter_context(distributed.Client(stack.enter_context(cluster)))
        started = time.perf_counter()
        found = ours()
        first = time.perf_counter() - started
        np.testing.assert_allclose(found, peers["MONAI planar"]().movedim(1, -1), atol=1e-4)
        return first, timing.compare({"ours": ours, **peers}, seconds=0.3)


def compare_unets() -> None:
    print(
        "\n| U-Net: side, tile | way | first call | ours | MONAI | lead |\n"
        "|---|---|--:|--:|--:|--:|"
    )
    jobs = [(640, tile, "in memory") for tile in (64, 256)]
    jobs += [(1536, tile, way) for way in ("on threads", "on a worker") for tile in (64, 256)]
    for (side, tile, way), (first, times) in zip(
        jobs, timing.in_fresh_processes(with_a_unet, jobs), strict=True
    ):
        own, peer = times.pop("ours"), min(times.values())
        cells = " | ".join(f"{seconds * 1e3:.0f}" for seconds in (first, own, peer))
        print(f"| {side}, {tile} | {way} | {cells} | {peer / own:.2f} |", flush=True)


def main() -> None:
    jobs = [
        Job(*image, overlap)
        for image in [((4096, 4096), 256, 1), ((128,) * 3, 32, 8)]
        for overlap in (0.25, 0.5)
    ]
    jobs.append(jobs[0]._replace(size=(40960, 4096)))
    print(f"{timing.machine()}; ms, and in brackets the peak MB beyond the input")
    compare_unets()
    if "unet" in sys.argv:
        return
    compare(jobs, WAYS)
    labels = Job((8192, 8192), 256, 16, 0.25, labels=True)
    compare([labels], (WAYS[0], "MONAI with buffer_steps", *WAYS[1:]))


if __name__ == "__main__":
    main()

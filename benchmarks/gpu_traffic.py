"""Counts the sectors and lines that the CUDA kernels' requests touch, in their host build.

It is a model, described in cc/cuda/traffic.h, and measures no time. It needs no GPU.
"""

import dataclasses
import math

import numpy as np

from benchmarks import extremes, rows
from tests.support import harness, kernel_checks

# A larger batch would repeat the same requests.
MOST_ELEMENTS = 2e6


def count(library: harness.Library, call: rows.Call, adjoint: bool) -> harness.Traffic:
    shapes, keywords = (call.image, call.result_shape()), call.keywords()
    itemsize = np.dtype(call.dtype).itemsize
    arrays = [np.zeros(math.prod(shape) * itemsize, np.uint8) for shape in shapes]
    arrays.append(np.float32(keywords.get("offsets", [0])).ravel().view(np.uint8))
    # As TensorFlow aligns a GPU's tensors.
    held = [kernel_checks.HostMemory().upload(array, alignment=256) for array in arrays]
    image, result, offsets = (address for _, address in held)
    geometry = harness.describe(call.function, *shapes, keywords)
    traffic = library.traffic(geometry, int(adjoint), call.dtype, [image, result, None, offsets])
    assert traffic.stored == len(arrays[not adjoint]), "some stores were not counted"
    return traffic


def shortened(call: rows.Call) -> rows.Call:
    per_image = (math.prod(call.image) + math.prod(call.result_shape())) / call.image[0]
    return call.with_batch(min(call.image[0], math.ceil(MOST_ELEMENTS / per_image)))


def main() -> None:
    library = harness.Library("build/harness_host.so")
    floats = [call for call in rows.STANDARD if call.dtype == "float32"]
    halves = [dataclasses.replace(call, dtype="float16") for call in floats]
    print("| row | useful share of sectors | useful bytes per line |\n|---|--:|--:|")
    shares = []
    for call in rows.STANDARD + halves:
        for direction, adjoint in call.directions():
            traffic = count(library, shortened(call), adjoint)
            shares.append(traffic.useful_share)
            per_line = traffic.needed / traffic.lines
            print(f"| {call.name}, {direction} | {shares[-1]:.0%} | {per_line:.0f} |", flush=True)
    print(
        f"\nIn this model, {rows.geometric_mean(shares):.0%} of the bytes in the sectors touched "
        f"are needed (geometric mean of {len(shares)} rows; lowest {min(shares):.0%})"
    )
    print("\n| a known cliff | most accesses by one thread |\n|---|--:|")
    for call in extremes.KNOWN:
        for direction, adjoint in call.directions() if call.op != "glimpse" else []:
            print(f"| {call.name}, {direction} | {count(library, call, adjoint).longest_thread} |")


if __name__ == "__main__":
    main()

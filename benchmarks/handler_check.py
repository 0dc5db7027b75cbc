"""Runs the handler of our custom calls through JAX, against the reference, and times it.

It needs NumPy and JAX, but no TensorFlow. `make gpu-check` runs it on the GPU, and
`make handler-check` on the host.
"""

import argparse
import ctypes
import functools
import timeit
from typing import Any

import jax
import numpy as np

from tests.support import cases, harness, reference

NOTHING = np.zeros(0, np.float32)


def call(op: str, shape: Any, *inputs: Any, dtype: Any = None, **attributes: Any) -> Any:
    """Lists become arrays of int64, as cc/xla/handler.h has them."""
    values = {k: np.array(v, np.int64) if isinstance(v, list) else v for k, v in attributes.items()}
    result = jax.ShapeDtypeStruct(shape, dtype or inputs[0].dtype)
    return jax.ffi.ffi_call("imgops", result)(*inputs, op=f"Imgops>{op}", **values)


def both_ways(case: cases.Case, x: Any, dy: Any) -> tuple[Any, Any]:
    """The result and the gradient. Inputs that the host reads are operands too, but are ignored."""
    geometry = harness.describe(case.op, x.shape, dy.shape, case.arguments)
    lists, last = [np.ravel(values).tolist() for values in geometry.lists], geometry.channels_last
    size = list(x.shape[1:-1] if last else x.shape[2:])
    forward = functools.partial(call, channels_last=last)
    if case.op == "pad_v3":
        modes = ",".join(harness.PAD_MODES[mode] for mode in lists[1])
        pad = functools.partial(
            forward, paddings=lists[0], modes=modes, contiguous=bool(lists[2][0]), strict=False
        )
        constant = np.float32(case.arguments.get("constant_value", 0))
        return pad("Pad", dy.shape, x, NOTHING, constant), pad("PadGrad", x.shape, dy, NOTHING)
    if case.op == "resize_nearest":
        sampling = ("floor", "align_corners", "half_pixel")[lists[1][0] - 3]
        resize = functools.partial(forward, sampling=sampling)
        y = resize("ResizeNearest", dy.shape, x, size=lists[0], scale=NOTHING)
        return y, resize("ResizeNearestGrad", x.shape, dy, size=size)
    if case.op == "im2col":
        window = dict(zip(("ksizes", "strides", "dilations", "pads"), lists, strict=False))
        patches = functools.partial(forward, **window, same=bool(lists[4][0]))
        plain = {"weighted": False, "mean": False, "allow_empty": False}
        return patches("Im2Col", dy.shape, x, shares=False), patches(
            "Fold", x.shape, dy, output_size=size, **plain
        )
    (positions,) = case.second.values()
    if case.op == "local_filter":
        names = "ksizes", "strides", "dilations", "pads", "same", "upsample"
        window = dict(zip(names, lists, strict=False)) | {"same": bool(lists[4][0])}
        local = functools.partial(forward, **window, inside=bool(lists[6][0]), groups=lists[6][1:])
        y = local("LocalFilter", dy.shape, x, positions)
        return y, local("LocalSpread", x.shape, dy, positions, image_size=size)
    if case.op == "extract_crops":
        crops, constant = (
            functools.partial(forward, indexed=False),
            np.float32(case.arguments.get("constant_value", 0)),
        )
        y = crops("Crops", dy.shape, x, positions, NOTHING, constant, size=lists[0])
        return y, crops("CropsGrad", x.shape, dy, positions, image_size=size)
    flags = dict(zip(("centered", "normalized", "bilinear"), map(bool, lists[3]), strict=False))
    glimpse = functools.partial(forward, size=lists[0], derivative=[0, 0], noise="zero", **flags)
    y = glimpse("Glimpse", dy.shape, x, positions)
    return y, glimpse("GlimpseGrad", x.shape, dy, positions, image_size=size)


def check_values(count: int) -> None:
    batches = [
        case
        for op in harness.OPS
        for case in cases.random_cases(op, count, side=30)
        if op != "fold" and (op not in ("resize_nearest", "local_filter") or len(case.shape) > 3)
    ]
    for case in batches:
        x = cases.small_values(case.shape, "float32")
        expected = reference.forward(case.op, x, case.arguments)
        dy = cases.small_values(expected.shape, "float32", seed=1)
        y, dx = jax.jit(functools.partial(both_ways, case))(x, dy)
        np.testing.assert_allclose(y, expected, atol=1e-4, err_msg=str(case))
        expected = reference.gradient(case.op, case.shape, dy, case.arguments)
        np.testing.assert_allclose(dx, expected, atol=1e-3, err_msg=str(case))
    print(f"{len(batches)} cases and their gradients match the reference")


def check_faults() -> None:
    x = np.ones(3, np.float32)
    good = {
        "paddings": [1, 1],
        "modes": "edge",
        "contiguous": True,
        "strict": False,
        "channels_last": False,
    }
    faults: list[tuple[str, str, Any, Any, dict[str, Any]]] = [
        ("unknown op", "Nothing", (5,), (x,), {}),
        ("lacks operand", "Pad", (5,), (x,), {}),
        ("wrong dtype", "Pad", (5,), (x, x, np.int8(1)), {}),
        ("wrong dtype", "Pad", (5,), (x, x, x[0]), {"dtype": np.int8}),
        ("the result must have shape", "Pad", (4,), (x, x, x[0]), {}),
        ("crop more", "Pad", (5,), (x, x, x[0]), {"paddings": [-9, 11]}),
        ("of a wrong type", "Pad", (5,), (x, x, x[0]), {"strict": "no"}),
    ]
    for message, op, shape, inputs, changes in faults:
        try:
            call(op, shape, *inputs, **good | changes).block_until_ready()
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if message not in str(error):
                raise
        else:
            raise AssertionError(f"no error for: {message}")
    print(f"{len(faults)} faulty calls arrive as errors")


def time_against_fused_ops(batch: int) -> None:
    case = cases.Case("pad_v3", (batch, 64, 128, 128), {"paddings": [3] * 4, "mode": "reflect"})
    x, dy = jax.numpy.ones(case.shape, "float32"), jax.numpy.ones((batch, 64, 134, 134), "float32")

    def stock(x: Any, dy: Any) -> Any:
        y, pull = jax.vjp(
            lambda x: jax.numpy.pad(x, [(0, 0), (0, 0), (3, 3), (3, 3)], "reflect"), x
        )
        return y, pull(dy)

    ours, theirs = (
        min(timeit.repeat(lambda f=f: jax.block_until_ready(f(x, dy)), number=1, repeat=12))  # type: ignore[misc]
        for f in (jax.jit(functools.partial(both_ways, case)), jax.jit(stock))
    )
    print(f"Reflect pad and gradient: {ours * 1e3:.2f} ms, {theirs / ours:.2f} times JAX's speed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("--host", action="store_true")
    flags = parser.parse_args()
    jax.config.update("jax_platforms", "cpu" if flags.host else "cuda")
    jax.config.update("jax_enable_x64", True)
    library = ctypes.CDLL(flags.library)
    handler = library.imgops_xla_host if flags.host else library.imgops_xla_cuda
    jax.ffi.register_ffi_target(
        "imgops", jax.ffi.pycapsule(handler), "cpu" if flags.host else "CUDA"
    )
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    check_values(30)
    check_faults()
    time_against_fused_ops(4 if flags.host else 64)


if __name__ == "__main__":
    main()

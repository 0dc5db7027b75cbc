"""Runs the handler of our custom calls through JAX, against the reference, and times it.

It needs NumPy and JAX, but no TensorFlow. `make gpu-check` runs it on the GPU, and
`make handler-check` on the host.
"""

import argparse
import ctypes
import functools
import timeit
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from tests.support import cases, harness, op_calls, reference

NOTHING = np.zeros(0, np.float32)


def _call(op: str, results: Any, inputs: Any, attributes: dict[str, Any]) -> Any:
    """Lists become arrays of int64, as cc/xla/handler.h has them."""
    values = {k: np.array(v, np.int64) if isinstance(v, list) else v for k, v in attributes.items()}
    return jax.ffi.ffi_call("imgops", results)(*inputs, op=f"Imgops>{op}", **values)


def call(op: str, shape: Any, *inputs: Any, dtype: Any = None, **attributes: Any) -> Any:
    return _call(op, jax.ShapeDtypeStruct(shape, dtype or inputs[0].dtype), inputs, attributes)


def both_ways(case: cases.Case, x: Any, dy: Any) -> tuple[Any, Any]:
    """The result and the gradient. Inputs that the host reads are operands too, but are ignored."""
    geometry = op_calls.describe(case.op, x.shape, dy.shape, case.arguments)
    given = {"image": x, "result": dy}
    given |= {"extra" if name == "weights" else name: v for name, v in case.second.items()}
    if "constant_value" in case.arguments:
        given["extra"] = np.float32(case.arguments["constant_value"])

    def run(direction: int, shape: Any) -> Any:
        op, roles, attributes = geometry.op(direction, given)
        return call(op, shape, *(given.get(role, NOTHING) for role in roles), **attributes)

    return run(op_calls.FORWARD, dy.shape), run(op_calls.ADJOINT, x.shape)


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


def other_calls() -> Iterator[tuple[str, list[np.ndarray], dict[str, Any]]]:
    """Of each op that `both_ways` leaves out: its name, its inputs and its attributes."""
    rng = np.random.default_rng(0)
    x, dy, query = rng.standard_normal((3, 2, 9, 11, 32), np.float32)
    window = {"ksizes": [3, 5], "dilations": [1, 2], "channels_last": True}
    local = {"strides": [1, 1], "pads": [0] * 4, "same": True, "upsample": [1, 1], "inside": False}
    yield "LocalCorrelation", [query, x], window | local | {"groups": [2]}
    points, size = 14 * rng.random((2, 9, 11, 2), np.float32) - 2, {"image_size": [9, 11]}
    flags = {"centered": False, "normalized": False, "bilinear": True, "channels_last": True}
    glimpse = flags | {"size": [9, 11], "derivative": [0, 0], "noise": "zero"}
    yield "GlimpseOffsetsGrad", [x, points[:, 0, 0], NOTHING, dy], glimpse
    tiles = [x, np.array([[0, 1, 2], [0, 2, 2], [1, 0, 5]]), np.abs(x[0, :4, :5, 0]), NOTHING]
    tiling = {"margin": [0, 1], "channels_last": True, "in_place": False}
    yield "AddCrops", [*tiles, np.stack([dy[0, :4, :5]] * 3)], tiling
    yield "DivideByCover", tiles, tiling
    sampling = {
        "interpolation": "bicubic",
        "modes": "edge,constant",
        "coordinates": "pixels",
        "weighted": False,
    }
    yield "Sample", [x, points, NOTHING, NOTHING], sampling
    yield "SampleGrad", [dy, points, NOTHING], sampling | size
    yield "SamplePointsGrad", [x, points, NOTHING, NOTHING, dy], sampling
    inputs = [*np.array([query, x, dy], "float16"), x[:1, :5, :9, 0], NOTHING]
    attention = window | {"heads": [1], "scale": np.array([0.2], "float32")}
    yield "NeighborhoodAttention", inputs, attention
    yield "NeighborhoodAttentionGrad", [*inputs, inputs[0], 4 + x[..., :1], inputs[1]], attention


def check_other_ops(library: harness.Library) -> None:
    """Against the CPU's kernels, called directly."""
    for op, given, attributes in other_calls():
        inputs = [np.ascontiguousarray(x) for x in given]
        # The harness holds integers by their width alone.
        tensors = [
            harness.Tensor(x, x.ctypes.data, x.dtype.name.replace("int", "uint"), x.shape)
            for x in inputs
        ]
        outputs = library.bind_op(library.instruction_sets()[0], op, tensors, attributes)()
        expected = [y.memory.view(y.dtype).reshape(y.shape) for y in outputs]
        found = _call(
            op, [jax.ShapeDtypeStruct(y.shape, y.dtype) for y in expected], inputs, attributes
        )
        for own, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(
                own, wanted, atol=5e-3 * np.abs(wanted).max(initial=0), err_msg=op
            )
    print("the other ops match the CPU's kernels")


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
        ("never_true", "Assert", (), (np.False_,), {"message": "never_true"}),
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
    parser.add_argument("harness")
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
    check_other_ops(harness.Library(flags.harness))
    check_faults()
    time_against_fused_ops(4 if flags.host else 64)


if __name__ == "__main__":
    main()

"""PyTorch's contenders, and our kernels alone on its memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks import gpu_check, local_peers, local_rows, rows, sample_rows, unets
from benchmarks.gpu.turns import Runs
from tests.support import harness

LIBRARY = "build/harness_gpu.so"
wait, release = torch.cuda.synchronize, torch.cuda.empty_cache


def _draw(shape: Any, dtype: str) -> torch.Tensor:
    return torch.rand(shape, device="cuda", dtype=getattr(torch, dtype))


def _copy_of(*tensors: torch.Tensor) -> Callable[[], Any]:
    source, target = torch.empty(
        (2, sum(t.nbytes for t in tensors) // 2), dtype=torch.uint8, device="cuda"
    )
    return lambda: target.copy_(source)


def _kernel(op: str, *inputs: Any, **attributes: Any) -> Callable[[], Any]:
    tensors = [
        harness.Tensor(x, x.data_ptr(), str(x.dtype).removeprefix("torch."), x.shape)
        if torch.is_tensor(x)
        else x
        for x in inputs
    ]
    return harness.Library(LIBRARY).bind_op(
        "cuda", op, tensors, attributes, gpu_check.GpuMemory.allocate
    )


def _all_of(*runs: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: [run() for run in runs]


def _both_passes(name: str, form: Callable[..., Any], inputs: list[Any], dy: Any) -> Runs:
    leaves = [x.clone().requires_grad_() for x in inputs]
    return {
        f"forward {name}": lambda: form(*inputs),
        f"training {name}": lambda: torch.autograd.grad(form(*leaves), leaves, dy),
    }


def moves(call: rows.Call) -> Runs:
    (call,) = gpu_check.enlarged([call], host=False)
    library, image, dy = (
        harness.Library(LIBRARY),
        _draw(call.image, call.dtype),
        _draw(call.result_shape(), call.dtype),
    )
    runs: Runs = dict.fromkeys(["forward copy", "adjoint copy"], _copy_of(image, dy))
    return runs | {
        "forward ours": gpu_check.bind(library, call, image, False),
        "adjoint ours": gpu_check.bind(library, call, dy, True),
    }


def local_kernels(call: local_rows.Call) -> Runs:
    x, values, weights = (_draw(s, call.dtype) for s in (call.image, call.values, call.weights))
    pairs = {
        "ksizes": call.kernel,
        "dilations": call.dilation,
        "upsample": call.upsample,
        "strides": 1,
    }
    options: dict[str, Any] = {name: [n, n] for name, n in pairs.items()} | {"pads": [0] * 4}
    options |= {"same": 1, "inside": 0, "groups": call.groups, "channels_last": call.channels_last}
    correlation, filter_ = (
        _kernel("LocalCorrelation", values, x, **options),
        _kernel("LocalFilter", x, weights, **options),
    )
    spread = _kernel("LocalSpread", values, weights, image_size=call.size, **options)
    return {
        "forward kernels": correlation if call.correlates else filter_,
        "training kernels": _all_of(correlation, filter_, spread),
    }


def local(call: local_rows.Call) -> Runs:
    torch.compiler.reset()
    x, other, dy = (_draw(s, call.dtype) for s in (call.image, call.other, call.result))
    return _both_passes(
        "PyTorch", torch.compile(local_peers.in_torch(call), dynamic=False), [x, other], dy
    )


def attention_kernels(
    batch: int, side: int, heads: int, depth: int, taps: int, biased: bool
) -> Runs:
    *inputs, dy = (_draw((batch, side, side, heads * depth), "bfloat16") for _ in range(4))
    bias = _draw((heads, 2 * taps - 1, 2 * taps - 1) if biased else (0,), "float32")
    options = {"ksizes": [taps] * 2, "dilations": [1, 1], "heads": heads, "scale": depth**-0.5}
    forward = _kernel("NeighborhoodAttention", *inputs, bias, bias, **options)
    back = _kernel("NeighborhoodAttentionGrad", *inputs, bias, bias, *forward(), dy, **options)
    return {"forward kernels": forward, "training kernels": _all_of(forward, back)}


def attention(batch: int, side: int, heads: int, depth: int, taps: int, _biased: bool) -> Runs:
    """FlexAttention gets no bias, and has its tokens in squares of 8, which suit it best."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def place(token: Any) -> tuple[Any, Any]:
        square, rest = token // 64, token % 64
        return square // (side // 8) * 8 + rest // 8, square % (side // 8) * 8 + rest % 8

    def near(_image: Any, _head: Any, query: Any, key: Any) -> Any:
        half, axes = taps // 2, zip(place(query), place(key), strict=True)
        rows, columns = (
            (own.clamp(half, side - 1 - half) - other).abs() <= half for own, other in axes
        )
        return rows & columns

    *inputs, dy = (_draw((batch, heads, side * side, depth), "bfloat16") for _ in range(4))
    mask, attend = (
        create_block_mask(near, None, None, side**2, side**2),
        torch.compile(flex_attention, dynamic=False),
    )
    return _both_passes("FlexAttention", lambda *x: attend(*x, block_mask=mask), inputs, dy)


def sampling_kernels(call: sample_rows.Call) -> Runs:
    x, points, *given, dy = (torch.from_numpy(array).cuda() for array in call.inputs())
    nothing, modes = _draw((0,), "float32"), ["constant"] * len(call.sides)
    weights = given[0] if given else nothing
    options = {
        "interpolation": "bilinear",
        "modes": modes,
        "coordinates": "pixels",
        "weighted": len(given),
    }
    forward = _kernel("Sample", x, points, weights, nothing, **options)
    by_image = _kernel("SampleGrad", dy, points, weights, image_size=call.sides, **options)
    by_points = _kernel("SamplePointsGrad", x, points, weights, nothing, dy, **options)
    return {"forward kernels": forward, "training kernels": _all_of(forward, by_image, by_points)}


def sampling(call: sample_rows.Call) -> Runs:
    return sample_rows.in_torch(call, call.inputs(), "cuda")


def tiles(batch: int) -> Runs:
    from monai.inferers import sliding_window_inference

    torch.backends.cudnn.benchmark = True
    net, image = (
        unets.in_torch("cuda"),
        np.random.default_rng(0).random((1, 3, 4096, 4096), np.float32),
    )

    def scores(x: torch.Tensor) -> Any:
        return sliding_window_inference(x, 256, batch, net, 0.25, "gaussian")

    def labels() -> Any:
        return scores(torch.from_numpy(image).cuda()).max(1).indices.to(torch.uint8).cpu().numpy()

    x = torch.from_numpy(image).cuda()
    return {"scores MONAI": lambda: scores(x), "labels MONAI": labels}

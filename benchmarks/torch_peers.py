"""PyTorch's ways to compute each call, from and to the same memory layout as ours."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from benchmarks.rows import Call

Peer = Callable[[torch.Tensor], torch.Tensor]


def _channels_first(call: Call, function: Peer) -> Peer:
    """Moving an axis is free, and PyTorch's channels-last kernels leave nothing to copy after."""
    if call.channels_last:
        return lambda x: function(x.movedim(-1, 1)).movedim(1, -1).contiguous()
    return function


def _im2col(call: Call, ksizes: int, strides: int, pads: int, **_: Any) -> dict[str, Peer]:
    rank, last = len(call.size), call.channels_last
    taps = ksizes**rank

    def strided(x: torch.Tensor) -> torch.Tensor:
        if pads:
            x = functional.pad(x, [0, 0] * last + [pads] * 2 * rank)
        positions = range(2 - last, 2 - last + rank)
        for axis in positions:
            x = x.unfold(axis, ksizes, strides)
        kernel = range(rank + 2, 2 * rank + 2)
        if last:
            x = x.permute(0, *positions, *kernel, rank + 1).contiguous()
            return x.view(len(x), -1, taps, x.shape[-1])
        return x.permute(0, 1, *kernel, *positions).contiguous().view(*x.shape[:2], taps, -1)

    def unfold(x: torch.Tensor) -> torch.Tensor:
        columns = functional.unfold(x.movedim(-1, 1) if last else x, ksizes, 1, pads, strides)
        columns = columns.unflatten(1, (-1, taps))
        return columns.transpose(1, 3).contiguous() if last else columns

    # The gradient of F.unfold is F.fold.
    has_unfold = rank == 2 and "float" in call.dtype
    return {"Tensor.unfold": strided} | ({"F.unfold": unfold} if has_unfold else {})


def _pad(call: Call, paddings: list[int], mode: str, **_: Any) -> dict[str, Peer]:
    if mode == "constant":
        return {"F.pad": lambda x: functional.pad(x, [0, 0] * call.channels_last + paddings)}
    mode = "replicate" if mode == "edge" else mode
    return {"F.pad": _channels_first(call, lambda x: functional.pad(x, paddings, mode))}


def _resize(call: Call, out_shape: list[int], **_: Any) -> dict[str, Peer]:
    return {"F.interpolate": _channels_first(call, lambda x: functional.interpolate(x, out_shape))}


def _glimpse(
    call: Call, size: list[int], offsets: torch.Tensor, interpolation: str, **_: Any
) -> dict[str, Peer]:
    side, last = size[0], call.channels_last
    images = torch.arange(call.image[0], device=offsets.device)

    def windows(x: torch.Tensor, side: int) -> torch.Tensor:
        top, left = (offsets - size[0] / 2).long().unbind(1)
        if last:
            view = x.unfold(1, side, 1).unfold(2, side, 1).permute(0, 1, 2, 4, 5, 3)
            return view[images, top, left].contiguous()
        return x.unfold(2, side, 1).unfold(3, side, 1)[images, :, top, left].contiguous()

    def blended(x: torch.Tensor) -> torch.Tensor:
        x = windows(x, side + 1)
        fractions = (offsets - side / 2).frac().to(x.dtype)
        for axis, fraction in enumerate(fractions.unbind(1), 2 - last):
            near, far = x.narrow(axis, 0, side), x.narrow(axis, 1, side)
            x = torch.lerp(near, far, fraction.view(-1, 1, 1, 1))
        return x

    return {
        "indexed windows": blended if interpolation == "bilinear" else lambda x: windows(x, side)
    }


def forward_peers(call: Call, device: str = "cpu") -> dict[str, Peer]:
    """Functions from the image; their gradients are the peers of the adjoint."""
    keywords = call.keywords()
    if call.op == "glimpse":
        keywords["offsets"] = torch.from_numpy(keywords["offsets"]).to(device)
    makers: dict[str, Callable[..., dict[str, Peer]]] = {
        "im2col": _im2col,
        "pad_v3": _pad,
        "resize_nearest": _resize,
        "extract_glimpse": _glimpse,
    }
    return makers[call.function](call, **keywords)


def runs(
    call: Call, image: torch.Tensor, dy: torch.Tensor | None
) -> dict[str, Callable[[], torch.Tensor]]:
    """The peers of the forward map or, given `dy`, of its adjoint, ready to time."""
    if dy is not None and call.op == "glimpse":
        return {}  # this gradient would allocate every possible window

    def bind(peer: Peer) -> Callable[[], torch.Tensor]:
        if dy is None:
            return lambda: peer(image)
        x = image.detach().requires_grad_()
        y = peer(x)
        return lambda: torch.autograd.grad(y, x, dy, retain_graph=True)[0].contiguous()

    return {name: bind(peer) for name, peer in forward_peers(call, str(image.device)).items()}


def compiled_runs(call: Call, image: torch.Tensor) -> dict[str, Callable[[], torch.Tensor]]:
    """Forward only, since PyTorch 2.13's compiled gradients crash on channels-last input."""

    def bind(peer: Peer) -> Callable[[], torch.Tensor]:
        compiled = torch.compile(peer, dynamic=False)
        return lambda: compiled(image)

    return {f"compiled {name}": bind(peer) for name, peer in forward_peers(call).items()}


def compiled_fold(call: Call, columns: torch.Tensor) -> dict[str, Callable[[], torch.Tensor]]:
    """The adjoint of im2col is a forward call too."""
    # For channels-last, the compiled F.fold gives wrong numbers or crashes.
    if call.function != "im2col" or len(call.size) != 2 or call.channels_last:
        return {}
    kernel, pads, strides = (call.arguments[name] for name in ("ksizes", "pads", "strides"))
    compiled = torch.compile(
        lambda x: functional.fold(x.flatten(1, 2), call.size, kernel, 1, pads, strides),
        dynamic=False,
    )
    return {"compiled F.fold": lambda: compiled(columns)}

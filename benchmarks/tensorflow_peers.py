"""Our function for each call, and the ways that stock TensorFlow and Keras compute it."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_imgops
from benchmarks.rows import Call

Peer = Callable[[tf.Tensor], tf.Tensor]


def ours(call: Call) -> Peer:
    function, keywords = getattr(tf_imgops, call.function), call.keywords()
    if "offsets" in keywords:
        keywords["offsets"] = tf.constant(keywords["offsets"])
    return lambda x: function(x, **keywords)


def our_fold(call: Call) -> Peer:
    get = call.arguments.get
    window = (call.size, get("ksizes"), 1, get("pads"), get("strides"))
    return lambda columns: tf_imgops.fold(columns, *window, data_format=call.data_format)


def _by_planes(call: Call, function: Peer) -> Peer:
    """Runs a channels-last op on channels-first images, as a batch of grey ones: no transpose."""
    if call.channels_last:
        return function

    def run(x: tf.Tensor) -> tf.Tensor:
        y = function(tf.reshape(x, [-1, *call.size, 1]))
        return tf.reshape(y, [*call.image[:2], *y.shape[1:-1]])

    return run


def _im2col(call: Call, ksizes: int, strides: int, pads: int, **_: Any) -> dict[str, Peer]:
    if len(call.size) == 3:
        return {}
    batch, taps = call.image[0], ksizes**2

    def extract_patches(x: tf.Tensor) -> tf.Tensor:
        x = x if call.channels_last else tf.transpose(x, [0, 2, 3, 1])
        same = strides == 1 and 2 * pads + 1 == ksizes
        if pads and not same:
            x = tf.pad(x, [[0, 0], [pads] * 2, [pads] * 2, [0, 0]])
        window = [[1, n, n, 1] for n in (ksizes, strides, 1)]
        y = tf.image.extract_patches(x, *window, "SAME" if same else "VALID")
        y = tf.reshape(y, [batch, -1, taps, x.shape[-1]])
        return y if call.channels_last else tf.transpose(y, [0, 3, 2, 1])

    return {"extract_patches": extract_patches}


def _pad(call: Call, paddings: list[int], mode: str, **_: Any) -> dict[str, Peer]:
    width, first = paddings[0], 2 - call.channels_last
    axes = range(first, first + len(call.size))
    widths = [[width * (axis in axes)] * 2 for axis in range(len(call.image))]
    if mode in ("constant", "reflect") or (mode, width) == ("edge", 1):
        return {"tf.pad": lambda x: tf.pad(x, widths, mode.replace("edge", "symmetric"))}
    how: Any = mode.replace("circular", "wrap")
    indices = [tf.constant(np.pad(np.arange(n), width, how)) for n in call.size]

    def gather(x: tf.Tensor) -> tf.Tensor:
        for axis, index in zip(axes, indices, strict=True):
            x = tf.gather(x, index, axis=axis)
        return x

    return {"tf.gather": gather}


def _resize(call: Call, out_shape: list[int], **_: Any) -> dict[str, Peer]:
    def resize(x: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.ResizeNearestNeighbor(images=x, size=out_shape)

    return {"ResizeNearestNeighbor": _by_planes(call, resize)} if len(call.size) == 2 else {}


def _glimpse(call: Call, size: list[int], offsets: np.ndarray, **_: Any) -> dict[str, Peer]:
    if call.dtype != "float32" or call.arguments["interpolation"] == "bilinear":
        return {}
    centres = tf.constant(offsets if call.channels_last else offsets.repeat(call.image[1], 0))
    flags = {"centered": False, "normalized": False, "uniform_noise": False, "noise": "zero"}

    def glimpse(x: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.ExtractGlimpse(input=x, size=size, offsets=centres, **flags)

    return {"ExtractGlimpse": _by_planes(call, glimpse)}


def forward_peers(call: Call) -> dict[str, Peer]:
    """Functions from the image; their gradients are the peers of the adjoint."""
    makers: dict[str, Callable[..., dict[str, Peer]]] = {
        "im2col": _im2col,
        "pad_v3": _pad,
        "resize_nearest": _resize,
        "extract_glimpse": _glimpse,
    }
    return makers[call.function](call, **call.keywords())


def xla_peers(call: Call) -> dict[str, Peer]:
    """ExtractGlimpse has no XLA kernel, and Keras adds an equivalent for two other operators."""
    get: Callable[..., Any] = call.arguments.get
    if call.op == "glimpse":
        if not call.channels_last or get("interpolation") == "bilinear":
            return {}
        corners = (call.keywords()["offsets"] - get("size")[0] / 2).astype(np.int32)

        def gather_nd(x: tf.Tensor) -> tf.Tensor:
            steps = np.moveaxis(np.indices(get("size")).astype(np.int32), 0, -1)
            return tf.gather_nd(x, tf.constant(corners[:, None, None]) + steps, batch_dims=1)

        return {"tf.gather_nd": gather_nd}
    if get("ksizes", 0) > 32:
        return {}  # the stock forms convolve with an identity kernel of several gigabytes
    peers = forward_peers(call)
    if call.function == "im2col" and not call.channels_last and peers:

        def unfold(x: tf.Tensor) -> tf.Tensor:
            columns = keras.ops.unfold(x, get("ksizes"), 1, get("pads"), get("strides"))
            return tf.reshape(columns, [*call.image[:2], get("ksizes") ** 2, -1])

        peers["keras.ops.unfold"] = unfold
    if call.op == "resize" and peers and get("out_shape") == [2 * n for n in call.size]:
        layout = "channels_last" if call.channels_last else "channels_first"
        peers["UpSampling2D"] = keras.layers.UpSampling2D(2, layout)
    return peers


def backward(function: Peer, x: tf.Tensor, dy: tf.Tensor) -> Callable[[], tf.Tensor]:
    """Only the backward pass of `function`, as with torch.autograd.grad."""
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = function(x)
    return lambda: tf.convert_to_tensor(tape.gradient(y, x, dy))


def in_a_graph(
    function: Peer, x: tf.Tensor, dy: tf.Tensor | None, calls: int = 1
) -> Callable[[], tf.Tensor]:
    """So many calls in turn. Given `dy` they are of the gradient, without the forward pass."""

    def chain(x: tf.Tensor, dy: tf.Tensor | None) -> tf.Tensor:
        latest: list[tf.Tensor] = []
        for _ in range(calls):
            with tf.control_dependencies(latest):
                latest = [function(x) if dy is None else backward(function, x, dy)()]
        return latest[0]

    if calls > 1:  # Grappler would keep only the last
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    traced = tf.function(chain, autograph=False).get_concrete_function(x, dy)
    return lambda: traced(x, dy)


def compiled(
    function: Peer, x: tf.Tensor, dy: tf.Tensor | None, traced_first: bool = False
) -> Callable[[], tf.Tensor]:
    """The function or, given `dy`, its gradient, of which XLA drops the unused forward pass."""

    def gradient(dy: tf.Tensor) -> tf.Tensor:
        return backward(function, tf.zeros(x.shape, x.dtype), dy)()

    body, argument = (function, x) if dy is None else (gradient, dy)
    if traced_first:
        body = tf.function(body, autograph=False).get_concrete_function(argument)
    traced = tf.function(body, jit_compile=True, autograph=False).get_concrete_function(argument)
    return lambda: traced(argument)

"""What every public operator gains: replay of eager calls, and symbolic Keras tensors."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec

import tensorflow as tf

from tf_imgops._runtime import gpu, internals, recording, replay, tracing

P = ParamSpec("P")


def operator(function: Callable[P, tf.Tensor]) -> Callable[P, tf.Tensor]:
    recording.FUNCTIONS[function.__name__] = function

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> tf.Tensor:
        if (result := replay.call(function, args, kwargs)) is not None:
            return result
        if recording.holds_symbolic(args) or recording.holds_symbolic(kwargs.values()):
            given = inspect.signature(function).bind(*args, **kwargs).arguments
            return recording.record(function, given)
        tracing.refuse_other_backends(function.__name__, (args, kwargs))
        return _in_plain_layout(function(*args, **kwargs))

    # No branch here depends on a tensor, so AutoGraph would only slow tracing and blur errors.
    internals.hide_from_autograph(call)
    return call


def _in_plain_layout(y: tf.Tensor) -> tf.Tensor:
    """On a GPU, XLA returns a batch that depends on data in whatever order its last op preferred,
    as a gather or a transpose does, and TensorFlow misreads it. A slice mends that, and costs
    nothing where the batch turns out to be fixed."""
    if internals.tracing_for_xla() and y.shape.rank and y.shape[0] is None and gpu.in_use():
        return _sliced_whole(y)
    return y


@tf.custom_gradient
def _sliced_whole(y: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """A slice's own gradient would forget that the batch depends on data."""
    return y[: tf.shape(y)[0]], tf.identity

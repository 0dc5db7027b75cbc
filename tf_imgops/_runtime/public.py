"""What every public operator gains: replay of eager calls, and symbolic Keras tensors."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec

import tensorflow as tf

from tf_imgops._runtime import internals, recording, replay, tracing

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
        return function(*args, **kwargs)

    # No branch here depends on a tensor, so AutoGraph would only slow tracing and blur errors.
    internals.hide_from_autograph(call)
    return call

"""Repeats an eager call without reading its arguments again, which takes as long as a small op.

A call is remembered if it came to one native op on the caller's own tensors. A later call with the
same shapes, dtypes and plain arguments goes straight to that op.
"""

import contextvars
import marshal
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_imgops._runtime import form, gpu, internals

_MAX_CALLS = 1024
_MAX_ITEMS = 16
_PLAIN = frozenset([int, float, bool, str, type(None)])


class _Run(NamedTuple):
    op: Callable[..., tf.Tensor]
    inputs: Sequence[Any]  # the caller's tensors come first, unless it is one of `_known`
    keywords: dict[str, Any]
    result: tf.Tensor | None = None


_known: dict[Hashable, _Run] = {}
_runs: contextvars.ContextVar[list[_Run] | None] = contextvars.ContextVar("runs", default=None)


def run(op: Callable[..., tf.Tensor], *inputs: Any, **keywords: Any) -> tf.Tensor:
    """Runs a native op. An input that may differ between equal calls must be a NumPy array."""
    result = op(*inputs, **keywords)
    if (runs := _runs.get()) is not None:
        runs.append(_Run(op, inputs, keywords, result))
    return result


def _key(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], tensors: list[Any]) -> Any:
    """Adds the tensors to `tensors`. None if an argument is of any other kind than these."""
    values: list[Any] = [keras.config.image_data_format(), gpu.in_use(), *kwargs]
    for value in (*args, *kwargs.values()):
        kind = type(value)
        if kind is internals.EagerTensor:
            tensors.append(value)
            values.append({0: internals.signature(value)})
        elif kind in _PLAIN or (
            kind in (list, tuple)
            and len(value) <= _MAX_ITEMS
            and _PLAIN.issuperset(map(type, value))
        ):
            values.append(value)
        else:
            return None
    # Unlike a tuple, these bytes tell 1 from True and 1.0.
    return function, len(args), marshal.dumps(values, 2)


def _remember(key: Hashable, tensors: list[tf.Tensor], only: _Run) -> None:
    given, rest = only.inputs[: len(tensors)], only.inputs[len(tensors) :]
    own = list(map(id, given)) == list(map(id, tensors)) and len(set(map(id, given))) == len(given)
    constant = all(type(value) in (internals.EagerTensor, tuple, str, bool) for value in rest)
    if tensors and own and constant:
        if len(_known) >= _MAX_CALLS:
            _known.clear()
        _known[key] = _Run(only.op, rest, only.keywords)


def call(function: Callable[..., tf.Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`function(*args, **kwargs)`, or None if this is no call to remember."""
    tensors: list[tf.Tensor] = []
    if not form.is_plain_eager() or (key := _key(function, args, kwargs, tensors)) is None:
        return None
    if known := _known.get(key):
        return known.op(*tensors, *known.inputs, **known.keywords)
    runs: list[_Run] = []
    token = _runs.set(runs)
    try:
        result = function(*args, **kwargs)
    finally:
        _runs.reset(token)
    if len(runs) == 1 and runs[0].result is result:
        _remember(key, tensors, runs[0])
    return result

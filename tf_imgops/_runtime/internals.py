"""Every private name and undocumented behaviour of TensorFlow and Keras that Python relies on.

tests/runtime/test_internals.py has a test for each, which fails when it changes. The like for C++
is cc/xla/lowering.cc.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.saved_model import save_context

# AutoGraph turns an error into a StagingError, unless its class has this very constructor.
AUTOGRAPH_SAFE_INIT = Exception.__init__

EagerTensor = tf.__internal__.EagerTensor


def signature(x: tf.Tensor) -> tuple[tuple[int, ...], int]:
    """An eager tensor's shape and dtype, ten times sooner than by the public attributes."""
    return x._shape_tuple(), x._datatype_enum()


def tracing_for_xla() -> bool:
    """No public function tells."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def tracing_for_export() -> bool:
    """`tf.saved_model.save` traces every function anew, inside this context."""
    return save_context.in_save_context()


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Leaves any trace and tape. `init_scope` alone stays in a graph if eager execution is off."""
    with tf.init_scope(), tf.__internal__.eager_context.eager_mode():
        yield


def hide_from_autograph(function: Callable[..., Any]) -> None:
    """Leaves the mark that `do_not_convert` does, without that wrapper's cost per call."""
    function.autograph_info__ = None  # type: ignore[attr-defined]


def attributes(op: tf.Operation, *names: str) -> dict[str, Any]:
    """An eager tape hands over a stand-in for the op, which lists its attributes as given.

    Its get_attr takes longer than a small kernel.
    """
    listed = getattr(op, "attrs", None)
    get = op.get_attr if listed is None else dict(zip(listed[::2], listed[1::2], strict=True)).get
    return {name: get(name) for name in names}


def needs_gradient(op: tf.Operation, index: int) -> bool:
    """An eager tape says which inputs it skips; a graph prunes their gradients by itself."""
    return index not in (getattr(op, "skip_input_indices", None) or ())


def stacked_parts(vector: tf.Tensor) -> list[tf.Tensor] | None:
    """What `tf.stack` made a symbolic vector of, some of which may be constants."""
    return list(vector.op.inputs) if vector.op.type == "Pack" else None


def shape_held_by(vector: tf.Tensor) -> tf.TensorShape:
    """Shape inference follows the values of `tf.shape(x)[1:3]`. This op itself never runs."""
    return tf.raw_ops.Fill(dims=vector, value=0).shape


def sum_over_replicas(value: tf.Tensor) -> tf.Tensor | None:
    """None inside a nested function or loop, where a strategy refuses before it has waited."""
    try:
        return tf.distribute.get_replica_context().all_reduce("SUM", value)
    except RuntimeError:
        return None


def add_to_own_rows(total: tf.Tensor, rows: tf.Tensor, terms: tf.Tensor) -> tf.Tensor:
    """`total[rows] += terms`, for a `total` that no one else needs.

    An eager scatter would copy all of it. InplaceAdd does not, and on a CPU adds up repeated rows.
    """
    if not tf.executing_eagerly() or "CPU" not in total.device:
        return tf.tensor_scatter_nd_add(total, rows[:, None], terms)

    @tf.custom_gradient
    def add(total: tf.Tensor, terms: tf.Tensor) -> Any:
        y = tf.raw_ops.InplaceAdd(x=tf.stop_gradient(total), i=rows, v=tf.stop_gradient(terms))
        return y, lambda dy: (dy, tf.gather(dy, rows))

    return add(total, terms)


def parse_saved_model(data: bytes) -> Any:
    """The contents of a saved_model.pb, whose message has no public name."""
    return saved_model_pb2.SavedModel.FromString(data)


class Layer(keras.layers.Layer):
    """A layer without weights that takes lists as tensors, and is never rematerialised."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._allow_non_tensor_positional_args = True

    def rematerialized_call(self, call: Callable[..., Any], *_: Any, **__: Any) -> Any:
        """Keras's wrapper refuses keywords, and would draw noise twice. It would save nothing: our
        gradients need no more than the inputs that it keeps."""
        return call

    def _has_parent(self) -> bool:
        """A subclassed model makes no symbolic call, but stands in the path of its layers."""
        return "/" in (self.path or "")

"""Every private name and undocumented behaviour of TensorFlow and Keras that Python relies on.

tests/runtime/test_internals.py has a test for each, which fails when it changes. The like for C++
is cc/xla/lowering.cc.
"""

import concurrent.futures
import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import keras
import numpy as np
import tensorflow as tf
from keras.src.backend.common import global_state
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.eager import context, forwardprop_util, record
from tensorflow.python.framework import tensor_util
from tensorflow.python.saved_model import save_context

# AutoGraph turns an error into a StagingError, unless its class has this very constructor.
AUTOGRAPH_SAFE_INIT = Exception.__init__

EagerTensor = tf.__internal__.EagerTensor
T = TypeVar("T")


def signature(x: tf.Tensor) -> tuple[tuple[int, ...], int]:
    """An eager tensor's shape and dtype, ten times sooner than by the public attributes."""
    return x._shape_tuple(), x._datatype_enum()


def as_tensor(values: Any) -> tf.Tensor:
    """For an eager op's NumPy input. The public ways run an op of their own, to place it."""
    return EagerTensor(values, device=None) if isinstance(values, np.ndarray) else values


def tracing_for_xla() -> bool:
    """No public function tells."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def tracing_for_export() -> bool:
    """`tf.saved_model.save` traces every function anew, inside this context."""
    return save_context.in_save_context()


def callers() -> dict[tuple[str, str], Any]:
    """The frame of each function that is running in this thread, by its module and its name."""
    frames, frame = {}, sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        frames[frame.f_globals.get("__name__") or "", frame.f_code.co_name] = frame
    return frames


def tracing_for_input_pipeline() -> bool:
    """What `tf.data` traces runs on the CPU."""
    return not tf.executing_eagerly() and any(
        module.startswith("tensorflow.python.data.") for module, _ in callers()
    )


def is_recomputed() -> bool:
    """Whether `tf.recompute_grad` runs this code twice, as Keras's rematerialisation does."""
    module = "tensorflow.python.ops.custom_gradient"
    return not {(module, "inner"), (module, "inner_recompute_grad")}.isdisjoint(callers())


def requested_device() -> str:
    """The innermost `tf.device`, or "". A function follows its caller's if it has none."""
    own = "" if tf.executing_eagerly() else tf.no_op().device
    return own or context.context().device_name


def apart(function: Callable[[], T]) -> T:
    """Runs it eagerly, whatever the caller is in the middle of.

    Traces, tapes, strategies, devices and Keras's scopes all belong to a thread. `tf.init_scope`
    leaves only some of them, and stops even the tapes that are opened inside it.
    """

    def eagerly() -> T:
        with tf.__internal__.eager_context.eager_mode():
            return function()

    with concurrent.futures.ThreadPoolExecutor(1, "tf_imgops") as pool:
        return pool.submit(eagerly).result()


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
    """`total[rows] += terms` in an eager call on the CPU, for a `total` that no one else needs.

    A scatter would copy all of it. InplaceAdd does not, but only on a CPU adds up repeated rows.
    """

    @tf.custom_gradient
    def add(total: tf.Tensor, terms: tf.Tensor) -> Any:
        with tf.device("CPU:0"):
            y = tf.raw_ops.InplaceAdd(x=tf.stop_gradient(total), i=rows, v=tf.stop_gradient(terms))
        return y, lambda dy: (dy, tf.gather(dy, rows))

    return add(total, terms)


def may_be_differentiated(x: tf.Tensor) -> bool:
    """In reverse mode. Any graph may be, later."""
    return not tf.executing_eagerly() or record.should_record_backprop([x])


def is_recording() -> bool:
    """Whether any tape or forward accumulator is open."""
    return bool(record.could_possibly_record())


def writes_variables(function: Any) -> bool:
    """For a concrete function, and those that it calls."""
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for own in graph.library.function for node in own.node_def)]
    return any(node.op.startswith(("Assign", "ResourceScatter", "RngRead")) for node in nodes)


def with_variables_read(function: Callable[[], T]) -> tuple[T, list[tf.Variable]]:
    """Its result, and the trainable variables that it read. A tape would also record its ops."""
    with record.VariableWatcher() as watcher:
        return function(), list(watcher.watched_variables())


def in_both_modes(tensors: list[tf.Tensor]) -> bool:
    """Whether both a forward accumulator and a tape watch these."""
    tangents = forwardprop_util.pack_tangents(tensors).tangents
    return bool(tangents) and record.should_record_backprop(tensors)


@contextlib.contextmanager
def scratch_graph() -> Iterator[None]:
    """Within a trace, for ops that give their shapes and never run."""
    with tf.__internal__.FuncGraph("scratch").as_default():
        yield


def fold_integers() -> None:
    """Puts constants in place of the shapes and the like that a loop's body computes.

    A loop's gradient reads other tensors back from a stack, where XLA cannot see their values.
    """
    for op in tf.compat.v1.get_default_graph().get_operations():
        for index, tensor in enumerate(list(op.inputs)):
            small = tensor.dtype.is_integer and (tensor.shape.num_elements() or 99) <= 16
            if small and tensor.op.type not in ("Const", "Placeholder"):
                value = tensor_util.try_evaluate_constant(tensor)
                if value is not None:
                    op._update_input(index, tf.constant(value, tensor.dtype))


def keras_call() -> Any:
    """The state that the layers of one outermost call share, such as `training`, or None."""
    return global_state.get_global_attribute("current_call_ctx")


@contextlib.contextmanager
def outside_keras_call() -> Iterator[None]:
    """Layers then get no `training` from their caller, and the variables' own values."""
    names = "current_call_ctx", "stateless_scope"
    before = {name: global_state.get_global_attribute(name) for name in names}
    try:
        for name in names:
            global_state.set_global_attribute(name, None)
        yield
    finally:
        for name, value in before.items():
            global_state.set_global_attribute(name, value)


def settings_of(layer: keras.layers.Layer) -> list[Any]:
    """Its attributes, but for those in which Keras notes each call."""
    notes = (
        "_losses",
        "_loss_ids",
        "_called",
        "_inbound_nodes",
        "_outbound_nodes",
        "_parent_path",
        "_path",
        "_tracker",
    )
    return [value for name, value in vars(layer).items() if name not in notes]


def stateless_scope() -> Any:
    """Of a `stateless_call`, or None. It holds the losses, and the variables' values by `id`."""
    return global_state.get_global_attribute("stateless_scope")


def sublayers(*layers: keras.layers.Layer) -> list[keras.layers.Layer]:
    """Themselves too, and each once."""
    return list({id(part): part for layer in layers for part in layer._flatten_layers()}.values())


def losses_of(layer: keras.layers.Layer) -> tuple[list[tf.Tensor], set[int]]:
    """What `add_loss` appends to; and in a stateless scope, the ids of the layer's losses."""
    return layer._losses, layer._loss_ids


def as_keras_file(layer: keras.layers.Layer) -> bytes:
    """Only a model has `save`, but a layer pickles as such a file."""
    return bytes(layer.__reduce__()[1][0].getvalue())


def replace_sublayer(layer: keras.layers.Layer, name: str, new: keras.layers.Layer) -> None:
    """Keras lets a built layer gain none."""
    layer._tracker.replace_tracked_value("layers", getattr(layer, name), new)
    setattr(layer, name, new)


def on_shared_object(callback: Callable[[int, Any], None]) -> None:
    """While a file loads, reports each object that its config marks as shared, with that mark."""
    name = "shared_objects/id_to_obj_map"
    if (known := global_state.get_global_attribute(name)) is None:
        return
    if not isinstance(known, _SharedObjects):
        global_state.set_global_attribute(name, known := _SharedObjects(known))
    known.callbacks.append(callback)


class _SharedObjects(dict[int, Any]):
    def __init__(self, known: dict[int, Any]) -> None:
        super().__init__(known)
        self.callbacks: list[Callable[[int, Any], None]] = []

    def __setitem__(self, mark: int, value: Any) -> None:
        super().__setitem__(mark, value)
        for callback in list(self.callbacks):
            callback(mark, value)


def parse_saved_model(data: bytes) -> Any:
    """The contents of a saved_model.pb, whose message has no public name."""
    return saved_model_pb2.SavedModel.FromString(data)


def reordered_litert(data: bytes, inputs: list[str], outputs: list[str]) -> bytes:
    """A LiteRT file that lists these in this order. The converter's own differs from run to run."""
    if len(inputs) == len(outputs) == 1:
        return bytes(data)
    from tensorflow.lite.tools import flatbuffer_utils  # it takes a while to import

    model = flatbuffer_utils.convert_bytearray_to_object(data)
    (signature,) = model.signatureDefs
    graph = model.subgraphs[signature.subgraphIndex]
    for side, names in [("inputs", inputs), ("outputs", outputs)]:
        entries = sorted(getattr(signature, side), key=lambda e: names.index(e.name.decode()))
        setattr(signature, side, entries)
        setattr(graph, side, [entry.tensorIndex for entry in entries])
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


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

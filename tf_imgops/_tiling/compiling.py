"""Traces a model once for all eager calls, and compiles it with XLA where that pays.

On the CPU, XLA's convolutions are slower than TensorFlow's, some by fifty times. On a GPU the
host's cost per batch is the limit, so one compiled program runs a group of batches. Its shapes
depend on the tile alone, and so it serves images of every size.
"""

import functools
import math
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_imgops._runtime import arguments, gpu, internals, override
from tf_imgops._tiling import signature
from tf_imgops._tiling.plan import Request
from tf_imgops._tiling.step import Step

# A group has about so many pixels, unless its scores would take more than so many values.
_GROUP_PIXELS, _GROUP_SCORES, _MOST_GROUP_BATCHES = 1 << 22, 1 << 25, 64
# XLA takes seconds. It starts once a model has been given so many groups' worth of tiles.
_GROUPS_BEFORE_COMPILING = 4
_MOST_TRACES = 8
_lock = threading.RLock()
_by_model: weakref.WeakKeyDictionary[Any, tuple[Any, dict[Any, Any]]] = weakref.WeakKeyDictionary()


class Traced:
    """It holds its model weakly, since it lives as long as that does."""

    def __init__(self, request: Request, reference: Callable[[], Any]) -> None:
        self._reference, step = reference, request.step()
        self._blank = request._replace(
            model=signature.of(None), options=request.options._replace(finish=None)
        )
        self._options = self._blank.options
        self.tiles_seen, self.adds_losses = 0, False
        with internals.outside_keras_call():
            self._function = self._trace(self._call, request.model.batch)
        self.result = self._function.structured_outputs
        for y in tf.nest.flatten(self.result):
            arguments.shape_of("the result of fn", y)
        # A batch that only fills a group must leave no trace, as in statistics or a seed.
        self._is_pure = not internals.writes_variables(self._function)
        scores = sum(y.shape[1:].num_elements() or 1 for y in tf.nest.flatten(self.result))
        most = (
            min(_GROUP_PIXELS // math.prod(step.size), _GROUP_SCORES // scores)
            // self._options.batch_size
        )
        self._batches = (
            min(max(most, 1), _MOST_GROUP_BATCHES) if gpu.in_use() and self._is_pure else 1
        )

    def _call(self, inputs: Any, *corners: tf.Tensor) -> Any:
        step = self._blank._replace(model=signature.of(self._reference())).step()
        result, losses = step.state.run(step.call, inputs, *corners)
        self.adds_losses |= bool(losses)
        return result

    def _trace(self, function: Callable[..., Any], count: int | None, **how: bool) -> Any:
        step = self._blank.step()
        specs = step.arguments(*self._blank.specs(count, step))
        # With a signature, TensorFlow does not count this as a retracing to warn of.
        return tf.function(
            lambda *given: function(*given), specs, autograph=False, **how
        ).get_concrete_function()

    def compiles(self, tiles: int, counts_earlier_calls: bool = True) -> bool:
        """For a job of so many tiles. XLA rounds otherwise, so all its parts must decide alike."""
        self.tiles_seen += tiles
        group = self._batches * self._options.batch_size
        pays = (
            self.tiles_seen if counts_earlier_calls else tiles
        ) >= _GROUPS_BEFORE_COMPILING * group
        auto = bool(gpu.in_use()) and self._is_pure and pays and 4 * tiles >= group
        return self._options.jit_compile is True or auto

    def take_over(self, step: Step, compiles: bool) -> int | None:
        """Lets the step call this, if that changes nothing else. Gives a group's tiles, for XLA."""
        if self.adds_losses or step.window or not step.state.is_plain or internals.is_recording():
            return None
        with _lock, internals.outside_keras_call():
            program = self._program if compiles else None
        step.call = program or self._function
        return self._batches * self._options.batch_size if program else None

    @functools.cached_property
    def _program(self) -> Any:
        """None if XLA refuses the model."""
        count, size = self._batches, self._options.batch_size

        def in_batches(*given: Any) -> Any:
            batches = tf.nest.map_structure(
                lambda x: tf.reshape(x, [count, size, *x.shape[1:]]), given
            )
            kinds = tf.nest.map_structure(lambda y: y.dtype, self.result)
            results = tf.map_fn(
                lambda own: self._call(*own),
                batches,
                fn_output_signature=kinds,
                parallel_iterations=1,
            )
            return tf.nest.map_structure(
                lambda y: tf.reshape(y, [count * size, *y.shape[2:]]), results
            )

        try:
            program = self._trace(
                in_batches if count > 1 else self._call, count * size, jit_compile=True
            )
            if self._options.jit_compile == "auto":  # only a run shows whether XLA takes it
                specs = program.structured_input_signature[0]
                program(*tf.nest.map_structure(lambda s: tf.zeros(s.shape, s.dtype), specs))
        except Exception:
            if self._options.jit_compile is True:
                raise
            return None
        return program


def traced(request: Request) -> Traced | None:
    """None where the model is to be called as it is."""
    options, fn = request.options, request.model.fn
    wanted = options.jit_compile is True or (options.jit_compile == "auto" and request.model.traces)
    if (
        not (wanted and tf.executing_eagerly())
        or tf.config.functions_run_eagerly()
        or tf.distribute.has_strategy()
    ):
        return None
    shapes = (
        options.tile_size,
        options.batch_size,
        options.with_corners,
        request.last,
        *request.kinds,
    )
    key = *shapes, repr(request.names), options.jit_compile, override.chosen(), gpu.in_use()
    if type(fn).__hash__ is None or not type(fn).__weakrefoffset__:
        return _attempt(request, lambda: fn)
    with _lock:
        state, traces = _by_model.get(fn, (None, {}))
        if state != _state_of(fn, set()) or len(traces) > _MOST_TRACES:
            traces = {}
        if key not in traces:
            traces[key] = _attempt(request, weakref.ref(fn))
            _by_model[fn] = _state_of(fn, set()), traces
        return traces[key]


def _attempt(request: Request, reference: Callable[[], Any]) -> Traced | None:
    if request.options.jit_compile is True:
        return Traced(request, reference)
    for _ in range(2):  # the first trace may build it
        before = _state_of(request.model.fn, set())
        try:
            found = Traced(request, reference)
        except Exception:  # it runs only eagerly, or will name its own fault when it runs
            return None
        if _state_of(request.model.fn, set()) == before:
            return found
    return None  # each call changes it


def _state_of(value: Any, seen: set[int]) -> Any:
    """What a trace takes for constant: the settings of layers, and what their code names."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return repr(value)
    if id(value) in seen:
        return id(value)
    if isinstance(value, keras.layers.Layer):
        own_code = not type(value).__module__.startswith(("keras.", "tf_imgops"))
        parts = [*internals.settings_of(value), *[type(value).call] * own_code]
    elif isinstance(value, types.FunctionType) and not (value.__module__ or "").startswith(
        ("keras.", "tensorflow.", "tf_imgops")
    ):
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        parts = [
            value.__code__,
            value.__defaults__,
            *named,
            *map(_held_by, value.__closure__ or ()),
        ]
    elif isinstance(value, list | tuple | dict) and len(value) < 1 << 12:
        parts = list(value.values() if isinstance(value, dict) else value)
    else:
        return id(value)
    seen.add(id(value))
    return [_state_of(part, seen) for part in parts]


def _held_by(cell: types.CellType) -> Any:
    return None if cell == types.CellType() else cell.cell_contents

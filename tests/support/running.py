"""The ways to run a call of any operator in the table."""

import collections
import contextlib
import functools
import sys

import keras
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import cases
from tests.support.cases import Case
from tests.support.table import OPERATORS, mirrored
from tf_imgops._runtime import library, override

keras.saving.register_keras_serializable("tests")(mirrored)
SAMPLES = [Case(op, *sample) for op, row in OPERATORS.items() for sample in row.samples]
FIRST_SAMPLES = [Case(op, *row.samples[0]) for op, row in OPERATORS.items()]

# A "graph" knows only the ranks. "xla" is traced with static shapes, "xla graph" without. Both are
# portable; "kernels in xla" compiles an earlier, native trace.
NATIVE_MODES = ["eager", "graph"]
EAGER_AND_GRAPH = [*NATIVE_MODES, "portable eager", "portable graph"]
MODES = [*EAGER_AND_GRAPH, "xla", "xla graph", "kernels in xla"]


def over(name, values):
    are_cases = all(isinstance(value, Case) for value in values)
    ids = (lambda case: f"{case.op}{list(case.shape)}") if are_cases else None
    return pytest.mark.parametrize(name, values, ids=ids)


each_op = over("op", list(OPERATORS))
each_sample = over("case", SAMPLES)
# For a test of what happens around an operator, which its arguments have no part in.
some_samples = over("case", SAMPLES if cases.FULL else FIRST_SAMPLES)
each_mode = over("mode", MODES)
each_form = over("form", ["native", "portable"])

_native_calls = collections.Counter()


def _counting(op):
    @functools.wraps(op)
    def call(*inputs, **attributes):
        _native_calls[op.__name__] += 1
        return op(*inputs, **attributes)

    return call


for _name in [name for name in vars(library.ops) if name.startswith("imgops_")]:
    setattr(library.ops, _name, _counting(getattr(library.ops, _name)))


@contextlib.contextmanager
def in_form(name):
    """For a form or a mode. Asserts that native ops were run or traced, or that none were."""
    portable, before = "portable" in name or name == "xla", _native_calls.total()
    # Left to itself, a trace for XLA would be portable for tensors as small as the tests'.
    chosen = "portable" if portable else "native" if name == "native" else None
    with override.using(chosen) if chosen else contextlib.nullcontext():
        yield
    assert not chosen or (_native_calls.total() == before) == portable


def function_of(case):
    def call(x, /, **changes):
        arguments = case.for_input(x).arguments | changes
        model = [arguments.pop("fn")] if "fn" in arguments else []
        return getattr(tf_imgops, case.op)(*model, x, **arguments)

    return call


def layer_arguments(case):
    arguments = {name: v for name, v in case.arguments.items() if name not in case.second}
    return {"model" if name == "fn" else name: value for name, value in arguments.items()}


def op_types(concrete_function):
    graph = concrete_function.graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    return [node.op for node in nodes]


def kernels_in(concrete_function):
    """Under XLA, the portable form too has its sizes checked by an op of ours."""
    ours = [name for name in op_types(concrete_function) if name.startswith("Imgops>")]
    return [name for name in ours if name != "Imgops>Assert"]


def _steps_taken(case):
    """From line to line of our Python, in an eager portable call and its gradient."""
    steps, previous = set(), {}

    def trace(frame, *_):
        if not frame.f_globals.get("__name__", "").startswith("tf_imgops"):
            return None
        steps.add((frame.f_code, previous.get(frame.f_code), frame.f_lineno))
        previous[frame.f_code] = frame.f_lineno
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        run("portable eager", case, case.counting())
    finally:
        sys.settrace(earlier)
    return steps


def worth_running(mode, some_cases, most):
    """Tracing takes a hundred times as long as a call, so it gets the cases that branch most."""
    if cases.FULL or "eager" in mode:
        return some_cases
    left, chosen = dict(enumerate(map(_steps_taken, some_cases))), []
    while len(chosen) < most and any(left.values()):
        chosen.append(max(left, key=lambda index: len(left[index])))
        reached = left[chosen[-1]]
        left = {index: steps - reached for index, steps in left.items()}
    return [some_cases[index] for index in chosen]


def run(mode, case, x, dy=None, by=()):
    """The result. Given `dy`, a list of it, its gradient, and those by the arguments in `by`."""
    (results,) = run_together(mode, case, [(x, dy)], by)
    return results


def run_together(mode, case, inputs, by=()):
    """`run` for each pair of x and dy, in one graph. Proves which form that holds."""
    if mode == "kernels in xla" and not {"mask", "finish"}.isdisjoint(case.arguments):
        case = case.changed(full_batches=True)  # as docs/serving.md says
    names = list(by)
    for name in OPERATORS[case.op].run_time_arguments if "graph" in mode else ():
        is_data = name in (*case.second, "weights")
        names += [name] if name in case.arguments and (is_data or "xla" not in mode) else []
    jobs = []
    for x, dy in inputs:
        given = {name: case.for_input(x).arguments[name] for name in names}
        given |= {"first": x} if dy is None else {"first": x, "dy": dy}
        jobs.append({name: tf.convert_to_tensor(value) for name, value in given.items()})

    def one(tensors):
        others = dict(tensors)
        x, dy = others.pop("first"), others.pop("dy", None)
        if dy is None:
            return function_of(case)(x, **others)
        with tf.GradientTape() as tape:
            tape.watch(watched := [x, *(others[name] for name in by)])
            y = function_of(case)(x, **others)
        return [y, *tape.gradient(y, watched, dy)]

    def spec(name, tensor):
        known = "graph" not in mode or name == "output_size"  # its length tells the rank
        return tf.TensorSpec(tensor.shape if known else [None] * tensor.shape.rank, tensor.dtype)

    def call(jobs):
        return [one(tensors) for tensors in jobs]

    with in_form(mode):
        if "eager" not in mode:
            specs = [{name: spec(name, tensor) for name, tensor in job.items()} for job in jobs]
            call = tf.function(call, jit_compile=mode.startswith("xla"), autograph=False)
            call = call.get_concrete_function(specs)
            native = kernels_in(call)
            if mode in ("graph", "kernels in xla"):
                assert OPERATORS[case.op].native_op in native
            else:
                assert not native
            if mode == "kernels in xla":
                call = tf.function(call, jit_compile=True, autograph=False)
        return tf.nest.map_structure(lambda value: value.numpy(), call(jobs))

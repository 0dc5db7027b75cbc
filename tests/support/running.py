"""The ways to run a call of any operator in the table."""

import contextlib
import os
import pathlib
import subprocess
import sys
import textwrap

import keras
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.cases import Case
from tests.support.table import OPERATORS, mirrored

ROOT = pathlib.Path(__file__).parents[2]
keras.saving.register_keras_serializable("tests")(mirrored)
SAMPLES = [Case(op, *sample) for op, row in OPERATORS.items() for sample in row.samples]
FIRST_SAMPLES = [Case(op, *row.samples[0]) for op, row in OPERATORS.items()]

# A "graph" knows only the ranks. "xla" is traced with static shapes, "xla graph" without. Both are
# portable; "kernels in xla" compiles an earlier, native trace.
NATIVE_MODES = ["eager", "graph"]
EAGER_AND_GRAPH = [*NATIVE_MODES, "portable eager", "portable graph"]
MODES = [*EAGER_AND_GRAPH, "xla", "xla graph", "kernels in xla"]


def over(name, values):
    ids = (
        (lambda case: f"{case.op}{list(case.shape)}")
        if all(isinstance(v, Case) for v in values)
        else None
    )
    return pytest.mark.parametrize(name, values, ids=ids)


each_op = over("op", list(OPERATORS))
each_sample = over("case", SAMPLES)
each_mode = over("mode", MODES)
each_form = over("form", ["native", "portable"])


def in_form(name):
    portable = "portable" in name or name == "xla"
    return tf_imgops.portable() if portable else contextlib.nullcontext()


def function_of(case):
    def call(x, **changes):
        arguments = case.arguments | changes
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


def run(mode, case, x, dy=None):
    """The result and, given `dy`, the gradient too. Proves which form a graph holds."""
    if mode == "kernels in xla" and not {"mask", "finish"}.isdisjoint(case.arguments):
        case = case.changed(full_batches=True)  # as docs/serving.md says
    tensors = {"x": x} if dy is None else {"x": x, "dy": dy}
    if "graph" in mode:
        for name in OPERATORS[case.op].run_time_arguments:
            is_data = name in (*case.second, "weights")
            if name in case.arguments and (is_data or "xla" not in mode):
                tensors[name] = case.arguments[name]
    tensors = {name: tf.convert_to_tensor(value) for name, value in tensors.items()}

    def call(tensors):
        others = dict(tensors)
        x, dy = others.pop("x"), others.pop("dy", None)
        if dy is None:
            return [function_of(case)(x, **others)]
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function_of(case)(x, **others)
        return [y, tape.gradient(y, x, dy)]

    with in_form(mode):
        if "eager" not in mode:
            specs = {
                name: tf.TensorSpec([None] * t.shape.rank if "graph" in mode else t.shape, t.dtype)
                for name, t in tensors.items()
            }
            if "output_size" in specs:  # its length tells images from volumes
                specs["output_size"] = tf.TensorSpec.from_tensor(tensors["output_size"])
            call = tf.function(call, jit_compile=mode.startswith("xla"), autograph=False)
            call = call.get_concrete_function(specs)
            native = [name for name in op_types(call) if name.startswith("Imgops>")]
            if mode in ("graph", "kernels in xla"):
                assert OPERATORS[case.op].native_op in native
            else:
                assert not native
            if mode == "kernels in xla":
                call = tf.function(call, jit_compile=True, autograph=False)
        results = [value.numpy() for value in call(tensors)]
    return results[0] if dy is None else results


def run_python(*arguments, cwd=ROOT, check=True, python=sys.executable, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    command = [python, *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def run_script(source, **environment):
    return run_python("-c", textwrap.dedent(source), **environment).stdout

"""What happens where there is a GPU, with stand-ins for one."""

import warnings

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import kernels

import tf_imgops
from tests.support.running import SAMPLES, function_of, op_types, over
from tf_imgops._runtime import gpu, library, override, recording, self_check


@pytest.fixture
def with_gpus(monkeypatch):
    """Two GPUs, whose answers are those of the CPU after `spoil`. Gives the devices that ran."""

    def install(spoil, cuda="13.0"):
        used = set()

        def values(probe, device, *_):
            used.add(device)
            return spoil(probe) if "GPU" in device else np.ones(3)

        monkeypatch.setattr(self_check, "values", values)
        monkeypatch.setattr(gpu, "_count", lambda: 2)
        monkeypatch.setattr(gpu, "_verdicts", {})
        monkeypatch.setitem(library.build_info, "cuda", cuda)
        return used

    return install


def failing(text, error=tf.errors.InternalError):
    def fail(_):
        raise error(None, None, f"CUDA launch failed: {text}")

    return fail


def graph_of_a_pad(device=None):
    def pad():
        with tf.device(device):
            return tf_imgops.pad_v3(tf.ones(2), [1, 1])

    return tf.function(pad, autograph=False).get_concrete_function()


def is_native(device=None):
    return "Imgops>Pad" in op_types(graph_of_a_pad(device))


@pytest.mark.parametrize(
    ("spoil", "cuda", "message"),
    [
        (failing("CUDA driver version is insufficient"), "13.0", "Update the NVIDIA driver"),
        (failing("PTX was compiled with an unsupported toolchain"), "13.0", "Update the NVIDIA"),
        (failing("no kernel image is available"), "13.0", "TF_IMGOPS_CUDA_ARCHS"),
        (lambda p: np.ones(3) + (p.dtype == "float16"), "13.0", "on float16.*wrong answer"),
        (lambda _: np.full(3, np.nan), "13.0", "pad_v3.*wrong answer"),
        (None, None, "CUDA kernels were not built.*TF_IMGOPS_CUDA=1"),
    ],
)
def test_a_failure_warns_once_and_the_portable_form_runs(with_gpus, spoil, cuda, message):
    with_gpus(spoil, cuda)
    with pytest.warns(RuntimeWarning, match=f"{message}.*python -m tf_imgops build") as caught:
        assert (is_native(), is_native()) == (False, False)
    assert sum("tf_imgops" in str(warning.message) for warning in caught) == 1
    assert graph_of_a_pad()().numpy().tolist() == [0, 1, 1, 0]
    assert is_native("CPU:0")


def test_only_the_gpu_in_use_is_checked_and_that_leaves_no_trace(with_gpus):
    used = with_gpus(lambda _: np.ones(3))
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert [op for op in op_types(graph_of_a_pad("GPU:1")) if "Imgops" in op] == ["Imgops>Pad"]
    tf.data.Dataset.from_tensors([1]).map(lambda x: tf_imgops.pad_v3(x, [1, 1]))
    assert used == {"CPU:0", "GPU:1"}


@over("full", [failing("", tf.errors.ResourceExhaustedError), failing("out of memory")])
def test_a_full_gpu_is_no_verdict(with_gpus, full):
    answers = [full]
    with_gpus(lambda probe: answers.pop()(probe) if answers else np.ones(3))
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert (is_native(), is_native()) == (False, True)


def graph_of_a_probe(probe):
    def run(inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            keywords = {"data_format": "NHWC"} | probe.others | inputs
            y = recording.FUNCTIONS[probe.function](**keywords)
        return tape.gradient(y, inputs, y)

    specs = {name: tf.TensorSpec(shape, probe.dtype) for name, shape in probe.shapes.items()}
    with override.using("native"):
        return tf.function(run, autograph=False).get_concrete_function(specs)


def test_the_check_runs_every_op():
    ran = {op for probe in self_check.probes() for op in op_types(graph_of_a_probe(probe))}
    ours = {name.replace("_", ">") for name in vars(library.ops) if name.startswith("Imgops")}
    assert ours <= ran


def lacks_a_gpu_kernel(op, inputs):
    """Asked of the registry that this TensorFlow has for a GPU, which needs no GPU."""
    types = {}
    for attribute in tf.compat.v1.get_default_graph().op_def_for_type(op).attr:
        if attribute.type == "type" and attribute.name in inputs:
            types[attribute.name] = inputs[attribute.name]
    return not any(
        kernel.device_type in ("GPU", "DEFAULT")
        and all(types.get(c.name) in (None, *c.allowed_values.list.type) for c in kernel.constraint)
        for kernel in kernels.get_registered_kernels_for_op(op).kernel
    )


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow has no GPU kernels")
def test_every_stock_op_that_the_check_runs_has_a_gpu_kernel():
    missing = set()

    def note(op, inputs, attributes, *_, **__):
        given = dict(zip(attributes[::2], attributes[1::2], strict=True))
        types = {name: getattr(value, "as_datatype_enum", value) for name, value in given.items()}
        if not op.startswith("Imgops>") and lacks_a_gpu_kernel(op, types):
            missing.add((op, str(types)))

    context.context().add_op_callback(note)
    try:
        for probe in self_check.probes():
            self_check.values(probe, "CPU:0", "native")
    finally:
        context.context().remove_op_callback(note)
    assert not missing
    assert lacks_a_gpu_kernel("Split", {"T": tf.int64.as_datatype_enum})


@over("case", SAMPLES)
@over("known", [False, True])
def test_sizes_reach_the_ops_as_int32(case, known):
    def both(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function_of(case)(x)
        return tape.gradient(y, x, y)

    spec = tf.TensorSpec(case.shape if known else [None] * len(case.shape))
    graph = tf.function(both, autograph=False).get_concrete_function(spec).graph
    ours = [op for op in graph.get_operations() if "Imgops" in op.type]
    assert ours
    assert {op.get_attr("Tindex") for op in ours if "Tindex" in op.node_def.attr} <= {tf.int32}

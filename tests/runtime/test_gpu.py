"""The check before the CUDA kernels' first use, with a stand-in for a GPU that fails."""

import warnings

import pytest
import tensorflow as tf

import tf_imgops
from tests.support.running import SAMPLES, function_of, op_types
from tf_imgops._runtime import gpu


@pytest.fixture
def inject(monkeypatch):
    def with_gpu(spoil):
        run = gpu._run
        monkeypatch.setattr(gpu, "_devices", lambda: ["GPU:7"])
        monkeypatch.setattr(
            gpu,
            "_run",
            lambda probe, device: (spoil if "GPU" in device else abs)(abs(run(probe, "CPU:0"))),
        )
        forget()

    def forget():
        gpu._problem.cache_clear()
        gpu.is_trusted.cache_clear()

    yield with_gpu
    forget()


def launch_error(text):
    def fail(_):
        raise tf.errors.InternalError(None, None, f"CUDA launch failed: {text}")

    return fail


def graph_of_a_pad():
    return tf.function(lambda: tf_imgops.pad_v3(tf.ones(2), [1, 1])).get_concrete_function()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            launch_error("CUDA driver version is insufficient for CUDA runtime version"),
            "Update the NVIDIA driver",
        ),
        (
            launch_error("the provided PTX was compiled with an unsupported toolchain"),
            "Update the NVIDIA driver",
        ),
        (
            launch_error("no kernel image is available for execution on the device"),
            "TF_IMGOPS_CUDA_ARCHS",
        ),
        (lambda y: y + (y.ndim == 5), "Glimpse gave a wrong answer"),
        (lambda y: y * float("nan"), "Pad gave a wrong answer"),
    ],
)
def test_a_failure_warns_once_and_the_portable_form_runs(inject, spoil, message):
    inject(spoil)
    with pytest.warns(
        RuntimeWarning, match=f"GPU:7.*{message}.*python -m tf_imgops build"
    ) as caught:
        graphs = [graph_of_a_pad() for _ in range(2)]
    assert sum("GPU:7" in str(warning.message) for warning in caught) == 1
    assert "Imgops>Pad" not in op_types(graphs[0]) + op_types(graphs[1])
    assert graphs[0]().numpy().tolist() == [0, 1, 1, 0]


def test_a_sound_gpu_is_used_and_the_check_leaves_no_trace(inject):
    inject(lambda y: y)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert [op for op in op_types(graph_of_a_pad()) if "Imgops" in op] == ["Imgops>Pad"]


@pytest.mark.parametrize("case", SAMPLES)
@pytest.mark.parametrize("known", [False, True])
def test_sizes_reach_the_ops_as_int32(case, known):
    def both(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function_of(case)(x)
        return tape.gradient(y, x, y)

    spec = tf.TensorSpec(case.shape if known else [None] * len(case.shape))
    graph = tf.function(both, autograph=False).get_concrete_function(spec).graph
    kinds = {
        op.get_attr("Tindex")
        for op in graph.get_operations()
        if "Imgops" in op.type and "Tindex" in op.node_def.attr
    }
    assert kinds == {tf.int32}

"""What happens where there is a GPU. The real check runs, with the CPU standing in for one."""

import concurrent.futures
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels, op_callbacks

import tf_imgops
from tests.support.running import SAMPLES, function_of, op_types, over
from tf_imgops._runtime import gpu, library, replay, self_check


@pytest.fixture
def with_gpus(monkeypatch):
    """Two GPUs that are the CPU, where `spoil` changes each result. Gives those that ran."""

    def install(spoil=lambda y: y, cuda="13.0"):
        used, results = [], self_check.results

        def on_the_cpu(device, *more):
            if "GPU" not in device:
                return results(device, *more)
            used.append(device)
            return [spoil(y) for y in results("CPU:0", *more)]

        monkeypatch.setattr(self_check, "results", on_the_cpu)
        monkeypatch.setattr(gpu, "_count", lambda: 2)
        monkeypatch.setattr(gpu, "_verdicts", {})
        monkeypatch.setattr(replay, "_known", {})
        monkeypatch.setitem(library.build_info, "cuda", cuda)
        return used

    return install


def failing(text, error=tf.errors.InternalError):
    def fail(_):
        raise error(None, None, f"CUDA launch failed: {text}")

    return fail


def pad(x):
    return tf_imgops.pad_v3(x, [1, 1], mode="edge", data_format="NWC")


def gradient(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = pad(x)
    return tape.gradient(y, x)


def forward_mode(x):
    with tf.autodiff.ForwardAccumulator(x, x) as accumulator:
        y = pad(x)
    return accumulator.jvp(y)


def fit(x):
    model = keras.Sequential([keras.layers.Dense(1, use_bias=False), keras.layers.Lambda(pad)])
    model.compile("sgd", "mse", jit_compile=False)
    model.fit(x.numpy(), np.zeros((1, 4, 1)), verbose=0)
    return model(x) / model.weights[0][0]


def replicated(x):
    strategy = tf.distribute.MirroredStrategy(["CPU:0"], tf.distribute.ReductionToOneDevice())

    def on_any_device(x):
        with tf.device(None):
            return gradient(x)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu.internals, "requested_device", lambda: "GPU:0")
        return tf.function(lambda: strategy.run(on_any_device, (x,)), autograph=False)()


def in_a_session(x):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        return session.run(pad(x.numpy()))


PADDED, SUMMED = [1, 1, 2, 2], [2, 2]


@pytest.mark.parametrize(
    ("first_call", "expected"),
    [
        (pad, PADDED),
        (lambda x: tf.function(pad)(x), PADDED),
        (gradient, SUMMED),
        (lambda x: tf.function(gradient)(x), SUMMED),
        (
            lambda x: tf.function(
                lambda: tf.cond(x[0, 0, 0] > 0, lambda: pad(x), lambda: pad(-x))
            )(),
            PADDED,
        ),
        (forward_mode, PADDED),
        (fit, PADDED),
        (replicated, SUMMED),
        (in_a_session, PADDED),
        (lambda x: concurrent.futures.ThreadPoolExecutor().submit(gradient, x).result(), SUMMED),
    ],
)
def test_the_first_call_may_come_from_anywhere(with_gpus, first_call, expected):
    used = with_gpus()
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        found = first_call(tf.constant([[[1.0], [2.0]]]))
    np.testing.assert_allclose(np.ravel(found), expected, 1e-3)
    assert (used, list(gpu._verdicts.values())) == (["GPU:0"], [True])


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
        (lambda y: y + 0.01, "13.0", "pad on float32 gave a wrong answer"),
        (lambda y: y * np.nan, "13.0", "local_spread on float16 gave a wrong answer"),
        (lambda y: y.no_such_thing, "13.0", "AttributeError.*Please report this"),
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
    used = with_gpus()
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert [op for op in op_types(graph_of_a_pad("GPU:1")) if "Imgops" in op] == ["Imgops>Pad"]
    tf.data.Dataset.from_tensors([1]).map(lambda x: tf_imgops.pad_v3(x, [1, 1]))
    assert used == ["GPU:1"]


@over("full", [failing("", tf.errors.ResourceExhaustedError), failing("out of memory")])
def test_a_full_gpu_is_no_verdict(with_gpus, full):
    answers = [full]
    with_gpus(lambda y: answers.pop()(y) if answers else y)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert (is_native(), is_native()) == (False, True)


def ops_of_the_check():
    """Each with its attributes."""
    ran = []

    def note(op, inputs, attributes, *_, **__):
        ran.append(
            (tf.compat.as_str(op), dict(zip(attributes[::2], attributes[1::2], strict=True)))
        )

    op_callbacks.add_op_callback(note)
    try:
        self_check.results("CPU:0")
    finally:
        op_callbacks.remove_op_callback(note)
    return ran


def test_the_check_runs_every_op():
    ours = {name.replace("_", ">") for name in vars(library.ops) if name.startswith("Imgops")}
    assert ours <= {op for op, _ in ops_of_the_check()}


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
    for op, given in ops_of_the_check():
        types = {name: getattr(value, "as_datatype_enum", value) for name, value in given.items()}
        assert op.startswith("Imgops>") or not lacks_a_gpu_kernel(op, types), (op, types)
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


def test_where_there_is_a_gpu_repeated_rows_are_not_added_in_place(with_gpus, monkeypatch):
    """Its InplaceAdd keeps only one of them, and the sums may still lie on the host."""
    with_gpus()
    monkeypatch.setattr(tf.raw_ops, "InplaceAdd", None)
    with tf_imgops.portable():
        y = tf_imgops.map_tiles(tf.identity, tf.ones([1, 9, 9, 1]), 4, 2)
    np.testing.assert_allclose(y, 1, 1e-6)


@over("dtype", ["uint8", "int16", "float32", ">f4", "bool"])
def test_a_large_array_is_uploaded_in_pieces_whatever_its_alignment(dtype, monkeypatch):
    device = gpu.in_use() or "CPU:0"
    monkeypatch.setattr(gpu, "in_use", lambda: device)
    monkeypatch.setattr(gpu, "_PIECE_BYTES", 256)
    values = np.random.default_rng(0).integers(0, 2, 3064).astype(dtype)
    for first in range(0, 64, 7):
        x = values[first : first + 3000].reshape(30, 100)
        np.testing.assert_array_equal(gpu.uploaded("x", x), x)

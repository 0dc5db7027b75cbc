"""The native ops inside XLA. test_conformance.py checks their values there."""

import contextlib
import json

import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.ops.test_gradients import gradient_of, normal
from tests.support import cases, reference
from tests.support.processes import run_script
from tests.support.running import (
    FIRST_SAMPLES,
    SAMPLES,
    each_sample,
    function_of,
    in_form,
    kernels_in,
    over,
    some_samples,
)
from tf_imgops._runtime import gpu, library, override

GATHERS = [
    cases.Case(
        "pad_v3", (2, 4, 4, 2), {"paddings": [1, 2, 2, 0], "mode": "reflect", "data_format": "NHWC"}
    ),
    cases.Case("resize_nearest", (2, 4, 4, 2), {"out_shape": (6, 3), "data_format": "NHWC"}),
    cases.Case("im2col", (2, 90, 2), {"ksizes": 40, "pads": 3, "data_format": "NWC"}),
]


def compiled(function):
    return tf.function(function, jit_compile=True, autograph=False)


def traced(function, *specs):
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def is_native(function, *specs):
    return bool(kernels_in(compiled(function).get_concrete_function(*specs)))


@each_sample
def test_gradients_to_third_order(case):
    case = case.for_input(np.float64(0))
    names, function = [*case.second] * case.needs_floats, function_of(case)
    inputs = [normal(case.shape), *(tf.constant(case.arguments[name]) for name in names)]

    def all_orders(*inputs):
        step = lambda x, *rest: function(x, **dict(zip(names, rest, strict=True)))  # noqa: E731
        for _ in range(3):
            step = gradient_of(step)
        return step(*inputs)

    native = traced(all_orders, *inputs)
    for found, expected in zip(compiled(native)(*inputs), native(*inputs), strict=True):
        np.testing.assert_allclose(found, expected, 1e-4, 1e-5)


@some_samples
def test_recompute_grad(case):
    x, plain = normal(case.shape), function_of(case)
    with in_form("native"):
        found = compiled(gradient_of(tf.recompute_grad(lambda x: plain(x))))(x)
    np.testing.assert_allclose(found[1], gradient_of(plain)(x)[1], 1e-6)


@over("folder", sorted((cases.DATA / "stored").glob("*")))
def test_a_stored_saved_model_compiles(folder):
    loaded = tf.saved_model.load(str(folder / "saved_model"))
    stored = json.loads((folder / "expected.json").read_text())
    y = compiled(lambda x: loaded.serve(x))(tf.constant(stored["x"]))
    np.testing.assert_allclose(y, stored["y"], atol=1e-5)


def test_a_stored_saved_model_trains():
    # Later ones hold the loop of map_tiles, whose gradient has the limit in docs/serving.md.
    folder = cases.DATA / "stored" / "0.1.0"
    loaded = tf.saved_model.load(str(folder / "saved_model"))
    stored = json.loads((folder / "expected.json").read_text())

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loaded.serve(x)
        return y, tape.gradient(y, x)

    y, dx = compiled(step)(tf.constant(stored["x"]))
    np.testing.assert_allclose(y, stored["y"], atol=1e-5)
    np.testing.assert_allclose(dx, stored["dx"], atol=1e-4)


def test_an_import_after_other_work():
    run_script("""
        import tensorflow as tf
        tf.config.set_visible_devices([], "GPU")  # where XLA would fuse this pad
        x = tf.ones([1, 1, 200, 200]) + 1
        tf.function(tf.sin, jit_compile=True)(x)
        import tf_imgops
        pad = tf.function(lambda x: tf_imgops.pad_v3(x, [1] * 4, mode="edge"), jit_compile=True)
        assert 'custom_call_target="imgops"' in pad.experimental_get_compiler_ir(x)("hlo")
        assert tf.reduce_sum(pad(x)) == 2 * 202**2
    """)


@over("case", [case for case in FIRST_SAMPLES if "fn" not in case.arguments])
def test_a_batch_that_depends_on_data(case):
    x = cases.small_values(case.shape, "float32")

    def masked(x, mask):
        with tf.GradientTape() as tape:
            tape.watch(x)
            kept = {name: tf.boolean_mask(value, mask) for name, value in case.second.items()}
            total = tf.reduce_sum(function_of(case)(tf.boolean_mask(x, mask), **kept) ** 2)
        return total, tf.convert_to_tensor(tape.gradient(total, x))

    inputs = tf.constant(x), tf.constant([False, True])
    total, dx = compiled(traced(masked, *inputs))(*inputs)
    assert float(total) == pytest.approx(
        (reference.forward(case.op, x, case.arguments)[1] ** 2).sum()
    )
    np.testing.assert_allclose(dx, masked(*inputs)[1], 1e-5)


@pytest.mark.parametrize(("axis", "paddings"), [(2, [1, 1]), (0, [0, 0, 0, 0, 1, -1])])
def test_other_sizes_that_depend_on_data_stay_portable(axis, paddings):
    def masked(x, mask):
        x = tf.boolean_mask(x, mask, axis=axis)
        return tf.reduce_sum(tf_imgops.pad_v3(x, paddings, mode="edge", strict=False))

    inputs = normal((40, 400, 40)), tf.range(40) % 3 > 0
    assert not is_native(masked, *inputs)
    np.testing.assert_allclose(compiled(masked)(*inputs), masked(*inputs))
    with pytest.raises(tf.errors.InvalidArgumentError, match="depends on data"):
        compiled(traced(masked, *inputs))(*inputs)


@pytest.mark.usefixtures("device")
@over("form", [contextlib.nullcontext, tf_imgops.portable])
@over("case", [*(case for case in SAMPLES if "fn" not in case.arguments), *GATHERS])
def test_the_values_of_a_batch_that_depends_on_data(case, form):
    """XLA's GPU backend has written such a result in the layout that its last op preferred."""
    inputs = {"x": cases.small_values(case.shape, "float32"), "second": case.second}
    inputs = tf.nest.map_structure(lambda v: tf.constant(np.concatenate([v, v[:1]])), inputs)

    def masked(inputs, mask):
        kept = tf.nest.map_structure(lambda value: tf.boolean_mask(value, mask), inputs)
        with tf.GradientTape() as tape:
            tape.watch(kept["x"])
            y = function_of(case)(kept["x"], **kept["second"])
        return y, y + 1, tf.convert_to_tensor(tape.gradient(y, kept["x"], y))

    mask = tf.constant([False, True, True])
    with form():
        found = compiled(masked)(inputs, mask)
    for own, expected in zip(found, masked(inputs, mask), strict=True):
        np.testing.assert_allclose(own, expected, 1e-4, 1e-4)


@pytest.mark.usefixtures("device")
@over("form", ["native", "portable"])
def test_sampling_and_attention_on_a_batch_that_depends_on_data(form):
    def masked(x, mask):
        kept = tf.boolean_mask(x, mask)
        with override.using(form), tf.GradientTape() as tape:
            tape.watch(kept)
            y = tf_imgops.warp(kept, kept[..., :2]) + tf_imgops.neighborhood_attention(
                kept, kept, kept, 3
            )
        return y, tape.gradient(y, kept, y)

    inputs = normal((3, 4, 5, 3)), tf.constant([False, True, True])
    for own, expected in zip(compiled(masked)(*inputs), masked(*inputs), strict=True):
        np.testing.assert_allclose(own, expected, 1e-3, 1e-3)


def first(x, count, axis=0):
    return tf.boolean_mask(x, tf.range(x.shape[axis]) < count, axis=axis)


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(
    ("call", "fits", "message"),
    [
        (
            lambda n: tf_imgops.fold(first(tf.ones([1, 1, 5]), n, 2), 5, 1, data_format="NCW"),
            5,
            "windows_but_L",
        ),
        (
            lambda n: tf_imgops.local_correlation(x := tf.ones([5, 4, 4, 1]), first(x, n), 1),
            5,
            "must_have_shape",
        ),
        (
            lambda n: tf_imgops.local_correlation(x := tf.ones([5, 99, 99, 1]), first(x, n), 1),
            5,
            "same_batch",
        ),
        (
            lambda n: tf_imgops.local_filter(
                first(x := tf.ones([5, 99, 99, 1]), n), first(x, 2 * n - 4), 1
            ),
            4,
            "same_batch",
        ),
        (
            lambda n: tf_imgops.extract_crops(
                tf.ones([5, 99, 99, 1]), 1, first(tf.zeros([5, 2], tf.int32), n)
            ),
            5,
            "same_batch",
        ),
    ],
)
def test_a_fault_that_depends_on_data_is_an_error_when_it_runs(call, fits, message):
    function = compiled(lambda n: tf.reduce_mean(call(n)))
    assert function(tf.constant(fits)) == 1
    with pytest.raises(tf.errors.OpError, match=message):
        function(tf.constant(2)).numpy()


def test_a_fault_is_an_error_when_xla_compiles():
    pad = traced(lambda x: tf_imgops.pad_v3(x, [-5, 0]), tf.TensorSpec([None]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="crop more than the axis holds"):
        compiled(lambda x: pad(x)).get_concrete_function(tf.TensorSpec([None]))(tf.ones(3))


IMAGES = np.ones((2, 4, 4, 1), "f")


@pytest.mark.parametrize(
    ("call", "given", "message"),
    [
        (
            lambda x, n: tf_imgops.ResizeNearest()([x, n]),
            [[6, 6], [9, 9]],
            "every_row_of_out_shape",
        ),
        (lambda x, n: tf_imgops.extract_crops(x, 2, n), [[0, 0]] * 3, "another_N"),
        (tf_imgops.pad_to, np.int64([2**32 + 5, 5]), "size_0_must_be_between"),
        (tf_imgops.pad_to, np.int64([0, 5]), "size_0_must_be_between"),
        (lambda x, n: tf_imgops.pad_v3(x, n), [-5, 0], "crop_more_than_the_axis_holds"),
        (lambda x, n: tf_imgops.pad_v3(x, n), [2**31 - 1] * 2, "over_the_portable_form_s_limit"),
        (lambda x, n: tf_imgops.extract_glimpse(x, (2, 2), n), [[0.0, 0.0]], "has_a_batch_of"),
        (lambda x, n: tf_imgops.fold(x[..., 0], n, 2), [4, 4], "windows_but_L"),
        (lambda x, w: tf_imgops.local_filter(x, w, 1), IMAGES[:1], "weights_must_have_shape"),
    ],
)
def test_a_fault_that_a_graph_reports_stops_the_compilation(call, given, message):
    inputs = tf.constant(IMAGES), tf.constant(given)
    specs = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in inputs]
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        compiled(call).get_concrete_function(*specs)(*inputs)


@over("size", [[2**32 + 5, 5], [0, 5]])
def test_a_bad_size_stops_a_native_trace_too(size):
    native = traced(tf_imgops.pad_to, tf.TensorSpec(IMAGES.shape), tf.TensorSpec([2], tf.int64))
    with pytest.raises(tf.errors.InvalidArgumentError, match="size_0_must_be_between"):
        compiled(lambda *inputs: native(*inputs))(IMAGES, np.int64(size))


@pytest.mark.skipif(not library.build_info["cuda"], reason="built without CUDA")
@some_samples
def test_the_lowering_for_a_gpu(case):
    x = normal(case.shape, "float32")
    with in_form("native"):
        lowered = compiled(gradient_of(function_of(case))).experimental_get_compiler_ir(x)
        assert 'custom_call_target="imgops"' in lowered(stage="hlo", platform_name="GPU")


def test_a_fault_in_the_handler_is_an_error():
    run_script(
        """
        import pytest, tensorflow as tf, tf_imgops
        tf.config.set_visible_devices([], "GPU")
        columns = tf.function(lambda x: tf_imgops.im2col(x, 3), jit_compile=True)
        with pytest.raises(tf.errors.OpError, match="instruction set 'none'"):
            columns(tf.ones([1, 1, 200, 200]))
        """,
        TF_IMGOPS_ISA="none",
    )


def reflect(x):
    return tf_imgops.pad_v3(x, [1] * 4, mode="reflect")


LARGE = tf.TensorSpec([None, 16, 64, 64])


def test_which_form_a_fresh_trace_gets_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "in_use", lambda: "")
    assert is_native(reflect, LARGE)
    assert not is_native(reflect, tf.TensorSpec([1, 1, 8, 8]))
    assert not is_native(reflect, tf.TensorSpec([8, 16, None, 64]))
    assert not is_native(lambda x: tf_imgops.pad_v3(x, [1] * 4), LARGE)
    assert is_native(lambda x: tf_imgops.resize_nearest(x, scale=2, align_corners=False), LARGE)
    module = tf.Module()
    module.serve = tf.function(reflect, input_signature=[LARGE], jit_compile=True)
    module.serve(tf.ones([1, 16, 64, 64]))
    tf.saved_model.save(module, str(tmp_path))
    assert b"Imgops>" not in (tmp_path / "saved_model.pb").read_bytes()


def test_a_padded_shape_is_still_a_constant():
    widened = compiled(
        lambda x: tf.reshape(x, tf_imgops.pad_v3(tf.shape(x), [1, 0], mode="edge", strict=False))
    )
    assert widened.get_concrete_function(tf.TensorSpec([None, None]))(tf.ones([1, 5])).shape == (
        1,
        1,
        5,
    )


@pytest.mark.parametrize(
    ("kind", "cuda", "native"),
    [("GPU", "13.0", True), ("GPU", None, False), ("TPU", "13.0", False)],
)
def test_on_a_gpu_fresh_traces_hold_the_kernels_unless_xla_fuses_better(
    monkeypatch, kind, cuda, native
):
    devices = [tf.config.LogicalDevice(f"/device:{name}:0", name) for name in ("CPU", kind)]
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda: devices)
    monkeypatch.setitem(library.build_info, "cuda", cuda)
    monkeypatch.setattr(gpu, "runs_kernels", lambda under_xla: bool(cuda))
    monkeypatch.setattr(gpu, "in_use", lambda: "GPU:0" * (kind == "GPU"))
    assert not is_native(reflect, LARGE)
    assert is_native(lambda x: tf_imgops.im2col(x, 3), LARGE) == native

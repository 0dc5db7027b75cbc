"""Every operator in every mode, against the recorded results and the NumPy reference."""

import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import cases, reference
from tests.support.running import (
    EAGER_AND_GRAPH,
    FIRST_SAMPLES,
    each_form,
    each_mode,
    each_op,
    each_sample,
    function_of,
    in_form,
    over,
    run,
    run_together,
    some_samples,
    worth_running,
)
from tests.support.table import OPERATORS

pytestmark = pytest.mark.usefixtures("device")

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]


@over("mode", [*EAGER_AND_GRAPH, "xla"])
@over("op", [op for op in OPERATORS if cases.recorded_cases(op)])
def test_recorded_cases(mode, op):
    for case in worth_running(mode, cases.recorded_cases(op), most=10):
        found = run(mode, case, case.counting())
        np.testing.assert_array_equal(found, case.recorded, str(case), strict=True)


@each_mode
@each_op
def test_random_cases_and_their_gradients(mode, op):
    # These unroll into hundreds of ops for each case.
    quick = not cases.FULL and (op == "map_tiles" or (OPERATORS[op].multiplies and mode != "eager"))
    drawn = cases.random_cases(op, (120 if "eager" in mode else 20) // (3 if quick else 1), mode)
    for case in worth_running(mode, drawn, most=2 if quick else 4):
        x = cases.small_values(case.shape, "float32")
        expected = reference.forward(op, x, case.arguments)
        dy = cases.small_values(expected.shape, "float32", seed=1)
        y, dx, *others = run(mode, case, x, dy, by=case.differentiable)
        tolerance = 1e-4 if case.needs_floats else 0
        assert (y.shape, dx.shape) == (expected.shape, x.shape), case
        np.testing.assert_allclose(y, expected, 0, tolerance, err_msg=str(case))
        expected = reference.gradient(op, case.shape, dy, case.arguments)
        np.testing.assert_allclose(dx, expected, 0, tolerance, err_msg=str(case))
        for name, found in zip(case.differentiable, others, strict=True):
            expected = reference.other_gradient(op, x, dy, case.arguments, name)
            scale = max(np.abs(expected).max(), 10)
            np.testing.assert_allclose(found, expected, 0, 1e-4 * scale, err_msg=f"{name} {case}")


@over("mode", ["eager", "portable eager", "portable graph", "xla", "kernels in xla"])
@over("case", [case for case in FIRST_SAMPLES if case.only_moves])
def test_values_move_bit_for_bit(mode, case):
    inputs = []
    # In a plain graph, the dtype decides nothing that an eager call does not show.
    few = mode == "portable graph" and not cases.FULL
    for dtype in (
        ["bool", "uint8", "bfloat16", "complex64"] if few else ["bool", *INTEGERS, *FLOATS]
    ):
        x = cases.random_bits(case.shape, tf.as_dtype(dtype).as_numpy_dtype)
        if "xla" in mode and dtype == "bfloat16":
            # XLA's CPU backend holds bfloat16 as float32, and does not keep the payload of a NaN.
            x = np.where(np.isnan(x), np.array(np.inf, x.dtype), x)
        inputs.append((x, None))
    for (x, _), found in zip(inputs, run_together(mode, case, inputs), strict=True):
        assert found.dtype == x.dtype
        assert found.tobytes() == reference.forward(case.op, x, case.arguments).tobytes(), x.dtype


@over("mode", ["eager", "portable eager", "xla", "kernels in xla"])
@each_sample
def test_sums_in_every_dtype(mode, case):
    dtypes = FLOATS[:4] if case.multiplies else FLOATS
    if "xla" in mode and case.op == "map_tiles" and not cases.FULL:  # a loop to compile for each
        dtypes = ["float16", "complex64"]
    dtypes = dtypes + INTEGERS * (case.op == "fold" and not case.needs_floats)
    shape = reference.forward(case.op, np.zeros(case.shape), case.arguments).shape
    exact = [
        [cases.small_values(s, d.replace("bfloat16", "f"), len(s)) for s in (case.shape, shape)]
        for d in dtypes
    ]
    inputs = [
        (tf.cast(x, dtype), None if dtype in INTEGERS else tf.cast(dy, dtype))
        for dtype, (x, dy) in zip(dtypes, exact, strict=True)
    ]
    for dtype, (x, dy), found in zip(dtypes, exact, run_together(mode, case, inputs), strict=True):
        expected = reference.forward(case.op, x, case.arguments)
        if dtype in INTEGERS:
            np.testing.assert_array_equal(found, expected.astype(dtype), strict=True)
            continue
        tolerance = {"float16": 0.02, "bfloat16": 0.2}.get(dtype, 1e-5) * case.needs_floats
        both = expected, reference.gradient(case.op, case.shape, dy, case.arguments)
        for values, wanted in zip(found, both, strict=True):
            assert values.dtype.name == dtype
            np.testing.assert_allclose(values.astype(x.dtype), wanted, 0, tolerance, err_msg=dtype)


@each_mode
@over("case", FIRST_SAMPLES)
@over("axis", [0, 3])
def test_an_empty_batch_or_no_channels(mode, case, axis):
    full = reference.forward(case.op, np.zeros(case.shape), case.arguments)
    x, dy = (np.zeros(shape, "float32").take([], axis) for shape in (case.shape, full.shape))
    if axis == 0 or case.op == "local_correlation":
        case = case.changed(**{name: value.take([], axis) for name, value in case.second.items()})
    if axis == 3 and case.op == "local_correlation":  # sums of no products
        dy = np.float32(full)
    y, dx = run(mode, case, x, dy)
    assert not y.any()
    assert (y.shape, dx.shape) == (dy.shape, x.shape)


@each_form
@each_sample
def test_static_shapes_are_as_full_as_possible(form, case):
    expected = reference.forward(case.op, np.zeros(case.shape), case.arguments).shape
    batch = 2 if case.second else None  # they tell
    with in_form(form):
        traced = tf.function(function_of(case), autograph=False).get_concrete_function
        assert traced(tf.TensorSpec(case.shape)).output_shapes == expected
        assert list(traced(tf.TensorSpec([None, *case.shape[1:]])).output_shapes) == [
            batch,
            *expected[1:],
        ]
        with pytest.raises(ValueError, match=r"tf\.ensure_shape"):
            traced(tf.TensorSpec(None))


@each_form
@each_sample
def test_inputs_may_be_lists_arrays_or_variables(form, case):
    x = cases.small_values(case.shape, "float32")
    # A GPU's stock scatter adds in another order each time.
    with in_form(form), tf.device("CPU:0" if form == "portable" else ""):
        expected = function_of(case)(tf.constant(x))
        for given in (x, x.tolist(), np.asfortranarray(x), tf.Variable(x)):
            np.testing.assert_array_equal(function_of(case)(given), expected, strict=True)


def unaligned(array):
    """TensorFlow copies a slice to align it, but takes the memory of another library as it is."""
    room = np.empty(array.size + 32, array.dtype)
    view = room[-room.ctypes.data % 64 // array.itemsize + 1 :][: array.size].reshape(array.shape)
    view[...] = array
    tensor = tf.experimental.dlpack.from_dlpack(view.__dlpack__())
    assert np.asarray(memoryview(tensor)).ctypes.data % 64 == array.itemsize
    return tensor


@over("case", FIRST_SAMPLES)
def test_unaligned_memory(case):
    x = cases.small_values(case.shape, "float32")
    expected = reference.forward(case.op, x, case.arguments)
    np.testing.assert_allclose(function_of(case)(unaligned(x)), expected, atol=1e-6)


def test_every_public_function_has_a_row():
    helpers = {"export_portable", "layers", "lazy_map_tiles", "library_path", "portable"}
    helpers |= {"map_tiles_to_file", "measure_tiling"}
    # These take several tensors of equal standing, and have files of their own.
    helpers |= {"sample", "warp", "grid_sample", "Sample", "Warp", "GridSample"}
    helpers |= {"neighborhood_attention", "NeighborhoodAttention"}
    rows = {*OPERATORS, *(row.layer for row in OPERATORS.values())}
    assert set(tf_imgops.__all__) - helpers == rows


@each_sample
def test_a_name_must_be_text(case):
    with pytest.raises(TypeError, match="name must be a string"):
        function_of(case)(np.zeros(case.shape), name=False)


@some_samples
@over("wrap", [tf.function, lambda f: lambda x: tf.data.Dataset.from_tensors(x).map(f)])
def test_a_wrong_dtype_is_a_type_error_under_autograph(case, wrap):
    def call(x):
        return function_of(case)(x)

    with pytest.raises(TypeError, match="dtype string"):
        wrap(call)(tf.fill(case.shape, "a"))


@each_form
@each_sample
def test_the_name_reaches_the_graph(form, case):
    with in_form(form):
        traced = tf.function(lambda x: function_of(case)(x, name="mine"), autograph=False)
        assert traced.get_concrete_function(tf.TensorSpec(case.shape)).graph.get_operation_by_name(
            "mine"
        )

"""Arguments as users write them, and the errors for bad ones."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.running import FIRST_SAMPLES, each_form, function_of, in_form, over

X = np.arange(2 * 3 * 6 * 8, dtype=np.float32).reshape(2, 3, 6, 8)
GOOD = {
    "extract_glimpse": {"x": X, "size": (2, 2), "offsets": np.zeros((2, 2)), "seed": 0},
    "im2col": {"x": X, "ksizes": 2},
    "fold": {"input": np.ones((2, 8, 6), "float32"), "output_size": (3, 4), "kernel_size": 2},
    "pad_v3": {"x": X, "paddings": [1, 1, 1, 1]},
    "resize_nearest": {"input": X, "out_shape": [4, 4]},
    "unfold": {"input": X, "kernel_size": 2},
    "pad_to": {"x": X, "size": 4},
    "extract_crops": {"x": X, "size": 2, "corners": [[0, 1], [1, 2]]},
    "map_tiles": {"fn": tf.sin, "x": X, "tile_size": (2, 4)},
    "local_correlation": {"query": X, "x": X, "kernel_size": 2},
    "local_filter": {"x": X, "weights": X, "kernel_size": 2, "groups": 2},
}


def call(op, **changes):
    return getattr(tf_imgops, op)(**GOOD[op] | changes)


def pairs_like(a, b):
    arrays = [np.array([a, b], dtype) for dtype in ("int64", "int32", "uint8")]
    scalars = [(np.int64(a), np.uint8(b)), [a, tf.constant(b)], [tf.constant([a]), np.array(b)]]
    return [[a, b], tf.TensorShape([a, b]), *arrays, *map(tf.constant, arrays), *scalars]


SPELLINGS = [
    ("extract_glimpse", "size", (2, 3), pairs_like(2, 3)[:-1]),
    ("extract_glimpse", "offsets", np.ones((2, 2), "f"), [[[1, 1]] * 2, tf.ones([2, 2], tf.int64)]),
    ("extract_glimpse", "noise", "uniform", ["Uniform"]),
    ("extract_glimpse", "centered", False, [np.False_]),
    ("extract_glimpse", "seed", 4, [np.int32(4), tf.constant(4), (4, 0), tf.constant([4, 0])]),
    ("im2col", "ksizes", (2, 3), pairs_like(2, 3)[:-1]),
    ("im2col", "strides", (2, 2), [2, [2], np.int16(2), tf.constant(2)]),
    ("im2col", "pads", ((1, 1), (2, 2)), [(1, 2), np.array([[1, 1], [2, 2]]), [1, (2, 2)]]),
    ("im2col", "pads", 0, ["VALID"]),
    ("im2col", "pads", ((0, 1), (0, 1)), ["Same", [(0, 1)]]),
    ("im2col", "data_format", "NHWC", ["nhwc", "channels_last", None]),
    ("im2col", "data_format", "NCHW", ["Channels_First"]),
    ("fold", "output_size", (3, 4), [*pairs_like(3, 4), tf.Variable([3, 4])]),
    (
        "fold",
        "weights",
        np.float32([[1, 2], [3, 4]]),
        [[[1, 2], [3, 4]], tf.constant([[1, 2], [3, 4]])],
    ),
    ("pad_v3", "paddings", (1, 2), [*pairs_like(1, 2), range(1, 3)]),
    ("pad_v3", "constant_value", 2.0, [2, [2], np.float64(2), np.array([2]), tf.constant([2.0])]),
    ("pad_v3", "constant_value", 1e30, [10**30]),
    ("pad_v3", "mode", "edge", ["EDGE", ["edge"], ("edge", "Edge")]),
    ("resize_nearest", "out_shape", (5, 9), pairs_like(5, 9)),
    ("pad_to", "size", (5, 9), pairs_like(5, 9)),
    ("pad_to", "size", (5, 5), [5, [5], tf.constant(5), tf.Variable(5)]),
    ("pad_to", "align", "center", ["CENTER"]),
    ("local_correlation", "kernel_size", (2, 3), pairs_like(2, 3)[:-1]),
    ("local_correlation", "padding", "inside", ["Inside"]),
    ("local_correlation", "groups", 2, [np.int8(2), tf.constant(2)]),
    ("local_filter", "weights", X, [X.tolist(), tf.Variable(X)]),
    ("extract_crops", "size", (2, 3), pairs_like(2, 3)[:-1]),
    ("extract_crops", "corners", [[0, 1]] * 2, [np.uint8([[0, 1]] * 2), tf.Variable([[0, 1]] * 2)]),
    (
        "extract_crops",
        "corners",
        [[0, 99]] * 2,
        [np.uint64([[0, 2**64 - 1]] * 2), [[2**63 - 1, -(2**63)]] * 2],
    ),
    (
        "map_tiles",
        "overlap",
        (1, 2),
        [0.5, np.float32(0.5), [0.5, 2], np.int8([1, 2]), tf.constant(0.5)],
    ),
]


@each_form
@pytest.mark.parametrize(("op", "name", "clean", "others"), SPELLINGS)
def test_spellings(form, op, name, clean, others):
    with in_form(form):
        expected = call(op, **{name: clean})
        for other in others:
            np.testing.assert_array_equal(
                call(op, **{name: other}), expected, repr(other), strict=True
            )


@each_form
def test_spellings_of_scale(form):
    with in_form(form):
        for scale in (
            2,
            np.float16(2),
            [2, 2.0],
            [np.array([2.0]), 2],
            np.array([2.0]),
            tf.constant(2),
            [2, tf.constant(2.0)],
        ):
            assert tf_imgops.resize_nearest(X, scale=scale).shape == (2, 3, 12, 16)


def test_an_actual_shape_will_do_alone():
    assert tf_imgops.resize_nearest(X, actual_shape=tf.constant([2, 5])).shape == (2, 3, 2, 5)


@each_form
def test_integer_fold_takes_integer_weights(form):
    with in_form(form):
        found = call("fold", input=np.ones((2, 8, 6), "int64"), weights=[[1, 2], [3, 4]])
        np.testing.assert_array_equal(found, call("fold", weights=[[1, 2], [3, 4]]))
    assert found.dtype == tf.int64


@over("case", FIRST_SAMPLES)
def test_none_follows_keras(case, monkeypatch):
    x = np.random.default_rng(0).normal(size=case.shape)
    np.testing.assert_array_equal(function_of(case)(x, data_format=None), function_of(case)(x))
    monkeypatch.setattr(keras.config, "image_data_format", lambda: "channels_first")
    assert tf_imgops.resize_nearest(X, [1, 1], data_format=None).shape == (2, 3, 1, 1)


@each_form
def test_sizes_known_in_part_stay_known(form):
    def shapes(x, other, n):
        assert list(tf_imgops.resize_nearest(x, [12, n]).shape) == [None, 3, 12, None]
        assert list(tf_imgops.resize_nearest(x, tf.shape(other)[2:]).shape) == [None, 3, 5, None]
        assert list(tf_imgops.resize_nearest(x, scale=2).shape) == [None, 3, 12, None]
        assert list(tf_imgops.pad_v3(x, [n, 0, 1, 2]).shape) == [None, 3, 9, None]
        assert list(tf_imgops.pad_v3(x, tf.fill([2], n)).shape) == [None, 3, 6, None]
        assert list(tf_imgops.resize_nearest(x, scale=[2, n]).shape) == [None, 3, 12, None]
        assert list(tf_imgops.pad_v3(x, tf.stack([n, 0, 1, 2])).shape) == [None, 3, 9, None]
        assert list(tf_imgops.im2col(x, 2).shape) == [None, 3, 4, None]
        assert list(tf_imgops.fold(x, [n, 7], (2, 3)).shape) == [None, 3, None, 7]

    specs = [tf.TensorSpec([None, 3, side, None]) for side in (6, 5)]
    with in_form(form):
        tf.function(shapes, autograph=False).get_concrete_function(
            *specs, tf.TensorSpec([], tf.int32)
        )


INTS = X.astype("int32")
ERRORS = {
    "extract_glimpse": [
        ({"centered": 1}, TypeError, "centered must be a bool, got 1"),
        ({"normalized": "yes"}, TypeError, "normalized"),
        ({"uniform_noise": 1}, TypeError, "uniform_noise"),
        ({"noise": "pink"}, ValueError, "'uniform', 'gaussian', 'zero', got 'pink'"),
        ({"noise": "zero", "uniform_noise": True}, ValueError, "contradicts uniform_noise=True"),
        ({"size": (2, 2, 2)}, ValueError, "size must be two values"),
        ({"size": 2}, ValueError, "size must be two values"),
        ({"size": (0, 2)}, ValueError, "size must be between 1"),
        ({"size": (2.0, 2)}, TypeError, "size must be an int"),
        ({"size": (2**30, 2**30)}, ValueError, "limit"),
        ({"x": X[0]}, ValueError, "4-D"),
        ({"x": None}, ValueError, "x must be a tensor"),
        ({"x": INTS}, ValueError, "noise='zero'"),
        ({"x": INTS, "interpolation": "bilinear"}, ValueError, "needs floats"),
        ({"offsets": np.zeros((2, 3))}, ValueError, "offsets must have shape"),
        ({"offsets": np.zeros((3, 2))}, ValueError, "batch of 3"),
        ({"offsets": np.zeros((2, 2), complex)}, TypeError, "real numbers"),
        ({"interpolation": "cubic"}, ValueError, "interpolation"),
        ({"seed": 1.5}, TypeError, "seed"),
        ({"seed": (1, 2, 3)}, ValueError, "seed"),
    ],
    "im2col": [
        ({"ksizes": 2.0}, TypeError, "ksizes must be an int"),
        ({"ksizes": True}, TypeError, "ksizes"),
        ({"strides": "2"}, TypeError, "strides"),
        ({"dilations": (1, None)}, TypeError, "dilations"),
        ({"pads": 0.5}, TypeError, "pads"),
        ({"ksizes": 0}, ValueError, "ksizes must be between 1"),
        ({"strides": (1, 0)}, ValueError, "strides"),
        ({"dilations": -1}, ValueError, "dilations"),
        ({"strides": 2**31}, ValueError, "2147483647"),
        ({"pads": -1}, ValueError, "pads must be between 0"),
        ({"pads": "full"}, ValueError, "'valid', 'same'"),
        ({"pads": [(1, 2, 3)]}, ValueError, "pairs"),
        ({"ksizes": (1, 1, 1)}, ValueError, "1 or 2 values"),
        ({"ksizes": ()}, ValueError, "1 or 2 values"),
        ({"x": X[None], "ksizes": (1, 1)}, ValueError, "1 or 3 values"),
        ({"ksizes": 7}, ValueError, "no window fits"),
        ({"x": X[0, 0]}, ValueError, "rank 3, 4 or 5"),
        ({"x": X[0], "ksizes": (2, 2), "data_format": "NWC"}, ValueError, "one image with 'NHWC'"),
        ({"x": X[0], "pads": (1, 2), "data_format": "NWC"}, ValueError, r"\[\(before, after\)\]"),
        ({"x": [["a"]]}, TypeError, "dtype string"),
        ({"data_format": "HWC"}, ValueError, "data_format"),
        ({"data_format": "NDHWC"}, ValueError, "must have rank 5"),
    ],
    "fold": [
        ({"output_size": (0, 4)}, ValueError, "output_size must be between 1"),
        ({"output_size": (3.0, 4)}, TypeError, "output_size"),
        ({"output_size": (1, 1, 3, 4)}, ValueError, "1, 2 or 3 values"),
        ({"output_size": (4, 4)}, ValueError, "holds 6 windows, but L = 9 .* 3 x 3"),
        ({"kernel_size": 3}, ValueError, "do not divide"),
        ({"kernel_size": 2.5}, TypeError, "kernel_size"),
        ({"stride": 0}, ValueError, "stride"),
        ({"padding": -1}, ValueError, "padding"),
        ({"input": np.ones((2, 2, 5, 6))}, ValueError, "4 taps"),
        ({"input": np.ones(6)}, ValueError, "rank 2, 3 or 4"),
        ({"input": np.ones((2, 8, 6), bool)}, TypeError, "must hold numbers"),
        ({"input": np.ones((2, 8, 6), int), "reduction": "mean"}, TypeError, "for a mean"),
        ({"input": np.ones((2, 8, 6), int), "weights": np.ones((2, 2))}, TypeError, "integers"),
        ({"input": np.ones((2, 8, 3, 2)), "grid": True}, ValueError, r"grid of \[3, 2\].*\[2, 3\]"),
        ({"input": np.ones((8, 6)), "grid": True}, ValueError, "rank 4, or 3"),
        ({"reduction": "max"}, ValueError, "'sum', 'mean'"),
        ({"weights": np.ones(4)}, ValueError, "kernel's shape"),
    ],
    "pad_v3": [
        ({"x": None}, TypeError, "x must be a tensor"),
        ({"paddings": None}, TypeError, "paddings"),
        ({"paddings": [1.0, 1.0]}, TypeError, "paddings"),
        ({"paddings": tf.ones(2)}, TypeError, "must hold integers"),
        ({"paddings_contiguous": 1}, TypeError, "paddings_contiguous"),
        ({"strict": 0}, TypeError, "strict"),
        ({"paddings": [[1, 1], [1, 1]]}, ValueError, "flat"),
        ({"paddings": np.ones((2, 2), int)}, ValueError, "rank 1"),
        ({"mode": "wrap"}, ValueError, "got 'wrap'; here that is called 'circular'"),
        ({"mode": "replicate"}, ValueError, "here that is called 'edge'"),
        ({"mode": ["edge"] * 3}, ValueError, "3 values"),
        ({"paddings": [1, 1, 1]}, ValueError, "even number"),
        ({"paddings": [0] * 10}, ValueError, "5 pairs"),
        ({"paddings": [0] * 6, "data_format": "NHWC"}, ValueError, "2 spatial axes"),
        ({"paddings": [-9, 5]}, ValueError, "crop more"),
        ({"paddings": [-4, -5], "strict": False}, ValueError, "crop more"),
        ({"x": X[0], "data_format": "NWC"}, ValueError, "only 1 spatial"),
        ({"x": X[0], "mode": "edge", "data_format": "NHWC"}, ValueError, "1 pairs.*strict=False"),
        ({"paddings": [-4, -4]}, ValueError, "empty result"),
        ({"paddings": [-8, 2, 0, 0], "mode": "circular"}, ValueError, "nothing to copy"),
        ({"x": X[..., :0], "mode": "edge"}, ValueError, "nothing to copy"),
        ({"mode": "edge", "constant_value": 0}, ValueError, "constant_value must be None"),
        ({"constant_value": [1, 2]}, ValueError, "scalar"),
        ({"constant_value": "a"}, TypeError, "must be a number, got 'a'$"),
        ({"constant_value": "REFLECT"}, TypeError, "write mode='REFLECT'"),
        ({"constant_value": tf.constant(1)}, TypeError, "x's dtype"),
        ({"x": INTS, "constant_value": 0.5}, ValueError, "does not fit"),
        ({"x": X.astype("uint8"), "constant_value": -1}, ValueError, "does not fit"),
        ({"x": X[0, 0], "mode": "edge"}, ValueError, "rank 3 to 5.*strict=False"),
        ({"x": X[None], "mode": "reflect"}, ValueError, "rank 3 to 4.*strict=False"),
        ({"paddings": [1, 1], "mode": "circular"}, ValueError, "needs 2 pairs.*strict=False"),
        ({"paddings": [9, 0, 0, 0], "mode": "reflect"}, ValueError, "mirror more.*strict=False"),
        ({"x": np.ones([1] * 9)}, ValueError, "rank 8 or less"),
        ({"paddings": [2**30] * 4}, ValueError, "limit"),
    ],
    "unfold": [
        ({"grid": 1}, TypeError, "grid"),
        ({"kernel_size": 7}, ValueError, "no window fits"),
    ],
    "pad_to": [
        ({"size": None}, ValueError, "exactly one of size and multiple"),
        ({"multiple": 2}, ValueError, "exactly one of size and multiple"),
        ({"size": 0}, ValueError, "size must be between 1"),
        ({"size": (1, 2, 3)}, ValueError, "1 or 2 values"),
        ({"size": None, "multiple": 2.0}, TypeError, "multiple"),
        ({"align": "end"}, ValueError, "'start', 'center'"),
        ({"mode": "edge", "constant_value": 1}, ValueError, "must be None"),
    ],
    "extract_crops": [
        ({"corners": np.zeros((2, 2))}, TypeError, "corners must hold integers"),
        ({"corners": [0, 0]}, ValueError, r"\[N, 2\] or \[N, G, 2\]"),
        ({"corners": [[0, 0, 0]] * 2}, ValueError, r"they have \[2, 3\]"),
        ({"corners": [[0, 0]] * 3}, ValueError, "another N"),
        ({"size": (1, 1, 1)}, ValueError, "1 or 2 values"),
        ({"size": 2**30}, ValueError, "limit"),
    ],
    "map_tiles": [
        ({"fn": X}, TypeError, "a model or a function"),
        ({"tile_size": (2, 2, 2)}, ValueError, r"1 or 2 values.*\[2, 3, 6, 8\]"),
        ({"overlap": 1.0}, ValueError, "or an int for pixels"),
        ({"overlap": True}, TypeError, "overlap"),
        ({"overlap": 2}, ValueError, "below the tile's size 2"),
        ({"overlap": 1, "margin": 1}, ValueError, "overlap by 1 pixels, but margin 1"),
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"blend": "mean"}, ValueError, "'gaussian', 'constant'"),
        ({"fn": lambda t: tf.cast(t, tf.int32)}, TypeError, "argmax"),
        (
            {"fn": lambda t: t[:, :, :3]},
            ValueError,
            r"\[2, 4\] into shape \[None, 2, 3, 8\].*whole factor",
        ),
        ({"fn": lambda t: t[..., 0]}, ValueError, "keep the rank"),
        ({"fn": lambda t: t[:1]}, ValueError, "keep the batch"),
        (
            {"fn": lambda t: t[:, :, ::2], "margin": (0, 1), "overlap": (0, 2)},
            ValueError,
            "margin 1 needs twice itself, in whole pixels of the result",
        ),
        (
            {"fn": lambda t: t[..., : len(t)], "batch_size": 5},
            ValueError,
            "every batch of tiles alike",
        ),
    ],
    "local_correlation": [
        (
            {"query": X[:, :2]},
            ValueError,
            r"query must have shape \[2, 3, 6, 8\], got \[2, 2, 6, 8\]",
        ),
        ({"query": X[0]}, ValueError, "must have the rank of x"),
        ({"upsample": 2}, ValueError, r"query must have shape \[2, 6, 12, 8\]"),
        (
            {"groups": 3},
            ValueError,
            r"groups=3 must divide the channels of x, of shape \[2, 3, 6, 8\]",
        ),
        ({"groups": 0}, ValueError, "groups must be between 1"),
        ({"query": INTS, "x": INTS}, TypeError, "float32 or float64, and alike, got int32"),
        ({"query": np.float64(X)}, TypeError, "got float32 and float64"),
        ({"padding": "inside", "stride": 2}, ValueError, "needs stride=1"),
        ({"padding": "inside", "dilation": 2}, ValueError, "4 pixels on spatial axis 0"),
        ({"padding": "full"}, ValueError, "'valid', 'same', 'inside'"),
    ],
    "local_filter": [
        ({"groups": 1}, ValueError, r"weights must have shape \[2, 3, 6, 4\].*1 groups of 4 taps"),
        ({"x": X * 1j, "weights": X * 1j}, TypeError, "got complex64"),
        ({"kernel_size": 7, "padding": 0}, ValueError, "no window fits"),
    ],
    "resize_nearest": [
        ({"align_corners": 1}, TypeError, "align_corners"),
        ({"half_pixel_centers": None}, TypeError, "half_pixel_centers"),
        ({"out_shape": None}, ValueError, "out_shape and scale"),
        ({"out_shape": [0, 2]}, ValueError, "out_shape must be between 1"),
        ({"out_shape": [2.0, 2]}, TypeError, "out_shape"),
        ({"out_shape": [2, 2, 2]}, ValueError, "must have 2 values"),
        ({"out_shape": [2, tf.constant([1, 2])]}, ValueError, r"shape \[\] or \[1\]"),
        ({"actual_shape": tf.constant([[2, 2]])}, ValueError, "actual_shape must have rank 1"),
        *[
            ({"out_shape": None, "scale": s}, ValueError, "positive and finite")
            for s in (0, -1, np.nan, np.inf)
        ],
        ({"out_shape": None, "scale": 0.1}, ValueError, "takes size 6 to 0.6"),
        ({"out_shape": None, "scale": 1e38}, ValueError, "takes size"),
        ({"out_shape": None, "scale": (1, 1, 1)}, ValueError, "1 or 2 values"),
        ({"out_shape": None, "scale": "2"}, TypeError, "scale"),
        ({"input": X[0], "data_format": "NWC"}, ValueError, "one image with 'NHWC'"),
        ({"input": X[0, 0]}, ValueError, "rank 3, 4 or 5"),
        ({"input": X[:, :, :0]}, ValueError, "empty spatial axis"),
        ({"data_format": 1}, ValueError, "data_format"),
    ],
}


@each_form
@pytest.mark.parametrize(
    ("op", "changes", "error", "message"),
    [(op, *row) for op, rows in ERRORS.items() for row in rows],
)
def test_faults_that_python_can_see(form, op, changes, error, message):
    with pytest.raises(error, match=message), in_form(form):
        call(op, **changes)


def test_a_glimpse_size_must_be_constant():
    traced = tf.function(lambda size: call("extract_glimpse", size=size))
    with pytest.raises(ValueError, match="size must be constant"):
        traced(tf.constant([2, 2]))


RUN_TIME_FAULTS = [
    ("extract_glimpse", {"offsets": np.zeros((3, 2), "f")}, {}),
    ("extract_glimpse", {"offsets": np.zeros((2, 3), "f")}, {}),
    ("im2col", {"x": X[:, :, :1]}, {}),
    ("fold", {"output_size": [4, 4]}, {}),
    ("fold", {"output_size": [3, 4, 1]}, {}),
    ("fold", {"output_size": [0, 5]}, {"padding": 1}),
    ("fold", {"input": np.ones((2, 7, 6), "f")}, {}),
    ("fold", {"input": np.ones((2, 4, 2, 6), "f")}, {}),
    ("fold", {"weights": np.ones((4, 1), "f")}, {}),
    ("pad_v3", {"paddings": [1, 1, 1]}, {}),
    ("pad_v3", {"paddings": [0] * 10}, {}),
    ("pad_v3", {"paddings": [-9, 5]}, {}),
    ("pad_v3", {"paddings": [-4, -4]}, {}),
    ("pad_v3", {"paddings": np.int64([2**32, 0])}, {}),
    ("pad_v3", {"paddings": [2**31 - 1] * 4}, {}),
    ("pad_v3", {"paddings": [1, 1]}, {"mode": "edge"}),
    ("pad_v3", {"paddings": [9, 0, 0, 0]}, {"mode": "reflect"}),
    ("pad_v3", {"paddings": [-8, 2, 0, 0]}, {"mode": "circular"}),
    ("pad_v3", {"constant_value": np.ones(2, "f")}, {}),
    ("fold", {"input": np.ones((2, 8, 3, 2), "f")}, {"grid": True}),
    ("pad_to", {"size": [0, 2]}, {}),
    ("pad_to", {"size": [2, 2, 2]}, {}),
    ("extract_crops", {"corners": [[0, 0]] * 3}, {}),
    ("extract_crops", {"corners": [[0, 0, 0]] * 2}, {}),
    ("local_correlation", {"query": X[:1]}, {}),
    ("local_correlation", {"query": X[..., :7], "x": X[..., :7]}, {"groups": 2}),
    ("local_correlation", {"query": X[:, :1], "x": X[:, :1]}, {"padding": "inside"}),
    ("local_filter", {"weights": X[:, :, :5]}, {}),
    ("resize_nearest", {"out_shape": [0, 2]}, {}),
    ("resize_nearest", {"out_shape": [2, 2, 2]}, {}),
    ("resize_nearest", {"input": X[:, :, :0]}, {}),
    *[
        ("resize_nearest", {"scale": s}, {"out_shape": None})
        for s in (0.01, -1.0, np.nan, 1e30, [1.0] * 3)
    ],
]


@each_form
@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(("op", "hidden", "changes"), RUN_TIME_FAULTS)
def test_faults_that_show_at_run_time(form, op, hidden, changes):
    hidden = {name: tf.convert_to_tensor(value) for name, value in hidden.items()}
    specs = {name: tf.TensorSpec([None] * t.shape.rank, t.dtype) for name, t in hidden.items()}
    with in_form(form):
        traced = tf.function(lambda hidden: call(op, **hidden, **changes), autograph=False)
        traced = traced.get_concrete_function(specs)
    with pytest.raises(tf.errors.InvalidArgumentError):
        traced(hidden)

"""Tensors of rank 3: batches of signals, and single images."""

import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import cases, reference
from tests.support.cases import Case
from tests.support.running import each_mode, over, run


@each_mode
@pytest.mark.parametrize(("length", "step"), [(400, 160), (16, 16), (5, 9), (64, 1)])
def test_framing_and_overlap_add_equal_tf_signals(mode, length, step):
    x = cases.small_values((3, 1203), "float32")
    frames = tf.signal.frame(x, length, step).numpy()
    framing = Case("im2col", None, {"ksizes": length, "strides": step, "data_format": "NWC"})
    np.testing.assert_array_equal(run(mode, framing, x[..., None])[..., 0], frames, strict=True)
    if step <= length:
        added = tf.signal.overlap_and_add(frames, step).numpy()
        window = {"output_size": [added.shape[1]], "kernel_size": length, "stride": step}
        found = run(mode, Case("fold", None, window | {"data_format": "NWC"}), frames)
        np.testing.assert_array_equal(found[..., 0], added, strict=True)


def test_signals_keep_their_batch():
    x = tf.zeros([2, 10, 3])
    assert tf_imgops.resize_nearest(x, scale=2, data_format="NWC").shape == (2, 20, 3)
    assert tf_imgops.resize_nearest(x[:0], 7, data_format="ncw").shape == (0, 10, 7)
    assert tf_imgops.fold(tf.ones([1, 1, 16]), [4], [4], data_format="NWC").shape == (1, 4, 4)


def test_on_other_ranks_the_spelling_only_places_the_channels():
    assert tf_imgops.resize_nearest(tf.zeros([2, 4, 5, 3]), scale=2, data_format="NWC").shape == (
        2,
        8,
        10,
        3,
    )


def test_a_fold_of_signals_takes_one_size():
    with pytest.raises(ValueError, match="1 value for a signal"):
        tf_imgops.fold(tf.ones([1, 1, 16]), (4, 4), 4, data_format="NWC")


@each_mode
@over("data_format", ["NCHW", "NHWC"])
def test_one_image(mode, data_format):
    x = cases.small_values((4, 5, 6), "float32")
    for op, arguments in [
        ("im2col", {"ksizes": (2, 3), "pads": 1}),
        ("pad_v3", {"paddings": [1, 2, 3, -1]}),
        ("pad_v3", {"paddings": [1, 2, 3, -1], "mode": "reflect", "strict": False}),
        ("pad_v3", {"paddings": [1, 2], "mode": "edge"}),
    ]:
        case = Case(op, x.shape, arguments | {"data_format": data_format})
        expected = reference.forward(op, x[None], case.arguments)[0]
        np.testing.assert_array_equal(run(mode, case, x), expected, strict=True)

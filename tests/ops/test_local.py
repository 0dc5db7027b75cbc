"""local_correlation and local_filter against TensorFlow Addons and NATTEN, and at the edges."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import cases
from tests.support.cases import Case
from tests.support.running import each_form, each_mode, in_form, run

pytestmark = pytest.mark.usefixtures("device")
RECORDS = list(map(json.loads, (cases.DATA / "cases/local.jsonl").read_text().splitlines()))


@each_form
@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record["origin"])
def test_recorded_results(form, record):
    shape, window = record["shape"], {name: record[name] for name in ("kernel_size", "dilation")}
    a, b, c = (
        np.float32(np.sin(np.arange(np.prod(shape)) * step)).reshape(shape)
        for step in (0.37, 0.73, 1.19)
    )
    with in_form(form):
        if "heads" in record:
            found = tf_imgops.neighborhood_attention(
                a, b, c, heads=record["heads"], **window, data_format="NWC"
            )
        else:
            found = tf_imgops.local_correlation(a / shape[-1], b, **window)
    np.testing.assert_allclose(np.ravel(found), record["y"], atol=1e-5)


@each_mode
@pytest.mark.parametrize(
    ("padding", "dilation", "expected"),
    [
        ("same", 1, [[1, 2], [2, 3], [3, 4], [4, 5], [5, 0]]),
        ("inside", 1, [[1, 2], [1, 2], [2, 3], [3, 4], [4, 5]]),
        ("inside", 2, [[1, 3], [2, 4], [1, 3], [2, 4], [3, 5]]),
    ],
)
def test_where_an_even_kernel_has_its_extra_tap(mode, padding, dilation, expected):
    x = np.arange(1, 6, dtype="float32").reshape(1, 5, 1)
    window = {"kernel_size": 2, "padding": padding, "dilation": dilation, "data_format": "NWC"}
    assert (
        run(mode, Case("local_correlation", x.shape, {"x": x, **window}), x * 0 + 1)[0].tolist()
        == expected
    )


@each_mode
def test_a_tap_outside_scores_0_and_adds_nothing_even_against_infinity(mode):
    window, one = {"kernel_size": 3, "data_format": "NWC"}, np.ones((1, 1, 1), "float32")
    weights = np.float32([[[np.inf, 2, np.nan]]])
    y, dx = run(mode, Case("local_filter", one.shape, {"weights": weights, **window}), one, one)
    assert y.item() == dx.item() == 2
    scores = run(mode, Case("local_correlation", one.shape, {"x": one, **window}), one * np.inf)
    assert scores.ravel().tolist() == [0, np.inf, 0]


@each_form
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_half_precision_adds_up_in_float32(form, dtype):
    x = tf.ones([1, 1, 1, 4096], dtype)
    with in_form(form):
        assert tf_imgops.local_correlation(x, x, 1) == 4096


def test_a_cost_volume_that_is_scaled_first_does_not_overflow():
    x = tf.fill([1, 1, 1, 256], np.float16(16))
    assert tf_imgops.local_correlation(x / 256, x, 1) == 256


def cost_volume(a, b, shifts, stride=1, patch=1):
    """As FlowNet defines it, a pixel at a time."""
    rim = 9
    a, b = (np.pad(x[0], [(rim, rim), (rim, rim), (0, 0)]) for x in (a, b))

    def box(x, i, j):
        return x[i - patch // 2 : i + patch // 2 + 1, j - patch // 2 : j + patch // 2 + 1]

    rows, columns = (range(rim, n - rim, stride) for n in a.shape[:2])
    return [
        [
            [[np.mean(box(a, i, j) * box(b, i + p, j + q)) for p, q in shifts] for j in columns]
            for i in rows
        ]
    ]


def test_the_cost_volumes_of_the_porting_guide():
    a, b = np.float32(np.random.default_rng(0).normal(size=(2, 1, 6, 7, 3)))
    around = [(p, q) for p in (-2, 0, 2) for q in (-2, 0, 2)]
    strided = tf_imgops.local_correlation(a[:, ::2, ::2] / 3, b, 3, 2, padding=2, stride=2)
    np.testing.assert_allclose(strided, cost_volume(a, b, around, stride=2), atol=1e-6)
    stereo = tf_imgops.local_correlation(a / 3, b, (1, 4), padding=((0, 0), (3, 0)))[..., ::-1]
    np.testing.assert_allclose(stereo, cost_volume(a, b, [(0, -d) for d in range(4)]), atol=1e-6)
    costs = tf_imgops.pad_v3(
        tf_imgops.local_correlation(a / 3, b, 3, 2), [1] * 4, data_format="NHWC"
    )
    patches = tf.nn.avg_pool2d(costs, 3, 2, "VALID")
    np.testing.assert_allclose(patches, cost_volume(a, b, around, 2, patch=3), atol=1e-6)

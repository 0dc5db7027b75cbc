"""Small calls with known answers, many of which other libraries get wrong."""

import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import reference
from tests.support.cases import FULL, Case
from tests.support.running import each_form, each_mode, in_form, over, run
from tests.support.table import PIXELS, ZERO_NOISE

pytestmark = pytest.mark.usefixtures("device")
INF = np.inf


def call(how, op, x, dy=None, **arguments):
    return run(how, Case(op, np.shape(x), arguments), x, dy)


def grid(side):
    return np.arange(side * side, dtype=np.float32).reshape(1, side, side, 1)


@each_mode
def test_glimpse_offsets_are_centres(mode):
    def window(x, size, offsets, dy=None):
        return call(
            mode, "extract_glimpse", x, dy, size=size, offsets=np.float32(offsets), **PIXELS
        )

    assert window(grid(3), (2, 2), [[1, 1]])[0, :, :, 0].tolist() == [[0, 1], [3, 4]]
    assert window(grid(5), (3, 3), [[3.5, 2.5]])[0, 0, :, 0].tolist() == [11, 12, 13]
    y, dx = window(grid(5), (3, 3), [[2.5, 2.5]], np.ones((1, 3, 3, 1), "float32"))
    assert y[0, 0, :, 0].tolist() == [6, 7, 8]
    np.testing.assert_array_equal(dx[0, :, :, 0], np.pad(np.ones((3, 3)), 1))


@each_mode
@over("interpolation", ["nearest", "bilinear"])
def test_wild_offsets_give_a_window_outside(mode, interpolation):
    offsets = np.float32([[[wild, 0], [0, wild]] for wild in (np.nan, INF, -INF, 3e38, -1e10, 5e9)])
    arguments = {"size": (2, 2), "offsets": offsets, "interpolation": interpolation, **ZERO_NOISE}
    assert not call(mode, "extract_glimpse", np.ones((6, 3, 3, 1), "float32"), **arguments).any()


@each_mode
@over("flags", [(True, True), (True, False), (False, True)])
def test_glimpse_rounds_each_step_to_float32(mode, flags):
    """Offsets that land within an ulp of a pixel boundary."""
    centered, normalized = flags
    n, rng = 227, np.random.default_rng(0)
    p = rng.integers(3, n - 3, (1, 2000, 2)) + 0.5
    p = 2 * p - n if centered else p
    offsets = np.float32(p / n if normalized else p)
    offsets += rng.integers(-1, 2, p.shape).astype("float32") * np.spacing(offsets)
    arguments = {"size": (3, 3), "offsets": offsets, "centered": centered, "normalized": normalized}
    found = call(mode, "extract_glimpse", grid(n), **arguments, **ZERO_NOISE)
    np.testing.assert_array_equal(found, reference.extract_glimpse(grid(n), **arguments))


@each_mode
def test_an_empty_image_is_all_border(mode):
    x = np.zeros((1, 0, 2, 1), "float32")
    y = call(mode, "extract_glimpse", x, size=(2, 2), offsets=np.float32([[0, 0]]), **PIXELS)
    assert y.tolist() == np.zeros((1, 2, 2, 1)).tolist()
    y, dx = call(
        mode, "im2col", x, np.ones((1, 8, 1, 1), "f"), ksizes=1, pads=1, data_format="NHWC"
    )
    assert (y.shape, y.any(), dx.shape) == ((1, 8, 1, 1), False, x.shape)
    assert call(mode, "pad_v3", np.zeros(0, "f"), paddings=[1, 1], constant_value=7).tolist() == [
        7,
        7,
    ]


@each_mode
@pytest.mark.parametrize(
    ("paddings", "how", "expected"),
    [
        ([2, 2], "circular", [2, 3, 1, 2, 3, 1, 2]),
        ([2, 2], "edge", [1, 1, 1, 2, 3, 3, 3]),
        ([2, 2], "symmetric", [2, 1, 1, 2, 3, 3, 2]),
        ([0, 5], "reflect", [1, 2, 3, 2, 1, 2, 3, 2]),
        ([-1, 2], "constant", [2, 3, 0, 0]),
        ([-1, 2], "circular", [2, 3, 2, 3]),
        ([-1, 2], "reflect", [2, 3, 2, 1]),
    ],
)
def test_pad_modes(mode, paddings, how, expected):
    assert (
        call(mode, "pad_v3", [1, 2, 3], paddings=paddings, mode=how, strict=False).tolist()
        == expected
    )


@each_mode
def test_pad_at_high_rank_and_with_an_empty_batch(mode):
    y = call(mode, "pad_v3", np.ones([2] * 7, "float32"), paddings=[1] * 14)
    np.testing.assert_array_equal(y, np.pad(np.ones([2] * 7), 1))
    y = call(mode, "pad_v3", np.ones((0, 1, 3), "float32"), paddings=[1, 1], mode="reflect")
    assert y.shape == (0, 1, 5)


@each_mode
def test_half_pixel_ties(mode):
    def sources(n, out):
        x = np.arange(n, dtype="int32").reshape(1, 1, n)
        return call(mode, "resize_nearest", x, out_shape=[1, out], half_pixel_centers=True)[0, 0]

    assert sources(14, 23)[11] == 7
    assert sources(2, 41)[20] == 1


@each_form
@over("sampling", [{"align_corners": True}, {"align_corners": False}, {"half_pixel_centers": True}])
def test_resize_of_unknown_sizes_picks_the_float32_pixels(form, sampling):
    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)] * 2)
    def sources(n, out):
        return tf_imgops.resize_nearest(tf.range(n)[None, None], [1, out], **sampling)[0, 0]

    pairs = [
        (14, 23),
        (26, 22),
        (2, 83),
        (1, 5),
        (5, 1),
        (3, 100_003),
        (2**24 + 3, 7),
        (7, 2**24 + 5),
    ]
    with in_form(form):
        for n, out in (
            pairs + np.random.default_rng(0).integers(1, 301, (1500 if FULL else 300, 2)).tolist()
        ):
            some = sorted({*range(0, out, out // 2000 + 1), *range(max(out - 500, 0), out)})
            expected = reference.resize_sources(n, out, **sampling, positions=some)
            assert sources(n, out).numpy()[some].tolist() == expected, (n, out)


@each_mode
def test_label_masks_stay_exact(mode):
    for labels in (np.int32([16777217, 16777218]), np.array([True, False])):
        found = call(mode, "resize_nearest", labels[None, None], out_shape=[1, 4])
        np.testing.assert_array_equal(found[0, 0], labels.repeat(2), strict=True)


@each_mode
@over("dtype", [tf.bfloat16, tf.float16])
def test_half_precision_sums_in_float32(mode, dtype):
    y = call(mode, "fold", tf.ones([1, 400, 400], dtype), output_size=(39, 39), kernel_size=20)
    assert y[0, 0, 19, 19] == 400
    pixel = tf.ones([1, 1, 1, 1], dtype)
    for op, arguments, shape in [
        ("resize_nearest", {"out_shape": [64, 64]}, [1, 1, 64, 64]),
        ("pad_v3", {"paddings": [0, 63, 63, 0], "mode": "edge"}, [1, 1, 64, 64]),
        (
            "extract_glimpse",
            {"size": (1, 1), "offsets": np.zeros((1, 4096, 2), "f")},
            [1, 4096, 1, 1, 1],
        ),
    ]:
        assert call(mode, op, pixel, tf.ones(shape, dtype), **arguments)[1].item() == 4096, op


@each_mode
def test_infinity_does_not_spread(mode):
    x = np.float32([[[[1, INF], [3, 4]]]])
    assert call(mode, "im2col", x, ksizes=2).ravel().tolist() == [1, INF, 3, 4]
    y = call(mode, "fold", x.reshape(1, 4, 1), output_size=(2, 2), kernel_size=2, reduction="mean")
    assert y.ravel().tolist() == [1, INF, 3, 4]
    arguments = {"size": (2, 2), "offsets": np.float32([[1, 1]]), "interpolation": "bilinear"}
    y = call(mode, "extract_glimpse", x, data_format="NCHW", **arguments, **PIXELS)
    assert y.ravel().tolist() == [1, INF, 3, 4]


@over("mode", ["eager", "portable eager", "xla"])
def test_gradient_beyond_float32_indices(mode):
    x = np.ones((1, 1, 4112, 4112), "float32")
    assert (call(mode, "im2col", x, x.reshape(1, 1, 256, -1), ksizes=16, strides=16)[1] == 1).all()


@each_mode
def test_a_stride_far_beyond_the_image(mode):
    x = grid(3).reshape(1, 1, 3, 3)
    assert call(mode, "im2col", x, ksizes=2, strides=2**31 - 1).ravel().tolist() == [0, 1, 3, 4]
    y = call(mode, "im2col", x, ksizes=3, strides=2**31 - 1, pads="same")
    assert y.ravel().tolist() == list(range(9))
    y, dx = call(
        mode, "im2col", x + 1, np.ones((1, 1, 1, 9), "f"), ksizes=1, strides=2**30, pads=2**30
    )
    assert (y.ravel().tolist(), dx.ravel().tolist()) == ([0] * 4 + [1] + [0] * 4, [1] + [0] * 8)


@each_mode
@over("how", ["constant", "edge", "reflect", "circular"])
def test_a_crop_to_nothing(mode, how):
    x, dy = np.ones((2, 3), "f"), np.ones((3, 0), "f")
    y, dx = call(mode, "pad_v3", x, dy, paddings=[-1, -2, 1, 0], mode=how, strict=False)
    assert (y.shape, dx.tolist()) == ((3, 0), [[0] * 3] * 2)


@each_form
@pytest.mark.parametrize(("given", "expected"), [(-1e9, -65504), (10**30, 65504), (-INF, -INF)])
def test_no_infinity_that_was_not_asked_for(form, given, expected):
    x, fill = tf.ones([1, 1, 1, 1], tf.float16), {"constant_value": given}
    with in_form(form):
        assert tf_imgops.pad_v3(x, [1, 0], **fill)[0, 0, 0, 0] == expected
        assert tf_imgops.extract_crops(x, 1, [[5, 5]], **fill) == expected
        assert tf_imgops.map_tiles(tf.sin, x, 1, mask=[[[False]]], fill_value=given) == expected


@pytest.mark.parametrize(("dtype", "most"), [(tf.float16, 2048), (tf.bfloat16, 256)])
def test_offsets_in_half_precision_must_name_every_pixel(dtype, most):
    def last_pixel(width):
        x, offsets = tf.range(width)[None, None, :, None], tf.constant([[1, most]], dtype)
        return tf_imgops.extract_glimpse(x, (2, 2), offsets, **PIXELS)[0, 0, 0, 0]

    assert last_pixel(most) == most - 1
    with pytest.raises(ValueError, match="cannot name every pixel"):
        last_pixel(most + 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot name every pixel"):
        tf.function(last_pixel)(tf.constant(most + 1))


@each_form
def test_shapes_from_the_originals_manuals(form):
    x = tf.zeros([2, 3, 6, 10])
    with in_form(form):
        assert tf_imgops.im2col(np.zeros((4, 4, 32, 32)), 3).shape == (4, 4, 9, 900)
        assert tf_imgops.fold(tf.zeros([16, 64, 25]), (8, 8), 2, 2, 2, 2).shape == (16, 16, 8, 8)
        assert tf_imgops.resize_nearest(x, [12, 12]).shape == (2, 3, 12, 12)
        assert tf_imgops.resize_nearest(x, [12, tf.constant([2])]).shape == (2, 3, 12, 2)
        assert tf_imgops.resize_nearest(x, scale=tf.constant([0.5])).shape == (2, 3, 3, 5)


def test_agreement_with_stock_tensorflow():
    x = tf.random.stateless_normal([3, 14, 26, 2], [0, 0])
    patches = tf.image.extract_patches(x, [1, 3, 4, 1], [1, 2, 3, 1], [1, 1, 1, 1], "SAME")
    columns = tf_imgops.im2col(x, (3, 4), (2, 3), pads="same", data_format="NHWC")
    np.testing.assert_array_equal(tf.reshape(columns, patches.shape), patches)
    for aligned in (True, False):
        np.testing.assert_array_equal(
            tf_imgops.resize_nearest(x, [23, 22], align_corners=aligned, data_format="NHWC"),
            tf.raw_ops.ResizeNearestNeighbor(images=x, size=[23, 22], align_corners=aligned),
        )
    offsets = [[0.1, -0.3], [0.4, 0.2], [-0.5, 0.5]]
    np.testing.assert_array_equal(
        tf_imgops.extract_glimpse(x, (4, 5), offsets), tf.image.extract_glimpse(x, (4, 5), offsets)
    )


@each_mode
def test_a_grid_of_windows_is_tensorflows_and_folds_back(mode):
    x = np.random.default_rng(0).normal(size=(2, 6, 8, 3)).astype("float32")
    window = {"kernel_size": (2, 4), "stride": (2, 2), "grid": True, "data_format": "NHWC"}
    patches = tf.image.extract_patches(x, [1, 2, 4, 1], [1, 2, 2, 1], [1] * 4, "VALID").numpy()
    np.testing.assert_array_equal(call(mode, "unfold", x, **window), patches, strict=True)
    for columns, image in [(patches, x), (patches[0], x[0])]:
        found = call(mode, "fold", columns, output_size=(6, 8), reduction="mean", **window)
        np.testing.assert_allclose(found, image, 1e-6, strict=True)


@each_mode
def test_a_centred_crop_undoes_a_pad(mode):
    options = {"align": "center", "data_format": "NCW"}
    padded = call(mode, "pad_to", np.int32([[[1, 2]]]), size=5, **options)
    assert padded.tolist() == [[[0, 1, 2, 0, 0]]]
    assert call(mode, "pad_to", padded, size=2, **options).tolist() == [[[1, 2]]]


@each_mode
def test_every_int64_corner_is_valid(mode):
    corners = np.int64([[2**63 - 1, 0], [0, -(2**63)], [2**32, 2**32], [-1, 2]])
    y = call(mode, "extract_crops", grid(3)[0] + 1, size=2, corners=corners, constant_value=-1)
    assert y.reshape(4, 4).tolist() == [[-1] * 4] * 3 + [[-1, -1, 3, -1]]


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("shape", "size", "data_format"),
    [
        ((2, 3, 7, 4500), (7, 4500), "NCHW"),
        ((2, 7, 4500, 3), (7, 4500), "NHWC"),
        ((1, 2, 8, 9, 12), (8, 9, 12), "NCHW"),
    ],
)
def test_a_mean_undoes_im2col_on_wide_images_and_volumes(shape, size, data_format, dtype):
    window = {"ksizes": 4, "strides": 3, "data_format": data_format}
    folding = {"kernel_size": 4, "stride": 3, "data_format": data_format}
    x = np.random.default_rng(0).integers(1, 99, shape).astype(dtype)
    x = x * (1 + 2j) if dtype == "complex128" else x
    found = tf_imgops.fold(tf_imgops.im2col(x, **window), size, reduction="mean", **folding)
    covered = tf_imgops.fold(tf_imgops.im2col(np.ones_like(x), **window), size, **folding) != 0
    assert 0 < np.mean(covered) < 1
    np.testing.assert_array_equal(found, np.where(covered, x, 0))

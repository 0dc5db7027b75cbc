"""Each option of map_tiles, on answers that can be checked by hand.

tests/ops/test_conformance.py draws them together, against the NumPy reference.
"""

import functools
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tf_imgops
from tests.support import tile_reference
from tests.support.running import each_form, in_form, over
from tests.tiles.support import Spy, each_way, each_way_and_xla, in_way, noise, tiled

pytestmark = pytest.mark.usefixtures("device")


def row_numbers(height, width):
    return np.float32(np.indices((1, height, width, 1))[1])


def pool(tiles):
    return tf.nn.avg_pool2d(tiles, 4, 4, "VALID")


@each_way_and_xla
@pytest.mark.parametrize(
    ("height", "tile", "expected"),
    [(12, 16, [1.5, 5.5, 9.5]), (16, 8, [1.5, 5.5, 9.5, 13.5]), (14, 8, [1.5, 5.5, 9.5, 12.75])],
)
@over("hides_shape", [False, True])
def test_a_model_that_shrinks_keeps_its_grid(way, height, tile, expected, hides_shape):
    fn = tf.function(pool).get_concrete_function(tf.TensorSpec([None] * 4)) if hides_shape else pool
    y = tiled(way, fn, row_numbers(height, 16), tile, pad_mode="edge")
    np.testing.assert_allclose(y[0, :, :, 0], np.transpose([expected] * 4), 1e-6)


def pooling_net():
    """Its step is 4, and it looks less than 8 pixels far."""
    parts = [layers.MaxPool2D(4), layers.Conv2D(2, 3, padding="same"), layers.UpSampling2D(4)]
    return keras.Sequential([keras.Input((None, None, 3)), *parts])


@each_way
def test_multiple_and_margin_give_the_untiled_result_of_the_padded_image(way):
    net, x = pooling_net(), noise(1, 45, 70, 3)
    expected = net(tf_imgops.pad_to(x, multiple=4, mode="reflect"))[:, :45, :70]
    found = tiled(way, net, x, 24, margin=8, multiple=4, pad_mode="reflect")
    np.testing.assert_allclose(found, expected, atol=1e-5)


@each_way
def test_context_runs_around_a_panorama(way):
    net, x = layers.Conv2D(2, 5), noise(2, 9, 23, 3)
    expected = net(tf_imgops.pad_v3(x, [2] * 4, mode=["circular", "edge"], data_format=None))
    found = tiled(way, net, x, 10, 0, context=2, pad_mode=("edge", "circular"))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@each_way_and_xla
@over("data_format", ["NHWC", "NCHW"])
def test_finish_may_change_the_structure_the_dtype_and_the_channels(way, data_format):
    x, axis = noise(2, 3, 21, 3), -1 if data_format == "NHWC" else 1
    x = np.tile(x, (1, 7, 1, 1)) if axis == -1 else np.tile(x, (1, 1, 1, 5))

    def fn(tiles):
        small = tiles[:, ::2, ::2] if axis == -1 else tiles[:, :, ::2, ::2]
        return {"full": tf.reverse(tiles, [2]), "small": small}

    def finish(y):
        return [y["small"] > 0, tf.argmax(y["full"], axis), tf.concat([y["full"]] * 2, axis)]

    expected = finish(tf_imgops.map_tiles(fn, x, 6, data_format=data_format))
    found = tiled(way, fn, x, 6, finish=finish, data_format=data_format)
    for a, b in zip(found, expected, strict=True):
        assert a.dtype == b.dtype
        np.testing.assert_allclose(a, b, atol=1e-5)


@pytest.mark.parametrize(("classes", "dtype"), [(2, "uint8"), (256, "uint8"), (257, "uint16")])
def test_argmax_has_the_smallest_dtype(classes, dtype):
    x = noise(9, 7, classes)
    x[0, 0, -1] = 9
    expected = x.argmax(-1)[..., None].astype(dtype)
    np.testing.assert_array_equal(
        tf_imgops.map_tiles(tf.identity, x, 4, finish="ArgMax"), expected, strict=True
    )


@each_way
@over("hides_shape", [False, True])
def test_with_finish_each_tile_runs_once_and_finish_sees_a_row_of_them(way, hides_shape):
    spy, heights = Spy(hides_shape), []

    def finish(y):
        return tf.ensure_shape(
            tf.numpy_function(lambda v: heights.append(v.shape[1]) or v, [y], y.dtype), y.shape
        )

    x = noise(2, 40, 22, 1)
    np.testing.assert_allclose(tiled(way, spy, x, 4, 1, finish=finish), x, 1e-5)
    assert sum(len(batch) for batch in spy.batches if batch.any()) == 2 * 13 * 7
    assert max(heights) <= 6


@each_way
@over("finish", [None, tf.identity])
def test_only_tiles_with_a_true_pixel_run(way, finish):
    spy, x, mask = Spy(), noise(2, 12, 12, 1), np.zeros((2, 6, 3), bool)
    mask[1, 2, 2] = True  # rows 4 and 5, columns 8 to 11
    found = tiled(way, spy, x, 4, 0, mask=mask, fill_value=9, finish=finish)
    expected = np.full_like(x, 9)
    expected[1, 4:8, 8:] = x[1, 4:8, 8:]
    np.testing.assert_allclose(found, expected, 1e-6)
    assert spy.sizes == [1]


@each_way
def test_full_batches_and_corners(way):
    seen = []

    def fn(tiles, corners):
        seen.append((tiles.shape[0], corners.dtype))
        return tf.cast(corners, tf.float32)

    found = tiled(
        way,
        fn,
        noise(2, 4, 6, 1),
        4,
        0,
        context=1,
        with_corners=True,
        full_batches=True,
        batch_size=5,
    )
    assert set(seen) == {(5, tf.int64)}
    expected = np.indices((2, 4, 6)).transpose(1, 2, 3, 0) // (1, 2, 2) * (1, 2, 2) - (0, 1, 1)
    np.testing.assert_allclose(found, expected, 1e-6)


def test_flips_are_averaged():
    x, ramp = noise(1, 4, 4, 1), np.float32(np.arange(16).reshape(4, 4, 1))
    np.testing.assert_allclose(
        tf_imgops.map_tiles(lambda t: t + ramp, x, 4, flips=(0, 1)), x + 7.5, 1e-6
    )


def test_a_whole_axis_and_an_overlap_that_is_raised_for_the_margin():
    spy, x = Spy(), noise(1, 7, 20, 1)
    tf_imgops.map_tiles(spy, x, (-1, 10), 0.1, margin=(0, 3), batch_size=9)
    np.testing.assert_array_equal(spy.batches, [[x[0, :, i : i + 10] for i in (0, 4, 8, 10)]])


@each_way
def test_a_dict_of_inputs(way):
    x = {"photo": np.uint8(noise(2, 9, 11, 3) > 0), "depth": noise(2, 9, 11, 1)}
    found = tiled(way, lambda t: tf.cast(t["photo"], tf.float32) * t["depth"], x, 4)
    np.testing.assert_allclose(found, x["photo"] * x["depth"], 1e-5)


@over("batch", [None, 3])
def test_a_model_gives_its_size_its_batch_and_its_dtype(batch, tmp_path):
    image = keras.Input(batch_shape=(batch, 4, 6, 3))
    net, x = keras.Model(image, layers.Conv2D(2, 1)(image)), np.uint8(noise(2, 9, 11, 3) > 0)
    net.export(str(tmp_path), verbose=False, input_signature=[tf.TensorSpec((batch, 4, 6, 3))])
    loaded, expected = tf.saved_model.load(str(tmp_path)), net.layers[1](np.float32(x))
    functions = [
        net,
        loaded.serve,
        loaded.signatures["serving_default"],
        layers.TFSMLayer(str(tmp_path)),
    ]
    for fn, way in itertools.product(functions, ["eager", "graph"]):
        np.testing.assert_allclose(tf.nest.flatten(tiled(way, fn, x))[0], expected, atol=1e-5)


def test_given_weights_equal_monai():
    inferers, torch = pytest.importorskip("monai.inferers"), pytest.importorskip("torch")
    x, weights = noise(2, 2, 13, 17), np.float32(np.random.default_rng(0).uniform(1e-6, 1, (5, 17)))
    expected = inferers.sliding_window_inference(
        torch.from_numpy(x),
        (5, -1),
        4,
        lambda t: t.flip(2),
        0.5,
        roi_weight_map=torch.from_numpy(weights),
    )
    found = tf_imgops.map_tiles(
        lambda t: t[:, :, ::-1], x, (5, -1), 0.5, blend=weights, data_format="NCHW"
    )
    np.testing.assert_allclose(found, expected, 1e-4, 1e-5)
    expected = inferers.sliding_window_inference(
        torch.from_numpy(x), 20, 4, lambda t: t.flip(2, 3), cval=3
    )
    found = tf_imgops.map_tiles(
        lambda t: t[:, :, ::-1, ::-1], x, 20, constant_value=3, data_format="NCHW"
    )
    np.testing.assert_allclose(found, expected, 1e-5)


@each_form
@over("outside", ["tape", "saved model"])
@over("finish", [None, tf.sin])
def test_both_gradients_with_the_tape_outside(form, outside, finish, tmp_path):
    module, x = tf.Module(), tf.constant(noise(2, 9, 14, 2))
    module.w = tf.Variable(3.0)

    def call(x):
        return tf_imgops.map_tiles(lambda t: t[:, ::-1] * module.w, x, 4, finish=finish)

    def gradients(call, w):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = call(x)
        return tape.gradient(y, [x, w], y)

    with in_form(form):
        module.serve = tf.function(call, [tf.TensorSpec([None, None, None, 2])], autograph=False)
        served = module
        if outside == "saved model":
            tf.saved_model.save(module, str(tmp_path))
            served = tf.saved_model.load(str(tmp_path))
        found = gradients(served.serve, served.w)
    for a, b in zip(found, gradients(call, module.w), strict=True):
        np.testing.assert_allclose(a, b, 1e-4, 1e-4)


def test_forward_mode_over_the_gradient_in_a_graph():
    x, direction = tf.constant(noise(1, 5, 19, 1)), tf.ones([1, 5, 19, 1])

    def hessian_times(x):
        with tf.autodiff.ForwardAccumulator(x, direction) as forward:
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = tf_imgops.map_tiles(lambda t: t**3, x, 4)
            gradient = tape.gradient(y, x)
        return forward.jvp(gradient)

    np.testing.assert_allclose(hessian_times(x), 6 * x, 1e-4, 1e-5)
    with pytest.raises(ValueError, match="Nest two tapes"):
        tf.function(hessian_times)(x)

    @tf.function
    def by_two_tapes(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = tf_imgops.map_tiles(lambda t: t**3, x, 4)
            gradient = tape.gradient(y, x)
        return outer.gradient(gradient, x, direction)

    np.testing.assert_allclose(by_two_tapes(x), 6 * x, 1e-4, 1e-5)


def test_a_batch_that_depends_on_data_under_xla():
    @tf.function(jit_compile=True)
    def call(x, keep):
        return tf.reduce_sum(tf_imgops.map_tiles(tf.identity, tf.boolean_mask(x, keep), 4))

    x = np.ones((3, 9, 9, 1), "float32")
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape_of_x_must_not_depend_on_data"):
        call(x, tf.constant([True, False, True]))


def test_the_first_batch_starts_before_the_other_corners_are_found():
    def stop(_):
        raise InterruptedError

    with pytest.raises(InterruptedError):  # their corners would take 100 GB
        tf_imgops.map_tiles(stop, tf.zeros([1, 2**16, 2**16, 0]), 1)


X = noise(2, 8, 12, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": np.ones((2, 8, 12, 1), bool)}, r"no channel axis.*\[2, 8, 12, 1\]"),
        ({"mask": np.ones((3, 2, 2), bool)}, r"a batch of 2.*\[3, 2, 2\]"),
        ({"mask": np.ones((2, 2, 2))}, "must hold bools"),
        (
            {"finish": lambda y: y[:, ::2]},
            r"finish turned scores of shape \[1, 2, 3, 3\] into \[1, 1, 3, 3\]",
        ),
        ({"finish": "argmax", "x": X[..., :1]}, "y > 0.5"),
        ({"context": 1}, "use margin"),
        ({"context": 2}, "leaves nothing"),
        ({"fn": lambda t: t[:, 1:]}, "use context"),
        ({"multiple": 3}, "tile of 4 must be a multiple of 3"),
        ({"multiple": 2, "overlap": 1}, "overlap of 1 pixels must be a multiple of 2"),
        ({"fn": lambda t: t[:, ::2], "overlap": 1}, "overlap of 1 pixels must be a multiple of 2"),
        ({"margin": 2}, "margin 2 needs twice itself"),
        ({"blend": np.ones((4, 3))}, r"shape \(4, 4\) of a tile, got \(4, 3\)"),
        ({"blend": np.zeros((4, 4))}, "must be positive"),
        ({"flips": 2}, "count the 2 spatial axes"),
        ({"pad_mode": "replicate"}, "called 'edge'"),
        ({"pad_mode": "wrap"}, "called 'circular'"),
        ({"pad_mode": "edge", "constant_value": 1}, "needs pad_mode='constant'"),
        ({"tile_size": None}, "tile_size is needed"),
        ({"tile_size": (4, 4, 4)}, "add a batch axis"),
        ({"x": X[:, :0], "pad_mode": "edge"}, "no pixels to tile"),
        ({"x": [X, X]}, "pass a dict"),
        ({"x": {"a": X, "b": X[:, :7]}}, r"differ only in their channels.*\[2, 7, 12, 3\]"),
    ],
)
@over("function", [tf_imgops.map_tiles, tf_imgops.lazy_map_tiles])
def test_mistakes_are_named_before_the_work(function, changes, message):
    spy = Spy()
    with pytest.raises((TypeError, ValueError), match=message):
        function(**{"fn": spy, "x": X, "tile_size": 4} | changes)
    assert len(spy.batches) <= 1


def test_the_reference_itself_on_an_example_by_hand():
    x = np.float64([[[1], [2], [3], [4]]])
    found = tile_reference.map_tiles(
        lambda t: t[:, ::-1], x, 3, 2, blend="constant", data_format="NWC"
    )
    assert found.ravel().tolist() == [3, 3, 2, 2]


@over("entries", [1, 5, 7, 11, 23, 40])
def test_a_tile_runs_for_every_entry_of_the_mask_that_it_holds(entries):
    """Signal i has only entry i set. A tile of 6 can hold parts of more entries than fit in it."""
    x, mask = np.ones((entries, 23, 1), "float32"), np.eye(entries, dtype=bool)
    found = tf_imgops.map_tiles(tf.identity, x, 6, 0, mask=mask, data_format="NWC")[..., 0]
    true_pixels, expected = mask[:, np.arange(23) * entries // 23], np.zeros((entries, 23))
    for start in (0, 6, 12, 17):
        expected[true_pixels[:, start : start + 6].any(1), start : start + 6] = 1
    np.testing.assert_allclose(found, expected, 1e-6)


@each_form
def test_a_tape_outside_a_graph_does_not_keep_the_image_for_each_batch(form):
    x = tf.constant(noise(1, 64, 64, 1))
    with in_form(form):
        call = tf.function(lambda x: tf_imgops.map_tiles(tf.sin, x, 8), autograph=False)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = call(x)
    np.testing.assert_allclose(tape.gradient(y, x), np.cos(x), atol=1e-5)
    (taped,) = call.get_concrete_function(x)._first_order_tape_functions.values()
    kept = [
        op.inputs[1].shape
        for loop in taped._forward_graph.get_operations()
        if loop.type.endswith("While")
        for op in loop._body_graph.get_operations()
        if op.type == "TensorListPushBack"
    ]
    assert kept
    assert all((shape.num_elements() or 0) < 64 * 64 for shape in kept), kept


@each_way
def test_a_half_precision_image_sums_its_gradient_in_float32(way):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x := tf.convert_to_tensor(x))
            y = tf_imgops.map_tiles(
                tf.identity, x, 1024, 1023, blend="constant", batch_size=64, data_format="NWC"
            )
        return tape.gradient(y, x)

    found = in_way(way, gradient, np.ones((1, 2047, 1), "bfloat16"))
    np.testing.assert_allclose(np.float32(found), 1, 2**-7)


@over("way", ["eager", "graph", "lazy"])
@over(
    "finish",
    [
        lambda y: y / tf.reduce_max(y),
        lambda y: y > tf.reduce_mean(y),
        lambda y: tf.nn.avg_pool2d(y, 3, 1, "SAME"),
        lambda y: tf.nn.softmax(y, 1),
    ],
)
def test_a_finish_that_is_not_pixel_by_pixel(way, finish):
    call = tf_imgops.lazy_map_tiles if way == "lazy" else functools.partial(tiled, way)
    with pytest.raises(ValueError, match="pixel by pixel, since it gets the result in parts"):
        call(tf.identity, noise(1, 9, 9, 2), 4, finish=finish)


def test_a_finish_that_draws_at_random_is_not_refused():
    y = tf_imgops.map_tiles(tf.ones_like, noise(9, 9, 2), 4, finish=lambda y: tf.nn.dropout(y, 0.5))
    assert set(np.round(y).flat) == {0, 2}


@each_way
def test_scale_tells_an_enlarged_inner_tile_from_a_whole_one(way):
    def enlarged(tiles):
        return tf_imgops.resize_nearest(
            tiles[:, 2:-2, 2:-2], (8, 8), align_corners=False, data_format="NHWC"
        )

    x = noise(1, 9, 11, 1)
    with pytest.raises(ValueError, match="for one that enlarges, scale=2"):
        tiled(way, enlarged, x, 8, context=2)
    with pytest.raises(ValueError, match="scale=3 asks for 12 pixels"):
        tiled(way, enlarged, x, 8, context=2, scale=3)
    found = tiled(way, enlarged, x, 8, context=2, scale=2)
    np.testing.assert_allclose(found, x.repeat(2, 1).repeat(2, 2), 1e-5)


@over("function", [tf_imgops.map_tiles, tf_imgops.lazy_map_tiles])
@over("nothing", [(), {}, None])
def test_an_fn_that_returns_nothing(function, nothing):
    with pytest.raises(ValueError, match="fn must return a tensor"):
        function(lambda _: nothing, noise(9, 9, 2), 4)


@each_way
@pytest.mark.parametrize(
    ("fill_value", "finish", "expected", "dtype"),
    [
        ([1, 5, 2], None, [1, 5, 2], "float32"),
        (np.array([1, 5, 2]), "argmax", [1], "uint8"),
        (255, "argmax", [255], "uint8"),
        (300, "argmax", [300], "uint16"),
        (-1, "argmax", [-1], "int8"),
    ],
)
def test_a_fill_value_by_channel_or_as_a_label(way, fill_value, finish, expected, dtype):
    x, mask = noise(1, 4, 8, 3), np.array([[[True, False]]])
    y = tiled(way, tf.identity, x, 4, 0, mask=mask, fill_value=fill_value, finish=finish).numpy()
    assert y.dtype == dtype
    assert (y[:, :, 4:] == expected).all()
    np.testing.assert_allclose(
        y[:, :, :4], (x.argmax(-1)[..., None] if finish else x)[:, :, :4], 1e-6
    )


def test_a_fill_value_that_does_not_fit_and_one_that_was_stored_as_a_score():
    with pytest.raises(ValueError, match="2 scores, but fn gives 3"):
        tf_imgops.map_tiles(tf.identity, noise(1, 4, 8, 3), 4, fill_value=[1, 2])
    with pytest.raises(ValueError, match="is a label"):
        tf_imgops.map_tiles(tf.identity, noise(1, 4, 8, 3), 4, fill_value=np.nan, finish="argmax")
    config = tf_imgops.MapTiles(keras.layers.Identity(), 4, 0, finish="argmax").get_config()
    del config["jit_compile"]
    layer = tf_imgops.MapTiles.from_config(config | {"made_with": "0.3.1", "fill_value": -1.5})
    assert not np.any(layer(noise(1, 4, 8, 3), mask=np.zeros((1, 1, 1), bool)))

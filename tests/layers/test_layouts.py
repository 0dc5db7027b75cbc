"""What a layer or a symbolic call reads when `data_format` is left out."""

import pickle

import keras
import pytest
import tensorflow as tf

import tf_imgops
from tests.layers.test_layers import reloaded
from tests.support.running import over

# Each layer, and the shapes of its input and result, channels last and channels first.
LAYERS = [
    (lambda: tf_imgops.ResizeNearest(scale=2), (1, 8, 8, 3), (1, 16, 16, 3), (1, 8, 16, 6)),
    (lambda: tf_imgops.PadV3([1, 1]), (1, 8, 8, 3), (1, 8, 10, 3), (1, 8, 8, 5)),
    (lambda: tf_imgops.Im2Col(2), (1, 8, 8, 3), (1, 49, 4, 3), (1, 8, 4, 14)),
    (lambda: tf_imgops.Unfold(2), (1, 8, 8, 3), (1, 49, 12), (1, 32, 14)),
    (lambda: tf_imgops.Fold((3, 5), 2), (1, 8, 8), (1, 3, 5, 2), (1, 2, 3, 5)),
]


@pytest.fixture
def set_layout():
    yield keras.config.set_image_data_format
    keras.config.set_image_data_format("channels_last")


@pytest.mark.parametrize(("make", "shape", "last", "first"), LAYERS)
def test_a_layer_follows_keras_and_keeps_what_it_took(
    make, shape, last, first, set_layout, tmp_path
):
    x, layer = tf.ones(shape), make()
    (mapped,) = tf.data.Dataset.from_tensors(x).map(layer)
    assert layer(x).shape == mapped.shape == last
    model = keras.Sequential([keras.Input(shape[1:]), layer])
    set_layout("channels_first")
    assert make()(x).shape == first
    assert reloaded(model, tmp_path)(x).shape == pickle.loads(pickle.dumps(layer))(x).shape == last


@over(
    "call",
    [
        lambda x, **layout: tf_imgops.resize_nearest(x, (4, 4), **layout),
        lambda x, **layout: tf_imgops.pad_v3(x, [1, 1], **layout),
        lambda x, **layout: tf_imgops.im2col(x, 2, **layout),
        lambda x, **layout: tf_imgops.unfold(x, 2, **layout),
        lambda x, **layout: tf_imgops.fold(x, (3, 3), 2, **layout),
    ],
)
def test_a_symbolic_call_asks_where_its_default_is_not_keras_own(call, set_layout):
    x, real = keras.Input((4, 4, 4)), tf.ones([1, 4, 4, 4])
    with pytest.raises(ValueError, match=r"data_format=None to follow Keras.*data_format='NCHW'"):
        call(x)
    assert call(x, data_format="NCHW").shape[1:] == call(real).shape[1:]
    set_layout("channels_first")
    assert call(x).shape[1:] == call(real).shape[1:]
    with pytest.raises(ValueError, match="data_format='NHWC'"):
        tf_imgops.extract_glimpse(x, (2, 2), keras.Input((2,)))


class Subclassed(keras.Model):
    def __init__(self, layer):
        super().__init__()
        self.inner = layer

    def call(self, x):
        return self.inner(x)


@over(
    "use",
    [
        lambda: tf_imgops.PadTo(multiple=8)(keras.Input((96, 2))),
        lambda: tf_imgops.pad_to(keras.Input((96, 2)), multiple=8),
        lambda: tf_imgops.ResizeNearest(scale=2)(keras.Input((96, 2), batch_size=5)),
        lambda: tf_imgops.MapTiles(tf.sin, 4)(keras.Input((96, 2))),
        lambda: Subclassed(tf_imgops.PadTo(multiple=8))(tf.ones([5, 96, 2])),
    ],
)
def test_the_batch_of_a_model_is_never_taken_for_a_height(use):
    with pytest.raises(ValueError, match="data_format='NWC'"):
        use()


def test_outside_a_model_rank_3_is_one_image():
    assert tf_imgops.PadTo(multiple=8)(tf.ones([5, 96, 2])).shape == (8, 96, 2)

"""Pieces of published models, beside the same in PyTorch."""

import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support.running import each_form, in_form

torch = pytest.importorskip("torch")
F = torch.nn.functional


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


@each_form
def test_outlook_attention(form):
    """Each 3x3 window of values is mixed by a 9x9 matrix of its own, and added back."""
    values, attention = noise(2, 6, 9, 7), noise(2, 20, 9, 9)
    window = {"kernel_size": 3, "padding": 1, "stride": 2}
    mixing = "nlij,ncjl->ncil"

    v = F.unfold(torch.from_numpy(values), **window).reshape(2, 6, 9, 20)
    v = torch.einsum(mixing, torch.from_numpy(attention).softmax(-1), v)
    expected = F.fold(v.reshape(2, 54, 20), (9, 7), **window)

    with in_form(form):
        v = tf.reshape(tf_imgops.unfold(values, **window), (2, 6, 9, 20))
        v = tf.einsum(mixing, tf.nn.softmax(attention), v)
        found = tf_imgops.fold(tf.reshape(v, (2, 54, 20)), (9, 7), **window)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_soft_split():
    x = noise(2, 3, 20, 20)
    expected = F.unfold(torch.from_numpy(x), 7, padding=2, stride=4).transpose(1, 2)
    found = tf.transpose(tf_imgops.unfold(x, 7, padding=2, stride=4), (0, 2, 1))
    np.testing.assert_array_equal(found, expected)


def test_convex_upsampling():
    flow, mask = noise(1, 2, 4, 5), noise(1, 1, 9, 8, 8, 4, 5)
    near = F.unfold(8 * torch.from_numpy(flow), 3, padding=1).view(1, 2, 9, 1, 1, 4, 5)
    expected = (torch.from_numpy(mask).softmax(2) * near).sum(2).permute(0, 1, 4, 2, 5, 3)

    near = tf.reshape(tf_imgops.unfold(8 * flow, 3, padding=1), (1, 2, 9, 1, 1, 4, 5))
    shares = tf.reshape(tf.nn.softmax(mask.reshape(1, 9, -1), 1), mask.shape)
    found = tf.transpose(tf.reduce_sum(shares * near, 2), (0, 1, 4, 2, 5, 3))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_channels_last_columns_take_pytorchs_weights_once_reordered():
    x, weight = noise(1, 3, 4, 4), noise(5, 3 * 4)
    expected = F.linear(F.unfold(torch.from_numpy(x), 2).transpose(1, 2), torch.from_numpy(weight))
    kernel = weight.reshape(5, 3, 4).transpose(2, 1, 0).reshape(4 * 3, 5)
    columns = tf_imgops.unfold(x.transpose(0, 2, 3, 1), 2, data_format="NHWC")
    np.testing.assert_allclose(columns @ kernel, expected, atol=1e-5)

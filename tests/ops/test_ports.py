"""Pieces of published models, beside the same in PyTorch."""

import keras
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
    flow, mask = noise(1, 2, 4, 5), noise(1, 9 * 8 * 8, 4, 5)
    near = F.unfold(8 * torch.from_numpy(flow), 3, padding=1).view(1, 2, 9, 1, 1, 4, 5)
    shares = torch.from_numpy(mask).view(1, 1, 9, 8, 8, 4, 5).softmax(2)
    expected = (shares * near).sum(2).permute(0, 1, 4, 2, 5, 3).reshape(1, 2, 32, 40)

    shares = tf.nn.softmax(tf_imgops.fold(mask, (32, 40), 8, stride=8, grid=True), 1)
    found = tf_imgops.local_filter(8 * flow, shares, 3, upsample=8, data_format="NCHW")
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_involution():
    x, kernels = noise(2, 8, 6, 7), noise(2, 2 * 25, 3, 4)
    columns = F.unfold(torch.from_numpy(x), 5, padding=2, stride=2).view(2, 2, 4, 25, 3, 4)
    expected = (torch.from_numpy(kernels).view(2, 2, 1, 25, 3, 4) * columns).sum(3).flatten(1, 2)
    found = tf_imgops.local_filter(x, kernels, 5, padding=2, stride=2, groups=2, data_format="NCHW")
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_carafe():
    x, masks = noise(2, 6, 4, 5), noise(2, 25, 8, 10)
    columns = F.unfold(torch.from_numpy(x), 5, padding=2).view(2, 6 * 25, 4, 5)
    columns = F.interpolate(columns, scale_factor=2).view(2, 6, 25, 8, 10)
    expected = (torch.from_numpy(masks).softmax(1)[:, None] * columns).sum(2)
    found = tf_imgops.local_filter(x, tf.nn.softmax(masks, 1), 5, upsample=2, data_format="NCHW")
    np.testing.assert_allclose(found, expected, atol=1e-5)


@each_form
def test_the_local_operators_equal_pytorchs_autograd_of_their_formula(form):
    window = {"kernel_size": (3, 2), "dilation": (1, 2), "padding": (2, 1), "stride": (2, 1)}
    arrays = noise(2, 6, 7, 5), noise(2, 6, 10, 15), noise(2, 12, 10, 15)
    x, query, weights = tensors = [torch.from_numpy(a).requires_grad_() for a in arrays]
    columns = F.unfold(x, **window).view(2, 2, 3, 6, 5, 5)
    columns = columns.repeat_interleave(2, 4).repeat_interleave(3, 5)
    scores = (query.view(2, 2, 3, 1, 10, 15) * columns).sum(2).flatten(1, 2)
    values = (weights.view(2, 2, 1, 6, 10, 15) * columns).sum(3).flatten(1, 2)
    expected = torch.autograd.grad(scores.sin().sum() + values.cos().sum(), tensors)

    x, query, weights = tensors = list(map(tf.constant, arrays))
    window |= {"groups": 2, "upsample": (2, 3), "data_format": "NCHW"}
    with in_form(form), tf.GradientTape() as tape:
        tape.watch(tensors)
        loss = tf.reduce_sum(tf.sin(tf_imgops.local_correlation(query, x, **window)))
        loss += tf.reduce_sum(tf.cos(tf_imgops.local_filter(x, weights, **window)))
    for found, wanted in zip(tape.gradient(loss, tensors), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-4)


def test_a_signal_and_an_upsampling_layer():
    x = noise(2, 3, 5)
    found = tf_imgops.resize_nearest(x, scale=2, align_corners=False, data_format="NCW")
    np.testing.assert_array_equal(found, F.interpolate(torch.from_numpy(x), scale_factor=2))
    found = tf_imgops.ResizeNearest(scale=4, align_corners=False)(x[None])
    np.testing.assert_array_equal(found, keras.layers.UpSampling2D(4)(x[None]))


def test_channels_last_columns_take_pytorchs_weights_once_reordered():
    x, weight = noise(1, 3, 4, 4), noise(5, 3 * 4)
    expected = F.linear(F.unfold(torch.from_numpy(x), 2).transpose(1, 2), torch.from_numpy(weight))
    kernel = weight.reshape(5, 3, 4).transpose(2, 1, 0).reshape(4 * 3, 5)
    columns = tf_imgops.unfold(x.transpose(0, 2, 3, 1), 2, data_format="NHWC")
    np.testing.assert_allclose(columns @ kernel, expected, atol=1e-5)

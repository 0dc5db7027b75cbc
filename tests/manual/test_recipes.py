"""The recipes of docs/porting.md give the numbers of their originals' formulas."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.manual.test_pages import blocks

torch = pytest.importorskip("torch")
F = torch.nn.functional
RECIPES = {"np": np, "tf": tf, **vars(tf_imgops)}
exec("\n".join(b for b in blocks("docs/porting.md") if b.startswith("def ")), RECIPES)


def drawn(*shapes):
    return [
        torch.randn(shape, generator=torch.Generator().manual_seed(i))
        for i, shape in enumerate(shapes)
    ]


def check(name, expected, *arguments):
    given = tf.nest.map_structure(
        lambda x: tf.constant(x.numpy()) if torch.is_tensor(x) else x, arguments
    )
    np.testing.assert_allclose(RECIPES[name](*given), expected, atol=1e-4)


def pixel(image, y, x):
    """Bilinear, with zeros outside."""
    near = itertools.product(range(image.shape[0]), range(image.shape[1]))
    return sum(
        image[i, j] * max(0, 1 - abs(y - i)) * max(0, 1 - abs(x - j)) for i, j in near
    ).numpy()


def test_addons_dense_image_warp_and_resampler():
    (image, flow), places = drawn((1, 4, 5, 3), (1, 4, 5, 2)), list(np.ndindex(4, 5))
    warped = [pixel(image[0], *np.clip(p - flow[0][p].numpy(), 0, (3, 4))) for p in places]
    check("dense_image_warp", np.reshape(warped, image.shape), image, flow)
    resampled = [pixel(image[0], *2 * flow[0][p].numpy()[::-1]) for p in places]
    check("resampler", np.reshape(resampled, image.shape), image, 2 * flow)


def test_a_spatial_transformer():
    x, theta = drawn((2, 3, 6, 7), (2, 2, 3))
    y = F.grid_sample(x, F.affine_grid(theta, (2, 3, 4, 5), False), align_corners=False)
    check("spatial_transformer", y.movedim(1, -1), x.movedim(1, -1), theta, (4, 5))


def test_rafts_lookup():
    costs, coords = drawn((6, 1, 5, 7), (1, 2, 3, 2))
    around = torch.stack(torch.meshgrid([torch.linspace(-2, 2, 5)] * 2, indexing="ij"), -1)
    grid = 2 * (coords.reshape(6, 1, 1, 2) + 2 + around) / torch.tensor([6, 4]) - 1
    y = F.grid_sample(costs, grid, align_corners=True).reshape(1, 2, 3, 25)
    check("raft_lookup", y, costs.movedim(1, -1), coords + 2, 2)


def test_roi_align():
    (x,), boxes = drawn((1, 5, 6, 2)), torch.tensor([[[0.3, 1.0, 4.2, 3.9], [-3.1, 2.0, 5.0, 9.2]]])
    expected = np.zeros((1, 2, 3, 3, 2))
    for box, i, j, a, b in np.ndindex(2, 3, 3, 2, 2):
        left, top, right, bottom = boxes[0, box].numpy() - 0.5
        place = (
            top + (bottom - top) * (i + (a + 0.5) / 2) / 3,
            left + (right - left) * (j + (b + 0.5) / 2) / 3,
        )
        if -1 <= place[0] <= 5 and -1 <= place[1] <= 6:
            expected[0, box, i, j] += pixel(x[0], *np.clip(place, 0, (4, 5))) / 4
    check("roi_align", expected, x, boxes, 3, 2)


def test_a_deformable_convolution():
    x, offsets, mask, kernel = drawn((1, 3, 4, 2), (1, 3, 4, 9, 2), (1, 3, 4, 9), (3, 3, 2, 5))
    expected = np.zeros((1, 3, 4, 5))
    for i, j, a, b in np.ndindex(3, 4, 3, 3):
        value = pixel(x[0], *np.add((i + a - 1, j + b - 1), offsets[0, i, j, 3 * a + b].numpy()))
        expected[0, i, j] += float(mask[0, i, j, 3 * a + b]) * value @ kernel[a, b].numpy()
    check("deformable_convolution", expected, x, offsets, mask, kernel)


def test_multi_scale_deformable_attention():
    *levels, places, weights = drawn(
        (2, 5, 7, 12), (2, 3, 4, 12), (2, 6, 3, 2, 4, 2), (2, 6, 3, 2, 4)
    )
    places, total = places / 3 + 0.5, 0
    for level, x in enumerate(levels):
        heads = x.movedim(-1, 1).reshape(6, 4, *x.shape[1:3])
        grid, own = (t[:, :, :, level].transpose(1, 2).flatten(0, 1) for t in (places, weights))
        total += (F.grid_sample(heads, 2 * grid - 1, align_corners=False) * own[:, None]).sum(-1)
    check("deformable_attention", total.reshape(2, 12, 6).transpose(1, 2), levels, places, weights)


@pytest.mark.parametrize("dilation", [1, 2])
def test_the_weights_of_nat_and_dinat(dilation):
    shapes = {
        "qkv.weight": (24, 8),
        "qkv.bias": (24,),
        "proj.weight": (8, 8),
        "proj.bias": (8,),
        "rpb": (2, 5, 5),
    }
    x, *values = drawn((1, 6, 7, 8), *shapes.values())
    state, y = dict(zip(shapes, values, strict=True)), torch.zeros(6, 7, 2, 4)
    query, key, value = F.linear(x[0], *values[:2]).reshape(6, 7, 3, 2, 4).unbind(2)

    def window(place, n):
        own = torch.arange(place % dilation, n, dilation)
        return own[min(max(place // dilation - 1, 0), len(own) - 3) :][:3]

    for i, j in np.ndindex(6, 7):
        rows, columns = window(i, 6)[:, None], window(j, 7)
        bias = state["rpb"][:, (rows - i) // dilation + 2, (columns - j) // dilation + 2]
        scores = torch.einsum("hd,ijhd->hij", query[i, j] / 2, key[rows, columns]) + bias
        y[i, j] = torch.einsum(
            "hk,khd->hd", scores.flatten(1).softmax(1), value[rows, columns].flatten(0, 1)
        )
    layer = tf_imgops.NeighborhoodAttention(2, 3, dilation)
    layer.build(tuple(x.shape))
    RECIPES["load_attention"](layer, {f"attn.{k}": v for k, v in state.items()}, "attn.")
    np.testing.assert_allclose(layer(x.numpy())[0], F.linear(y.flatten(2), *values[2:4]), atol=1e-3)

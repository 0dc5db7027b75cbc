"""One small U-Net in Keras and in PyTorch, with the same weights."""

from typing import Any

import numpy as np

CLASSES = 8
# The channels into and out of each convolution. The last one is 1x1.
_WIDTHS = [(3, 16), (16, 32), (32, 64), (96, 32), (48, 16), (16, CLASSES)]


def _kernels() -> list[np.ndarray]:
    rng, sides = np.random.default_rng(0), [3] * 5 + [1]
    return [
        rng.normal(0, 1 / k / w[0] ** 0.5, (k, k, *w)).astype(np.float32)
        for k, w in zip(sides, _WIDTHS, strict=True)
    ]


def _forward(x: Any, convolve: Any, shrink: Any, join: Any) -> Any:
    fine = convolve(0, x)
    middle = convolve(1, shrink(fine))
    coarse = convolve(2, shrink(middle))
    return convolve(5, convolve(4, join(convolve(3, join(coarse, middle)), fine)))


def in_keras() -> Any:
    import keras
    from keras import layers

    kernels, image = _kernels(), keras.Input((None, None, 3))

    def convolve(index: int, x: Any) -> Any:
        side, *_, filters = kernels[index].shape
        return layers.Conv2D(
            filters, side, padding="same", activation="relu" if side > 1 else None
        )(x)

    def join(coarse: Any, fine: Any) -> Any:
        return layers.Concatenate()([layers.UpSampling2D()(coarse), fine])

    model = keras.Model(image, _forward(image, convolve, lambda x: layers.MaxPool2D()(x), join))
    model.set_weights([w for kernel in kernels for w in (kernel, np.zeros(kernel.shape[-1]))])
    return model


def in_torch(device: str) -> Any:
    import torch
    from torch.nn import functional

    kernels = [torch.from_numpy(k).permute(3, 2, 0, 1).contiguous().to(device) for k in _kernels()]
    biases = [torch.zeros(len(kernel), device=device) for kernel in kernels]

    def convolve(index: int, x: Any) -> Any:
        y = functional.conv2d(x, kernels[index], biases[index], padding=int(index < 5))
        return y.relu_() if index < 5 else y

    def join(coarse: Any, fine: Any) -> Any:
        return torch.cat([functional.interpolate(coarse, scale_factor=2), fine], 1)

    return lambda x: _forward(x, convolve, lambda x: functional.max_pool2d(x, 2), join)

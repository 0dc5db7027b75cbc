"""The data and the pictures of the examples. All data ships with scikit-image or scikit-learn."""

import pathlib
from typing import Any

import numpy as np
import skimage.data
import sklearn.datasets
from absl import app
from matplotlib.figure import Figure
from PIL import Image, ImageOps


def photograph(path: str | None, default: str) -> np.ndarray:
    """RGB in [0, 1]: the file at `path`, or else one of scikit-image's."""
    if path is None:
        return getattr(skimage.data, default)().astype(np.float32) / 255
    try:
        image = ImageOps.exif_transpose(Image.open(pathlib.Path(path).expanduser()))
        return np.asarray(image.convert("RGB"), np.float32) / 255
    except OSError as error:
        raise app.UsageError(f"cannot read --image: {error}") from None


def digits(split: str) -> tuple[np.ndarray, np.ndarray]:
    """The 8x8 handwritten digits of Alpaydin and Kaynak (UCI). Every fifth is for "test"."""
    data = sklearn.datasets.load_digits()
    chosen = (np.arange(len(data.target)) % 5 == 0) == (split == "test")
    return data.images[chosen].astype(np.float32) / 16, data.target[chosen]


def panels(rows: int, columns: int, height: float = 2.6, width: float = 2.6) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False)
    for panel in axes.flat:
        panel.set(xticks=[], yticks=[])
    return figure, axes


def show(panel: Any, image: Any, title: str, **options: Any) -> None:
    image = np.asarray(image, np.float32)
    panel.imshow(image if options else image.clip(0, 1), interpolation="antialiased", **options)
    panel.set_title(title, fontsize=9)


def save(figure: Figure, folder: str, name: str) -> None:
    path = pathlib.Path(folder).expanduser() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
    print(f"Wrote {path}")

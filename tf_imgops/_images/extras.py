"""The packages that only some calls need."""

import importlib.util
import os
from typing import Any

from tf_imgops._runtime import arguments


def require(purpose: str, *packages: str) -> None:
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        names = " ".join("'dask[array]'" if name == "dask" else name for name in missing)
        extra = "dask" if packages == ("dask",) else "slides"
        raise ImportError(f"{purpose} needs the extra tf_imgops[{extra}]. Run: pip install {names}")


def opened_if_path(x: Any, level: Any) -> Any:
    level = arguments.integer("level", level, level)
    if not isinstance(x, str | os.PathLike):
        if level:
            raise ValueError(f"level={level} needs x to be the path of a pyramid, and not an array")
        return x
    require("reading an image by its path", "zarr", "tifffile")
    from tf_imgops._images.files import ImageFile

    return ImageFile(x, level)


def is_file(x: Any) -> bool:
    return type(x).__module__ == "tf_imgops._images.files"

"""Fast image operators, and tiled inference, for TensorFlow and Keras 3."""

from tf_imgops import _former_modules, layers
from tf_imgops._build.location import VERSION
from tf_imgops._deploy.export import export_portable
from tf_imgops._ops.crops.api import extract_crops
from tf_imgops._ops.glimpse.api import extract_glimpse
from tf_imgops._ops.pad.api import pad_to, pad_v3
from tf_imgops._ops.patches.api import fold, im2col, unfold
from tf_imgops._ops.resize.api import resize_nearest
from tf_imgops._ops.tiles.api import map_tiles
from tf_imgops._runtime.form import portable
from tf_imgops._runtime.library import library_path
from tf_imgops.layers import (
    Crops,
    Fold,
    Glimpse,
    Im2Col,
    MapTiles,
    PadTo,
    PadV3,
    ResizeNearest,
    Unfold,
)

__version__ = VERSION
_former_modules.register()

__all__ = [
    "Crops",
    "Fold",
    "Glimpse",
    "Im2Col",
    "MapTiles",
    "PadTo",
    "PadV3",
    "ResizeNearest",
    "Unfold",
    "export_portable",
    "extract_crops",
    "extract_glimpse",
    "fold",
    "im2col",
    "layers",
    "library_path",
    "map_tiles",
    "pad_to",
    "pad_v3",
    "portable",
    "resize_nearest",
    "unfold",
]

"""Fast image operators, and tiled inference, for TensorFlow and Keras 3."""

from tf_imgops import _command_line  # noqa: F401 (it must come before TensorFlow)

# isort: split
from tf_imgops import _former_modules, layers
from tf_imgops._build.location import VERSION
from tf_imgops._deploy.export import export_portable
from tf_imgops._ops.attention.api import neighborhood_attention
from tf_imgops._ops.crops.api import extract_crops
from tf_imgops._ops.glimpse.api import extract_glimpse
from tf_imgops._ops.local.api import local_correlation, local_filter
from tf_imgops._ops.pad.api import pad_to, pad_v3
from tf_imgops._ops.patches.api import fold, im2col, unfold
from tf_imgops._ops.resize.api import resize_nearest
from tf_imgops._ops.sample.api import grid_sample, sample, warp
from tf_imgops._runtime.library import library_path
from tf_imgops._runtime.override import portable
from tf_imgops._runtime.recording import FunctionCall
from tf_imgops._tiled import lazy_map_tiles, map_tiles, map_tiles_to_file, measure_tiling
from tf_imgops.layers import (
    Crops,
    Fold,
    Glimpse,
    GridSample,
    Im2Col,
    LocalCorrelation,
    LocalFilter,
    MapTiles,
    NeighborhoodAttention,
    PadTo,
    PadV3,
    ResizeNearest,
    Sample,
    Unfold,
    Warp,
)

__version__ = VERSION

__all__ = [
    "Crops",
    "Fold",
    "Glimpse",
    "GridSample",
    "Im2Col",
    "LocalCorrelation",
    "LocalFilter",
    "MapTiles",
    "NeighborhoodAttention",
    "PadTo",
    "PadV3",
    "ResizeNearest",
    "Sample",
    "Unfold",
    "Warp",
    "export_portable",
    "extract_crops",
    "extract_glimpse",
    "fold",
    "grid_sample",
    "im2col",
    "layers",
    "lazy_map_tiles",
    "library_path",
    "local_correlation",
    "local_filter",
    "map_tiles",
    "map_tiles_to_file",
    "measure_tiling",
    "neighborhood_attention",
    "pad_to",
    "pad_v3",
    "portable",
    "resize_nearest",
    "sample",
    "unfold",
    "warp",
]

# Pickles and configs name the module of a class or function, and only this one is sure to stay.
_stored = {name: globals()[name] for name in __all__ if name != "layers"}
_stored["FunctionCall"] = FunctionCall
for _thing in _stored.values():
    _thing.__module__ = __name__
_former_modules.register(_stored)

"""The operators as Keras 3 layers."""

from tf_imgops.layers._crops import Crops
from tf_imgops.layers._glimpse import Glimpse
from tf_imgops.layers._local import LocalCorrelation, LocalFilter
from tf_imgops.layers._pad import PadTo, PadV3
from tf_imgops.layers._patches import Fold, Im2Col, Unfold
from tf_imgops.layers._resize import ResizeNearest
from tf_imgops.layers._tiles import MapTiles

__all__ = [
    "Crops",
    "Fold",
    "Glimpse",
    "Im2Col",
    "LocalCorrelation",
    "LocalFilter",
    "MapTiles",
    "PadTo",
    "PadV3",
    "ResizeNearest",
    "Unfold",
]

"""The operators as Keras 3 layers."""

from tf_imgops.layers._attention import NeighborhoodAttention
from tf_imgops.layers._crops import Crops
from tf_imgops.layers._glimpse import Glimpse
from tf_imgops.layers._local import LocalCorrelation, LocalFilter
from tf_imgops.layers._pad import PadTo, PadV3
from tf_imgops.layers._patches import Fold, Im2Col, Unfold
from tf_imgops.layers._resize import ResizeNearest
from tf_imgops.layers._sample import GridSample, Sample, Warp
from tf_imgops.layers._tiles import MapTiles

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
]

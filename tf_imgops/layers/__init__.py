"""The operators as Keras 3 layers."""

from tf_imgops.layers._glimpse import Glimpse
from tf_imgops.layers._pad import PadV3
from tf_imgops.layers._patches import Fold, Im2Col
from tf_imgops.layers._resize import ResizeNearest

__all__ = ["Fold", "Glimpse", "Im2Col", "PadV3", "ResizeNearest"]

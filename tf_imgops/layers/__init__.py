"""The five operators as Keras 3 layers."""

from tf_imgops.layers._operators import Fold, Glimpse, Im2Col, PadV3, ResizeNearest

__all__ = ["Fold", "Glimpse", "Im2Col", "PadV3", "ResizeNearest"]

"""Glimpse, im2col, fold, pad and nearest resize for TensorFlow and Keras 3."""

from tf_imgops import layers
from tf_imgops._export import export_portable
from tf_imgops._fold import fold
from tf_imgops._glimpse import extract_glimpse
from tf_imgops._im2col import im2col
from tf_imgops._native import library_path, portable
from tf_imgops._pad import pad_v3
from tf_imgops._resize import resize_nearest
from tf_imgops.layers import Fold, Glimpse, Im2Col, PadV3, ResizeNearest

__version__ = "0.1.0"

__all__ = [
    "Fold",
    "Glimpse",
    "Im2Col",
    "PadV3",
    "ResizeNearest",
    "export_portable",
    "extract_glimpse",
    "fold",
    "im2col",
    "layers",
    "library_path",
    "pad_v3",
    "portable",
    "resize_nearest",
]

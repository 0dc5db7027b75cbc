"""Glimpse, im2col, fold, pad and nearest resize for TensorFlow and Keras 3."""

from tf_imgops import _former_modules, layers
from tf_imgops._build.location import VERSION
from tf_imgops._deploy.export import export_portable
from tf_imgops._ops.glimpse.api import extract_glimpse
from tf_imgops._ops.pad.api import pad_v3
from tf_imgops._ops.patches.api import fold, im2col
from tf_imgops._ops.resize.api import resize_nearest
from tf_imgops._runtime.form import portable
from tf_imgops._runtime.library import library_path
from tf_imgops.layers import Fold, Glimpse, Im2Col, PadV3, ResizeNearest

__version__ = VERSION
_former_modules.register()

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

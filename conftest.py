"""Settings for the tests and for the examples in docstrings."""

import os
from typing import Any

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# A library that failed to load must not let the portable form pass in its place.
os.environ.setdefault("TF_IMGOPS_REQUIRE_NATIVE", "1")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace: dict[str, Any]) -> None:
    import keras
    import tensorflow as tf

    import tf_imgops

    doctest_namespace.update(keras=keras, tf=tf, tf_imgops=tf_imgops)

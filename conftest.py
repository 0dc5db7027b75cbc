"""Settings for the tests and for the examples in docstrings."""

import gc
import os
from typing import Any

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# A library that failed to load must not let the portable form pass in its place.
os.environ.setdefault("TF_IMGOPS_REQUIRE_NATIVE", "1")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# Or tf2onnx copies the whole graph before each of its passes.
os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "false")
# Tracing makes millions of objects, and the collector would take a tenth of the time.
gc.set_threshold(100_000, 20, 20)


def pytest_configure() -> None:
    import tensorflow as tf

    # A GPU would otherwise multiply float32 with ten digits, in the models around our ops.
    tf.config.experimental.enable_tensor_float_32_execution(False)


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace: dict[str, Any]) -> None:
    import keras
    import tensorflow as tf

    import tf_imgops

    doctest_namespace.update(keras=keras, tf=tf, tf_imgops=tf_imgops)

import pytest
import tensorflow as tf


@pytest.fixture(params=["CPU", *["GPU"][: len(tf.config.list_physical_devices("GPU"))]])
def device(request):
    """Runs a test on the CPU, and again on a GPU if there is one."""
    with tf.device(f"{request.param}:0"):
        yield

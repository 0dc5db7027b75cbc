"""How the library is linked, registered and loaded."""

import json
import pathlib
import re
import shutil
import subprocess
import sys

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

import tf_imgops
from tests.deploy.test_stored_models import op_definitions
from tests.support.processes import run_python
from tf_imgops._runtime import library

USE = """
import warnings
warnings.simplefilter("always", RuntimeWarning)
import tf_imgops
for _ in range(2):
    print(tf_imgops.pad_v3([1, 2], [1, 0], 7).numpy())
assert "_imgops.so" not in open("/proc/self/maps").read()
"""


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(pathlib.Path(tf_imgops.__file__).parent, tmp_path / "tf_imgops")
    return tmp_path


def use(folder, require_native="0"):
    settings = {"PYTHONPATH": str(folder), "TF_IMGOPS_REQUIRE_NATIVE": require_native}
    settings["XDG_CACHE_HOME"] = str(folder)
    return run_python("-c", USE, cwd=folder, check=False, **settings)


def test_another_tensorflow_warns_once_and_never_loads_the_library(copy):
    info = library.build_info | {"tensorflow": "2.18.7"}
    (copy / "tf_imgops/_build_info.json").write_text(json.dumps(info))
    result = use(copy)
    assert (result.returncode, result.stdout) == (0, "[7 1 2]\n" * 2)
    assert result.stderr.count(f"built for TensorFlow 2.18.7, but this is {tf.__version__}") == 1
    assert "python -m tf_imgops build" in result.stderr
    assert "ImportError: tf_imgops was built for TensorFlow 2.18.7" in use(copy, "1").stderr


def test_a_damaged_library_falls_back_too(copy):
    (copy / "tf_imgops/_imgops.so").write_bytes(b"not a library")
    result = use(copy)
    assert result.stdout == "[7 1 2]\n" * 2
    assert "did not load" in result.stderr


def test_without_the_library_for_xla_the_rest_works(copy):
    (copy / "tf_imgops/_imgops_xla.so").write_bytes(b"not a library")
    script = """
import sys, tensorflow as tf, tf_imgops
from tf_imgops._deploy import report
columns = tf.function(lambda x: tf_imgops.im2col(x, 3), jit_compile=True)
assert tf.reduce_sum(columns(tf.ones([1, 1, 202, 202]))) == 9 * 200**2
sys.exit(report.report())
"""
    output = run_python("-c", script, cwd=copy, PYTHONPATH=str(copy)).stdout
    assert "Kernels inside XLA: did not load" in output
    assert "CPU:0: ok" in output


def test_the_self_check():
    output, errors = (result := run_python("-m", "tf_imgops")).stdout, result.stderr
    assert "WARNING:tensorflow" not in errors
    assert f"Built against: TensorFlow {tf.__version__}" in output
    assert "CPU:0: ok" in output
    assert "CPU:0 under XLA: ok" in output


def symbols(kind):
    command = ["nm", "-D", kind, tf_imgops.library_path()]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_no_cuda_symbol_is_shared_with_tensorflow():
    assert not re.findall(
        r" _*cu(?:da)?[A-Z]\w+", symbols("--undefined-only") + symbols("--defined-only")
    )


def test_none_of_our_cxx_symbols_is_exported():
    assert not re.findall(r" _ZNK?6imgops\w+", symbols("--defined-only"))


@pytest.mark.skipif(not library.build_info["cuda"], reason="built without CUDA")
def test_every_op_has_a_gpu_kernel_for_every_dtype():
    host_inputs = {"paddings", "size", "scale", "output_size", "image_size", "margin"}
    for name, definition in op_definitions().items():
        inputs = {argument.name for argument in definition.input_arg}
        registered = {}
        for kernel in kernels.get_registered_kernels_for_op(name).kernel:
            if kernel.device_type == "GPU":
                types = kernel.constraint[0].allowed_values.list.type
                registered |= dict.fromkeys(types, frozenset(kernel.host_memory_arg))
        (allowed,) = [a.allowed_values.list.type for a in definition.attr if a.name == "T"]
        for dtype in allowed:
            everything = inputs | {definition.output_arg[0].name}
            on_host = everything if dtype == tf.int32.as_datatype_enum else inputs & host_inputs
            assert registered[dtype] == on_host, (name, dtype)


def test_a_function_in_a_model_of_another_backend_gives_the_layers_message():
    pytest.importorskip("torch")
    script = """
import keras, numpy as np, pytest, tf_imgops
class Padded(keras.layers.Layer):
    def call(self, x):
        return tf_imgops.pad_to(x, 4)
x = keras.ops.ones((1, 3, 3, 1))
assert tf_imgops.pad_to(x, 4).shape == (1, 4, 4, 1)
for call in (Padded(), lambda x: tf_imgops.map_tiles(abs, x.requires_grad_(), 2)):
    with pytest.raises(RuntimeError, match="needs Keras's TensorFlow backend"):
        call(x)
"""
    run_python("-c", script, python=sys.executable, KERAS_BACKEND="torch")

"""Runs a stored model on Bazel's library, and in Bazel's program that has the ops linked in."""

import json
import subprocess

import numpy as np
import tensorflow as tf

from tests.support import cases


def main():
    folder = cases.DATA / "stored" / "0.1.0"
    stored = json.loads((folder / "expected.json").read_text())
    x = np.float32(stored["x"])

    tf.load_op_library("bazel-bin/_imgops.so")
    loaded = tf.saved_model.load(str(folder / "saved_model"))
    np.testing.assert_allclose(loaded.serve(x), stored["y"], atol=1e-5)

    command = ["bazel-bin/serve", "-", folder / "saved_model", *map(str, x.shape)]
    output = subprocess.check_output(command, input=" ".join(map(str, x.ravel())), text=True)
    np.testing.assert_allclose(np.float32(output.split()), np.ravel(stored["y"]), atol=1e-5)
    print("Bazel's library and its linked-in ops both serve the stored model")


if __name__ == "__main__":
    main()

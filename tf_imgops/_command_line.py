"""What `python -m tf_imgops` needs done first, since Python imports the package before it runs."""

import importlib
import os
import sys

_IS_COMMAND = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] == "tf_imgops"
# That command must work whatever is amiss with the library, so it is not loaded.
REBUILDS = _IS_COMMAND and sys.argv[1:2] == ["build"]

# TensorFlow writes some notes as it loads, whatever this setting says, which would bury ours.
if _IS_COMMAND and "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
    os.environ["TF_CPP_MIN_LOG_LEVEL"], _errors = "3", os.dup(2)
    with open(os.devnull, "w") as _nowhere:
        os.dup2(_nowhere.fileno(), 2)
    try:
        importlib.import_module("tensorflow").config.list_physical_devices()
    finally:
        os.dup2(_errors, 2)

"""Runs Python in a process of its own.

Importing TensorFlow takes seconds, so these processes are forked from one that has done just that.
They run without oneDNN, whose switch is read by that import.
"""

import multiprocessing
import os
import pathlib
import runpy
import subprocess
import sys
import tempfile
import textwrap
from multiprocessing import forkserver
from unittest import mock

ROOT = pathlib.Path(__file__).parents[2]
# For Dask's LocalCluster. Without a dashboard, the scheduler's health routes still listen there.
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None}
LOOPBACK |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}


def _act_as_python(arguments, cwd, environment, folder):
    for number, name in [(1, "out"), (2, "err")]:
        os.dup2(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = [environment["PYTHONPATH"]]
    if arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        path = pathlib.Path(folder, "script.py")
        path.write_text(arguments[1])
        exec(compile(arguments[1], path, "exec"), {"__name__": "__main__"})
    elif arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[:0] = arguments, [os.path.dirname(arguments[0])]
        runpy.run_path(arguments[0], run_name="__main__")


def _forked(arguments, cwd, environment):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow", "keras"])
    with mock.patch.dict(os.environ, TF_ENABLE_ONEDNN_OPTS="0"):
        forkserver.ensure_running()
    with tempfile.TemporaryDirectory() as folder:
        process = context.Process(target=_act_as_python, args=(arguments, cwd, environment, folder))
        process.start()
        process.join()
        texts = [pathlib.Path(folder, name).read_text() for name in ("out", "err")]
    return subprocess.CompletedProcess(arguments, process.exitcode, *texts)


def run_python(*arguments, cwd=ROOT, check=True, python=None, **environment):
    """With `python`, that interpreter is started afresh."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    words = list(map(str, arguments))
    if python:
        command = [python, *words]
        result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    else:
        result = _forked(words, cwd, environment | {"TF_ENABLE_ONEDNN_OPTS": "0"})
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def run_script(source, **environment):
    return run_python("-c", textwrap.dedent(source), **environment).stdout

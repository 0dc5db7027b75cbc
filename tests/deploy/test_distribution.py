"""Training on several devices gives the gradients of training on one."""

import concurrent.futures
import json
import socket

import numpy as np

from tests.deploy import distributed_step
from tests.support.processes import run_python


def assert_matches_one_device(output):
    for found, expected in zip(json.loads(output), distributed_step.on_one_device(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_mirrored_strategy():
    assert_matches_one_device(run_python("-m", "tests.deploy.distributed_step").stdout)


def test_two_workers_on_loopback():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}

    def work(index):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        return run_python(
            "-m", "tests.deploy.distributed_step", TF_CONFIG=config, no_grpc_proxy="127.0.0.1"
        ).stdout

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for output in pool.map(work, range(2)):
            assert_matches_one_device(output)

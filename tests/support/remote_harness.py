"""Calls the kernels in another process, through cc/testing/remote_harness.cc."""

import subprocess

import numpy as np

from tests.support import harness, kernel_checks, op_calls

ROOM = 256 << 20


class RemoteLibrary(kernel_checks.HostMemory):
    """Serves a Backend both as its library and as its memory, which is a file that both map."""

    def __init__(self, command, path):
        self._memory, self._used = np.memmap(path, np.uint8, "w+", shape=ROOM), 64
        self.process = subprocess.Popen(
            [*command, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        self.instruction_sets = self.process.stdout.readline().split()

    def upload(self, data):
        start, self._used = self._used, self._used + len(data) + -len(data) % 64
        copy = np.asarray(self._memory[start : start + len(data)])
        copy[:] = data
        return copy, start

    def bind(self, backend, geometry, direction, dtype, addresses, threads=1, allocate=None):
        text, words = harness.encode_op(*harness.op_of(geometry, direction, dtype, addresses))
        output = addresses[op_calls.WRITTEN[direction]]

        def run():
            print(f"{text}\n{backend}", threads, output, *words, file=self.process.stdin)
            self._used = 64
            if (answer := self.process.stdout.readline()) != "\n":
                raise RuntimeError(answer or "the harness has died")

        return run

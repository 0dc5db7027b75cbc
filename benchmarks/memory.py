"""Measures the memory that a call takes."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar
from unittest import mock

T = TypeVar("T")


def kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


@contextlib.contextmanager
def returning_pages() -> Iterator[None]:
    """Processes that start here give large blocks back, so that no temporary can hide in one."""
    settings = {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_IMGOPS_KEEP_MB": "0"}
    settings |= {"MALLOC_MMAP_MAX_": "65536", "MALLOC_MMAP_THRESHOLD_": "65536"}
    with mock.patch.dict(os.environ, settings):
        yield


def peak_megabytes(run: Callable[[], T]) -> tuple[T, float]:
    """The result, and the most that the call added to the process's resident memory."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kilobytes("VmRSS")
    result = run()
    return result, (kilobytes("VmHWM") - before) / 1024

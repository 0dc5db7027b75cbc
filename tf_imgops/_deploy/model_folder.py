"""Replaces the SavedModel in a folder, and nothing else there.

The new model is written beside the old, and its files are then renamed into place. No reader takes
a folder without a graph for a model, so the old graph leaves first and the new one arrives last.
"""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from google.protobuf.message import DecodeError

from tf_imgops._runtime import internals

_STAGING = ".tf_imgops-staging"
_GRAPHS = ("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb")
_PARTS = (
    "fingerprint.pb",
    "keras_metadata.pb",
    "debug/saved_model_debug_info.pb",
    "variables/variables.index",
    "variables/variables.data-?????-of-?????",
)


def replace(target: Path, write: Callable[[Path], None]) -> None:
    """`write` makes the new model in a folder that it is given."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with _locked(target if target.is_dir() else target.parent):
        # An existing folder may be a disk of its own, or lie in one that is read-only.
        is_new = not target.exists()
        staging = target.with_name(f"{_STAGING}.{target.name}") if is_new else target / _STAGING
        _clear(staging, target)
        if not is_new and not (target.is_dir() and (_has_graph(target) or not os.listdir(target))):
            raise FileExistsError(f"{target} exists and is not a SavedModel, so it is not replaced")
        try:
            write(staging / "new")
            os.replace(staging / "new", target) if is_new else _swap(staging, target)
            _clear(staging, target)
        except BaseException:
            _clear(staging, target)
            raise


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """So that no export takes another's files for leftovers."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # some network disks lock no folders
            stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def _has_graph(folder: Path) -> bool:
    return any((folder / name).exists() for name in _GRAPHS)


def _own_files(folder: Path) -> list[str]:
    """The graph is the first."""
    files = [path for pattern in _GRAPHS + _PARTS for path in folder.glob(pattern)]
    try:
        graphs = internals.parse_saved_model((folder / _GRAPHS[0]).read_bytes()).meta_graphs
    except (FileNotFoundError, DecodeError):
        graphs = []  # its assets cannot be told from other files, so they stay
    names = {Path(asset.filename).name for graph in graphs for asset in graph.asset_file_def}
    files += [path for name in names if (path := folder / "assets" / name).is_file()]
    return [str(path.relative_to(folder)) for path in files]


def _swap(staging: Path, target: Path) -> None:
    old, made = _own_files(target), staging / "new"
    new = [str(path.relative_to(made)) for path in made.rglob("*") if path.is_file()]
    for name in set(new) - set(old):
        if (target / name).exists():
            raise FileExistsError(
                f"{target / name} is not part of the model that is to be replaced"
            )
    moves = [(name, f"{_STAGING}/old/{name}") for name in old]
    moves += [(f"{_STAGING}/new/{name}", name) for name in sorted(new, key=_GRAPHS.__contains__)]
    (staging / "moves.partial").write_text(json.dumps(moves))
    os.replace(staging / "moves.partial", staging / "moves")
    for source, destination in moves:
        _move(target / source, target / destination)


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    os.replace(source, destination)


def _clear(staging: Path, target: Path) -> None:
    """Takes back a swap that an error or a kill cut short. It goes by the disk alone."""
    if (staging / "moves").exists() and not _has_graph(target):
        for names in reversed(json.loads((staging / "moves").read_text())):
            source, destination = (target / name for name in names)
            if os.path.lexists(destination) and not os.path.lexists(source):
                _move(destination, source)
            with contextlib.suppress(OSError):  # it holds other files
                destination.parent.rmdir()
    shutil.rmtree(staging, ignore_errors=True)

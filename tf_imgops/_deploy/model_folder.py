"""Replaces the SavedModel in a folder, and nothing else there, with a whole model at every moment.

A model is several files, and only one rename is atomic. So each file first becomes a link through
`current`, which points at the old model's files. One rename turns that to the new model, and then
`_settle` puts real files in place of the links. After a kill, the next export runs `_settle`.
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

_STAGING = ".tf_imgops-export"
# Without one of these, no reader takes a folder for a model.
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
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target.parent):
            if not target.exists():
                return _create(target, write)
    if not target.is_dir():
        raise FileExistsError(f"{target} exists and is not a SavedModel, so it is not replaced")
    with _locked(target):
        _recover(target)
        if any(target.iterdir()) and not _has_graph(target):
            raise FileExistsError(f"{target} exists and is not a SavedModel, so it is not replaced")
        # Inside the target, since its parent may be read-only or on another disk.
        try:
            (target / _STAGING).mkdir()
            write(target / _STAGING / "new")
            _switch(target)
            _settle(target)
        except BaseException:
            _despite_interrupts(lambda: _settle(target))
            raise
    return None


def _beside(target: Path) -> Path:
    return target.with_name(f"{_STAGING}.{target.name}")


def _create(target: Path, write: Callable[[Path], None]) -> None:
    try:
        shutil.rmtree(_beside(target), ignore_errors=True)
        write(_beside(target))
        os.replace(_beside(target), target)
    finally:
        _despite_interrupts(lambda: shutil.rmtree(_beside(target), ignore_errors=True))


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """So that no export takes another's files for leftovers."""
    with contextlib.ExitStack() as stack:
        handle = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, handle)
        with contextlib.suppress(OSError):  # some network disks lock no folders
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def _has_graph(folder: Path) -> bool:
    return any((folder / name).exists() for name in _GRAPHS)


def _files(folder: Path) -> list[str]:
    return [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]


def _own_files(folder: Path) -> list[str]:
    files = [path for pattern in _GRAPHS + _PARTS for path in folder.glob(pattern)]
    try:
        graphs = internals.parse_saved_model((folder / _GRAPHS[0]).read_bytes()).meta_graphs
    except (FileNotFoundError, DecodeError):
        graphs = []  # its assets cannot be told from other files, so they stay
    names = {Path(asset.filename).name for graph in graphs for asset in graph.asset_file_def}
    files += [path for name in names if (path := folder / "assets" / name).is_file()]
    return [str(path.relative_to(folder)) for path in files]


def _switch(target: Path) -> None:
    staging = target / _STAGING
    old, new = _own_files(target), _files(staging / "new")
    for name in set(new) - set(old):
        if os.path.lexists(target / name):
            raise FileExistsError(
                f"{target / name} is not part of the model that is to be replaced"
            )
    folders = {os.path.dirname(name) for name in new if not (target / name).parent.exists()}
    plan = {"old": old, "new": new, "folders": sorted(folders, reverse=True)}
    (staging / "plan.partial").write_text(json.dumps(plan))
    os.replace(staging / "plan.partial", staging / "plan")
    try:
        for name in old:
            (staging / "old" / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(target / name, staging / "old" / name)
        (staging / "current").symlink_to("old")
    except OSError:  # a disk without links has no model while `_settle` moves the files
        (staging / "chosen").touch()
        return
    for name in sorted({*old, *new}):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        way = os.path.relpath(staging / "current" / name, (target / name).parent.resolve())
        _link(target / name, way, staging)
    _link(staging / "current", "new", staging)


def _link(path: Path, way: str, staging: Path) -> None:
    (staging / "link").symlink_to(way)
    os.replace(staging / "link", path)


def _settle(target: Path) -> None:
    """Ends with the real files of whichever model is current. It goes by the disk alone."""
    staging = target / _STAGING
    if (staging / "plan").exists():
        plan, linked = (
            json.loads((staging / "plan").read_text()),
            (staging / "current").is_symlink(),
        )
        if linked or (staging / "chosen").exists():
            side = os.readlink(staging / "current") if linked else "new"
            if not linked and _has_graph(staging / side):
                for name in _GRAPHS:
                    (target / name).unlink(missing_ok=True)
            for name in {*plan["old"], *plan["new"]} - set(plan[side]):
                (target / name).unlink(missing_ok=True)
            _move_in(staging / side, target)
        for name in plan["folders"]:
            with contextlib.suppress(OSError):  # it is in use, or was never made
                (target / name).rmdir()
        (staging / "plan").unlink()
    shutil.rmtree(staging, ignore_errors=True)


def _move_in(source: Path, target: Path) -> None:
    """The graph arrives last."""
    for name in sorted(_files(source), key=_GRAPHS.__contains__):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(source / name, target / name)


def _recover(target: Path) -> None:
    _settle(target)
    shutil.rmtree(_beside(target), ignore_errors=True)
    # A killed export of 0.2.0 had moved the old graph out, and left the rest of the new model here.
    for leftover in list(target.glob(f"{_STAGING}-*")):
        if not _has_graph(target) and _has_graph(leftover / "new"):
            _move_in(leftover / "new", target)
        shutil.rmtree(leftover)


def _despite_interrupts(action: Callable[[], None]) -> None:
    while True:
        try:
            return action()
        except KeyboardInterrupt:
            continue

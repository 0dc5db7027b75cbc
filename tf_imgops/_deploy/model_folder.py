"""Replaces the SavedModel in a folder, and nothing else there."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from google.protobuf.message import DecodeError

from tf_imgops._runtime import internals

_STAGING = ".tf_imgops-export-"
# Without one of these, no reader takes a folder for a model.
_GRAPHS = ("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb")
_PARTS = (
    "fingerprint.pb",
    "keras_metadata.pb",
    "debug/saved_model_debug_info.pb",
    "variables/variables.index",
    "variables/variables.data-?????-of-?????",
)
Moves = list[tuple[Path, Path]]


def replace(target: Path, write: Callable[[Path], None]) -> None:
    """`write` makes the new model in a folder that it is given."""
    if target.exists() and not (target.is_dir() and _is_replaceable(target)):
        raise FileExistsError(f"{target} exists and is not a SavedModel, so it is not replaced")
    # Inside the target, since its parent may be read-only or on another disk.
    staging = (target if target.exists() else target.parent) / f"{_STAGING}{uuid.uuid4().hex}"
    new, old = staging / "new", staging / "old"
    moves: Moves = []
    folders: set[Path] = set()  # that the new model needs, and that were not there
    try:
        staging.mkdir(parents=True)
        write(new)
        moves = _moves(target, new, old) if target.exists() else [(new, target)]
        folders = {path.parent for _, path in moves if not path.parent.exists()}
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            os.replace(source, destination)
        moves = []
        shutil.rmtree(staging, ignore_errors=True)
    except BaseException:
        _despite_interrupts(lambda: _undo(moves, folders, old))
        _despite_interrupts(lambda: shutil.rmtree(staging, ignore_errors=True))
        raise


def _is_replaceable(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir() if not path.name.startswith(_STAGING)}
    return not names or not names.isdisjoint(_GRAPHS)


def _own_files(folder: Path) -> list[Path]:
    """The graph comes first."""
    files = [path for pattern in _GRAPHS + _PARTS for path in folder.glob(pattern)]
    try:
        graphs = internals.parse_saved_model((folder / _GRAPHS[0]).read_bytes()).meta_graphs
    except (FileNotFoundError, DecodeError):
        graphs = []  # its assets cannot be told from other files, so they stay
    names = {Path(asset.filename).name for graph in graphs for asset in graph.asset_file_def}
    return files + [path for name in names if (path := folder / "assets" / name).is_file()]


def _moves(target: Path, new: Path, old: Path) -> Moves:
    """The graph leaves first and arrives last, so that no reader meets parts of two models."""
    leaving = _own_files(target)
    moves = [(path, old / path.relative_to(target)) for path in leaving]
    arriving = [path for path in new.rglob("*") if path.is_file()]
    for path in sorted(arriving, key=lambda path: path.name in _GRAPHS):
        destination = target / path.relative_to(new)
        if os.path.lexists(destination) and destination not in leaving:
            raise FileExistsError(f"{destination} is not part of the model that is to be replaced")
        moves.append((path, destination))
    return moves


def _undo(moves: Moves, folders: set[Path], old: Path) -> None:
    """Goes by what is on the disk, since an interrupt may come just before a move or just after."""
    try:
        for source, destination in reversed(moves):
            if os.path.lexists(destination) and not os.path.lexists(source):
                os.replace(destination, source)
    except OSError as error:
        raise OSError(f"the export failed, and files of the earlier model are in {old}") from error
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):  # it is in use, or was never made
            folder.rmdir()


def _despite_interrupts(action: Callable[[], None]) -> None:
    while True:
        try:
            return action()
        except KeyboardInterrupt:
            continue

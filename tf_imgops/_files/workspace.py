"""The folder beside the target in which a result grows. The target appears only when whole."""

import contextlib
import fcntl
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

Identity = dict[str, str | None]
_LOCK = "tf_imgops.lock"


def require_replaceable(
    target: Path, is_image: Callable[[Path], bool], sources: Iterable[Path], overwrite: bool
) -> None:
    for source in sources:
        if source.is_relative_to(target) or (target.exists() and source.samefile(target)):
            raise ValueError(
                f"{target} is or holds {source}, which this call reads. Write to another path."
            )
        if source.is_relative_to(folder_for(target)):
            raise ValueError(
                f"{source} lies where the unfinished result is kept. Write to another path."
            )
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists. To replace it, pass overwrite=True.")
    if target.exists() and not is_image(target):
        raise FileExistsError(
            f"{target} exists, and is no image of that format, so it is not replaced."
        )


def folder_for(target: Path) -> Path:
    return target.with_name(f"{target.name}.partial")


@contextlib.contextmanager
def locked(target: Path) -> Iterator["Workspace"]:
    folder = folder_for(target)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / _LOCK).exists() and any(folder.iterdir()):
        raise FileExistsError(
            f"{folder} is needed for the unfinished result, but holds other files"
        )
    with (folder / _LOCK).open("a") as lock:
        try:
            # Unlike flock's, this lock is not handed down to a worker that may outlive the call.
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise FileExistsError(f"another run is writing {target}") from None
        yield Workspace(target)


class Workspace:
    """Each run has a folder of its own in it, so a stray worker of an old one harms nothing."""

    def __init__(self, target: Path) -> None:
        self._target, self._folder = target, folder_for(target)
        self._record = self._folder / "run.json"

    def resumed(self, identity: Identity, resume: bool | None) -> Path | None:
        """The folder of the run to go on with, if there is one."""
        if resume is False or not self._record.exists():
            return None
        record = json.loads(self._record.read_text())
        if not (self._folder / record["folder"] / "image").exists():  # it was delivered
            return None
        former, restart = (
            record["identity"],
            f"To start again, pass resume=False, or delete {self._folder}.",
        )
        if differing := [name for name, value in identity.items() if former.get(name) != value]:
            raise ValueError(
                f"an unfinished run for {self._target} differs in {' and '.join(differing)}. "
                f"{restart}"
            )
        if (unknown := [name for name, value in identity.items() if value is None]) and not resume:
            raise ValueError(
                f"there is an unfinished run for {self._target}, but {' and '.join(unknown)} "
                f"cannot be compared with its own. If nothing changed, pass resume=True. {restart}"
            )
        return self._folder / record["folder"]

    def started(self, identity: Identity, prepare: Callable[[Path], None]) -> Path:
        self._clear()
        (run := self._folder / uuid.uuid4().hex).mkdir()
        prepare(run)
        (run / "run.json").write_text(json.dumps({"folder": run.name, "identity": identity}))
        os.replace(run / "run.json", self._record)
        return run

    def deliver(self, result: Path) -> None:
        if self._target.is_dir():
            os.replace(self._target, self._folder / uuid.uuid4().hex)
        os.replace(result, self._target)
        self._clear()
        (self._folder / _LOCK).unlink()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _clear(self) -> None:
        self._record.unlink(missing_ok=True)
        for run in self._folder.iterdir():
            if run.is_dir():
                shutil.rmtree(run, ignore_errors=True)

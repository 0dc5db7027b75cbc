"""export_portable replaces a model's own files, all of them or none, and nothing else."""

import itertools
import os
import shutil
import sys

import pytest
import tensorflow as tf

import tf_imgops
from tf_imgops._deploy import model_folder

MINE = ["notes.txt", "ckpt/1.index", "variables/mine.npy", "assets/mine.txt", "assets.extra/warmup"]


def module(value, folder):
    (folder / f"{value}.txt").write_text("words")
    model = tf.Module()
    model.value, model.asset = (
        tf.Variable(value),
        tf.saved_model.Asset(str(folder / f"{value}.txt")),
    )
    model.serve = tf.function(
        lambda: tf_imgops.pad_v3([model.value], [value, 0]), input_signature=[]
    )
    return model


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def target(tmp_path):
    tf_imgops.export_portable(module(1, tmp_path), tmp_path / "model")
    for name in MINE:
        (tmp_path / "model" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "model" / name).write_text(name)
    return tmp_path / "model"


def test_the_folder_and_other_files_stay(target, tmp_path, monkeypatch):
    target.chmod(0o700)
    before = target.stat()
    monkeypatch.chdir(target)
    tf_imgops.export_portable(module(2, tmp_path), ".")
    assert (target.stat().st_ino, target.stat().st_mode) == (before.st_ino, before.st_mode)
    assert all(contents(target)[name] == name.encode() for name in MINE)
    assert sorted(os.listdir("assets")) == ["2.txt", "mine.txt"]
    assert tf.saved_model.load(".").serve().numpy().tolist() == [0, 0, 2]


def test_a_new_asset_does_not_overwrite_a_file(target, tmp_path):
    (target / "assets/2.txt").write_text("mine")
    before = contents(target)
    with pytest.raises(FileExistsError, match=r"2\.txt"):
        tf_imgops.export_portable(module(2, tmp_path), target)
    assert contents(target) == before


def at_every_line(action):
    """Calls `action` before each line of model_folder.py."""

    def trace(frame, event, _):
        if frame.f_code.co_filename != model_folder.__file__:
            return None
        if event == "line":
            action()
        return trace

    return trace


@pytest.fixture
def change(target, tmp_path):
    """The folder's contents before and after, and a function that exports the new model."""
    tf_imgops.export_portable(module(2, tmp_path), tmp_path / "new")
    old = contents(target)
    new = {name: old[name] for name in MINE} | contents(tmp_path / "new")

    def export(folder, action=None):
        sys.settrace(action and at_every_line(action))
        try:
            model_folder.replace(folder, lambda made: shutil.copytree(tmp_path / "new", made))
        finally:
            sys.settrace(None)

    return old, new, export


def test_an_interrupt_at_every_line_leaves_one_whole_model(target, tmp_path, change):
    (old, new, export), outcomes = change, []
    for step in itertools.count():
        trial, lines = shutil.copytree(target, tmp_path / str(step)), itertools.count(-step)

        def interrupt(lines=lines):
            if next(lines) == 0:
                raise KeyboardInterrupt

        try:
            export(trial, interrupt)
            break
        except KeyboardInterrupt:
            outcomes.append([old, new].index(contents(trial)))
    assert contents(trial) == new
    assert outcomes.count(0) > 50
    assert outcomes.count(1) > 0


def test_the_next_export_recovers_from_a_kill_at_every_line(target, tmp_path, change):
    """What a kill leaves is what the disk holds at that moment."""
    (old, new, export), copies = change, []
    export(target, lambda: copies.append(shutil.copytree(target, tmp_path / f"{len(copies)}")))
    assert len(copies) > 50
    for copy in copies:
        visible = {name: data for name, data in contents(copy).items() if name[0] != "."}
        assert visible in (old, new) or "saved_model.pb" not in visible
        with pytest.raises(ZeroDivisionError):
            model_folder.replace(copy, lambda _: 1 / 0)
        assert contents(copy) in (old, new)
        export(copy)
        assert contents(copy) == new


@pytest.mark.parametrize("exists", [False, True])
def test_a_disk_without_links(tmp_path, monkeypatch, exists):
    for name in ("link", "symlink"):
        monkeypatch.setattr(os, name, None)
    if exists:
        (tmp_path / "model").mkdir()
    for value in (1, 2):
        tf_imgops.export_portable(module(value, tmp_path), tmp_path / "model")
        loaded = tf.saved_model.load(str(tmp_path / "model"))
        assert loaded.serve().numpy()[-1] == value


@pytest.mark.parametrize("errors", [[OSError], [KeyboardInterrupt] * 3, [OSError] * 99])
def test_a_failing_move_loses_nothing(target, tmp_path, monkeypatch, errors):
    calls, replace, before = itertools.count(-4), os.replace, contents(target)

    def failing(source, destination):
        if 0 <= (call := next(calls)) < len(errors):
            raise errors[call]
        replace(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        with pytest.raises(errors[0]):
            tf_imgops.export_portable(module(2, tmp_path), target)
    if len(errors) > 1:  # they stopped the way back too, which the next export takes first
        with pytest.raises(ZeroDivisionError):
            model_folder.replace(target, lambda _: 1 / 0)
    assert contents(target) == before


def test_an_empty_folder_is_empty_again_after_a_failure(tmp_path, monkeypatch):
    replace = os.replace

    def failing(source, destination):
        if destination.name == "saved_model.pb":
            raise OSError("disk full")
        replace(source, destination)

    (tmp_path / "model").mkdir()
    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(OSError, match="disk full"):
        tf_imgops.export_portable(module(1, tmp_path), tmp_path / "model")
    assert os.listdir(tmp_path / "model") == []

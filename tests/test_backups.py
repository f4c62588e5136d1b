"""Replacing a file: no input or backup is overwritten, and a failure loses nothing."""

import errno
import shutil
from pathlib import Path

import pytest

from tracker.errors import FileError
from tracker.storage.backups import keep_backup, replace_with_backup, restore_on_failure
from tracker.storage.output_checks import FRAME_SUFFIXES, check_outputs
from tracker.video.images import IMAGE_SUFFIXES


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    return path


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_a_backup_on_a_full_disk_leaves_only_the_old_file(path, monkeypatch):
    def copy_partially(source, destination):
        Path(destination).write_text("o")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copy", copy_partially)
    with pytest.raises(FileError, match="No space"):
        keep_backup(path)
    assert read_directory(path.parent) == {"a.txt": "old"}


@pytest.mark.parametrize(
    ("protect", "is_written", "expected"),
    [
        (replace_with_backup, False, {"a.txt": "old"}),
        (replace_with_backup, True, {"a.txt": "newer", "a.txt.old": "old"}),
        (restore_on_failure, True, {"a.txt": "old"}),
        (
            lambda path: restore_on_failure(path, has_new_data=lambda: True),
            True,
            {"a.txt": "newer", "a.txt.old": "old"},
        ),
    ],
)
def test_a_failure_keeps_the_old_content(path, protect, is_written, expected):
    def write_and_fail():
        with protect(path):
            if is_written:
                path.write_text("newer")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_fail()
    assert read_directory(path.parent) == expected


def test_the_images_of_an_input_directory_are_inputs(tmp_path):
    assert FRAME_SUFFIXES == IMAGE_SUFFIXES
    (directory := tmp_path / "images").mkdir()
    for name in ("001.PNG", "track.csv"):
        (directory / name).write_text("content")
    (tmp_path / "link.csv").hardlink_to(directory / "001.PNG")
    for name in ("images/001.PNG", "link.csv", "images/../images/002.jpg"):
        with pytest.raises(FileError, match="input"):
            check_outputs([tmp_path / name], [directory], overwrite=True)
    check_outputs([directory / "track.csv", tmp_path / "001.png"], [directory], overwrite=True)

"""Validation of output paths before any file is written."""

import errno
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tracker.errors import FileError
from tracker.storage.output_checks import check_outputs


def test_unwritable_directory_is_probed_once(tmp_path, monkeypatch):
    """On Windows, tempfile treats this error as a name collision, and retries."""
    calls = []

    def raise_permission_error(*arguments):
        calls.append(arguments)
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "open", raise_permission_error)
    monkeypatch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(tempfile, "TMP_MAX", 5)
    with pytest.raises(FileError, match="Permission denied"):
        check_outputs([tmp_path / "a.csv"], [], overwrite=False)
    assert len(calls) == 1


def test_outputs_never_overwrite_inputs_or_existing_results(tmp_path):
    clip, link, old, new = (tmp_path / name for name in ("clip", "link", "old", "new"))
    clip.write_text("input")
    old.write_text("result")
    link.hardlink_to(clip)
    arguments_by_error = {
        "an input": ([link], True),
        "overwrite=True": ([old], False),
        "same file": ([new, tmp_path / "." / "new"], True),
        "is a directory": ([tmp_path], True),
        "no directory": ([new / "a.csv"], True),
    }
    for message, (outputs, overwrite) in arguments_by_error.items():
        with pytest.raises(FileError, match=message):
            check_outputs(outputs, [clip], overwrite)
    check_outputs([old, new, Path(os.devnull)], [clip], overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "clip": "input",
        "link": "input",
        "old": "result",
    }

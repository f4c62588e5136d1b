"""Behaviour that the output commands add to the Python API."""

import signal
from pathlib import Path

import pytest

from tests.outputs.projects import invoke_cli
from tracker import TrackerError
from tracker.cli.outputs import show_progress
from tracker.storage.files import replace_atomically


def test_scale_outside_the_frame_logs_a_warning(project_path):
    assert "Warning" not in invoke_cli("measure", project_path, "--scale=0,10,100,10,1")
    assert "endpoint 100,4000 is outside" in invoke_cli(
        "measure", project_path, "--scale=0,10,100,4000,1"
    )


def test_export_to_standard_output_is_rejected(project_path):
    with pytest.raises(TrackerError, match="standard output"):
        invoke_cli("export", project_path, "--format=csv", "--out=-")
    assert not Path("-").exists()


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_signal_removes_partial_file(tmp_path, name):
    signal_number = getattr(signal, name)
    previous_handler = signal.signal(
        signal_number, lambda *_: None
    )  # The tests may run under nohup.
    try:
        with (
            pytest.raises(KeyboardInterrupt),
            show_progress(""),
            replace_atomically(tmp_path / "a"),
        ):
            signal.raise_signal(signal_number)
    finally:
        signal.signal(signal_number, previous_handler)
    assert not list(tmp_path.iterdir())

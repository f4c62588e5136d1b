import sys

import pytest

from tests.video.clips import write_clip
from tracker.cli.main import main
from tracker.tracking.tracker import warm_up


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """100 numbered frames at 25 fps, with two moving squares. Also compiles the kernels."""
    warm_up()
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", 100)


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def l2ecm(monkeypatch):
    """Runs the command in this process, which is faster, and returns its error message, if any."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["l2ecm", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code

    return run_command

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.video.clips import write_clip
from tracker import Box, Result, State, TrackerError
from tracker.config import Config, HybridSettings
from tracker.project import find_video, load_project, locked, new_project, save_project
from tracker.project.calibration import Calibration, Scale
from tracker.video.frames import Span


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = new_project(write_clip("clip.mp4", 20), span=Span(2, 18))
    project.set_keyframes([(3, 5, (1.23456, 2, 30, 40)), (3, 12, None), (0, 9, (5, 5, 9, 9))])
    project.rename(3, '=bal "é"\n')
    project.targets[3].track[6] = Result(Box(2, 3, 30, 40.5), 0.25, State.UNCERTAIN)
    project.targets[3].pending.remove((6, 12))
    project.calibration = Calibration(scale=Scale((0, 0), (3, 4), 1.5), unit="m")
    save_project(project, "clip.l2ecm")
    return project


def test_a_project_survives_a_round_trip(project):
    loaded = load_project("clip.l2ecm")
    for name in ("video", "span", "settings", "targets", "calibration"):
        assert getattr(loaded, name) == getattr(project, name)
    assert loaded.times_s == pytest.approx(np.arange(20) / 25)
    assert loaded.targets[3].pending == {(2, 5)}
    assert np.flatnonzero(loaded.targets[3].is_absent).tolist() == list(range(12, 20))


def test_keyframes_from_a_float_table_can_be_loaded_again(project):
    table = np.array([[7, 4, 5, 5, 20, 20.5]])
    project.set_keyframes((target_id, frame, box) for target_id, frame, *box in table)
    save_project(project, "clip.l2ecm")
    assert load_project("clip.l2ecm").targets[7].keyframes == {4: (5, 5, 20, 20.5)}


@pytest.mark.parametrize(("target_id", "frame"), [(1.5, 4), ("ball", 4), (1, 4.5), (np.nan, 4)])
def test_a_non_integer_keyframe_rejects_its_whole_batch(project, target_id, frame):
    with pytest.raises(TrackerError, match="must be an integer"):
        project.set_keyframes([(8, 4, (5, 5, 9, 9)), (target_id, frame, (5, 5, 9, 9))])
    assert sorted(project.targets) == [0, 3]


def test_out_of_range_settings_are_rejected(project):
    with pytest.raises(TrackerError, match="tracking_above"):
        new_project("clip.mp4", settings=Config(hybrid=HybridSettings(tracking_above=60)))


def test_a_moved_video_is_found_beside_the_project_or_relinked(project):
    Path("new").mkdir()
    save_project(project, "new/a.l2ecm")
    assert json.loads(Path("new/a.l2ecm").read_bytes())["video"]["path"] == "../clip.mp4"
    shutil.move("clip.mp4", "new")
    assert find_video(load_project("new/a.l2ecm")).samefile("new/clip.mp4")
    with pytest.raises(TrackerError, match="does not exist"):
        find_video(project)
    find_video(project, "new/clip.mp4")
    assert find_video(project).samefile("new/clip.mp4")


def test_a_changed_video_is_rejected(project):
    write_clip("clip.mp4", 20, first_index=1)
    with pytest.raises(TrackerError, match="has changed"):
        find_video(project)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":2', '"version":3,"more":1', "newer"),
        ('"times_s":[0.0,', '"times_s":[9,', "out of order"),
        ('"times_s"', "", "truncated or malformed"),
        ('"number":3', '"number":0', "two targets"),
        ('"number":3', '"number":"a"', r"`targets\[1\].number` must be an integer"),
        ('"frame":12', '"frame":5', "two keyframes"),
        ("-tu-", "-tut", "rows of target 3"),
        ("[5.0,5.0,9.0,9.0]", "[5,5,0,9]", "is empty"),
        ('{"format"', 'frame,x\n{"format"', "not a project"),
    ],
)
def test_a_corrupt_file_is_rejected_with_its_cause(project, old, new, cause):
    text = Path("clip.l2ecm").read_text("utf-8")
    assert old in text
    Path("clip.l2ecm").write_text(text.replace(old, new), "utf-8")
    with pytest.raises(TrackerError, match=cause):
        load_project("clip.l2ecm")


def test_another_process_cannot_save_a_locked_project(project):
    code = "from tracker.project import *; save_project(load_project('clip.l2ecm'), 'clip.l2ecm')"
    with locked("clip.l2ecm"):
        save_project(project, "clip.l2ecm")
        other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "is open in another window" in other.stderr

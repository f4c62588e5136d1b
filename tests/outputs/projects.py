"""Projects with fixed tracks, so that output tests do not depend on the tracker."""

import csv

import numpy as np
from typer.testing import CliRunner

from tests.video.clips import get_ground_truth_box
from tracker import Box, Result, State, new_project
from tracker.cli.main import app

LOST_FRAMES, UNCERTAIN_FRAMES, ABSENCE_START, ABSENCE_STOP = range(20, 25), range(25, 28), 40, 45


def add_finished_target(project, target_id, boxes, label=""):
    """Add a finished target with one box per frame; the first is its keyframe."""
    project.set_keyframe(target_id, 0, boxes[0])
    project.rename(target_id, label)
    target = project.targets[target_id]
    for frame, box in enumerate(boxes[1:], start=1):
        target.track[frame] = Result(Box(*box), 0.9, State.TRACKING)
    target.pending.clear()
    return target


def set_state(target, frames, state):
    """Set the state of `frames`, with a low confidence, and keep their boxes."""
    for frame in frames:
        target.track[frame] = Result(target.track[frame].box, 0.3, state)


def make_two_target_project(video, labels=("ball", "cube")):
    """Track the two squares of a 50-frame test clip. Target 0 has a loss, and 1 an absence."""
    project = new_project(video)
    project.set_keyframes(
        [(1, ABSENCE_START, None), (1, ABSENCE_STOP, get_ground_truth_box(ABSENCE_STOP, 1))]
    )
    project.set_keyframes(
        (target_id, 0, get_ground_truth_box(0, target_id)) for target_id in (0, 1)
    )
    for target_id, label in enumerate(labels):
        add_finished_target(
            project,
            target_id,
            [get_ground_truth_box(frame, target_id) for frame in range(50)],
            label,
        )
    set_state(project.targets[0], LOST_FRAMES, State.LOST)
    set_state(project.targets[0], UNCERTAIN_FRAMES, State.UNCERTAIN)
    project.targets[1].track[ABSENCE_START:ABSENCE_STOP] = None
    project.targets[1].track[ABSENCE_STOP] = Result(
        Box(*get_ground_truth_box(ABSENCE_STOP, 1)), 1, State.TRACKING
    )
    return project


def get_expected_boxes():
    """Return the exported boxes of `make_two_target_project`, by frame and target."""
    hidden_frames = {0: LOST_FRAMES, 1: range(ABSENCE_START, ABSENCE_STOP)}
    return {
        (frame, target_id): get_ground_truth_box(frame, target_id)
        for frame in range(50)
        for target_id in (0, 1)
        if frame not in hidden_frames[target_id]
    }


def make_trajectory_project(video, centres, times_s=None, side=20):
    """Return a project with one frame per item of `centres`, regardless of the video's length."""
    project = new_project(video)
    project.times_s = np.arange(len(centres)) / 25 if times_s is None else times_s
    add_finished_target(project, 0, [Box.from_centre(x, y, side, side) for x, y in centres])
    return project


def invoke_cli(*arguments):
    """Run the command in this process and return its output. Exceptions propagate."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read_csv_rows(path):
    """Read a CSV file as a list of dicts."""
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))

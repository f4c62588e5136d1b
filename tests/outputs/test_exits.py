"""`--sure` keeps the frames that a target has left, and skips those in which it may be visible."""

import numpy as np
import pytest

from tests.outputs.projects import add_finished_target, set_state
from tracker import State, export, new_project

SIDE, WIDTH, HEIGHT = 40, 320, 240


def export_sure_frames(clip, directory, boxes, lost_frames):
    project = new_project(clip)
    target = add_finished_target(project, 0, [(100, 100, SIDE, SIDE), *boxes[1:]])
    target.track.boxes[0] = boxes[0]
    set_state(target, lost_frames, State.LOST)
    return export(project, "yolo", directory, sure=True).frames.tolist()


@pytest.mark.parametrize("seed", range(12))
def test_frames_are_kept_only_while_the_target_is_wholly_outside(clip, tmp_path, seed):
    """A square crosses the picture in a random direction, and is lost when half is outside."""
    generator = np.random.default_rng(seed)
    angle, speed_px = generator.uniform(0, 2 * np.pi), generator.uniform(12, 20)
    steps = speed_px * (np.arange(50)[:, None] - 25) * (np.cos(angle), np.sin(angle))
    depths = ((WIDTH / 2, HEIGHT / 2) - np.abs(steps)).min(axis=1)
    boxes = np.c_[steps + np.subtract((WIDTH, HEIGHT), SIDE) / 2, np.full((50, 2), SIDE)]
    frames = export_sure_frames(clip, tmp_path, boxes, np.flatnonzero(depths < 0))
    assert frames == np.flatnonzero((depths >= 0) | (depths <= -SIDE / 2)).tolist()


@pytest.mark.parametrize(
    ("y", "velocity"),
    [(100, (2, 0)), (HEIGHT - SIDE + 5, (2, 0)), (HEIGHT - SIDE + 25, (0, -1))],
    ids=["in the middle", "along the border", "away from the border"],
)
def test_frames_after_a_loss_in_view_are_skipped(clip, tmp_path, y, velocity):
    boxes = [(100 + velocity[0] * n, y + velocity[1] * n, SIDE, SIDE) for n in range(50)]
    assert export_sure_frames(clip, tmp_path, boxes, range(20, 50)) == list(range(20))


def test_gap_is_skipped_if_the_target_is_found_again_in_the_middle(clip, tmp_path):
    boxes = [(200 + 10 * n if n < 30 else 100, 100, SIDE, SIDE) for n in range(50)]
    frames = export_sure_frames(clip, tmp_path, boxes, range(10, 30))
    assert frames == [*range(10), *range(30, 50)]

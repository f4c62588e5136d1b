import cv2
import numpy as np
import pytest

from tracker.project import mark_absent_in_shot, new_project, shots

SHOTS = range(10), range(10, 70), range(70, 80)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, generator = tmp_path_factory.mktemp("shots"), np.random.default_rng(0)
    for shot in SHOTS:
        image = cv2.resize(generator.integers(0, 256, (9, 12, 3), np.uint8), (96, 72))
        for index in shot:
            cv2.imwrite(str(directory / f"{index:02}.png"), image)
    return directory


@pytest.mark.parametrize("frame", [0, 9, 10, 40, 69, 70, 79])
def test_the_whole_shot_of_a_frame_is_marked_absent(directory, monkeypatch, frame):
    monkeypatch.setattr(shots, "INITIAL_RADIUS_FRAMES", 8)
    project = new_project(directory)
    target, expected = project.add_target(0), next(shot for shot in SHOTS if frame in shot)
    assert mark_absent_in_shot(project, 0, frame) == expected
    assert np.flatnonzero(target.is_absent).tolist() == list(expected)

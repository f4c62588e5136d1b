import tracemalloc

import numpy as np
import pytest

from tests.outputs import scenes
from tracker import TrackerError, measure, new_project
from tracker.outputs.measuring import measurement, motion_store

FRAME_COUNT, TARGET_COUNT = 5000, 40


@pytest.fixture
def sparse_project(clip, monkeypatch):
    monkeypatch.setattr(measurement, "MAX_UNCOMPRESSED_ROWS", FRAME_COUNT)
    project = new_project(clip)
    project.times_s = np.arange(FRAME_COUNT) / 25
    for target_id in range(TARGET_COUNT):
        scenes.add_target(project, target_id, [(20 + 5 * x, 20 + target_id) for x in range(10)])
    return project


def test_large_measurement_is_equal_and_needs_less_memory_than_its_tracks(sparse_project):
    expected = measure(sparse_project, targets=7, camera="still").motions[7]
    tracemalloc.start()
    try:
        motions = measure(sparse_project, camera="still").motions
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 40 * FRAME_COUNT * TARGET_COUNT
    assert list(motions) == list(range(TARGET_COUNT))
    assert np.array_equal(motions[7].velocity, expected.velocity, equal_nan=True)


def test_results_beyond_the_limit_are_refused(sparse_project, monkeypatch):
    monkeypatch.setattr(motion_store, "MAX_COMPRESSED_BYTES", 100)
    with pytest.raises(TrackerError, match="exceed 100 bytes at target 0"):
        measure(sparse_project, camera="still")

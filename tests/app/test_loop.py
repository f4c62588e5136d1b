import threading

import numpy as np

from tests.video.clips import get_ground_truth_box, render_frame
from tracker import Box, Result, State, Tracker
from tracker.loop import Targets, track_frames
from tracker.video.frames import Frame


def render_frames(indices):
    return [Frame(index, index / 25, render_frame(index)) for index in indices]


class EchoTracker:
    """Reports `elapsed` as its confidence."""

    def init(self, image, box):
        self.box = Box(*box)
        return Result(self.box, 0, State.TRACKING)

    def update(self, image, elapsed=1):
        return Result(self.box, elapsed, State.TRACKING)


def test_trackers_receive_the_number_of_elapsed_frames():
    tracked = track_frames(render_frames([4, 5, 8, 9]), [(1, 2, 3, 4)], EchoTracker)
    assert [item.results[0].confidence for item in tracked] == [0, 1, 3, 1]


def test_targets_are_updated_concurrently(monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    barrier = threading.Barrier(2, timeout=10)

    class BarrierTracker(EchoTracker):
        def update(self, image, elapsed=1):
            return super().update(image, barrier.wait())

    *_, last = track_frames(render_frames([0, 1]), [(1, 2, 3, 4)] * 2, BarrierTracker)
    assert {result.confidence for result in last.results.values()} == {0, 1}


def test_separate_targets_give_the_same_results_together_and_alone():
    boxes = [get_ground_truth_box(0, square) for square in (0, 1)]
    together = list(track_frames(render_frames(range(15)), boxes, Tracker))
    for target, box in enumerate(boxes):
        alone = track_frames(render_frames(range(15)), [box], Tracker)
        assert [item.results[0] for item in alone] == [item.results[target] for item in together]


def test_a_removed_target_id_is_not_reused():
    frame = Frame(0, 0.0, np.zeros((9, 9, 3), np.uint8))
    with Targets(EchoTracker) as targets:
        targets.begin(frame, [(1, 2, 3, 4)] * 2)
        targets.remove(1)
        assert list(targets.begin(frame, [(1, 2, 3, 4)]).results) == [2]
        assert list(targets.update(frame).results) == [0, 2]

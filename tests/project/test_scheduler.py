"""Tracking between keyframes: mostly with a fake tracker whose boxes encode their history."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.video.clips import decode_frame_index, get_ground_truth_box, write_clip, zero_bytes
from tracker import Box, Result, State, Tracker
from tracker.box import box_iou
from tracker.loop import track_frames
from tracker.project import load_project, new_project, save_project, track_project
from tracker.project.scheduler import TrackingScheduler
from tracker.project.track import round_result
from tracker.project.undo import UndoStack
from tracker.project.video import create_project_from_reader
from tracker.video.frames import Span
from tracker.video.reader import open_reader
from tracker.video.source import open_source

FRAME_COUNT = 40


class DriftingTracker:
    """Its box depends on its initial_boxes box and on every frame that it has processed."""

    processed_indices = []  # noqa: RUF012

    def init(self, image, box):
        self.box = Box(*box)
        return Result(self.box, 1.0, State.TRACKING)

    def update(self, image, elapsed=1):
        self.processed_indices.append(decode_frame_index(image))
        self.box = self.box._replace(x=self.box.x + elapsed * (decode_frame_index(image) % 3) / 7)
        return Result(self.box, 0.9, State.TRACKING)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", FRAME_COUNT)


@pytest.fixture(scope="module")
def reader(clip):
    with open_reader(clip) as reader:
        yield reader


def track_keyframes(reader, keyframes, span=None):
    project = create_project_from_reader(reader, span)
    project.set_keyframes(keyframes)
    scheduler = TrackingScheduler(project, reader, DriftingTracker)
    scheduler.track_pending()
    return scheduler


boxes = st.sampled_from([None, (10, 10, 20, 20), (14, 12, 20, 24), (200, 99, 30, 30)])
keyframes = st.tuples(st.integers(0, 1), st.sampled_from([0, 2, 4, 10, 22, 36, 38]), boxes)
actions = keyframes | st.sampled_from(["undo", "redo", "reopen", "finish", 0, 20])


@given(st.lists(actions, max_size=12), st.sampled_from([1, 2]))
def test_the_rows_depend_on_the_keyframes_and_not_on_the_edit_order(
    reader, tmp_path_factory, actions, step
):
    scheduler = track_keyframes(reader, [], Span(step=step))
    stack, path = UndoStack(scheduler.project), tmp_path_factory.getbasetemp() / "a.l2ecm"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tracker.project.scheduler.TIME_SLICE_S", 0.002)
        patch.setattr("tracker.project.scheduler.TIME_SLICE_PER_SEEK", 0)
        for action in actions:
            if action == "reopen":
                save_project(scheduler.project, path)
                scheduler = TrackingScheduler(load_project(path), reader, DriftingTracker)
                stack = UndoStack(scheduler.project)
            elif action == "finish":
                scheduler.track_pending()
            elif isinstance(action, int):
                scheduler.run_batch(cursor=action)
            else:
                with scheduler.edit_project() as project:
                    if isinstance(action, str):
                        getattr(stack, action)()
                    else:
                        stack.push(stack.capture_state("edit", 0))
                        project.set_keyframe(*action)
    scheduler.track_pending()
    targets = scheduler.project.targets
    all_keyframes = [
        (target_id, *keyframe)
        for target_id, target in targets.items()
        for keyframe in target.keyframes.items()
    ]
    assert targets == track_keyframes(reader, all_keyframes, Span(step=step)).project.targets
    assert scheduler.project.is_finished
    assert scheduler.remaining_frames == 0
    for target in targets.values():
        for frame, box in target.keyframes.items():
            assert target.track[frame] == (box and (box, 1, State.TRACKING))
        assert not target.track.has_row[target.is_absent].any()


def test_a_keyframe_is_tracked_only_to_its_neighbours_and_undone_without_tracking(reader):
    box = (10, 10, 20, 20)
    scheduler = track_keyframes(reader, [(0, 5, box), (0, 15, box), (0, 30, box), (1, 7, box)])
    before, stack = scheduler.take_snapshot(), UndoStack(scheduler.project)
    assert before.targets[0].track.has_row.all()
    DriftingTracker.processed_indices.clear()
    with scheduler.edit_project() as project:
        stack.push(stack.capture_state("edit", 20))
        project.set_keyframe(0, 20, (12, 12, 20, 20))
    scheduler.track_pending()
    assert sorted(DriftingTracker.processed_indices) == [*range(15, 20), *range(21, 31)]
    changed = (project.targets[0].track.boxes != before.targets[0].track.boxes).any(axis=1)
    assert np.flatnonzero(changed).tolist() == list(range(16, 30))
    assert project.targets[1] == before.targets[1]
    with scheduler.edit_project():
        stack.undo()
    assert project.targets == before.targets


def test_concurrent_edits_do_not_change_the_result(reader):
    all_keyframes = [
        (frame % 2, frame, (frame, 10, 20, 20)) for frame in (30, 3, 17, 8, 22, 35, 12)
    ]
    scheduler, done = track_keyframes(reader, []), threading.Event()

    def run_tracking_loop():
        while scheduler.run_batch(cursor=20) or not done.wait(0.001):
            pass

    worker = threading.Thread(target=run_tracking_loop)
    worker.start()
    for keyframe in all_keyframes:
        with scheduler.edit_project() as project:
            project.set_keyframe(*keyframe)
        done.wait(0.01)
    done.set()
    worker.join()
    scheduler.track_pending()
    assert project.targets == track_keyframes(reader, all_keyframes).project.targets


def test_missing_frames_have_no_rows_and_do_not_block_tracking(tmp_path):
    path = write_clip(tmp_path / "a.mp4", 72, muxer_options={"movflags": "faststart"})
    zero_bytes(path, 0.4, path.stat().st_size // 8)
    with open_source(path, threaded=True) as source, open_reader(path) as reader:
        readable = [frame.index for frame in source]
        missing = min({*range(72)} - {*readable})
        all_keyframes = [(0, 5), (0, 66), (1, 5), (1, missing)]
        project = track_keyframes(reader, [(*key, (9, 9, 20, 20)) for key in all_keyframes]).project
    assert project.is_finished
    assert np.flatnonzero(project.targets[0].track.has_row).tolist() == readable


def test_one_keyframe_is_tracked_in_both_directions(clip):
    project = new_project(clip)
    project.set_keyframe(0, 25, get_ground_truth_box(25))
    track_project(project)
    ground_truth = [get_ground_truth_box(index) for index in range(FRAME_COUNT)]
    assert box_iou(project.targets[0].track.boxes, ground_truth).min() > 0.5


def test_boxes_on_the_first_frame_match_track_frames(clip):
    project, initial_boxes = (
        new_project(clip, span=Span(end=15)),
        [get_ground_truth_box(0, 0), get_ground_truth_box(0, 1)],
    )
    project.set_keyframes((target_id, 0, box) for target_id, box in enumerate(initial_boxes))
    track_project(project)
    with open_source(clip, end=15) as source:
        for frame, results, _ in track_frames(source, initial_boxes, Tracker):
            assert project.get_results(frame.index) == {
                target_id: round_result(row) for target_id, row in results.items()
            }

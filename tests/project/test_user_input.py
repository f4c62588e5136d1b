"""Imported rows, absence and metadata, which tracking never replaces."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.project.test_scheduler import DriftingTracker
from tests.video.clips import decode_frame_index, write_clip
from tracker import Box, Result, State, TrackerError
from tracker.config import Config, HybridSettings
from tracker.project import Track, load_project, save_project
from tracker.project.scheduler import TrackingScheduler
from tracker.project.undo import UndoStack
from tracker.project.video import create_project_from_reader
from tracker.video.frames import Span
from tracker.video.reader import open_reader

FRAME_COUNT = 40
BOX = Box(10, 10, 20, 20)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    path = write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", FRAME_COUNT)
    with open_reader(path) as reader:
        yield reader


def make_rows(frames):
    rows = Track.empty(FRAME_COUNT)
    for frame in frames:
        rows[frame] = Result(Box(100 + frame, 50, 30, 30), 0.75, State.TRACKING)
    return rows


def make_tracker_class(visible_frames):
    class VisibilityTracker(DriftingTracker):
        def update(self, image, elapsed=1):
            state = State.TRACKING if decode_frame_index(image) in visible_frames else State.LOST
            return Result(self.box, 0.5, state)

    return VisibilityTracker


def list_frames(mask):
    return np.flatnonzero(mask).tolist()


def test_imported_rows_survive_other_targets_new_settings_and_own_keyframes(reader):
    project, frames = create_project_from_reader(reader), [*range(1, 15), *range(20, 30)]
    project.set_keyframe(0, 0, BOX)
    project.import_rows(0, rows := make_rows(frames))
    assert project.targets[0].pending == {(15, 20), (30, 40)}
    project.set_keyframes([(1, 0, (200, 99, 30, 30)), (0, 17, BOX)])
    project.set_settings(Config(hybrid=HybridSettings(resize=False)))
    TrackingScheduler(project, reader, DriftingTracker).track_pending()
    target = project.targets[0]
    assert target.track.select_frames(frames) == rows.select_frames(frames)
    assert list_frames(target.is_imported) == frames
    assert target.track.has_row.all()
    assert target.track[30].box == rows[29].box  # Tracking resumes from the last imported row.
    project.retrack(0, 5, 25)
    assert list_frames(target.is_imported) == [1, 2, 3, 4, *range(25, 30)]
    assert target.pending == {(5, 17), (18, 25)}


@pytest.mark.parametrize(("step", "first_unknown"), [(1, 20), (2, 19)])
def test_a_box_after_a_marker_is_tracked_back_to_the_appearance(reader, step, first_unknown):
    project = create_project_from_reader(reader, Span(step=step))
    project.set_keyframes([(0, 0, BOX), (0, 10, None), (0, 34, BOX)])
    target = project.targets[0]
    assert list_frames(target.is_absent) == [10]  # The rest is unknown until it is tracked.
    tracker_class = make_tracker_class({*range(10), *range(20, 26), *range(28, 40)})
    TrackingScheduler(project, reader, tracker_class).track_pending()
    assert list_frames(target.is_absent) == list(range(10, first_unknown))
    assert list_frames(target.is_marked_absent) == [10]
    assert list_frames(target.track.has_row) == [*range(0, 10, step), *range(20, 40, step)]
    assert list_frames(target.track.is_in_state(State.UNCERTAIN)) == list(range(20, 26, step))


def test_tracking_skips_absence_ranges_and_fills_the_frames_beyond_them(reader):
    project = create_project_from_reader(reader)
    project.set_keyframe(0, 15, BOX)
    for bounds in ({"end": 3}, {"start": 6, "end": 9}, {"start": 20, "end": 30}):
        project.mark_absent(0, **bounds)
    DriftingTracker.processed_indices.clear()
    TrackingScheduler(project, reader, DriftingTracker).track_pending()
    target, absent = project.targets[0], [0, 1, 2, 6, 7, 8, *range(20, 30)]
    assert list_frames(target.is_absent) == list_frames(~target.track.has_row) == absent
    assert sorted([*DriftingTracker.processed_indices, 15, *absent]) == list(range(FRAME_COUNT))


def test_a_box_and_an_absence_range_never_overlap(reader):
    project = create_project_from_reader(reader)
    project.set_keyframe(0, 30, BOX)
    with pytest.raises(TrackerError, match="keyframe on frame 30"):
        project.mark_absent(0, 20)
    with pytest.raises(TrackerError, match="contains no frame"):
        project.mark_absent(0, 9, 9)
    project.mark_absent(0, 5, 20)
    project.set_keyframe(0, 12, BOX)
    assert project.targets[0].keyframes == {5: None, 12: BOX, 30: BOX}
    assert not project.targets[0].absences


def test_classes_and_metadata_survive_copy_undo_and_save(reader, tmp_path):
    project = create_project_from_reader(reader)
    target, stack = project.add_target(0), UndoStack(project)
    expected = ("person", "car"), {"job": [1, None, "é"]}, {"occluded": {"3": True}}
    project.classes, project.metadata, target.metadata = expected[0], *map(dict, expected[1:])
    copy = project.copy()
    stack.push(stack.capture_state("edit", 0))
    project.classes, project.metadata["job"], target.metadata["occluded"] = (), 0, 0
    stack.undo()
    save_project(project, path := tmp_path / "a.l2ecm")
    project.metadata["invalid"] = object()
    with pytest.raises(TrackerError, match="JSON cannot store"):
        save_project(project, path)
    for actual in (copy, load_project(path)):
        assert (actual.classes, actual.metadata, actual.targets[0].metadata) == expected


target_ids, indices = st.integers(0, 1), st.sampled_from([0, 2, 4, 10, 12, 22, 30, 36, 38])
bounds = st.tuples(st.integers(0, 39), st.integers(1, 15))
edits = st.one_of(
    st.tuples(st.just("set_keyframe"), target_ids, indices, st.sampled_from([None, BOX])),
    st.tuples(st.just("remove_keyframe"), target_ids, indices),
    st.tuples(st.sampled_from(["mark_absent", "import_rows", "retrack"]), target_ids, bounds),
)


def apply_edit(project, name, target_id, *arguments):
    if name in ("set_keyframe", "remove_keyframe"):
        getattr(project, name)(target_id, *arguments)
        return
    start, end = arguments[0][0], min(sum(arguments[0]), FRAME_COUNT)
    if name == "import_rows":
        project.import_rows(target_id, make_rows(range(start, end)))
    elif name == "mark_absent":
        project.mark_absent(target_id, start, end, remove_boxes=True)
    else:
        project.retrack(target_id, start, end)


@given(
    st.lists(edits | st.sampled_from(["undo", "redo", "reopen", "finish"]), max_size=12),
    st.sampled_from([1, 2]),
)
def test_the_track_is_a_function_of_the_user_input(reader, tmp_path_factory, actions, step):
    tracker_class = make_tracker_class({*range(8), *range(16, 26), *range(28, 40)})
    project = create_project_from_reader(reader, Span(step=step))
    project.set_keyframes([(0, 20, BOX), (1, 20, (200, 99, 30, 30))])
    scheduler, stack = TrackingScheduler(project, reader, tracker_class), UndoStack(project)
    for action in actions:
        if action == "reopen":
            save_project(project, path := tmp_path_factory.getbasetemp() / "input.l2ecm")
            loaded = load_project(path)
            assert loaded.targets == project.targets
            project, stack = loaded, UndoStack(loaded)
            scheduler = TrackingScheduler(project, reader, tracker_class)
        elif action == "finish":
            scheduler.track_pending()
        else:
            with scheduler.edit_project():
                if isinstance(action, str):
                    getattr(stack, action)()
                else:
                    stack.push(stack.capture_state("edit", 0))
                    apply_edit(project, *action)
    scheduler.track_pending()
    expected = create_project_from_reader(reader, Span(step=step))
    with expected.invalidate_changed_segments():
        for target_id, target in project.targets.items():
            rebuilt = expected.add_target(target_id)
            rebuilt.keyframes, rebuilt.absences = target.keyframes, target.absences
            rebuilt.imported = target.imported
    TrackingScheduler(expected, reader, tracker_class).track_pending()
    assert project.targets == expected.targets
    for target in project.targets.values():
        imported = list_frames(target.is_imported)
        assert target.track.select_frames(imported) == make_rows(imported).select_frames(imported)
        assert not (target.track.has_row & target.is_absent).any()
        if any(target.keyframes.values()) and all(target.keyframes.values()):
            assert (target.track.has_row | target.is_absent)[::step].all()

"""Live projects: stepping back, correcting, recording and summarising, with no window."""

import errno
import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.app.commands import read_rows
from tests.app.test_loop import EchoTracker
from tests.tracking import scenarios
from tests.video.clips import decode_frame_index, render_frame
from tracker import Box, Config, Result, State, load_project
from tracker.app import live_session, summary
from tracker.app.ground_truth import GroundTruth
from tracker.app.live_editor import LiveEditor
from tracker.app.live_session import LiveSession
from tracker.app.project_recorder import ProjectRecorder, RecordingPaths
from tracker.app.recorders import CsvRecorder, JsonLinesRecorder, Recorder
from tracker.errors import FileError, InputError
from tracker.project import frame_buffer
from tracker.video.frames import Frame
from tracker.video.rendered import RenderedSource

FRAME_COUNT = 20
BOX = Box(0, 0, 9, 9)
STATES = {"t": State.TRACKING, "u": State.UNCERTAIN, "l": State.LOST}


class FrameIndexRecorder(Recorder):
    """Like a video, it cannot accept a frame twice."""

    accepts_corrections = False

    def __init__(self):
        self.indices = []

    def write(self, tracked):
        self.indices.append(decode_frame_index(tracked.frame.image))


class MovingTracker(EchoTracker):
    """Moves right by one pixel per source frame."""

    def update(self, image, elapsed=1):
        self.box = self.box._replace(x=self.box.x + elapsed)
        return Result(self.box, 0.9, State.TRACKING)


def make_scripted_tracker(script):
    """Its state on each frame is a letter of `script`, unless its box is at x = 1."""

    class ScriptedTracker(EchoTracker):
        def update(self, image, elapsed=1):
            index = decode_frame_index(image)
            letter = script[index] if self.box.x != 1 else "tu"[index == len(script) - 1]
            return Result(self.box, 0.5, STATES[letter])

    return ScriptedTracker


@contextmanager
def open_session(boxes=(BOX,), render=render_frame, frame_count=FRAME_COUNT, **options):
    options.setdefault("new_tracker", EchoTracker)
    with (
        RenderedSource("clip", render, frame_count, 25) as source,
        LiveSession(source, Config(), **options) as session,
    ):
        session.start(next(source), boxes)
        yield session


@contextmanager
def open_editor(*recorders, **options):
    with open_session(**options) as session:
        session.add_recorders(recorders)
        yield LiveEditor(session)


def play_to_end(editor):
    while editor.step_forward():
        pass


def read_log(path="a.csv"):
    return [(int(row["frame"]), int(row["target"]), float(row["x"])) for row in read_rows(path)]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(st.lists(st.sampled_from(["next"] * 3 + ["back"] * 2 + [0, 1, "absent"]), max_size=50))
def test_each_edit_applies_until_the_next_keyframe(monkeypatch, actions):
    monkeypatch.setattr(frame_buffer, "MAX_FRAMES", 6)
    monkeypatch.setattr(frame_buffer, "FILE_BYTES", 20_000)
    keyframes = {0: {0: 0}, 1: {}}
    video, newest = FrameIndexRecorder(), 0
    with CsvRecorder("a.csv", overwrite=True) as log, open_editor(log, video) as editor:
        for x, action in enumerate(actions, 1):
            index = editor.current.frame.index
            if action == "next":
                editor.step_forward()
            elif action == "back":
                editor.step_backward()
            elif action == "absent":
                editor.mark_absent(1)
                keyframes[1][index] = None
                if not any(keyframes[1].values()):  # A target with no box is deleted.
                    keyframes[1].clear()
            else:
                editor.set_box(action, (x, 0, 9, 9))
                keyframes[action][index] = x
            assert decode_frame_index(editor.current.frame.image) == editor.current.frame.index
            newest = max(newest, editor.current.frame.index)
    expected, xs = [], {0: None, 1: None}
    for index in range(newest + 1):
        xs = {target_id: keyframes[target_id].get(index, x) for target_id, x in xs.items()}
        expected += [(index, target_id, x) for target_id, x in xs.items() if x is not None]
    assert read_log() == expected
    assert video.indices == list(range(newest + 1))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(
    st.lists(
        st.sampled_from(["step_forward"] * 4 + ["step_backward"] * 2 + ["undo", "redo"])
        | st.tuples(
            st.sampled_from(["set_box", "mark_absent", "clear_keyframe", "delete_target"]),
            st.integers(0, 1),
        ),
        min_size=20,
        max_size=60,
    )
)
def test_any_commands_keep_the_log_and_the_trackers_consistent(monkeypatch, actions):
    monkeypatch.setattr(frame_buffer, "MAX_FRAMES", 4)
    monkeypatch.setattr(live_session, "DISCARD_BLOCK_FRAMES", 2)
    with (
        CsvRecorder("a.csv", overwrite=True) as log,
        open_editor(log, frame_count=99, new_tracker=MovingTracker) as editor,
    ):
        project = editor.project
        for x, action in enumerate([*actions, "step_forward"]):
            if isinstance(action, str):
                getattr(editor, action)()
            elif action[0] == "set_box":
                editor.set_box(action[1], (x, 0, 9, 9))
            elif action[1] in (editor.keyframed_ids if "clear" in action[0] else editor.labels):
                getattr(editor, action[0])(action[1])
            assert project.is_finished
            editable = range(project.first_editable_frame, project.frame_count)
            assert [row for row in read_log() if row[0] >= project.source_indices[editable[0]]] == [
                (project.source_indices[index], target_id, result.box.x)
                for index in editable
                for target_id, result in project.get_results(index).items()
            ]
            for target in project.targets.values():
                # Between keyframes, each row continues from the one before.
                for index in set(editable) - {0} - target.keyframes.keys():
                    np.testing.assert_equal(*target.track.boxes[[index - 1, index], 0] + (1, 0))


def test_undo_restores_the_rows_and_the_tracker_until_a_frame_is_appended():
    with CsvRecorder("a.csv") as log, open_editor(log, new_tracker=MovingTracker) as editor:
        for _ in range(5):
            editor.step_forward()
        tracker, original = editor.get_tracker(0), read_log()
        editor.seek_frame(2)
        editor.set_box(0, (50, 0, 9, 9))
        assert [x for *_, x in read_log()] == [0, 1, 50, 51, 52, 53]
        editor.delete_target(0)
        assert read_log() == []
        assert (editor.undo(), editor.undo()) == ("deleting #0", "the box of #0")
        assert (read_log(), editor.get_tracker(0)) == (original, tracker)
        play_to_end(editor)
        assert editor.redo() is None
    assert [x for *_, x in read_log()] == list(range(FRAME_COUNT))


@pytest.mark.parametrize(
    ("seed", "size", "speed", "degrees"), [(0, 10, 0.3, 60), (2, 24, 0.5, 180)]
)
def test_a_correction_avoids_the_other_targets(monkeypatch, seed, size, speed, degrees):
    """Two identical dots cross. Tracked alone, the corrected target can switch to the other."""
    monkeypatch.setattr(frame_buffer, "JPEG_QUALITY", 100)
    images, ground_truth = scenarios.render_crossing(seed, size, speed, degrees)
    images = list(images)
    options = {"render": images.__getitem__, "frame_count": len(images), "new_tracker": None}
    with open_editor(boxes=ground_truth[0], **options) as editor:
        play_to_end(editor)
        for target_id, other_id in ((0, 1), (1, 0)):
            other_track = editor.project.targets[other_id].track.copy()
            editor.seek_frame(1 + target_id)
            editor.set_box(target_id, ground_truth[1 + target_id, target_id])
            boxes = editor.project.targets[target_id].track.boxes
            assert np.abs(boxes - ground_truth[:, target_id])[:, :2].max() < size / 2
            assert editor.project.targets[other_id].track == other_track


def test_a_correction_accounts_for_dropped_frames():
    with open_session(new_tracker=MovingTracker) as session:
        for index in (1, 4, 9):
            session.append_frame(Frame(index, index / 25, render_frame(index)))
        editor = LiveEditor(session)
        editor.seek_frame(1)
        editor.set_box(0, (11, 0, 9, 9))
        session.append_frame(Frame(11, 11 / 25, render_frame(11)))
        assert editor.project.targets[0].track.boxes[:, 0].tolist() == [0, 11, 14, 19, 21]
        assert (editor.get_results(9)[0].box.x, editor.get_results(8)) == (19, None)


def test_a_keyframe_is_not_cleared_if_tracking_would_restart_from_a_lost_box(monkeypatch):
    monkeypatch.setattr(frame_buffer, "MAX_FRAMES", 4)
    with open_editor(new_tracker=make_scripted_tracker("l" * FRAME_COUNT)) as editor:
        play_to_end(editor)
        editor.set_box(0, BOX)
        with pytest.raises(InputError, match="lost on the oldest buffered frame"):
            editor.clear_keyframe(0)
        with pytest.raises(InputError, match="oldest editable frame is 17"):
            editor.project.set_keyframe(0, 16, BOX)


def test_a_box_marked_absent_on_its_own_frame_leaves_no_target_in_the_recording():
    paths = RecordingPaths(Path("a.l2ecm"), Path("a.mp4"))
    with (
        open_session(boxes=(), retain_frames=True) as session,
        ProjectRecorder(paths, session.source, session.scheduler) as recorder,
    ):
        session.add_recorders([recorder])
        editor = LiveEditor(session)
        editor.set_box(0, BOX)
        editor.step_forward()
        editor.set_box(1, Box(50, 50, 9, 9))
        editor.mark_absent(1)
        editor.step_forward()
        editor.set_label(0, "ball")
        assert editor.project.next_target_id == 2
    assert load_project("a.l2ecm").labels == {0: "ball"}


def test_standard_output_repeats_corrected_frames(capfd):
    with JsonLinesRecorder("-") as log, open_editor(log) as editor:
        for step in (editor.step_forward, editor.step_forward, editor.step_backward):
            step()
        editor.set_box(0, (7, 0, 9, 9))
    rows = [json.loads(line) for line in capfd.readouterr().out.splitlines()]
    assert [(row["frame"], row["x"]) for row in rows] == [(0, 0), (1, 0), (2, 0), (1, 7), (2, 7)]
    assert not Path("-").exists()


@pytest.mark.parametrize(("limit", "value"), [("MAX_FRAMES", 5), ("MAX_BYTES", 100_000)])
def test_the_frame_buffer_is_bounded(monkeypatch, limit, value):
    monkeypatch.setattr(frame_buffer, limit, value)
    with open_editor() as editor:
        play_to_end(editor)
        assert 2 <= sum(iter(editor.step_backward, False)) < 10


def test_a_full_temporary_directory_is_an_error_and_the_video_keeps_its_frames(monkeypatch):
    def raise_disk_full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(frame_buffer, "FILE_BYTES", 0)
    video = FrameIndexRecorder()
    with pytest.raises(FileError, match="temporary directory"), open_editor(video) as editor:
        editor.step_forward()
        monkeypatch.setattr(frame_buffer.tempfile, "TemporaryFile", raise_disk_full)
        editor.step_forward()
    assert video.indices == [0, 1, 2]


def test_the_summary_lists_the_corrected_ranges():
    script = "".join(letter * 2 for letter in "tuutlllut")[:-1]
    with open_session(boxes=(), labels={4: "ball"}, new_tracker=make_scripted_tracker(script)) as (
        session
    ):
        LiveEditor(session).set_box(4, BOX)
        for index in range(2, 17, 2):
            session.append_frame(Frame(index, index / 25, render_frame(index)))
        editor = LiveEditor(session)
        editor.seek_frame(6)
        editor.set_box(4, Box(1, 2, 3, 4))
        result = session.finish_summary()
    assert result.frame_count == 9
    assert list(result.format_targets()) == [
        "Target 4 (ball) on frame 16: 1.0,2.0,3.0,4.0 (uncertain).",
        "  Uncertain on frames 2-4, 16.",
        "  Lost on frames 8-10.",
    ]


def test_old_frames_are_discarded_without_changing_the_summary(monkeypatch):
    monkeypatch.setattr(live_session, "DISCARD_BLOCK_FRAMES", 4)
    monkeypatch.setattr(summary, "MAX_LISTED_RANGES", 2)
    script, reports, peak_frame_counts = "ttuuuuuuuutlutuuullt", [], []
    options = {
        "is_editable": False,
        "new_tracker": make_scripted_tracker(script),
        "ground_truth": GroundTruth(np.array([(index, 0, 9, 9) for index in range(15)], float)),
    }
    for retain_frames in (True, False):
        with open_session(retain_frames=retain_frames, **options) as session:
            frame_counts = []
            for frame in session.source:
                session.append_frame(frame)
                frame_counts.append(session.project.frame_count)
            reports.append([])
            session.finish_summary().report(reports[-1].append, [], None)
        peak_frame_counts.append(max(frame_counts))
    assert peak_frame_counts == [FRAME_COUNT, 5]
    assert reports[0] == reports[1]
    assert reports[0][1:4] == [
        "  Uncertain on frames 2-9, 12, and 1 more ranges.",
        "  Lost on frames 11, 17-18.",
        "Distance error:    7.0 ± 4.3 px",
    ]

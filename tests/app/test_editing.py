"""The window's keys and mouse on a project, with no window."""

import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.app.commands import wait_until
from tests.app.test_loop import EchoTracker
from tests.video.clips import FRAME_SIZE, decode_frame_index
from tracker import Box, Result, State
from tracker.app.editing import HELP, EditingControls
from tracker.app.layout import layout_for
from tracker.app.opening import ProjectOpener
from tracker.app.overlay import STATE_COLOURS, Overlay
from tracker.app.player import Player
from tracker.app.recording_editor import RecordingEditor
from tracker.app.request import TrackingRequest
from tracker.app.view import View
from tracker.app.window import SMALL_SCREEN, Mouse
from tracker.project.calibration import Scale
from tracker.project.scheduler import TrackingScheduler
from tracker.project.video import create_project_from_reader
from tracker.video.reader import open_reader

LAYOUT = layout_for(FRAME_SIZE, SMALL_SCREEN, HELP, has_timeline=True)


class BlockingTracker(EchoTracker):
    unblocked = threading.Event()

    def update(self, image, elapsed=1):
        self.unblocked.wait()
        return Result(self.box, 0.9, State.TRACKING)


class SimulatedUser:
    """Points are in the video's pixels."""

    def __init__(self, editor):
        self.editor, self.project, self.view = (
            editor,
            editor.project,
            View(FRAME_SIZE, LAYOUT.picture),
        )
        self.controls = EditingControls(editor, self.view, LAYOUT.timeline, False, False)
        self.player = Player(editor, self.controls, LAYOUT, Overlay())

    def send_events(self, *events):
        for event in events:
            self.controls.obey(event)
            wait_until(lambda: self.editor.poll(False) and self.frame == self.editor.cursor_index)
            self.player.paint()

    def drag(self, start, end, shift=False):
        for action, point in (("press", start), ("move", end), ("release", end)):
            self.send_events(Mouse(action, *map(round, self.view.shown(point)), shift))

    def wait_for_tracking(self):
        wait_until(lambda: self.project.is_finished)

    @property
    def frame(self):
        return decode_frame_index(self.editor.current.frame.image)

    def get_keyframe(self, target, frame):
        return pytest.approx(self.project.targets[target].keyframes[frame], abs=0.6)


@pytest.fixture
def user(clip):
    BlockingTracker.unblocked.set()
    with open_reader(clip) as reader:
        scheduler = TrackingScheduler(create_project_from_reader(reader), reader, BlockingTracker)
        with RecordingEditor(scheduler, reader.clone()) as editor:
            yield SimulatedUser(editor)
            BlockingTracker.unblocked.set()


def test_several_targets_are_drawn_while_paused(user):
    user.drag((50, 50), (50.4, 50))  # A click.
    user.drag((50, 50), (90, 50))  # A line.
    assert not user.project.targets
    user.drag((60, 80), (20, 40))
    user.drag((300, 200), (330, 239))
    user.send_events("a")
    user.drag((30, 50), (40, 60))
    boxes = [user.get_keyframe(target, 0) for target in range(3)]
    assert boxes == [(20, 40, 40, 40), (300, 200, 20, 39), (30, 50, 10, 10)]
    assert user.controls.paused


def test_a_box_is_moved_resized_and_redrawn_also_when_zoomed(user):
    user.drag((100, 100), (140, 140))
    user.drag((120, 120), (125, 130))
    assert user.get_keyframe(0, 0) == (105, 110, 40, 40)
    user.send_events("+", "+", Mouse("grab", 300, 200, False), Mouse("pan", 330, 190, False))
    assert user.view.zoom > 2
    user.drag((145, 130), (155, 140))
    assert user.get_keyframe(0, 0) == (105, 110, 50, 40)
    user.drag((105, 110), (100, 115))
    assert user.get_keyframe(0, 0) == (100, 115, 55, 35)
    user.drag((120, 120), (130, 128), shift=True)
    assert (list(user.project.targets), user.get_keyframe(0, 0)) == ([0], (120, 120, 10, 8))


def test_an_earlier_correction_keeps_a_later_keyframe_and_each_edit_can_be_undone(user):
    states = [user.project.copy().targets]
    for keys, box in [("g50", (10, 10)), ("g80", (100, 100)), ("g20", (200, 50))]:
        user.send_events(*keys, "enter", "r")
        user.drag(box, np.add(box, 20))
        user.wait_for_tracking()
        states.append(user.project.copy().targets)
    assert (user.get_keyframe(0, 80), user.get_keyframe(0, 50)) == (
        (100, 100, 20, 20),
        (10, 10, 20, 20),
    )
    for keys in (["l", *"Ball", "space", *"22", "delete", "enter"], ["right", "x"], ["c"], ["e"]):
        user.send_events(*keys)
        user.wait_for_tracking()
        states.append(user.project.copy().targets)
    assert states[4][0].label == "Ball 2"
    # The tracker never loses the target, so it is tracked back from frame 50 to the marker.
    assert np.flatnonzero(states[5][0].is_absent).tolist() == [21]
    assert (states[6], states[7]) == (states[4], {})
    for key, expected in [("z", state) for state in states[-2::-1]] + [
        ("y", state) for state in states[1:]
    ]:
        user.send_events(key)
        user.wait_for_tracking()
        assert user.project.targets == expected


def test_the_timeline_and_the_keys_seek_to_keyframes_and_uncertain_ranges(user):
    user.drag((10, 10), (30, 30))
    user.wait_for_tracking()
    user.send_events("end", "left", "enter", "home")
    user.wait_for_tracking()
    track = user.project.targets[0].track
    track[40:45], track[70:71] = (Result(Box(1, 1, 9, 9), 0, state) for state in list(State)[1:])
    visited = []
    for key in ["k", "j", "d", "d", "d", "page down"]:
        user.send_events(key)
        visited.append(user.frame)
    assert visited == [98, 0, 40, 70, 40, 65]
    y = int(LAYOUT.timeline.y) + 5
    lost = np.flatnonzero((user.player.paint()[y] == STATE_COLOURS[State.LOST]).all(axis=1))
    user.send_events(Mouse("press", lost[len(lost) // 2], y, False))
    assert user.frame == 70
    user.send_events(Mouse("move", 5000, 0, False), Mouse("release", 5000, 0, False))
    assert (user.frame, list(user.project.targets)) == (99, [0])
    user.send_events(*"g0:02", "enter")
    assert user.frame == 50


def test_a_blocked_tracker_does_not_block_the_window(user):
    BlockingTracker.unblocked.clear()
    user.drag((10, 10), (30, 30))
    assert not user.editor.is_next_frame_ready()  # Playback waits for the tracker.
    user.send_events("end")
    user.drag((110, 10), (130, 30))
    user.send_events("z", "y")
    assert (user.frame, user.project.is_finished) == (99, False)


def test_the_scale_and_the_origin_are_set_by_clicks(user):
    user.send_events("m")
    for point in ((20, 200), (120, 200)):
        user.drag(point, point)
    for invalid in ("1.5", "1,500 m", "2 cubits", "0 m"):
        user.send_events(*invalid, "enter")
        assert user.project.calibration.scale is None
        user.send_events(*["delete"] * len(invalid))
    user.send_events(*"1,5 cm", "enter", "o")
    user.drag((20, 220), (20, 220))
    scale, origin = user.project.calibration.scale, user.project.calibration.origin
    assert isinstance(scale, Scale)
    assert (*scale.start, *scale.end, *origin) == pytest.approx(
        (20, 200, 120, 200, 20, 220), abs=0.6
    )
    assert (scale.length, user.project.calibration.unit, user.project.targets) == (1.5, "cm", {})
    user.send_events("z")
    assert (user.project.calibration.scale, user.project.calibration.origin) == (scale, None)


def test_random_keys_and_clicks_raise_no_error(user):
    keys = [*"abcdefghjklmnorsuxyz+-09", "tab", "up", "enter", "escape", "space", "left", "end"]
    actions = ["press", "move", "release", "grab", "pan", "wheel up", "wheel down"]
    random = np.random.default_rng(0)
    for _ in range(500):
        position = random.integers(-50, np.add(LAYOUT.size, 50)).tolist()
        mouse = Mouse(random.choice(actions, p=[0.3, 0.1, 0.4] + [0.05] * 4), *position, False)
        user.send_events(str(random.choice(keys)) if random.random() < 0.4 else mouse)
    assert user.editor.is_edited


@given(st.floats(1, 40), st.integers(0, 799), st.integers(0, 399))
def test_a_zoomed_image_is_aligned_with_box_coordinates(zoom, x, y):
    view, ramp = View((200, 100), (800, 400)), np.zeros((100, 200, 3), np.float32)
    ramp[..., :2] = np.dstack(np.meshgrid(np.arange(200) + 0.5, np.arange(100) + 0.5))
    anchor_point = view.point(x, y)
    view.zoom_by(zoom + 0.01, (x, y))
    assert view.point(x, y) == pytest.approx(anchor_point)
    assert view.picture(ramp)[200, 400, :2] == pytest.approx(view.point(400.5, 200.5), abs=0.05)


def test_an_initial_label_is_applied_when_its_target_is_drawn(clip):
    BlockingTracker.unblocked.set()
    with ExitStack() as stack:
        request = TrackingRequest(
            source=str(clip),
            labels={1: "ball"},
            project=Path("a.l2ecm"),
        )
        opened = ProjectOpener(request, stack, print, True).open_video(lambda fraction: None)
        project, reader = opened.project, opened.reader
        scheduler = TrackingScheduler(project, reader, BlockingTracker)
        editor = stack.enter_context(
            RecordingEditor(scheduler, reader.clone(), None, request.labels)
        )
        for target in (0, 1):
            editor.set_box(target, Box(10, 10, 20, 20))
        assert editor.labels == {0: "", 1: "ball"}
        editor.set_label(1, "cube")
        editor.set_box(1, Box(15, 10, 20, 20))
        assert editor.labels[1] == "cube"


def test_absence_ranges_are_marked_cleared_and_undone_with_one_key_each(user):
    user.send_events(*"g50", "enter")
    user.drag((10, 10), (30, 30))
    target = user.project.targets[0]
    user.send_events(*"g20", "enter", "b", *"g70", "enter", "t", *"60", "enter")
    user.wait_for_tracking()
    assert target.absences == (range(20), range(60, 71))
    assert (target.track.has_row == ~target.is_absent).all()
    user.send_events("c")
    assert target.absences == (range(20),)
    user.send_events("z", "i")
    assert target.absences == (range(20),)
    user.send_events("z", "z", "z", "w")  # The clip is one shot, which contains the keyframe.
    wait_until(lambda: user.controls.poll() or "keyframe on frame 50" in user.controls.hint)
    user.wait_for_tracking()
    assert target.track.has_row.all()


def test_the_first_calibration_points_set_the_reference_frame(user):
    user.send_events(*"g30", "enter", "m")
    user.drag((10, 10), (110, 10))
    user.send_events(*"1m", "enter", "right", "o")
    user.drag((50, 50), (50, 50))
    assert user.project.calibration.reference_frame == 30
    assert "frame 30" in user.controls.hint


def test_a_target_with_imported_metadata_is_not_removed_with_its_last_box(user):
    user.drag((10, 10), (30, 30))
    user.project.targets[0].metadata = {"shapes": [1]}
    user.send_events("x")
    assert user.project.targets[0].metadata == {"shapes": [1]}

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker import Box, Result, State
from tracker.app import editing
from tracker.app.canvas import Canvas
from tracker.app.controls import HELP
from tracker.app.inspector import draw_inspector
from tracker.app.layout import layout_for
from tracker.app.overlay import GROUND_TRUTH_COLOUR, STATE_COLOURS, Overlay
from tracker.drawing.annotators import BannerAnnotator
from tracker.drawing.style import Style
from tracker.drawing.surface import BgrSurface
from tracker.loop import TrackedFrame
from tracker.video.frames import Frame

image_sides = st.integers(1, 400)


def make_tracked_frame(index, box, state=State.TRACKING, size=(320, 240)):
    image = np.full((size[1], size[0], 3), 128, np.uint8)
    image.flags.writeable = False
    return TrackedFrame(Frame(index, index / 25, image), {0: Result(Box(*box), 0.5, state)}, 0.002)


@pytest.fixture
def drawn_text(monkeypatch):
    """Records the strings and the regions of all labels and captions."""
    calls = SimpleNamespace(strings=[], regions=[])

    def record_call(surface, text, region, *_):
        calls.strings.append(text)
        calls.regions.append(region)

    monkeypatch.setattr(BgrSurface, "draw_label", record_call)
    monkeypatch.setattr(BgrSurface, "draw_caption", record_call)
    return calls


@pytest.mark.parametrize("state", State)
def test_state_is_shown_by_colour_and_label(state, drawn_text):
    image = Overlay().draw(make_tracked_frame(0, (100, 100, 50, 50), state), size=(640, 480))
    assert tuple(image[250, 200]) == STATE_COLOURS[state]
    assert f"#0 {state} 50%" in drawn_text.strings
    assert "tracker 500 fps" in drawn_text.strings[0]


def test_ground_truth_box_and_centre_error_are_shown(drawn_text):
    overlay = Overlay(truth=np.array([[130, 140, 50, 50], [np.nan] * 4]))
    image = overlay.draw(make_tracked_frame(0, (100, 100, 50, 50), size=(1280, 720)))
    assert tuple(image[170, 180]) == GROUND_TRUTH_COLOUR
    for index in (1, 2):
        overlay.draw(make_tracked_frame(index, (100, 100, 50, 50)))
    assert " ".join(drawn_text.strings).count("error 50.0 px") == 1
    assert " ".join(drawn_text.strings).count("no true box") == 2


def test_trail_ends_at_last_lost_frame():
    overlay = Overlay()
    for index, state in enumerate([State.TRACKING, State.LOST, State.TRACKING, State.TRACKING]):
        image = overlay.draw(make_tracked_frame(index, (70 * index, 100, 20, 20), state))
    assert image[110, 185, 1] > 200
    assert tuple(image[110, 45]) == tuple(image[110, 115]) == (128, 128, 128)


def test_labels_of_coincident_targets_do_not_overlap(drawn_text):
    tracked = make_tracked_frame(0, (100, 30, 20, 50))
    Overlay().draw(tracked._replace(results=dict.fromkeys(range(4), tracked.results[0])))
    tops = [region.y for region in drawn_text.regions]
    assert len(tops) == 5  # Four labels and the status line.
    assert np.diff(sorted(tops)).min() >= Style.from_image_size((320, 240)).line_height


def test_font_size_scales_with_image():
    small, large = (Canvas(np.zeros((h, h * 16 // 9, 3), np.uint8)) for h in (240, 2160))
    assert small.line_height >= 15
    assert large.line_height >= 2160 / 40
    assert BannerAnnotator(small.style).measure_height(small, HELP) <= 240 / 4


@given(image_sides, image_sides, st.floats(-1e12, 1e12), st.floats(1e-3, 1e12), st.integers(1, 300))
def test_drawing_accepts_any_box_and_image_size(width, height, position, side, channel_count):
    tracked = make_tracked_frame(0, (position, position, side, side), size=(width, height))
    canvas = Canvas(Overlay().draw(tracked))
    canvas.draw_selection_handles(tracked.results[0].box)
    tracker = SimpleNamespace(
        feature_image=np.ones((5, 7, channel_count)), match_map=np.full((3, 3), -np.inf)
    )
    draw_inspector(canvas, tracker, "#0")
    canvas.banner(HELP, at_bottom=True)
    assert canvas.image.shape == (height, width, 3)


@given(st.integers(1, 8192), st.integers(1, 8192))
def test_window_fits_screen(width, height):
    size = layout_for((width, height), Box(0, 0, 1366, 768), editing.HELP, has_timeline=True).size
    assert 0 < size[0] < 1366
    assert 0 < size[1] < 700

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker import Box
from tracker.drawing.annotators import AnnotatedBox, BoxAnnotator, LabelAnnotator, TrailAnnotator
from tracker.drawing.style import Style
from tracker.drawing.surface import BgrSurface, PlanarSurface
from tracker.video.colour import ColourTags

STYLE = Style.from_image_size((320, 240))
BLUE, ORANGE = (255, 0, 0), (0, 152, 255)


def make_surface():
    return BgrSurface(np.zeros((240, 320, 3), np.uint8))


def make_black_planes(width, height):
    return [
        np.full((height, width), 16, np.uint8),
        *np.full((2, height // 2, width // 2), 128, np.uint8),
    ]


def annotate_all(surface, objects, style):
    for annotator in (TrailAnnotator(3), BoxAnnotator(4, is_outside=True), LabelAnnotator(style)):
        annotator.annotate(surface, objects)


@pytest.mark.parametrize(
    ("is_outside", "expected_columns"),
    [(True, [97, 98, 99, 150, 151, 152]), (False, [99, 100, 101, 149, 150, 151])],
)
def test_outline_has_requested_thickness_and_alignment(is_outside, expected_columns):
    surface = make_surface()
    objects = [AnnotatedBox(Box(100, 100, 50, 50), BLUE)]
    BoxAnnotator(3, is_outside=is_outside).annotate(surface, objects)
    assert np.flatnonzero(surface.image[125, :, 0]).tolist() == expected_columns


def test_displaced_label_has_leader_line():
    surface, box = make_surface(), Box(100, 100, 50, 50)
    for colour in [(9, 0, 0), (9, 0, 0), (0, 0, 255)]:
        assert not surface.image[..., 2].any()
        LabelAnnotator(STYLE).annotate(surface, [AnnotatedBox(box, colour, "target")])
    assert surface.image[99, 100, 2] > 0


@given(st.lists(st.tuples(st.integers(-5, 310), st.integers(-5, 230)), min_size=1, max_size=6))
def test_labels_never_occlude_boxes(corners):
    surface = make_surface()
    objects = [AnnotatedBox(Box(x, y, 30, 30), BLUE, "#0 tracking 99%") for x, y in corners]
    LabelAnnotator(STYLE).annotate(surface, objects)
    # The erosion removes the leader lines.
    is_label = cv2.erode(surface.image[..., 0], np.ones((5, 5)), borderValue=0) > 0
    assert is_label.any()
    for x, y in corners:
        assert not is_label[max(y, 0) : y + 30, max(x, 0) : x + 30].any()


def test_planar_and_bgr_surfaces_draw_the_same_image():
    style = Style.from_font_size(20)
    objects = [AnnotatedBox(Box(100, 100, 50, 50), ORANGE, "Машина", [(20, 200), (125, 125)])]
    bgr_surface, planes = make_surface(), make_black_planes(320, 240)
    annotate_all(bgr_surface, objects, style)
    annotate_all(PlanarSurface(planes, ColourTags()), objects, style)
    i420 = np.concatenate([plane.ravel() for plane in planes]).reshape(-1, 320)
    difference = cv2.absdiff(cv2.cvtColor(i420, cv2.COLOR_YUV2BGR_I420), bgr_surface.image)
    assert difference.sum() < 0.15 * bgr_surface.image.sum()


@given(
    st.integers(1, 100),
    st.integers(1, 100),
    st.floats(-1e12, 1e12),
    st.floats(1e-3, 1e12),
    st.text(),
)
def test_planar_surface_accepts_any_box_size_and_label(width, height, position, side, label):
    box = Box(position, position, side, side)
    surface = PlanarSurface(make_black_planes(2 * width, 2 * height), ColourTags())
    annotate_all(surface, [AnnotatedBox(box, ORANGE, label, [(0, 0), box.centre])], STYLE)

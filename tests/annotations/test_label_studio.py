from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.annotations.datasets import (
    FOOTAGE,
    get_box_frames,
    make_keyframe,
    make_region,
    make_task,
    read_objects,
    write_files,
)
from tracker.annotations.provenance import Provenance
from tracker.errors import InputError

REGION = make_region([make_keyframe(1)])


@pytest.fixture
def read_document(tmp_path):
    def write_and_read(document, footage=FOOTAGE):
        return read_objects(write_files(tmp_path, {"a.json": document}) / "a.json", footage)

    return write_and_read


def get_keyframes(annotation):
    is_keyframe = annotation.provenance == Provenance.KEYFRAME
    return np.flatnonzero(is_keyframe & ~annotation.absent).tolist()


def test_enabled_keyframes_are_interpolated_and_held(read_document):
    sequence = [make_keyframe(3), make_keyframe(7, x=30, enabled=False), make_keyframe(41)]
    (annotation,) = read_document([make_task([make_region(sequence)])])
    assert get_box_frames(annotation) == [*range(2, 7), *range(40, 50)]
    assert get_keyframes(annotation) == [2, 6, 40]
    assert_allclose(annotation.boxes[[4, 49]], [[64, 60, 32, 60], [32, 60, 32, 60]])
    assert np.flatnonzero(annotation.is_stated_absent).tolist() == [0, 1, *range(7, 40)]


def test_box_rotates_about_its_top_left_corner_by_the_shorter_arc(read_document):
    sequence = [make_keyframe(1, rotation=270), make_keyframe(3, rotation=0)]
    (annotation,) = read_document(make_task([make_region(sequence)]))
    assert_allclose(annotation.boxes[0], [32, 28, 60, 32])
    assert annotation.shapes[1].rotation == 315


def test_negative_size_is_normalised(read_document):
    (annotation,) = read_document(make_task([make_region([make_keyframe(1, width=-10)])]))
    assert_allclose(annotation.boxes[0], [0, 60, 32, 60])


@pytest.mark.parametrize(("frame_rate", "frames"), [(10, [10, 40]), (25, [4, 16]), (50, [2, 8])])
def test_frames_are_converted_from_the_configured_rate(read_document, frame_rate, frames):
    sequence = [make_keyframe(frame, frame_rate=frame_rate) for frame in (5, 17)]
    (annotation,) = read_document(make_task([make_region(sequence, frame_count=2 * frame_rate)]))
    assert get_keyframes(annotation) == frames
    assert get_box_frames(annotation) == list(range(frames[0], 50))


def test_region_with_a_misspelt_type_is_not_dropped(read_document):
    other_region = make_region([make_keyframe(1)], "car", type="VideoRectangle")
    objects = read_document(make_task([REGION, other_region]))
    assert [item.label for item in objects] == ["person", "car"]


def test_minimal_export_is_read(read_document):
    (annotation,) = read_document([{"video": "clip.mp4", "id": 1, "box": [REGION["value"]]}])
    assert (annotation.label, len(get_box_frames(annotation))) == ("person", 50)


@pytest.mark.parametrize(
    "video",
    ["/data/upload/1/0a1b2c3d-my clip.mp4", "/data/local-files/?d=a/my%20clip.mp4", "My Clip.webm"],
)
def test_task_is_selected_by_video_name(read_document, video):
    other_region = make_region([make_keyframe(1)], "car")
    tasks = [make_task([other_region], "other.mp4"), make_task([REGION], video)]
    assert read_document(tasks, replace(FOOTAGE, name="my clip.mp4"))[0].label == "person"


def test_latest_annotation_that_is_not_cancelled_is_selected(read_document):
    submissions = [
        {"result": [make_region([make_keyframe(1)], day)], "updated_at": f"2025-01-{day}"}
        for day in ("02", "01", "03")
    ]
    submissions[2]["was_cancelled"] = True
    task = {"data": {}, "annotations": submissions, "predictions": [{"result": [REGION]}]}
    assert read_document(task)[0].label == "02"
    assert read_document(task | {"annotations": []})[0].label == "person"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([make_task([REGION], "a.mp4"), make_task([REGION], "b.mp4")], r"2 tasks.*\(a, b\)"),
        (make_task([{"type": "rectanglelabels"}]), "no result of type videorectangle"),
        (make_task([make_region([make_keyframe(1, x=None)])]), r"sequence\[0\]\.x is invalid"),
        (make_task([make_region([make_keyframe(1), make_keyframe(3_000_000)])]), "2,000,000 boxes"),
    ],
)
def test_invalid_document_is_rejected(read_document, document, message):
    with pytest.raises(InputError, match=message):
        read_document(document)

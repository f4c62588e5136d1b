import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.outputs.projects import ABSENCE_START, ABSENCE_STOP, LOST_FRAMES, invoke_cli
from tests.video.clips import get_ground_truth_box, render_frame
from tracker import (
    Config,
    State,
    TrackerError,
    export,
    import_annotation,
    load_project,
    track_project,
)
from tracker.app.saved_projects import find_saved_project
from tracker.box import box_iou


def make_cvat_box(frame, keyframe=1, outside=0):
    x, y, w, h = get_ground_truth_box(frame if keyframe else 0)
    corners = f'xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"'
    return f'<box frame="{frame}" keyframe="{keyframe}" outside="{outside}" {corners}/>'


def format_rows(frames, template="{1},{2},{3},{4}\n"):
    return "".join(template.format(frame, *get_ground_truth_box(frame)) for frame in frames)


@pytest.mark.parametrize("name", ["csv", "cvat"])
def test_export_round_trips_to_the_same_project(project, clip, tmp_path, name):
    project.rename(0, "=ball")
    export(project, name, tmp_path / "labels")
    imported = import_annotation(clip, tmp_path / "labels")
    assert imported.is_finished
    assert list(imported.targets) == [0, 1]
    for target_id, actual in imported.targets.items():
        expected = project.targets[target_id]
        assert (actual.label, actual.keyframes) == (expected.label, expected.keyframes)
        assert actual.track.state_codes.tolist() == expected.track.state_codes.tolist()
        assert (actual.track.boxes == expected.track.boxes)[expected.track.is_located].all()
    assert not imported.targets[0].is_absent[LOST_FRAMES].any()  # The blur skips absent frames.


def test_mot_round_trip_keeps_target_numbers(project, clip, tmp_path):
    export(project, "mot", tmp_path / "gt.txt")
    imported = import_annotation(clip, tmp_path / "gt.txt")
    assert list(imported.targets) == [0, 1]
    assert imported.targets[1].keyframes[7] == get_ground_truth_box(7, 1)
    assert not imported.targets[1].is_absent.any()  # MOT cannot state an absence.
    assert imported.targets[1].pending == {(ABSENCE_START, ABSENCE_STOP)}


@pytest.mark.parametrize(
    "interpolated_frames", [[], [*range(6, 30)]], ids=["keyframes only", "interpolated"]
)
def test_tracking_fills_frames_between_cvat_keyframes(clip, tmp_path, interpolated_frames):
    boxes = [
        make_cvat_box(5),
        *(make_cvat_box(frame, 0) for frame in interpolated_frames),
        make_cvat_box(30),
        make_cvat_box(40, 1, 1),
    ]
    text = f'<annotations><track id="3" label="car">{"".join(boxes)}</track></annotations>'
    (tmp_path / "a.xml").write_text(text)
    output = invoke_cli("import", clip, tmp_path / "a.xml", "--project", tmp_path / "a.l2ecm")
    assert "l2ecm track" in output
    project = load_project(tmp_path / "a.l2ecm")
    target = project.targets[3]
    assert target.label == "car"
    assert target.keyframes == {5: get_ground_truth_box(5), 30: get_ground_truth_box(30)}
    assert target.absences == (range(5), range(40, 50))
    track_project(project)
    assert np.flatnonzero(target.track.has_row).tolist() == list(range(5, 40))
    assert min(box_iou(target.track.boxes[f], get_ground_truth_box(f)) for f in range(5, 40)) > 0.5
    with pytest.raises(TrackerError, match="exists already"):
        invoke_cli("import", clip, tmp_path / "a.xml", "--project", tmp_path / "a.l2ecm")


def test_partial_track_csv_keeps_rows_and_resumes_tracking(clip, tmp_path):
    text = "frame,time_s,target,x,y,width,height,confidence,state\n"
    text += format_rows(range(10), "{0},0,0,{1},{2},{3},{4},0.8,tracking\n")
    text += format_rows(range(10, 13), "{0},0,0,{1},{2},{3},{4},0.1,lost\n")
    text += format_rows(range(13, 30), "{0},0,0,{1},{2},{3},{4},0.7,tracking\n")
    (tmp_path / "track.csv").write_text(text)
    project = import_annotation(clip, tmp_path / "track.csv")
    target = project.targets[0]
    assert (list(target.keyframes), target.pending) == ([0], {(30, 50)})
    track_project(project)
    assert target.track[11] == (get_ground_truth_box(11), 0.1, State.LOST)
    assert target.track[20] == (get_ground_truth_box(20), 0.7, State.TRACKING)
    assert target.track.is_located[30:].all()


def test_all_boxes_are_keyframes_unless_every_is_given(clip, tmp_path):
    path = tmp_path / "boxes.txt"
    path.write_text(format_rows(range(21)) + "NaN,NaN,NaN,NaN\n" * 4 + format_rows(range(25, 50)))
    dense, sparse = (import_annotation(clip, path, every=n).targets[0] for n in (1, 10))
    assert len(dense.keyframes) == 46
    assert sorted(sparse.keyframes) == [0, 10, 20, 34, 44, 49]
    assert sparse.track == dense.track
    assert sparse.pending == {(21, 25)}  # NaN may be a tracker's loss, so it is not an absence.


def test_imported_boxes_survive_another_target_and_new_settings(clip, tmp_path):
    path = tmp_path / "boxes.txt"
    path.write_text(
        "".join(f"{50 + frame},{60 + frame % 3},30,30\n" for frame in range(20)) + "NaN\n" * 30
    )
    project = import_annotation(clip, path, every=10, end=25)
    imported_boxes = project.targets[0].track.boxes[:20].copy()
    project.set_keyframe(1, 0, get_ground_truth_box(0, 1))
    project.set_settings(Config(method="tuzel"))
    track_project(project)
    assert project.targets[0].track.has_row[:25].all()
    assert (project.targets[0].track.boxes[:20] == imported_boxes).all()


def test_row_count_mismatch_requires_first_frame_or_end(clip, tmp_path):
    path = tmp_path / "boxes.txt"
    path.write_text(format_rows(range(20, 50)))
    with pytest.raises(TrackerError, match="first_frame=20"):
        import_annotation(clip, path)
    target = import_annotation(clip, path, first_frame=20).targets[0]
    assert (target.keyframes[20], target.pending) == (get_ground_truth_box(20), {(0, 20)})
    assert import_annotation(clip, path, end=30).is_finished


def test_spreadsheet_ids_and_keyframe_flags_may_be_floats(clip, tmp_path):
    text = "Frame,Track ID,Class,Keyframe,x,y,w,h\n" + format_rows(
        [0], "{0},4.0,car,0.0,{1},{2},{3},{4}\n"
    )
    (tmp_path / "a.csv").write_text(text + format_rows([9], "{0},4.0,car,1.0,{1},{2},{3},{4}\n"))
    target = import_annotation(clip, tmp_path / "a.csv").targets[4]
    assert (target.label, list(target.keyframes)) == ("car", [9])


def test_json_lines_may_have_float_indices_and_null_labels(clip, tmp_path):
    row = '"target":4.0,"x":5,"y":6,"width":7,"height":8,"state":"tracking","label":null'
    (tmp_path / "a.jsonl").write_text(f'{{"frame":9.0,{row}}}\n')
    assert import_annotation(clip, tmp_path / "a.jsonl").targets[4].keyframes == {9: (5, 6, 7, 8)}


@pytest.mark.parametrize(
    ("column", "cell", "is_absent"),
    [("absent", "1", True), ("lost", "1", False), ("state", "lost", False)],
)
def test_another_trackers_loss_is_not_an_absence(clip, tmp_path, column, cell, is_absent):
    (tmp_path / "a.csv").write_text(f"frame,x,y,w,h,{column}\n0,5,6,7,8,0\n1,5,6,7,8,{cell}\n")
    target = import_annotation(clip, tmp_path / "a.csv").targets[0]
    assert target.is_absent[1] == is_absent
    assert not target.track.is_located[1]


def test_api_accepts_integer_object_id_and_validates_first_frame(clip, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("frame,id,x,y,w,h\n" + format_rows(range(50), "{0},4,{1},{2},{3},{4}\n"))
    assert list(import_annotation(clip, path, object_id=4).targets) == [4]
    with pytest.raises(TrackerError, match="`first_frame` must be from 0 to"):
        import_annotation(clip, path, first_frame=-5)


def test_forced_import_backs_up_the_existing_project(project_path, clip):
    original_bytes = project_path.read_bytes()
    Path("a.txt").write_text(format_rows(range(50)))
    assert "kept as" in invoke_cli("import", clip, "a.txt", "--project", project_path, "--force")
    assert Path("clip.l2ecm.old").read_bytes() == original_bytes != project_path.read_bytes()


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_default_project_path_is_found_by_find_saved(project_path, clip):
    Path("a.txt").write_text(format_rows(range(50)))
    Path("linked.mp4").symlink_to(clip)
    Path("take.2").mkdir()
    for frame in range(50):
        cv2.imwrite(f"take.2/{frame}.jpg", render_frame(frame))
    for video, name in (("linked.mp4", "linked.l2ecm"), ("take.2", "take.2.l2ecm")):
        assert f"Saved {name}." in invoke_cli("import", video, "a.txt")
        assert find_saved_project(Path(video))[0] == Path(name)

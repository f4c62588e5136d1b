import json
from xml.etree import ElementTree

import cv2
import motmetrics
import numpy as np
import pytest
import supervision
import yaml
from pycocotools.coco import COCO

from tests.outputs.projects import (
    ABSENCE_START,
    ABSENCE_STOP,
    LOST_FRAMES,
    UNCERTAIN_FRAMES,
    add_finished_target,
    get_expected_boxes,
    invoke_cli,
    read_csv_rows,
    set_state,
)
from tests.video.clips import decode_frame_index, get_ground_truth_box, render_frame
from tracker import State, TrackerError, export, import_annotation, new_project
from tracker.annotations import read_annotation

UNSAFE_LABEL = '../=x: [<&"é\x07'


def test_coco_loads_in_pycocotools(project_path, tmp_path):
    invoke_cli("export", project_path, "--format", "coco", "--out", "set")
    coco = COCO(tmp_path / "set/annotations/instances_default.json")
    boxes = {
        (item["image_id"] - 1, item["track_id"]): tuple(item["bbox"]) for item in coco.anns.values()
    }
    assert boxes == get_expected_boxes()
    classes = {
        (item["track_id"], coco.cats[item["category_id"]]["name"]) for item in coco.anns.values()
    }
    assert classes == {(0, "ball"), (1, "cube")}
    assert coco.imgs[8] == {"id": 8, "file_name": "frame_000007.jpg", "width": 320, "height": 240}
    assert not (tmp_path / "set/images").exists()


@pytest.mark.parametrize("name", ["coco", "yolo"])
def test_dataset_with_images_loads_in_supervision(project_path, tmp_path, name):
    invoke_cli("export", project_path, "--format", name, "--out", "set", "--frames")
    if name == "coco":
        dataset = supervision.DetectionDataset.from_coco(
            "set/images", "set/annotations/instances_default.json"
        )
    else:
        dataset = supervision.DetectionDataset.from_yolo(
            "set/images", "set/labels", "set/data.yaml"
        )
    loaded_boxes = {
        (decode_frame_index(image), int(class_id)): (*box[:2], *(box[2:] - box[:2]))
        for _, image, detections in dataset
        for class_id, box in zip(detections.class_id, detections.xyxy, strict=True)
    }
    assert dataset.classes == ["ball", "cube"]
    assert loaded_boxes == {
        key: pytest.approx(box, abs=0.01) for key, box in get_expected_boxes().items()
    }


def test_mot_loads_in_motmetrics(project_path, tmp_path):
    invoke_cli("export", project_path, "--format", "mot", "--out", "gt.txt")
    assert (tmp_path / "gt.txt").read_text().startswith("1,1,41.000,61.000,40.000,40.000,1,1,1\n")
    rows = motmetrics.io.loadtxt("gt.txt", fmt="mot16", min_confidence=1)
    boxes = rows[["X", "Y", "Width", "Height"]].iterrows()
    assert {(frame - 1, n - 1): tuple(box) for (frame, n), box in boxes} == get_expected_boxes()


def test_csv_and_json_lines_have_the_same_rows(project, tmp_path):
    export(project, "csv", tmp_path / "a.csv")
    export(project, "jsonl", tmp_path / "a.jsonl")
    rows = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    assert [(row["frame"], row["target"]) for row in rows] == [
        (f, n) for f in range(50) for n in (0, 1)
    ]
    boxes = {
        (item["frame"], item["target"]): tuple(item.values())[3:7] for item in rows if item["x"]
    }
    assert boxes == get_expected_boxes()
    assert {row["state"] for row in rows if row["x"] is None} == {"lost", "absent"}
    for row, cells in zip(rows, read_csv_rows(tmp_path / "a.csv"), strict=True):
        assert {
            name: type(row[name])(cell) if cell else None for name, cell in cells.items()
        } == row


def interpolate_like_cvat(track):
    """Return each frame's corners: linear between keyframes, and constant after the last."""
    keyframes = [box for box in track if box.get("keyframe") == "1"]
    corners = {}
    for keyframe, next_keyframe in zip(keyframes, [*keyframes[1:], None], strict=True):
        if keyframe.get("outside") == "0":
            start, end = (
                [float(box.get(name)) for name in ("xtl", "ytl", "xbr", "ybr")]
                for box in (keyframe, keyframe if next_keyframe is None else next_keyframe)
            )
            stop_frame = 50 if next_keyframe is None else int(next_keyframe.get("frame"))
            frames = range(int(keyframe.get("frame")), stop_frame)
            corners |= dict(zip(frames, np.linspace(start, end, len(frames), False), strict=True))
    return corners


def test_cvat_keyframes_reproduce_the_track(project_path, tmp_path):
    invoke_cli("export", project_path, "--format", "cvat", "--out", "a.xml")
    tracks = ElementTree.parse("a.xml").findall("track")
    interpolated = {
        (f, n): box for n in (0, 1) for f, box in interpolate_like_cvat(tracks[n]).items()
    }
    corners = {key: (x, y, x + w, y + h) for key, (x, y, w, h) in get_expected_boxes().items()}
    assert interpolated == {key: pytest.approx(box, abs=2) for key, box in corners.items()}
    assert len(tracks[0].findall("box[@keyframe='1']")) < 15
    annotation = read_annotation("a.xml", object_id="ball")
    assert np.flatnonzero(annotation.absent).tolist() == list(LOST_FRAMES)
    invoke_cli("export", project_path, "--format=cvat", "--out=a.xml", "--tolerance=inf", "--force")
    keyframes = ElementTree.parse("a.xml").findall("track[@label='cube']/box[@keyframe='1']")
    assert [(int(box.get("frame")), box.get("outside")) for box in keyframes] == [
        (0, "0"),
        (ABSENCE_START, "1"),
        (ABSENCE_STOP, "0"),
    ]


def test_cvat_tolerance_holds_for_jitter_before_a_loss(clip, tmp_path):
    project = new_project(clip)
    boxes = [(x, 50, 20, 20) for x in [100] * 18 + [101.9, 98.1] + [100] * 30]
    set_state(add_finished_target(project, 0, boxes), range(20, 50), State.LOST)
    export(project, "cvat", tmp_path / "a.xml")
    interpolated = interpolate_like_cvat(ElementTree.parse(tmp_path / "a.xml").find("track"))
    assert [interpolated[n][0] for n in range(20)] == pytest.approx(
        [box[0] for box in boxes[:20]], abs=2
    )


def test_sure_and_every_select_frames_and_remove_stale_files(project, tmp_path):
    export(project, "yolo", tmp_path, frames=True)
    export(project, "yolo", tmp_path, frames=True, sure=True, every=2, overwrite=True)
    expected_frames = [
        frame for frame in range(50) if frame not in (*LOST_FRAMES, *UNCERTAIN_FRAMES)
    ][::2]
    for directory in ("images", "labels"):
        assert (
            sorted(int(path.stem[6:]) for path in (tmp_path / directory).iterdir())
            == expected_frames
        )


def test_image_names_are_kept_and_boxes_are_clipped(tmp_path):
    (tmp_path / "images").mkdir()
    for frame, name in enumerate(("b9.png", "b10.png", "b11.v2.png")):
        cv2.imwrite(tmp_path / "images" / name, render_frame(frame))
    project = new_project(tmp_path / "images")
    add_finished_target(project, 0, [get_ground_truth_box(0), (-16, 216, 48, 48), (400, 0, 9, 9)])
    export(project, "yolo", tmp_path / "set")
    labels = {path.name: path.read_text() for path in (tmp_path / "set/labels").iterdir()}
    assert labels.keys() == {"b9.txt", "b10.txt", "b11.v2.txt"}
    assert (labels["b10.txt"], labels["b11.v2.txt"]) == (
        "0 0.050000 0.950000 0.100000 0.100000\n",
        "",
    )
    with pytest.raises(TrackerError, match="an input"):
        export(project, "yolo", tmp_path, frames=True, overwrite=True)


def test_labels_are_escaped_and_never_used_in_paths(project, tmp_path):
    project.rename(0, UNSAFE_LABEL)
    project.rename(1, "-2+3")
    output_directory, escaped_label = tmp_path / "out", UNSAFE_LABEL.replace("\x07", "\\x07")
    output_directory.mkdir()
    for name in ("csv", "jsonl", "cvat", "coco", "yolo"):
        export(project, name, output_directory / name)
    assert list(tmp_path.iterdir()) == [output_directory]
    assert not [path for path in output_directory.rglob("*") if "=" in path.name]
    assert [row["label"] for row in read_csv_rows(output_directory / "csv")[:2]] == [
        escaped_label,
        "'-2+3",
    ]
    first_json_line = (output_directory / "jsonl").read_bytes().splitlines()[0]
    assert json.loads(first_json_line)["label"] == UNSAFE_LABEL
    assert ElementTree.parse(output_directory / "cvat").find("track").get("label") == escaped_label
    yolo_config = yaml.safe_load((output_directory / "yolo/data.yaml").read_text())
    assert yolo_config["names"] == ["-2+3", escaped_label]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--format=voc --out=a", "choose from csv, jsonl, mot, cvat, label-studio, coco, yolo"),
        ("--format=mot --out=a.txt --frames", "for the formats coco and yolo"),
        ("--format=mot --out=a.txt --target=2", "no target '2'"),
        ("--format=csv --out=clip.l2ecm --force", r"use the suffix \.csv"),
        ("--format=yolo --out=clip.l2ecm --force", "not a directory"),
        ("--format=yolo --out=a --every=0", "1 or more"),
    ],
)
def test_invalid_options_raise_and_write_nothing(project_path, tmp_path, options, message):
    initial_paths = set(tmp_path.iterdir())
    with pytest.raises(TrackerError, match=message):
        invoke_cli("export", project_path, *options.split())
    assert set(tmp_path.iterdir()) == initial_paths


@pytest.mark.parametrize("name", ["coco", "yolo"])
def test_training_set_skips_frames_on_which_one_target_is_not_tracked(project, tmp_path, name):
    project.targets[1].track[10:20] = None
    dataset = export(project, name, tmp_path / "set")
    assert dataset.frames.tolist() == [*range(10), *range(20, 50)]


def test_imported_frames_are_exported_unless_an_added_target_is_not_tracked(project, tmp_path):
    export(project, "coco", tmp_path / "first")
    imported = import_annotation(project.video.path, tmp_path / "first")
    assert len(export(imported, "coco", tmp_path / "second").frames) == 50
    imported.set_keyframe(2, 7, (5, 5, 20, 20))
    assert export(imported, "coco", tmp_path / "third").frames.tolist() == [7]

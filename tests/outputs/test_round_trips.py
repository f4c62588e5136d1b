"""What an annotation tool hands over is imported, saved, loaded and exported unchanged."""

import json
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.outputs.projects import invoke_cli
from tracker import (
    Box,
    Result,
    State,
    TrackerError,
    export,
    import_annotation,
    load_project,
    save_project,
)
from tracker.annotations import read_annotation
from tracker.annotations.shapes import Shape, encode_mask

LABELS = """<labels>
  <label><name>person</name><color>#aa0000</color><attributes><attribute><name>colour</name>
    <input_type>select</input_type><values>red\nblue</values></attribute></attributes></label>
  <label><name>unused</name></label><label><name>car</name></label>
  <label><name>nose</name><parent>person</parent></label>
</labels>"""
CUBOID = " ".join(
    f'{axis}{corner}{face}="{20 + 30 * (axis + side in ("xr", "yb")) + 5 * int(face)}"'
    for face in "12"
    for corner in ("tl", "bl", "tr", "br")
    for axis, side in zip("xy", corner[::-1], strict=True)
)
GEOMETRY_AND_BOUNDS = {
    "box": ('xtl="30" ytl="80" xbr="110" ybr="100" rotation="90"', (60, 50, 20, 80)),
    "ellipse": ('cx="50" cy="60" rx="20" ry="10" rotation="90"', (40, 40, 20, 40)),
    "polygon": ('points="10,10;90,12.5;50,60"', (10, 10, 80, 50)),
    "polyline": ('points="10,20;90,20"', (10, 19.5, 80, 1)),
    "points": ('points="10,20"', (9.5, 19.5, 1, 1)),
    "cuboid": (CUBOID, (25, 25, 35, 35)),
    "mask": ('rle="1, 4, 1" left="7" top="9" width="3" height="2"', (7, 9, 3, 2)),
}


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_cvat(body, meta="", name="in.xml"):
    text = f"<annotations><meta><job>{meta}{LABELS}</job></meta>{body}</annotations>"
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def make_track(elements, track_id=0, label="person"):
    return f'<track id="{track_id}" label="{label}" source="manual" group_id="3">{elements}</track>'


def make_box(frame, x=10, outside=0):
    corners = f'xtl="{x}" ytl="10" xbr="{x + 20}" ybr="30"'
    flags = f'keyframe="1" outside="{outside}" occluded="0" z_order="0"'
    return f'<box frame="{frame}" {flags} {corners}/>'


def import_and_reload(clip, annotation, **options):
    save_project(import_annotation(clip, annotation, **options), "saved.l2ecm")
    return load_project("saved.l2ecm")


def normalise_element(element):
    """Return an element as nested tuples, without number formatting or our own XML attributes."""

    def parse_value(text):
        is_numeric = re.fullmatch(r"[-\d.,; ]+", text)
        return [float(number) for number in re.findall(r"[-\d.]+", text)] if is_numeric else text

    values = {
        name: parse_value(text) for name, text in element.items() if not name.startswith("l2ecm")
    }
    children = list(map(normalise_element, element))
    return element.tag, values, (element.text or "").strip(), children


def read_elements(path, query):
    return list(map(normalise_element, ElementTree.parse(path).findall(query)))


@pytest.mark.parametrize("kind", GEOMETRY_AND_BOUNDS)
def test_cvat_shape_has_a_bounding_box_and_is_exported_unchanged(clip, kind):
    geometry, bounds = GEOMETRY_AND_BOUNDS[kind]
    elements = "".join(
        f'<{kind} frame="{frame}" keyframe="{int(frame != 3)}" outside="{int(frame == 6)}" '
        f'occluded="{int(frame == 4)}" {geometry} z_order="2">'
        f'<attribute name="colour">{"red" if frame < 5 else "a&lt;\n&amp;é"}</attribute></{kind}>'
        for frame in range(2, 7)
    )
    path = write_cvat(make_track(elements, track_id=7))
    project = import_and_reload(clip, path)
    target = project.targets[7]
    assert np.flatnonzero(target.track.is_located).tolist() == [2, 3, 4, 5]
    assert target.track.boxes[4] == pytest.approx(bounds)
    export(project, "cvat", "out.xml")
    assert read_elements("out.xml", "track") == read_elements(path, "track")
    assert read_elements("out.xml", ".//labels") == read_elements(path, ".//labels")


def test_skeleton_keeps_its_points_and_their_flags(clip):
    joints = "".join(
        f'<points label="{label}" keyframe="1" outside="{outside}" occluded="{occluded}" '
        f'points="{position}"><attribute name="side">{label}</attribute></points>'
        for label, outside, occluded, position in (
            ("nose", 0, 1, "10,20"),
            ("ear", 1, 0, "0,0"),
            ("chin", 0, 0, "30,50"),
        )
    )
    path = write_cvat(make_track(f'<skeleton frame="49" keyframe="1">{joints}</skeleton>'))
    project = import_and_reload(clip, path)
    assert project.targets[0].keyframes == {49: (10, 20, 20, 30)}
    export(project, "cvat", "out.xml")
    assert read_elements("out.xml", ".//points") == read_elements(path, ".//points")


def test_shape_follows_a_corrected_box(clip):
    polygon = '<polygon frame="0" points="10,10;30,10;20,30"><attribute name="a">b</attribute>'
    project = import_and_reload(clip, write_cvat(make_track(f"{polygon}</polygon>")))
    project.set_keyframe(0, 1, (100, 50, 40, 20))
    export(project, "cvat", "out.xml")
    _, values, _, children = read_elements("out.xml", "track/polygon")[1]
    assert values["points"] == [100, 50, 140, 50, 120, 70]
    assert children == [("attribute", {"name": "a"}, "b", [])]


@settings(derandomize=True, max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from(["box", "ellipse"]), st.floats(-180, 180))
def test_bounds_enclose_the_outline_and_masks_round_trip(seed, kind, rotation):
    generator = np.random.default_rng(seed)
    x, y, width, height = generator.uniform(5, 90, 4)
    points = (x, y, width, height) if kind == "ellipse" else (x, y, x + width, y + height)
    shape = Shape(kind, points, rotation)
    outline = shape.get_outline()
    corners = (*outline.min(axis=0), *outline.max(axis=0))
    assert shape.get_bounds().corners == pytest.approx(corners, abs=0.5)
    mask = generator.random((6, 9)) < 0.5
    mask[0, 0] = mask[-1, -1] = True
    assert (encode_mask(np.pad(mask, 2)).decode_mask() == mask).all()
    doubled = encode_mask(mask).fit_to_box(Box(4, 5, 18, 12))
    assert (doubled.decode_mask()[::2, ::2] == mask).all()


def test_frames_outside_a_cvat_job_are_unknown_and_the_job_is_kept(clip):
    elements = make_box(15) + make_box(16) + make_box(17, x=40, outside=1)
    path = write_cvat(
        make_track(elements), "<start_frame>10</start_frame><stop_frame>29</stop_frame>"
    )
    project = import_and_reload(clip, path)
    expected_absence = [*range(10, 15), *range(17, 30)]
    assert np.flatnonzero(project.targets[0].is_absent).tolist() == expected_absence
    export(project, "cvat", "out.xml")
    assert read_elements("out.xml", "track") == read_elements(path, "track")
    target = import_annotation(clip, "out.xml").targets[0]
    assert np.flatnonzero(target.is_absent).tolist() == expected_absence


def test_frames_between_sparse_cvat_keyframes_are_interpolated_and_pending(clip):
    project = import_and_reload(clip, write_cvat(make_track(make_box(0) + make_box(49, x=108))))
    target = project.targets[0]
    assert (target.track[10].box.x, target.track[10].state) == (30, State.UNCERTAIN)
    assert target.pending == {(1, 49)}
    export(project, "cvat", "out.xml")
    assert read_elements("out.xml", "track/*[@keyframe='1']") == read_elements("in.xml", "track/*")


def test_cvat_images_keep_their_shapes_and_tags(clip):
    def make_image(frame):
        shapes = "".join(
            f'<box label="car" source="manual" occluded="0" xtl="{x}" ytl="10" xbr="{x + 20}" '
            f'ybr="30" z_order="0"/>'
            for x in (10 + frame, 200 - frame)
        )
        tag = '<tag label="unused" source="manual"/>' * (frame == 1)
        size = 'width="320" height="240"'
        return f'<image id="{frame}" name="frame_{frame:06d}" {size}>{shapes}{tag}</image>'

    path = write_cvat("".join(map(make_image, range(3))))
    project = import_and_reload(clip, path)
    assert [target.track.boxes[2, 0] for target in project.targets.values()] == [12, 198]
    export(project, "cvat", "out.xml")
    assert read_elements("out.xml", "*[box]") == read_elements(path, "image")


def test_class_ids_follow_the_label_list_whichever_classes_are_used(clip):
    car, person = make_track(make_box(0), 0, "car"), make_track(make_box(0), 1)
    for name, body, targets in (("a", car + person, "car"), ("b", car, None)):
        export(import_and_reload(clip, write_cvat(body)), "yolo", name, targets=targets)
        config = yaml.safe_load(Path(name, "data.yaml").read_text())
        assert config["names"] == ["person", "unused", "car"]
        assert Path(name, "labels/frame_000000.txt").read_text().startswith("2 ")


def test_class_ids_do_not_depend_on_the_selected_targets(project_path):
    invoke_cli("export", project_path, "--format=yolo", "--out=a", "--target=cube")
    invoke_cli("export", project_path, "--format=yolo", "--out=b", "--classes=x,y,ball,cube")
    first_ids = [Path(name, "labels/frame_000000.txt").read_text()[0] for name in "ab"]
    assert first_ids == ["1", "2"]
    with pytest.raises(TrackerError, match="lacks the class 'cube'"):
        invoke_cli("export", project_path, "--format=yolo", "--out=c", "--classes=ball")


MOT_ROWS = [
    [1, 1, 30, 80, 80, 20, 1, 1, 1],
    [1, 4, 180, 90.25, 80, 40, 0, 3, 0.25],
    [2, 1, 32, 80, 80, 20, 1, 1, 0],
    [2, 4, 182, 90, 80, 40, 0, 3, 1],
    [6, 1, -40, 80, 20, 20, 1, 1, 1],
]


@pytest.mark.parametrize(
    ("class_list", "labels", "x"),
    [("dog\ncat\nbird\nfox", ["dog", "bird"], 32), (None, ["pedestrian", "car"], 31)],
    ids=["CVAT", "MOTChallenge"],
)
def test_mot_keeps_classes_visibility_and_ignored_rows(clip, class_list, labels, x):
    Path("gt").mkdir()
    np.savetxt("gt/gt.txt", MOT_ROWS, fmt="%g", delimiter=",")
    if class_list:
        Path("gt/labels.txt").write_text(class_list)
    project = import_and_reload(clip, "gt/gt.txt")
    assert [target.label for target in project.targets.values()] == labels
    assert project.targets[0].track[1].box.x == x
    assert not any(target.is_absent.any() for target in project.targets.values())
    for _ in range(2):
        export(project, "mot", "out.txt", overwrite=True)
        assert np.loadtxt("out.txt", delimiter=",").tolist() == MOT_ROWS
        project = import_and_reload(clip, "out.txt")
        assert [target.label for target in project.targets.values()] == labels
        assert project.targets[0].track[1].box.x == x
    export(project, "cvat", "out.xml")
    assert ElementTree.parse("out.xml").find("track/box[@frame='1']").get("occluded") == "1"
    assert read_annotation("gt/gt.txt", object_id="1").absent[1]
    assert np.isnan(read_annotation("gt/gt.txt", object_id="4").boxes).all()


@pytest.mark.parametrize(
    ("labels", "expected_ids"),
    [
        (("car", "person"), [3, 1]),
        (("ball", "Pedestrian"), [9, 1]),
        (("ball", "car"), [9, 3]),
        (("cube", "ball"), [2, 1]),
    ],
)
def test_mot_class_ids_are_motchallenges(project, clip, labels, expected_ids):
    """TrackEval scores class 1 alone, and rejects IDs above 13. Datumaro reads gt/labels.txt."""
    for target_id, label in enumerate(labels):
        project.rename(target_id, label)
    export(project, "mot", "sequence/")
    class_ids = np.loadtxt("sequence/gt/gt.txt", delimiter=",", usecols=7, dtype=int)[:2].tolist()
    names = Path("sequence/gt/labels.txt").read_text().splitlines()
    assert (class_ids, tuple(names[index - 1] for index in class_ids)) == (expected_ids, labels)
    fields = dict(line.split("=") for line in Path("sequence/seqinfo.ini").read_text().split()[1:])
    assert (len(fields), fields["seqLength"], fields["frameRate"]) == (7, "50", "25")


def test_trackeval_scores_the_person_and_not_the_car(project):
    trackeval = pytest.importorskip("trackeval")
    project.rename(0, "car")
    project.rename(1, "person")
    export(project, "mot", "truth/clip/")
    Path("results/ours/data").mkdir(parents=True)
    export(project, "mot", "results/ours/data/clip.txt", targets="person")
    options = {"GT_FOLDER": "truth", "TRACKERS_FOLDER": "results", "SEQ_INFO": {"clip": None}}
    dataset = trackeval.datasets.MotChallenge2DBox(options | {"SKIP_SPLIT_FOL": True})
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("ours", "clip"), "pedestrian")
    assert data["num_gt_dets"] == project.targets[1].track.is_located.sum()
    assert trackeval.metrics.CLEAR().eval_sequence(data)["MOTA"] == 1


def test_missing_mot_rows_are_tracked_and_are_not_background(clip):
    Path("a.txt").write_text(
        "".join(f"{n + 1},1,{n + 11},101,32,32,1,1,1\n" for n in range(0, 50, 5))
        + "11,2,200,50,9,9,1,1,1\n"
    )
    project = import_and_reload(clip, "a.txt")
    target = project.targets[0]
    assert not target.is_absent.any()
    assert target.pending == {(start, start + 4) for start in range(1, 50, 5)}
    for is_sure in (False, True):
        dataset = export(project, "yolo", f"set{is_sure}", sure=is_sure)
        assert dataset.frames.tolist() == list(range(0, 50, 5))


def test_detections_without_ids_are_associated_by_position(clip):
    rows = [(n, 10 + 3 * n, 100) for n in range(1, 7)] + [(n, 250, 100) for n in range(7, 13)]
    rows += [(n, 200 - 9 * n, 20) for n in range(1, 13) if n != 5]
    Path("det.txt").write_text("".join(f"{n},-1,{x},{y},30,30,0.9,-1,-1,-1\n" for n, x, y in rows))
    targets = import_and_reload(clip, "det.txt").targets.values()
    assert sorted(sorted(target.keyframes) for target in targets) == [
        [*range(6)],
        [0, 1, 2, 3, *range(5, 12)],
        [*range(6, 12)],
    ]


@pytest.mark.parametrize(
    ("format_name", "out"),
    [(name, f"{name}.zip") for name in ("cvat", "mot", "coco", "yolo")]
    + [("csv", "a.csv"), ("jsonl", "a.jsonl"), ("mot", "gt.txt"), ("mot", "sequence/")]
    + [("coco", "coco"), ("yolo", "yolo"), ("label-studio", "a.json")],
)
def test_each_export_is_imported_with_the_same_boxes_and_labels(project, clip, format_name, out):
    options = {"tolerance_px": 0} if format_name == "label-studio" else {}
    export(project, format_name, out, **options)
    imported = import_annotation(clip, out)
    assert list(imported.targets) == [0, 1]
    for target_id, actual in imported.targets.items():
        expected = project.targets[target_id]
        is_located = expected.track.is_located
        assert actual.label == expected.label
        assert actual.track.is_located.tolist() == is_located.tolist()
        assert actual.track.boxes[is_located] == pytest.approx(
            expected.track.boxes[is_located], abs=0.01
        )
        assert not (actual.is_absent & ~expected.is_absent).any()


def test_archives_have_the_layout_that_cvat_uploads(project):
    export(project, "mot", "mot.zip")
    export(project, "cvat", "cvat.zip")
    with zipfile.ZipFile("mot.zip") as mot, zipfile.ZipFile("cvat.zip") as cvat:
        assert cvat.namelist() == ["annotations.xml"]
        assert mot.namelist() == ["gt/gt.txt", "gt/labels.txt", "seqinfo.ini"]
        assert mot.read("gt/gt.txt").startswith(b"1,1,40.00,60.00,40.00,40.00,1,1,1\n")


@pytest.mark.parametrize("format_name", ["csv", "jsonl", "cvat"])
def test_untracked_and_lost_frames_never_become_absent(project, clip, format_name):
    project.set_keyframe(2, 20, (5, 5, 20, 20))
    project.mark_absent(2, 3, 6)
    project.mark_absent(2, 30, 35)
    project.targets[2].track[10:12] = Result(Box(5, 5, 20, 20), 0.1, State.LOST)
    export(project, format_name, "labels")
    target = import_annotation(clip, "labels").targets[2]
    assert np.flatnonzero(target.is_absent).tolist() == [3, 4, 5, *range(30, 35)]
    assert np.flatnonzero(target.track.has_row).tolist() == [10, 11, 20]


@pytest.mark.parametrize(
    ("element", "message"),
    [
        ('<polygon frame="0" points="1,2;3"/>', "3 coordinates do not define"),
        ('<ellipse frame="0" cx="nan" cy="1" rx="1" ry="1"/>', "not a finite number"),
        ('<mask frame="0" rle="9,9" left="0" top="0" width="2" height="2"/>', "do not fit"),
        ('<mask frame="0" rle="1" left="0" top="0" width="1e8" height="9"/>', "pixels, not"),
    ],
)
def test_invalid_shape_is_reported_with_its_line(clip, element, message):
    with pytest.raises(TrackerError, match=rf"in\.xml, line 7: .*{message}"):
        import_annotation(clip, write_cvat(make_track(element)))


def test_invalid_stored_shape_is_reported(clip):
    import_and_reload(clip, write_cvat(make_track('<points frame="0" points="5,5"/>')))
    document = json.loads(Path("saved.l2ecm").read_bytes())
    document["targets"][0]["metadata"]["annotations"]["shapes"]["0"]["points"] = [1]
    Path("saved.l2ecm").write_text(json.dumps(document))
    with pytest.raises(TrackerError, match="annotation metadata is invalid"):
        export(load_project("saved.l2ecm"), "cvat", "out.xml")

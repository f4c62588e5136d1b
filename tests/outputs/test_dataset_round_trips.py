"""COCO, YOLO and Label Studio, through import, a saved project and export."""

import json
import shutil
from itertools import count
from pathlib import PurePosixPath

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from pycocotools.coco import COCO

from tests.annotations.datasets import make_coco, make_keyframe, make_region, make_task, write_files
from tests.outputs.projects import LOST_FRAMES, add_finished_target, get_expected_boxes
from tracker import export, import_annotation, load_project, new_project, save_project
from tracker.annotations.coco import ANNOTATIONS_FILE


@pytest.fixture
def convert(clip, tmp_path):
    """Import a path, save and load the project, and return the path of its export."""
    numbers = count()

    def import_and_export(path, format_name):
        number = next(numbers)
        save_project(import_annotation(clip, path), tmp_path / f"{number}.l2ecm")
        out = tmp_path / (f"{number}.json" if format_name == "label-studio" else f"out{number}")
        export(load_project(tmp_path / f"{number}.l2ecm"), format_name, out)
        return out

    return import_and_export


def get_boxes(project):
    return {
        (frame, target_id): tuple(result.box)
        for target_id, target in project.targets.items()
        for frame in range(project.frame_count)
        if (result := target.track[frame]) and result.state != "lost"
    }


def read_tree(directory):
    return {p.relative_to(directory): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


def read_results(path):
    return json.loads(path.read_text())[0]["annotations"][0]["result"]


@pytest.mark.parametrize("format_name", ["coco", "yolo"])
@pytest.mark.parametrize("step", [1, 7])
def test_own_export_comes_back_from_a_zip(project, clip, tmp_path, format_name, step):
    export(project, format_name, tmp_path / "set", every=step)
    imported = import_annotation(clip, shutil.make_archive(tmp_path / "a", "zip", tmp_path / "set"))
    expected = {key: box for key, box in get_expected_boxes().items() if not key[0] % step}
    assert get_boxes(imported) == {k: pytest.approx(box, abs=0.001) for k, box in expected.items()}
    assert [target.label for target in imported.targets.values()] == ["ball", "cube"]
    assert not imported.targets[0].is_absent.any()


@pytest.mark.parametrize("format_name", ["coco", "yolo"])
def test_second_export_equals_the_first(project, convert, tmp_path, format_name):
    export(project, format_name, tmp_path / "set")
    first = convert(tmp_path / "set", format_name)
    assert read_tree(convert(first, format_name)) == read_tree(first)


def test_yolo_keeps_the_ids_of_objects_that_swap_positions(clip, tmp_path):
    project = new_project(clip)
    boxes = [(10, 10, 20, 20), (200, 100, 20, 20)] * 26
    project.set_keyframes((target_id, 0, boxes[target_id % 2]) for target_id in (3, 4))
    for target_id in (3, 4):
        add_finished_target(project, target_id, boxes[target_id % 2 :][:50], "bee")
    export(project, "yolo", tmp_path)
    assert_allclose(import_annotation(clip, tmp_path).targets[4].track.boxes, boxes[:50], atol=0.01)
    # The saved IDs are not applied to an edited dataset.
    path = tmp_path / "labels/frame_000003.txt"
    path.write_text("".join(reversed(path.read_text().splitlines(True))))
    targets = import_annotation(clip, tmp_path / "labels").targets
    assert [np.ptp(target.track.boxes[:, 0]) for target in targets.values()] == [0, 0]


@pytest.mark.parametrize("has_images", [False, True])
def test_yolo_layout_satisfies_datumaro_and_ultralytics(project, tmp_path, has_images):
    """The conditions of Datumaro's `YoloUltralyticsDetectionBase` and of `check_det_dataset`."""
    export(project, "yolo", tmp_path, frames=has_images, every=5)
    config = yaml.safe_load((tmp_path / "data.yaml").read_text())
    assert config.keys() == {"train", "val", "names"}
    subsets = [(tmp_path / config[key]).read_text().split() for key in ("train", "val")]
    assert list(map(len, subsets)) == [9, 1]
    sizes = (tmp_path / "images.meta").read_text().splitlines()
    for frame, line, size in zip(range(0, 50, 5), subsets[0] + subsets[1], sizes, strict=True):
        subset, directory_name, name = PurePosixPath(line).parts
        assert (directory_name, name) == ("images", f"frame_{frame:06d}.jpg")
        assert (tmp_path / line).is_file() == has_images
        label_path = PurePosixPath("labels", name).with_suffix(".txt")
        assert (tmp_path / subset / label_path).read_text() == (tmp_path / label_path).read_text()
        assert np.loadtxt(tmp_path / label_path, ndmin=2).shape[1] == 5
        assert size == f"{label_path.stem} 240 320"


@pytest.mark.parametrize(
    ("row", "config"),
    [
        ("1 0.5 0.5 0.25 0.25", {}),
        ("1 0.1 0.1 0.4 0.2 0.3 0.5 0.2 0.6 0.15 0.3", {}),
        ("1 0.3125 0.25 0.4375 0.375 0.390625 0.458333 0.265625 0.333333", {}),
        ("1 0.5 0.5 0.25 0.25 0.4 0.45 2 0.6 0.55 1", {"kpt_shape": [2, 3], "flip_idx": [1, 0]}),
    ],
    ids=["box", "polygon", "oriented box", "pose"],
)
def test_yolo_geometry_and_class_order_are_kept(convert, tmp_path, row, config):
    config = {"names": ["zebra", "ant", "unused"], **config}
    files = {"data.yaml": yaml.dump(config), "labels/frame_000002.txt": row}
    out = convert(write_files(tmp_path / "set", files), "yolo")
    assert yaml.safe_load((out / "data.yaml").read_text()).items() >= config.items()
    assert_allclose(np.loadtxt(out / "labels/frame_000002.txt"), np.loadtxt([row]), atol=1e-5)


def test_coco_fields_are_kept(convert, tmp_path):
    attributes = {"occluded": True, "rotation": 30, "colour": "red", "tags": ["a", "b"]}
    items = [
        {"attributes": attributes | {"track_id": 0, "keyframe": True}, "score": 0.5},
        {
            "bbox": [100, 20, 50, 40],
            "segmentation": [[100, 20, 120, 20, 110, 60], [130, 30] * 2 + [150, 40]],
        },
        {"bbox": [200, 100, 80, 80], "segmentation": [[200, 100, 220, 100, 210, 130]]},
        {"bbox": [2, 3, 1, 4], "segmentation": {"counts": [483, 4, 76313], "size": [240, 320]}},
        {"bbox": [50, 150, 9, 9], "category_id": 18, "keypoints": [52, 153, 2], "iscrowd": 1},
    ]
    categories = [(1, "person"), (5, "unused"), (18, "dog")]
    document = make_coco(items, [0], categories, info={"year": 2020})
    out = convert(write_files(tmp_path / "set", {"a.json": document}), "coco")
    coco = COCO(out / ANNOTATIONS_FILE)
    assert coco.dataset["info"] == document["info"]
    assert coco.dataset["categories"] == document["categories"]
    actual = {tuple(item["bbox"]): item for item in coco.anns.values()}
    assert len(coco.anns) == len(items)
    for expected in document["annotations"]:
        expected = {"attributes": {"occluded": False}} | expected
        item = actual[tuple(expected["bbox"])] | {"id": expected["id"]}
        assert {key: item[key] for key in expected} == expected


@pytest.mark.parametrize("frame_rate", [10, 24, 25, 50])
def test_label_studio_task_is_kept(convert, tmp_path, frame_rate):
    sequence = [
        make_keyframe(3, frame_rate=frame_rate, rotation=20),
        make_keyframe(9, x=11, enabled=False, frame_rate=frame_rate, rotation=20),
        make_keyframe(15, y=50, frame_rate=frame_rate),
        make_keyframe(19, x=60, enabled=False, frame_rate=frame_rate),
    ]
    region = make_region(sequence, frame_count=2 * frame_rate, from_name="outline", origin="manual")
    names = {"to_name": "video", "type": "choices"}
    results = [
        region,
        {
            "id": "person",
            "from_name": "coat",
            **names,
            "value": {"choices": ["red"], "sequence": sequence},
        },
        {"id": "scene", "from_name": "weather", **names, "value": {"choices": ["rain"]}},
    ]
    task = make_task(results)
    out = convert(write_files(tmp_path / "in", {"a.json": [task]}) / "a.json", "label-studio")
    assert json.loads(out.read_text())[0]["data"] == task["data"]
    actual = read_results(out)
    for result in actual[:2]:
        keyframes = result["value"]["sequence"]
        assert [keyframe.pop("attributes") for keyframe in keyframes] == [{"coat": "red"}] * 4
        assert keyframes == [pytest.approx(keyframe, abs=0.001) for keyframe in sequence]
        result["value"]["sequence"] = sequence
    assert actual == results


def test_label_studio_export_is_within_tolerance_and_keeps_losses_unknown(project, clip, tmp_path):
    export(project, "label-studio", tmp_path / "a.json")
    assert all(
        len(result["value"]["sequence"]) < 15 for result in read_results(tmp_path / "a.json")
    )
    imported = import_annotation(clip, tmp_path / "a.json")
    boxes, expected = get_boxes(imported), get_expected_boxes()
    assert boxes == {key: pytest.approx(box, abs=2.001) for key, box in expected.items()}
    assert not imported.targets[0].is_absent[LOST_FRAMES].any()
    assert imported.targets[1].is_absent.tolist() == project.targets[1].is_absent.tolist()


@pytest.mark.parametrize("format_name", ["coco", "label-studio"])
@pytest.mark.parametrize("seed", range(3))
def test_cvat_properties_survive_another_format(convert, tmp_path, format_name, seed):
    generator = np.random.default_rng(seed)
    rows = [
        (*generator.integers(60, 150, 2), *generator.integers([5, 5, 0, 0, 0], [40, 40, 360, 2, 3]))
        for _ in range(8)
    ]
    boxes = "".join(
        f'<box frame="{frame}" keyframe="1" outside="0" xtl="{x}" ytl="{y}" xbr="{x + width}" '
        f'ybr="{y + height}" rotation="{rotation}" occluded="{occluded}">'
        f'<attribute name="size">size {size}</attribute></box>'
        for frame, (x, y, width, height, rotation, occluded, size) in enumerate(rows)
    )
    path = tmp_path / "a.xml"
    path.write_text(f'<annotations><track id="0" label="car">{boxes}</track></annotations>')
    document = COCO(convert(convert(path, format_name), "coco") / ANNOTATIONS_FILE).dataset
    for item, (*box, rotation, occluded, size) in zip(
        document["annotations"][:8], rows, strict=True
    ):
        attributes = item["attributes"]
        assert item["bbox"] == pytest.approx(box, abs=0.01)
        assert attributes.get("rotation", 0) == rotation
        assert (attributes["occluded"], attributes["size"]) == (occluded, f"size {size}")

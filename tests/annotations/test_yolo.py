from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.annotations.datasets import FOOTAGE, get_box_frames, read_objects, write_files
from tracker.errors import InputError

ROW = "0 0.5 0.5 0.25 0.25"
BOX = [120, 90, 80, 60]
TRIANGLE = "0 0.375 0.375 0.625 0.375 0.5 0.625"


def read_frames(directory, texts, files=frozendict()):
    labels = {f"labels/frame_{frame:06d}.txt": text for frame, text in enumerate(texts)}
    return read_objects(write_files(directory, labels | dict(files)))


@pytest.mark.parametrize("geometry", [ROW, TRIANGLE, ROW + " 0.5 0.5 0.9" * 17])
@pytest.mark.parametrize(
    ("columns", "object_id", "confidence"),
    [("", None, np.nan), (" 7", "7", np.nan), (" 0.75", None, 0.75), (" 0.75 7", "7", 0.75)],
)
def test_trailing_columns_are_inferred(tmp_path, geometry, columns, object_id, confidence):
    (annotation,) = read_frames(tmp_path, [geometry + columns] * 2)
    assert_allclose(annotation.boxes, [BOX] * 2)
    assert_allclose(annotation.confidence, [confidence] * 2)
    assert (None if annotation.is_untracked else annotation.object_id) == object_id


@pytest.mark.parametrize("column", ["", " 1", " -1"])
def test_rows_without_ids_are_associated_by_position(tmp_path, column):
    left, right = (f"0 {x} 0.5 0.1 0.1{column}\n" for x in (0.2, 0.8))
    objects = read_frames(tmp_path, [left + right, right + left, left + right])
    assert sorted(item.boxes[:, 0].round().tolist() for item in objects) == [[48] * 3, [240] * 3]


@pytest.mark.parametrize(
    ("names", "frames"),
    [
        (["frame_000001", "frame_000010"], [1, 10]),  # CVAT
        (["clip_3", "clip_10"], [2, 9]),  # Ultralytics
        (["clip_3", "other_4"], [2]),
        (["clip/0001", "other/0002"], [0]),
        (["0000", "0010"], [0, 10]),
        (["img001", "img011"], [0, 10]),
        (["frame_000002", "frame_000050"], [1, 49]),
        ([f"IMG_{2000 + index}" for index in range(50)], list(range(50))),
    ],
)
def test_names_give_frames(tmp_path, names, frames):
    (annotation,) = read_objects(write_files(tmp_path, {f"{n}.txt": ROW + " 1" for n in names}))
    assert get_box_frames(annotation) == frames


def test_names_match_an_image_directory(tmp_path):
    footage = replace(FOOTAGE, images=tuple(map(Path, ["b.v1.png", "a.png", "test.png"])))
    write_files(tmp_path, {"labels/test.txt": ROW + " 1", "labels/b.v1.txt": ROW + " 1"})
    assert get_box_frames(read_objects(tmp_path, footage)[0]) == [0, 2]
    with pytest.raises(InputError, match=r"no image named 'labels/d\.txt'"):
        read_objects(write_files(tmp_path, {"labels/d.txt": ROW}), footage)


def test_listed_image_without_a_label_file_is_annotated(tmp_path):
    listing = "data/images/Train/frame_000000.png\ndata/images/Train/frame_000002.png\n"
    (annotation,) = read_frames(tmp_path, [ROW], {"Train.txt": listing})
    assert annotation.absent.tolist() == [False, False, True]


@pytest.mark.parametrize("path", ["", "data.yaml", "labels", "labels/train"])
def test_class_names_are_found_from_any_path_of_the_dataset(tmp_path, path):
    files = {"data.yaml": "names: {1: no, 0: 007, 3: bus}", "labels/train/0.txt": "1" + ROW[1:]}
    (annotation,) = read_objects(write_files(tmp_path, files) / path)
    assert (annotation.label, annotation.class_names) == ("no", ["007", "no", "class_2", "bus"])


@pytest.mark.parametrize(
    ("files", "class_names"),
    [
        ({}, ["class_0", "class_1", "class_2"]),
        ({"labels/classes.txt": "\ufeffvélo\r\ncar\r\ncar\r\n\r\n"}, ["vélo", "car", "car 2"]),
    ],
)
def test_every_class_index_has_its_own_name(tmp_path, files, class_names):
    (annotation,) = read_frames(tmp_path, ["2" + ROW[1:]], files)
    assert (annotation.label, annotation.class_names) == (class_names[2], class_names)


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff{ROW}\r\n\r\n".encode(),
        ROW.replace(" ", "\t").encode("utf-16"),
        ROW.replace(".", ","),
        "# class x y w h\n0.0e+00 5e-1 5e-1 2.5e-1 2.5e-1",
    ],
)
def test_text_variants_give_the_same_box(tmp_path, content):
    assert_allclose(read_frames(tmp_path, [content])[0].boxes, [BOX])


def test_oriented_box_keeps_its_rotation(tmp_path):
    corners = np.array([[100, 60], [140, 90], [125, 110], [85, 80]]) / (320, 240)
    (annotation,) = read_frames(tmp_path, ["0 " + " ".join(f"{v:.6f}" for v in corners.flat)])
    shape = annotation.shapes[0]
    assert shape.rotation == pytest.approx(np.degrees(np.arctan2(3, 4)), abs=0.01)
    assert shape.get_unrotated_box()[2:] == pytest.approx((50, 25), abs=0.01)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"0.txt": f"{ROW}\n0 0.5 0.5"}, r"0\.txt, line 2: expected at least 5 numbers"),
        ({"0.txt": "car 0.5 0.5 0.1 0.1"}, "'car' is not a number"),
        ({"0.txt": "0 0.5 nan 0.1 0.1"}, "'nan' is not a number"),
        ({"0.txt": "0 160 120 32 32"}, "line 1: 160 is not a fraction"),
        ({"0.txt": "0 0.5 0.5 -0.1 0.1"}, "negative width"),
        ({"0.txt": f"{ROW} 3\n{ROW} 3"}, "line 2: the track ID 3 occurs twice"),
        ({"0.txt": f"{ROW} 87.5"}, "not a confidence"),
        ({"0.txt": "1" + ROW[1:], "obj.names": "car"}, "the class 1 has no name"),
        ({"0.txt": ROW, "data.yaml": "names: [a\nb: :"}, r"data\.yaml, line 2: .* not valid YAML"),
        ({"0.txt": ROW, "data.yaml": "names: [a]\nkpt_shape: [2, 3]"}, "expected 11 numbers"),
        ({"0.txt": ""}, "no boxes"),
        ({"train/0.txt": ROW, "val/0.txt": ""}, "different labels for frame 0"),
        ({"a1.txt": ROW, "b2.txt": ROW}, "different sequences"),
        ({"dog.txt": ROW}, "does not end in a frame number"),
        ({"img05.txt": ROW}, "start at 5, so they may be 0-based or 1-based; pass .first_frame=5"),
    ],
)
def test_invalid_dataset_is_rejected(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_objects(write_files(tmp_path / "labels", files), format_name="yolo")

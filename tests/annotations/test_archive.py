import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.annotations.datasets import make_coco, read_objects, write_files
from tests.annotations.format_samples import BOXES, SAMPLES
from tracker.annotations import archive
from tracker.errors import InputError

MOT_ROW = "1,1,11,21,30,40,1,2,1\n"


@pytest.mark.parametrize("name", ["set", "set.zip"])
@pytest.mark.parametrize("prefix", ["", "task_1/"])
def test_cvat_downloads_are_read(tmp_path, name, prefix):
    downloads = {
        "cvat": {"annotations.xml": SAMPLES["cvat"].text, "images/frame_000000.png": b"\x89PNG"},
        "mot": {"gt/gt.txt": MOT_ROW, "gt/labels.txt": "person\ncar\n"},
        "coco": {"annotations/instances_default.json": make_coco([{"category_id": 2}])},
        "yolo": {
            "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n",
            "obj.names": "person\ncar\n",
            "train.txt": "data/obj_train_data/frame_000000.png\n",
            "obj_train_data/frame_000000.txt": "1 0.5 0.5 0.25 0.25\n",
        },
    }
    for format_name, files in downloads.items():
        files = {prefix + path: content for path, content in files.items()}
        files |= {"__MACOSX/._annotations.xml": b"\0\5", ".ipynb_checkpoints/gt.txt": "x"}
        *_, last = read_objects(write_files(tmp_path / f"{format_name}_{name}", files))
        assert (last.format, last.label) == (format_name, "car")


def test_zip_members_are_not_extracted(tmp_path):
    path = write_files(tmp_path / "a.zip", {"../gt.txt": "x", "sequence\\gt\\gt.txt": MOT_ROW})
    (annotation,) = read_objects(path)
    assert annotation.path == path / "sequence/gt/gt.txt"
    assert list(tmp_path.iterdir()) == [path]


def test_the_only_file_or_the_one_named_like_the_video_is_read(tmp_path):
    text = SAMPLES["xywh"].text
    for index, files in enumerate([{"a.txt": text}, {"a.txt": "", "clip.txt": text}]):
        assert_allclose(read_objects(write_files(tmp_path / f"{index}.zip", files))[0].boxes, BOXES)


def test_two_formats_in_one_directory_require_a_format_name(tmp_path):
    write_files(tmp_path, {"a.json": make_coco([{}]), "labels/frame_000000.txt": "0 .5 .5 .1 .1"})
    with pytest.raises(InputError, match="datasets in 2 formats"):
        read_objects(tmp_path)
    assert read_objects(tmp_path, format_name="coco")[0].label == "person"
    assert read_objects(tmp_path, format_name="yolo")[0].label == "class_0"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "found no annotation file"),
        ({"a/gt/gt.txt": MOT_ROW, "b/gt/gt.txt": MOT_ROW}, r"2 annotation files \(a/gt/gt.txt, b/"),
        ({"gt/gt.txt": MOT_ROW + "2,1,x,1,1,1,1,1,1\n"}, r"a\.zip.gt.gt\.txt, line 2: 'x'"),
        ({"annotations.xml": b" " * 64_000_001}, "at most 64 MB"),
    ],
)
def test_invalid_archive_is_rejected(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_objects(write_files(tmp_path / "a.zip", files))


@pytest.mark.parametrize("name", ["set", "set.zip"])
@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_MEMBERS", "at most 20 files"), ("MAX_TOTAL_BYTES", "in total")]
)
def test_limits_are_enforced(tmp_path, monkeypatch, name, limit, message):
    files = {f"frame_{frame:06d}.txt": "0 .5 .5 .1 .1\n" for frame in range(21)}
    monkeypatch.setattr(archive, limit, 20)
    with pytest.raises(InputError, match=message):
        read_objects(write_files(tmp_path / name, files))


def test_unsupported_compression_names_the_remedy(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as zip_file:
        zip_file.writestr("gt.txt", MOT_ROW)
    with pytest.raises(InputError, match="extract the ZIP file"):
        read_objects(tmp_path / "a.zip")


@given(offset=st.integers(0, 1000), byte=st.none() | st.integers(0, 255))
def test_corrupt_zip_is_read_correctly_or_rejected(tmp_path_factory, offset, byte):
    path = write_files(tmp_path_factory.getbasetemp() / "corrupt.zip", {"gt/gt.txt": MOT_ROW})
    content = path.read_bytes()
    offset %= len(content)
    suffix = b"" if byte is None else bytes([byte]) + content[offset + 1 :]
    path.write_bytes(content[:offset] + suffix)
    try:
        (annotation,) = read_objects(path)
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert annotation.boxes[0, 2:].tolist() == [30, 40]

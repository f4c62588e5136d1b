import numpy as np
import pytest
from numpy.testing import assert_allclose
from pycocotools import mask as coco_mask

from tests.annotations.datasets import get_box_frames, make_coco, read_objects, write_files
from tracker.annotations.parsing.coco_masks import decode_coco_mask, encode_coco_mask
from tracker.annotations.provenance import Provenance
from tracker.errors import InputError


@pytest.fixture
def read_document(tmp_path):
    return lambda document: read_objects(write_files(tmp_path, {"a.json": document}) / "a.json")


def test_cvat_attributes_give_tracks_keyframes_and_absence(read_document):
    attributes = {"track_id": 4, "occluded": True, "rotation": 90, "colour": "red"}
    items = [
        {"image_id": frame + 1, "attributes": attributes | {"keyframe": frame == 1}}
        for frame in (1, 2)
    ]
    (annotation,) = read_document(make_coco(items))
    assert annotation.object_id == "4"
    assert_allclose(annotation.boxes[1], [5, 25, 40, 30])
    assert annotation.provenance[1:3].tolist() == [Provenance.KEYFRAME, Provenance.INTERPOLATED]
    assert annotation.is_stated_absent.tolist() == [True, False, False, True]
    shape = annotation.shapes[1]
    assert (shape.occluded, shape.rotation, shape.attributes) == (True, 90, {"colour": "red"})


def test_detections_do_not_state_absence(read_document):
    (annotation,) = read_document(make_coco([{"image_id": 2, "score": 0.5}]))
    assert annotation.is_untracked
    assert annotation.confidence[1] == 0.5
    assert not annotation.is_stated_absent.any()


def test_classes_are_in_the_order_of_their_ids(read_document):
    categories = [(9, "apple"), (1, "zebra"), (4, "unused")]
    (annotation,) = read_document(make_coco([{"category_id": 9}], categories=categories))
    assert (annotation.label, annotation.class_names) == ("apple", ["zebra", "unused", "apple"])


def test_subsets_are_merged(tmp_path):
    files = {
        f"annotations/instances_{subset}.json": make_coco(
            [{"image_id": frame + 1, "track_id": 0}], [frame]
        )
        for subset, frame in (("train", 3), ("val", 1))
    }
    (annotation,) = read_objects(write_files(tmp_path / "a.zip", files))
    assert get_box_frames(annotation) == [1, 3]


def test_boxes_are_scaled_from_the_image_size(read_document):
    document = make_coco([{}])
    document["images"][0] |= {"width": 640, "height": 480}
    assert_allclose(read_document(document)[0].boxes[0], [5, 10, 15, 20])


@pytest.mark.parametrize("seed", range(30))
def test_masks_match_pycocotools(seed):
    generator = np.random.default_rng(seed)
    height, width = generator.integers(1, 60, 2).tolist()
    mask = generator.random((height, width)) < generator.choice([0.02, 0.5, 1])
    mask[:, : generator.integers(width)] = False
    mask[generator.integers(height), -1] = True
    expected = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    shape = decode_coco_mask(expected["counts"].decode(), height, width)
    assert list(shape.get_bounds()) == coco_mask.toBbox(expected).tolist()
    counts = encode_coco_mask(shape, height, width)
    assert decode_coco_mask(counts, height, width) == shape
    encoded = coco_mask.frPyObjects({"counts": counts, "size": [height, width]}, height, width)
    assert encoded["counts"] == expected["counts"]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"images": [],\n"annotations": [,]}', "line 2: the file is not valid JSON"),
        ('{"images": [', "not valid JSON"),
        ("[" * 1_000_000, "nested too deeply"),
        ([{"image_id": 1, "bbox": [1, 2, 3, 4]}], "neither COCO's"),
        ({"images": [], "annotations": []}, "missing required field categories"),
        (make_coco([]), "no boxes"),
        (make_coco([{"bbox": [1, 2, "x", 4]}]), r"\$\.annotations\[0\]\.bbox\[2\] is invalid"),
        (make_coco([{}, {"bbox": [1, 2, -3, 4]}]), r"annotations\[1\].*non-negative"),
        (make_coco([{"image_id": 9}]), "no image has the id 9"),
        (make_coco([{"category_id": 9}]), "no category has the id 9"),
        (make_coco([{"track_id": 1}] * 2), "track ID 1 occurs twice in 'frame_000000.png'"),
        (make_coco([{"segmentation": [[1, 2, 3]]}]), "odd number"),
        (make_coco([{"segmentation": {"counts": [1, 9], "size": [2, 2]}}]), "do not fit"),
        (make_coco([{"segmentation": {"counts": "0", "size": [10**5] * 2}}]), "a mask has 1 to"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_document_is_rejected(read_document, document, message):
    with pytest.raises(InputError, match=message):
        read_document(document)

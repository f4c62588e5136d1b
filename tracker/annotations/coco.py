"""COCO's object detection JSON, with CVAT's `attributes` for tracks, occlusion and rotation."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TextIO

import cv2
import msgspec
import numpy as np
from msgspec.structs import replace

from tracker.annotations.archive import Archive
from tracker.annotations.dataset import Dataset
from tracker.annotations.keyframes import DEFAULT_TOLERANCE_PX, select_keyframes
from tracker.annotations.metadata import from_json_value, to_json_value
from tracker.annotations.parsing.class_names import MAX_CLASSES, make_unique_names
from tracker.annotations.parsing.coco_masks import decode_coco_mask, encode_coco_mask
from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.image_names import assign_frames
from tracker.annotations.parsing.json_values import (
    JsonObject,
    Number,
    convert_json,
    select_scalars,
)
from tracker.annotations.parsing.records import UNTRACKED_ID, AnnotationRecord, ParseResult
from tracker.annotations.provenance import Provenance
from tracker.annotations.shapes import Shape
from tracker.annotations.track_csv import DECIMALS
from tracker.box import Box

ANNOTATIONS_FILE = "annotations/instances_default.json"
"""The path of the JSON file, relative to the dataset's root."""
MAX_TOTAL_MASK_PIXELS = 2 * 10**10
"""Bounds the time to decode the masks. A mask counts as its width times the image's height."""

_OUTLINE_TOLERANCE_PX = 2.0
_GEOMETRY_FIELDS = ("segmentation", "keypoints", "num_keypoints", "score")

type _Id = int | str


class _Image(msgspec.Struct):
    id: _Id
    file_name: str
    width: Number | None = None
    height: Number | None = None


class _Category(msgspec.Struct):
    id: int
    name: str | int


class _Mask(msgspec.Struct):
    counts: list[int] | str
    size: tuple[int, int]


class _CvatAttributes(msgspec.Struct):
    """The attributes that CVAT reserves."""

    track_id: _Id | None = None
    keyframe: bool | None = None
    occluded: bool = False
    outside: bool = False
    rotation: Number = 0.0


class _Annotation(msgspec.Struct):
    image_id: _Id
    category_id: int
    id: Any = None
    area: Any = None
    bbox: list[Number] | None = None
    segmentation: list[list[Number]] | _Mask | None = None
    attributes: _CvatAttributes | None = None
    score: Number | None = None
    track_id: _Id | None = None
    instance_id: _Id | None = None
    l2ecm: str | None = None
    """The provenance, which distinguishes the user's keyframes from those that are added."""


class _Document(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


class _Extras(msgspec.Struct, omit_defaults=True):
    """The parts of an imported annotation that a `Shape` has no field for.

    Attributes:
        fields: Other fields, such as `iscrowd`.
        attributes: The attributes whose values are not scalars.
        part_lengths: The number of coordinates in each part of a polygon that has several.
        geometry: Fields such as `keypoints`, which are valid only while the box is `box`.
        box: The imported bounding box, if there is `geometry`.
    """

    fields: JsonObject = {}
    attributes: JsonObject = {}
    part_lengths: list[int] = []
    geometry: JsonObject = {}
    box: tuple[float, float, float, float] | None = None


class _Metadata(msgspec.Struct):
    """The imported file's other top-level fields, and its categories by class name."""

    fields: JsonObject = {}
    categories: dict[str, JsonObject] = {}


class _Subset(NamedTuple):
    file: AnnotationFile
    document: _Document


# Reading


def is_coco(file: AnnotationFile) -> bool:
    """Return whether `file`, or a JSON file in the archive, has `images` and `annotations`."""
    if isinstance(file, Archive):
        return next(_iter_files(file), None) is not None
    return isinstance(file.json_root, dict) and {"images", "annotations"} <= file.json_root.keys()


def _iter_files(archive: Archive) -> Iterator[AnnotationFile]:
    members = (
        archive.find_members("instances*.json")
        or archive.find_members("annotations/*.json", "*.coco.json")
        or archive.find_members("*.json")
    )
    return filter(is_coco, map(archive.open_member, members))


def read_coco(file: AnnotationFile) -> ParseResult:
    """Read a JSON file, or merge the files of all subsets in an archive."""
    subsets = [
        _Subset(member, convert_json(member, member.json_root, _Document))
        for member in (_iter_files(file) if isinstance(file, Archive) else [file])
    ]
    if not subsets:
        raise file.make_error("found no COCO JSON file")
    has_boxes: dict[str, bool] = {}
    for _, document in subsets:
        annotated_ids = {annotation.image_id for annotation in document.annotations}
        for image in document.images:
            has_boxes[image.file_name] = image.id in annotated_ids
    assignment = assign_frames(file, has_boxes)

    metadata, records = _Metadata(), list[AnnotationRecord]()
    image_names: dict[int, str] = {}
    for subset in subsets:
        images = {}
        for image in subset.document.images:
            frame = assignment.frames.get(image.file_name)
            if frame in image_names:
                cause = f"{image_names[frame]!r} and {image.file_name!r} are both frame {frame}"
                raise subset.file.make_error(f"{cause}; pass a file that lists each frame once")
            if image.id in images:
                raise subset.file.make_error(f"two images have the id {image.id!r}")
            if frame is not None:
                image_names[frame] = image.file_name
            images[image.id] = frame, image
        records += _iter_records(subset, images, _read_categories(subset, metadata))
        for key, value in subset.file.json_root.items():
            if key not in _Document.__struct_fields__:
                metadata.fields.setdefault(key, value)
    _reject_duplicates(file, records, image_names)

    # CVAT lists a track in every frame where it is not outside.
    has_lifespans = all(
        item.attributes
        and item.attributes.keyframe is not None
        and item.attributes.track_id is not None
        and item.l2ecm is None
        for _, document in subsets
        for item in document.annotations
    )
    frames = sorted(image_names)
    return ParseResult(
        records + _get_exit_records(records, frames) if has_lifespans else records,
        f"x,y,w,h, {assignment.description}",
        has_frame_numbers=True,
        unlisted_is_absent=True,
        annotated_frames=frames,
        is_frame_base_ambiguous=assignment.is_base_ambiguous,
        has_lifespans=has_lifespans,
        class_names=list(metadata.categories),
        metadata={"coco": to_json_value(metadata)},
    )


def _read_categories(subset: _Subset, metadata: _Metadata) -> dict[int, str]:
    """Return the class name of each category ID, and add the new classes to `metadata`."""
    file, document = subset
    if len(document.categories) > MAX_CLASSES:
        raise file.make_error(f"a dataset can have at most {MAX_CLASSES:,} categories")
    pairs = zip(document.categories, file.json_root["categories"], strict=True)
    ordered = sorted(pairs, key=lambda pair: pair[0].id)
    names = make_unique_names(str(category.name) for category, _ in ordered)
    class_names = {}
    for name, (category, fields) in zip(names, ordered, strict=True):
        if category.id in class_names:
            raise file.make_error(f"two categories have the id {category.id}")
        class_names[category.id] = name
        metadata.categories.setdefault(name, fields | {"id": category.id})
    return class_names


def _iter_records(
    subset: _Subset,
    images: Mapping[_Id, tuple[int | None, _Image]],
    class_names: Mapping[int, str],
) -> Iterator[AnnotationRecord]:
    file, document = subset
    mask_pixel_count = 0.0
    pairs = zip(document.annotations, file.json_root["annotations"], strict=True)
    for index, (item, fields) in enumerate(pairs):
        try:
            if item.image_id not in images:
                raise ValueError(f"no image has the id {item.image_id!r}")
            if item.category_id not in class_names:
                raise ValueError(f"no category has the id {item.category_id}")
            frame, image = images[item.image_id]
            if frame is None:
                continue
            box, shape = _parse_annotation(item, fields)
        except ValueError as error:
            raise file.make_error(f"$.annotations[{index}] is invalid ({error})") from None
        if isinstance(item.segmentation, _Mask):
            mask_width = shape.points[2] if shape.kind == "mask" else item.segmentation.size[1]
            mask_pixel_count += mask_width * item.segmentation.size[0]
            if mask_pixel_count > MAX_TOTAL_MASK_PIXELS:
                raise file.make_error(f"the masks exceed {MAX_TOTAL_MASK_PIXELS:,} pixels in total")
        attributes = item.attributes or _CvatAttributes()
        track_ids = attributes.track_id, item.track_id, item.instance_id
        provenance = Provenance.UNSTATED
        if item.l2ecm is not None:
            provenance = Provenance.from_name(item.l2ecm)
        elif attributes.keyframe is not None:
            provenance = Provenance.KEYFRAME if attributes.keyframe else Provenance.INTERPOLATED
        yield AnnotationRecord(
            0,
            frame,
            box,
            next((str(value) for value in track_ids if value is not None), UNTRACKED_ID),
            class_names[item.category_id],
            confidence=math.nan if item.score is None else item.score,
            is_hidden=attributes.outside,
            image_size=(image.width, image.height) if image.width and image.height else None,
            provenance=provenance,
            shape=shape,
        )


def _parse_annotation(item: _Annotation, fields: JsonObject) -> tuple[Box, Shape]:
    """Return the bounding box and the shape, or raise `ValueError`. `fields` is `item`'s JSON."""
    reserved, extras = item.attributes or _CvatAttributes(), _Extras()
    shape = _parse_segmentation(item.segmentation, extras)
    if shape is not None and (
        not item.bbox
        or len(item.bbox) != 4
        or np.allclose(shape.get_bounds(), item.bbox, rtol=0, atol=_OUTLINE_TOLERANCE_PX)
    ):
        box = shape.get_bounds()
    elif not item.bbox or len(item.bbox) != 4 or min(item.bbox[2:]) < 0:
        raise ValueError("bbox must be x, y, and a non-negative width and height")
    else:
        if shape is not None:  # The box also covers hidden parts, so the outline cannot replace it.
            extras.geometry["segmentation"], extras.part_lengths = fields["segmentation"], []
        box, shape = Box(*item.bbox), Shape()
        if reserved.rotation:
            shape = Shape(points=box.corners, rotation=reserved.rotation)
            box = shape.get_bounds()

    for key, value in fields.items():
        if key in _GEOMETRY_FIELDS and key != "segmentation":
            extras.geometry[key] = value
        elif key not in _Annotation.__struct_fields__ and (key, value) != ("iscrowd", 0):
            extras.fields[key] = value
    extras.box = box if extras.geometry else None
    attributes = {
        name: value
        for name, value in (fields.get("attributes") or {}).items()
        if name not in _CvatAttributes.__struct_fields__
    }
    scalars = select_scalars(attributes)
    extras.attributes = {name: value for name, value in attributes.items() if name not in scalars}
    encoded_extras = {"coco": to_json_value(extras)} if extras != _Extras() else {}
    return box, replace(
        shape, occluded=reserved.occluded, attributes=scalars, extras=encoded_extras
    )


def _parse_segmentation(
    segmentation: list[list[float]] | _Mask | None, extras: _Extras
) -> Shape | None:
    if isinstance(segmentation, _Mask):
        return decode_coco_mask(segmentation.counts, *segmentation.size)
    parts = [part for part in segmentation or () if part]
    if any(len(part) % 2 for part in parts):
        raise ValueError("a polygon has an odd number of coordinates")
    extras.part_lengths = list(map(len, parts)) if len(parts) > 1 else []
    return Shape("polygon", tuple(value for part in parts for value in part)) if parts else None


def _reject_duplicates(
    file: AnnotationFile, records: Iterable[AnnotationRecord], image_names: Mapping[int, str]
) -> None:
    keys = set()
    for record in records:
        if record.object_id == UNTRACKED_ID:
            continue
        if (key := (record.object_id, record.frame)) in keys:
            name = image_names[record.frame]
            raise file.make_error(f"the track ID {record.object_id} occurs twice in {name!r}")
        keys.add(key)


def _get_exit_records(
    records: Sequence[AnnotationRecord], frames: Sequence[int]
) -> list[AnnotationRecord]:
    """Return a hidden record for the first of `frames` after each run of a track's records."""
    next_frames = dict(pairwise(frames))
    keys = {(record.object_id, record.frame) for record in records}
    return [
        record._replace(frame=frame, is_hidden=True, provenance=Provenance.KEYFRAME)
        for record in records
        if (frame := next_frames.get(record.frame)) is not None
        and (record.object_id, frame) not in keys
    ]


# Writing


def write_coco(dataset: Dataset, stream: TextIO, get_image_name: Callable[[int], str]) -> None:
    """Write the contents of `ANNOTATIONS_FILE`.

    Image IDs are 1-based. So are category IDs, unless they were imported from a COCO file.

    Args:
        dataset: The tracks. Their boxes are clipped to the frame, unless they are rotated.
        stream: The destination, opened with `newline=""`.
        get_image_name: Maps a frame index to the name of its image file.
    """
    metadata = from_json_value(dataset.metadata.get("coco", {}), _Metadata)
    categories = _encode_categories(dataset, metadata)
    width, height = dataset.frame_size
    images = (
        {"id": frame + 1, "file_name": get_image_name(frame), "width": width, "height": height}
        for frame in map(int, dataset.frames)
    )
    stream.write(json.dumps({"info": {}, "licenses": []} | metadata.fields).removesuffix("}"))
    _write_array(stream, "categories", categories)
    _write_array(stream, "images", images)
    _write_array(stream, "annotations", _iter_annotations(dataset, categories))
    stream.write("}\n")


def _encode_categories(dataset: Dataset, metadata: _Metadata) -> list[JsonObject]:
    """Keep the imported IDs while they ascend. Datumaro reads a box of category 0 as unlabelled."""
    used_indices = {track.class_index for track in dataset.tracks.values()}
    categories, previous_id = [], -1
    for index, name in enumerate(dataset.class_names):
        fields = metadata.categories.get(name, {"id": 1, "name": name, "supercategory": ""})
        imported_id = fields["id"] if isinstance(fields.get("id"), int) else 1
        previous_id = max(imported_id, previous_id + 1, int(index in used_indices))
        categories.append(fields | {"id": previous_id, "name": name})
    return categories


def _iter_annotations(dataset: Dataset, categories: Sequence[JsonObject]) -> Iterator[JsonObject]:
    keyframes = {track_id: _select_keyframes(dataset, track_id) for track_id in dataset.tracks}
    boxes = (
        (frame, track_id, box)
        for frame, frame_boxes in dataset.iter_clipped_boxes()
        for track_id, box in frame_boxes.items()
    )
    for annotation_id, (frame, track_id, box) in enumerate(boxes, start=1):
        track = dataset.tracks[track_id]
        shape, category = track.get_shape(frame), categories[track.class_index]
        extras = from_json_value(shape.extras.get("coco", {}), _Extras)
        attributes = extras.attributes | shape.attributes | {"occluded": shape.occluded}
        if shape.kind == "box" and shape.rotation:
            attributes["rotation"] = shape.rotation
        if not track.is_untracked:
            attributes |= {"track_id": track_id, "keyframe": frame in keyframes[track_id]}
        annotation = {"id": annotation_id, "image_id": frame + 1, "category_id": category["id"]}
        annotation |= _encode_geometry(dataset, shape, box, extras.part_lengths)
        annotation |= {
            "iscrowd": 0,
            **extras.fields,
            "track_id": track_id,
            "attributes": attributes,
        }
        if isinstance(names := category.get("keypoints"), list) and names:
            annotation |= {"keypoints": [0] * 3 * len(names), "num_keypoints": 0}
        if extras.box and np.allclose(extras.box, track.boxes[frame], rtol=0, atol=0.01):
            annotation |= extras.geometry
        state = (
            Provenance.KEYFRAME if track.keyframes.get(frame) else Provenance(track.states[frame])
        )
        yield annotation | {"l2ecm": state.name.lower()}


def _select_keyframes(dataset: Dataset, track_id: int) -> set[int]:
    """Return the frames that CVAT must keep for its interpolation to reproduce the track."""
    track, frames = dataset.tracks[track_id], dataset.frames
    is_required = np.isin(frames, [*track.keyframes, *track.shapes])
    corners = dataset.get_clipped_corners(track_id, frames)
    is_keyframe = select_keyframes(frames, corners, is_required, DEFAULT_TOLERANCE_PX)
    return set(frames[is_keyframe].tolist())


def _encode_geometry(
    dataset: Dataset, shape: Shape, clipped_box: Box, part_lengths: Sequence[int]
) -> JsonObject:
    is_rotated_box = shape.kind == "box" and shape.rotation
    box = shape.get_unrotated_box() if is_rotated_box else clipped_box
    area = box.width * box.height
    segmentation: object = []
    if shape.kind == "mask":
        width, height = dataset.frame_size
        counts = encode_coco_mask(shape, height, width)
        segmentation, area = {"counts": counts, "size": [height, width]}, sum(counts[1::2])
    elif shape.kind in ("polygon", "ellipse") and len(outline := shape.get_outline()) >= 3:
        coordinates = outline.round(DECIMALS).ravel()
        lengths = part_lengths if sum(part_lengths) == len(coordinates) else [len(coordinates)]
        parts = [
            coordinates[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))
        ]
        segmentation = [part.tolist() for part in parts]
        area = sum(cv2.contourArea(part.reshape(-1, 2).astype(np.float32)) for part in parts)
    return {
        "bbox": [round(value, DECIMALS) for value in box],
        "area": round(area, DECIMALS),
        "segmentation": segmentation,
    }


def _write_array(stream: TextIO, key: str, items: Iterable[object]) -> None:
    stream.write(f',\n"{key}": [')
    for index, item in enumerate(items):
        # ASCII only, because pycocotools opens the file in the locale's encoding.
        stream.write((",\n" if index else "\n") + json.dumps(item))
    stream.write("]")

"""The reader of CVAT's XML, version 1.1, in both variants: for video and for images."""

import re
from collections import Counter
from pathlib import PureWindowsPath
from typing import Annotated, NamedTuple
from xml.etree.ElementTree import Element

import msgspec
from msgspec.structs import replace

from tracker.annotations.cvat_shapes import (
    SHAPE_TAGS,
    has_outside_flag,
    parse_attributes,
    parse_shape,
)
from tracker.annotations.metadata import to_json_value
from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.records import (
    ABSENT_BOX,
    UNTRACKED_ID,
    AnnotationRecord,
    ParseResult,
)
from tracker.annotations.provenance import Provenance
from tracker.annotations.shapes import AttributeValue, Shape

PROVENANCE_ATTRIBUTE = "l2ecm"
"""Ignored by CVAT. It distinguishes the user's keyframes from those that the writer adds."""
PREFIX_ATTRIBUTE = "l2ecm_prefix"
"""Of a <track>: "frame:provenance" for each state before its first shape, separated by spaces."""

_KEYFRAME_FLAGS = frozendict({"1": Provenance.KEYFRAME, "0": Provenance.INTERPOLATED})
_GENERATED_IMAGE_NAME = re.compile(r"(frame_\d{6})?")
_XML_NAME = r"^[A-Za-z_][A-Za-z0-9_.-]*\Z"
_MAX_LABEL_DEPTH = 8


class XmlNode(msgspec.Struct, frozen=True, array_like=True):
    """An element of the <meta> section, which has either text or children."""

    tag: Annotated[str, msgspec.Meta(pattern=_XML_NAME)]
    content: str | list[XmlNode]


class ImageTag(msgspec.Struct, frozen=True):
    """A label of a whole image."""

    label: str
    attributes: dict[str, AttributeValue]


class CvatMetadata(msgspec.Struct, frozen=True, omit_defaults=True):
    """The value of `ParseResult.metadata["cvat"]`.

    Attributes:
        labels: The <label> definitions, with their colours and attribute specifications.
        frames: The start, stop and step of the job or task, as for `range`; None if unstated.
        tags: The tags of each <image>, keyed by its name; None if the file has no images.
    """

    labels: list[XmlNode] = []
    frames: tuple[int, int, Annotated[int, msgspec.Meta(ge=1)]] | None = None
    tags: dict[str, list[ImageTag]] | None = None


class _Task(NamedTuple):
    """A task's metadata, the number of its first frame, and its <track> and <image> elements."""

    meta: Element
    frame_base: int
    elements: list[Element]

    @property
    def names(self) -> list[str]:
        return [name for tag in ("source", "name") if (name := self.meta.findtext(tag, "").strip())]

    @property
    def frame_step(self) -> int:
        match = re.search(r"step\s*=\s*(\d{1,7})", self.meta.findtext("frame_filter", ""))
        return max(int(match[1]), 1) if match else 1


def is_cvat(file: AnnotationFile) -> bool:
    """Return whether the root element of `file` is <annotations>."""
    return file.xml_root.tag == "annotations"


def read_cvat(file: AnnotationFile) -> ParseResult:
    """Read the tracks of "CVAT for video", and the untracked shapes of "CVAT for images"."""
    task = _select_task(file)
    image_size = _parse_original_size(file, task)
    start_frame = _parse_integer(file, task.meta, "start_frame")
    track_records, is_dense = _read_tracks(file, task, image_size, start_frame)
    image_records, image_names, tags = _read_images(file, task, image_size)
    records = track_records + image_records
    stop_frame = _parse_integer(file, task.meta, "stop_frame")
    last_frame = max((record.frame for record in records), default=0)
    if not stop_frame:
        size_frame = start_frame + task.frame_step * (_parse_integer(file, task.meta, "size") - 1)
        stop_frame = size_frame if last_frame <= size_frame < (file.footage.frame_count or 0) else 0
    frames = range(start_frame, (stop_frame or last_frame) + 1, task.frame_step)
    labels = _find_labels(file, task)
    metadata = CvatMetadata(
        labels=[_parse_node(label) for label in labels],
        frames=(frames.start, frames.stop, frames.step) if stop_frame else None,
        tags=tags if image_names else None,
    )
    # CVAT generates names for video frames. Extracted images may have the same names, but 1-based.
    are_generated = all(map(_GENERATED_IMAGE_NAME.fullmatch, image_names.values()))
    if are_generated and len(file.footage.match_image_names(image_names)) < len(image_names):
        image_names = {}
    return ParseResult(
        records,
        "xtl,ytl,xbr,ybr" + (f", frames from {task.frame_base}" if task.frame_base else ""),
        has_frame_numbers=True,
        # A frame step, or a track with keyframes only, leaves the other frames unlabelled.
        unlisted_is_absent=is_dense and task.frame_step == 1,
        annotated_frames=frames if stop_frame or start_frame or frames.step > 1 else None,
        image_names=image_names,
        has_lifespans=True,
        # A label with a parent names a skeleton's point.
        class_names=[
            label.findtext("name", "") for label in labels if not label.findtext("parent")
        ],
        metadata={"cvat": to_json_value(metadata)},
    )


def _find_labels(file: AnnotationFile, task: _Task) -> list[Element]:
    labels = task.meta.findall("labels/label") or file.xml_root.findall("meta/*/labels/label")
    return [label for label in labels if label.findtext("name", "").strip()]


def _parse_node(element: Element, depth: int = 0) -> XmlNode:
    children = [child for child in element if re.match(_XML_NAME, child.tag)]
    if children and depth < _MAX_LABEL_DEPTH:
        return XmlNode(element.tag, [_parse_node(child, depth + 1) for child in children])
    return XmlNode(element.tag, (element.text or "").strip())


def _select_task(file: AnnotationFile) -> _Task:
    """Return the only task, or the task of a project export that matches `file.footage`."""
    root = file.xml_root
    metas = root.findall("meta/project/tasks/task")
    if len(metas) < 2:
        metas += [*root.iterfind("meta/task"), *root.iterfind("meta/job"), Element("task")]
        return _Task(metas[0], 0, list(root))

    tasks, next_frames = [], Counter[str]()
    for meta in metas:  # Frame numbers continue from task to task within each subset.
        task_id, subset = meta.findtext("id", "").strip(), meta.findtext("subset", "")
        elements = [element for element in root if element.get("task_id") == task_id]
        tasks.append(task := _Task(meta, next_frames[subset], elements))
        frame_count = task.frame_step * _parse_integer(file, meta, "size")
        next_frames[subset] += _parse_integer(file, meta, "start_frame") + frame_count

    def has_video_name(task: _Task) -> bool:
        video_stem = PureWindowsPath(file.footage.name).stem.casefold()
        return any(PureWindowsPath(name).stem.casefold() == video_stem for name in task.names)

    def has_matching_images(task: _Task) -> bool:
        names = dict(enumerate(element.get("name", "") for element in task.elements))
        return bool(file.footage.match_image_names(names))

    def has_boxes(task: _Task) -> bool:
        return any(child.tag in SHAPE_TAGS for element in task.elements for child in element)

    for predicate in (has_video_name, has_matching_images, has_boxes):
        if len(matches := list(filter(predicate, tasks))) == 1:
            return matches[0]
    names = ", ".join(task.names[0] for task in tasks if task.names)
    raise file.make_error(
        f"the file is a project of {len(tasks)} tasks; rename the video to match its task "
        f"({names}), or export only that task"
    )


def _read_tracks(
    file: AnnotationFile, task: _Task, image_size: tuple[float, float] | None, start_frame: int
) -> tuple[list[AnnotationRecord], bool]:
    """Return the records of the <track> elements, and whether they list every visible frame."""
    records, is_dense = list[AnnotationRecord](), True
    is_scaled = file.footage.size is not None and image_size not in (None, file.footage.size)
    for track in (element for element in task.elements if element.tag == "track"):
        track_id, label = file.get_attribute(track, "id"), track.get("label", "")
        elements = {
            file.parse_frame_attribute(element, "frame", task.frame_base): element
            for element in track
            if element.tag in SHAPE_TAGS and (element.tag != "skeleton" or len(element))
        }
        first_index, last_frame, previous = len(records), max(elements, default=0), None
        for frame, element in sorted(elements.items()):
            is_outside = has_outside_flag(element)
            is_dense &= is_outside or frame == last_frame or frame + 1 in elements
            shape = parse_shape(file, element, track)
            box = shape.get_bounds()
            if is_outside and previous and is_scaled:  # It has no box to be fitted to on export.
                shape = previous.shape or shape
            elif not is_outside or (previous and box == previous.box):
                shape = _remove_redundant_points(shape)
            previous = AnnotationRecord(
                file.get_line(element),
                frame,
                box,
                track_id,
                label,
                is_hidden=is_outside,
                image_size=image_size,
                provenance=_parse_provenance(element, is_outside),
                shape=shape,
            )
            records.append(previous)
        if elements and PROVENANCE_ATTRIBUTE in elements[last_frame].attrib:
            records += _read_prefix(file, track, records[first_index], start_frame)
    return records, is_dense


def _read_prefix(
    file: AnnotationFile, track: Element, first_record: AnnotationRecord, start_frame: int
) -> list[AnnotationRecord]:
    """Return records for the frames before an exported track's first shape: unknown by default."""
    states = {start_frame: Provenance.UNTRACKED}
    for item in track.get(PREFIX_ATTRIBUTE, "").split():
        frame, _, name = item.partition(":")
        provenance = Provenance.from_name(name) or Provenance.UNTRACKED
        states[file.parse_frame(frame, file.get_line(track))] = provenance
    return [
        first_record._replace(frame=frame, box=ABSENT_BOX, is_hidden=True, provenance=provenance)
        for frame, provenance in states.items()
        if frame < first_record.frame
    ]


def _read_images(
    file: AnnotationFile, task: _Task, image_size: tuple[float, float] | None
) -> tuple[list[AnnotationRecord], dict[int, str], dict[str, list[ImageTag]]]:
    """Return the records of the <image> elements, each frame's image name, and the tags by name."""
    records, image_names, tags = [], {}, {}
    for image in (element for element in task.elements if element.tag == "image"):
        frame = file.parse_frame_attribute(image, "id", task.frame_base)
        image_names[frame] = image.get("name", "")
        if {"width", "height"} <= image.attrib.keys():
            width, height = file.parse_attributes(image, "width", "height")
            image_size = width, height
        if elements := image.findall("tag"):
            tags[image_names[frame]] = [
                ImageTag(file.get_attribute(tag, "label"), parse_attributes(file, tag))
                for tag in elements
            ]
        for element in (child for child in image if child.tag in SHAPE_TAGS):
            shape = parse_shape(file, element, element)
            records.append(
                AnnotationRecord(
                    file.get_line(element),
                    frame,
                    shape.get_bounds(),
                    UNTRACKED_ID,
                    file.get_attribute(element, "label"),
                    image_size=image_size,
                    shape=_remove_redundant_points(shape),
                )
            )
    return records, image_names, tags


def _remove_redundant_points(shape: Shape) -> Shape:
    return replace(shape, points=()) if shape.is_plain_box else shape


def _parse_original_size(file: AnnotationFile, task: _Task) -> tuple[float, float] | None:
    for element in (task.meta.find("original_size"), file.xml_root.find("meta/original_size")):
        if element is not None:
            return _parse_integer(file, element, "width"), _parse_integer(file, element, "height")
    return None


def _parse_integer(file: AnnotationFile, parent: Element, tag: str) -> int:
    """Parse the non-negative integer in the child `tag` of `parent`; 0 if there is none."""
    if (element := parent.find(tag)) is None:
        return 0
    return file.parse_frame((element.text or "0").strip(), file.get_line(element))


def _parse_provenance(element: Element, is_outside: bool) -> Provenance:
    if (name := element.get(PROVENANCE_ATTRIBUTE)) is not None:
        return Provenance.from_name(name) or Provenance.UNTRACKED
    if is_outside:
        return Provenance.ABSENT
    return _KEYFRAME_FLAGS.get(element.get("keyframe", ""), Provenance.UNSTATED)

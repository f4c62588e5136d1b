"""The writer of CVAT's XML, version 1.1."""

from collections.abc import Iterator
from dataclasses import replace as replace_fields
from itertools import pairwise
from typing import TextIO

import numpy as np
from msgspec.structs import replace

from tracker.annotations.cvat import (
    PREFIX_ATTRIBUTE,
    PROVENANCE_ATTRIBUTE,
    CvatMetadata,
    ImageTag,
    XmlNode,
)
from tracker.annotations.cvat_shapes import (
    encode_attributes,
    encode_shape,
    escape_text,
    get_extras,
    quote_text,
)
from tracker.annotations.dataset import Dataset, ObjectTrack
from tracker.annotations.keyframes import DEFAULT_TOLERANCE_PX, select_keyframes
from tracker.annotations.metadata import from_json_value
from tracker.annotations.provenance import Provenance
from tracker.annotations.shapes import Shape
from tracker.box import is_visible
from tracker.messages.sanitisation import escape_control_characters

ARCHIVE_MEMBER = "annotations.xml"
"""The name of the XML file in CVAT's ZIP archives."""


def write_cvat(
    dataset: Dataset, stream: TextIO, tolerance_px: float = DEFAULT_TOLERANCE_PX
) -> None:
    """Write one <track> per object that has a box.

    CVAT imports only keyframes and interpolates between them, so further shapes are flagged as
    keyframes until the interpolation matches the track. Objects that were imported from "CVAT for
    images" are written as shapes of <image> elements again.

    Args:
        dataset: The tracks. Plain boxes are clipped to the frame.
        stream: The destination, opened in UTF-8 with `newline=""`.
        tolerance_px: The maximum interpolation error of any edge of the bounding box.
    """
    metadata = from_json_value(dataset.metadata.get("cvat", {}), CvatMetadata)
    task_frames = _get_task_frames(dataset, metadata)
    dataset = replace_fields(dataset, frames=np.intersect1d(dataset.frames, task_frames))
    stream.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n')
    stream.write("  <version>1.1</version>\n")
    stream.writelines(_encode_node(_build_meta(dataset, metadata, task_frames)))
    has_images = metadata.tags is not None
    for track_id, track in dataset.tracks.items():
        if not (has_images and track.is_untracked):
            stream.writelines(_encode_track(dataset, track_id, task_frames, tolerance_px))
    if metadata.tags is not None:
        stream.writelines(_encode_images(dataset, metadata.tags))
    stream.write("</annotations>\n")


def _get_task_frames(dataset: Dataset, metadata: CvatMetadata) -> range:
    """Return the frames of the imported job if they hold all boxes and absences, or else all."""
    all_frames = range(dataset.frame_count)
    if metadata.frames is None or dataset.image_names:
        return all_frames
    job_frames = all_frames[slice(*metadata.frames)]
    is_outside_job = np.ones(dataset.frame_count, bool)
    is_outside_job[slice(*metadata.frames)] = False
    for track in dataset.tracks.values():
        if (track.is_located | track.is_absent)[is_outside_job].any():
            return all_frames
    return job_frames or all_frames


def _make_node(tag: str, **children: object) -> XmlNode:
    return XmlNode(
        tag,
        [
            child if isinstance(child, XmlNode) else XmlNode(name, str(child))
            for name, child in children.items()
        ],
    )


def _build_meta(dataset: Dataset, metadata: CvatMetadata, frames: range) -> XmlNode:
    video_name, (width, height) = escape_control_characters(dataset.video_name), dataset.frame_size
    task = _make_node(
        "task",
        name=video_name,
        size=len(frames),
        mode="interpolation" if metadata.tags is None else "annotation",
        start_frame=frames[0],
        stop_frame=frames[-1],
        frame_filter=f"step={frames.step}" if frames.step > 1 else "",
        labels=XmlNode("labels", _build_labels(dataset, metadata.labels)),
        original_size=_make_node("original_size", width=width, height=height),
        source=video_name,
    )
    return XmlNode("meta", [task])


def _build_labels(dataset: Dataset, imported_labels: list[XmlNode]) -> list[XmlNode]:
    """Return a definition of each class, in order, then those of the skeletons' points."""
    definitions, joint_labels = {}, []
    for label in imported_labels:
        fields = {child.tag: child.content for child in label.content if isinstance(child, XmlNode)}
        if fields.get("parent"):
            joint_labels.append(label)
        else:
            definitions[str(fields.get("name"))] = label
    attribute_names: list[dict[str, None]] = [{} for _ in dataset.class_names]
    for track in dataset.tracks.values():
        for shape in track.shapes.values():
            attribute_names[track.class_index] |= dict.fromkeys(shape.attributes)
    labels = [
        definitions.get(name) or _build_label(name, list(names))
        for name, names in zip(dataset.class_names, attribute_names, strict=True)
    ]
    return labels + joint_labels


def _build_label(name: str, attribute_names: list[str]) -> XmlNode:
    specifications = [
        _make_node(
            "attribute", name=item, mutable=True, input_type="text", default_value="", values=""
        )
        for item in attribute_names
    ]
    return _make_node("label", name=name, attributes=XmlNode("attributes", specifications))


def _encode_node(node: XmlNode, depth: int = 1) -> Iterator[str]:
    indent = "  " * depth
    if isinstance(node.content, str):
        yield f"{indent}<{node.tag}>{escape_text(node.content)}</{node.tag}>\n"
        return
    yield f"{indent}<{node.tag}>\n"
    for child in node.content:
        yield from _encode_node(child, depth + 1)
    yield f"{indent}</{node.tag}>\n"


def _get_shape(track: ObjectTrack, frame: int, corners: np.ndarray) -> Shape:
    shape = track.get_shape(frame)
    return replace(shape, points=tuple(corners.tolist())) if shape.is_plain_box else shape


def _encode_identity(dataset: Dataset, track: ObjectTrack, shape: Shape) -> str:
    """Encode the XML attributes that a <track> has, or a shape of an <image>."""
    extras = get_extras(shape)
    label, source = dataset.class_names[track.class_index], extras.source or "semi-auto"
    group = f" group_id={quote_text(extras.group_id)}" if extras.group_id else ""
    return f"label={quote_text(label)} source={quote_text(source)}{group}"


def _get_provenance(track: ObjectTrack, frames: np.ndarray, has_box: np.ndarray) -> np.ndarray:
    """Return the (n,) `Provenance` codes to write for `frames`."""
    provenance = track.states[frames]
    provenance[~has_box] = np.where(provenance[~has_box], Provenance.LOST, Provenance.UNTRACKED)
    provenance[track.is_absent[frames]] = Provenance.ABSENT
    provenance[np.isin(frames, list(track.keyframes))] = Provenance.KEYFRAME
    return provenance


def _find_attribute_changes(track: ObjectTrack) -> list[int]:
    """Return the frames in which a value changes that CVAT holds between keyframes."""
    return [
        frame
        for (_, old), (frame, new) in pairwise(sorted(track.shapes.items()))
        if (old.occluded, old.attributes, old.extras) != (new.occluded, new.attributes, new.extras)
    ]


def _encode_track(
    dataset: Dataset, track_id: int, task_frames: range, tolerance_px: float
) -> Iterator[str]:
    """Yield a shape per visible frame, and an outside shape where each other state starts."""
    track = dataset.tracks[track_id]
    # An absence must not extend over the frames that the project's step skips after it.
    absence_ends = 1 + np.flatnonzero(track.is_absent[:-1] & ~track.is_absent[1:])
    frames = np.union1d(dataset.frames, absence_ends) if task_frames.step == 1 else dataset.frames
    frames = frames[frames <= task_frames[-1]]
    corners = dataset.get_clipped_corners(track_id, frames)
    has_box = is_visible(corners)
    if not has_box.any():
        return
    provenance = _get_provenance(track, frames, has_box)
    is_required = (provenance == Provenance.KEYFRAME) | np.isin(
        frames, _find_attribute_changes(track)
    )
    is_keyframe = select_keyframes(frames, corners, is_required & has_box, tolerance_px)
    # An absence continues the keyframe that starts it.
    states = np.where(has_box, 0, np.where(track.is_absent[frames], Provenance.ABSENT, provenance))
    starts_state = np.r_[True, states[1:] != states[:-1]] | (provenance == Provenance.KEYFRAME)
    names = {member.value: member.name.lower() for member in Provenance}

    first_row = int(has_box.argmax())
    shape = _get_shape(track, int(frames[first_row]), corners[first_row])
    prefix_rows = np.flatnonzero(starts_state[:first_row])
    prefix = " ".join(f"{frames[row]}:{names[provenance[row]]}" for row in prefix_rows)
    prefix = prefix and f' {PREFIX_ATTRIBUTE}="{prefix}"'
    yield f'  <track id="{track_id}" {_encode_identity(dataset, track, shape)}{prefix}>\n'
    for row in (first_row + np.flatnonzero((has_box | starts_state)[first_row:])).tolist():
        frame, is_outside = int(frames[row]), not has_box[row]
        if not is_outside:
            shape = _get_shape(track, frame, corners[row])
        elif imported_shape := track.shapes.get(frame):
            shape = imported_shape if imported_shape.points else shape
        text = f'frame="{frame}" {PROVENANCE_ATTRIBUTE}="{names[provenance[row]]}"'
        element = encode_shape(
            shape, text, is_keyframe=is_outside or bool(is_keyframe[row]), is_outside=is_outside
        )
        yield f"    {element}\n"
    if states[-1] != Provenance.UNTRACKED and frames[-1] < task_frames[-1]:
        # Otherwise the last state would extend to the end of the video.
        text = f'frame="{frames[-1] + task_frames.step}" {PROVENANCE_ATTRIBUTE}="untracked"'
        yield f"    {encode_shape(shape, text, is_outside=True)}\n"
    yield "  </track>\n"


def _encode_images(dataset: Dataset, tags: dict[str, list[ImageTag]]) -> Iterator[str]:
    """Yield an <image> per frame, with its tags and the shapes of the untracked objects."""
    width, height = dataset.frame_size
    for frame, boxes in dataset.iter_clipped_boxes():
        if dataset.image_names and frame not in dataset.image_names and not boxes:
            continue
        name = dataset.image_names.get(frame, f"frame_{frame:06d}")
        yield f'  <image id="{frame}" name={quote_text(name)} width="{width}" height="{height}">\n'
        for track_id, box in boxes.items():
            if (track := dataset.tracks[track_id]).is_untracked:
                shape = _get_shape(track, frame, np.array(box.corners))
                identity = _encode_identity(dataset, track, shape)
                yield f"    {encode_shape(shape, identity, is_keyframe=None)}\n"
        for tag in tags.get(name, ()):
            attributes = encode_attributes(tag.attributes)
            yield f'    <tag label={quote_text(tag.label)} source="manual">{attributes}</tag>\n'
        yield "  </image>\n"

"""Label Studio's JSON for video object tracking: one region of keyframes per object.

Coordinates are percentages of the frame, and a box rotates about its top left corner. Frames count
from 1, at the frame rate of the labelling configuration, which may differ from the video's.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import PureWindowsPath
from typing import Annotated, Any, TextIO
from urllib.parse import unquote

import msgspec
import numpy as np

from tracker.annotations.dataset import Dataset, ObjectTrack
from tracker.annotations.keyframes import DEFAULT_TOLERANCE_PX, select_keyframes
from tracker.annotations.metadata import from_json_value, to_json_value
from tracker.annotations.parsing.file import MAX_FRAMES, AnnotationFile
from tracker.annotations.parsing.json_values import (
    JsonObject,
    Number,
    convert_json,
    select_scalars,
)
from tracker.annotations.parsing.records import AnnotationRecord, ParseResult
from tracker.annotations.provenance import Provenance
from tracker.annotations.shapes import Shape
from tracker.box import Box, is_visible, xywh_to_xyxy
from tracker.messages.sanitisation import escape_control_characters

MAX_BOXES = 2_000_000
"""Including the interpolated boxes, of which a small file can imply any number."""

_FORMAT_NAME = "label-studio"
_REGION_TYPE = "videorectangle"
_TEMPLATE_NAMES = frozendict(from_name="box", to_name="video")
"""The tag names in Label Studio's template for video object tracking."""
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_SEEK_OFFSET_S = 0.002
"""Label Studio seeks slightly past the start of a frame."""
_DEFAULT_FPS = 24.0
_PERCENT_DECIMALS = 6

type _FrameNumber = Annotated[int, msgspec.Meta(ge=0, le=MAX_FRAMES)]


class _Keyframe(msgspec.Struct):
    """The last four fields are written by `write_label_studio`, and ignored by Label Studio."""

    frame: _FrameNumber
    x: Number
    y: Number
    width: Number
    height: Number
    rotation: Number | None = None
    enabled: bool = True
    time: Number | None = None
    occluded: bool = False
    attributes: JsonObject = {}
    unknown_before: bool = False
    unknown_after: bool = False


class _Region(msgspec.Struct, rename="camel"):
    sequence: list[_Keyframe]
    labels: list[str] | None = None
    frames_count: Number | None = None
    duration: Number | None = None


class _Submission(msgspec.Struct):
    """An element of a task's `annotations` or `predictions`."""

    result: list[JsonObject] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(msgspec.Struct):
    data: JsonObject = {}
    meta: JsonObject | None = None
    annotations: list[_Submission] = []
    predictions: list[_Submission | int] = []


class _Metadata(msgspec.Struct):
    """The parts of an imported task that the writer restores.

    Attributes:
        task: Its `data` and `meta`.
        regions: Each region's result without its keyframes, in the order of the object IDs.
        other_results: The results that are not regions, such as choices.
        frame_rate: The rate of the labelling configuration, if the file implies it.
        frame_step: The number of the video's frames per frame of Label Studio.
    """

    task: JsonObject = {}
    regions: list[JsonObject] = []
    other_results: list[JsonObject] = []
    frame_rate: Annotated[float, msgspec.Meta(gt=0)] | None = None
    frame_step: Annotated[float, msgspec.Meta(ge=0.01, le=1000)] = 1.0

    def get_video_frames(self, indices: np.ndarray) -> np.ndarray:
        """Return the video frame that Label Studio shows at each of its 0-based frames."""
        offset = min(_SEEK_OFFSET_S * (self.frame_rate or 0) * self.frame_step, 0.5)
        return (indices * self.frame_step + offset).astype(int)


# Reading


def is_label_studio(file: AnnotationFile) -> bool:
    """Return whether `file` is a task or a list of tasks, in the JSON or the JSON-MIN export."""
    tasks = file.json_root if isinstance(file.json_root, list) else [file.json_root]
    return any(
        isinstance(task, dict) and ("data" in task or any(map(_is_region_list, task.values())))
        for task in tasks
    )


def read_label_studio(file: AnnotationFile) -> ParseResult:
    """Read the video rectangles of the task that matches `file.footage`."""
    task = _select_task(file)
    results, metadata = _select_results(task), _Metadata()
    metadata.task = {"data": task.data} | ({"meta": task.meta} if task.meta else {})
    regions = []
    region_ids = {str(result.get("id")) for result in results if result.get("type") == _REGION_TYPE}
    for index, result in enumerate(results):
        if not _is_region(result, region_ids):
            metadata.other_results.append(result)
            continue
        regions.append(convert_json(file, result.get("value"), _Region, f"result[{index}].value"))
        value = {key: item for key, item in result["value"].items() if key != "sequence"}
        metadata.regions.append(result | {"type": _REGION_TYPE, "value": value})
    if not any(region.sequence for region in regions):
        raise file.make_error(f"the task has no result of type {_REGION_TYPE}")
    if (frame_size := file.footage.size) is None:
        raise file.make_error("the boxes are percentages, so reading them requires the frame size")
    frame_count = _resolve_frame_rate(file, regions, metadata)

    labels, attributes = _collect_region_properties(regions, metadata)
    spans = [list(_iter_spans(region, frame_count)) for region in regions]
    box_count = sum(len(indices) for region_spans in spans for *_, indices in region_spans)
    if box_count * max(metadata.frame_step, 1) > MAX_BOXES:
        raise file.make_error(f"the regions have over {MAX_BOXES:,} boxes, including interpolated")
    last_frame = _find_last_frame(file, metadata, frame_count)
    records = [
        record._replace(object_id=str(index), label=labels[index])
        for index, region_spans in enumerate(spans)
        for record in _build_records(
            region_spans, attributes[index], metadata, frame_size, last_frame
        )
    ]
    layout = "percent x,y,w,h, frames from 1"
    if metadata.frame_step != 1:
        layout += f" at {metadata.frame_rate:g} per second, converted to the video's rate"
    if metadata.other_results:
        layout += f", {len(metadata.other_results)} other result(s) kept for export"
    return ParseResult(
        records,
        layout,
        has_frame_numbers=True,
        unlisted_is_absent=True,
        annotated_frames=range(last_frame + 1),
        has_lifespans=True,
        class_names=list(dict.fromkeys(filter(None, labels))),
        metadata={_FORMAT_NAME: to_json_value(metadata)},
    )


def _is_region(result: JsonObject, region_ids: set[str]) -> bool:
    """Whether `result` has box keyframes, and is not a per-region result that copies them."""
    match result:
        case {"type": "videorectangle"}:
            return True
        case {"value": {"sequence": [{"width": _}, *_]}}:
            return "id" not in result or str(result["id"]) not in region_ids
    return False


def _is_region_list(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and "sequence" in item for item in value
    )


def _expand_minimal_task(task: JsonObject) -> JsonObject:
    """Convert a task of the JSON-MIN export, which has a list of values per control tag."""
    results = [
        {**_TEMPLATE_NAMES, "from_name": name, "type": _REGION_TYPE, "value": value}
        for name, values in task.items()
        if _is_region_list(values)
        for value in values
    ]
    bookkeeping_keys = ("annotator", "created_at", "updated_at")
    data = {
        key: value
        for key, value in task.items()
        if isinstance(value, str) and key not in bookkeeping_keys
    }
    return {"data": data, "annotations": [{"result": results}]}


def _select_task(file: AnnotationFile) -> _Task:
    root = file.json_root if isinstance(file.json_root, list) else [file.json_root]
    objects = convert_json(file, root, list[JsonObject])
    objects = [task if "data" in task else _expand_minimal_task(task) for task in objects]
    tasks = convert_json(file, objects, list[_Task])
    video_stem = PureWindowsPath(file.footage.name).stem.casefold()
    matches = [task for task in tasks if video_stem in _iter_video_stems(task)] or tasks
    if len(matches) > 1:
        matches = [task for task in matches if _select_results(task)] or matches
    if len(matches) != 1:
        names = ", ".join(next(_iter_video_stems(task), "?")[:40] for task in matches[:12])
        raise file.make_error(
            f"found {len(matches)} tasks; rename the video to match one task ({names}), or export "
            "only that task"
        )
    return matches[0]


def _iter_video_stems(task: _Task) -> Iterator[str]:
    """Yield the file stem of each path or URL in `task.data`, without and with an upload prefix."""
    for value in task.data.values():
        if isinstance(value, str):
            location = value.partition("?d=")[2] or value.partition("?")[0]
            stem = PureWindowsPath(unquote(location)).stem.casefold()
            yield from (_UPLOAD_PREFIX.sub("", stem), stem)


def _select_results(task: _Task) -> list[JsonObject]:
    """Return the results of the ground truth, or else the latest annotation or prediction."""
    for submissions in (task.annotations, task.predictions):
        candidates = [
            item
            for item in reversed(submissions)
            if isinstance(item, _Submission) and item.result and not item.was_cancelled
        ]
        if candidates:
            return max(
                candidates, key=lambda item: (item.ground_truth, item.updated_at or "")
            ).result
    return []


def _resolve_frame_rate(
    file: AnnotationFile, regions: Sequence[_Region], metadata: _Metadata
) -> int:
    """Set the rate and the step in `metadata`, and return Label Studio's frame count."""
    keyframes = [keyframe for region in regions for keyframe in region.sequence]
    last = max(keyframes, key=lambda keyframe: keyframe.frame)
    stated_count = max(region.frames_count or 0 for region in regions)
    duration_s = max(region.duration or 0 for region in regions)
    rates = [
        last.frame / last.time if last.time else 0,
        stated_count / duration_s if duration_s else 0,
    ]
    metadata.frame_rate = next((round(rate, 6) for rate in rates if 1 <= rate <= 1000), None)
    video_fps, video_frame_count = file.footage.fps, file.footage.frame_count
    if metadata.frame_rate and video_fps and abs(stated_count - (video_frame_count or 0)) > 1:
        step = video_fps / metadata.frame_rate
        if abs(step - 1) * max(stated_count, last.frame) >= 1:
            metadata.frame_step = min(max(step, 0.01), 1000)
    frame_count = max(round(stated_count or (video_frame_count or 0) / metadata.frame_step), 1)
    if video_frame_count:  # A container's duration may include a longer audio stream.
        frame_count = min(frame_count, math.ceil(video_frame_count / metadata.frame_step))
    frame_count = max(frame_count, last.frame)
    if frame_count * metadata.frame_step > MAX_FRAMES:
        raise file.make_error(f"an annotation can have at most {MAX_FRAMES:,} frames")
    return frame_count


def _find_last_frame(file: AnnotationFile, metadata: _Metadata, frame_count: int) -> int:
    """Return the last video frame within Label Studio's `frame_count`, which is approximate."""
    video_frame_count = file.footage.frame_count
    if video_frame_count and abs(video_frame_count / metadata.frame_step - frame_count) <= 2:
        return video_frame_count - 1
    return int(metadata.get_video_frames(np.array(frame_count - 1)))


def _collect_region_properties(
    regions: Sequence[_Region], metadata: _Metadata
) -> tuple[list[str], list[JsonObject]]:
    """Return each region's label and attributes. Per-region results share the region's `id`."""
    labels = [next(iter(region.labels or ()), "") for region in regions]
    attributes: list[JsonObject] = [{} for _ in regions]
    indices = {str(result["id"]): i for i, result in enumerate(metadata.regions) if "id" in result}
    for result in metadata.other_results:
        index, value = indices.get(str(result.get("id"))), result.get("value")
        if index is None or not isinstance(value, dict):
            continue
        value.pop("sequence", None)  # A copy of the region's keyframes, which the writer restores.
        answer = value.get("text" if result.get("type") == "textarea" else str(result.get("type")))
        answer = ", ".join(map(str, answer)) if isinstance(answer, list) else answer
        if result.get("type") == "labels":
            labels[index] = labels[index] or str(answer or "")
        else:
            attributes[index][str(result.get("from_name"))] = answer
    return labels, attributes


type _Span = tuple[_Keyframe, _Keyframe | None, range]


def _iter_spans(region: _Region, frame_count: int) -> Iterator[_Span]:
    """Yield each keyframe, the next one, and the 0-based frames that its box is shown in."""
    by_index = {max(keyframe.frame - 1, 0): keyframe for keyframe in region.sequence}
    indices = sorted(by_index)
    for start, stop in zip_longest(indices, indices[1:], fillvalue=frame_count):
        keyframe = by_index[start]
        yield keyframe, by_index.get(stop), range(start, stop if keyframe.enabled else start + 1)


def _build_records(
    spans: Sequence[_Span],
    attributes: JsonObject,
    metadata: _Metadata,
    frame_size: tuple[int, int],
    last_frame: int,
) -> list[AnnotationRecord]:
    """Interpolate one region at the video's frames, and mark the start of each gap as hidden."""
    scale = np.array([*frame_size, *frame_size, 100]) / 100
    records: dict[int, AnnotationRecord] = {}
    for keyframe, following, indices in spans:
        bounds = metadata.get_video_frames(np.array([indices.start, indices.stop])).tolist()
        start = min(bounds[0], last_frame)
        stop = max(min(bounds[1], last_frame + 1), start + 1)
        if following is None and keyframe.enabled:
            stop = last_frame + 1
        values = _get_values(keyframe)
        change = _get_values(following) - values if following and keyframe.enabled else np.zeros(5)
        change[4] = (change[4] + 180) % 360 - 180
        template = Shape(
            occluded=keyframe.occluded, attributes=select_scalars(attributes | keyframe.attributes)
        )
        for frame in range(start, stop):
            row = (values + change * (frame - start) / (stop - start)) * scale
            box, shape = _convert_to_shape(row.tolist(), template)
            provenance = Provenance.KEYFRAME if frame == start else Provenance.INTERPOLATED
            records[frame] = AnnotationRecord(0, frame, box, provenance=provenance, shape=shape)
        if not keyframe.enabled and stop <= last_frame:
            provenance = Provenance.UNTRACKED if keyframe.unknown_after else Provenance.KEYFRAME
            records[stop] = records[start]._replace(
                frame=stop, is_hidden=True, provenance=provenance
            )
    if spans and spans[0][0].unknown_before and 0 not in records:
        first = next(iter(records.values()))
        records[0] = first._replace(frame=0, is_hidden=True, provenance=Provenance.UNTRACKED)
    return list(records.values())


def _get_values(keyframe: _Keyframe) -> np.ndarray:
    return np.array(
        [keyframe.x, keyframe.y, keyframe.width, keyframe.height, keyframe.rotation or 0]
    )


def _get_centre_offset(width: float, height: float, rotation: float) -> tuple[float, float]:
    """Return the vector from the top left corner of a rotated box to its centre."""
    cos, sin = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
    return (width * cos - height * sin) / 2, (width * sin + height * cos) / 2


def _convert_to_shape(values: Sequence[float], template: Shape) -> tuple[Box, Shape]:
    x, y, width, height, rotation = values
    offset_x, offset_y = _get_centre_offset(width, height, rotation)
    # A box that is drawn up or to the left has a negative size.
    box = Box.from_centre(x + offset_x, y + offset_y, abs(width), abs(height))
    if not rotation:
        return box, template
    shape = msgspec.structs.replace(template, points=box.corners, rotation=rotation)
    return shape.get_bounds(), shape


# Writing


def write_label_studio(
    dataset: Dataset, stream: TextIO, tolerance_px: float = DEFAULT_TOLERANCE_PX
) -> None:
    """Write one task, with a region for each object that has a box.

    Args:
        dataset: The tracks. A shape other than a box is written as its bounding box.
        stream: The destination, opened with `newline=""`.
        tolerance_px: The maximum error of Label Studio's interpolation between the keyframes.
    """
    metadata = from_json_value(dataset.metadata.get(_FORMAT_NAME, {}), _Metadata)
    span_s = float(dataset.times_s[-1] - dataset.times_s[0])
    fps = round((dataset.frame_count - 1) / span_s, 6) if span_s > 0 else _DEFAULT_FPS
    frame_rate = metadata.frame_rate = metadata.frame_rate or fps
    frames = metadata.get_video_frames(
        np.arange(math.ceil(dataset.frame_count / metadata.frame_step))
    )
    frames = frames[frames < dataset.frame_count]
    timing = {"framesCount": len(frames), "duration": len(frames) / frame_rate}

    regions = []
    for track_id, track in dataset.tracks.items():
        if sequence := list(_iter_keyframes(dataset, track_id, frames, frame_rate, tolerance_px)):
            region = _restore_region(metadata, track_id)
            value = timing | region.get("value", {}) | {"sequence": sequence}
            label = dataset.class_names[track.class_index]
            if (track.label or "value" not in region) and (value.get("labels") or [])[:1] != [
                label
            ]:
                value["labels"] = [label]
            regions.append(region | {"value": value})
    results = [*regions, *_iter_other_results(metadata, regions)]
    data = {"video": escape_control_characters(dataset.video_name), "fps": frame_rate}
    task = {"data": data} | metadata.task | {"annotations": [{"result": results}]}
    stream.write(json.dumps([task], indent=1) + "\n")


def _restore_region(metadata: _Metadata, track_id: int) -> JsonObject:
    """Return the imported result of `track_id`, or a new one with the same tag names."""
    first_region = next(iter(metadata.regions), {})
    names = {key: first_region.get(key, name) for key, name in _TEMPLATE_NAMES.items()}
    imported = metadata.regions[track_id] if track_id < len(metadata.regions) else {}
    used_ids = [region.get("id") for region in metadata.regions]
    region_id = f"l2ecm{track_id}"
    while region_id in used_ids:
        region_id += "_"
    return {"id": region_id, **names, "type": _REGION_TYPE} | imported


def _iter_other_results(metadata: _Metadata, regions: Sequence[JsonObject]) -> Iterator[JsonObject]:
    """Yield the imported results, except those that refer to a region not among `regions`."""
    sequences = {str(region["id"]): region["value"]["sequence"] for region in regions}
    imported_ids = {str(region["id"]) for region in metadata.regions if "id" in region}
    omitted_ids = imported_ids - sequences.keys()
    for result in metadata.other_results:
        if omitted_ids.isdisjoint(str(result.get(key)) for key in ("id", "from_id", "to_id")):
            sequence, value = sequences.get(str(result.get("id"))), result.get("value")
            is_per_region = sequence and isinstance(value, dict)
            yield (
                result | {"value": result["value"] | {"sequence": sequence}}
                if is_per_region
                else result
            )


def _iter_keyframes(
    dataset: Dataset, track_id: int, frame_map: np.ndarray, frame_rate: float, tolerance_px: float
) -> Iterator[JsonObject]:
    """Encode a region's `sequence`. `frame_map` is the video frame of each Label Studio frame."""
    track = dataset.tracks[track_id]
    frames, first_indices = np.unique(frame_map, return_index=True)
    has_box = is_visible(dataset.get_clipped_corners(track_id, frames))
    has_box &= np.isin(frames, dataset.frames)
    values = np.full((len(frames), 5), np.nan)
    is_required = has_box & ~np.append(has_box[1:], True)
    is_enabled, previous_properties = ~is_required, None
    for row in np.flatnonzero(has_box).tolist():
        shape = track.get_shape(frames[row])
        values[row] = _convert_from_shape(dataset, track, frames[row], shape)
        is_required[row] |= previous_properties != (shape.occluded, shape.attributes)
        previous_properties = shape.occluded, shape.attributes
    user_rows = np.searchsorted(frames, [frame for frame, box in track.keyframes.items() if box])
    is_required[user_rows[user_rows < len(frames)]] = True
    # An angle's error is the arc by which it moves the farthest corner.
    values[has_box, 4] = np.unwrap(values[has_box, 4], period=360)
    px_per_degree = math.radians(np.hypot(*values[has_box, 2:4].T).max(initial=0))
    coordinates = np.c_[xywh_to_xyxy(values[:, :4]), values[:, 4] * px_per_degree]
    is_keyframe = select_keyframes(frames, coordinates, is_required & has_box, tolerance_px)

    # Label Studio does not distinguish an absent object from one that is lost or not tracked.
    unknown_counts = np.cumsum(np.append(0, ~has_box & ~track.is_absent[frames]))
    rows = np.flatnonzero(is_keyframe).tolist()
    percentages = (values[:, :4] * 100 / np.tile(dataset.frame_size, 2)).round(_PERCENT_DECIMALS)
    for row, next_row in zip_longest(rows, rows[1:], fillvalue=len(frames)):
        shape, frame_number = track.get_shape(frames[row]), int(first_indices[row]) + 1
        optional_fields = {
            "occluded": shape.occluded,
            "attributes": shape.attributes,
            "unknown_before": row == rows[0] and bool(unknown_counts[row]),
            "unknown_after": bool(unknown_counts[next_row] > unknown_counts[row]),
        }
        yield {
            "frame": frame_number,
            "enabled": bool(is_enabled[row]),
            **dict(zip(("x", "y", "width", "height"), percentages[row].tolist(), strict=True)),
            "rotation": shape.rotation if shape.kind == "box" else 0,
            "time": frame_number / frame_rate,
            **{name: value for name, value in optional_fields.items() if value},
        }


def _convert_from_shape(
    dataset: Dataset, track: ObjectTrack, frame: int, shape: Shape
) -> tuple[float, ...]:
    """Return the top left corner, the size and the rotation, in pixels and degrees."""
    if shape.kind == "box" and shape.rotation:
        box = shape.get_unrotated_box()
        offset = _get_centre_offset(box.width, box.height, shape.rotation)
        return (*np.subtract(box.centre, offset), box.width, box.height, shape.rotation)
    box = Box(*track.boxes[frame].tolist())
    width, height = dataset.frame_size
    is_too_large = box.width > width or box.height > height  # Label Studio rejects over 100%.
    return (*(box.clipped(width, height) if is_too_large else box), 0)

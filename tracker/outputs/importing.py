"""Conversion of an annotation file to a project, which can then be tracked and corrected."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tracker.annotations import Annotation
from tracker.annotations.formats import read_annotations
from tracker.annotations.metadata import to_json_value
from tracker.annotations.provenance import Provenance
from tracker.box import Box, is_visible, xywh_to_xyxy
from tracker.errors import InputError
from tracker.evaluation.sequences.sequence import Sequence, align_annotation, get_video_metadata
from tracker.messages.parameters import format_parameter, rename_parameters
from tracker.outputs.annotation_metadata import METADATA_KEY, FileMetadata, ObjectMetadata
from tracker.project import Project, Track, new_project
from tracker.project.document import (
    MAX_FRAMES,
    MAX_LABEL_LENGTH,
    MAX_TARGET_ID,
    check_project_size,
    validate_label,
)
from tracker.project.track import STATE_CODES, find_true_ranges
from tracker.tracking.result import State
from tracker.video.frames import Span
from tracker.video.source import open_source

_INTEGER = re.compile(r"(\d{1,9})([.,]0*)?")
_DEFAULT_CONFIDENCE = frozendict({State.TRACKING: 1.0, State.UNCERTAIN: 0.5, State.LOST: 0.0})
_TRACKER_PROVENANCE = (
    Provenance.TRACKING,
    Provenance.UNCERTAIN,
    Provenance.LOST,
    Provenance.UNTRACKED,
)


class _ImportedTarget(NamedTuple):
    label: str
    keyframes: dict[int, Box | None]
    absences: list[range]
    track: Track
    is_final: np.ndarray
    """(frames,) mask of the rows that tracking must not replace."""
    needs_tracking: np.ndarray
    metadata: ObjectMetadata


@rename_parameters(format_name="format")
def import_annotation(
    video: str | Path,
    annotation: str | Path,
    *,
    format: str | None = None,
    object_id: str | int | None = None,
    first_frame: int | None = None,
    end: int | None = None,
    every: int = 1,
    fps: float | None = None,
    report: Callable[[str], None] = lambda description: None,
) -> Project:
    """Create a project with one target per annotated object. Nothing is tracked or saved.

    Args:
        video: The video file or image directory.
        annotation: The annotation file, ZIP archive or directory.
        format: The name of its format. If None, the format is detected.
        object_id: The ID or label of the only object to import. If None, all are imported.
        first_frame: The 0-based frame that the file's first row describes.
        end: Ignore this frame and all later ones.
        every: If the file has neither keyframes nor tracker states, every Nth box is a keyframe.
        fps: The frame rate of an image directory.
        report: Called once with a description of how the file was interpreted.

    Returns:
        The project. Frames for which the file has no box and states no absence are pending.

    Raises:
        FileError: If a file cannot be read.
        InputError: If an option or the annotation is invalid, or does not match the video.
    """
    if every < 1:
        raise InputError(f"{format_parameter('every')} must be 1 or more, not {every}.")
    if not 0 <= (first_frame or 0) <= MAX_FRAMES:
        raise InputError(
            f"{format_parameter('first_frame')} must be from 0 to {MAX_FRAMES}, not {first_frame}."
        )
    object_id = None if object_id is None else str(object_id)
    video, path = Path(video), Path(annotation)
    sequence = Sequence(video.name, video, path, format, object_id, first_frame, end)
    imported: dict[str, _ImportedTarget] = {}
    with open_source(video, fps=fps) as source:
        footage = get_video_metadata(sequence, source)
        annotations = read_annotations(path, format, object_id, footage, first_frame is not None)
        project = new_project(video, span=Span(end=end), fps=fps)
        source.exact_frame_count = project.frame_count
        for item in annotations:
            # An occluded or ignored box is excluded from an evaluation, but it is still a label.
            is_gone = item.absent & ~item.is_occluded
            item = replace(item, absent=is_gone, is_ignored=np.zeros_like(is_gone))
            frame_offset = 0 if first_frame is None else first_frame - item.first_listed_frame
            visible_frames = np.flatnonzero(is_visible(item.boxes)) + frame_offset
            if not (visible_frames < (end or np.inf)).any():
                continue
            check_project_size(project.frame_count, len(imported) + 1)
            ground_truth = align_annotation(item, sequence, source)
            frames = np.arange(ground_truth.first_frame, ground_truth.end)
            builder = _TargetBuilder(project, item, frames, frame_offset)
            imported[item.object_id] = builder.build_target(every)
            if len(imported) == 1:
                report(item.reading.replace(f", object {item.object_id}", "", 1))
                has_one_based_ids = item.format == "mot"
                project.classes = tuple(dict.fromkeys(map(_truncate_label, item.class_names)))
                project.metadata[METADATA_KEY] = to_json_value(builder.build_file_metadata())
    if not imported:
        raise InputError(f"{path} has no visible object in any frame.")
    _add_targets(project, imported, has_one_based_ids)
    return project


def _add_targets(
    project: Project, imported: dict[str, _ImportedTarget], has_one_based_ids: bool
) -> None:
    """Number the targets by their object IDs if those are valid numbers, and otherwise from 0."""
    ids = [int(match[1]) if (match := _INTEGER.fullmatch(key)) else -1 for key in imported]
    are_ids_valid = len(set(ids)) == len(ids) and 0 <= min(ids) <= max(ids) <= MAX_TARGET_ID
    id_base = int(has_one_based_ids and 0 not in ids)
    target_ids = [value - id_base for value in ids] if are_ids_valid else range(len(ids))
    items = dict(zip(target_ids, imported.values(), strict=True))
    with project.invalidate_changed_segments():
        for target_id, (object_id, item) in zip(target_ids, imported.items(), strict=True):
            label = item.label or ("" if are_ids_valid or item.metadata.is_untracked else object_id)
            target = project.add_target(target_id, _truncate_label(label))
            target.metadata[METADATA_KEY] = to_json_value(item.metadata)
            project.set_keyframes((target_id, frame, box) for frame, box in item.keyframes.items())
            for absence in item.absences:
                project.mark_absent(target_id, absence.start, absence.stop)
            final_rows = item.track.copy()
            final_rows[~item.is_final] = None
            project.import_rows(target_id, final_rows)
    for target_id, item in items.items():
        target = project.targets[target_id]
        is_unset = ~target.track.has_row & ~target.is_marked_absent
        target.track.assign_frames(is_unset, item.track.select_frames(is_unset))
        target.pending = {
            (start, stop) for start, stop in target.pending if item.needs_tracking[start:stop].any()
        }


def _truncate_label(label: str) -> str:
    return validate_label(label[:MAX_LABEL_LENGTH])


class _TargetBuilder:
    """Derives a target from the rows of `annotation` that describe the project's `frames`.

    Row i describes the frame i + `frame_offset`.
    """

    def __init__(
        self, project: Project, annotation: Annotation, frames: np.ndarray, frame_offset: int
    ) -> None:
        self._annotation, self._frame_offset = annotation, frame_offset
        self._project_frames = project.frames
        is_in_span = np.zeros(project.frame_count, bool)
        is_in_span[self._project_frames] = True

        def scatter_rows(values: np.ndarray, fill_value: float) -> np.ndarray:
            result = np.full((project.frame_count, *values.shape[1:]), fill_value, values.dtype)
            result[frames] = values[frames - frame_offset]
            result[~is_in_span] = fill_value
            return result

        self._boxes = scatter_rows(annotation.raw_boxes, np.nan)
        self._confidence = scatter_rows(annotation.confidence, np.nan)
        self._provenance = scatter_rows(annotation.provenance, Provenance.UNSTATED)
        self._is_annotated = scatter_rows(annotation.is_annotated, False)
        is_hidden = scatter_rows(annotation.absent, False)
        self._has_box = is_visible(self._boxes) & ~is_hidden
        # A tracker's output omits an object that it has lost, so says nothing about those frames.
        is_tracker_output = np.isin(self._provenance, _TRACKER_PROVENANCE).any()
        self._is_unlisted = is_hidden & self._is_annotated & ~is_tracker_output
        self._is_absent = scatter_rows(annotation.is_stated_absent, False) & ~self._has_box
        if annotation.is_open_ended:
            self._is_absent[frames[-1] :] = self._is_absent[frames[-1]] & is_in_span[frames[-1] :]
        if annotation.has_lifespans:
            self._fill_between_records()

        corners = xywh_to_xyxy(self._boxes)
        overlaps_frame = ((corners[:, 2:] > 0) & (corners[:, :2] < project.video.size)).all(axis=1)
        self._is_keyframe_candidate = self._has_box & overlaps_frame
        self._is_lost = self._provenance == Provenance.LOST
        self._is_final = self._has_box & (self._provenance != Provenance.INTERPOLATED)
        self._needs_tracking = is_in_span & ~(self._is_final | self._is_lost | self._is_absent)

    def _fill_between_records(self) -> None:
        """Extend each loss up to the next record, and interpolate between boxes, as CVAT does."""
        is_finite = is_visible(self._boxes)
        has_record = is_finite | (self._provenance != Provenance.UNSTATED)
        previous_records = _forward_fill_indices(has_record)
        is_gap = ~has_record & self._is_annotated
        is_lost = is_gap & (self._provenance[previous_records] == Provenance.LOST)
        self._provenance[is_lost] = Provenance.LOST
        box_frames = np.flatnonzero(is_finite)
        frames = np.flatnonzero(
            (is_gap & self._has_box[previous_records])[: box_frames.max(initial=0)]
        )
        if len(frames):
            columns = self._boxes[box_frames].T
            self._boxes[frames] = np.transpose([np.interp(frames, box_frames, x) for x in columns])
            self._has_box[frames], self._provenance[frames] = True, Provenance.INTERPOLATED

    def build_target(self, keyframe_step: int) -> _ImportedTarget:
        annotation = self._annotation
        shapes = {row + self._frame_offset: shape for row, shape in annotation.shapes.items()}
        return _ImportedTarget(
            annotation.label,
            self._select_box_keyframes(keyframe_step) | self._select_markers(),
            find_true_ranges(self._is_absent, self._project_frames),
            self._build_track(),
            self._is_final,
            self._needs_tracking,
            ObjectMetadata(shapes, annotation.is_untracked, _list_ranges(self._is_unlisted)),
        )

    def build_file_metadata(self) -> FileMetadata:
        image_names = self._annotation.image_names
        return FileMetadata(
            _list_ranges(self._is_annotated),
            {row + self._frame_offset: name for row, name in image_names.items()},
            dict(self._annotation.metadata),
        )

    def _select_box_keyframes(self, step: int) -> dict[int, Box | None]:
        candidates = np.flatnonzero(self._is_keyframe_candidate & self._is_final)
        provenance = self._provenance[candidates]
        if provenance.any():
            frames = candidates[provenance == Provenance.KEYFRAME].tolist()
        else:
            frames = [*candidates[::step].tolist(), *candidates[-1:].tolist()]
        frames = frames or np.flatnonzero(self._is_keyframe_candidate)[:1].tolist()
        return {frame: Box(*self._boxes[frame].tolist()) for frame in frames}

    def _select_markers(self) -> dict[int, Box | None]:
        """Return the file's absence markers, except those that would extend over unknown frames."""
        is_marker = self._is_absent & (self._provenance == Provenance.KEYFRAME)
        is_unknown = ~(self._is_absent | self._has_box | self._is_lost)
        last_box_frame = np.flatnonzero(self._has_box).max(initial=0)
        if is_unknown[self._project_frames[self._project_frames > last_box_frame]].any():
            is_marker[last_box_frame:] = False
        return dict.fromkeys(np.flatnonzero(is_marker).tolist())

    def _build_track(self) -> Track:
        track = Track.empty(len(self._boxes))
        # A lost frame without a box takes the previous box, or else the first.
        is_finite = is_visible(self._boxes)
        boxes = self._boxes[np.maximum(_forward_fill_indices(is_finite), is_finite.argmax())]
        is_uncertain = np.isin(self._provenance, (Provenance.UNCERTAIN, Provenance.INTERPOLATED))
        for state, mask in (
            (State.TRACKING, self._has_box),
            (State.UNCERTAIN, self._has_box & is_uncertain),
            (State.LOST, self._is_lost),
        ):
            track.boxes[mask], track.state_codes[mask] = boxes[mask], STATE_CODES[state]
            confidence = np.nan_to_num(self._confidence[mask], nan=_DEFAULT_CONFIDENCE[state])
            track.confidence[mask] = confidence.clip(0, 1)
        return track


def _list_ranges(mask: np.ndarray) -> list[tuple[int, int]]:
    return [(frames.start, frames.stop) for frames in find_true_ranges(mask)]


def _forward_fill_indices(mask: np.ndarray) -> np.ndarray:
    """For each index, return the last index up to it at which `mask` is true, or else 0."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), 0))

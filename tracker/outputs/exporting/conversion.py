"""Conversion of a project to the `Dataset` that the annotation writers take."""

from collections.abc import Mapping, Sequence

import numpy as np

from tracker.annotations.dataset import Dataset, ObjectTrack
from tracker.annotations.provenance import Provenance
from tracker.errors import InputError
from tracker.messages.parameters import format_parameter
from tracker.messages.sanitisation import escape_control_characters
from tracker.outputs.annotation_metadata import (
    get_file_metadata,
    get_object_metadata,
)
from tracker.outputs.exporting.exits import find_frames_after_exits
from tracker.project import Project, Target
from tracker.project.track import STATES

DEFAULT_CLASS_NAME = "object"
_PROVENANCE_BY_STATE_CODE = np.array(
    [Provenance.from_name(state or "") for state in STATES], np.uint8
)


def build_dataset(
    project: Project, targets: Mapping[int, Target], classes: Sequence[str] | None = None
) -> Dataset:
    """Convert targets to a dataset that shares their box and confidence arrays.

    Args:
        project: The source of the video's metadata and of the frames to write.
        targets: Targets of `project`, keyed by ID.
        classes: The class names, in order. By default `project.classes`, then the other labels of
            all its targets in alphabetical order, so that indices do not depend on `targets`.

    Returns:
        The dataset.

    Raises:
        InputError: If `classes` has a duplicate, or lacks the label of one of `targets`.
    """
    class_indices = _index_classes(project, targets, classes)
    file_metadata, frames = get_file_metadata(project), project.frames
    tracks = {}
    for target_id, target in targets.items():
        track, is_absent, metadata = target.track, target.is_absent, get_object_metadata(target)
        is_gone = find_frames_after_exits(track, frames, project.times_s, project.video.size)
        is_gone |= _make_mask(metadata.unlisted_ranges, len(track)) & ~track.is_located
        tracks[target_id] = ObjectTrack(
            label=target.label,
            class_index=class_indices[_format_class_name(target.label)],
            boxes=track.boxes,
            confidence=track.confidence,
            states=_PROVENANCE_BY_STATE_CODE[track.state_codes],
            is_absent=is_absent,
            keyframes=target.keyframes,
            is_gone=is_gone | is_absent,
            shapes=metadata.shapes,
            is_untracked=metadata.is_untracked,
        )
    return Dataset(
        video_name=project.video.path.name,
        frame_size=project.video.size,
        times_s=project.times_s,
        class_names=list(class_indices),
        tracks=tracks,
        frames=frames,
        metadata=file_metadata.formats,
        image_names=file_metadata.image_names,
    )


def get_annotated_mask(project: Project) -> np.ndarray:
    """Return a (frames,) mask of the frames that the project's imported file covers."""
    return _make_mask(get_file_metadata(project).annotated_ranges, project.frame_count)


def _make_mask(ranges: list[tuple[int, int]], frame_count: int) -> np.ndarray:
    mask = np.zeros(frame_count, bool)
    for start, end in ranges:
        mask[start:end] = True
    return mask


def _index_classes(
    project: Project, targets: Mapping[int, Target], classes: Sequence[str] | None
) -> dict[str, int]:
    if classes is None:
        labels = sorted({_format_class_name(target.label) for target in project.targets.values()})
        names = list(dict.fromkeys([*map(_format_class_name, project.classes), *labels]))
    else:
        names = list(map(_format_class_name, classes))
        if len(set(names)) < len(names):
            raise InputError(f"{format_parameter('classes')} lists a class twice.")
        if missing := {_format_class_name(target.label) for target in targets.values()} - {*names}:
            raise InputError(f"{format_parameter('classes')} lacks the class {min(missing)!r}.")
    return {name: index for index, name in enumerate(names)}


def _format_class_name(label: str) -> str:
    return escape_control_characters(label.strip()) or DEFAULT_CLASS_NAME

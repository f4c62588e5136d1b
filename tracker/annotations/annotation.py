"""The result of reading an annotation file: one object's per-frame arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tracker.annotations.shapes import Shape


@dataclass(frozen=True)
class Annotation:
    """One object's boxes. Row i of each array is the file's frame i, counted from 0.

    Attributes:
        path: The annotation file.
        format: The format's key in `FORMATS`.
        reading: A one-line description of how the file was interpreted.
        raw_boxes: (frames, 4), like `boxes`, but including hidden and ignored boxes.
        absent: (frames,) mask of the frames that an evaluation counts as not showing the object.
        confidence: (frames,); NaN where the file has none.
        origin: The file's coordinate of the top left pixel, 0 or 1. It is already subtracted.
        has_frame_numbers: Whether the file identifies its frames, by number or by image name.
        first_listed_frame: The first frame that the file describes.
        skipped_line_count: The number of blank lines between rows that have no frame numbers.
        object_id: The object's ID in the file; empty if the file has no IDs.
        label: The object's class; empty if the file has none.
        provenance: (frames,) of `Provenance` codes.
        is_stated_absent: (frames,) mask of the frames in which the file explicitly marks the object
            as gone. A missing, empty, lost or occluded box is no such mark.
        is_occluded: (frames,) mask of the boxes that are `absent` only for a visibility of 0.
        is_ignored: (frames,) mask of the boxes that an evaluation treats as unlabelled.
        is_annotated: (frames,) mask of the frames that the file covers, for any object.
        shapes: The shape in each frame where it differs from the previous record's, ascending.
            Empty if all are plain boxes.
        is_untracked: Whether the object was associated from detections without a track ID.
        has_lifespans: Whether the format interpolates between an object's records.
        is_open_ended: Whether an absence in the last row lasts until the end of the video.
        image_names: The file's name for each frame's image, if it has names.
        class_names: The file's class list, in its own order; empty if it has none.
        metadata: JSON values that only one format's writer uses, keyed by the format's name.
    """

    path: Path
    format: str
    reading: str
    raw_boxes: np.ndarray
    absent: np.ndarray
    confidence: np.ndarray
    origin: int
    has_frame_numbers: bool
    first_listed_frame: int
    skipped_line_count: int
    object_id: str
    label: str
    provenance: np.ndarray
    is_stated_absent: np.ndarray
    is_occluded: np.ndarray
    is_ignored: np.ndarray
    is_annotated: np.ndarray
    shapes: Mapping[int, Shape]
    is_untracked: bool
    has_lifespans: bool
    is_open_ended: bool
    image_names: Mapping[int, str]
    class_names: Sequence[str]
    metadata: Mapping[str, Any]

    @property
    def boxes(self) -> np.ndarray:
        """(frames, 4) of 0-based x, y, width and height in pixels; NaN if absent or unlabelled."""
        return np.where((self.absent | self.is_ignored)[:, None], np.nan, self.raw_boxes)

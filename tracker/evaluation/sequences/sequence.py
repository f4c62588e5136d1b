"""A sequence, and the alignment of its annotation's rows with its frames."""

import sys
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tracker.annotations import Annotation, Footage, read_annotation
from tracker.box import is_visible
from tracker.errors import InputError
from tracker.messages.parameters import format_parameter
from tracker.messages.sanitisation import sanitise_text
from tracker.video.frames import FrameSource
from tracker.video.source import open_source


@dataclass(frozen=True, order=True)
class Failure:
    """A sequence that could not be scored, and the error message. Both are safe to print."""

    name: str
    cause: str

    def __post_init__(self) -> None:
        vars(self).update(name=sanitise_text(self.name), cause=sanitise_text(self.cause))


@dataclass(frozen=True)
class Sequence:
    """The files of an annotated video. Frame indices are 0-based.

    Attributes:
        name: The name under which results are stored.
        frames: A video file or a directory of images.
        annotation: The annotation file.
        format: The annotation format; detected if None.
        object_id: The object to select from a multi-object annotation.
        first_frame: The frame that the annotation's first row describes.
        end: The frame from which rows and frames are excluded.
        published_first_frame: The default `first_frame`, where a public benchmark annotates only
            part of the video.
        credit: The attribution of the data.
    """

    name: str
    frames: Path
    annotation: Path
    format: str | None = None
    object_id: str | None = None
    first_frame: int | None = None
    end: int | None = None
    published_first_frame: int | None = None
    credit: str = ""


@dataclass(frozen=True)
class GroundTruth:
    """An annotation aligned with its video: row i describes frame `first_frame + i`.

    Attributes:
        boxes: (rows, 4) 0-based x, y, width and height; NaN if absent or unlabelled.
        absent: (rows,) mask of the rows in which the target is labelled as absent.
        first_frame: The frame that row 0 describes.
        footage: The video's metadata.
        format: The name of the annotation format.
        origin: The file's coordinate origin, 0 or 1.
        reading: A description of the format, for display.
        file_row_count: The number of rows before truncation at `Sequence.end`.
        skipped_line_count: The number of empty lines between the file's rows.
        allows_trailing_frames: Whether the video may continue after the last row.
    """

    boxes: np.ndarray
    absent: np.ndarray
    first_frame: int
    footage: Footage
    format: str
    origin: int
    reading: str
    file_row_count: int
    skipped_line_count: int
    allows_trailing_frames: bool

    @property
    def end(self) -> int:
        """The frame after the last row."""
        return self.first_frame + len(self.boxes)

    @property
    def first_visible_row(self) -> int:
        """The index of the first row that has a box."""
        return int(is_visible(self.boxes).argmax())

    @property
    def is_labelled(self) -> np.ndarray:
        """(rows,) mask of the rows that have a box or are labelled as absent."""
        return is_visible(self.boxes) | self.absent

    @property
    def boxes_by_frame(self) -> np.ndarray:
        """(end, 4) `boxes`, padded with NaN so that the row index is the frame index."""
        return np.r_[np.full((self.first_frame, 4), np.nan), self.boxes]

    def matches_frame_count(self, frame_count: int) -> bool:
        """Return whether the rows are consistent with a video of `frame_count` frames."""
        return frame_count == self.end or (frame_count > self.end and self.allows_trailing_frames)


def load_ground_truth(sequence: Sequence, source: FrameSource) -> GroundTruth:
    """Read, align and validate a sequence's annotation.

    Call `check_frame_count` again after decoding, when the exact frame count is known.

    Args:
        sequence: The annotation's path and options.
        source: The open video.

    Returns:
        The aligned ground truth.

    Raises:
        TrackerError: The annotation is unreadable, invalid, or inconsistent with the video.
    """
    metadata, has_first_frame = (
        get_video_metadata(sequence, source),
        sequence.first_frame is not None,
    )
    annotation = read_annotation(
        sequence.annotation, sequence.format, sequence.object_id, metadata, has_first_frame
    )
    return align_annotation(annotation, sequence, source)


def get_video_metadata(sequence: Sequence, source: FrameSource) -> Footage:
    """Return the metadata of `source`, counting only the frames from `sequence.first_frame` on."""
    metadata = Footage.of(source)
    if metadata.frame_count is None:
        return metadata
    return replace(metadata, frame_count=metadata.frame_count - (sequence.first_frame or 0))


def align_annotation(
    annotation: Annotation, sequence: Sequence, source: FrameSource
) -> GroundTruth:
    """Align an annotation's rows with the frames of a video, and validate the result.

    Args:
        annotation: The parsed annotation of one object.
        sequence: The frame range, and the paths for error messages.
        source: The open video.

    Returns:
        The aligned ground truth.

    Raises:
        InputError: The target is never visible, most boxes are outside the frame, or the row count
            is inconsistent with the frame count.
    """
    has_first_frame = sequence.first_frame is not None
    # An explicit `first_frame` applies to the first listed row, regardless of its frame number.
    first_row = annotation.first_listed_frame if has_first_frame else 0
    boxes, absent = annotation.boxes[first_row:], annotation.absent[first_row:]
    file_row_count = row_count = len(boxes)
    first_frame, allows_trailing_frames = sequence.first_frame or 0, annotation.has_frame_numbers
    if (
        not has_first_frame
        and sequence.published_first_frame is not None
        and file_row_count != source.frame_count
    ):
        first_frame, allows_trailing_frames = sequence.published_first_frame, True
    if sequence.end is not None:
        row_count = min(file_row_count, max(sequence.end - first_frame, 0))
        allows_trailing_frames |= sequence.end <= first_frame + file_row_count
    ground_truth = GroundTruth(
        boxes=boxes[:row_count],
        absent=absent[:row_count],
        first_frame=first_frame,
        footage=get_video_metadata(sequence, source),
        format=annotation.format,
        origin=annotation.origin,
        reading=annotation.reading,
        file_row_count=file_row_count,
        skipped_line_count=annotation.skipped_line_count,
        allows_trailing_frames=allows_trailing_frames,
    )
    _check_boxes(sequence, ground_truth.boxes, source.size)
    can_count_frames = source.exact_frame_count is None and any(map(Path.is_file, source.files))
    if can_count_frames and not ground_truth.matches_frame_count(source.frame_count or 0):
        # The container's frame count may be wrong, so count the frames before raising an error.
        with open_source(source.files[0], step=sys.maxsize) as counting_source:
            deque(counting_source, maxlen=0)
        check_frame_count(sequence, ground_truth, counting_source)
    check_frame_count(sequence, ground_truth, source)
    return ground_truth


def check_frame_count(sequence: Sequence, ground_truth: GroundTruth, source: FrameSource) -> None:
    """Check the row count against the frame count, if `source` has counted its frames.

    Args:
        sequence: The paths for the error message.
        ground_truth: The aligned annotation.
        source: The video, open or closed.

    Raises:
        InputError: The counts are inconsistent. The message names the option that resolves it.
    """
    frame_count = source.exact_frame_count
    if frame_count is None or ground_truth.matches_frame_count(frame_count):
        return
    row_count, end = ground_truth.file_row_count, ground_truth.end
    offset = f" from frame {ground_truth.first_frame} on" if ground_truth.first_frame else ""
    if frame_count < end:
        hint = f"pass {format_parameter('end', frame_count)} to ignore the rows without a frame"
    elif 0 < ground_truth.skipped_line_count <= frame_count - end:
        # Do not suggest `end`: it would misalign every box after the first empty line.
        hint = (
            f"it has {ground_truth.skipped_line_count} empty line(s) between its rows, so write "
            "NaN in the cells of those that represent frames, and delete the others"
        )
    else:
        hint = (
            f"pass {format_parameter('end', end)} to ignore the frames after the last row, or "
            f"{format_parameter('first_frame', frame_count - row_count)} if the rows describe the "
            "last frames"
        )
    raise InputError(
        f"{sequence.annotation} has rows for {row_count} frames{offset} but {sequence.frames} has "
        f"{frame_count} frames; {hint}."
    )


def _check_boxes(sequence: Sequence, boxes: np.ndarray, frame_size: tuple[int, int]) -> None:
    visible_boxes = boxes[is_visible(boxes)]
    if not len(visible_boxes):
        limit = "" if sequence.end is None else f" before frame {sequence.end}"
        raise InputError(f"{sequence.annotation} has a visible target in no frame{limit}.")
    if (visible_boxes[:, :2] >= frame_size).any(axis=1).mean() > 0.5:
        width, height = frame_size
        raise InputError(
            f"Most boxes in {sequence.annotation} lie outside the {width}x{height} frames; it "
            "describes another video or resolution, or needs another "
            f"{format_parameter('format_name')}."
        )

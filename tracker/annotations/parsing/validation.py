"""Checks that reject invalid records, and boxes that were probably misinterpreted."""

import numpy as np

from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.records import ParseResult
from tracker.box import is_visible, xywh_to_xyxy, xyxy_to_xywh
from tracker.messages.parameters import format_parameter

# Corners misread as sizes give boxes that grow as they move, or that extend beyond the frame.
_MIN_SIZE_DEVIATION_PX = 2.0
_MAX_CORNER_DEVIATION_RATIO = 0.5
_BORDER_TOLERANCE_PX = 2.0


def validate_records(
    file: AnnotationFile, records: np.ndarray, parsed: ParseResult, is_flagged_absent: np.ndarray
) -> np.ndarray:
    """Validate one object's records, and replace the sentinel values for "no box" with NaN.

    Args:
        file: The source of the records.
        records: (records,) of `RECORD_DTYPE`; modified in place.
        parsed: The file's conventions.
        is_flagged_absent: (frames,) mask from the sidecar files.

    Returns:
        The last record of each frame.

    Raises:
        InputError: For the first duplicate frame, incomplete box or negative size.
    """
    boxes, frames = records["box"], records["frame"]
    nan_counts, min_sides = np.isnan(boxes).sum(axis=1), np.fmin(boxes[:, 2], boxes[:, 3])
    is_unlabelled = records["is_unlabelled"] | (
        parsed.negative_size_is_unlabelled & (min_sides < 0)
    )
    is_sentinel = (nan_counts == 4) | (boxes == -1).all(axis=1)
    is_absent = is_flagged_absent[frames] | (is_sentinel & ~is_unlabelled)
    has_box = ~(is_absent | is_unlabelled)
    is_duplicate = np.ones(len(records), bool)
    is_duplicate[np.unique(frames, return_index=True)[1]] = False

    is_rejected_duplicate = is_duplicate & (not parsed.allows_duplicates)
    is_incomplete = has_box & (nan_counts > 0)
    is_negative = has_box & (min_sides < 0) & ~records["is_hidden"]
    if (is_invalid := is_rejected_duplicate | is_incomplete | is_negative).any():
        index = is_invalid.argmax()
        if is_rejected_duplicate[index]:
            first_line = records["line"][frames == frames[index]][0]
            cause = f"this frame already has a box, on line {first_line}"
        elif is_incomplete[index]:
            cause = f"the box lacks {nan_counts[index]} of its 4 numbers"
        else:
            cause = (
                f"the box has a negative width or height ({min_sides[index]:g}); correct it, or "
                f"pass another {format_parameter('format_name')}"
            )
        raise file.make_error(cause, records["line"][index])

    records["is_unlabelled"] = ~is_absent & (is_unlabelled | (min_sides <= 0))
    boxes[is_absent | records["is_unlabelled"]] = np.nan
    if is_duplicate.any():
        return records[::-1][np.unique(frames[::-1], return_index=True)[1]]
    return records


def reject_normalised_boxes(file: AnnotationFile, boxes: np.ndarray) -> None:
    """Raise `InputError` if no value of the finite rows of (frames, 4) `boxes` exceeds 1."""
    finite_boxes = boxes[is_visible(boxes)]
    if len(finite_boxes) and np.abs(finite_boxes).max() <= 1:
        raise file.make_error(
            "the boxes are fractions of the frame; add a header with units, such as "
            "x (fraction), or convert them to pixels"
        )


def reject_corner_columns(file: AnnotationFile, boxes: np.ndarray, origin: int) -> None:
    """Raise `InputError` if finite (n, 4) `boxes`, read as x,y,w,h, behave like x1,y1,x2,y2."""
    sizes, sizes_if_corners = boxes[:, 2:], xyxy_to_xywh(boxes)[:, 2:]
    if not (len(boxes) and (sizes_if_corners > 0).all()):
        return
    deviation, deviation_if_corners = sizes.std(axis=0).sum(), sizes_if_corners.std(axis=0).sum()
    are_corners = (
        deviation > _MIN_SIZE_DEVIATION_PX
        and deviation_if_corners < _MAX_CORNER_DEVIATION_RATIO * deviation
    )
    if file.footage.size is not None:
        border = np.add(file.footage.size, _BORDER_TOLERANCE_PX)
        overflow_fraction = (xywh_to_xyxy(boxes)[:, 2:] > border).any(axis=1).mean()
        are_corners |= overflow_fraction > 0.5 and (sizes <= border).all()
    if are_corners:
        names = "tld", "corners", "otb" if origin else "xywh"
        tld_option, corners_option, size_option = (
            format_parameter("format_name", name) for name in names
        )
        raise file.make_error(
            f"the last two columns appear to be the bottom right corner, not a size; pass "
            f"{tld_option} (1-based) or {corners_option} (0-based) if so, or {size_option} if "
            "they are a size"
        )

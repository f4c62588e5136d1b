"""The assignment of a dataset's images to the frames of a video, for COCO and YOLO."""

import re
from collections.abc import Collection, Mapping
from pathlib import PureWindowsPath
from typing import NamedTuple

from tracker.annotations.parsing.file import MAX_FRAMES, AnnotationFile

_NUMBERED_STEM = re.compile(r"(?P<prefix>.*?)(?<![0-9])(?P<digits>[0-9]{1,18})", re.DOTALL)
_CVAT_STEM = re.compile(r"frame_[0-9]{6,7}")


class FrameAssignment(NamedTuple):
    """The frames of a dataset's images.

    Attributes:
        frames: The 0-based frame of each image name. Images of other videos are omitted.
        description: How the frames were derived, for `Annotation.reading`.
        is_base_ambiguous: The numbers may be 0-based or 1-based, and are left as written.
    """

    frames: dict[str, int]
    description: str
    is_base_ambiguous: bool = False


def assign_frames(file: AnnotationFile, has_boxes: Mapping[str, bool]) -> FrameAssignment:
    """Match image names to `file.footage`: by name if it has images, and otherwise by number.

    Args:
        file: The dataset.
        has_boxes: Whether each image has a box, keyed by its relative path with any suffix.

    Raises:
        InputError: If the names do not identify frames.
    """
    if not has_boxes:
        raise file.make_error("the dataset lists no images")
    names = dict(enumerate(has_boxes))
    matches = file.footage.match_image_names(names)
    unmatched = [name for index, name in names.items() if has_boxes[name] and index not in matches]
    paths = {name: PureWindowsPath(name.casefold()) for name in has_boxes}
    # Images that were extracted from a video may have CVAT's names, but 1-based.
    are_generated = all(_CVAT_STEM.fullmatch(path.stem) for path in paths.values())
    if matches and not (are_generated and len(matches) < len(names)):
        if unmatched:
            raise file.make_error(f"{file.footage.name} has no image named {unmatched[0]!r}")
        return FrameAssignment(
            {names[index]: frame for index, frame in matches.items()}, "frames by image name"
        )
    return _assign_frames_by_number(file, paths)


def _assign_frames_by_number(
    file: AnnotationFile, paths: Mapping[str, PureWindowsPath]
) -> FrameAssignment:
    video_stem = PureWindowsPath(file.footage.name).stem.casefold()
    sequences: dict[str, dict[str, int]] = {}
    for name, path in paths.items():
        if not (match := _NUMBERED_STEM.fullmatch(path.stem)):
            raise file.make_error(
                f"the name {name[:80]!r} does not end in a frame number; pass the directory of "
                "the annotated images in place of the video"
            )
        sequences.setdefault(match["prefix"], {})[name] = int(match["digits"])
    prefixes = [prefix for prefix in sequences if prefix.rstrip("_-. ") == video_stem]
    if len(prefixes := prefixes or list(sequences)) > 1:
        first, second = (next(iter(sequences[prefix])) for prefix in prefixes[:2])
        raise file.make_error(
            f"{first[:80]!r} and {second[:80]!r} belong to different sequences; rename the video "
            "to the prefix of its images, or pass the directory of the annotated images"
        )
    numbers = sequences[prefixes[0]]
    # A dataset of several videos may have one directory for each.
    numbers = {name: n for name, n in numbers.items() if video_stem in paths[name].parts} or numbers
    distinct_numbers = sorted(set(numbers.values()))
    if len(distinct_numbers) == file.footage.frame_count:
        ranks = {number: rank for rank, number in enumerate(distinct_numbers)}
        frames = {name: ranks[number] for name, number in numbers.items()}
        return FrameAssignment(frames, "frames in the order of their names")
    if distinct_numbers[-1] >= MAX_FRAMES:
        raise file.make_error(f"{distinct_numbers[-1]} is not a frame number up to {MAX_FRAMES:,}")
    stems = [paths[name].stem for name in numbers]
    base = _infer_frame_base(stems, distinct_numbers, video_stem, file.footage.frame_count)
    return FrameAssignment(
        {name: number - (base or 0) for name, number in numbers.items()},
        "frames by number" + ("" if base is None else f" from {base}"),
        is_base_ambiguous=base is None,
    )


def _infer_frame_base(
    stems: Collection[str], numbers: list[int], video_stem: str, frame_count: int | None
) -> int | None:
    """Return the number of the video's first frame, or None. `numbers` is ascending."""
    if numbers[0] == 0:
        return 0
    if numbers[-1] == frame_count:
        return 1
    if all(map(_CVAT_STEM.fullmatch, stems)):
        return 0
    ultralytics_stem = re.compile(rf"{re.escape(video_stem)}_[1-9][0-9]*")
    return 1 if numbers[0] == 1 or all(map(ultralytics_stem.fullmatch, stems)) else None

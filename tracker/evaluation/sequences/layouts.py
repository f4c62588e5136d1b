"""Finds the sequences in a directory, in the layouts of public benchmarks and ad hoc ones."""

import re
from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted, ns

from tracker.errors import FileError, TrackerError
from tracker.evaluation.sequences.sequence import Failure, Sequence
from tracker.messages.parameters import format_parameter
from tracker.video.images import list_image_files

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv"),
    *(".ts", ".mts", ".m2ts", ".ogv", ".3gp", ".gif", ".h264"),
}
ANNOTATION_SUFFIXES = {".txt", ".csv", ".tsv", ".xml"}
IMAGE_DIRECTORY_NAMES = ("img", "img1", "imgs", "color", "images", "frames")
MAX_DEPTH = 3
"""The recursion limit. It covers LaSOT's categories and GOT-10k's and MOTChallenge's splits."""

_GROUND_TRUTH_STEM = re.compile(r"(ground_?truth(_rect)?|gt|truth|annotations?)(\.\d+)?")
_IGNORED_STEMS = {"readme", "source", "license", "licence", "notes", "list", "nlp"}

# The 0-based frame of the first row, for OTB sequences that are only partly annotated.
_OTB_FIRST_FRAMES = frozendict(david=299, diving=0, football1=0, freeman3=0, freeman4=0)
# UAV123 splits long videos into parts (bird1_1, bird1_2...). These are the first frames of parts
# 2 and later.
_UAV123_FIRST_FRAMES = frozendict(
    bird1=(774, 1572),
    car1=(750, 1626),
    car6=(486, 1806, 2952, 3924),
    car8=(1356,),
    car16=(414,),
    group1=(1332, 2514, 3924),
    group2=(906, 1770),
    group3=(1566, 2826, 4368),
    person2=(1188,),
    person4=(1500,),
    person5=(876,),
    person7=(1248,),
    person8=(1074,),
    person12=(600,),
    person14=(846, 1812),
    person17=(1500,),
    person19=(1242, 2790),
    truck4=(576,),
    uav1=(1554, 2472),
)
_UAV123_PARTS = frozendict(
    (f"{video}_{part}", (video, first_frame))
    for video, first_frames in _UAV123_FIRST_FRAMES.items()
    for part, first_frame in enumerate((0, *first_frames), start=1)
)


def scan_directory(directory: Path, depth: int = 0) -> list[Sequence | Failure]:
    """Return the sequences in `directory` itself, or else those in its subdirectories."""
    try:
        return list(_match_layouts(directory, depth))
    except TrackerError as error:
        return [Failure(directory.name, str(error))]
    except OSError as error:
        return [Failure(directory.name, f"Cannot read {error.filename}: {error.strerror}.")]


def find_frames(directory: Path) -> Path:
    """Find the frames of a sequence directory.

    Args:
        directory: The sequence directory.

    Returns:
        Its image subdirectory, or else its video, or else `directory` if it contains images.

    Raises:
        FileError: It contains no frames, or several videos.
    """
    entries = _list_entries(directory)
    if image_directory := _find_image_directory(entries):
        return image_directory
    videos = _filter_videos(entries)
    videos = [path for path in videos if path.stem.lower() == "video"] or videos
    if len(videos) > 1:
        raise FileError(
            f"{directory} contains {len(videos)} videos; pass one of them, with "
            f"{format_parameter('truth')}."
        )
    if not videos and not list_image_files(directory):
        raise FileError(f"{directory} has no frames: no video, no images and no img directory.")
    return videos[0] if videos else directory


def find_sidecar_annotation(video: Path) -> Path | None:
    """Return the annotation that is named after `video`: clip.txt or clip_gt.txt for clip.mp4."""
    stems = video.stem.lower(), f"{video.stem.lower()}_gt"
    annotations = _filter_annotations(_list_entries(video.parent))
    matches = [path for path in annotations if path.stem.lower() in stems]
    return _require_single_annotation(matches) if matches else None


def _match_layouts(directory: Path, depth: int) -> Iterator[Sequence | Failure]:
    for candidate in (directory / "anno" / "UAV123", directory):
        if candidate.parent.name == "anno" and _get_uav123_frame_root(candidate).is_dir():
            yield from _scan_uav123(candidate)
            return
    if (directory / "anno").is_dir() and any(
        (directory / name).is_dir() for name in ("frames", "zips")
    ):
        yield from _scan_trackingnet(directory)
        return
    entries = _list_entries(directory)
    ground_truth_files = [
        path
        for path in _filter_annotations(entries)
        if _GROUND_TRUTH_STEM.fullmatch(path.stem.lower())
    ] or list(directory.glob("gt/gt.txt"))
    if ground_truth_files:
        yield from _create_target_sequences(directory, ground_truth_files)
        return
    videos = _filter_videos(entries)
    sequences: list[Sequence | Failure] = []
    if len(videos) > 1:
        sequences += map(_create_video_sequence, videos)
    if depth < MAX_DEPTH:
        for path in entries:
            if path.is_dir() and path.name.lower() not in IMAGE_DIRECTORY_NAMES:
                sequences += scan_directory(path, depth + 1)
    if sequences and len(videos) == 1 and find_sidecar_annotation(videos[0]):
        sequences.insert(0, _create_video_sequence(videos[0]))
    if sequences:
        yield from sequences
    elif videos or _find_image_directory(entries) or len(list_image_files(directory)) > 1:
        yield _create_directory_sequence(directory, entries)


def _create_target_sequences(directory: Path, annotations: list[Path]) -> Iterator[Sequence]:
    """Yield one sequence, or one per target for OTB's groundtruth_rect.1.txt, .2.txt and so on."""
    # OTB's Human4 has an empty file for its first target.
    target_files = [path for path in annotations if Path(path.stem).suffix and _has_content(path)]
    frames = find_frames(directory)
    if len(target_files) > 1:
        for path in target_files:
            yield Sequence(directory.name + Path(path.stem).suffix, frames, path)
        return
    otb_files = [path for path in annotations if path.name.lower() == "groundtruth_rect.txt"]
    is_otb = otb_files and frames.is_dir()
    first_frame = _OTB_FIRST_FRAMES.get(directory.name.lower()) if is_otb else None
    annotation = _require_single_annotation(otb_files or target_files or annotations)
    yield Sequence(directory.name, frames, annotation, published_first_frame=first_frame)


def _create_directory_sequence(directory: Path, entries: list[Path]) -> Sequence:
    """Handle a directory whose annotation has no conventional name."""
    frames = find_frames(directory)
    annotations = _filter_annotations(entries)
    if not annotations:
        raise FileError(
            f"{directory} has no annotation; add groundtruth.txt, or pass "
            f"{format_parameter('truth')}."
        )
    annotation = find_sidecar_annotation(frames) or _require_single_annotation(annotations)
    return Sequence(directory.name, frames, annotation)


def _create_video_sequence(video: Path) -> Sequence | Failure:
    try:
        if annotation := find_sidecar_annotation(video):
            return Sequence(video.stem, video, annotation)
    except FileError as error:  # An ambiguous annotation must not fail the other videos.
        return Failure(video.stem, str(error))
    return Failure(video.stem, f"{video} has no annotation of the same name in its directory.")


def _get_uav123_frame_root(annotation_directory: Path) -> Path:
    return annotation_directory.parent.parent / "data_seq" / "UAV123"


def _scan_uav123(annotation_directory: Path) -> Iterator[Sequence]:
    for path in _filter_annotations(_list_entries(annotation_directory)):
        video, first_frame = _UAV123_PARTS.get(path.stem, (path.stem, 0))
        frames = _get_uav123_frame_root(annotation_directory) / video
        yield Sequence(path.stem, frames, path, "uav123", published_first_frame=first_frame)


def _scan_trackingnet(chunk_directory: Path) -> Iterator[Sequence | Failure]:
    for path in _filter_annotations(_list_entries(chunk_directory / "anno")):
        frames = chunk_directory / "frames" / path.stem
        if not frames.is_dir():
            yield Failure(path.stem, f"{frames} does not exist; extract its zip file there.")
        elif len(path.read_bytes().strip().splitlines()) == 1:
            yield Failure(path.stem, f"{path} has only the first box: the rest is not public.")
        else:
            yield Sequence(path.stem, frames, path, "xywh")


def _list_entries(directory: Path) -> list[Path]:
    entries = (path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return natsorted(entries, key=lambda path: path.name, alg=ns.IGNORECASE)


def _find_image_directory(entries: list[Path]) -> Path | None:
    candidates = (
        path for path in entries if path.name.lower() in IMAGE_DIRECTORY_NAMES and path.is_dir()
    )
    return next(filter(list_image_files, candidates), None)


def _filter_videos(entries: list[Path]) -> list[Path]:
    return [path for path in entries if path.suffix.lower() in VIDEO_SUFFIXES]


def _filter_annotations(entries: list[Path]) -> list[Path]:
    return [
        path
        for path in entries
        if path.suffix.lower() in ANNOTATION_SUFFIXES and path.stem.lower() not in _IGNORED_STEMS
    ]


def _has_content(path: Path) -> bool:
    return bool(path.read_bytes().strip())


def _require_single_annotation(annotations: list[Path]) -> Path:
    if len(annotations) > 1:
        names = " or ".join(path.name for path in annotations[:3])
        raise FileError(
            f"The annotation in {annotations[0].parent} is ambiguous: {names}; select one with "
            f"{format_parameter('truth')}."
        )
    return annotations[0]

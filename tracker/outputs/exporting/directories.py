"""The layouts of the multi-file formats, and which existing files an export may replace."""

import filecmp
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import cv2

from tracker.annotations import coco, mot, yolo
from tracker.annotations.dataset import IMAGES_DIRECTORY, Dataset
from tracker.errors import FileError
from tracker.messages.parameters import format_parameter
from tracker.messages.sanitisation import escape_control_characters
from tracker.project import Project, find_video
from tracker.video.images import list_image_files
from tracker.video.reader import open_reader

JPEG_QUALITY = 95

_IMAGE_OWNERS = frozendict(
    coco=("annotations/*.json", "*coco*.json", "instances*.json"),
    yolo=("*.yaml", "*.yml", f"{yolo.LABELS_DIRECTORY}/*"),
    cvat=("*.xml", "annotations/*.xml"),
    mot=("gt/*.txt",),
)
"""Per format, globs of the annotation files that may refer to a directory's images."""

type ImageNamer = Callable[[int], str]
"""Maps a frame index to the name of its image file."""


def make_image_namer(project: Project, as_jpeg: bool) -> ImageNamer:
    """Keep the names of an image directory if their stems are unique; else use CVAT's names."""
    video_path = find_video(project)
    paths: Sequence[Path] = list_image_files(video_path) if video_path.is_dir() else ()
    stems = {
        path.stem.casefold() for path in paths if escape_control_characters(path.name) == path.name
    }
    if len(stems) != project.frame_count:
        return "frame_{:06d}.jpg".format
    return lambda frame: (paths[frame].with_suffix(".jpg") if as_jpeg else paths[frame]).name


def check_output_directory(project: Project, directory: Path, overwrite: bool) -> None:
    """Raise `FileError` if `directory` is a file, holds the input, or needs `overwrite`."""
    if directory.exists() and not directory.is_dir():
        raise FileError(f"Cannot write into {directory}: it is a file, not a directory.")
    if project.video.path.resolve().is_relative_to((directory / IMAGES_DIRECTORY).resolve()):
        raise FileError(
            f"Cannot write into {directory}: its {IMAGES_DIRECTORY} directory contains an input "
            "of this run."
        )
    if directory.exists() and not overwrite and any(directory.iterdir()):
        raise FileError(
            f"{directory} is not empty: choose another name, or pass "
            f"{format_parameter('overwrite', True)} to write into it."
        )


def _find_other_formats(directory: Path, format_name: str) -> list[str]:
    return [
        name
        for name, patterns in _IMAGE_OWNERS.items()
        if name != format_name and any(any(directory.glob(pattern)) for pattern in patterns)
    ]


def list_stale_files(
    dataset: Dataset, format_name: str, directory: Path, get_image_name: ImageNamer
) -> Iterator[Path]:
    """List the files of this video's frames that an earlier export in the same format wrote.

    Args:
        dataset: The new export. The images of its frames are not stale.
        format_name: "coco" or "yolo".
        directory: The output directory. Its images are never stale if another format uses them.
        get_image_name: Maps a frame index to the name of its image file.

    Yields:
        Paths relative to `directory`. They need not exist.
    """
    marker = yolo.CONFIG_FILE if format_name == "yolo" else coco.ANNOTATIONS_FILE
    if not (directory / marker).is_file():
        return
    owns_images = not _find_other_formats(directory, format_name)
    exported_frames = set(dataset.frames.tolist())
    for frame in range(dataset.frame_count):
        image = Path(IMAGES_DIRECTORY, get_image_name(frame)).with_suffix(".jpg")
        if owns_images and frame not in exported_frames:
            yield image
        if format_name == "yolo":
            label = Path(yolo.LABELS_DIRECTORY, image.name).with_suffix(".txt")
            yield label
            yield from (subset / path for subset in yolo.SUBSETS for path in (image, label))


def check_replaced_files(
    project: Project, format_name: str, staging_directory: Path, directory: Path, paths: list[Path]
) -> None:
    """Raise `FileError` if an export would replace an input, or another dataset's image.

    Args:
        project: The source of the input paths.
        format_name: The format of the export.
        staging_directory: The new files.
        directory: The output directory.
        paths: The files to write or delete, relative to `directory`.
    """
    video_path = project.video.path
    input_paths = list_image_files(video_path) if video_path.is_dir() else [video_path]
    resolved_inputs = {path.resolve() for path in input_paths}
    other_formats = _find_other_formats(directory, format_name)
    for path in paths:
        old_path, new_path = directory / path, staging_directory / path
        if not old_path.is_file():
            continue
        if old_path.resolve() in resolved_inputs:
            raise FileError(f"Cannot write {old_path}: it is an input of this run.")
        is_shared = other_formats and path.parts[0] == IMAGES_DIRECTORY
        if is_shared and not filecmp.cmp(old_path, new_path, shallow=False):
            raise FileError(
                f"Cannot write into {directory}: its {other_formats[0]} dataset has a different "
                f"image named {path.name}. Choose another directory."
            )


def save_images(
    project: Project,
    frames: Sequence[int],
    directory: Path,
    get_image_name: ImageNamer,
    progress: Callable[[int, int], None],
) -> list[int]:
    """Save `frames` of the project's video as JPEG, and return those that could be decoded."""
    saved_frames = []
    (directory / IMAGES_DIRECTORY).mkdir(exist_ok=True)
    with open_reader(
        project.video.path, fps=project.video.given_fps, times_s=project.times_s
    ) as reader:
        for completed_count, index in enumerate(frames, start=1):
            if frame := reader.read_frame(index):
                _, jpeg = cv2.imencode(
                    ".jpg", frame.image, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY)
                )
                (directory / IMAGES_DIRECTORY / get_image_name(index)).write_bytes(jpeg.tobytes())
                saved_frames.append(index)
            progress(completed_count, len(frames))
    return saved_frames


def create_text_file(path: Path) -> TextIO:
    """Open a new UTF-8 file without newline translation, creating its parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("w", encoding="utf-8", newline="")


def save_coco(dataset: Dataset, directory: Path, get_image_name: ImageNamer) -> None:
    """Save the COCO annotations under `directory`."""
    with create_text_file(directory / coco.ANNOTATIONS_FILE) as stream:
        coco.write_coco(dataset, stream, get_image_name)


def save_yolo(dataset: Dataset, directory: Path, get_image_name: ImageNamer) -> None:
    """Save the YOLO labels and description under `directory`, and link the subsets' files."""
    for name, text in yolo.encode_yolo_files(dataset, get_image_name):
        with create_text_file(directory / name) as stream:
            stream.write(text)
    has_images = (directory / IMAGES_DIRECTORY).is_dir()
    for existing_name, link_name in yolo.get_yolo_links(dataset, get_image_name, has_images):
        _link_file(directory / existing_name, directory / link_name)


def reuse_images(
    dataset: Dataset, directory: Path, staging_directory: Path, get_image_name: ImageNamer
) -> None:
    """Stage the images that `directory` already has, if it has one for each exported frame."""
    paths = [Path(IMAGES_DIRECTORY, get_image_name(frame)) for frame in dataset.frames.tolist()]
    if all((directory / path).is_file() for path in paths):
        for path in paths:
            _link_file(directory / path, staging_directory / path)


def _link_file(existing_path: Path, link_path: Path) -> None:
    link_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        link_path.hardlink_to(existing_path.resolve())
    except OSError:  # FAT and some network file systems have no hard links.
        shutil.copyfile(existing_path, link_path)


def save_mot_sequence(dataset: Dataset, directory: Path, origin: int | None) -> None:
    """Save a MOT ground truth, its class list and seqinfo.ini. `origin` is `write_mot`'s."""
    with create_text_file(directory / mot.GROUND_TRUTH_FILE) as stream:
        mot.write_mot(dataset, stream, origin)
    with create_text_file(directory / mot.LABELS_FILE) as stream:
        stream.write(mot.encode_class_list(dataset))
    with create_text_file(directory / mot.SEQUENCE_FILE) as stream:
        mot.write_sequence_info(dataset, stream)

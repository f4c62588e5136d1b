"""Build the sequence directories of a list, from clones of the repositories that it names.

    python -m training.rebuild sequences/confirming.csv clones/ data/sequences/

It downloads nothing. docs/evaluation.md describes the list's columns.
"""

import argparse
import csv
import shutil
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np

from tracker.annotations import read_annotation
from tracker.errors import FileError, InputError, TrackerError
from tracker.evaluation.sequences.layouts import find_frames
from tracker.video.frames import resize_image
from tracker.video.images import list_image_files, read_image

FPS = 30
ONE_BASED_OFFSET = np.array([1, 1, 0, 0])
"""Converts a 0-based xywh box to a 1-based one."""

type Row = dict[str, str]


def resolve_path(clones_directory: Path, row: Row, column: str) -> Path:
    """Resolve `row[column]`: a path in the row's repository, or REPOSITORY[@COMMIT]:PATH."""
    origin, _, relative_path = row[column].rpartition(":")
    repository, _, commit = (origin or f"{row['repository']}@{row['commit']}").partition("@")
    clone_directory = clones_directory / repository
    if not (path := clone_directory / relative_path).exists():
        revision = f" at {commit}" if commit else ""
        raise FileError(
            f"{path} does not exist: clone {repository}{revision} into {clone_directory}."
        )
    return path


def read_ground_truth(path: Path, row: Row) -> np.ndarray:
    """Return (frames, 4) 0-based xywh boxes, in the pixels of the frames before resizing."""
    if row["format"] == "masks":
        masks = (read_image(file).max(axis=2) for file in list_image_files(path))
        boxes = np.array([cv2.boundingRect(mask) if mask.any() else [np.nan] * 4 for mask in masks])
    else:
        boxes = read_annotation(path, row["format"], row["object"] or None).boxes
    boxes = _take_frames(boxes[:: int(row["truth_step"] or 1)], row, f"boxes in {path}")
    return (boxes + ONE_BASED_OFFSET) * float(row["truth_scale"] or 1) - ONE_BASED_OFFSET


def write_frames(source_path: Path, row: Row, output_directory: Path) -> float:
    """Copy or encode a video file or an image directory, and return the resize factor."""
    if source_path.is_file():
        shutil.copyfile(source_path, output_directory / f"video{source_path.suffix}")
        return 1
    files = list_image_files(source_path)[int(row["first_file"]) - 1 :]
    files = _take_frames(files, row, f"images in {source_path}")
    if not row["h264"]:
        (output_directory / "img").mkdir()
        for file in files:
            shutil.copyfile(file, output_directory / "img" / file.name)
        return 1
    height, width = read_image(files[0]).shape[:2]
    scale = int(row["width"] or width) / width
    size = 2 * round(scale * width / 2), 2 * round(scale * height / 2)
    preset, crf = row["h264"].split()
    with av.open(output_directory / "video.mp4", "w") as video:
        options = {"preset": preset, "crf": crf}
        stream = video.add_stream("libx264", FPS, options, width=size[0], height=size[1])
        for file in files:
            image = resize_image(read_image(file), size)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        video.mux(stream.encode())
    return scale


def _take_frames(items: list | np.ndarray, row: Row, description: str) -> list | np.ndarray:
    frame_count = int(row["frames"])
    if len(items) < frame_count:
        raise InputError(
            f"The sequence needs {frame_count} {description}, but there are {len(items)}."
        )
    return items[:frame_count]


def rebuild_sequence(row: Row, clones_directory: Path, output_directory: Path) -> None:
    """Create the directory of the row's sequence under `output_directory`, atomically."""
    source_path = resolve_path(clones_directory, row, "path")
    boxes = read_ground_truth(resolve_path(clones_directory, row, "truth"), row)
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=output_directory) as temporary_directory:
        (directory := Path(temporary_directory, row["sequence"])).mkdir()
        if source_path.is_dir():
            source_path = find_frames(source_path)
        boxes = write_frames(source_path, row, directory) * boxes + ONE_BASED_OFFSET
        np.savetxt(directory / "groundtruth_rect.txt", boxes, "%.6g", ",")
        directory.rename(output_directory / directory.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path, help="a CSV file in sequences/")
    parser.add_argument("clones", type=Path, help="the directory of the clones, each at OWNER/NAME")
    parser.add_argument("out", type=Path, help="output directory; existing sequences are skipped")
    options, errors = parser.parse_args(), []
    for row in csv.DictReader(options.list.read_text("utf-8").splitlines()):
        try:
            if not (options.out / row["sequence"]).exists():
                rebuild_sequence(row, options.clones, options.out)
                print(row["sequence"], flush=True)
        except TrackerError as error:
            errors.append(f"{row['sequence']}: {error}")
    if errors:
        raise SystemExit("\n".join(errors))


if __name__ == "__main__":
    main()

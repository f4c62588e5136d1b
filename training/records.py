"""The files of the training data.

A shard is a directory of shrunken clips or images, listed in its `records.jsonl.gz`. Labelling
writes the same records, with outlines, to `labels/SHARD.jsonl.gz` beside the shards.
"""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

import cv2
import numpy as np

RECORDS_NAME = "records.jsonl.gz"
MAX_OBJECT_COUNT = 4  # In a record. The frame bank has a mask bit for each, and at most seven.

type Outline = list[list[int]]
"""Polygons, each as x0, y0, x1, y1, and so on."""


class ObjectRecord(TypedDict):
    category: str
    outlines: NotRequired[list[Outline | None]]
    """One for each frame. None means unknown, not absent."""
    box: NotRequired[list[float]]
    """Left, top, right and bottom as fractions of an image, for the teacher to segment."""


class Record(TypedDict):
    path: str
    """Relative to the data directory."""
    source: str
    pool: Literal["video", "annotated", "image", "shape", "plain"]
    split: Literal["training", "validation"]
    objects: list[ObjectRecord]


def get_labels_path(data_directory: Path, shard: str) -> Path:
    return data_directory / "labels" / f"{shard}.jsonl.gz"


def read_records(path: Path) -> list[Record]:
    with gzip.open(path, "rt") as file:
        return [json.loads(line) for line in file]


def write_records(path: Path, records: Iterable[Record]) -> None:
    """Write atomically: the file's existence marks a finished step."""
    text = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    partial_path = path.with_suffix(".part")
    partial_path.write_bytes(gzip.compress(text.encode(), 6, mtime=0))
    partial_path.replace(path)


def open_capture(path: Path) -> cv2.VideoCapture:
    return cv2.VideoCapture(path, cv2.CAP_FFMPEG, (cv2.CAP_PROP_N_THREADS, 1))


def read_frames(path: Path) -> np.ndarray:
    """Decode a shard's clip or image to (frames, height, width, 3) BGR."""
    if path.suffix != ".mp4":
        return cv2.imread(path)[None]
    capture, frames = open_capture(path), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return np.array(frames)


def mask_to_outline(mask: np.ndarray) -> Outline | None:
    """Trace a uint8 mask, without holes or components under 4% of the largest one's area."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(contour) for contour in contours]
    if not areas or max(areas) < 30:
        return None
    tolerance_px = max(0.6, max(areas) ** 0.5 / 100)
    return [
        cv2.approxPolyDP(contour, tolerance_px, True).ravel().tolist()
        for contour, area in zip(contours, areas, strict=True)
        if area >= 0.04 * max(areas)
    ]


def outline_to_polygons(outline: Outline) -> list[np.ndarray]:
    return [np.array(polygon, np.int32).reshape(-1, 2) for polygon in outline]

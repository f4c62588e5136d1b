"""Shrink the public data sets to the shards that labelling and training read.

    python -m training.prepare SOURCE_DIRECTORY DATA_DIRECTORY [DATA_SET...]

Finished shards are skipped. docs/training.md says what SOURCE_DIRECTORY holds.
"""

import argparse
import random
import re
import zlib
from collections.abc import Callable
from itertools import batched
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import av
import cv2
import numpy as np

from training import split
from training.records import (
    MAX_OBJECT_COUNT,
    RECORDS_NAME,
    ObjectRecord,
    Record,
    mask_to_outline,
    open_capture,
    write_records,
)

CLIP_FRAME_COUNT = 18
CLIP_SECONDS = 5
CLIP_PIXEL_COUNT = 110_000
IMAGE_PIXEL_COUNT = 90_000
ANNOTATED_FRAME_COUNT = 100
CROP_PX = 320
VALIDATION_INTERVAL = 14  # One source video in this many is held out.


class Sample(NamedTuple):
    frames: list[np.ndarray]
    pool: str
    objects: list[ObjectRecord]
    is_held_out: bool = False


def shrink_image(image: np.ndarray, pixel_count: int) -> np.ndarray:
    """Resize to at most `pixel_count` pixels, with even sides."""
    height, width = image.shape[:2]
    scale = min((pixel_count / (width * height)) ** 0.5, 1)
    size = int(width * scale) // 2 * 2, int(height * scale) // 2 * 2
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def is_single_shot(frames: list[np.ndarray]) -> bool:
    """Return False for a clip with a hard cut, or without motion."""
    small = np.float32([cv2.resize(one, (24, 16), interpolation=cv2.INTER_AREA) for one in frames])
    differences = np.abs(np.diff(small, axis=0)).mean((1, 2, 3))
    return differences.mean() > 0.15 and differences.max() < 2.5 * np.median(differences) + 14


def get_source_video(path: Path) -> str:
    """Name the recording that a clip was cut from, so that all its clips share a split."""
    if numbered := re.fullmatch(r"([A-Za-z_]+?)_?(\d+)", path.stem):  # Neighbours share one.
        return f"{numbered[1]} {int(numbered[2]) // 12}"
    return re.sub(r"(_[a-z]+(_[a-z]+)?_[fhul]_[cn]m_np\d.*|_\d+)$", "", path.stem)


def decode_clip(path: Path, keep_all: bool = False) -> list[np.ndarray]:
    """Return `CLIP_FRAME_COUNT` evenly spaced frames, and if `keep_all`, those between them.

    A video that is too short gives no frames.
    """
    capture, frames = open_capture(path), []
    frame_count = min(
        capture.get(cv2.CAP_PROP_FRAME_COUNT) - 4, CLIP_SECONDS * capture.get(cv2.CAP_PROP_FPS)
    )
    stride = max(int(frame_count / CLIP_FRAME_COUNT), 1)
    for index in range(-2, stride * (CLIP_FRAME_COUNT - 1) + 1):
        if not capture.grab():
            return []
        if index >= 0 and (keep_all or index % stride == 0):
            frames.append(shrink_image(capture.retrieve()[1], CLIP_PIXEL_COUNT))
    return frames


def read_clip(path: Path, _: random.Random) -> Sample | None:
    frames = decode_clip(path)
    if not frames or frames[0].shape[1] < 160 or not is_single_shot(frames):
        return None
    is_held_out = zlib.crc32(get_source_video(path).encode()) % VALIDATION_INTERVAL == 0
    return Sample(frames, "video", [], is_held_out)


def read_annotated_sequence(truth_path: Path, _: random.Random) -> Sample | None:
    """Crop around the true boxes. An ellipse stands for the mask: it rotates better than a box."""
    name = truth_path.parent.name
    if name not in split.list_names("tuning"):
        return None
    is_held_out = name in split.list_names("validation")
    truth = np.loadtxt(truth_path.read_text().replace(",", " ").splitlines()) - (1, 1, 0, 0)
    visible = np.flatnonzero(truth[:, 2:].min(axis=1) >= 4)
    selected = set(visible[:: max(len(visible) // ANNOTATED_FRAME_COUNT, 1)].tolist())
    angles = np.arange(24) * np.pi / 12
    circle, frames, outlines = np.c_[np.cos(angles), np.sin(angles)], [], []
    images = sorted((truth_path.parent / "img").glob("*"))
    capture = None if images else open_capture(next(truth_path.parent.glob("video.*")))
    for index in range(max(selected) + 1):
        frame = capture.read()[1] if capture else cv2.imread(images[index])
        if index in selected:
            x, y, width, height = truth[index]
            side = max(round(2.1 * (width + height)), 8)
            crop = cv2.getRectSubPix(
                frame, (side, side), (x + (width - 1) / 2, y + (height - 1) / 2)
            )
            method = cv2.INTER_AREA if side > CROP_PX else cv2.INTER_LINEAR
            frames.append(cv2.resize(crop, (CROP_PX, CROP_PX), interpolation=method))
            radii = (np.array([width, height]) * CROP_PX / side - 1) / 2
            outlines.append(
                [np.rint((CROP_PX - 1) / 2 + circle * radii).astype(int).ravel().tolist()]
            )
    return Sample(frames, "annotated", [{"category": "", "outlines": outlines}], is_held_out)


def read_salient_image(path: Path, _: random.Random) -> Sample:
    image = shrink_image(cv2.imread(path), IMAGE_PIXEL_COUNT)
    mask = cv2.imread(path.parents[1] / "DUTS-TR-Mask" / f"{path.stem}.png", cv2.IMREAD_GRAYSCALE)
    outline = mask_to_outline((cv2.resize(mask, image.shape[1::-1]) > 127).view(np.uint8)) or []
    objects: list[ObjectRecord] = [
        {"category": "salient", "outlines": [[polygon]]}
        for polygon in outline[:MAX_OBJECT_COUNT]
        if cv2.contourArea(np.int32(polygon).reshape(-1, 2)) > 400
    ]
    return Sample([image], "image", objects)


def select_boxes(
    boxes: list[tuple[str, np.ndarray]], min_area: float, generator: random.Random
) -> list[ObjectRecord]:
    """Choose among (category, corners as fractions) those neither tiny nor most of the image."""
    objects: list[ObjectRecord] = [
        {"category": category, "box": corners.round(4).tolist()}
        for category, corners in boxes
        if min_area < (corners[2:] - corners[:2]).prod() < 0.5
    ]
    return generator.sample(objects, min(len(objects), MAX_OBJECT_COUNT))


def read_voc_image(path: Path, generator: random.Random) -> Sample:
    image, boxes = cv2.imread(path), []
    annotation = ElementTree.parse(path.parents[1] / "Annotations" / f"{path.stem}.xml")
    for element in annotation.findall("object"):
        for part in (element, *element.findall("part")):
            keys = "xmin", "ymin", "xmax", "ymax"
            corners = np.array([part.findtext(f"bndbox/{key}") for key in keys], float)
            if part.findtext("name") != "foot":
                fractions = (corners - (1, 1, 0, 0)) / np.tile(image.shape[1::-1], 2)
                boxes.append((part.findtext("name"), fractions))
    objects = select_boxes(boxes, 0.005, generator)
    return Sample([shrink_image(image, IMAGE_PIXEL_COUNT)], "image", objects)


def read_yolo_boxes(image_path: Path, prefix: str) -> list[tuple[str, np.ndarray]]:
    path = Path(image_path.with_suffix(".txt").as_posix().replace("/images/", "/labels/"))
    rows = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
    return [
        (f"{prefix} {category}", np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]))
        for category, *values in rows
        for x, y, w, h in [map(float, values[:4])]
    ]


def read_coco_image(path: Path, generator: random.Random) -> Sample:
    objects = select_boxes(read_yolo_boxes(path, "coco"), 0.004, generator)
    return Sample([shrink_image(cv2.imread(path), IMAGE_PIXEL_COUNT * 4 // 3)], "image", objects)


def read_aerial_image(path: Path, generator: random.Random) -> Sample | None:
    """Crop at full resolution around one object, as these are tiny."""
    if not (boxes := read_yolo_boxes(path, "aerial")):
        return None
    image = cv2.imread(path)
    size, centre = np.array(image.shape[1::-1]), generator.choice(boxes)[1].reshape(2, 2).mean(0)
    x, y = np.clip(centre * size - CROP_PX / 2, 0, size - CROP_PX).astype(int).tolist()
    boxes = [(name, (box * np.tile(size, 2) - (x, y, x, y)) / CROP_PX) for name, box in boxes]
    boxes = [(name, box) for name, box in boxes if box.min() > 0 and box.max() < 1]
    crop = image[y : y + CROP_PX, x : x + CROP_PX]
    return Sample([crop], "image", select_boxes(boxes, 0.003, generator))


class DataSet(NamedTuple):
    pattern: str
    read_sample: Callable[[Path, random.Random], Sample | None]
    shard_size: int
    max_count: int | None = None


DATA_SETS = {
    "sequences": DataSet("*/groundtruth_rect.txt", read_annotated_sequence, 100),
    "ucf11": DataSet("**/*.mpg", read_clip, 200),
    "rlvs": DataSet("**/NonViolence/NV_*", read_clip, 200),
    "hmdb51": DataSet("**/*.avi", read_clip, 200, 1600),
    "surveillance": DataSet("*ight/*.mp4", read_clip, 200),
    "coco": DataSet("**/*.jpg", read_coco_image, 2500),
    "duts": DataSet("DUTS-TR-Image/*.jpg", read_salient_image, 2500, 7500),
    "voc": DataSet("**/JPEGImages/*.jpg", read_voc_image, 2500, 10_000),
    "visdrone": DataSet("**/images/*.jpg", read_aerial_image, 2500, 2500),
}


def write_clip(path: Path, frames: list[np.ndarray], crf: int = 27) -> None:
    height, width = frames[0].shape[:2]
    options = {"crf": str(crf), "preset": "veryfast", "threads": "1"}
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 12, options, width=width, height=height)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode())


def write_shard(directory: Path, data_set: DataSet, root: Path, sources: tuple[Path, ...]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    generator, records = random.Random(directory.name), []
    for source in sources:
        sample = data_set.read_sample(source, generator)
        if not sample or not (sample.objects or sample.pool == "video"):
            continue
        path = directory / f"{len(records)}.{'webp' if sample.pool == 'image' else 'mp4'}"
        if sample.pool == "image":
            cv2.imwrite(path, sample.frames[0], (cv2.IMWRITE_WEBP_QUALITY, 60))
        else:
            write_clip(path, sample.frames)
        records.append(
            Record(
                path=f"{directory.name}/{path.name}",
                source=source.relative_to(root).as_posix(),
                pool=sample.pool,
                split="validation" if sample.is_held_out else "training",
                objects=sample.objects,
            )
        )
    write_records(directory / RECORDS_NAME, records)
    print(f"{directory.name}: {len(records)} records", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source_directory", type=Path)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("data_sets", nargs="*", choices=list(DATA_SETS))
    options = parser.parse_args()
    cv2.setNumThreads(1)
    for name in options.data_sets or DATA_SETS:
        data_set, root = DATA_SETS[name], options.source_directory / name
        if not (sources := sorted(root.glob(data_set.pattern))):
            raise SystemExit(f"No file in {root} matches {data_set.pattern}.")
        random.Random(name).shuffle(sources)
        shards = batched(sources[: data_set.max_count], data_set.shard_size)  # noqa: B911
        for index, shard_sources in enumerate(shards):
            directory = options.data_directory / f"{name}-{index}"
            if not (directory / RECORDS_NAME).exists():
                write_shard(directory, data_set, root, shard_sources)


if __name__ == "__main__":
    main()

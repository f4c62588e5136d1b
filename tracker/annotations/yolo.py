"""YOLO datasets, in Ultralytics' and Darknet's layouts: one text file of labels per image."""

import json
import math
import re
import shlex
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
import yaml

from tracker.annotations.archive import Archive
from tracker.annotations.dataset import IMAGES_DIRECTORY, Dataset
from tracker.annotations.metadata import from_json_value, to_json_value
from tracker.annotations.parsing.class_names import MAX_CLASSES, make_unique_names
from tracker.annotations.parsing.file import MAX_MAGNITUDE, AnnotationFile
from tracker.annotations.parsing.image_names import assign_frames
from tracker.annotations.parsing.json_values import convert_json
from tracker.annotations.parsing.records import UNTRACKED_ID, AnnotationRecord, ParseResult
from tracker.annotations.shapes import Shape
from tracker.box import Box
from tracker.video.images import IMAGE_SUFFIXES

CONFIG_FILE, LABELS_DIRECTORY = "data.yaml", "labels"
"""Paths relative to the dataset's root."""
CONFIG_SUFFIXES = (".yaml", ".yml", ".data", ".names")
"""A file with one of these suffixes stands for the dataset in its directory."""

_TRACK_IDS_FILE = "track_ids.json"
"""Ultralytics does not train on label files that have an ID column."""
_IMAGE_SIZES_FILE = "images.meta"
"""Lets Datumaro load a dataset that has no images."""
SUBSETS = ("train", "val")
_VALIDATION_FRACTION = 0.1

_LABEL_DIRECTORY_NAME = re.compile(r"labels|obj_.+_data", re.IGNORECASE)
_OTHER_TEXT_FILE_STEM = re.compile(r"train|val|valid|test|readme.*|licen[cs]e")
_CLASS_LIST_PATTERNS = ("*.names", "classes.txt", "labels.txt", "*.labels")
_MAX_CONFIG_BYTES = 1_000_000
_MAX_COORDINATE = 2.0
"""As a fraction of the frame. Boxes may extend beyond it, but larger values are pixels."""
_COCO_KEYPOINT_SHAPE: tuple[int, Literal[3]] = (17, 3)
_RECTANGLE_TOLERANCE_PX = 0.1

type _Task = Literal["detect", "segment", "obb", "pose"]
type _ClassIndex = Annotated[int, msgspec.Meta(ge=0, lt=MAX_CLASSES)]
type _ClassName = str | int | float | bool
type _KeypointShape = tuple[Annotated[int, msgspec.Meta(ge=1, le=1000)], Literal[2, 3]]


class _Config(msgspec.Struct):
    names: list[_ClassName] | dict[_ClassIndex, _ClassName] | None = None
    kpt_shape: _KeypointShape | None = None
    flip_idx: list[int] | None = None


class _Metadata(msgspec.Struct, omit_defaults=True):
    """The properties of an imported dataset that the writer restores."""

    task: _Task = "detect"
    kpt_shape: _KeypointShape | None = None
    flip_idx: list[int] | None = None


class _Row(NamedTuple):
    """A line of a label file. `values` are the numbers after the class."""

    member: PurePosixPath
    line: int
    class_index: int
    values: list[float]


# Reading


def is_yolo(archive: AnnotationFile) -> bool:
    """Return whether `archive` has text files in a labels directory, or any with YOLO's rows."""
    if not isinstance(archive, Archive):
        return False
    members = _find_label_files(archive)
    if any(map(_is_in_label_directory, members)):
        return True
    for member in members:
        for _, cells in _split_lines(archive.open_member(member)):
            # Unlike the other text formats, a row starts with an integer and four fractions.
            return len(cells) >= 5 and all(re.match(r"-?[01]?[.,]|[01]$", c) for c in cells[1:5])
    return False


def read_yolo(archive: AnnotationFile) -> ParseResult:
    """Read boxes, polygons, oriented boxes or poses, with optional confidences and track IDs."""
    if not isinstance(archive, Archive):
        raise archive.make_error("a YOLO dataset is a directory or a ZIP file, not a single file")
    members = _find_label_files(archive)
    if not members:
        raise archive.make_error("found no YOLO label files (*.txt)")
    files = {member: _parse_label_file(archive, member) for member in members}
    has_boxes = dict.fromkeys(_iter_listed_images(archive, set(members)), False)
    has_boxes |= {str(member): bool(rows) for member, rows in files.items()}
    assignment = assign_frames(archive, has_boxes)
    frame_rows = _group_rows_by_frame(archive, files, assignment.frames)
    if not any(frame_rows.values()):
        raise archive.make_error("the label files contain no boxes")
    if archive.footage.size is None:
        raise archive.make_error(
            "the boxes are normalised, so reading them requires the frame size"
        )

    config = _read_config(archive)
    class_names = _get_class_names(archive, config, frame_rows.values())
    decoder = _RowDecoder(archive, archive.footage.size, config, list(frame_rows.values()))
    saved_ids = _read_track_ids(archive, frame_rows)
    records = []
    for frame, rows in frame_rows.items():
        frame_ids = set()
        for index, row in enumerate(rows):
            box, shape, confidence, object_id = decoder.decode_row(row)
            if object_id == UNTRACKED_ID and saved_ids:
                object_id = str(saved_ids[frame][index])
            if object_id in frame_ids and object_id != UNTRACKED_ID:
                raise _make_row_error(archive, row, f"the track ID {object_id} occurs twice")
            frame_ids.add(object_id)
            label = class_names[row.class_index]
            records.append(
                AnnotationRecord(0, frame, box, object_id, label, confidence, shape=shape)
            )
    return ParseResult(
        records,
        f"{decoder.layout}, {assignment.description}",
        has_frame_numbers=True,
        unlisted_is_absent=True,
        annotated_frames=sorted(set(assignment.frames.values())),
        is_frame_base_ambiguous=assignment.is_base_ambiguous,
        class_names=class_names,
        metadata={"yolo": to_json_value(decoder.metadata)},
    )


def _is_in_label_directory(member: PurePosixPath) -> bool:
    return any(map(_LABEL_DIRECTORY_NAME.fullmatch, member.parts[:-1]))


def _find_label_files(archive: Archive) -> list[PurePosixPath]:
    members = archive.find_members("*.txt")
    members = [member for member in members if member.name.lower() not in _CLASS_LIST_PATTERNS]
    return list(filter(_is_in_label_directory, members)) or [
        member for member in members if not _OTHER_TEXT_FILE_STEM.fullmatch(member.stem.lower())
    ]


def _iter_listed_images(archive: Archive, label_files: set[PurePosixPath]) -> Iterator[str]:
    """Yield the images of the subsets' list files. One without a label file has no objects."""
    label_stems = {member.stem for member in label_files}
    for member in archive.find_members("*.txt"):
        if member not in label_files and not member.stem.lower().startswith("readme"):
            for line in archive.open_member(member).text.splitlines():
                path = PurePosixPath(line.strip().replace("\\", "/"))
                if path.suffix.lower() in IMAGE_SUFFIXES and path.stem not in label_stems:
                    yield str(path)


def _split_lines(file: AnnotationFile) -> Iterator[tuple[int, list[str]]]:
    # Labels are ASCII. The code page detection of `file.text` is too slow for a file per frame.
    text = file.content.decode(json.detect_encoding(file.content), "replace")
    for line, line_text in enumerate(text.splitlines(), start=1):
        if (cells := line_text.split()) and not cells[0].startswith("#"):
            yield line, cells


def _parse_label_file(archive: Archive, member: PurePosixPath) -> list[_Row]:
    file, rows = archive.open_member(member), []
    for line, cells in _split_lines(file):
        if len(cells) < 5:
            cause = f"expected at least 5 numbers (class xc yc w h) but found {len(cells)}"
            raise file.make_error(f"{cause}; separate them with spaces", line)
        class_index, *values = (_parse_number(file, cell, line) for cell in cells)
        if not (class_index.is_integer() and 0 <= class_index < MAX_CLASSES):
            raise file.make_error(f"{cells[0][:40]!r} is not a class below {MAX_CLASSES:,}", line)
        rows.append(_Row(member, line, int(class_index), values))
    return rows


def _parse_number(file: AnnotationFile, text: str, line: int) -> float:
    try:
        if abs(value := float(text.replace(",", "."))) <= MAX_MAGNITUDE:
            return value
    except ValueError:
        pass
    raise file.make_error(f"{text[:40]!r} is not a number up to {MAX_MAGNITUDE:,.0f}", line)


def _make_row_error(archive: Archive, row: _Row, cause: str) -> Exception:
    return archive.open_member(row.member).make_error(cause, row.line)


def _group_rows_by_frame(
    archive: Archive, files: Mapping[PurePosixPath, list[_Row]], frames: Mapping[str, int]
) -> dict[int, list[_Row]]:
    """Return each frame's rows in frame order. A frame's file may have copies in other subsets."""
    members: dict[int, PurePosixPath] = {}
    for member, rows in files.items():
        if (frame := frames.get(str(member))) is not None:
            first = members.setdefault(frame, member)
            if [row[2:] for row in rows] != [row[2:] for row in files[first]]:
                raise archive.make_error(
                    f"{first} and {member} have different labels for frame {frame}; delete one, "
                    "or pass only the directory of the other"
                )
    return {frame: files[members[frame]] for frame in sorted(members)}


def _iter_sidecars(archive: Archive, *patterns: str) -> Iterator[AnnotationFile]:
    """Yield the matching members, then the files in the root if `archive` is only the labels."""
    yield from map(archive.open_member, archive.find_members(*patterns))
    directory = archive.path.resolve()
    for candidate in (directory, directory.parent):
        if _LABEL_DIRECTORY_NAME.fullmatch(candidate.name):
            roots = candidate.parents[: 2 if candidate.parent.name in (*SUBSETS, "valid") else 1]
            paths = (
                path for root in roots for glob in patterns for path in sorted(root.glob(glob))
            )
            yield from (AnnotationFile(path) for path in paths if path.is_file())


def _read_config(archive: Archive) -> _Config:
    """Read the first YAML file that has class names, or else a list of names."""
    for file in _iter_sidecars(archive, CONFIG_FILE, "*.yaml", "*.yml"):
        if len(file.content) > _MAX_CONFIG_BYTES:
            raise file.make_error(f"a YAML file can be at most {_MAX_CONFIG_BYTES // 10**6} MB")
        try:
            # This loader makes only strings, so the class names "no" and "007" stay as written.
            document = yaml.load(file.text, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            raise file.make_error("the file is not valid YAML", mark and mark.line + 1) from None
        if isinstance(document, dict) and document.get("names"):
            return convert_json(file, document, _Config)
    for file in _iter_sidecars(archive, *_CLASS_LIST_PATTERNS):
        return _Config([name for line in file.text.splitlines() if (name := line.strip())])
    return _Config()


def _get_class_names(
    archive: Archive, config: _Config, frame_rows: Iterable[list[_Row]]
) -> list[str]:
    """Return a name for every class index. The default is that of Ultralytics, such as class_0."""
    names = dict(enumerate(config.names)) if isinstance(config.names, list) else config.names
    last_row = max((row for rows in frame_rows for row in rows), key=lambda row: row.class_index)
    if names and last_row.class_index > max(names):
        cause = f"the class {last_row.class_index} has no name; the dataset names 0 to {max(names)}"
        raise _make_row_error(archive, last_row, cause)
    names = names or {}
    indices = range(max(names, default=last_row.class_index) + 1)
    return make_unique_names(str(names.get(index, f"class_{index}")) for index in indices)


def _read_track_ids(archive: Archive, frame_rows: Mapping[int, list[_Row]]) -> dict[int, list[int]]:
    """Return the exported track ID of each row, or nothing if any label file has been edited."""
    for file in _iter_sidecars(archive, _TRACK_IDS_FILE):
        entries = convert_json(file, file.json_root, dict[str, tuple[int, list[int]]])
        track_ids = {}
        for frame, rows in frame_rows.items():
            if rows:
                checksum, track_ids[frame] = entries.get(rows[0].member.stem, (-1, []))
                numbers = [(row.class_index, *row.values) for row in rows]
                if checksum != _compute_checksum(numbers) or len(track_ids[frame]) != len(rows):
                    return {}
        return track_ids
    return {}


def _compute_checksum(rows: Iterable[Iterable[float | str]]) -> int:
    return zlib.crc32(np.array([float(cell) for row in rows for cell in row], "<f8").tobytes())


class _RowDecoder:
    """Infers the meaning of the columns from all rows, since no file states it.

    The geometry may be followed by a confidence, a track ID, or both. A tracker omits the ID in
    some frames, so the rows of a dataset may differ in length.
    """

    def __init__(
        self,
        archive: Archive,
        frame_size: tuple[int, int],
        config: _Config,
        frame_rows: Sequence[list[_Row]],
    ) -> None:
        self._archive, self._frame_size = archive, frame_size
        rows = [row.values for rows in frame_rows for row in rows]
        keypoint_shape = config.kpt_shape
        if all(0 <= len(row) - 4 - math.prod(_COCO_KEYPOINT_SHAPE) <= 2 for row in rows):
            keypoint_shape = keypoint_shape or _COCO_KEYPOINT_SHAPE
        self._pose_length = keypoint_shape and 4 + math.prod(keypoint_shape)
        even_rows = [row for row in rows if len(row) > 4 and not len(row) % 2]
        self._has_both_columns = all(row[-1].is_integer() and row[-1] for row in even_rows)
        self._has_id_column = self._detect_id_column(frame_rows)

        lengths = {self._get_geometry_length(row) for row in rows}
        task: _Task = "pose" if keypoint_shape else "detect" if lengths == {4} else "segment"
        if task == "segment" and lengths == {8}:
            outlines = (np.reshape(row[:8], (4, 2)) * frame_size for row in rows)
            task = "obb" if all(map(_is_rectangle, outlines)) else task
        self.metadata = _Metadata(task, keypoint_shape, keypoint_shape and config.flip_idx)
        geometry = {"detect": "xc,yc,w,h", "pose": "xc,yc,w,h,keypoints"}.get(task, "x1,y1,...")
        extra_count = max(len(row) - self._get_geometry_length(row) for row in rows)
        extras = ["", ",id" if self._has_id_column else ",confidence", ",confidence,id"]
        self.layout = f"normalised class,{geometry}{extras[min(max(extra_count, 0), 2)]}"

    def _get_geometry_length(self, values: Sequence[float]) -> int:
        if self._pose_length:
            return self._pose_length
        if len(values) % 2:
            return len(values) - 1
        return len(values) - 2 * (len(values) > 4 and self._has_both_columns)

    def _detect_id_column(self, frame_rows: Sequence[list[_Row]]) -> bool:
        """Whether a single column after the geometry is the track ID, not the confidence."""
        columns = [
            [
                values[-1]
                for *_, values in rows
                if len(values) == self._get_geometry_length(values) + 1
            ]
            for rows in frame_rows
        ]
        distinct_values = {value for column in columns for value in column}
        if distinct_values == {1}:
            return max(map(len, columns)) == 1
        return all(value.is_integer() for value in distinct_values)

    def decode_row(self, row: _Row) -> tuple[Box, Shape | None, float, str]:
        """Return the bounding box and the shape, in pixels, the confidence and the object ID."""
        length = self._get_geometry_length(row.values)
        geometry, extras = row.values[:length], row.values[length:]
        if not length <= len(row.values) <= length + 2:
            cause = f"expected {length + 1} numbers for kpt_shape but found {len(row.values) + 1}"
            raise _make_row_error(self._archive, row, cause)
        track_id = extras.pop() if len(extras) == 2 or (extras and self._has_id_column) else -1.0
        confidence = extras[0] if extras else math.nan
        if not track_id.is_integer() or confidence > 1 or confidence < 0:
            cause = (
                "the numbers after the coordinates are not a confidence in [0, 1] or an integer ID"
            )
            raise _make_row_error(self._archive, row, cause)
        coordinates = geometry[:4] if self._pose_length else geometry
        if max(map(abs, coordinates)) > _MAX_COORDINATE:
            cause = f"{max(coordinates, key=abs):g} is not a fraction of the image size"
            raise _make_row_error(self._archive, row, cause)
        width, height = self._frame_size
        points = [
            value * (height if index % 2 else width) for index, value in enumerate(coordinates)
        ]
        object_id = str(int(track_id)) if track_id >= 0 else UNTRACKED_ID
        if len(points) > 4:
            is_oriented = self.metadata.task == "obb"
            shape = _make_oriented_box(points) if is_oriented else Shape("polygon", tuple(points))
            return shape.get_bounds(), shape, confidence, object_id
        if min(points[2:]) < 0:
            raise _make_row_error(self._archive, row, "the box has a negative width or height")
        pose = Shape(extras={"yolo": geometry}) if self._pose_length else None
        return Box.from_centre(*points), pose, confidence, object_id


def _is_rectangle(corners: np.ndarray) -> bool:
    """Whether the diagonals of (4, 2) `corners` have the same midpoint and length."""
    midpoint_offset = corners[::2].mean(axis=0) - corners[1::2].mean(axis=0)
    length_difference = math.dist(*corners[::2]) - math.dist(*corners[1::2])
    return max(*np.abs(midpoint_offset), abs(length_difference)) <= _RECTANGLE_TOLERANCE_PX


def _make_oriented_box(points: Sequence[float]) -> Shape:
    corners = np.reshape(points, (4, 2))
    edge_x, edge_y = (corners[1] - corners[0]).tolist()
    size = math.hypot(edge_x, edge_y), math.dist(corners[1], corners[2])
    centre_x, centre_y = corners.mean(axis=0).tolist()
    box = Box.from_centre(centre_x, centre_y, *size)
    return Shape(points=box.corners, rotation=math.degrees(math.atan2(edge_y, edge_x)) % 360)


# Writing


def encode_yolo_files(
    dataset: Dataset, get_image_name: Callable[[int], str]
) -> Iterator[tuple[str, str]]:
    """Encode the text files of a dataset. `get_yolo_links` lists the subsets' copies.

    Args:
        dataset: The tracks, clipped to the frame. They are written as boxes, unless they were
            imported from a YOLO dataset of polygons, oriented boxes or poses.
        get_image_name: Maps a frame index to the name of its image file.

    Yields:
        Each file's path relative to the root, and its text.
    """
    metadata = from_json_value(dataset.metadata.get("yolo", {}), _Metadata)
    track_ids, image_sizes = {}, []
    width, height = dataset.frame_size
    for frame, boxes in dataset.iter_clipped_boxes():
        stem = PurePosixPath(get_image_name(frame)).stem
        rows = [_encode_row(dataset, metadata, frame, *item) for item in boxes.items()]
        yield f"{LABELS_DIRECTORY}/{stem}.txt", "".join(" ".join(row) + "\n" for row in rows)
        track_ids[stem] = _compute_checksum(rows), list(boxes)
        image_sizes.append(f"{shlex.quote(stem)} {height} {width}\n")
    yield _TRACK_IDS_FILE, json.dumps(track_ids) + "\n"
    yield _IMAGE_SIZES_FILE, "".join(image_sizes)
    for subset, frames in _split_frames(dataset).items():
        paths = (f"./{subset}/{IMAGES_DIRECTORY}/{get_image_name(frame)}\n" for frame in frames)
        yield f"{subset}.txt", "".join(paths)
    # Datumaro takes any other key, such as `nc`, for a subset.
    config: dict[str, object] = {subset: f"{subset}.txt" for subset in SUBSETS}
    config["names"] = list(dataset.class_names)
    config |= {key: value for key, value in to_json_value(metadata).items() if key != "task"}
    yield CONFIG_FILE, yaml.safe_dump(config, sort_keys=False)


def get_yolo_links(
    dataset: Dataset, get_image_name: Callable[[int], str], has_images: bool
) -> Iterator[tuple[str, str]]:
    """List the subsets' files, which are links to those in `labels/` and `images/`.

    Datumaro requires a directory level for the subset, and CVAT imports an image once for each
    subset that lists it.

    Args:
        dataset: The source of the frames.
        get_image_name: Maps a frame index to the name of its image file.
        has_images: Whether the images are saved.

    Yields:
        The paths of an existing file and of its link, relative to the root.
    """
    for subset, frames in _split_frames(dataset).items():
        for name in map(get_image_name, frames):
            paths = [f"{LABELS_DIRECTORY}/{PurePosixPath(name).stem}.txt"]
            paths += [f"{IMAGES_DIRECTORY}/{name}"] * has_images
            yield from ((path, f"{subset}/{path}") for path in paths)


def _split_frames(dataset: Dataset) -> dict[str, list[int]]:
    """Hold out the last frames. Ultralytics requires both subsets, so a single frame is in both."""
    frames = dataset.frames.tolist()
    training_count = len(frames) - math.ceil(_VALIDATION_FRACTION * len(frames))
    subsets = frames[:training_count] or frames, frames[training_count:]
    return dict(zip(SUBSETS, subsets, strict=True))


def _encode_row(
    dataset: Dataset, metadata: _Metadata, frame: int, track_id: int, clipped_box: Box
) -> list[str]:
    track, (width, height) = dataset.tracks[track_id], dataset.frame_size
    if metadata.task in ("segment", "obb"):
        shape = track.get_shape(frame)
        if not shape.points or shape.kind not in ("box", "polygon"):
            shape = Shape(points=clipped_box.corners)
        outline = shape.get_outline() / (width, height)
        # Clipping would deform an oriented box.
        values = (outline if shape.rotation else outline.clip(0, 1)).ravel().tolist()
    else:
        centre_x, centre_y = clipped_box.centre
        values = [centre_x / width, centre_y / height]
        values += [clipped_box.width / width, clipped_box.height / height]
    if metadata.kpt_shape:
        # Keypoints are not tracked, so they are unlabelled (0) in every box but the imported one.
        imported = track.get_shape(frame).extras.get("yolo", [])
        box = track.boxes[frame] / (width, height, width, height)
        is_imported = len(imported) == 4 + math.prod(metadata.kpt_shape) and np.allclose(
            imported[:4], (*(box[:2] + box[2:] / 2), *box[2:]), rtol=0, atol=1e-4
        )
        values += imported[4:] if is_imported else [0] * math.prod(metadata.kpt_shape)
    cells = [f"{value:.6f}" for value in values]
    if metadata.kpt_shape and metadata.kpt_shape[1] == 3:  # Datumaro requires integer visibility.
        cells[6::3] = [f"{value:g}" for value in values[6::3]]
    return [str(track.class_index), *cells]

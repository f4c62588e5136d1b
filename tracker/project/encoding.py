"""Conversion between a project and the JSON of its file."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from tracker.annotations.track_csv import DECIMALS
from tracker.box import validate_box_in_frame
from tracker.errors import InputError
from tracker.project import schema
from tracker.project.document import TIME_DECIMALS, Project, Video, check_project_size
from tracker.project.migration import migrate_from_format_1
from tracker.project.ranges import merge_ranges
from tracker.project.target import ImportedRows, Target
from tracker.project.track import Track, make_keyframe_result
from tracker.video.frames import Span

BLOCK_FRAMES = 1000
REQUIRED_BYTES_PER_ROW = 62
"""A row's 41 bytes, and half as much again for the work on the project."""
_CODE_TO_LETTER = np.frombuffer(schema.STATE_LETTERS.encode(), np.uint8)
_LETTER_TO_CODE = bytes.maketrans(_CODE_TO_LETTER.tobytes(), bytes(range(len(_CODE_TO_LETTER))))


class ProjectEncoder:
    """Caches encoded blocks, so that a repeated save encodes only the blocks that changed."""

    def __init__(self) -> None:
        self._block_cache: dict[int, bytes] = {}
        self._times_cache: tuple[np.ndarray | None, bytes] = None, b""

    def encode_chunks(self, project: Project, directory: Path) -> list[bytes]:
        """Encode `project` for a file in `directory`, with one line per target and per block."""
        previous_cache, self._block_cache = self._block_cache, {}
        video, span = project.video, project.span
        end = span.end if span.is_past_end(project.frame_count) else None
        header = {
            "format": schema.FORMAT,
            "version": schema.VERSION,
            "video": schema.VideoRecord(_get_relative_path(video.path, directory), *video[1:]),
            "frames": schema.SpanRecord(span.start, end, min(span.step, project.frame_count)),
            "settings": project.settings,
            "calibration": project.calibration,
            "classes": project.classes,
            "metadata": project.metadata,
        }
        chunks = [b"{"]
        chunks += [b'"%s":%s,\n' % (key.encode(), _to_json(value)) for key, value in header.items()]
        chunks.append(b'"targets":[')
        for target_index, (target_id, target) in enumerate(sorted(project.targets.items())):
            keyframes = [schema.KeyframeRecord(*pair) for pair in sorted(target.keyframes.items())]
            imported = target.imported.to_track(project.frame_count if target.imported else 0)
            record = schema.TargetRecord(
                number=target_id,
                label=target.label,
                keyframes=keyframes,
                pending=sorted(target.pending),
                absences=[(absence.start, absence.stop) for absence in target.absences],
                metadata=target.metadata,
                imported=list(map(msgspec.Raw, self._encode_blocks(imported, previous_cache))),
                rows=[],
            )
            chunks += [b",\n" if target_index else b"\n", _to_json(record).removesuffix(b"]}")]
            for block_index, block in enumerate(self._encode_blocks(target.track, previous_cache)):
                chunks += [b",\n" if block_index else b"\n", block]
            chunks.append(b"]}")
        if self._times_cache[0] is not project.times_s:
            encoded_times = _to_json(project.times_s.round(TIME_DECIMALS).tolist())
            self._times_cache = project.times_s, encoded_times
        return [*chunks, b'],\n"times_s":', self._times_cache[1], b"}\n"]

    def _encode_blocks(self, track: Track, previous_cache: dict[int, bytes]) -> Iterator[bytes]:
        for first in range(0, len(track), BLOCK_FRAMES):
            block = track.select_frames(slice(first, first + BLOCK_FRAMES))
            if block.state_codes.any():
                key = hash((first, *(array.tobytes() for array in vars(block).values())))
                self._block_cache[key] = previous_cache.get(key) or _encode_block(first, block)
                yield self._block_cache[key]
                time.sleep(0)  # Releases the GIL to the GUI thread.


def _to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_convert_numpy_value)
    except (TypeError, UnicodeError, RecursionError) as error:
        raise InputError(f"The project has a value that JSON cannot store: {error}.") from None


def _convert_numpy_value(value: object) -> object:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"an object of type {type(value).__name__}")
    return value.tolist()


def _encode_block(first: int, block: Track) -> bytes:
    columns = np.c_[block.boxes, block.confidence][block.has_row].round(DECIMALS).T.tolist()
    states = _CODE_TO_LETTER[block.state_codes].tobytes().decode()
    return _to_json(schema.BlockRecord(first, states, *columns))


def _get_relative_path(video_path: Path, directory: Path) -> str:
    path = video_path.parent.resolve() / video_path.name
    with suppress(ValueError):  # The video is on another Windows drive.
        path = Path(os.path.relpath(path, directory))
    # JSON cannot hold a name that is not UTF-8; the user must then relink the video.
    return path.as_posix().encode(errors="replace").decode()


def decode_project(content: bytes, directory: Path) -> Project:
    """Decode a project file of the current or an earlier format version.

    Args:
        content: The file's JSON.
        directory: The file's directory, to which the video's path is relative.

    Raises:
        msgspec.DecodeError: If `content` does not match the schema.
        InputError: If its values are inconsistent.
        MemoryError: If the tracks would leave too little memory.
    """
    record = msgspec.json.decode(content, type=schema.ProjectRecord)
    times_s = np.array(msgspec.json.decode(record.times_s, type=list[float | None]), float)
    check_project_size(len(times_s), len(record.targets))
    # Fails at once under a memory limit, at which codecs would crash later. It touches no page.
    np.empty(len(times_s) * len(record.targets) * REQUIRED_BYTES_PER_ROW, np.uint8)
    if (np.diff(times_s[np.isfinite(times_s)]) <= 0).any():
        raise InputError("The values of `times_s` are out of order.")
    relative_path, *metadata = msgspec.structs.astuple(record.video)
    video = Video(Path(os.path.normpath(directory / relative_path)), *metadata)
    span = Span(*msgspec.structs.astuple(record.frames))
    project = Project(video, times_s, span, record.settings, calibration=record.calibration)
    project.classes, project.metadata = record.classes, record.metadata
    if not len(project.frames):
        raise InputError("It has no frames.")
    for target in record.targets:
        if target.number in project.targets:
            raise InputError(f"It has two targets numbered {target.number}.")
        project.targets[target.number] = _decode_target(target, project)
    if record.version == 1:
        migrate_from_format_1(project)
    project.set_pending({target.number: target.pending for target in record.targets})
    return project


def _decode_track(raw_blocks: list[msgspec.Raw], target_id: int, frame_count: int) -> Track:
    track = Track.empty(frame_count)
    for raw_block in raw_blocks:
        block = msgspec.json.decode(raw_block, type=schema.BlockRecord)
        codes = np.frombuffer(block.states.encode().translate(_LETTER_TO_CODE), np.uint8)
        frames = block.first + np.flatnonzero(codes)
        columns = block.x, block.y, block.width, block.height, block.confidence
        error = InputError(f"The rows of target {target_id} from frame {block.first} are invalid.")
        if set(map(len, columns)) != {len(frames)} or block.first + len(codes) > frame_count:
            raise error
        values = np.array([np.fromiter(column, float, len(frames)) for column in columns])
        if (values[2:] < 0).any() or (values[4] > 1).any():
            raise error
        track.assign_frames(frames, Track(values[:4].T, values[4], codes[codes != 0]))
    return track


def _decode_target(record: schema.TargetRecord, project: Project) -> Target:
    track = _decode_track(record.rows, record.number, project.frame_count)
    target = Target(track, record.label, metadata=record.metadata, step=project.span.step)
    target.absences = merge_ranges(range(*bounds) for bounds in record.absences)
    if record.imported:
        imported = _decode_track(record.imported, record.number, project.frame_count)
        target.imported = ImportedRows.from_track(imported, imported.is_located)
    for keyframe in record.keyframes:
        if keyframe.box and target.get_absence(keyframe.frame):
            raise InputError(
                f"Target {record.number} has a box on frame {keyframe.frame}, where it is absent."
            )
        if keyframe.frame in target.keyframes:
            raise InputError(f"Target {record.number} has two keyframes on frame {keyframe.frame}.")
        box = keyframe.box and validate_box_in_frame(keyframe.box, *project.video.size)
        target.keyframes[keyframe.frame] = box
        target.track[keyframe.frame : keyframe.frame + 1] = make_keyframe_result(box)
    target.write_user_rows(Target(track, keyframes=target.keyframes))
    return target

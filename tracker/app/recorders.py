"""Recorders, which save tracked frames as a log or as a video."""

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import ClassVar, Self

from tracker.annotations.track_csv import (
    CsvEncoder,
    JsonLinesEncoder,
    TrackEncoder,
    TrackRow,
    make_track_row,
)
from tracker.app.overlay import Overlay
from tracker.errors import InputError
from tracker.loop import TrackedFrame
from tracker.project.document import Project
from tracker.project.frame_buffer import MAX_FRAMES
from tracker.storage.files import replace_atomically
from tracker.storage.output_checks import check_outputs, translate_write_errors
from tracker.tracking.result import Result
from tracker.video.frames import FrameSource
from tracker.video.writer import VideoWriter

STANDARD_OUTPUT = "-"
GENERIC_SUFFIXES = (".txt", ".dat", ".log", ".out", ".tmp", ".fifo", ".pipe")


class Recorder(ABC):
    """A sink of tracked frames. Close it, or use it as a context manager."""

    accepts_corrections: ClassVar[bool] = True
    """Whether recent frames may be written again, without their images, after `rewind`."""

    @abstractmethod
    def write(self, tracked: TrackedFrame) -> None:
        """Save one frame's results."""

    def rewind(self, frame_index: int) -> None:  # noqa: B027
        """Prepare to receive the frames from `frame_index` on again."""

    def handle_edit(self) -> None:  # noqa: B027
        """Called after the user has edited the live project."""

    def close(self) -> None:  # noqa: B027
        """Finalise the output."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class LogRecorder(Recorder):
    """Appends one row per frame and target, unbuffered, so that a crash loses no row.

    A corrected frame replaces its rows in a regular file, and is repeated in a stream.

    Args:
        path: The log's path, or "-" for standard output.
        overwrite: Whether to replace an existing file.
    """

    encoder: ClassVar[TrackEncoder]
    format_name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]

    def __init__(self, path: str | Path, overwrite: bool = False) -> None:
        to_stdout = str(path) == STANDARD_OUTPUT
        self._name = "to standard output" if to_stdout else path
        if not to_stdout:
            self.check_name(Path(path))
            check_outputs([Path(path)], [], overwrite)
        self._frame_offsets: deque[tuple[int, int]] = deque(maxlen=MAX_FRAMES)
        """The index of each recent frame, and the byte offset of its first row."""
        self._byte_count = 0
        with translate_write_errors(self._name):
            file = sys.stdout.fileno() if to_stdout else path
            self._file = open(file, "wb", buffering=0, closefd=not to_stdout)  # noqa: SIM115
        self._is_seekable = not to_stdout and Path(path).is_file()
        self._append_text(self.encoder.header)

    @classmethod
    def check_name(cls, path: Path) -> None:
        """Raise `InputError` if the suffix of `path` implies another format, such as .xlsx."""
        suffix = path.suffix.lower()
        if suffix[1:2].isalpha() and suffix not in cls.suffixes + GENERIC_SUFFIXES:
            raise InputError(
                f"Cannot write {path}: the log is {cls.format_name}, so end its name in "
                f"{cls.suffixes[0]}."
            )

    @staticmethod
    def is_rewritable(path: Path) -> bool:
        """Return whether `path` is a regular file or a new one, as opposed to a stream."""
        return str(path) != STANDARD_OUTPUT and (path.is_file() or not path.exists())

    @classmethod
    def write_project(cls, project: Project, path: Path) -> None:
        """Write the log of all frames of `project` to `path`. A file is replaced atomically."""
        to_stdout = str(path) == STANDARD_OUTPUT
        rows = (
            row
            for index in project.frames.tolist()
            for row in _make_rows(index, project.times_s[index], project.get_results(index))
        )
        with (
            translate_write_errors("to standard output" if to_stdout else path),
            nullcontext(sys.stdout.fileno()) if to_stdout else replace_atomically(path) as file,
            open(file, "w", encoding="utf-8", newline="", closefd=not to_stdout) as stream,
        ):
            cls.encoder.write_file(stream, rows)

    def write(self, tracked: TrackedFrame) -> None:
        index, time_s, _ = tracked.frame
        self._frame_offsets.append((index, self._byte_count))
        self._append_text(self.encoder.encode_rows(_make_rows(index, time_s, tracked.results)))

    def rewind(self, frame_index: int) -> None:
        offsets = self._frame_offsets
        while self._is_seekable and offsets and offsets[-1][0] >= frame_index:
            self._truncate_file(offsets.pop()[1])

    def close(self) -> None:
        with translate_write_errors(self._name):
            self._file.close()

    def _append_text(self, text: str) -> None:
        data = text.encode()
        with translate_write_errors(self._name):
            try:
                written = 0
                while written < len(data):
                    written += self._file.write(data[written:]) or 0
            except OSError:
                if self._is_seekable:
                    self._truncate_file(self._byte_count)  # A full disk leaves no partial row.
                raise
        self._byte_count += len(data)

    def _truncate_file(self, byte_count: int) -> None:
        self._byte_count = self._file.seek(byte_count)
        self._file.truncate()


class CsvRecorder(LogRecorder):
    """Writes the track as CSV, with a header. The arguments are those of `LogRecorder`."""

    encoder, format_name, suffixes = CsvEncoder(), "CSV", (".csv",)


class JsonLinesRecorder(LogRecorder):
    """Writes one JSON object per row, keyed by the CSV's column names."""

    encoder, format_name, suffixes = JsonLinesEncoder(), "JSON Lines", (".jsonl", ".ndjson")


class VideoRecorder(Recorder):
    """Writes the frames with the overlay.

    Args:
        path: The video's path, whose suffix selects the container.
        source: Gives the video's size, frame rate, colour properties and audio.
        overlay: Draws each frame; by default, an `Overlay` with no ground truth or labels.
        overwrite: Whether to replace an existing file.
    """

    accepts_corrections = False

    def __init__(
        self,
        path: str | Path,
        source: FrameSource,
        overlay: Overlay | None = None,
        overwrite: bool = False,
    ) -> None:
        self._overlay = overlay or Overlay()
        self._writer = VideoWriter.like(source, path, overwrite)

    def write(self, tracked: TrackedFrame) -> None:
        self._writer.write(self._overlay.draw(tracked), tracked.frame.time_s)

    def close(self) -> None:
        self._writer.close()


def _make_rows(index: int, time_s: float, results: Mapping[int, Result]) -> Iterator[TrackRow]:
    for target_id, result in sorted(results.items()):
        yield make_track_row(index, time_s, target_id, *result)

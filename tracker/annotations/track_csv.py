"""The track CSV and its JSON Lines form: one row per frame and target."""

import csv
import io
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from operator import itemgetter
from typing import Annotated, Any, TextIO

lazy import msgspec

from tracker.annotations.provenance import Provenance
from tracker.messages.sanitisation import escape_csv_cell

# Lazy, so that a live run, which only encodes rows, does not load the parsers.
lazy from tracker.annotations.dataset import Dataset
lazy from tracker.annotations.parsing.file import MAX_FRAMES, MAX_MAGNITUDE, AnnotationFile
lazy from tracker.annotations.parsing.headers import find_header
lazy from tracker.annotations.parsing.records import AnnotationRecord, ParseResult
lazy from tracker.annotations.spreadsheet import read_spreadsheet

TRACK_COLUMNS = ("frame", "time_s", "target", "x", "y", "width", "height", "confidence", "state")
"""The columns that every track CSV starts with."""
DECIMALS = 3
"""The precision of boxes and confidences, in track files and in projects."""
TIME_S_DECIMALS = 6
"""The precision of the `time_s` column."""
_DATASET_COLUMNS = ("keyframe", "label")
_ROWS_PER_WRITE = 1000
_MAX_DETECTED_LINE_LENGTH = 4096

type Cell = str | int | float | None
type TrackRow = Sequence[Cell]
"""The values of `TRACK_COLUMNS`, then those of an encoder's `extra_columns`."""


def make_track_row(
    frame_index: int,
    time_s: float,
    target_id: int,
    box: Iterable[float],
    confidence: float,
    state: str,
) -> TrackRow:
    """Build the standard columns of one row, rounded to their stored precision.

    Args:
        frame_index: The 0-based frame.
        time_s: The frame's timestamp, in seconds.
        target_id: The target's number.
        box: x, y, width and height, in pixels.
        confidence: In [0, 1].
        state: The tracking state.

    Returns:
        The values of `TRACK_COLUMNS`.
    """
    values = [round(float(value), DECIMALS) for value in (*box, confidence)]
    return frame_index, round(float(time_s), TIME_S_DECIMALS), target_id, *values, str(state)


@dataclass(frozen=True)
class TrackEncoder(ABC):
    """Converts track rows to text: a batch at a time for a log, or as a whole file.

    Attributes:
        extra_columns: The names of the columns that follow `TRACK_COLUMNS`.
    """

    extra_columns: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all columns."""
        return TRACK_COLUMNS + self.extra_columns

    @property
    def header(self) -> str:
        """The text that precedes the first row, including its newline."""
        return ""

    @abstractmethod
    def encode_rows(self, rows: Iterable[TrackRow]) -> str:
        """Return one newline-terminated line for each of `rows`."""

    def write_file(self, stream: TextIO, rows: Iterable[TrackRow]) -> None:
        """Write the header and `rows` to `stream`, which must be opened with `newline=""`."""
        stream.write(self.header)
        stream.writelines(map(self.encode_rows, batched(rows, _ROWS_PER_WRITE, strict=False)))


@dataclass(frozen=True)
class CsvEncoder(TrackEncoder):
    """Encodes rows as CSV.

    None, NaN and infinity become empty cells. Text is escaped so that a spreadsheet never
    evaluates it as a formula.

    Attributes:
        time_format: The `format` specification of `time_s`.
        float_format: That of every other float. An empty specification gives `repr`'s digits.
    """

    time_format: str = ""
    float_format: str = ""

    @property
    def header(self) -> str:
        return ",".join(self.columns) + "\n"

    def encode_rows(self, rows: Iterable[TrackRow]) -> str:
        formats = [
            self.time_format if column == "time_s" else self.float_format for column in self.columns
        ]
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerows(map(_format_cell, row, formats, strict=True) for row in rows)
        return buffer.getvalue()


@dataclass(frozen=True)
class JsonLinesEncoder(TrackEncoder):
    """Encodes each row as a JSON object whose keys are the column names.

    Attributes:
        compact: Write no spaces after separators, and leave non-ASCII text unescaped.
    """

    compact: bool = False

    def encode_rows(self, rows: Iterable[TrackRow]) -> str:
        columns = self.columns
        objects = [dict(zip(columns, row, strict=True)) for row in rows]
        if self.compact:
            return msgspec.json.Encoder().encode_lines(objects).decode()
        return "".join(json.dumps(item) + "\n" for item in objects)


def _format_cell(value: Cell, float_format: str) -> Cell:
    """Prepare `value` for `csv.writer`: format a float, blank a non-finite one, escape text."""
    if isinstance(value, float):
        return format(value, float_format) if math.isfinite(value) else None
    return escape_csv_cell(value) if isinstance(value, str) else value


def is_track_csv(file: AnnotationFile) -> bool:
    """Return whether the header of `file` has frame, time, target and state columns."""
    header = find_header(file)
    return header is not None and {"frame", "time", "object", "state"} <= set(header.fields)


def read_track_csv(file: AnnotationFile) -> ParseResult:
    """Read a track CSV. The last row of a frame is used, because a log may append corrections."""
    parsed = read_spreadsheet(file, base=0, has_tracker_states=True)
    return replace(parsed, allows_duplicates=True)


def is_track_jsonl(file: AnnotationFile) -> bool:
    """Return whether the first line of `file` is a JSON object with a track row's keys."""
    first_line = file.text.lstrip()[:_MAX_DETECTED_LINE_LENGTH].partition("\n")[0]
    try:
        row = msgspec.json.decode(first_line, type=dict[str, Any])
    except msgspec.DecodeError, RecursionError:
        return False
    return {"frame", "target", "state"} <= row.keys()


def read_track_jsonl(file: AnnotationFile) -> ParseResult:
    """Read the JSON Lines form of a track CSV. As there, the last row of a frame is used."""
    number = Annotated[float, msgspec.Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)] | None
    fields: list[Any] = [
        ("frame", Annotated[int, msgspec.Meta(ge=0, lt=MAX_FRAMES)]),
        ("target", Annotated[int, msgspec.Meta(ge=0, le=int(MAX_MAGNITUDE))]),
        ("state", str),
        *((name, number) for name in ("x", "y", "width", "height")),
        ("confidence", number, None),
        ("keyframe", int | bool, 0),
        ("label", str | None, ""),
    ]
    # Not strict, because pandas writes an integer column as floats once it has had a NaN.
    decoder: Any = msgspec.json.Decoder(msgspec.defstruct("JsonTrackRow", fields), strict=False)

    def iter_records() -> Iterator[AnnotationRecord]:
        for line, text in enumerate(file.text.encode().splitlines(), start=1):
            if not text.strip():
                continue
            try:
                row = decoder.decode(text)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise file.make_error(f"the line is not a track row ({error})", line) from None
            state = Provenance.from_name(row.state)
            values = row.x, row.y, row.width, row.height, row.confidence
            *box, confidence = (math.nan if value is None else value for value in values)
            yield AnnotationRecord(
                line,
                row.frame,
                box,
                str(row.target),
                row.label or "",
                confidence,
                is_hidden=state in (Provenance.LOST, Provenance.ABSENT),
                provenance=Provenance.KEYFRAME if row.keyframe else state,
            )

    return ParseResult(
        iter_records(), "x,y,w,h, frames from 0", has_frame_numbers=True, allows_duplicates=True
    )


def write_track_csv(dataset: Dataset, stream: TextIO) -> None:
    """Write `TRACK_COLUMNS`, then `keyframe` (1 or 0) and `label`.

    Args:
        dataset: The tracks. A lost or absent object gets a row with an empty box.
        stream: The destination, opened in UTF-8 with `newline=""`.
    """
    encoder = CsvEncoder(_DATASET_COLUMNS, time_format="z.10g", float_format="z.10g")
    encoder.write_file(stream, _iter_dataset_rows(dataset))


def write_track_jsonl(dataset: Dataset, stream: TextIO) -> None:
    """Write the rows of `write_track_csv` as JSON Lines, with null for an empty cell."""
    JsonLinesEncoder(_DATASET_COLUMNS, compact=True).write_file(stream, _iter_dataset_rows(dataset))


def _iter_dataset_rows(dataset: Dataset) -> Iterator[TrackRow]:
    state_names = {
        state.value: state.name.lower() for state in Provenance if state != Provenance.UNSTATED
    }
    for frames in dataset.iter_frame_batches():
        rows: list[TrackRow] = []
        times_s = dataset.times_s[frames].round(TIME_S_DECIMALS).tolist()
        for track_id, track in dataset.tracks.items():
            for frame, time_s, box, confidence, state_code, is_absent in zip(
                frames.tolist(),
                times_s,
                track.boxes[frames].round(DECIMALS).tolist(),
                track.confidence[frames].round(DECIMALS).tolist(),
                track.states[frames].tolist(),
                track.is_absent[frames].tolist(),
                strict=True,
            ):
                if state := "absent" if is_absent else state_names.get(state_code):
                    if state in ("absent", "lost"):
                        box, confidence = [None] * 4, None if is_absent else confidence
                    extra_cells = int(frame in track.keyframes), track.label
                    rows.append((frame, time_s, track_id, *box, confidence, state, *extra_cells))
        yield from sorted(rows, key=itemgetter(0))

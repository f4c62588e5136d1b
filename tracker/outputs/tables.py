"""Atomic writing of text files, and of CSV tables that are safe to open in a spreadsheet."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from tracker.annotations.track_csv import Cell
from tracker.messages.sanitisation import escape_csv_cell
from tracker.storage.files import replace_atomically
from tracker.storage.output_checks import translate_write_errors


@contextmanager
def open_text_output(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 stream, without newline translation, that replaces `path` on success.

    Raises:
        FileError: If the file cannot be written.
    """
    with (
        translate_write_errors(path),
        replace_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as stream,
    ):
        yield stream


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Write a CSV file atomically.

    Args:
        path: The output file.
        header: The column names.
        rows: The cells. Floats get 10 significant digits, None and NaN become empty cells, and
            text is escaped so that a spreadsheet never evaluates it.
    """
    with open_text_output(path) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(map(_format_cell, row) for row in rows)


def _format_cell(value: Cell) -> Cell:
    if isinstance(value, float):
        return None if math.isnan(value) else f"{value:z.10g}"
    return escape_csv_cell(value) if isinstance(value, str) else value

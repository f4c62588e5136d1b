"""An annotation file, parsed as delimited text, XML or JSON, with line numbers for errors."""

import contextlib
import csv
import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import msgspec
import numpy as np
lazy import charset_normalizer

from tracker.annotations.footage import Footage
from tracker.annotations.parsing.rows import MISSING_VALUES, Row, is_number
from tracker.errors import FileError, InputError
from tracker.messages.parameters import format_parameter

MAX_BYTES = 64_000_000
MAX_FRAMES = 5_000_000
MAX_MAGNITUDE = 1e9

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp932", "gbk", "cp949", "cp950", "cp874"]
_ENCODINGS += [f"cp{code_page}" for code_page in (1252, 1250, 1251, *range(1253, 1258))]
_DELIMITERS = ";\t|, "
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]([.,])\d{3}")
_GROUPED_NUMBER = re.compile(
    r"[+-]?\d{1,3}(?P<group>[.,'\s])\d{3}(?P<fraction>(?!(?P=group))[.,]\d+)?"
)
_FAST_PATH_CHARACTERS = b"0123456789.+-eE \r\n"
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n)|.+")
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_SAMPLE_ROW_COUNT = 1000
_NUMBER_CACHE_SIZE = 50_000


def read_file_bytes(path: Path) -> bytes:
    """Read up to `MAX_BYTES` + 1 bytes, which suffices to detect a file that is too large."""
    with path.open("rb") as stream:
        return stream.read(MAX_BYTES + 1)


class AnnotationFile:
    """The contents of an annotation file, parsed on demand.

    Rows are parsed again on each iteration, because storing them takes 30 times the file's size.
    Every parse error is an `InputError` that names the file and the line.

    Args:
        path: The file, of at most `MAX_BYTES`.
        footage: Metadata of the annotated video, if known.
        read_bytes: Reads `path` and its siblings, or raises `OSError`. An archive passes its own.

    Attributes:
        content: The file's bytes.
        empty_row_lines: The lines iterated so far that have delimiters but no values.
        blank_lines: The other lines iterated so far that have no values.

    Raises:
        FileError: If `path` cannot be read.
        InputError: If it is too large.
    """

    def __init__(
        self,
        path: Path,
        footage: Footage | None = None,
        read_bytes: Callable[[Path], bytes] = read_file_bytes,
    ) -> None:
        self.path, self.footage, self._read_bytes = path, footage or Footage(), read_bytes
        try:
            self.content = read_bytes(path)
        except OSError as error:
            raise FileError(f"Cannot read the annotation {path}: {error.strerror}.") from None
        if len(self.content) > MAX_BYTES:
            raise self.make_error(f"an annotation file can be at most {MAX_BYTES // 10**6} MB")
        self.empty_row_lines: set[int] = set()
        self.blank_lines: set[int] = set()
        self._element_lines: dict[Element, int] = {}
        self._number_cache: dict[str, float] = {}
        self._decimal_separator_cache: dict[str, bool] = {}

    def make_error(self, cause: str, line: int | None = None) -> InputError:
        """Return an exception whose message is the path, the 1-based `line` and `cause`."""
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {cause}.")

    def open_sibling(self, relative_path: str) -> AnnotationFile | None:
        """Read a path relative to this file's directory, even in a ZIP file; None if absent."""
        try:
            return AnnotationFile(self.path.parent / relative_path, self.footage, self._read_bytes)
        except FileError:
            return None

    # Delimited text

    @cached_property
    def text(self) -> str:
        """The decoded content."""
        matches = charset_normalizer.from_bytes(self.content, cp_isolation=_ENCODINGS, threshold=9)
        # Prefer valid UTF-8 even where a code page has the better score.
        best_match = min(matches, key=lambda match: match.encoding != "utf_8", default="\0")
        if "\0" in (text := str(best_match)):
            raise self.make_error("the file is not text; save it as CSV")
        return text.replace("\N{MINUS SIGN}", "-")

    @cached_property
    def _delimiter(self) -> str:
        # csv.Sniffer mistakes the decimal commas of "20,5 100,5" for delimiters.
        return max(_DELIMITERS, key=self._score_delimiter)

    def _score_delimiter(self, delimiter: str) -> tuple[int, int]:
        """Count the data rows that `delimiter` produces, then all rows as a tie-break."""
        try:
            sample = islice(self._split_rows(delimiter), _SAMPLE_ROW_COUNT)
            rows = [row for row in sample if len(row.cells) > 3 and not row.lacks_delimiter]
        except InputError:
            return 0, 0
        return sum(row.is_data for row in rows), 0 if delimiter == " " else len(rows)

    def _split_rows(self, delimiter: str) -> Iterator[Row]:
        lines = (match[0] for match in _LINE.finditer(self.text))
        reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        try:
            for cells in reader:
                if len(cells) == 1:  # OTB mixes delimiters within a file.
                    parts = re.split(r" *[,;|\t] *|\s+", cells[0].strip())
                    yield Row(line, [part.strip('"') for part in parts], lacks_delimiter=True)
                else:
                    yield Row(line, [cell.strip().strip(",") for cell in cells])
                line = reader.line_num + 1
        except csv.Error:
            raise self.make_error("a cell is too long, or has an unclosed quote", line) from None

    @property
    def all_rows(self) -> Iterator[Row]:
        """Every non-empty row, including titles and headers."""
        for row in self._split_rows(self._delimiter):
            if any(row.cells):
                yield row
            elif len(row.cells) > 3 and self._delimiter != " ":
                self.empty_row_lines.add(row.line)
            else:
                self.blank_lines.add(row.line)

    @property
    def rows(self) -> Iterator[Row]:
        """The rows from the first data row onwards, without comments."""
        rows = dropwhile(lambda row: not row.is_data, self.all_rows)
        return (row for row in rows if not row.is_comment)

    @cached_property
    def leading_rows(self) -> list[Row]:
        """A prefix of `all_rows`, for header detection."""
        return list(islice(self.all_rows, _SAMPLE_ROW_COUNT))

    @cached_property
    def sample_rows(self) -> list[Row]:
        """A prefix of `rows`, for format detection."""
        return list(islice(self.rows, _SAMPLE_ROW_COUNT))

    @property
    def column_count(self) -> int:
        """The number of values in the first data row, or 0 if there is none."""
        return len(self.sample_rows[0].values) if self.sample_rows else 0

    @property
    def last_title_line(self) -> int:
        """The line of the last non-empty row before the data, or 0 if there is none."""
        data_line = self.sample_rows[0].line if self.sample_rows else 0
        return max((row.line for row in self.leading_rows if row.line < data_line), default=0)

    def parse_sample_column(self, index: int) -> list[float]:
        """Return the numbers in column `index` of those `sample_rows` that have it."""
        rows = ((row.line, row.values) for row in self.sample_rows)
        return [
            self.parse_number(values[index], line) for line, values in rows if len(values) > index
        ]

    def is_flag_column(self, index: int) -> bool:
        """Return whether column `index` of `sample_rows` contains only 0 and 1."""
        return set(self.parse_sample_column(index)) <= {0, 1}

    def parse_row(self, row: Row, column_count: int, layout: str) -> list[float]:
        """Parse a row of numbers.

        Args:
            row: One of `rows`.
            column_count: The exact number of values required.
            layout: The column names, such as "x,y,w,h", for the error message.

        Returns:
            The `column_count` numbers, with NaN for a missing value.
        """
        values = row.values
        if len(values) != column_count:
            raise self.make_error(
                f"expected {column_count} numbers ({layout}) but found {len(values)}; correct the "
                f"row, or pass another {format_parameter('format_name')}",
                row.line,
            )
        return [self.parse_number(value, row.line) for value in values]

    def parse_table(self, column_count: int, layout: str) -> tuple[np.ndarray, np.ndarray]:
        """Apply `parse_row` to all `rows`.

        Returns:
            (rows,) line numbers and (rows, column_count) values.
        """
        if self.sample_rows and (result := self._parse_table_with_numpy(column_count)):
            return result
        rows = ((row.line, *self.parse_row(row, column_count, layout)) for row in self.rows)
        table = np.fromiter(rows, (float, column_count + 1))
        return table[:, 0].astype(int), table[:, 1:]

    def _parse_table_with_numpy(self, column_count: int) -> tuple[np.ndarray, np.ndarray] | None:
        """A ten times faster path for purely numeric files; None if it does not apply."""
        first_line, delimiter = self.sample_rows[0].line, self._delimiter
        body = self.text[next(islice(_LINE.finditer(self.text), first_line - 1, None)).start() :]
        if body.encode().translate(None, _FAST_PATH_CHARACTERS + delimiter.encode()):
            return None
        has_comma = any("," in cell for row in self.leading_rows for cell in row.cells)
        if "." in body and (delimiter == ";" or has_comma) and not self._is_decimal_separator("."):
            return None
        lines = body.splitlines()
        with contextlib.suppress(ValueError):
            table = np.loadtxt(lines, delimiter=delimiter.strip(" ") or None, ndmin=2)
            if table.shape[1] == column_count and max(table.max(), -table.min()) <= MAX_MAGNITUDE:
                return first_line + np.flatnonzero(list(map(bool, map(str.strip, lines)))), table
        return None

    # Numbers

    def parse_number(self, text: str, line: int) -> float:
        """Parse the cell `text` on `line`, with a decimal point or comma; NaN if it is missing."""
        value = self._number_cache.get(text)  # Most cells repeat an earlier value.
        if value is None:
            value = self._parse_uncached_number(text, line)
            if len(self._number_cache) < _NUMBER_CACHE_SIZE:
                self._number_cache[text] = value
        return value

    def _parse_uncached_number(self, text: str, line: int) -> float:
        if text.lower() in MISSING_VALUES:
            return math.nan
        if not is_number(text):
            text = _remove_digit_grouping(text)
            if not is_number(text):
                raise self.make_error(f"{text[:40]!r} is not a number", line)
        ambiguous = _AMBIGUOUS_NUMBER.fullmatch(text)
        if ambiguous and not self._is_decimal_separator(ambiguous[1]):
            cause = f"{text!r} could be a fraction or thousands; save without digit grouping"
            raise self.make_error(cause, line)
        value = float(text.replace(",", "."))
        if abs(value) > MAX_MAGNITUDE:
            raise self.make_error(f"{text} is too large; the limit is {MAX_MAGNITUDE:,.0f}", line)
        return value

    def parse_frame(self, text: str, line: int, base: int = 0) -> int:
        """Parse a frame number that counts from `base`, and return the 0-based index."""
        frame = self.parse_number(text, line) - base
        if not (frame.is_integer() and 0 <= frame < MAX_FRAMES):
            raise self.make_error(
                f"{text!r} is not a frame number from {base} to {MAX_FRAMES:,}", line
            )
        return int(frame)

    def parse_frame_column(self, numbers: np.ndarray, lines: np.ndarray, base: int) -> np.ndarray:
        """Vectorised `parse_frame`, for the first column and the lines from `parse_table`."""
        frames = numbers - base
        is_valid = (frames == np.floor(frames)) & (frames >= 0) & (frames < MAX_FRAMES)
        if not is_valid.all():
            line = lines[is_valid.argmin()]
            row = next(row for row in self.rows if row.line == line)
            self.parse_frame(row.values[0], line, base)  # Raises, quoting the cell's text.
        return frames.astype(int)

    def _is_decimal_separator(self, character: str) -> bool:
        """Whether `character`, a point or a comma, is this file's decimal separator."""
        if self.is_xml:
            return character == "."
        if self._has_unambiguous_decimal(character):
            return True
        # Locales that delimit with semicolons use the point to group thousands.
        return character == "." and not (
            self._has_unambiguous_decimal(",") or self._delimiter == ";"
        )

    def _has_unambiguous_decimal(self, character: str) -> bool:
        if character not in self._decimal_separator_cache:
            cells = (cell for row in self.all_rows for cell in row.cells if character in cell)
            self._decimal_separator_cache[character] = any(
                is_number(cell) and not _AMBIGUOUS_NUMBER.fullmatch(cell) for cell in cells
            )
        return self._decimal_separator_cache[character]

    # JSON

    @property
    def is_json(self) -> bool:
        """Whether the file has a .json suffix, or starts with an object or a list of objects."""
        return self.path.suffix.lower() in (".json", ".jsonl") or bool(
            _JSON_START.match(self.content)
        )

    @cached_property
    def json_root(self) -> Any:
        """The file, parsed as JSON."""
        content = self.text.encode()
        try:
            return msgspec.json.decode(content)
        except msgspec.DecodeError as error:
            cause, _, offset = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
            line = content.count(b"\n", 0, int(offset[:-1])) + 1 if offset else None
            raise self.make_error(f"the file is not valid JSON ({cause})", line) from None
        except RecursionError:
            raise self.make_error("the JSON is nested too deeply") from None

    # XML

    @property
    def is_xml(self) -> bool:
        """Whether the file has an .xml suffix or an XML declaration."""
        return self.path.suffix.lower() == ".xml" or b"<?xml" in self.content[:16]

    @cached_property
    def xml_root(self) -> Element:
        """The root element of the file, parsed as XML."""
        # ElementTree's own parser discards line numbers.
        builder, parser = TreeBuilder(), expat.ParserCreate()

        def start_element(tag: str, attributes: dict[str, str]) -> None:
            self._element_lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

        def reject_entity(*_: object) -> None:  # Nested entities can expand to gigabytes.
            raise self.make_error("XML entities are not supported", parser.CurrentLineNumber)

        parser.StartElementHandler, parser.EndElementHandler = start_element, builder.end
        parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, reject_entity
        try:
            parser.Parse(self.content, True)
        except expat.ExpatError as error:
            cause = f"the file is not well-formed XML ({expat.ErrorString(error.code)})"
            raise self.make_error(cause, error.lineno) from None
        except InputError:
            raise
        except LookupError, ValueError:
            raise self.make_error(
                "the encoding is not supported; save the file as UTF-8", 1
            ) from None
        return builder.close()

    def get_line(self, element: Element) -> int:
        """Return the 1-based line on which `element` starts."""
        return self._element_lines[element]

    def get_attribute(self, element: Element, name: str) -> str:
        """Return the stripped value of the required attribute `name` of `element`."""
        if name not in element.attrib:
            raise self.make_error(
                f"<{element.tag}> has no {name!r} attribute", self.get_line(element)
            )
        return element.attrib[name].strip()

    def parse_attributes(self, element: Element, *names: str) -> list[float]:
        """Parse the required numeric attributes `names` of `element`."""
        line = self.get_line(element)
        return [self.parse_number(self.get_attribute(element, name), line) for name in names]

    def parse_frame_attribute(self, element: Element, name: str, base: int = 0) -> int:
        """Apply `parse_frame` to the required attribute `name` of `element`."""
        return self.parse_frame(self.get_attribute(element, name), self.get_line(element), base)


def _remove_digit_grouping(text: str) -> str:
    """Remove the thousands separator from forms such as 1,234.5, 1.234,5 and 1 234."""
    match = _GROUPED_NUMBER.fullmatch(text)
    return text.replace(match["group"], "") if match else text

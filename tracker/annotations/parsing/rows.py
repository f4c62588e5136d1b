"""Rows of a delimited text file, and the classification of their cells."""

import re
from typing import NamedTuple

MISSING_VALUES = frozenset({"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-"})
"""The lower-case spellings of NaN."""
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_MAX_NUMBER_LENGTH = 64


class Row(NamedTuple):
    """One row of a delimited text file.

    Attributes:
        line: The 1-based line on which the row starts.
        cells: The stripped cells, including empty ones.
        lacks_delimiter: The row does not contain the file's delimiter, so was split at any.
    """

    line: int
    cells: list[str]
    lacks_delimiter: bool = False

    @property
    def values(self) -> list[str]:
        """The non-empty cells."""
        return [cell for cell in self.cells if cell] if "" in self.cells else self.cells

    @property
    def is_data(self) -> bool:
        """Whether the row is mostly numeric, unlike a title or a header. One typo is tolerated."""
        values = self.values
        numeric_count = sum(is_number(value) or value.lower() in MISSING_VALUES for value in values)
        return bool(values) and numeric_count >= min(0.75 * len(values), 4)

    @property
    def is_comment(self) -> bool:
        """Whether the row starts with a comment marker. Errors such as #REF! are not comments."""
        first = self.values[0]
        return first.startswith(("#", "%", "//")) and not _SPREADSHEET_ERROR.fullmatch(first)

    @property
    def is_single_nan(self) -> bool:
        """Whether the row's only value is NaN."""
        values = self.values
        return len(values) == 1 and values[0].lower() == "nan"


def is_number(text: str) -> bool:
    """Return whether `text` is a decimal number, with a decimal point or a decimal comma."""
    return len(text) <= _MAX_NUMBER_LENGTH and _NUMBER.fullmatch(text) is not None

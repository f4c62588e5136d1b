"""Lists of sequence names, such as the splits in sequences/ and those of LaSOT and GOT-10k."""

import csv
import re
from pathlib import Path

from tracker.errors import FileError, InputError
from tracker.evaluation.sequences.sequence import Failure, Sequence

_NAME_COLUMN = "sequence"
_DELIMITER = re.compile(r"[,;|\t]")


def read_sequence_list(path: Path) -> list[str]:
    """Read a list of sequence names.

    Args:
        path: A UTF-8 text file. The names are in the column headed "sequence", or else in the
            first column. Empty names and names that start with "#" are skipped.

    Returns:
        The names, in file order.

    Raises:
        FileError: The file cannot be read.
        InputError: It is not UTF-8, or contains no name.
    """
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise FileError(f"Cannot read the list {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not a list of names in UTF-8.") from None
    names = [_split_cells(line)[0] for line in lines]
    for index, line in enumerate(lines):
        if _NAME_COLUMN in (headings := _split_cells(line.lower())):
            column, delimiter = headings.index(_NAME_COLUMN), [*_DELIMITER.findall(line), ","][0]
            rows = csv.reader(lines[index + 1 :], delimiter=delimiter, skipinitialspace=True)
            names = [row[column].strip() for row in rows if len(row) > column]
            break
    names = [name for name in names if name.lower() not in ("", _NAME_COLUMN) and name[0] != "#"]
    if not names:
        raise InputError(f"{path} lists no sequence.")
    return names


def filter_by_list(
    path: Path, sequences: list[Sequence], failures: list[Failure]
) -> tuple[list[Sequence], list[Failure]]:
    """Keep the sequences and failures that the list at `path` names, ignoring case.

    A listed name that was not found becomes a failure, so that no mean silently omits it.
    """
    listed_names = {name.casefold(): name for name in read_sequence_list(path)}
    found_names = {sequence.name.casefold() for sequence in sequences}
    found_names |= {failure.name.casefold() for failure in failures}
    if found_names.isdisjoint(listed_names):
        if failures and not sequences:  # For example, the directory does not exist.
            return [], failures
        raise InputError(f"No sequence that {path} lists was found, such as {min(listed_names)!r}.")
    sequences = [sequence for sequence in sequences if sequence.name.casefold() in listed_names]
    failures = [failure for failure in failures if failure.name.casefold() in listed_names]
    cause = f"It is listed in {path}, but no sequence has exactly that name."
    missing = [Failure(name, cause) for key, name in listed_names.items() if key not in found_names]
    return sequences, failures + missing


def _split_cells(line: str) -> list[str]:
    return [cell.strip().strip('"') for cell in _DELIMITER.split(line)]

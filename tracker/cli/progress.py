"""Terminal output: results go to standard output, and everything else to standard error."""

import logging
import sys

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from tracker.messages.sanitisation import sanitise_text

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def print_result(*cells: object) -> None:
    """Print one line of results to standard output, with tabs between `cells`."""
    print(*map(sanitise_text, cells), sep="\t")  # noqa: T201


def print_message(text: str) -> None:
    """Print a status message to standard error."""
    # console.print would wrap long paths. A live progress bar also redraws around `print`.
    print(sanitise_text(text), file=sys.stderr, flush=True)  # noqa: T201


def create_progress_bar(disable: bool = False) -> Progress:
    """Create a progress display on standard error, which is hidden if `disable` is set."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=console,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=disable,
    )


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(f"Warning: {record.getMessage()}")


_warning_handler = _WarningHandler(logging.WARNING)


def show_warnings() -> None:
    """Print the package's warnings, such as those on corrupt video."""
    logging.getLogger("tracker").addHandler(_warning_handler)

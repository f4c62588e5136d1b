"""The callbacks through which a run reports to its caller."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

WARM_UP_MESSAGE = "Warming up: loading the kernels."

type MessageCallback = Callable[[str], None]
type ProgressCallback = Callable[[int, int | None], None]
"""Receives the completed count, and the total count if it is known."""


class Reporter(NamedTuple):
    """The interface of a terminal or an application to a run.

    Attributes:
        show_message: Shows a status message.
        show_summary: Shows one line of the final summary.
        show_progress: Given a title, returns a context manager for a progress bar.
        handle_interrupts: Given a function, returns a context manager within which a request to
            stop, such as SIGINT, calls that function.
    """

    show_message: MessageCallback
    show_summary: MessageCallback
    show_progress: Callable[[str], AbstractContextManager[ProgressCallback]]
    handle_interrupts: Callable[[Callable[[], None]], AbstractContextManager[None]]

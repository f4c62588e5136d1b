"""The terminal as the reporter of a run of `track` or `demo`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from tracker.app.reporter import MessageCallback, ProgressCallback, Reporter
from tracker.cli.progress import create_progress_bar, print_message, show_warnings
from tracker.cli.signals import stop_on_signals


def create_reporter(
    logs_to_stdout: bool, show_summary: MessageCallback = print_message
) -> Reporter:
    """Configure the process for a run, and return a reporter that prints to the terminal.

    Args:
        logs_to_stdout: Whether a log uses standard output, which nothing else may then use.
        show_summary: Prints the summary's lines, unless `logs_to_stdout` is set.
    """

    @contextmanager
    def show_progress(title: str) -> Iterator[ProgressCallback]:
        with create_progress_bar(disable=logs_to_stdout and sys.stdout.isatty()) as bar:
            task = bar.add_task(title, total=None)
            yield lambda completed, total: bar.update(task, completed=completed, total=total)

    show_warnings()
    # The decoder and the trackers occupy the cores; OpenCV's thread pool would only spin.
    cv2.setNumThreads(1)
    return Reporter(
        print_message,
        print_message if logs_to_stdout else show_summary,
        show_progress,
        stop_on_signals,
    )

"""The arguments and the progress bar that `measure`, `export` and `render` share."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.signals import handle_stop_signals
lazy from tracker.cli.progress import create_progress_bar

ProjectArgument = Annotated[
    Path, typer.Argument(metavar="PROJECT", help="A project saved by `l2ecm track`.")
]
TargetOption = Annotated[
    list[str] | None,
    typer.Option("--target", metavar="N|LABEL", help="Only this target. Repeatable."),
]


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Provide a progress callback, and raise `KeyboardInterrupt` on a termination signal.

    Args:
        title: The label of the progress bar, which appears at the first callback.

    Yields:
        A function that takes the completed and total frame counts.
    """
    bar = create_progress_bar()
    task_id = bar.add_task(title)

    def update_progress(completed: int, total: int) -> None:
        bar.update(task_id, completed=completed, total=total)
        bar.start()

    try:
        # Unwinding the stack, as Ctrl-C does, removes a partially written file.
        with handle_stop_signals(signal.default_int_handler):
            yield update_progress
    finally:
        if bar.live.is_started:
            bar.stop()

"""Graceful shutdown on SIGINT, SIGTERM, SIGHUP and SIGBREAK."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import typer

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
FORCED_EXIT_DELAY_S = 5.0
"""A repeated signal forces an exit only after this long, so that the video can be finalised."""


@contextmanager
def stop_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on a stop signal, and after the block exit with 128 + the signal's number."""
    received: list[tuple[int, float]] = []

    def handle_signal(signal_number: int, _: object) -> None:
        received.append((signal_number, time.monotonic()))
        stop()
        if received[-1][1] - received[0][1] > FORCED_EXIT_DELAY_S:
            raise typer.Exit(128 + signal_number)

    with handle_stop_signals(handle_signal):
        yield
    if received:
        raise typer.Exit(128 + received[0][0])


@contextmanager
def handle_stop_signals(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Install `handler` for the platform's stop signals, and restore the previous ones on exit."""
    available = [getattr(signal, name) for name in STOP_SIGNALS if hasattr(signal, name)]
    previous_handlers = {
        number: signal.signal(number, handler)
        for number in available
        # Under nohup, SIGHUP must remain ignored.
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)

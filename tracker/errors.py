"""Exceptions with a sanitised one-line message that can be shown to the user unchanged."""

from tracker.messages.sanitisation import sanitise_text


class TrackerError(Exception):
    """Base class of every exception that this package raises deliberately."""

    def __init__(self, message: str) -> None:
        super().__init__(sanitise_text(message))


class InputError(TrackerError, ValueError):
    """An argument, a setting or the content of a file is invalid."""


class FileError(TrackerError, OSError):
    """A file, camera or URL cannot be opened, read or written."""


class NotInitialisedError(TrackerError, RuntimeError):
    """A method was called before `Tracker.init`."""

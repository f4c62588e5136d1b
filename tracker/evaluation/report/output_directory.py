"""The output directory: its lock, its manifest, and publication of the summary and report."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import filelock
import msgspec

from tracker.errors import FileError, InputError
from tracker.evaluation.methods import Method
from tracker.evaluation.report.logs import get_log_directories
from tracker.evaluation.running.job import SequenceResult
from tracker.evaluation.running.saved import SavedResults
from tracker.evaluation.scoring.summary import Summary
from tracker.evaluation.sequences.sequence import Sequence
from tracker.messages.parameters import format_parameter
from tracker.messages.sanitisation import get_sanitised_logger
from tracker.storage.files import create_temporary_file, make_writable_directory
from tracker.storage.output_checks import translate_write_errors
lazy from tracker.evaluation.report.page import write_report

_SUMMARY_NAME, _REPORT_NAME = "summary.json", "report.html"
_MANIFEST_NAME = ".l2ecm-outputs"
"""Lists the paths that evaluations have written. No other path is overwritten."""
_LOCK_NAME, _ARCHIVE_NAME = ".l2ecm-lock", "earlier"

logger = get_sanitised_logger(__name__)


@contextmanager
def lock_output_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold its lock, blocking while another evaluation holds it."""
    with translate_write_errors(f"to {directory}"):
        make_writable_directory(directory)
        lock = filelock.FileLock(directory / _LOCK_NAME)
        try:
            acquired_lock = lock.acquire(blocking=False)
        except filelock.Timeout:
            logger.warning("Another evaluation has locked %s; waiting for it to end.", directory)
            acquired_lock = lock.acquire()
    with acquired_lock:
        yield


def reserve_output_paths(directory: Path, methods: list[Method], sequences: list[Sequence]) -> None:
    """Add this evaluation's output paths to the manifest, before any job runs.

    Raises:
        InputError: An output would overwrite an annotation or saved results.
        FileError: An output path exists, and is not in the manifest.
    """
    input_paths = [sequence.annotation.resolve() for sequence in sequences]
    input_paths += [method.path for method in methods if isinstance(method, SavedResults)]
    output_paths = [directory / _SUMMARY_NAME, directory / _REPORT_NAME]
    output_paths += [path for method in methods for path in get_log_directories(method, directory)]
    for output_path in map(Path.resolve, output_paths):
        for input_path in input_paths:
            if input_path.is_relative_to(output_path):
                raise InputError(
                    f"The output would overwrite {input_path}; choose another "
                    f"{format_parameter('out')}."
                )
    with translate_write_errors(f"to {directory}"):
        manifest = directory / _MANIFEST_NAME
        existing_entries = manifest.read_bytes().splitlines() if manifest.exists() else []
        entries = {
            path: os.fsencode(path.relative_to(directory).as_posix()) for path in output_paths
        }
        new_paths = [path for path in output_paths if entries[path] not in existing_entries]
        for path in new_paths:
            if any(path.iterdir()) if path.is_dir() else path.exists():
                raise FileError(
                    f"{path} was not written by l2ecm evaluate; move it, or choose another "
                    f"{format_parameter('out')}."
                )
        with manifest.open("ab") as stream:
            stream.writelines(entries[path] + b"\n" for path in new_paths)


def publish_report(summary: Summary, results: list[SequenceResult], directory: Path) -> None:
    """Write summary.json and report.html, archiving those of a different evaluation."""
    summary_json = json.dumps(msgspec.to_builtins(summary), indent=1)
    summary_path, report_path = directory / _SUMMARY_NAME, directory / _REPORT_NAME
    with (
        translate_write_errors(f"to {directory}"),
        create_temporary_file(directory) as new_summary,
        create_temporary_file(directory) as new_report,
    ):
        new_summary.write_text(summary_json)
        write_report(summary, results, new_report)
        previous = [path for path in (summary_path, report_path) if path.exists()]
        if previous and _read_comparable_lines(previous[0]) != _read_comparable_lines(new_summary):
            _archive_files(previous, directory / _ARCHIVE_NAME)
        new_summary.replace(summary_path)
        new_report.replace(report_path)


def _archive_files(paths: list[Path], archive: Path) -> None:
    destination = next(path for number in count(1) if not (path := archive / str(number)).exists())
    destination.mkdir(parents=True)
    for path in paths:
        path.rename(destination / path.name)
    logger.warning("Moved the previous report and summary to %s.", destination)


def _read_comparable_lines(summary_path: Path) -> list[bytes]:
    """Omit the only line that changes when an evaluation is repeated from the cache."""
    return [line for line in summary_path.read_bytes().splitlines() if b'"reused_runs"' not in line]

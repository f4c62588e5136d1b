"""Runs a complete evaluation: every method on every sequence, then the summary and report."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import cv2

from tracker.errors import InputError
from tracker.evaluation.methods import Method
from tracker.evaluation.report.logs import write_logs
from tracker.evaluation.report.output_directory import (
    lock_output_directory,
    publish_report,
    reserve_output_paths,
)
from tracker.evaluation.running import batch
from tracker.evaluation.running.digests import get_code_versions
from tracker.evaluation.running.job import Job, SequenceResult
from tracker.evaluation.running.saved import SavedResults
from tracker.evaluation.running.starts import StartConfig
from tracker.evaluation.scoring.summary import Summary, build_summary
from tracker.evaluation.sequences.sequence import Failure, Sequence
from tracker.messages.parameters import format_parameter, get_parameter_formatter


def evaluate(
    sequences: list[Sequence],
    methods: list[Method],
    out: str | Path,
    *,
    starts: StartConfig = StartConfig(),  # noqa: B008  # It is immutable.
    processes: int = 1,
    scheduler: str | None = None,
    reuse: bool = True,
    known_failures: Iterable[Failure] = (),
    on_finished: Callable[[], object] = lambda: None,
) -> Summary:
    """Score every method on every sequence, and write the logs, the summary and the report.

    A sequence that fails is listed in `Summary.failures`; the others are still evaluated.

    Args:
        sequences: The sequences, from `find_sequences`.
        methods: The methods, from `choose_methods`.
        out: The output directory.
        starts: The additional jittered and later starts of each sequence.
        processes: The number of local worker processes, or -1 for one per core.
        scheduler: The address of a Dask scheduler, used instead of local processes.
        reuse: Whether to reuse cached runs from `out`.
        known_failures: Failures from `find_sequences`, to include in the summary.
        on_finished: Called after each sequence, whether it succeeded or failed.

    Returns:
        The content of summary.json.

    Raises:
        InputError: Sequence names collide, saved results do not match `sequences` or `starts`,
            or an output would overwrite an input.
        FileError: `out` is not writable, or an output would overwrite an unrelated file.
    """
    output_directory = Path(out).resolve()
    _check_unique_names(sequences)
    _check_saved_results(methods, sequences, starts)
    jobs = [
        Job(
            sequence=sequence,
            methods=tuple(methods),
            starts=starts,
            cache_directory=output_directory / "cache",
            reuse=reuse,
            spelling=get_parameter_formatter(),
            source_sha256=get_code_versions()["source_sha256"],
        )
        for sequence in sequences
    ]
    outcomes = (
        batch.run_on_cluster(jobs, scheduler) if scheduler else batch.run_locally(jobs, processes)
    )
    results: list[SequenceResult] = []
    failures = list(known_failures)
    with lock_output_directory(output_directory), ExitStack() as cleanup:
        cleanup.callback(cv2.setNumThreads, cv2.getNumThreads())  # Each job sets it to 1.
        reserve_output_paths(output_directory, methods, sequences)
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                failures.append(outcome)
            else:
                write_logs(outcome, output_directory)
                results.append(outcome)
            on_finished()
        # Restore the input order, so that sums and resamples do not depend on completion order.
        indices = {sequence.name: index for index, sequence in enumerate(sequences)}
        results.sort(key=lambda result: indices[result.sequence.name])
        summary = build_summary(results, sorted(failures), methods, starts)
        if results:
            publish_report(summary, results, output_directory)
    return summary


def _check_unique_names(sequences: list[Sequence]) -> None:
    for name, count in Counter(sequence.name.casefold() for sequence in sequences).items():
        if count > 1:
            raise InputError(
                f"Two sequences are named {name!r}, but results are stored by name; pass both to "
                "one call of find_sequences, which makes the names unique."
            )


def _check_saved_results(
    methods: list[Method], sequences: list[Sequence], starts: StartConfig
) -> None:
    for saved in (method for method in methods if isinstance(method, SavedResults)):
        if starts.count > 1:
            raise InputError(
                f"Saved results have one start, not {starts.count}; omit "
                f"{format_parameter('jittered')} and {format_parameter('later')}."
            )
        if saved.path.is_file() and len(sequences) > 1:
            raise InputError(
                f"{saved.path} contains the results of one sequence; for {len(sequences)} "
                "sequences, pass a directory."
            )

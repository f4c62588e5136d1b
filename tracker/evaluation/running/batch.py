"""Runs jobs in local processes or on a Dask cluster, and yields results in completion order."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from functools import cache

from joblib import Parallel, cpu_count, delayed

from tracker.errors import FileError, InputError
from tracker.evaluation.running.job import Job, SequenceResult, run_job
from tracker.evaluation.sequences.sequence import Failure
from tracker.messages.parameters import format_parameter
from tracker.messages.sanitisation import redact_url

_CONNECT_TIMEOUT_S = 10
_WATCHDOG_INTERVAL_S = 0.5
_CRASH_MESSAGE = "The worker process crashed, or was killed because it ran out of memory."


def run_locally(jobs: list[Job], processes: int) -> Iterator[SequenceResult | Failure]:
    """Run `jobs` in `processes` worker processes, or in one per core if it is -1."""
    if processes == -1:
        processes = cpu_count()
    if processes < 1:
        raise InputError(
            f"{format_parameter('processes')} must be at least 1, or -1 for all cores, not "
            f"{processes}."
        )
    if processes > 1:
        processes = min(processes, max(len(jobs), 2))  # Idle workers would only use memory.
    # Longest job first, so that no core is idle while one long sequence finishes.
    pending = {job.sequence.name: job for job in sorted(jobs, key=_estimate_cost, reverse=True)}
    try:
        for result in _run_in_pool(list(pending.values()), processes):
            del pending[result.name if isinstance(result, Failure) else result.sequence.name]
            yield result
    except BrokenExecutor:
        # A crash breaks the whole pool without identifying the job, so retry each one alone.
        for name, job in pending.items():
            try:
                yield from _run_in_pool([job], processes)
            except BrokenExecutor:
                yield Failure(name, _CRASH_MESSAGE)


def run_on_cluster(jobs: list[Job], scheduler: str) -> Iterator[SequenceResult | Failure]:
    """Run `jobs` on Dask workers, which need this package and the sequences at the same paths."""
    if "@" in scheduler:  # Dask would send the password to DNS as part of the host name.
        raise InputError(
            f"{format_parameter('scheduler')} must not contain credentials: "
            f"{redact_url(scheduler)}."
        )
    try:
        from distributed import Client, KilledWorker, as_completed  # An optional dependency.
    except ImportError:
        raise InputError(
            f"{format_parameter('scheduler')} requires Dask: pip install 'l2ecm-tracker[cluster]'"
        ) from None
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FileError(f"Cannot connect to a Dask scheduler at {scheduler}: {error}.") from None
    with client:
        names = {
            client.submit(run_job, job, pure=False, priority=_estimate_cost(job)): job.sequence.name
            for job in jobs
        }
        for future in as_completed(names, loop=client.loop):
            try:
                yield future.result()
            except KilledWorker:
                yield Failure(names[future], _CRASH_MESSAGE)
            except Exception as error:  # For example, a worker cannot import this package.
                yield Failure(names[future], f"The job failed on the cluster: {error!r}.")


def _run_in_pool(jobs: list[Job], processes: int) -> Iterator[SequenceResult | Failure]:
    parallel = Parallel(processes, backend="loky", return_as="generator_unordered", batch_size=1)
    return parallel(delayed(_run_in_worker)(os.getpid(), job) for job in jobs)


def _run_in_worker(parent_pid: int, job: Job) -> SequenceResult | Failure:
    if os.name == "posix" and os.getpid() != parent_pid:
        _start_parent_watchdog(parent_pid)
    return run_job(job)


@cache
def _start_parent_watchdog(parent_pid: int) -> None:
    """Exit with the parent: orphaned joblib workers would compete with a resumed evaluation."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_WATCHDOG_INTERVAL_S)
        os._exit(1)

    threading.Thread(target=exit_when_orphaned, daemon=True).start()


def _estimate_cost(job: Job) -> int:
    """Use the annotation's size in bytes as a proxy for the frame count."""
    annotation = job.sequence.annotation
    return annotation.stat().st_size if annotation.is_file() else 0

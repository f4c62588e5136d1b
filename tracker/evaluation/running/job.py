"""The unit of work: one sequence, decoded once for all its methods and starts."""

import hashlib
import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2

from tracker.errors import InputError, TrackerError
from tracker.evaluation.methods import Method, TrackerMethod
from tracker.evaluation.running.cache import RunCache, RunRecord
from tracker.evaluation.running.digests import get_code_versions, hash_files
from tracker.evaluation.running.runner import Runner
from tracker.evaluation.running.saved import SavedTrack
from tracker.evaluation.running.starts import RunStart, StartConfig
from tracker.evaluation.sequences.sequence import (
    Failure,
    GroundTruth,
    Sequence,
    check_frame_count,
    load_ground_truth,
)
from tracker.messages.parameters import ParameterFormatter, use_parameter_formatter
from tracker.video.frames import FrameSource
from tracker.video.source import open_source

# Each tracker processes a chunk of frames at a time. If they alternated on every frame, the decoder
# and the other trackers would evict its CPU cache lines, and timings would depend on method order.
MAX_CHUNK_FRAMES = 32
MAX_CHUNK_BYTES = 32_000_000


@dataclass(frozen=True)
class Job:
    """Everything that a worker process needs to evaluate one sequence.

    Attributes:
        sequence: The sequence to evaluate.
        methods: The methods to run on it.
        starts: The start configuration.
        cache_directory: The directory of the run cache.
        reuse: Whether to read cached runs.
        spelling: How the caller's error messages name parameters.
        source_sha256: The source digest of the submitting process. The worker's must be equal.
    """

    sequence: Sequence
    methods: tuple[Method, ...]
    starts: StartConfig
    cache_directory: Path
    reuse: bool
    spelling: ParameterFormatter
    source_sha256: str


class Run(NamedTuple):
    """The output of one method from one start."""

    method: str
    start: RunStart
    record: RunRecord
    is_cached: bool


class SequenceResult(NamedTuple):
    """All runs on one sequence. `saved_readings` describes each saved method's file format."""

    sequence: Sequence
    ground_truth: GroundTruth
    runs: list[Run]
    saved_readings: dict[str, str]


def run_job(job: Job) -> SequenceResult | Failure:
    """Evaluate one sequence. Any exception is returned as a `Failure`, so the batch continues."""
    try:
        with use_parameter_formatter(job.spelling):
            return _evaluate_sequence(job)
    except (TrackerError, OSError) as error:
        return Failure(job.sequence.name, str(error))
    except Exception as error:
        return Failure(job.sequence.name, f"Unexpected {type(error).__name__}: {error}")


def _evaluate_sequence(job: Job) -> SequenceResult:
    if job.source_sha256 != (worker_sha256 := get_code_versions()["source_sha256"]):
        raise InputError(
            f"A worker has another version of l2ecm-tracker (source digest {worker_sha256:.12}, "
            f"expected {job.source_sha256:.12}); install the same version on all workers."
        )
    cv2.setNumThreads(1)  # Timings are single-threaded, for the baselines too.
    sequence = job.sequence
    with open_source(sequence.frames) as source:
        ground_truth = load_ground_truth(sequence, source)
        cache = RunCache(job.cache_directory, _build_sequence_key(source, ground_truth))
    methods = {
        method.name: (
            method
            if isinstance(method, TrackerMethod)
            else method.load_track(sequence, ground_truth)
        )
        for method in job.methods
    }
    starts = job.starts.generate_starts(sequence.name, ground_truth.boxes)
    keys = {(name, start): [methods[name].settings, start] for name in methods for start in starts}
    records = {
        run_id: record for run_id, key in keys.items() if job.reuse and (record := cache.get(key))
    }
    runners = {
        (name, start): Runner(methods[name], start, ground_truth)
        for name, start in keys
        if (name, start) not in records
    }
    if runners:
        notes = _dispatch_frames(list(runners.values()), sequence, ground_truth)
        for run_id, runner in runners.items():
            records[run_id] = runner.build_record(notes)
            cache.put(keys[run_id], records[run_id])
    runs = [Run(*run_id, records[run_id], is_cached=run_id not in runners) for run_id in keys]
    saved_readings = {
        name: method.reading for name, method in methods.items() if isinstance(method, SavedTrack)
    }
    return SequenceResult(sequence, ground_truth, runs, saved_readings)


def _build_sequence_key(source: FrameSource, ground_truth: GroundTruth) -> list[object]:
    return [
        hash_files(source.files),
        hashlib.sha256(ground_truth.boxes.tobytes()).hexdigest(),
        ground_truth.first_frame,
        ground_truth.allows_trailing_frames,
    ]


def _dispatch_frames(
    runners: list[Runner], sequence: Sequence, ground_truth: GroundTruth
) -> list[str]:
    """Pass every frame to every runner, and return notes on the frames that are not scored."""
    start, end = ground_truth.first_frame + ground_truth.first_visible_row, ground_truth.end
    # One frame beyond the annotation reveals whether the video continues.
    decode_end = end + 1 if ground_truth.allows_trailing_frames else None
    decoded_end = processed_count = 0
    with open_source(sequence.frames, start=start, end=decode_end) as source:
        frame_bytes = 3 * math.prod(source.size)
        chunk_size = min(math.ceil(MAX_CHUNK_BYTES / frame_bytes), MAX_CHUNK_FRAMES)
        while chunk := list(islice(source, chunk_size)):
            decoded_end = chunk[-1].index + 1
            chunk = [frame for frame in chunk if frame.index < end]
            processed_count += len(chunk)
            for runner in runners:
                runner.process_frames(chunk)
            del chunk  # Free it before the next one is decoded.
    check_frame_count(sequence, ground_truth, source)
    notes = []
    if start > 0 or decoded_end > end:
        notes.append(f"Only frames {start} to {end - 1} are scored.")
    if unreadable_count := end - start - processed_count:
        notes.append(f"Unreadable frames are excluded from the scores: {unreadable_count}.")
    return notes

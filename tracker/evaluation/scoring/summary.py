"""Per-sequence and overall scores. The structs define the schema of summary.json."""

import platform
from collections.abc import Iterable
from itertools import combinations
from typing import Any

import msgspec
import numpy as np

from tracker.box import box_iou, is_visible
from tracker.evaluation import metrics
from tracker.evaluation.methods import Method
from tracker.evaluation.metrics import LongTermScores, ScoredPredictions, Scores
from tracker.evaluation.running.digests import get_code_versions
from tracker.evaluation.running.job import Run, SequenceResult
from tracker.evaluation.running.starts import StartConfig
from tracker.evaluation.scoring.lasot import LasotScores, compute_lasot_scores
from tracker.evaluation.scoring.state_reliability import StateReliability, compute_state_reliability
from tracker.evaluation.sequences.sequence import Failure, GroundTruth
from tracker.tracking.result import State

FORMAT_VERSION = 1
BOOTSTRAPPED_METRICS = ("success_auc", "precision")
"""The metrics that get confidence intervals and paired differences."""

type _LabelledRuns = list[tuple[Run, GroundTruth]]


class Performance(Scores, frozen=True, kw_only=True):
    """One method's scores on one sequence, or over all sequences.

    Attributes:
        long_term: VOT's long-term measures.
        mean_ms: The mean duration of an update; None for saved results without timings.
        p99_ms: The 99th percentile of those durations, pooled over all frames.
        lasot: LaSOT's scores for the default start; None unless every annotation is LaSOT's.
    """

    long_term: LongTermScores
    mean_ms: float | None
    p99_ms: float | None
    lasot: LasotScores | None = None


class SequenceSummary(msgspec.Struct, frozen=True, kw_only=True):
    """One sequence's inputs and scores.

    Attributes:
        frames: The path of the video or image directory.
        annotation: The path of the annotation file.
        reading: A description of the annotation's format.
        saved_readings: The same description for saved results, by method.
        first_frame: The 0-based frame on which tracking starts.
        end: The frame at which it stops (exclusive).
        credit: The attribution of the data.
        notes: Messages about frames that are excluded from the scores.
        methods: The scores, by method.
    """

    frames: str
    annotation: str
    reading: str
    saved_readings: dict[str, str]
    first_frame: int
    end: int
    credit: str
    notes: list[str]
    methods: dict[str, Performance]


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """The mean of `method` minus `baseline`, with its 95% bootstrap interval over sequences."""

    method: str
    baseline: str
    score: str
    mean: float
    low: float
    high: float


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """The result of an evaluation.

    Attributes:
        format_version: The version of this schema.
        versions: The versions of Python, the platform and the libraries, and the source digest.
        settings: The settings, by method.
        starts: The start configuration.
        runs: The number of runs: one per sequence, method and start.
        reused_runs: The number of those that came from the cache.
        overall: The scores over all sequences, by method.
        intervals: The 95% bootstrap intervals, by method and metric; empty for one sequence.
        honesty: The state reliability, by method.
        differences: The paired differences between methods; empty for one sequence.
        sequences: The per-sequence summaries, by name.
        failures: The sequences that could not be scored.
    """

    format_version: int
    versions: dict[str, str]
    settings: dict[str, dict[str, Any]]
    starts: StartConfig
    runs: int
    reused_runs: int
    overall: dict[str, Performance]
    intervals: dict[str, dict[str, tuple[float, float]]]
    honesty: dict[str, StateReliability]
    differences: list[Difference]
    sequences: dict[str, SequenceSummary]
    failures: list[Failure]


def build_summary(
    results: list[SequenceResult],
    failures: list[Failure],
    methods: list[Method],
    starts: StartConfig,
) -> Summary:
    """Score the runs in `results`, per sequence and overall."""
    names = [method.name for method in methods]
    sequences = {result.sequence.name: _summarise_sequence(result, names) for result in results}
    runs_by_method = {name: _collect_runs(results, name) for name in (names if results else ())}
    all_runs = [run for result in results for run in result.runs]
    return Summary(
        format_version=FORMAT_VERSION,
        versions=get_code_versions()
        | {"python": platform.python_version(), "system": platform.platform()},
        settings={method.name: method.settings for method in methods},
        starts=starts,
        runs=len(all_runs),
        reused_runs=sum(run.is_cached for run in all_runs),
        overall={name: _compute_performance(runs) for name, runs in runs_by_method.items()},
        intervals=_compute_intervals(list(sequences.values()), names, starts.seed),
        honesty={name: _pool_state_reliability(runs) for name, runs in runs_by_method.items()},
        differences=_compute_differences(list(sequences.values()), names, starts.seed),
        sequences=sequences,
        failures=failures,
    )


def _collect_runs(results: list[SequenceResult], method: str) -> _LabelledRuns:
    return [
        (run, result.ground_truth)
        for result in results
        for run in result.runs
        if run.method == method
    ]


def _summarise_sequence(result: SequenceResult, methods: Iterable[str]) -> SequenceSummary:
    sequence, ground_truth = result.sequence, result.ground_truth
    notes = list(result.runs[0].record.notes)
    if unlabelled_count := int((~ground_truth.is_labelled).sum()):
        notes.append(f"Unlabelled frames are tracked but not scored: {unlabelled_count}.")
    return SequenceSummary(
        frames=str(sequence.frames),
        annotation=str(sequence.annotation),
        reading=ground_truth.reading,
        saved_readings=result.saved_readings,
        first_frame=ground_truth.first_frame + ground_truth.first_visible_row,
        end=ground_truth.end,
        credit=sequence.credit,
        notes=notes,
        methods={name: _compute_performance(_collect_runs([result], name)) for name in methods},
    )


def _compute_performance(runs: _LabelledRuns) -> Performance:
    """Weight runs equally. Sequences have equal run counts, so they are weighted equally too."""
    scores, predictions, durations_ms = [], [], []
    for run, ground_truth in runs:
        track, durations_s = run.record.track, run.record.durations_s
        is_scored = _get_scored_mask(run, ground_truth)
        boxes, true_boxes = track.boxes[is_scored], ground_truth.boxes[is_scored]
        scores.append(metrics.score(boxes, true_boxes))
        ious = box_iou(boxes, true_boxes)
        predictions.append(ScoredPredictions(track.confidence[is_scored], ious))
        if (is_timed := durations_s > 0).any():
            durations_ms.append(1000 * durations_s[is_timed])
    run_means_ms = [durations.mean() for durations in durations_ms]
    return Performance(
        **msgspec.structs.asdict(metrics.average_scores(scores)),
        long_term=metrics.compute_long_term_scores(predictions),
        mean_ms=float(np.mean(run_means_ms)) if durations_ms else None,
        p99_ms=float(np.percentile(np.concatenate(durations_ms), 99)) if durations_ms else None,
        lasot=_average_lasot_scores(runs),
    )


def _average_lasot_scores(runs: _LabelledRuns) -> LasotScores | None:
    if any(ground_truth.format != "lasot" for _, ground_truth in runs):
        return None
    scores = [
        msgspec.structs.astuple(compute_lasot_scores(run.record.track.boxes, ground_truth))
        for run, ground_truth in runs
        if run.start.is_default
    ]
    return LasotScores(*np.mean(scores, axis=0).tolist())


def _get_scored_mask(run: Run, ground_truth: GroundTruth) -> np.ndarray:
    return ground_truth.is_labelled & is_visible(run.record.track.boxes)


def _pool_state_reliability(runs: _LabelledRuns) -> StateReliability:
    arrays = []
    for run, ground_truth in runs:
        is_scored = _get_scored_mask(run, ground_truth)
        track = run.record.track.select_frames(is_scored)
        ious = box_iou(track.boxes, ground_truth.boxes[is_scored])
        arrays.append((track.is_in_state(State.TRACKING), track.confidence, ious))
    return compute_state_reliability(*map(np.concatenate, zip(*arrays, strict=True)))


def _get_metric_values(sequences: list[SequenceSummary], method: str, metric: str) -> np.ndarray:
    return np.array([getattr(sequence.methods[method], metric) for sequence in sequences])


def _compute_intervals(
    sequences: list[SequenceSummary], methods: list[str], seed: int
) -> dict[str, dict[str, tuple[float, float]]]:
    def compute_interval(method: str, metric: str) -> tuple[float, float]:
        values = _get_metric_values(sequences, method, metric)
        return metrics.compute_bootstrap_interval(values, seed)

    if len(sequences) < 2:
        return {}
    return {
        method: {metric: compute_interval(method, metric) for metric in BOOTSTRAPPED_METRICS}
        for method in methods
    }


def _compute_differences(
    sequences: list[SequenceSummary], methods: list[str], seed: int
) -> list[Difference]:
    if len(sequences) < 2:
        return []
    differences = []
    for baseline, method in combinations(methods, 2):
        for metric in BOOTSTRAPPED_METRICS:
            baseline_values = _get_metric_values(sequences, baseline, metric)
            deltas = _get_metric_values(sequences, method, metric) - baseline_values
            low, high = metrics.compute_bootstrap_interval(deltas, seed)
            mean = float(deltas.mean())
            differences.append(
                Difference(
                    method=method, baseline=baseline, score=metric, mean=mean, low=low, high=high
                )
            )
    return differences

"""Formats a summary as text tables, for both the terminal and the HTML report."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

from tracker.evaluation.metrics import MISS_IOU, PRECISION_THRESHOLD_PX, SUCCESS_IOU
from tracker.evaluation.scoring.summary import (
    BOOTSTRAPPED_METRICS,
    Difference,
    Performance,
    Summary,
)
from tracker.messages.parameters import format_parameter

METRIC_DEFINITIONS = (
    "The error is the distance between box centres, as mean ± standard deviation. Among frames "
    f"with a visible target, a success has an IoU above {SUCCESS_IOU}, a miss has an IoU below "
    f"{MISS_IOU}, and precision is the fraction within {PRECISION_THRESHOLD_PX} px."
)
_MAX_LISTED_NAMES = 6


class BestCell(str):
    """A cell that contains the best score among the methods."""


class Table(NamedTuple):
    """A table of formatted cells.

    Attributes:
        title: The caption.
        headings: The column headings.
        groups: Groups of rows of cells. A table without groups is not displayed.
        name_column_count: The number of leading columns that contain names, not numbers.
    """

    title: str
    headings: list[str]
    groups: list[list[list[str]]]
    name_column_count: int


class _Metric(NamedTuple):
    label: str
    attribute: str
    """The dotted path of the value in `Performance`."""
    heading: str = ""
    """The column heading in the per-sequence table; empty if that table omits the metric."""
    template: str = "{:.3f}"
    """Formatted with the value, and with the `Performance` as `scores`."""
    select_best: Callable[..., float] = max

    def format_cells(self, performances: Iterable[Performance]) -> list[str]:
        """Return one cell per method. Equal texts tie; if all are equal, none is marked best."""
        cells, text_by_value = [], {}
        for scores in performances:
            if (value := attrgetter(self.attribute)(scores)) is None:
                cells.append("-")
            else:
                text_by_value[value] = self.template.format(value, scores=scores)
                cells.append(text_by_value[value])
        if len(set(text_by_value.values())) < 2:
            return cells
        best_text = text_by_value[self.select_best(text_by_value)]
        return [BestCell(text) if text == best_text else text for text in cells]


_ERROR_TEMPLATE = "{:.1f} ± {scores.error_std_px:.1f}"
_METRICS = (
    _Metric("Distance error (px)", "error_mean_px", "Error (px)", _ERROR_TEMPLATE, min),
    _Metric("Successful frames", "successful_frames", "Successful", "{}/{scores.frames}"),
    _Metric("Success AUC", "success_auc", "AUC"),
    _Metric(f"Precision at {PRECISION_THRESHOLD_PX} px", "precision", "Prec."),
    _Metric("Normalised precision AUC", "normalised_precision"),
    _Metric("Long-term precision", "long_term.precision"),
    _Metric("Long-term recall", "long_term.recall"),
    _Metric("Long-term F-score", "long_term.f_score"),
    _Metric("Time per frame (ms)", "mean_ms", "ms", "{:.2f}", min),
    _Metric("99th percentile (ms)", "p99_ms", "", "{:.2f}", min),
)
_LASOT_METRICS = (
    _Metric("LaSOT success AUC", "lasot.success_auc"),
    _Metric(f"LaSOT precision at {PRECISION_THRESHOLD_PX} px", "lasot.precision"),
    _Metric("LaSOT normalised precision at 0.2", "lasot.normalised_precision_at_0_2"),
)
_STATE_RELIABILITY_LABELS = frozendict(
    tracking_rate_on_success="Tracking rate, successes",
    tracking_rate_on_miss="Tracking rate, misses",
    tracking_rate_on_absence="Tracking rate, target absent",
)


def build_sequence_table(summary: Summary) -> Table:
    """Tabulate the main metrics, with one group per sequence and one row per method."""
    metrics, groups = [metric for metric in _METRICS if metric.heading], []
    for name, sequence in summary.sequences.items():
        columns = (metric.format_cells(sequence.methods.values()) for metric in metrics)
        rows = enumerate(zip(sequence.methods, *columns, strict=True))
        groups.append([["" if index else name, *row] for index, row in rows])
    headings = ["Sequence", "Method", *(metric.heading for metric in metrics)]
    return Table("By sequence", headings, groups, 2)


def build_overall_table(summary: Summary) -> Table:
    """Tabulate every metric over all sequences, with one column per method."""
    sequence_count, start_count = len(summary.sequences), summary.starts.count
    title = f"Over {sequence_count} sequence{'' if sequence_count == 1 else 's'}"
    if start_count > 1:
        title += f", {start_count} starts each"
    rows, performances = [], summary.overall.values()
    for metric in _METRICS:
        rows.append([metric.label, *metric.format_cells(performances)])
        if metric.attribute in BOOTSTRAPPED_METRICS and summary.intervals:
            intervals = (by_metric[metric.attribute] for by_metric in summary.intervals.values())
            cells = (f"{low:.3f}-{high:.3f}" for low, high in intervals)
            rows.append(["\N{NO-BREAK SPACE}" * 2 + "95% interval", *cells])
    if all(performance.lasot for performance in performances):
        rows += [[metric.label, *metric.format_cells(performances)] for metric in _LASOT_METRICS]
    # No cell is marked best: a tracker that always reports "lost" would win two of these rows.
    for attribute, label in _STATE_RELIABILITY_LABELS.items():
        rates = map(attrgetter(attribute), summary.honesty.values())
        rows.append([label, *("-" if rate is None else f"{rate:.1%}" for rate in rates)])
    return Table(title, ["", *summary.overall], [rows], 1)


def build_calibration_table(summary: Summary) -> Table:
    """Tabulate the success and failure rates of each confidence bin, with one column per method."""
    cells: dict[float, dict[str, str]] = defaultdict(dict)
    for method, reliability in summary.honesty.items():
        for confidence_bin in reliability.calibration:
            rates = f"{confidence_bin.success_rate:.0%} / {confidence_bin.failure_rate:.0%}"
            cells[confidence_bin.confidence][method] = f"{rates} of {confidence_bin.frame_count}"
    rows = [
        [f"{confidence:.1f}", *(cells[confidence].get(method, "-") for method in summary.honesty)]
        for confidence in sorted(cells)
    ]
    title = "Frames by confidence: successful / missed or absent"
    return Table(title, ["Confidence", *summary.honesty], [rows], 1)


def build_difference_table(summary: Summary) -> Table:
    """Tabulate the paired differences, with one row per pair of methods."""
    pairs: dict[str, dict[str, Difference]] = defaultdict(dict)
    for difference in summary.differences:
        pairs[f"{difference.method} - {difference.baseline}"][difference.score] = difference
    rows = [
        [pair, *(_format_difference(by_metric[metric]) for metric in BOOTSTRAPPED_METRICS)]
        for pair, by_metric in pairs.items()
    ]
    title = "Differences, with 95% bootstrap intervals over sequences"
    return Table(title, ["", "Success AUC", "Precision"], [rows] if rows else [], 1)


def collect_notes(summary: Summary) -> list[str]:
    """Return lines that describe the input formats, excluded frames, credits and cache hits."""
    names_by_note: dict[str, list[str]] = defaultdict(list)
    for name, sequence in summary.sequences.items():
        names_by_note[f"Ground truth read as {sequence.reading}."].append(name)
        for method, reading in sequence.saved_readings.items():
            names_by_note[f"Results of {method} read as {reading}."].append(name)
        for note in sequence.notes:
            names_by_note[note].append(name)
        if sequence.credit:
            names_by_note[f"Credit: {sequence.credit.rstrip('.')}."].append(name)
    lines = [f"{_join_names(names)}: {note}" for note, names in names_by_note.items()]
    if summary.reused_runs:
        lines.append(
            f"Reused {summary.reused_runs} of {summary.runs} runs from the cache, with their "
            f"timings; {format_parameter('reuse', False)} reruns them."
        )
    return lines


def _format_difference(difference: Difference) -> str:
    return f"{difference.mean:+.3f} [{difference.low:+.3f}, {difference.high:+.3f}]"


def _join_names(names: list[str]) -> str:
    text, omitted_count = ", ".join(names[:_MAX_LISTED_NAMES]), len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text

"""Per-sequence output files: the per-frame CSV log, and results in other toolkits' layouts."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tracker.annotations.track_csv import CsvEncoder, TrackRow
from tracker.box import box_iou, is_visible
from tracker.evaluation.methods import Method
from tracker.evaluation.metrics import compute_centre_error
from tracker.evaluation.running.cache import RunRecord
from tracker.evaluation.running.job import SequenceResult
from tracker.evaluation.running.saved import SavedResults
from tracker.evaluation.sequences.sequence import GroundTruth
from tracker.project.track import STATES

_ENCODER = CsvEncoder(
    extra_columns=(
        *("true_x", "true_y", "true_width", "true_height"),
        *("distance_error_px", "overlap", "tracker_ms"),
    ),
    time_format=".6f",
    float_format=".4f",
)
_SUBDIRECTORIES = ("frames", "otb", "got10k")


def get_log_directories(method: Method, output_directory: Path) -> list[Path]:
    """Return the directories that `write_logs` uses. Saved results get only the CSV log."""
    names = _SUBDIRECTORIES[:1] if isinstance(method, SavedResults) else _SUBDIRECTORIES
    return [output_directory / name / method.name for name in names]


def write_logs(result: SequenceResult, output_directory: Path) -> None:
    """Write a CSV log for every run, and toolkit files for each tracker's default start."""
    name, ground_truth = result.sequence.name, result.ground_truth
    for run in result.runs:
        frames, otb, got10k = (output_directory / parent / run.method for parent in _SUBDIRECTORIES)
        _write_frame_log(frames / run.start.name / f"{name}.csv", run.record, ground_truth)
        if not run.start.is_default or run.method in result.saved_readings:
            continue
        # The toolkits expect the coordinate origin of the annotation file.
        track, origin = run.record.track, ground_truth.origin
        boxes = _format_array(np.add(track.boxes, (origin, origin, 0, 0)), "%.3f")
        durations = _format_array(np.nan_to_num(run.record.durations_s)[:, None], "%.8f")
        confidence = _format_array(track.confidence[:, None], "%.6f")
        _write_text(otb / f"{name}.txt", boxes)
        _write_text(otb / "times" / f"{name}_time.txt", durations)
        _write_text(got10k / name / f"{name}_001.txt", boxes)
        _write_text(got10k / name / f"{name}_time.txt", durations)
        _write_text(got10k / name / f"{name}_001_confidence.value", confidence)


def _write_frame_log(path: Path, record: RunRecord, ground_truth: GroundTruth) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as stream:
        _ENCODER.write_file(stream, _generate_rows(record, ground_truth))


def _generate_rows(record: RunRecord, ground_truth: GroundTruth) -> Iterator[TrackRow]:
    track = record.track
    errors = compute_centre_error(track.boxes, ground_truth.boxes)
    ious = box_iou(track.boxes, ground_truth.boxes)
    predictions = np.c_[track.boxes, track.confidence]
    extra_values = np.c_[ground_truth.boxes, errors, ious, 1000 * record.durations_s]
    for row in np.flatnonzero(is_visible(track.boxes)).tolist():
        frame_index, time_s = ground_truth.first_frame + row, float(record.timestamps_s[row])
        state = str(STATES[track.state_codes[row]])
        yield frame_index, time_s, 0, *predictions[row].tolist(), state, *extra_values[row].tolist()


def _format_array(array: np.ndarray, number_format: str) -> str:
    line_format = ",".join([number_format] * array.shape[1]) + "\n"
    return line_format * len(array) % tuple(array.ravel().tolist())


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")

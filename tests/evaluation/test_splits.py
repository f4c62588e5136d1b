"""The basis of the published figures: splits, confidence intervals and state reliability."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest

from tests.evaluation.samples import make_small_scene, write_boxes
from tracker.errors import InputError
from tracker.evaluation.scoring.state_reliability import (
    CalibrationBin,
    StateReliability,
    compute_state_reliability,
)
from tracker.evaluation.sequences.listing import read_sequence_list

SPLIT_FILES = sorted(Path(__file__).parents[2].glob("sequences/*.csv"))


def test_splits_are_disjoint():
    splits = {path.stem: read_sequence_list(path) for path in SPLIT_FILES}
    sizes = {name: len(names) for name, names in splits.items()}
    assert sizes == {"confirming": 30, "training": 39, "validation": 19}
    assert len(set().union(*splits.values())) == 88
    assert {"car", "face", "mall"} <= set(splits["validation"])


@pytest.mark.parametrize("path", SPLIT_FILES, ids=lambda path: path.stem)
def test_split_frame_counts_match_real_sequences(path, real_data):
    for row in csv.DictReader(path.read_text().splitlines()):
        truth = real_data / "sequences" / row["sequence"] / "groundtruth_rect.txt"
        assert len(truth.read_text().splitlines()) == int(row["frames"])


@pytest.mark.parametrize(
    "text", ["a\nc", "\ufeffa\r\n\r\n# b\r\nc\r\n", 'Mine;\n;\nNote;Sequence\n"x; y";"a"\nz;c \n']
)
def test_list_formats_are_parsed(text, tmp_path):
    (tmp_path / "list").write_bytes(text.encode())
    assert read_sequence_list(tmp_path / "list") == ["a", "c"]


@pytest.mark.parametrize("content", [b"", b"sequence\n", "a".encode("utf-16")])
def test_list_without_names_is_rejected(content, tmp_path):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(InputError, match="list"):
        read_sequence_list(tmp_path / "list")


def test_list_filters_sequences_and_reports_missing_names(run_evaluate, dataset):
    (dataset / "b" / "groundtruth_rect.txt").unlink()
    Path("list.txt").write_text("A\nc\nd\n")
    summary = run_evaluate(dataset, "--list", "list.txt", exit_code=1).summary
    assert list(summary["sequences"]) == ["a", "c"]
    assert [failure["name"] for failure in summary["failures"]] == ["d"]
    Path("list.txt").write_text("x\n")
    assert (
        "No sequence that list.txt"
        in run_evaluate(dataset, "--list", "list.txt", exit_code=1).stderr
    )


def test_intervals_are_over_sequences_and_best_method_is_marked(run_evaluate, dataset):
    for seed, name in enumerate("abc"):
        truth = make_small_scene(seed).ground_truth + np.array([1, 1, 0, 0])
        write_boxes(Path("good", f"{name}.txt"), truth)
        truth[1:, 0] += 4 * (seed + 1)
        write_boxes(Path("bad", f"{name}.txt"), truth)
    result = run_evaluate(dataset, "--results", "bad", "--results", "good", methods=())
    summary = result.summary
    scores = [
        sequence["methods"]["bad"]["success_auc"] for sequence in summary["sequences"].values()
    ]
    low, high = summary["intervals"]["bad"]["success_auc"]
    # Each extreme has a resampling probability of 1/27, which exceeds 2.5%.
    assert (low, high) == pytest.approx((min(scores), max(scores)))
    assert f"{low:.3f}-{high:.3f}" in result.stdout
    rows = Path("results/report.html").read_text("utf-8").splitlines()
    auc, precision = (
        next(row for row in rows if row.startswith(f"<tr><td>{name}"))
        for name in ("Success AUC", "Precision at")
    )
    assert re.findall(r'"best">([^<]*)', auc) == ["0.952"]
    assert "best" not in precision  # A tie.


def test_state_reliability_counts_each_class_of_frame():
    ious = np.array([0.9, 0.6, 0.3, 0.05, 0.0, 0.0, np.nan])
    confidence = np.array([0.93, 0.88, 0.9, 0.86, 0.2, 0.2, -np.inf])
    is_tracking = np.array([1, 0, 1, 1, 0, 0, 0], bool)
    bins = [
        CalibrationBin(0.0, 1, 0, 1),
        CalibrationBin(0.2, 2, 0, 1),
        CalibrationBin(0.9, 4, 0.5, 0.25),
    ]
    assert compute_state_reliability(is_tracking, confidence, ious) == StateReliability(
        0.5, 0.0, 1 / 3, bins
    )
    assert (
        compute_state_reliability(
            is_tracking[:2], confidence[:2], ious[:2]
        ).tracking_rate_on_absence
        is None
    )

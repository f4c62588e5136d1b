"""OpenCV baselines. `.ci/check-wheel` reruns these tests with opencv-contrib-python."""

import os
from pathlib import Path

import cv2
import pytest

from tests.evaluation.samples import FRAME_COUNT
from tracker.evaluation.running.baselines import WEIGHT_FILE_NAMES

VIT_FILE_NAME = WEIGHT_FILE_NAMES["vit"]["net"]


def test_missing_baseline_reports_install_command(run_evaluate, dataset, monkeypatch):
    monkeypatch.delattr(cv2, "TrackerKCF_create", raising=False)
    stderr = run_evaluate(dataset, methods=["kcf"], exit_code=1).stderr
    assert "pip install --force-reinstall --no-deps opencv-contrib-python" in stderr


def test_baseline_receives_integer_box_and_repeats_last_box_on_failure(
    run_evaluate, dataset, monkeypatch
):
    class FailingTrackerStub:
        def init(self, frame, box):
            assert all(isinstance(value, int) for value in box)
            self.results = iter([(True, (1, 2, 3, 4))])

        def update(self, frame):
            return next(self.results, (False, (0, 0, 0, 0)))

    monkeypatch.setattr(cv2, "TrackerKCF_create", FailingTrackerStub, raising=False)
    run_evaluate(dataset / "a", methods=["kcf"])
    last_row = Path("results/frames/kcf/a.csv").read_text().split()[-1]
    assert ",1.0000,2.0000,3.0000,4.0000,0.0000,lost," in last_row


@pytest.mark.skipif(not hasattr(cv2, "legacy"), reason="requires opencv-contrib-python")
def test_contrib_baselines_track_synthetic_target(run_evaluate, dataset):
    overall = run_evaluate(dataset, methods=["csrt", "kcf", "mosse"]).summary["overall"]
    assert overall["csrt"]["success_auc"] > 0.6
    assert all(scores["frames"] == 3 * FRAME_COUNT for scores in overall.values())


def test_trained_baseline_reports_missing_weight_files(run_evaluate, dataset):
    assert f"--weights, the directory that contains {VIT_FILE_NAME}" in (
        run_evaluate(dataset, methods=["vit"], exit_code=1).stderr
    )
    assert (
        f"has no {VIT_FILE_NAME}"
        in run_evaluate(dataset, "--weights", dataset, methods=["vit"], exit_code=1).stderr
    )
    assert "no effect" in run_evaluate(dataset, "--weights", dataset, exit_code=1).stderr


@pytest.mark.parametrize("name", WEIGHT_FILE_NAMES)
def test_invalid_weights_fail_before_any_output(name, run_evaluate, dataset):
    for file in WEIGHT_FILE_NAMES[name].values():
        Path(file).write_text("version https://git-lfs.github.com/spec/v1")
    stderr = run_evaluate(dataset, "--weights", ".", methods=[name], exit_code=1).stderr
    assert f"OpenCV's {name} failed" in stderr
    assert not Path("results").exists()


def test_changed_weights_invalidate_cache(run_evaluate, dataset, monkeypatch):
    class FileScoreTrackerStub:
        def __init__(self, parameters):
            self.getTrackingScore = lambda: float(Path(parameters.net).read_text())

        def init(self, frame, box):
            self.update = lambda frame: (True, box)

    monkeypatch.setattr(cv2, "TrackerVit_create", FileScoreTrackerStub)
    for score in ("0.2500", "0.7500"):
        Path(VIT_FILE_NAME).write_text(score)
        run_evaluate(dataset / "a", "--weights", ".", methods=["vit"])
        assert f",{score},tracking," in Path("results/frames/vit/a.csv").read_text()


@pytest.mark.skipif("L2ECM_WEIGHTS" not in os.environ, reason="requires the published weights")
def test_trained_baselines_track_synthetic_target(run_evaluate, dataset):
    result = run_evaluate(
        dataset, "--weights", os.environ["L2ECM_WEIGHTS"], methods=WEIGHT_FILE_NAMES
    )
    assert all(scores["success_auc"] > 0.6 for scores in result.summary["overall"].values())

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
lazy from got10k.experiments import ExperimentOTB

from tracker.box import box_iou
from tracker.errors import InputError
from tracker.evaluation import metrics
from tracker.evaluation.metrics import ScoredPredictions

NAN = np.nan


def make_noisy_track(seed, is_integer):
    rng = np.random.default_rng(seed)
    truth = rng.uniform(10, 80, (50, 4))
    boxes = np.abs(truth + rng.normal(0, 12, truth.shape)) + 1
    # Integer coordinates fall exactly on thresholds, where > and >= differ.
    return (boxes.round(), truth.round()) if is_integer else (boxes, truth)


@given(st.integers(0, 10_000), st.booleans())
def test_scores_match_got10k(seed, is_integer):
    boxes, truth = make_noisy_track(seed, is_integer)
    toolkit = SimpleNamespace(nbins_iou=21, nbins_ce=51)
    ious, errors = ExperimentOTB._calc_metrics(toolkit, boxes.copy(), truth.copy())
    success, precision = ExperimentOTB._calc_curves(toolkit, ious, errors)
    scores = metrics.score(boxes, truth)
    assert box_iou(boxes, truth) == pytest.approx(ious, abs=1e-12)
    assert metrics.compute_centre_error(boxes, truth) == pytest.approx(errors, abs=1e-12)
    assert scores.success_curve == pytest.approx(success, abs=1e-12)
    assert scores.precision_curve == pytest.approx(precision, abs=1e-12)
    assert scores.success_auc == pytest.approx(success.mean())
    assert scores.precision == pytest.approx(precision[20])
    assert scores.successful_frames == round(success[10] * len(truth))


def test_frame_without_target_is_excluded():
    truth = np.array([[0, 0, 100, 50], [0, 0, 100, 50], [NAN] * 4])
    boxes = np.array([[0, 0, 100, 50], [40.5, 0, 100, 50], [500, 500, 9, 9]])
    boxes.flags.writeable = truth.flags.writeable = False
    scores = metrics.score(boxes, truth)
    assert (scores.frames, scores.successful_frames, scores.precision) == (2, 1, 0.5)
    assert (scores.error_mean_px, scores.error_std_px) == (20.25, 20.25)
    assert scores.normalised_precision == pytest.approx((51 + 10) / 102)


def test_average_weights_tracks_equally():
    box, distant_box = [0, 0, 10, 10], [90, 0, 10, 10]
    scores = metrics.average_scores(
        [metrics.score([box], [box]), metrics.score([distant_box] * 9, [box] * 9)]
    )
    assert (scores.precision, scores.successful_frames, scores.frames) == (0.5, 1, 10)


@pytest.mark.parametrize("truth", [[[NAN] * 4], [[0, 0, 0, 0]], [[0, 0, 5, 5]] * 2])
def test_invalid_ground_truth_is_rejected(truth):
    with pytest.raises(InputError):
        metrics.score([[0, 0, 5, 5]], truth)


@pytest.mark.parametrize("boxes", [[[1, 2, 5]], [[0, 1, 2, 5, 5]], [1, 2, 5, 5]])
def test_invalid_shape_is_rejected(boxes):
    with pytest.raises(InputError, match="shape"):
        metrics.score(boxes, boxes)


def test_missing_prediction_is_rejected():
    with pytest.raises(InputError, match="no finite box"):
        metrics.score([[NAN] * 4], [[0, 0, 5, 5]])


def compute_reference_long_term_scores(tracks):
    best = (0, 0, -1)
    for threshold in sorted(
        {value for track in tracks for value in track.confidence if value > -np.inf}
    ):
        precisions, recalls = [], []
        for confidence, ious in tracks:
            accepted_ious = np.nan_to_num(ious)[confidence >= threshold]
            precisions.append(accepted_ious.mean() if len(accepted_ious) else 1)
            recalls.append(accepted_ious.sum() / np.isfinite(ious).sum())
        precision, recall = np.mean(precisions), np.mean(recalls)
        candidate = precision, recall, 2 * precision * recall / (precision + recall)
        best = max(best, candidate, key=lambda scores: scores[2])
    return best


@given(st.integers(0, 10_000))
def test_long_term_scores_match_reference(seed):
    rng = np.random.default_rng(seed)
    tracks = []
    for length in rng.integers(2, 40, 3):
        confidence, ious = rng.random(length).round(1), rng.uniform(0.01, 1, length)
        ious[1:][rng.random(length - 1) < 0.3] = NAN
        confidence[1:][rng.random(length - 1) < 0.1] = -np.inf
        tracks.append(ScoredPredictions(confidence, ious))
    actual = metrics.compute_long_term_scores(tracks)
    assert (actual.precision, actual.recall, actual.f_score) == pytest.approx(
        compute_reference_long_term_scores(tracks)
    )


def test_long_term_precision_rewards_low_confidence_during_absence():
    ious = np.tile([0.8, 0.8, NAN, NAN], 1000)
    noise = np.linspace(0, 0.01, len(ious))
    calibrated = metrics.compute_long_term_scores(
        [ScoredPredictions(np.isfinite(ious) + noise, ious)]
    )
    overconfident = metrics.compute_long_term_scores([ScoredPredictions(np.ones_like(ious), ious)])
    assert (calibrated.precision, calibrated.recall) == pytest.approx((0.8, 0.8), abs=0.002)
    assert (overconfident.precision, overconfident.recall) == pytest.approx((0.4, 0.8))


def test_bootstrap_interval_matches_normal_approximation():
    deltas = np.random.default_rng(1).normal(0.05, 0.1, 36)
    margin = 1.96 * deltas.std() / 6
    expected = deltas.mean() - margin, deltas.mean() + margin
    assert metrics.compute_bootstrap_interval(deltas) == pytest.approx(expected, abs=0.003)
    assert metrics.compute_bootstrap_interval(deltas) == metrics.compute_bootstrap_interval(deltas)
    assert metrics.compute_bootstrap_interval([0, 0]) == (0, 0)

"""The hybrid tracker's state reliability and re-detection, and accuracy regression tests."""

import cv2
import numpy as np
import pytest

from tracker import Config, State, Tracker
from tracker.box import box_iou, is_visible
from tracker.config import HybridSettings
from tracker.evaluation.metrics import score
from tracker.evaluation.scenes import Scene
from tracker.tracking.confidence import ConfidenceEstimator
from tracker.tracking.network import Prediction
from tracker.tracking.redetector import Redetector
from tracker.video.source import open_source

# Success AUC, slightly below the measured values, as rounding differs between processors.
RENDERED_BASELINE = {"hybrid": 0.8, "l2ecm": 0.8, "tuzel": 0.74}
REAL_BASELINE = {"car": 0.72, "crossing": 0.76, "deer": 0.66, "dog1": 0.83, "tiger1": 0.72}
REAL_BASELINE |= {"davis_dog": 0.64, "davis_tennis": 0.7, "face": 0.68, "motor_rolling": 0.6}


def track_clip(frames, box, tracker=None):
    tracker, frames = tracker or Tracker(), iter(frames)
    return [tracker.init(next(frames), box), *map(tracker.update, frames)]


def compute_success_auc(results, ground_truth):
    return score([result.box for result in results], ground_truth).success_auc


def is_target_found(results, ground_truth):
    return any(
        result.state != State.LOST and box_iou(result.box, true_box) > 0.3
        for result, true_box in zip(results, ground_truth, strict=True)
    )


@pytest.mark.parametrize(("method", "min_auc"), RENDERED_BASELINE.items())
def test_rendered_baseline(method, min_auc):
    scenes = [Scene(seed=seed, length=150) for seed in range(3)]
    scores = [
        compute_success_auc(
            track_clip(scene, scene.first_box, Tracker(method=method)), scene.ground_truth
        )
        for scene in scenes
    ]
    assert np.mean(scores) > min_auc


def load_sequence(real_data, name, end=None):
    directory = real_data / "sequences" / name
    rows = (directory / "groundtruth_rect.txt").read_text().replace(",", " ").splitlines()
    ground_truth = np.loadtxt(rows)[:end] - (1, 1, 0, 0)
    with open_source(
        next(directory.glob("video.*"), directory / "img"), end=len(ground_truth)
    ) as source:
        return [frame.image for frame in source], ground_truth


@pytest.mark.parametrize(("name", "min_auc"), REAL_BASELINE.items())
def test_real_baseline(real_data, name, min_auc):
    frames, ground_truth = load_sequence(real_data, name)
    assert compute_success_auc(track_clip(frames, ground_truth[0]), ground_truth) > min_auc


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("event", ["full_occlusion", "leaves_frame"])
def test_hidden_target_is_redetected_and_distractor_is_rejected(event, seed):
    scene = Scene(seed=seed, length=200, **{event: True})
    results, hidden = (
        track_clip(scene, scene.first_box),
        np.flatnonzero(~is_visible(scene.ground_truth)),
    )
    assert np.mean([results[index].state == State.TRACKING for index in hidden]) <= 0.1
    after_return = slice(hidden[-1] + 1, hidden[-1] + 16)
    assert is_target_found(results[after_return], scene.ground_truth[after_return])


@pytest.mark.parametrize("wide_search", [True, False])
def test_distant_target_is_redetected_only_with_wide_search(wide_search):
    scene = Scene(distractor=False, occluder=False)
    frames = [
        *map(scene.render_frame, range(10)),
        *[scene.render_frame(0) * 0] * 15,
        *map(scene.render_frame, range(120, 135)),
    ]
    tracker = Tracker(Config(hybrid=HybridSettings(wide_search=wide_search)))
    assert (
        is_target_found(
            track_clip(frames, scene.first_box, tracker)[-15:], scene.ground_truth[120:135]
        )
        == wide_search
    )


def test_redetection_jump_does_not_inflate_velocity():
    scene, tracker = Scene(distractor=False, occluder=False), Tracker()
    track_clip(
        [scene.render_frame(0)] * 10 + [scene.render_frame(0) * 0] * 15, scene.first_box, tracker
    )
    frame, ground_truth = scene.render_frame(120), scene.ground_truth[120]
    assert any(box_iou(tracker.update(frame).box, ground_truth) > 0.3 for _ in range(15))
    assert box_iou(tracker.expected(2), ground_truth) > 0.3


def test_uncertain_frames_alternate_local_and_global_search(monkeypatch):
    scene, calls = Scene(distractor=False, occluder=False), []
    tracker, noise = Tracker(), np.random.default_rng(0).integers(0, 256, (45, 80, 3), np.uint8)
    track_clip([scene.render_frame(0)] * 3, scene.first_box, tracker)
    for name in ("propose_from_tile", "is_local_distractor", "verify_proposal"):

        def record_call(*arguments, name=name, method=getattr(Redetector, name)):  # noqa: B008
            calls[-1].append(name)
            return method(*arguments)

        monkeypatch.setattr(Redetector, name, record_call)
    for _ in range(30):
        calls.append([])
        tracker.update(cv2.resize(noise, scene.render_frame(0).shape[1::-1]))
    assert max(map(len, calls)) == 2
    assert sum("propose_from_tile" in frame for frame in calls) >= 15
    # Every evaluation of the local candidate calls `is_local_distractor`.
    assert all(any("is_local_distractor" in frame for frame in calls[k : k + 3]) for k in range(28))


def test_models_are_not_updated_during_occlusion():
    scene = Scene(distractor=False)
    frame, (x, y, width, height) = scene.render_frame(0), map(round, scene.first_box)
    occluded = frame.copy()
    occluded[y - 9 : y + height + 9, x - 9 : x + width + 9] = frame[-height - 18 :, : width + 18]
    results = track_clip([frame] * 10 + [occluded] * 200 + [frame] * 15, scene.first_box)
    assert max(result.confidence for result in results[10:20]) < 0.25
    assert {result.state for result in results[20:210]} == {State.LOST}
    assert results[-1].confidence == pytest.approx(results[9].confidence, abs=0.01)
    assert box_iou(results[-1].box, scene.first_box) > 0.85


def test_resize_false_fixes_box_size():
    scene = Scene(length=40, period=100)
    results = track_clip(
        scene, scene.first_box, Tracker(Config(hybrid=HybridSettings(resize=False)))
    )
    assert {result.box[2:] for result in results} == {scene.first_box[2:]}


def test_confidence_recovers_gradually_after_absence():
    estimator = ConfidenceEstimator()
    (absent, moderate) = (Prediction(np.zeros(4), *logits) for logits in ((-8, 0), (3, 1.2)))
    initial_confidence = estimator.update(moderate, 0.5, 1)
    while_absent = [estimator.update(absent, 0.1, 1) for _ in range(60)]
    assert while_absent[0] < 0.2
    assert max(while_absent[1:]) < 0.1
    after_reappearance = [estimator.update(moderate, 0.5, 1) for _ in range(60)]
    assert after_reappearance == sorted(after_reappearance)
    assert after_reappearance[0] < 0.5 < after_reappearance[-1] < initial_confidence


def test_state_is_not_tracking_after_shot_cut(real_data):
    frames, ground_truth = load_sequence(real_data, "human3", 50)
    other_frames = (
        cv2.resize(frame, frames[0].shape[1::-1])
        for frame in load_sequence(real_data, "dog1", 300)[0]
    )
    results = track_clip([*frames, *other_frames], ground_truth[0])
    assert np.mean([result.state == State.TRACKING for result in results[50:]]) <= 0.02

import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from tests.recognition.reference import compute_packed_log_covariance
from tests.recognition.synthetic import render_background, render_park, render_person_example
from tracker import local_log_covariance
from tracker.box import box_iou
from tracker.errors import InputError
from tracker.features.cues import compute_cue_planes
from tracker.recognition import blocks, detector_training
from tracker.recognition.blocks import LAYOUTS, Layout, compress_gamma
from tracker.recognition.datasets import read_people
from tracker.recognition.det_curve import DetCurve
from tracker.recognition.detector import (
    LinearModel,
    PersonDetector,
    detect_people,
    suppress_non_maxima,
)
from tracker.recognition.estimators import PersonClassifier
from tracker.recognition.pyramid import generate_pyramid
from tracker.video.source import open_source

NOISE = np.random.default_rng(0).integers(0, 256, (200, 130), np.uint8)


def test_paper_layout_matches_twelve_reference_block_covariances(monkeypatch):
    monkeypatch.setattr(blocks, "_L2ECM_RELATIVE_EPSILON", 0)
    layout, example = LAYOUTS["paper"], NOISE[:160, :96]
    cues = np.dstack(compute_cue_planes(compress_gamma(example), layout.cues))
    l2ecm = local_log_covariance(cues, layout.window, epsilon=1e-5)
    corners = [(top, left) for top in (16, 48, 80, 112) for left in (16, 32, 48)]
    expected = [
        compute_packed_log_covariance(l2ecm[y:, x:][1:32:2, 1:32:2], 1e-2) for y, x in corners
    ]
    assert layout.length == 1440
    assert_allclose(layout.describe_example(example), np.ravel(expected), atol=2e-3)


@pytest.mark.parametrize("layout", [*LAYOUTS.values(), Layout(block=24, step_x=24, step_y=16)])
def test_scan_scores_match_cropped_window_scores(layout):
    weights = np.random.default_rng(0).normal(size=layout.length).astype(np.float32)
    detector = PersonDetector(layout, near=LinearModel(weights, 2), far=LinearModel(0 * weights, 7))
    scores, _ = next(detector.scan(NOISE))
    assert scores.shape == (10, 9)
    assert (next(detector.scan(NOISE, first_scale=0.9))[0] == 7).all()
    for row, column in [(2, 2), (7, 3), (4, 6)]:
        example = NOISE[8 * row - 16 :, 8 * column - 16 :][:160, :96]
        assert scores[row, column] == pytest.approx(detector.score_example(example), abs=0.02)


def test_pyramid_downsamples_until_no_window_fits():
    levels = list(generate_pyramid(np.zeros((600, 300), np.uint8), scale_step=2))
    assert [level.shape for level, _ in levels] == [(600, 300), (300, 150), (150, 75)]
    assert_array_equal([scale for _, scale in levels], [[1, 1], [2, 2], [4, 4]])


@pytest.mark.parametrize("scale", [1, 3])
def test_bundled_model_detects_synthetic_pedestrians(scale):
    image, ground_truth = render_park(scale)
    actual = sorted(box for box, _ in detect_people(image)[: len(ground_truth)])
    assert box_iou(np.array(actual), np.array(ground_truth)).min() > 0.6


@pytest.mark.parametrize("level", [0, 255])
def test_blank_image_has_no_detections(level):
    assert detect_people(np.full((128, 64, 3), level, np.uint8)) == []


def test_detection_does_not_import_scikit_learn():
    script = (
        "import sys, numpy; from tracker.recognition.detector import detect_people;"
        "detect_people(numpy.zeros((128, 64))); sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_nms_merges_duplicates_keeps_neighbours_and_drops_parts_and_isolated_boxes():
    def make_cluster(*box):
        return [np.add(box, [shift, 0, shift, 0]) for shift in (-1, 0, 1)]

    neighbour, legs, body = (
        make_cluster(22, 0, 52, 90),
        make_cluster(8, 50, 22, 90),
        make_cluster(0, 0, 30, 90),
    )
    isolated = [100, 0, 130, 90]
    scores = np.array([1, 1, 1, 1.5, 1.5, 1.5, 2, 2, 2, 3])
    actual = suppress_non_maxima(np.array([*neighbour, *legs, *body, isolated]), scores)
    assert actual == [((0, 0, 30, 90), 2), ((22, 0, 30, 90), 1)]


@given(st.lists(st.integers(-5, 5), min_size=1), st.floats(0, 1))
def test_det_threshold_is_lowest_within_false_positive_rate(background, rate):
    curve = DetCurve(np.arange(-5, 5), np.sort(background))
    threshold, allowed = curve.get_threshold(rate), rate * len(background)
    assert np.sum(curve.negative_scores > threshold) <= allowed
    assert threshold == -np.inf or np.sum(curve.negative_scores >= threshold) > allowed
    assert curve.get_miss_rate(rate) == np.mean(curve.positive_scores <= threshold)


def test_mirror_augmentation_generalises_to_flipped_examples():
    def render_diagonal(seed):
        image = render_background(seed, 96, 160)
        return cv2.line(image, (25, 130), (70, 30), (0, 0, 0), 9)

    images = [render_diagonal(0), render_diagonal(1), render_background(2, 64, 128)]
    without_mirror, with_mirror = (
        PersonClassifier(rounds=0, cost=3, mirror=mirror).fit(images, [1, 1, 0])
        for mirror in (False, True)
    )
    mirrored = [render_diagonal(0)[:, ::-1]]
    assert with_mirror.predict(mirrored) == 1
    assert without_mirror.predict(mirrored) == 0


def test_training_generalises_and_mining_lowers_maximum_negative_score(monkeypatch, tmp_path):
    monkeypatch.setattr(detector_training, "_NEGATIVES_PER_ROUND", 40)
    people, backgrounds = (
        [render_person_example(i) for i in range(10)],
        [render_background(i) for i in range(4)],
    )
    labels = [1] * len(people) + [0] * len(backgrounds)
    baseline, mined = (
        clone(PersonClassifier(rounds=rounds, cost=3)).fit(people + backgrounds, labels)
        for rounds in (0, 2)
    )
    baseline_curve, mined_curve = (
        DetCurve.from_detector(c.detector_, people, backgrounds) for c in (baseline, mined)
    )
    assert mined_curve.negative_scores[-1] < baseline_curve.negative_scores[-1] - 0.1

    test_images = [
        render_person_example(50),
        render_background(50, 64, 128),
        render_person_example(51),
        render_background(51, 96, 160),
    ]
    assert mined.predict(test_images).tolist() == [1, 0, 1, 0]
    mined.detector_.save(tmp_path / "model.npz")
    loaded = PersonDetector.load(tmp_path / "model.npz")
    assert [loaded.score_example(image) for image in test_images] == mined.decision_function(
        test_images
    ).tolist()


@pytest.mark.parametrize(
    ("call", "message_pattern"),
    [
        (lambda: detect_people(NOISE[:127]), "130x127 pixels, smaller than the 64x128 window"),
        (lambda: detect_people(None), "NumPy array"),
        (lambda: Layout().describe_example(NOISE), "at most 96x160"),
        (lambda: Layout(block=20), "`block` must be a multiple of 8"),
        (lambda: Layout(cues=("I",) * 6), "29 channels"),
        (
            lambda: PersonDetector(Layout(), *[LinearModel(np.zeros(3), 0)] * 2),
            "needs 3465 weights",
        ),
        (lambda: PersonDetector.load().detect(NOISE, min_height=0), "must be positive"),
        (lambda: PersonDetector.load().detect(NOISE, min_height=1), "raise the minimum height"),
        (lambda: PersonDetector.load().detect(NOISE, scale_step=1), "scale_step"),
        (lambda: PersonDetector.load().detect(NOISE, threshold=np.nan), "threshold"),
        (lambda: PersonClassifier().fit([NOISE], [0]), "both must occur"),
        (lambda: DetCurve.from_detector(PersonDetector.load(), [], [NOISE]), "at least one person"),
    ],
)
def test_invalid_input_raises(call, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        call()


def test_bundled_model_miss_rate_on_real_data(real_data):
    curve = DetCurve.from_detector(
        PersonDetector.load(), *read_people(real_data / "people" / "test")
    )
    assert curve.get_miss_rate(1e-3) < 0.04
    assert curve.get_miss_rate(1e-4) < 0.1


@pytest.mark.parametrize(
    ("clip", "box"), [("mall/video.mpg", (73, 48, 24, 68)), ("crossing/img", (204, 150, 17, 50))]
)
def test_small_real_pedestrians_are_detected_in_first_frame(real_data, clip, box):
    with open_source(real_data / "sequences" / clip) as frames:
        actual = np.array([person.box for person in detect_people(next(iter(frames)).image)])
    assert box_iou(actual, np.broadcast_to(box, actual.shape)).max() > 0.6

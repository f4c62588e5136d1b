import cv2
import numpy as np
import pytest

from tracker.video.shot_cuts import (
    DECISION_DELAY_FRAMES,
    ShotCutDetector,
    detect_shot_cuts,
    find_shot_cuts,
)
from tracker.video.writer import VideoWriter

WIDTH, HEIGHT = 192, 144


def render_shot(seed, speeds_px):
    """Return a pan over a random scene: one BGR frame per item of `speeds_px`."""
    noise = np.random.default_rng(seed).integers(0, 200, (12, 100, 3), np.uint8)
    scene = cv2.resize(noise, (1200, HEIGHT), interpolation=cv2.INTER_CUBIC)
    return [scene[:, left : left + WIDTH].copy() for left in np.cumsum(speeds_px)]


def detect_cuts(images):
    return detect_shot_cuts(enumerate(images))


@pytest.mark.parametrize("seed", range(10))
def test_cuts_between_moving_shots_of_random_length_are_exact(seed):
    generator = np.random.default_rng(seed)
    lengths = generator.integers(2, 20, 4)
    images = [
        image
        for index, length in enumerate(lengths)
        for image in render_shot((seed, index), [generator.integers(8)] * length)
    ]
    assert detect_cuts(images) == np.cumsum(lengths)[:-1].tolist()


@pytest.mark.parametrize("speeds_px", [[40] * 20, [0] * 9 + [35] * 9 + [0] * 9, [0, 0, 0, 16] * 6])
def test_pan_is_not_a_cut(speeds_px):
    assert detect_cuts(render_shot(0, speeds_px)) == []


@pytest.mark.parametrize("speed_px", [0, 6])
@pytest.mark.parametrize(("gain", "length"), [(2, 1), (4, 2), (4, 3), (255, 2)])
def test_flash_is_not_a_cut(speed_px, gain, length):
    images = render_shot(0, [speed_px] * 20)
    for index in range(8, 8 + length):
        images[index] = cv2.convertScaleAbs(images[index], alpha=gain, beta=60)
    assert detect_cuts(images) == []


def test_fade_through_black_is_a_cut_only_if_the_scene_changes():
    gains = np.abs(np.linspace(-1, 1, 21))
    first, second = (render_shot(seed, [1] * 21) for seed in (0, 1))
    for images, expected in ((first, []), (first[:10] + second[10:], [11])):
        faded = [(image * gain).astype(np.uint8) for image, gain in zip(images, gains, strict=True)]
        assert detect_cuts(faded) == expected


def test_live_detector_reports_a_cut_after_a_fixed_delay():
    detector, images = ShotCutDetector(), render_shot(0, [2] * 10) + render_shot(1, [2] * 10)
    cuts = {index: detector.update(2 * index, image) for index, image in enumerate(images)}
    assert {index: cut for index, cut in cuts.items() if cut} == {10 + DECISION_DELAY_FRAMES: 20}
    assert detector.flush() == []


def test_cuts_of_a_recording_are_listed_within_a_range(tmp_path):
    with VideoWriter(path := tmp_path / "a.mp4", (WIDTH, HEIGHT), 25) as writer:
        for seed in range(3):
            for image in render_shot(seed, [3] * 10):
                writer.write(image)
    assert find_shot_cuts(path) == [10, 20]
    assert find_shot_cuts(path, start=10, end=21) == [20]

"""The error of gravitational acceleration, as `l2ecm measure` estimates it from rendered throws."""

import argparse
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from benchmarks.arguments import add_config_options, get_config
from benchmarks.smoke import select_size
from tracker import VideoWriter, measure, new_project, track_project
from tracker.box import Box
from tracker.evaluation.scenes import sprites
from tracker.project.calibration import Scale

GRAVITY_M_S2 = 9.81
FRAME_SIZE, PX_PER_M, BALL_RADIUS_PX = (800, 450), 200, 14
RULER = Scale((10.0, 400.0), (310.0, 400.0), 1.5)
FLIGHT_DURATION_S = 1.05
SUPERSAMPLING_FACTOR, MOTION_BLUR_SAMPLES, EXPOSURE_S = 4, 3, 1 / 500
SEED_COUNT = select_size(5, 1)
CASES = frozendict(
    {
        "30 fps": {},
        "60 fps": {"fps": 60},
        "20 to 60 fps, variable": {"has_variable_frame_rate": True},
        "240 fps, played at 30": {"fps": 240, "playback_fps": 30},
    }
)


@dataclass(frozen=True)
class Throw:
    """A striped ball in projectile motion above a ruler, with motion blur and sensor noise.

    Attributes:
        seed: Selects the background, the initial velocity and the variable frame intervals.
        fps: The capture frame rate.
        playback_fps: The file's frame rate, if it differs from `fps` (slow motion).
        has_variable_frame_rate: Whether the frame rate varies, from 20 to 60 fps.
    """

    seed: int = 0
    fps: float = 30
    playback_fps: float | None = None
    has_variable_frame_rate: bool = False

    @cached_property
    def times_s(self):
        intervals_s = np.random.default_rng(self.seed).uniform(1 / 60, 1 / 20, 1000)
        times_s = (
            np.r_[0, intervals_s.cumsum()]
            if self.has_variable_frame_rate
            else np.arange(1000) / self.fps
        )
        return times_s[times_s <= FLIGHT_DURATION_S]

    def create_project(self, path, config=None):
        """Write the video to `path`; return an untracked project with a keyframe and a scale."""
        self._write_video(path)
        project = new_project(path, settings=config)
        diameter_px = 2 * BALL_RADIUS_PX
        project.set_keyframe(0, 0, Box.from_centre(*self._get_centre(0), diameter_px, diameter_px))
        project.rename(0, "ball")
        capture_fps = self.fps if self.playback_fps else None
        project.calibration = project.calibration.changed(scale=RULER, capture_fps=capture_fps)
        return project

    def _get_centre(self, time_s):
        velocity_x, velocity_y = 2.6 + 0.1 * self.seed, 5.3 - 0.05 * self.seed
        height_m = velocity_y * time_s - GRAVITY_M_S2 * time_s**2 / 2
        return np.array([70 + PX_PER_M * velocity_x * time_s, 360 - PX_PER_M * height_m])

    def _write_video(self, path):
        background = sprites.render_landscape(*FRAME_SIZE, np.random.default_rng(self.seed))
        for decimetre in range(15):
            colour = (250, 250, 250) if decimetre % 2 else (30, 30, 30)
            background[396:404, 10 + 20 * decimetre : 30 + 20 * decimetre] = colour
        file_fps = self.playback_fps or self.fps
        with VideoWriter(path, FRAME_SIZE, file_fps) as writer:
            for time_s in self.times_s:
                image = self._render_frame(background, time_s)
                noise = cv2.randn(np.empty_like(image), (128,) * 3, (2,) * 3)
                noisy_image = cv2.addWeighted(image, 1, noise, 1, -128)
                writer.write(noisy_image, time_s * self.fps / file_fps)

    def _render_frame(self, background, time_s):
        image, side = background.copy(), 2 * BALL_RADIUS_PX + 12
        left, top = (self._get_centre(time_s) - side / 2).astype(int)
        patch = image[top : top + side, left : left + side]
        upsampled = patch.repeat(SUPERSAMPLING_FACTOR, 0).repeat(SUPERSAMPLING_FACTOR, 1)
        ys, xs = (np.indices(upsampled.shape[:2]) + 0.5) / SUPERSAMPLING_FACTOR
        samples = []
        for sample_time_s in time_s + EXPOSURE_S * np.linspace(-0.5, 0.5, MOTION_BLUR_SAMPLES):
            x, y = self._get_centre(sample_time_s) - (left, top)
            angle = 2 * sample_time_s
            is_stripe = np.abs((xs - x) * np.cos(angle) + (ys - y) * np.sin(angle)) < 3
            is_ball = np.hypot(xs - x, ys - y) < BALL_RADIUS_PX
            ball = np.where(is_stripe[..., None], (245, 245, 245), (30, 70, 230))
            samples.append(np.where(is_ball[..., None], ball, upsampled))
        patch[:] = cv2.resize(np.mean(samples, axis=0), (side, side), interpolation=cv2.INTER_AREA)
        return image


def estimate_acceleration(throw, config):
    """Return ay of the fitted parabola, and the mean, median and deviation of the per-frame ay."""
    with tempfile.TemporaryDirectory() as directory:
        project = throw.create_project(Path(directory, "throw.mp4"), config)
        track_project(project)
        motion = measure(project).motions[0]
    ay = motion.acceleration[:, 1]
    return motion.parabola.ay, np.nanmean(ay), np.nanmedian(ay), np.nanstd(ay)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_config_options(parser)
    config = get_config(parser.parse_args())
    print(f"Error of g in percent, over {SEED_COUNT} throws per case")
    for name, case in CASES.items():
        throws = (Throw(seed, **case) for seed in range(SEED_COUNT))
        estimates = np.array([estimate_acceleration(throw, config) for throw in throws])
        parabola_error, mean_error, median_error = 100 * abs(
            estimates[:, :3] / -GRAVITY_M_S2 - 1
        ).max(axis=0)
        deviation = 100 * estimates[:, 3].mean() / GRAVITY_M_S2
        print(
            f"{name:22} max error: parabola {parabola_error:.2f}, mean of ay {mean_error:.2f}, "
            f"median of ay {median_error:.2f}; per-frame standard deviation {deviation:.1f}"
        )


if __name__ == "__main__":
    main()

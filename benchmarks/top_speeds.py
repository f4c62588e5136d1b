"""The top speed that `l2ecm measure` reports for a tracked sequence, relative to the true one.

The true top speed is that of the ground-truth centres after a Savitzky-Golay filter of 9 frames.
"""

import argparse

import numpy as np

from benchmarks import sequences
from benchmarks.arguments import add_config_options, add_split_option, get_config
from tracker import measure, new_project, track_project
from tracker.box import is_visible
from tracker.outputs.measuring.smoothing import smooth_trajectory
from tracker.project.track import find_true_ranges
from tracker.video.frames import Span

REFERENCE_WINDOW_LENGTH = 9
MAX_RATIO = 1.5


def compute_speed_ratios(name, frame_count, config):
    """Return the ratios of `top_speed`, and of the maximum `speed` including uncertain frames."""
    ground_truth = sequences.read_ground_truth(name)[:frame_count]
    span = Span(0, len(ground_truth))
    project = new_project(sequences.get_video_path(name), span=span, settings=config)
    project.set_keyframe(0, 0, tuple(ground_truth[0]))
    track_project(project)
    measurement = measure(project, camera="still")
    ground_truth = ground_truth[measurement.parameters.frames]
    centres = ground_truth[:, :2] + ground_truth[:, 2:] / 2
    runs = find_true_ranges(is_visible(ground_truth))
    expected = smooth_trajectory(measurement.times_s, centres, runs, REFERENCE_WINDOW_LENGTH)
    motion = measurement.motions[0]
    actual_speeds = motion.top_speed, np.fmax.reduce(motion.speed)
    return actual_speeds / np.nanmax(np.linalg.norm(expected.velocity, axis=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_config_options(parser)
    add_split_option(parser, "tuning")
    parser.add_argument("--frames", type=int, default=200, help="from the start of each sequence")
    options = parser.parse_args()
    names, config = sequences.list_names(options.split), get_config(options)
    ratios = np.array([compute_speed_ratios(name, options.frames, config) for name in names])
    for title, column in zip(("top_speed", "speed on any frame"), ratios.T, strict=True):
        excessive = [f"{names[i]} {column[i]:.2f}" for i in np.flatnonzero(column > MAX_RATIO)]
        print(
            f"{title}: median ratio {np.nanmedian(column):.2f}; over {MAX_RATIO} on "
            f"{len(excessive)} of {len(names)} sequences: {', '.join(excessive)}"
        )


if __name__ == "__main__":
    main()

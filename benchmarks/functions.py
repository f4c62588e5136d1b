"""CPU time of every public function on a small and a large input.

The last column is the large input's time per unit divided by the small input's. A value above 1
indicates superlinear scaling.
"""

import argparse
import tempfile
from collections import deque
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import tracker
from benchmarks.arguments import add_config_options, get_config
from benchmarks.smoke import select_size
from benchmarks.synthetic_video import FPS, PERIOD_FRAMES, write_video
from benchmarks.timing import measure_min_cpu_times
from tracker import quadratic, spd
from tracker.app.overlay import Overlay
from tracker.evaluation.metrics import score
from tracker.evaluation.scenes import Scene
from tracker.recognition.detector import detect_people

IMAGE_SIZES = ((160, 128), select_size((1920, 1080), (192, 144)))
MATRIX_COUNTS = (10, select_size(100_000, 20))
FRAME_COUNTS = (PERIOD_FRAMES, select_size(3000, 300))
VIDEO_SIZE = select_size((640, 360), (160, 90))
ROUND_COUNT = select_size(2, 1)
DEFAULT_CONFIG_PATH = Path(__file__).parents[1] / "configs" / "default.yaml"


def consume_iterator(iterator):
    deque(iterator, maxlen=0)


def build_image_calls(size):
    image = Scene(width=size[0], height=size[1]).render_frame(0)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    tensors = quadratic.structure_tensor(grey)
    calls = [
        partial(tracker.l2ecm_image, image),
        partial(tracker.local_log_covariance, image),
        partial(detect_people, image),
        partial(quadratic.structure_tensor, grey),
        partial(quadratic.energy_tensor, grey),
        partial(quadratic.teager_kaiser, grey),
        partial(quadratic.harris, tensors),
        partial(quadratic.foerstner, tensors),
    ]
    return grey.size, {call.func.__name__: call for call in calls}


def build_matrix_calls(matrix_count):
    samples = np.random.default_rng(0).normal(size=(2, matrix_count, 5, 10))
    a, b = samples @ samples.mT
    calls = [
        partial(spd.logm, a),
        partial(spd.expm, a),
        partial(spd.vectorise, a),
        partial(spd.log_euclidean_mean, a),
        partial(spd.affine_invariant_mean, a),
        partial(spd.log_euclidean_distance, a, b),
        partial(spd.affine_invariant_distance, a, b),
        partial(spd.log_euclidean_geodesic, a, b, 0.3),
        partial(spd.affine_invariant_geodesic, a, b, 0.3),
        partial(spd.log_product, a, b),
        partial(spd.power, a, 0.5),
        partial(spd.unvectorise, spd.vectorise(a)),
    ]
    return matrix_count, {call.func.__name__: call for call in calls}


def build_video_calls(directory, config, frame_count):
    video_path, project_path, labels_path = (
        directory / f"{frame_count}.{extension}" for extension in ("mp4", "l2ecm", "txt")
    )
    output_path = directory / "out.mp4"
    box = write_video(video_path, VIDEO_SIZE, frame_count, megabits_per_s=1)
    with tracker.open_source(video_path, end=PERIOD_FRAMES) as source:
        images = [frame.image for frame in source] * (frame_count // PERIOD_FRAMES)

    def decode_video():
        with tracker.open_source(video_path) as source:
            consume_iterator(source)

    def encode_video():
        with tracker.VideoWriter(output_path, VIDEO_SIZE, FPS, overwrite=True) as writer:
            consume_iterator(map(writer.write, images))

    def run_tracker(tracker_class):
        instance = tracker_class(config)
        instance.init(images[0], box)
        consume_iterator(map(instance.update, images[1:]))

    def track_images():
        return tracker.track_frames(images, [box], partial(tracker.Tracker, config))

    def create_tracked_project():
        project = tracker.new_project(video_path, settings=config)
        project.set_keyframe(0, 0, box)
        tracker.track_project(project)
        return project

    project, tracked_frames = create_tracked_project(), list(track_images())
    boxes = project.targets[0].track.boxes
    return frame_count, {
        "load_config": partial(tracker.load_config, DEFAULT_CONFIG_PATH),
        "warm_up": partial(tracker.warm_up, config),
        "open_source": decode_video,
        "VideoWriter": encode_video,
        "Tracker": partial(run_tracker, tracker.Tracker),
        "OpenCVTracker": partial(run_tracker, tracker.OpenCVTracker),
        "track_frames": lambda: consume_iterator(track_images()),
        "Overlay": lambda: consume_iterator(map(Overlay().draw, tracked_frames)),
        "new_project": partial(tracker.new_project, video_path),
        "track_project": create_tracked_project,
        "save_project": partial(tracker.save_project, project, project_path),
        "load_project": partial(tracker.load_project, project_path),
        "measure": partial(tracker.measure, project),
        "export": partial(tracker.export, project, "mot", labels_path, overwrite=True),
        "import_annotation": partial(tracker.import_annotation, video_path, labels_path),
        "render": partial(tracker.render, project, "blur", output_path, overwrite=True),
        "score": partial(score, boxes + 1, boxes),
    }


def compare_sizes(unit, build_calls, sizes):
    """Print the time of each call at both `sizes`, and return the names of the calls."""
    (small_count, small_calls), (large_count, large_calls) = map(build_calls, sizes)
    print(f"{f'ms, by number of {unit}':26}{small_count:10,}{large_count:12,}")
    for name in small_calls:
        small_ms, large_ms = 1e3 * measure_min_cpu_times(
            small_calls[name], large_calls[name], round_count=ROUND_COUNT
        )
        ratio = large_ms / large_count / (small_ms / small_count)
        print(f"  {name:26}{small_ms:8.2f}{large_ms:12.2f}{ratio:8.2f}", flush=True)
    return set(small_calls)


def list_public_functions():
    spd_names = [
        name
        for name, value in vars(spd).items()
        if getattr(value, "__module__", "") == spd.__name__
    ]
    return {
        name for name in (*tracker.__all__, *quadratic.__all__, *spd_names) if name[0].islower()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_config_options(parser)
    config = get_config(parser.parse_args())
    timed_names = compare_sizes("pixels", build_image_calls, IMAGE_SIZES)
    timed_names |= compare_sizes("matrices", build_matrix_calls, MATRIX_COUNTS)
    with tempfile.TemporaryDirectory() as directory:
        build_calls = partial(build_video_calls, Path(directory), config)
        timed_names |= compare_sizes("frames", build_calls, FRAME_COUNTS)
    if missing_names := list_public_functions() - timed_names:
        raise SystemExit(f"Public functions with no benchmark: {', '.join(sorted(missing_names))}")


if __name__ == "__main__":
    main()

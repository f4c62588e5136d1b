"""Wall time of every command, start-up included, on a small and a large rendered input."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.arguments import add_method_option
from benchmarks.smoke import select_size
from benchmarks.synthetic_video import L2ECM_COMMAND, PERIOD_FRAMES, format_box, write_video
from tests.recognition import synthetic
from tracker.evaluation.scenes import Scene


class Workload(NamedTuple):
    name: str
    video_size: tuple[int, int]
    frame_count: int
    image_size: tuple[int, int]
    images_per_class: int


WORKLOADS = (
    Workload("small", (176, 144), 30, (176, 144), 4),
    *select_size([Workload("large", (1920, 1080), 600, (3840, 2160), 100)], []),
)
TARGET_COUNTS = (1, 4, 16)
MULTI_TARGET_FRAME_COUNT = select_size(300, 5)
# The minimum of two rounds excludes compilation.
ROUND_COUNT = select_size(2, 1)
# Order matters: later commands read the outputs of earlier ones.
COMMANDS = (
    "track clip.mp4 --key 0,0,{box} --method {method} --project clip.l2ecm --no-window --force",
    "track clip.mp4 --box {box} --method {method} --video out.mp4 --no-window --force",
    "measure clip.l2ecm --out measured --force",
    "export clip.l2ecm --format mot --out gt.txt --force",
    "export clip.l2ecm --format yolo --frames --every 10 --out dataset --force",
    "import clip.mp4 gt.txt --project imported.l2ecm --force",
    "render clip.l2ecm --effect overlay --out out.mp4 --force",
    "evaluate clip.mp4 --truth ground_truth.txt --end {frame_count} --method {method} --fresh",
    "features image.jpg --out out.npy --force",
    "features image.jpg --out out.png --force",
    "detect mark image.jpg --out out.png --force",
    "detect train people --out people.npz --rounds 1 --force",
    "detect evaluate people --model people.npz",
    "texture train textures --out textures.npz --force",
    "texture predict textures.npz image.jpg",
    "texture evaluate textures --splits 2",
)
DEMO_COMMAND = "demo --method {method} --no-window"


def report_command_time(directory, title, arguments, *, is_first_run=False):
    """Print the minimum wall time of `l2ecm ARGUMENTS`; a first run has an empty kernel cache."""
    command = [*L2ECM_COMMAND, *arguments.split()]
    environment = dict(os.environ)
    if is_first_run:
        environment["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=directory)
    durations_s = []
    for _ in range(1 if is_first_run else ROUND_COUNT):
        start_s = time.perf_counter()
        process = subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True
        )
        durations_s.append(time.perf_counter() - start_s)
        if process.returncode:
            raise SystemExit(f"l2ecm {arguments} failed: {process.stderr}")
    print(f"{min(durations_s):6.2f} s  {title}", flush=True)


def write_inputs(directory, workload):
    """Write the files that `COMMANDS` read, and return the video's initial box."""
    box = write_video(directory / "clip.mp4", workload.video_size, workload.frame_count)
    width, height = workload.video_size
    scene = Scene(width=width, height=height, length=workload.frame_count, period=PERIOD_FRAMES)
    np.savetxt(directory / "ground_truth.txt", scene.ground_truth, "%.2f", ",")
    width, height = workload.image_size
    cv2.imwrite(directory / "image.jpg", Scene(width=width, height=height).render_frame(0))
    seeds = range(workload.images_per_class)
    synthetic.write_images(directory / "people/people", map(synthetic.render_person_example, seeds))
    synthetic.write_images(directory / "people/background", map(synthetic.render_background, seeds))
    for class_name in synthetic.TEXTURES:
        images = (synthetic.render_texture(class_name, seed) for seed in seeds)
        synthetic.write_images(directory / "textures" / class_name, images)
    return box


def benchmark_start_up(directory, method):
    box = format_box(write_video(directory / "clip.mp4", (640, 360), MULTI_TARGET_FRAME_COUNT))
    track = f"track clip.mp4 --method {method} --no-window --csv -"
    track_two_frames = f"{track} --box {box} --end 2"
    report_command_time(directory, "--help", "--help")
    if select_size(True, False):
        title = "track, two frames, empty kernel cache"
        report_command_time(directory, title, track_two_frames, is_first_run=True)
    report_command_time(directory, "track, two frames", track_two_frames)
    for target_count in TARGET_COUNTS:
        title = f"track, {MULTI_TARGET_FRAME_COUNT} frames of 640x360, {target_count} targets"
        arguments = f"{track} --end {MULTI_TARGET_FRAME_COUNT}" + f" --box {box}" * target_count
        report_command_time(directory, title, arguments)
    report_command_time(directory, "demo", DEMO_COMMAND.format(method=method))


def benchmark_workload(directory, workload, method):
    print(workload, flush=True)
    box = format_box(write_inputs(directory, workload))
    for command in COMMANDS:
        arguments = command.format(box=box, frame_count=workload.frame_count, method=method)
        title = arguments.replace(box, "BOX").removesuffix(" --force")
        report_command_time(directory, title, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_method_option(parser)
    method = parser.parse_args().method
    with tempfile.TemporaryDirectory() as directory:
        benchmark_start_up(Path(directory), method)
    for workload in WORKLOADS:
        with tempfile.TemporaryDirectory() as directory:
            benchmark_workload(Path(directory), workload, method)


if __name__ == "__main__":
    main()

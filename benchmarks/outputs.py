"""`l2ecm render` against FFmpeg with the same encoder settings, and the outputs of a long track.

Needs `ffmpeg` on the PATH. Times are those of whole commands, start-up included.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.synthetic_video import L2ECM_COMMAND, PERIOD_FRAMES, write_video
from benchmarks.timing import measure_process
from tracker import State, new_project, save_project
from tracker.evaluation.scenes import Scene
from tracker.project.track import STATE_CODES
from tracker.video.writer import OFFLINE_H264

RENDER_SIZES = ((1920, 1080), (1280, 720))
# Each effect, and the FFmpeg command that encodes the same number of pixels.
EFFECT_BASELINES = frozendict(overlay="ffmpeg", blur="ffmpeg", follow="ffmpeg, cropping")
LONG_TRACK_COMMANDS = frozendict(
    {
        "export csv": "export --format csv",
        "export cvat": "export --format cvat",
        "export coco": "export --format coco",
        "measure": "measure --zone 0,0,80,45 --line 80,0,80,90",
        "render blur": "render --effect blur",
    }
)


def write_project(video_path, size, frame_count):
    """Save a video and a project of its ground-truth boxes, of which one in thirty is "lost"."""
    width, height = size
    write_video(video_path, size, frame_count, megabits_per_s=8 * width / 1920)
    scene = Scene(width=width, height=height, length=PERIOD_FRAMES, period=PERIOD_FRAMES)
    project = new_project(video_path)
    project.set_keyframe(0, 0, scene.first_box)
    track, phases = project.targets[0].track, np.arange(project.frame_count) % PERIOD_FRAMES
    track.boxes[:] = np.array([scene.get_box(index) for index in range(PERIOD_FRAMES)])[phases]
    track.confidence[:] = 1
    track.state_codes[:] = np.where(
        phases // 5 == 15, STATE_CODES[State.LOST], STATE_CODES[State.TRACKING]
    )
    project.targets[0].pending.clear()
    project_path = video_path.with_suffix(".l2ecm")
    save_project(project, project_path)
    return project_path


def write_project_in_subprocess(video_path, size, frame_count):
    """Keep this process small: a child's `ru_maxrss` includes the memory of its parent."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(write_project, video_path, size, frame_count).result()


def compare_with_ffmpeg(directory, size, frame_count, round_count):
    video_path, output_path = directory / "clip.mp4", directory / "out.mp4"
    project_path = write_project_in_subprocess(video_path, size, frame_count)
    codec, codec_options = OFFLINE_H264
    ffmpeg = ["ffmpeg", "-y", "-i", video_path, "-c:v", codec, "-movflags", "+faststart"]
    for name, value in codec_options.items():
        ffmpeg += [f"-{name}", value]
    render = [*L2ECM_COMMAND, "render", project_path, "--out", output_path, "--force"]
    commands = {
        "ffmpeg": [*ffmpeg, output_path],
        "ffmpeg, cropping": [*ffmpeg, "-vf", "crop=ih*9/16:ih", output_path],
    } | {effect: [*render, "--effect", effect] for effect in EFFECT_BASELINES}
    rounds = [
        [measure_process(*command) for command in commands.values()] for _ in range(round_count)
    ]
    min_usages = dict(zip(commands, np.min(rounds, axis=0), strict=True))
    print(f"{frame_count} frames of {size[0]}x{size[1]}")
    for name, (wall_s, cpu_s, peak_mb) in min_usages.items():
        baseline_wall_s, baseline_cpu_s, _ = min_usages[EFFECT_BASELINES.get(name, name)]
        print(
            f"  {name:17}{frame_count / wall_s:5.0f} fps, {baseline_wall_s / wall_s:4.0%} of "
            f"FFmpeg's speed ({baseline_cpu_s / cpu_s:4.0%} by CPU time), {peak_mb:.0f} MB"
        )


def benchmark_long_track(directory, frame_count):
    project_path = write_project_in_subprocess(directory / "long.mp4", (160, 90), frame_count)
    print(f"{frame_count} frames of 160x90")
    for name, arguments in LONG_TRACK_COMMANDS.items():
        suffix = ".mp4" if name.startswith("render") else ""
        output_path = directory / f"{frame_count} {name}{suffix}"
        wall_s, cpu_s, peak_mb = measure_process(
            *L2ECM_COMMAND, *arguments.split(), project_path, "--out", output_path, "--force"
        )
        print(f"  {name:13}{wall_s:6.1f} s ({cpu_s:.1f} s CPU), {peak_mb:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=900, help="length of the FFmpeg comparison")
    parser.add_argument("--rounds", type=int, default=2, help="0 skips the FFmpeg comparison")
    parser.add_argument("--long", type=int, nargs="*", default=[6000, 60_000], metavar="FRAMES")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for size in RENDER_SIZES if options.rounds else ():
            compare_with_ffmpeg(Path(directory), size, options.frames, options.rounds)
        for frame_count in options.long:
            benchmark_long_track(Path(directory), frame_count)


if __name__ == "__main__":
    main()

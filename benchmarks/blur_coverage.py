"""How often the default blur shows a face or a person, and how much of the picture it hides.

Each sequence is tracked as a project in four conditions:
  first    a box on the first frame
  last     a box on the last frame
  jump     a box on the first frame, with the middle third of the video cut out
  absence  the target is painted over for 30 frames and marked absent from the first of them;
           the next box is 30 frames after its return
The row `three shots` joins three face sequences, with one target in each.
A frame shows the target if less than 95% of its ground-truth box is redacted.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks import sequences
from benchmarks.arguments import add_config_options, get_config
from benchmarks.smoke import select_size
from tracker import new_project, track_project
from tracker.box import xywh_to_xyxy
from tracker.outputs.rendering.redaction import plan_redactions
from tracker.outputs.rendering.report import ReportBuilder, compute_union_area
from tracker.outputs.rendering.target_regions import Region
from tracker.video.shot_cuts import find_shot_cuts
from tracker.video.writer import VideoWriter

CONDITIONS = ("first", "last", "jump", "absence")
ABSENCE_FRAMES = 30
MIN_COVERED_FRACTION = 0.95
SEQUENCES = {
    "tuning": {
        "faces": ("dragon_baby", "face", "freeman1", "jumping", "soccer", "surfer"),
        "people": (
            "crossing",
            "group1_1",
            "group3_2",
            "human3",
            "mall",
            "mall_2",
            "mall_front",
            "woman",
        ),
    },
    "test": {
        "faces": ("dudek", "football", "girl", "ironman"),
        "people": (
            "bolt",
            "human6",
            "jogging_1",
            "jogging_2",
            "pedestrian2",
            "person11",
            "singer2",
        ),
    },
}


def create_project(name, condition, frame_count, directory, config):
    """Write the condition's video, and return its tracked project and (frames, 4) ground truth."""
    ground_truth = sequences.read_ground_truth(name)[:frame_count].copy()
    images, count = list(sequences.read_frames(name, len(ground_truth))), len(ground_truth)
    third = count // 3
    if condition == "jump":
        kept = [*range(third), *range(2 * third, count)]
        images, ground_truth = [images[index] for index in kept], ground_truth[kept]
    absent = range(third, third + min(ABSENCE_FRAMES, third // 2 + 1))
    if condition == "absence":
        for index in absent:
            images[index] = paint_over_box(images[index], ground_truth[index])
        ground_truth[absent] = np.nan
    project = write_project(images, directory, config)
    visible = np.flatnonzero(np.isfinite(ground_truth[:, 0]))
    keyframes = [visible[-1 if condition == "last" else 0]]
    if condition == "absence":
        project.set_keyframe(0, absent.start, None)
        keyframes += list(visible[visible >= absent.stop + len(absent)][:1])
    project.set_keyframes((0, frame, ground_truth[frame]) for frame in keyframes)
    track_project(project)
    return project, ground_truth


def create_three_shot_project(names, frame_count, directory, config):
    """Join the sequences at the first one's size, with a target keyed at the start of each."""
    images, boxes, keyframes = [], [], []
    for target_id, name in enumerate(names):
        ground_truth = sequences.read_ground_truth(name)[:frame_count]
        shot = sequences.read_frames(name, len(ground_truth))
        size = (images or shot)[0].shape[1::-1]
        ground_truth = ground_truth * np.tile(np.divide(size, shot[0].shape[1::-1]), 2)
        keyframes.append((target_id, len(images), ground_truth[0]))
        images += [cv2.resize(image, size) for image in shot]
        boxes += list(ground_truth)
    project = write_project(images, directory, config)
    project.set_keyframes(keyframes)
    track_project(project)
    return project, np.array(boxes)


def write_project(images, directory, config):
    with VideoWriter(path := Path(directory) / "clip.mp4", images[0].shape[1::-1], 30) as writer:
        for image in images:
            writer.write(image)
    return new_project(path, settings=config)


def paint_over_box(image, box):
    if np.isnan(box).any():
        return image
    left, top, right, bottom = (
        (xywh_to_xyxy(box) + 0.15 * np.r_[-box[2:], box[2:]]).astype(int).tolist()
    )
    return cv2.rectangle(image.copy(), (left, top), (right, bottom), cv2.mean(image), cv2.FILLED)


def measure_coverage(project, ground_truth):
    """Return (frames, 2): the redacted fractions of the ground-truth box and of the frame."""
    size, rows = project.video.size, []
    shot_cuts = find_shot_cuts(project.video.path)
    for frame, regions in plan_redactions(project, project.targets, shot_cuts, ReportBuilder(size)):
        corners = xywh_to_xyxy(ground_truth[frame]).clip(0, 2 * size)
        box_area = np.prod(corners[2:] - corners[:2])
        inside = [
            Region(*np.clip(region[:4], np.tile(corners[:2], 2), np.tile(corners[2:], 2)), 0)
            for region in regions
        ]
        covered = compute_union_area(inside) / box_area if box_area > 0 else np.nan
        rows.append((covered, compute_union_area(regions) / np.prod(size)))
    return np.array(rows)


def print_row(title, runs):
    covered, redacted = np.concatenate(runs).T
    covered = covered[np.isfinite(covered)]
    shown, mostly_shown = np.mean(covered < MIN_COVERED_FRACTION), np.mean(covered < 0.5)
    print(
        f"{title:16}{len(covered):7}{shown:8.2%}{mostly_shown:14.2%}{redacted.mean():10.1%}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_config_options(parser)
    parser.add_argument("--split", choices=list(SEQUENCES), default="tuning")
    parser.add_argument("--frames", type=int, default=select_size(300, 9), help="Per sequence.")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    config, groups, runs = get_config(options), SEQUENCES[options.split], {}
    print(f"{'':16} frames   shown  mostly shown  redacted")
    for name in (name for names in groups.values() for name in names[: select_size(None, 1)]):
        for condition in CONDITIONS:
            with tempfile.TemporaryDirectory() as directory:
                inputs = create_project(name, condition, options.frames, directory, config)
                runs[name, condition] = measure_coverage(*inputs)
        print_row(name, [runs[name, condition] for condition in CONDITIONS])
    for condition in CONDITIONS:
        print_row(condition, [rows for key, rows in runs.items() if key[1] == condition])
    for group, names in groups.items():
        print_row(group, [rows for key, rows in runs.items() if key[0] in names])
    print_row("all", list(runs.values()))
    with tempfile.TemporaryDirectory() as directory:
        inputs = create_three_shot_project(
            groups["faces"][-3:], options.frames // 3, directory, config
        )
        print_row("three shots", [measure_coverage(*inputs)])


if __name__ == "__main__":
    main()

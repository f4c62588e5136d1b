"""Generates the README's thumbnails from synthetic clips. measure.jpg requires Chromium.

python -m docs.images.make_job_pictures
"""

import os
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.projectile import Throw
from tracker import (
    Box,
    OpenCVTracker,
    Project,
    VideoWriter,
    export,
    measure,
    new_project,
    open_source,
    render,
    track_project,
)
from tracker.box import cxcywh_to_xywh
from tracker.evaluation.scenes import Scene

PANEL_HEIGHT, JPEG_QUALITY, FRAME_INDEX = 180, 80, 40
SCENE = Scene(length=FRAME_INDEX + 10, occluder=False)
CHROMIUM_COMMAND = (
    "chromium --headless --disable-gpu --disable-quic --no-first-run --hide-scrollbars "
    "--disable-background-networking --disable-component-update --disable-sync "
    "--window-size=1132,2100"
)


def save_panels(name: str, *panels: np.ndarray) -> None:
    parts = []
    for panel in panels:
        scale = PANEL_HEIGHT / len(panel)
        parts += [cv2.resize(panel, None, None, scale, scale, cv2.INTER_AREA)]
        parts += [np.full((PANEL_HEIGHT, 6, 3), 255, np.uint8)]
    path = Path(__file__).with_name(f"{name}.jpg")
    cv2.imwrite(path, np.hstack(parts[:-1]), (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))


def generate_measure_image(directory: Path) -> None:
    project = Throw(fps=60).create_project(directory / "throw.mp4")
    track_project(project)
    measure(project, directory / "results")
    command = [*CHROMIUM_COMMAND.split(), f"--user-data-dir={directory / 'profile'}"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [
        f"--screenshot={directory / 'page.png'}",
        (directory / "results/motion.html").as_uri(),
    ]
    subprocess.run(command, check=True, capture_output=True)
    page = cv2.imread(directory / "page.png")
    save_panels("measure", page[92:708, 16:1116], page[1580:2007, 566:1116])


def track_balloons(directory: Path) -> Project:
    with VideoWriter(directory / "clip.mp4", (SCENE.width, SCENE.height), SCENE.fps) as writer:
        for image in SCENE:
            writer.write(image)
    project = new_project(writer.path)
    project.set_keyframes([(0, 0, SCENE.first_box), (1, 0, Box.from_centre(550, 108, 56, 74))])
    project.rename(0, "balloon")
    project.rename(1, "other")
    track_project(project)
    return project


def generate_render_image(project: Project, directory: Path) -> None:
    panels = []
    for effect, targets in (("overlay", None), ("blur", 0), ("follow", 0)):
        render(project, effect, directory / f"{effect}.mp4", targets=targets)
        with open_source(directory / f"{effect}.mp4", start=FRAME_INDEX) as source:
            panels.append(next(source).image)
    save_panels("render", panels[0], panels[1][:, :360], panels[2])


def generate_export_image(project: Project, directory: Path) -> None:
    """Draw the exported frames with the boxes from their YOLO label files."""
    export(project, "yolo", directory / "set", frames=True, every=FRAME_INDEX)
    panels = []
    for path in sorted(directory.glob("set/images/*.jpg")):
        image, labels = cv2.imread(path), directory / "set/labels" / f"{path.stem}.txt"
        image[-84:] //= 4
        for row, (class_id, *cxcywh) in enumerate(np.loadtxt(labels)):
            box = Box(*cxcywh_to_xywh(np.multiply(cxcywh, 2 * project.video.size)))
            cv2.rectangle(image, box.rounded(), (255, 255, 255), 3)
            line = f"{class_id:.0f} " + " ".join(f"{value:.3f}" for value in cxcywh)
            cv2.putText(image, line, (14, 310 + 36 * row), 0, 0.9, (255, 255, 255), 2, cv2.LINE_AA)
        panels.append(image)
    save_panels("export", *panels)


def generate_opencv_image() -> None:
    tracker, panels = OpenCVTracker(), []
    tracker.init(SCENE.render_frame(0), SCENE.first_box)
    for index in range(1, FRAME_INDEX + 2):
        _, box = tracker.update(image := SCENE.render_frame(index))
        if index % FRAME_INDEX == 1:
            panels.append(cv2.rectangle(image, box, (0, 255, 0), 3))
    save_panels("opencv", *panels)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        generate_measure_image(directory := Path(name))
        generate_render_image(project := track_balloons(directory), directory)
        generate_export_image(project, directory)
    generate_opencv_image()


if __name__ == "__main__":
    main()

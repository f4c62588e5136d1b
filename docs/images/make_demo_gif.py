"""Generates demo.gif from the synthetic demo scene: python docs/images/make_demo_gif.py"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tracker import Tracker
from tracker.app.overlay import GROUND_TRUTH_COLOUR, STATE_COLOURS, Overlay
from tracker.evaluation.scenes import Scene
from tracker.loop import track_frames
from tracker.video.rendered import RenderedSource

SIZE = (416, 234)
FRAME_COUNT, FRAME_STEP = 135, 3
PALETTE_SIZE = 128
CHANGE_THRESHOLD = 5
"""A patch that changes by fewer grey levels is not updated: a GIF stores only differences."""


def main() -> None:
    scene = Scene(length=FRAME_COUNT)
    overlay = Overlay(scene.ground_truth)
    with RenderedSource("demo", scene.render_frame, len(scene), scene.fps) as source:
        tracked = track_frames(source, [scene.first_box], Tracker)
        # Omit the tracking rate, which depends on the hardware.
        images = [overlay.draw(frame._replace(tracker_s=0), SIZE)[..., ::-1] for frame in tracked]
    images = images[::FRAME_STEP]
    overlay_colours = [colour[::-1] for colour in (*STATE_COLOURS.values(), GROUND_TRUTH_COLOUR)]
    palette = Image.fromarray(np.vstack(images[::8])).quantize(
        PALETTE_SIZE - len(overlay_colours) - 2, kmeans=2
    )
    palette.putpalette(
        [*(palette.getpalette() or []), *np.ravel(overlay_colours), *[0] * 3, *[255] * 3]
    )
    displayed, frames = images[0], []
    for image in images:
        change = cv2.blur(cv2.absdiff(image, displayed).max(axis=2), (5, 5))
        displayed = np.where(change[..., None] > CHANGE_THRESHOLD, image, displayed)
        frames.append(
            Image.fromarray(displayed).quantize(palette=palette, dither=Image.Dither.NONE)
        )
    frames[0].save(
        Path(__file__).with_name("demo.gif"),
        save_all=True,
        append_images=frames[1:],
        duration=1000 * FRAME_STEP / scene.fps,
        loop=0,
        optimize=True,
    )


if __name__ == "__main__":
    main()

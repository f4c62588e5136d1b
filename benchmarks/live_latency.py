"""Latency of results on live video: 720p MJPEG at 30 fps from a server on loopback."""

import argparse
import time
from functools import partial

import cv2
import numpy as np

from benchmarks.arguments import add_config_options, get_config
from benchmarks.smoke import select_size
from tests.video.clips import BIT_COUNT, CELL_SIZE, decode_frame_index, render_frame
from tests.video.mjpeg import MjpegCamera
from tracker import Tracker, open_source, track_frames, warm_up
from tracker.evaluation.scenes import Scene

FPS = 30
FRAME_COUNT = select_size(450, 60)
TARGET_COUNT = 8
# Excluded from the latency, because they include the trackers' initialisation.
WARM_UP_FRAMES = 30
SLOW_CONSUMER_DELAY_S = 0.11


def encode_frames(scene):
    """Yield each frame as a JPEG, with its index as a barcode in the top left corner."""
    for index, image in enumerate(scene):
        image[:CELL_SIZE, : BIT_COUNT * CELL_SIZE] = render_frame(index)[
            :CELL_SIZE, : BIT_COUNT * CELL_SIZE
        ]
        yield cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def benchmark_latency(jpegs, boxes, config):
    with (
        MjpegCamera(FPS, jpegs.__getitem__) as camera,
        open_source(camera.url, end=FRAME_COUNT) as source,
    ):
        latencies_ms = [
            1000 * (time.monotonic() - camera.send_times_s[decode_frame_index(tracked.frame.image)])
            for tracked in track_frames(source, boxes, partial(Tracker, config))
        ]
    median_ms, p99_ms = np.percentile(latencies_ms[WARM_UP_FRAMES:], [50, 99])
    print(
        f"{len(boxes)} targets, from first byte sent to result: median {median_ms:.1f} ms, "
        f"p99 {p99_ms:.1f} ms = {p99_ms * FPS / 1000:.2f} frame intervals; "
        f"{source.dropped} of {FRAME_COUNT} frames dropped"
    )


def benchmark_slow_consumer(jpegs):
    lags = []
    with (
        MjpegCamera(FPS, jpegs.__getitem__) as camera,
        open_source(camera.url, end=FRAME_COUNT) as source,
    ):
        for frame in source:
            lags.append(len(camera.send_times_s) - 1 - decode_frame_index(frame.image))
            time.sleep(SLOW_CONSUMER_DELAY_S)
    print(
        f"Consumer at {1000 * SLOW_CONSUMER_DELAY_S:.0f} ms per frame, lag in frames: "
        f"mean {np.mean(lags[1:-1]):.2f}, max {max(lags[1:-1])}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_config_options(parser)
    config = get_config(parser.parse_args())
    warm_up(config)
    scene = Scene(width=1280, height=720, length=FRAME_COUNT + 3 * FPS)
    jpegs = list(encode_frames(scene))
    background_boxes = [(100 + 150 * index, 560, 90, 110) for index in range(TARGET_COUNT - 1)]
    benchmark_latency(jpegs, [scene.first_box, *background_boxes], config)
    benchmark_slow_consumer(jpegs)


if __name__ == "__main__":
    main()

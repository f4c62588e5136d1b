"""The person detector against OpenCV's HOG, which needs opencv-contrib-python.

python -m benchmarks.detection                   # the speed of a 640×480 scan
python -m benchmarks.detection --accuracy DIR    # trains HOG on DIR/train, scores on DIR/test
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import measure_min_cpu_times
from tracker.evaluation.scenes import Scene
from tracker.recognition.blocks import SCAN_STRIDE, Layout
from tracker.recognition.datasets import read_people
from tracker.recognition.det_curve import DetCurve
from tracker.recognition.detector import PersonDetector, detect_people
from tracker.recognition.detector_training import train_detector
from tracker.recognition.pyramid import SCALE_STEP

FALSE_POSITIVES_PER_WINDOW = (1e-3, 1e-4)
STRIDE = (SCAN_STRIDE, SCAN_STRIDE)


class HogLayout(Layout):
    """OpenCV's default HOG blocks, so that both detectors share the training and scanning code."""

    shape = (15, 7, 36)

    def compute_block_map(self, sqrt_intensity):
        descriptor = cv2.HOGDescriptor((16, 16), (16, 16), STRIDE, (8, 8), 9, 1, -1, 0, 0.2, True)
        # HOG applies its own square-root gamma correction.
        grey = cv2.convertScaleAbs(np.square(sqrt_intensity), alpha=255)
        row_count, column_count = (side // SCAN_STRIDE - 1 for side in grey.shape)
        return descriptor.compute(grey, STRIDE).reshape(row_count, column_count, -1)


def compare_accuracy(directory):
    test_set = read_people(directory / "test")
    hog_detector = train_detector(*read_people(directory / "train"), HogLayout())
    hog_curve = DetCurve.from_detector(hog_detector, *test_set)
    l2ecm_curve = DetCurve.from_detector(PersonDetector.load(), *test_set)
    print(
        f"{len(l2ecm_curve.positive_scores)} people, {len(l2ecm_curve.negative_scores):,} "
        "background windows"
    )
    for fppw in FALSE_POSITIVES_PER_WINDOW:
        l2ecm_miss_rate, hog_miss_rate = (
            l2ecm_curve.get_miss_rate(fppw),
            hog_curve.get_miss_rate(fppw),
        )
        print(
            f"miss rate at {fppw:g} FPPW: L2ECM {l2ecm_miss_rate:.1%}, HOG {hog_miss_rate:.1%}, "
            f"ratio {l2ecm_miss_rate / hog_miss_rate:.2f}"
        )


def compare_speed():
    image = next(iter(Scene(width=640, height=480)))
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)  # HOG is faster on one channel.
    detector, hog = PersonDetector.load(), cv2.HOGDescriptor()
    hog.setSVMDetector(hog.getDefaultPeopleDetector())
    scan_ms, hog_ms, detect_ms = 1e3 * measure_min_cpu_times(
        lambda: list(detector.scan(grey)),
        lambda: hog.detectMultiScale(grey, winStride=STRIDE, padding=(0, 0), scale=SCALE_STEP),
        lambda: detect_people(image),
    )
    speedup = hog_ms / scan_ms
    print(f"640x480 scan: L2ECM {scan_ms:.0f} ms, HOG {hog_ms:.0f} ms, {speedup:.2f}x as fast")
    print(f"detect_people, which also scans smaller scales: {detect_ms:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--accuracy", type=Path, metavar="DIR")
    dataset_directory = parser.parse_args().accuracy
    if not hasattr(cv2, "HOGDescriptor"):
        raise SystemExit("cv2.HOGDescriptor needs opencv-contrib-python: see docs/speed.md.")
    if dataset_directory:
        compare_accuracy(dataset_directory)
    else:
        compare_speed()


if __name__ == "__main__":
    main()

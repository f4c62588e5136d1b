"""Helpers that run `l2ecm` in a subprocess and read its outputs."""

import csv
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.video.clips import get_ground_truth_box
from tracker.box import box_iou

TIMEOUT_S = 60


@contextmanager
def start_command(*arguments, **options):
    command = [sys.executable, "-m", "tracker", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def run_command(*arguments, **options):
    with start_command(*arguments, **options) as process:
        stdout, stderr = process.communicate(timeout=TIMEOUT_S)
    assert "Traceback" not in stderr
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def format_box_option(index, target=0):
    return "--box=" + ",".join(map(str, get_ground_truth_box(index, target)))


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines())) if Path(path).exists() else []


def is_on_square(row, square):
    box = [float(row[name]) for name in ("x", "y", "width", "height")]
    return box_iou(box, get_ground_truth_box(int(row["frame"]), square)) > 0.5


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {TIMEOUT_S} s"
        time.sleep(0.03)
    return value

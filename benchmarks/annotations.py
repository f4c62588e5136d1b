"""Time to read short and long annotation files, relative to `numpy.loadtxt` on the same files."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.smoke import select_size
from benchmarks.timing import measure_min_cpu_times
from tracker.annotations.formats import read_annotation, read_annotations

# Frame count and object count.
MOT_SIZES = ((100, 3), *select_size([(3300, 200), (660_000, 1)], []))
TABLE_ROW_COUNTS = (100, select_size(100_000, 1000))


def generate_boxes(count):
    return np.random.default_rng(0).uniform((1, 1, 20, 20), (1800, 1000, 99, 99), (count, 4))


def report_read_time(title, path, read_file):
    read_s, numpy_s = measure_min_cpu_times(
        read_file, partial(np.loadtxt, path, delimiter=",", skiprows=1), round_count=2
    )
    print(f"{title}: {read_s:.3f} s, {read_s / numpy_s:.1f}x the time of numpy.loadtxt", flush=True)


def benchmark_mot(path, frame_count, object_count):
    identifiers = np.indices((frame_count, object_count)).reshape(2, -1).T + 1
    rows = np.c_[identifiers, generate_boxes(len(identifiers))]
    np.savetxt(path, rows, "%d,%d" + 4 * ",%.2f" + ",1,1,1")
    title = f"MOT, {len(rows):,} rows"
    report_read_time(
        f"{title}, 1 of {object_count} objects", path, lambda: read_annotation(path, None, "1")
    )
    report_read_time(f"{title}, all objects", path, lambda: list(read_annotations(path)))


def benchmark_tables(path, row_count):
    boxes = generate_boxes(row_count)
    np.savetxt(path, boxes, "%.2f", ",")
    report_read_time(f"x,y,w,h, {row_count:,} rows", path, lambda: read_annotation(path))
    rows, header = np.c_[np.arange(row_count), boxes], "frame,x,y,width,height"
    np.savetxt(path, rows, "%d" + 4 * ",%.2f", header=header, comments="")
    report_read_time(f"CSV with a header, {row_count:,} rows", path, lambda: read_annotation(path))


def main():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "boxes.txt")
        for frame_count, object_count in MOT_SIZES:
            benchmark_mot(path, frame_count, object_count)
        for row_count in TABLE_ROW_COUNTS:
            benchmark_tables(path, row_count)


if __name__ == "__main__":
    main()

"""Write the held-out model-labelled tracks as sequences, at their full frame rate.

    python -m training.held_out SOURCE_DIRECTORY DATA_DIRECTORY OUTPUT_DIRECTORY

Frames between the labelled ones have no box, so use these for scores that leave such frames out.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from training.prepare import CLIP_FRAME_COUNT, decode_clip, write_clip
from training.records import ObjectRecord, outline_to_polygons, read_records

MIN_LABELLED_FRAME_COUNT = 14
MIN_SIDE_PX = 10


def measure_boxes(labelled: ObjectRecord) -> np.ndarray:
    """Return (labelled frames, 4) of x, y, width and height; NaN where there is no outline."""
    return np.array(
        [
            cv2.boundingRect(np.concatenate(outline_to_polygons(one))) if one else [np.nan] * 4
            for one in labelled["outlines"]
        ]
    )


def is_usable(labelled: ObjectRecord) -> bool:
    """Keep nearly complete tracks of detected objects and of heads."""
    is_large = measure_boxes(labelled)[:, 2:].min(axis=1) >= MIN_SIDE_PX
    is_complete = is_large[0] and is_large.sum() >= MIN_LABELLED_FRAME_COUNT
    return bool(is_complete and labelled["category"] != "region")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source_directory", "data_directory", "output_directory"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    for path in sorted(options.data_directory.glob("labels/*.jsonl.gz")):
        for record in read_records(path):
            if (record["split"], record["pool"]) != ("validation", "video"):
                continue
            source = options.source_directory / path.name.split("-")[0] / record["source"]
            for index, labelled in enumerate(filter(is_usable, record["objects"])):
                name = f"{record['path'].removesuffix('.mp4').replace('/', '-')}-{index}"
                (directory := options.output_directory / name).mkdir(parents=True, exist_ok=True)
                write_clip(directory / "video.mp4", frames := decode_clip(source, True), crf=18)
                truth = np.full((len(frames), 4), np.nan)
                stride = (len(frames) - 1) // (CLIP_FRAME_COUNT - 1)
                truth[::stride] = measure_boxes(labelled) + np.array([1, 1, 0, 0])
                np.savetxt(directory / "groundtruth_rect.txt", truth, "%g", ",")


if __name__ == "__main__":
    main()

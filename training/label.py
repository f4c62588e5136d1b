"""Model-label the shards: tracks of masks in clips, and masks inside the boxes of images.

    python -m training.label DATA_DIRECTORY [SHARD...]

Finished shards are skipped, and several processes may share the work.
"""

import argparse
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from training.proposals import ObjectProposer
from training.records import (
    RECORDS_NAME,
    Outline,
    Record,
    get_labels_path,
    mask_to_outline,
    read_frames,
    read_records,
    write_records,
)
from training.teacher import DEVICE, Teacher, masks_to_corners

BATCH_SIZE = 32 if DEVICE == "cuda" else 2
MIN_PREDICTED_IOU = 0.65
MIN_TRACK_LENGTH = 6
MAX_LOG_AREA_CHANGE = 0.8  # A larger change is usually a leak or an identity switch.

type Batch = tuple[tuple[Record, np.ndarray], ...]


def trace_outlines(logits: Tensor, is_valid: Tensor, frames: np.ndarray) -> list[Outline | None]:
    """Trace (frames, side, side) mask logits at the resolution of `frames`."""
    return [
        mask_to_outline((cv2.resize(levels, frames.shape[2:0:-1]) > 128).view(np.uint8))
        if valid
        else None
        for levels, valid in zip(logits.numpy(), is_valid.tolist(), strict=True)
    ]


def quantise_logits(logits: Tensor) -> Tensor:
    return (logits.float() * 10 + 128.5).clamp(0, 255).byte().cpu()


def label_clips(teacher: Teacher, proposer: ObjectProposer, batch: Batch) -> None:
    videos = [torch.from_numpy(frames).to(DEVICE) for _, frames in batch]
    proposals = proposer.propose_objects(videos)
    objects = [(index, *proposal) for index, found in enumerate(proposals) for proposal in found]
    if not objects:
        return
    indices, categories, corners = zip(*objects, strict=True)
    results = teacher.propagate_masks(
        zip(*videos, strict=True), torch.tensor(indices).to(DEVICE), torch.stack(corners).to(DEVICE)
    )
    logits, iou, _, presence = (torch.stack(values, 1) for values in zip(*results, strict=True))
    log_area = (logits > 0).sum((2, 3)).clamp(min=1).log()
    has_jumped = functional.pad(log_area.diff(dim=1).abs() > MAX_LOG_AREA_CHANGE, (1, 0)).cumsum(1)
    validity = ((iou > MIN_PREDICTED_IOU) & (presence > 1) & (has_jumped == 0)).cpu()
    for index, category, track, is_valid in zip(
        indices, categories, quantise_logits(logits), validity, strict=True
    ):
        if is_valid.sum() >= MIN_TRACK_LENGTH:
            record, frames = batch[index]
            outlines = trace_outlines(track, is_valid, frames)
            record["objects"].append({"category": category, "outlines": outlines})


def label_images(teacher: Teacher, batch: Batch) -> None:
    features = teacher.encode_frames(torch.from_numpy(one[0]).to(DEVICE) for _, one in batch)
    objects = [(index, one) for index, (record, _) in enumerate(batch) for one in record["objects"]]
    corners = torch.tensor([one.pop("box") for _, one in objects], device=DEVICE)
    indices = torch.tensor([index for index, _ in objects], device=DEVICE)
    result = teacher.segment_boxes(features.select(indices), corners)
    agreement = box_iou(masks_to_corners(result.mask_logits > 0), corners).diagonal()
    validity = ((result.predicted_iou > MIN_PREDICTED_IOU) & (agreement > 0.75)).cpu()
    for (index, one), logits, is_valid in zip(
        objects, quantise_logits(result.mask_logits), validity, strict=True
    ):
        one["outlines"] = trace_outlines(logits[None], is_valid[None], batch[index][1])


def label_shard(teacher: Teacher, proposer: ObjectProposer, directory: Path) -> list[Record]:
    torch.manual_seed(zlib.crc32(directory.name.encode()))
    records = read_records(directory / RECORDS_NAME)
    pending = [one for one in records if not one["objects"] or "box" in one["objects"][0]]
    with (
        ThreadPoolExecutor(4) as executor,
        torch.inference_mode(),
        torch.autocast(DEVICE, torch.bfloat16, DEVICE == "cuda"),
    ):
        frames = executor.map(read_frames, (directory.parent / one["path"] for one in pending))
        for batch in batched(zip(pending, frames, strict=True), BATCH_SIZE):  # noqa: B911
            if batch[0][0]["pool"] == "video":
                label_clips(teacher, proposer, batch)
            else:
                label_images(teacher, batch)
    for record in records:
        record["objects"] = [one for one in record["objects"] if any(one["outlines"])]
    return [record for record in records if record["objects"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("shards", nargs="*")
    parser.add_argument("--segmenter", default="facebook/sam2.1-hiera-small")
    parser.add_argument("--detector", default="facebook/detr-resnet-50")
    parser.add_argument("--image-size", type=int, default=512, help="the segmenter's input")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    teacher = Teacher(options.segmenter, options.image_size)
    proposer, root = ObjectProposer(options.detector, teacher), options.data_directory
    (root / "labels").mkdir(exist_ok=True)
    for shard in options.shards or sorted(
        one.parent.name for one in root.glob(f"*/{RECORDS_NAME}")
    ):
        path, start_s = get_labels_path(root, shard), time.monotonic()
        try:
            with FileLock(root / shard / "lock", blocking=False):
                if not path.exists():
                    write_records(path, records := label_shard(teacher, proposer, root / shard))
                    count = sum(len(record["objects"]) for record in records)
                    print(
                        f"{shard}: {count} objects, {time.monotonic() - start_s:.0f} s", flush=True
                    )
        except Timeout:
            continue  # Another process has this shard.


if __name__ == "__main__":
    main()

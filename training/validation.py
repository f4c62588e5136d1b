"""The six-pass IoU on held-out tracks: where a network settles when it is fed its own boxes."""

import torch
from torch import Tensor

from training.bank import FrameBank
from training.batches import build_inputs
from training.camera import brighten_views
from training.geometry import boxes_to_corners, boxes_to_regions, compute_iou, corners_to_boxes
from training.layers import VIEW_PX, Layer, make_grid, sample_layer
from training.model import Network
from training.recipe import Recipe

PASS_COUNT = 6
FRAMES_PER_TRACK = {"annotated": 48, "video": 3}
BATCH_SIZE = 512


def select_pairs(bank: FrameBank, pool: str) -> Tensor:
    """Return (pairs, 2): each held-out track's first instance, and evenly spaced later ones."""
    count = FRAMES_PER_TRACK[pool]
    pairs = [
        (start, start + (len(track.instances) - 1) * step // count)
        for track, start in zip(bank.tracks, bank.starts.tolist(), strict=True)
        if track.split == "validation" and track.pool == pool and track.category != "region"
        for step in range(1, count + 1)
    ]
    return torch.tensor(pairs).view(-1, 2)


def _cut_views(bank: FrameBank, instances: Tensor, regions: Tensor) -> Tensor:
    origin, identity = torch.zeros(len(instances), 2), torch.eye(2).expand(len(instances), 2, 2)
    layer = Layer.from_instances(bank, instances, origin, identity, origin)
    return brighten_views(sample_layer(bank.pixels, layer, *make_grid(regions, VIEW_PX))[0])


def _iterate_boxes(network: Network, bank: FrameBank, pairs: Tensor, recipe: Recipe) -> Tensor:
    """Return the IoU after each pass, (PASS_COUNT, pairs)."""
    (first, later), indices = pairs.T, torch.arange(len(pairs))
    first_regions = boxes_to_regions(bank.boxes[first])
    first_images = _cut_views(bank, first, first_regions)
    corners = boxes_to_corners(bank.boxes[first], first_regions).repeat(2, 1)
    queries = torch.stack([indices + len(pairs), indices, indices], 1)

    boxes, ious = bank.boxes[later], []
    for _ in range(PASS_COUNT):
        regions = boxes_to_regions(boxes)
        images = torch.cat([first_images, _cut_views(bank, later, regions)])
        predicted = network(build_inputs(images, corners, queries, recipe)).corners
        ious.append(compute_iou(predicted, boxes_to_corners(bank.boxes[later], regions)))
        boxes = corners_to_boxes(predicted, regions)
    return torch.stack(ious)


@torch.no_grad()
@torch.compiler.set_stance("force_eager")
def validate_network(network: Network, bank: FrameBank, recipe: Recipe) -> str:
    """Describe the mean IoU after the first and the last pass, for each pool of held-out tracks."""
    network.eval()
    descriptions = []
    for pool in FRAMES_PER_TRACK:
        if len(pairs := select_pairs(bank, pool)):
            ious = [_iterate_boxes(network, bank, one, recipe) for one in pairs.split(BATCH_SIZE)]
            first, *_, last = torch.cat(ious, 1).mean(1).tolist()
            descriptions.append(f"{pool} {first:.4f} to {last:.4f} ({len(pairs)} views)")
    network.train()
    return ", ".join(descriptions)

"""Choose what to label in a clip: detected objects, a head, and other moving regions."""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_iou
from transformers import DetrForObjectDetection

from training.records import MAX_OBJECT_COUNT
from training.teacher import DEVICE, Teacher, masks_to_corners, normalise_frames

MAX_DETECTION_COUNT = 2
HEAD_DEPTHS = (0.05, 0.11, 0.2, 0.35)  # Prompts, as fractions of the height of a person's box.
MOTION_POINT_COUNT = 10
PERSON_CLASS = 1
STATIC_CLASSES = (15, 62, 63, 64, 65, 67, 70, 72, 78, 79, 81, 82, 84)  # Furniture, appliances.


class Proposal(NamedTuple):
    category: str
    corners: Tensor
    """Left, top, right and bottom, as fractions of the frame."""


class ObjectProposer:
    def __init__(self, model_name: str, teacher: Teacher) -> None:
        detector = DetrForObjectDetection.from_pretrained(model_name, dtype=torch.float32)
        self._detector, self._teacher = detector.to(DEVICE).eval(), teacher

    def propose_objects(self, videos: list[Tensor]) -> list[list[Proposal]]:
        """Return up to `MAX_OBJECT_COUNT` objects on the first frame of each video."""
        detections = self._detect_objects([video[0] for video in videos])
        people = torch.stack([_get_first_person(found) for found in detections]).to(DEVICE)
        features = self._teacher.encode_frames(video[0] for video in videos)
        bodies = self._teacher.segment_boxes(features, people).mask_logits > 0
        points = torch.cat([_get_head_points(bodies, people), _sample_moving_points(videos)], 1)
        output = self._teacher.segment_points(features, points)
        logits, quality = output.mask_logits.flatten(1, 2), output.predicted_iou.flatten(1).float()
        corners, area = masks_to_corners(logits > 0), (logits > 0).float().mean((2, 3))
        sizes = corners[..., 2:] - corners[..., :2]
        stability = (logits > 1).sum((2, 3)) / (logits > -1).sum((2, 3)).clamp(min=1)
        fill = area / sizes.prod(-1)
        is_valid = (quality > 0.6) & (stability > 0.8) & (area > 0.0012) & (fill > 0.25)
        is_valid &= (sizes.prod(-1) < 0.4) & (((corners < 0.02) | (corners > 0.98)).sum(-1) < 2)

        frame_aspects = [video.shape[1] / video.shape[2] for video in videos]
        aspects = (
            sizes[..., 1] / sizes[..., 0] * torch.tensor(frame_aspects, device=DEVICE)[:, None]
        )
        person_sizes = people[:, None, 2:] - people[:, None, :2]
        is_head = is_valid & (fill > 0.6) & (aspects > 0.9) & (aspects < 1.7)
        is_head &= (corners[..., 1] - people[:, None, 1]).abs() < 0.45 * sizes[..., 1]
        is_head &= sizes.prod(-1) < 0.5 * person_sizes.prod(-1)
        head_count = 3 * len(HEAD_DEPTHS)
        head_scores = (is_head * (fill + quality + 0.3 * torch.rand_like(fill)))[:, :head_count]
        is_region = is_valid & (quality > 0.75)
        for objects, boxes, scores, regions in zip(
            detections, corners.cpu(), head_scores.cpu(), is_region.cpu(), strict=True
        ):
            if scores.max() > 0 and any(category == "person" for category, _ in objects):
                objects.append(Proposal("head", boxes[scores.argmax()]))
            limit = min(len(objects) + 2, MAX_OBJECT_COUNT)
            for row in (head_count + torch.randperm(len(boxes) - head_count)).tolist():
                if len(objects) < limit and regions[row] and _is_new(boxes[row], objects):
                    objects.append(Proposal("region", boxes[row]))
        return detections

    def _detect_objects(self, frames: list[Tensor]) -> list[list[Proposal]]:
        output = self._detector(normalise_frames(frames, (480, 704)))
        scores, classes = output.logits.float().cpu().softmax(-1)[..., :-1].max(-1)
        centres, sizes = output.pred_boxes.float().cpu().chunk(2, -1)
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], -1).clamp(0, 1)
        area, is_static = sizes.prod(-1), torch.isin(classes, torch.tensor(STATIC_CLASSES))
        is_eligible = (scores > 0.85) & (area > 0.0015) & (area < 0.7) & ~is_static
        # People abound, so other classes come first.
        priorities = torch.rand_like(scores) + area**0.25 + 0.5 * (classes != PERSON_CLASS)
        ranked = (priorities * is_eligible).topk(MAX_DETECTION_COUNT).indices.tolist()
        names = self._detector.config.id2label
        return [
            [
                Proposal(names[int(classes[index, row])], corners[index, row])
                for row in rows
                if is_eligible[index, row]
            ]
            for index, rows in enumerate(ranked)
        ]


def _get_first_person(objects: list[Proposal]) -> Tensor:
    people = (corners for category, corners in objects if category == "person")
    return next(people, torch.tensor([0.0, 0.0, 1.0, 1.0]))


def _get_head_points(bodies: Tensor, people: Tensor) -> Tensor:
    """Return (videos, depths, 2): the middle of each body's mask at each of `HEAD_DEPTHS`."""
    side = bodies.shape[-1]
    y = torch.lerp(people[:, 1:2], people[:, 3:], torch.tensor(HEAD_DEPTHS, device=DEVICE))
    rows = bodies.gather(1, (y * side).long()[..., None].expand(-1, -1, side)).float() + 1e-6
    x = (rows * (torch.arange(side, device=DEVICE) + 0.5)).sum(2) / rows.sum(2) / side
    return torch.stack([x, y], 2)


def _sample_moving_points(videos: list[Tensor], side: int = 64) -> Tensor:
    first, later = (normalise_frames([one[n] for one in videos], (side, side)) for n in (0, 1))
    motion = (later - first).abs().sum(1).flatten(1).float()
    cells = torch.multinomial(motion**2 + 1e-4, MOTION_POINT_COUNT)
    return (torch.stack([cells % side, cells // side], -1) + 0.5) / side


def _is_new(corners: Tensor, objects: list[Proposal]) -> bool:
    return all(box_iou(corners[None], other[None]) < 0.35 for _, other in objects)

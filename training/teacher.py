"""SAM 2.1 segmentation and mask propagation, batched over videos and objects."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional
from transformers import Sam2VideoConfig, Sam2VideoModel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MEMORY_FRAME_COUNT = 2  # Besides the first frame.
POINTER_COUNT = 16


class Features(NamedTuple):
    fine: Tensor
    medium: Tensor
    coarse: Tensor

    def select(self, indices: Tensor) -> Self:
        return self._make(level[indices] for level in self)


class Segmentation(NamedTuple):
    mask_logits: Tensor
    predicted_iou: Tensor
    token: Tensor
    presence_logit: Tensor


def normalise_frames(frames: Iterable[Tensor], size: tuple[int, int]) -> Tensor:
    """Resize uint8 BGR frames (H, W, 3) to `size`, as RGB with ImageNet's normalisation."""
    resized = [
        functional.interpolate(frame.permute(2, 0, 1)[None].float(), size, mode="bilinear")
        for frame in frames
    ]
    statistics = torch.tensor([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]], device=DEVICE)
    mean, std = statistics[:, :, None, None]
    return (torch.cat(resized).flip(1) - mean) / std


def masks_to_corners(masks: Tensor) -> Tensor:
    """Return the tight boxes (..., 4) of boolean masks (..., H, W), as fractions of the image."""
    extents = []
    for occupied in (masks.any(-2).int(), masks.any(-1).int()):
        length = occupied.shape[-1]
        extents.append((occupied.argmax(-1) / length, 1 - occupied.flip(-1).argmax(-1) / length))
    (left, right), (top, bottom) = extents
    return torch.stack([left, top, right, bottom], -1)


class Teacher:
    def __init__(self, model_name: str, image_size: int) -> None:
        config = Sam2VideoConfig.from_pretrained(model_name)
        config.image_size = config.prompt_encoder_config.image_size = image_size
        config.vision_config.backbone_feature_sizes = [[image_size // n] * 2 for n in (4, 8, 16)]
        config.memory_attention_rope_feat_sizes = [image_size // 16] * 2
        model = Sam2VideoModel.from_pretrained(model_name, config=config, dtype=torch.float32)
        self._model, self._image_size = model.to(DEVICE).eval(), image_size
        self._image_encoding = self._model.get_image_wide_positional_embeddings()

    def encode_frames(self, frames: Iterable[Tensor]) -> Features:
        pixels = normalise_frames(frames, (self._image_size, self._image_size))
        output, decoder = self._model.vision_encoder(pixels), self._model.mask_decoder
        fine, medium, coarse = output.fpn_hidden_states
        self._position_encoding = output.fpn_position_encoding[-1][:1]
        return Features(decoder.conv_s0(fine), decoder.conv_s1(medium), coarse)

    def segment_points(self, features: Features, points: Tensor) -> Segmentation:
        """Return three masks for each of `points` (images, prompts, 2), given as fractions."""
        labels = torch.ones(*points.shape[:2], 1, dtype=torch.int, device=DEVICE)
        return self._decode_masks(self._mark_unconditioned(features), points[:, :, None], labels)

    def segment_boxes(self, features: Features, corners: Tensor) -> Segmentation:
        """Return one mask for each image, from `corners` (images, 4), given as fractions."""
        labels = torch.tensor([2, 3], dtype=torch.int, device=DEVICE).expand(len(corners), 1, 2)
        features, points = self._mark_unconditioned(features), corners.view(-1, 1, 2, 2)
        output = self._decode_masks(features, points, labels, multimask=False)
        return Segmentation(*(value[:, 0, 0] for value in output))

    def propagate_masks(
        self, frame_batches: Iterator[Iterable[Tensor]], video_indices: Tensor, corners: Tensor
    ) -> Iterator[Segmentation]:
        """Yield the masks of each time step. Object i starts in video `video_indices[i]`."""
        model, count = self._model, len(corners)
        features = self.encode_frames(next(frame_batches)).select(video_indices)
        result = self.segment_boxes(features, corners)
        first_memory, spatial, first_pointer = self._encode_memory(features, result, True)
        yield result
        memories, pointers = deque(maxlen=MEMORY_FRAME_COUNT), deque(maxlen=POINTER_COUNT - 1)
        no_points = torch.zeros(count, 1, 1, 2, device=DEVICE)
        no_labels = -torch.ones(count, 1, 1, dtype=torch.int, device=DEVICE)
        rows, temporal = (
            torch.arange(count, device=DEVICE),
            model.memory_temporal_positional_encoding,
        )
        for frame_index, frames in enumerate(frame_batches, 1):
            features = self.encode_frames(frames).select(video_indices)
            ages = [frame_index, *range(1, len(pointers) + 1)]
            pointer_tokens, pointer_encoding = model._process_object_pointers(
                ages, [first_pointer, *pointers], POINTER_COUNT, count, 256, DEVICE
            )
            encodings = [spatial + temporal[age] for age in range(-1, len(memories))]
            conditioned = model.memory_attention(
                _flatten_positions(features.coarse),
                torch.cat([first_memory, *memories, pointer_tokens]),
                _flatten_positions(self._position_encoding),
                torch.cat([*encodings, pointer_encoding]),
                len(pointer_tokens),
            )
            conditioned = conditioned.squeeze(0).transpose(1, 2).reshape(features.coarse.shape)
            output = self._decode_masks(features._replace(coarse=conditioned), no_points, no_labels)
            best = output.predicted_iou[:, 0].argmax(1)
            chosen = (value[rows, 0, best] for value in output[:3])
            result = Segmentation(*chosen, output.presence_logit[:, 0, 0])
            memory, _, pointer = self._encode_memory(features, result, False)
            memories.appendleft(memory)
            pointers.appendleft(pointer)
            yield result

    def _mark_unconditioned(self, features: Features) -> Features:
        embedding = self._model.no_memory_embedding.view(1, -1, 1, 1)
        return features._replace(coarse=features.coarse + embedding)

    def _decode_masks(
        self, features: Features, points: Tensor, labels: Tensor, multimask: bool = True
    ) -> Segmentation:
        sparse, dense = self._model.prompt_encoder(points * self._image_size, labels, None, None)
        encoding = self._image_encoding.expand(len(points), -1, -1, -1)
        return Segmentation(
            *self._model.mask_decoder(
                features.coarse, encoding, sparse, dense, multimask, list(features[:2])
            )
        )

    def _encode_memory(
        self, features: Features, result: Segmentation, binarise: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        model, is_present = self._model, (result.presence_logit > 0)[:, None]
        logits = result.mask_logits[:, None].float()
        logits = functional.interpolate(logits, self._image_size, mode="bilinear")
        masks = ((logits > 0).float() if binarise else logits.sigmoid()) * is_present[
            ..., None, None
        ]
        memory, encoding = model.memory_encoder(features.coarse, masks * 20 - 10)
        memory = (
            memory + (~is_present * model.occlusion_spatial_embedding_parameter)[..., None, None]
        )
        pointer = model.object_pointer_proj(result.token)
        pointer = torch.where(is_present, pointer, model.no_object_pointer)
        return _flatten_positions(memory), _flatten_positions(encoding), pointer


def _flatten_positions(maps: Tensor) -> Tensor:
    return maps.flatten(2).permute(2, 0, 1)

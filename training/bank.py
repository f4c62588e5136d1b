"""All frames in one buffer on the device, with tables of the objects' instances and tracks."""

from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from itertools import permutations
from pathlib import Path

import numpy as np
import torch
from joblib import Parallel, delayed
from torch import Tensor

from training import shapes
from training.device import DEVICE
from training.rasterise import Track, load_record, rasterise_record
from training.records import Record, mask_to_outline

NEGATIVE_COUNT = 4


class Pool(IntEnum):
    VIDEO = 0
    ANNOTATED = 1
    IMAGE = 2
    SHAPE = 3
    PLAIN = 4


def are_disjoint(first: Track, second: Track) -> bool:
    a, b = first.instances[0, 2:6], second.instances[0, 2:6]
    extents = np.minimum((a[2:] + b[2:]) / 2 - np.abs(a[:2] - b[:2]), np.minimum(a[2:], b[2:]))
    return extents.clip(0).prod() < 0.4 * min(a[2:].prod(), b[2:].prod())


class FrameBank:
    """Add the data, then call `build_tables`, which sets these tensors.

    By instance (an object in a frame): `offsets` of its frame in `pixels`, `frame_sizes`,
    `mask_bits`, `boxes` (centre and size) and `tips`. By track: `starts` and `lengths` in the
    instance tables, and `negatives`, the indices of other tracks.
    """

    def __init__(self, capacity_gb: float) -> None:
        self.pixels = torch.empty(int(capacity_gb * 1e9) // 4, dtype=torch.int32, device=DEVICE)
        self.tracks: list[Track] = []
        self._pixel_count, self._offsets, self._siblings = 0, [], defaultdict(list)

    def add_records(self, data_directory: Path, records: Iterable[Record]) -> None:
        jobs = (delayed(load_record)(data_directory, record) for record in records)
        for pixels, tracks in Parallel(-1, "threading", "generator")(jobs):
            self._store_frames(pixels, tracks)

    def add_shapes(self, count: int) -> None:
        generator, last = np.random.default_rng(0), shapes.SIDE - 1
        for index in range(count):
            if index % 4:
                pool, image = "shape", shapes.render_texture(generator)
                outline = mask_to_outline(shapes.render_mask(generator))
            else:
                pool, image = "plain", shapes.render_background(generator)
                outline = [[0, 0, last, 0, last, last, 0, last]]
            objects = [{"category": "", "outlines": [outline]}]
            record = Record(path="", source="", pool=pool, split="training", objects=objects)
            self._store_frames(*rasterise_record(record, image[None]))

    def _store_frames(self, pixels: np.ndarray, tracks: list[Track]) -> None:
        start, end = self._pixel_count, self._pixel_count + pixels.size
        if end > len(self.pixels):
            raise MemoryError(f"The frames exceed the bank's {len(self.pixels) * 4e-9:.1f} GB.")
        self.pixels[start:end] = torch.from_numpy(pixels.ravel())
        for first, second in permutations(range(len(tracks)), 2):
            if are_disjoint(tracks[first], tracks[second]):
                self._siblings[len(self.tracks) + first].append(len(self.tracks) + second)
        self._offsets += [
            start + one.instances[:, 0].astype(int) * pixels[0].size for one in tracks
        ]
        self._pixel_count = end
        self.tracks += tracks

    def build_tables(self) -> None:
        lengths = np.array([len(track.instances) for track in self.tracks])
        self.lengths, self.starts = torch.tensor(lengths), torch.tensor(lengths.cumsum() - lengths)
        instances = torch.tensor(np.concatenate([track.instances for track in self.tracks]))
        _, self.mask_bits, self.boxes, self.tips = instances.split([1, 1, 4, 6], 1)
        self.offsets = torch.tensor(np.concatenate(self._offsets))
        sizes = np.float32([track.frame_size for track in self.tracks])
        self.frame_sizes = torch.tensor(sizes.repeat(lengths, 0))

        by_category, generator = defaultdict(list), np.random.default_rng(0)
        for index, track in enumerate(self.tracks):
            by_category[track.split, track.pool, track.category].append(index)
        negatives, weights = [], np.zeros((len(Pool), len(self.tracks)))
        for index, track in enumerate(self.tracks):
            # The first negative is of the same category; the others share the frames, if any do.
            similar = by_category[track.split, track.pool, track.category]
            options = [similar, *[self._siblings[index] or similar] * (NEGATIVE_COUNT - 1)]
            negatives.append([one[generator.integers(len(one))] for one in options])
            weights[Pool[track.pool.upper()], index] = _compute_weight(track, len(similar))
        self.negatives = torch.tensor(negatives)
        weights[weights.sum(1) == 0] = weights.sum(0)  # An empty pool draws from all the others.
        self._cumulative = torch.tensor((weights / weights.sum(1, keepdims=True)).cumsum())

    def sample_tracks(self, pools: Tensor) -> Tensor:
        """Draw the index of one training track from each of `pools`."""
        draws = pools + torch.rand(pools.shape, dtype=torch.float64).clamp(1e-6, 1 - 1e-6)
        return torch.searchsorted(self._cumulative, draws) % len(self.lengths)


def _compute_weight(track: Track, category_size: int) -> float:
    """Favour rare categories, and tracks whose box changes."""
    if track.split != "training":
        return 0
    change = min(np.log(track.instances[:, 4:6]).std(0).mean(), 0.25) * (track.pool == "video")
    return category_size**-0.2 * (0.25 if track.category == "region" else 1) * (0.12 + change)

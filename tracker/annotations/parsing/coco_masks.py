"""COCO's run-length masks, which run column by column over the whole image."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from tracker.annotations.shapes import MAX_MASK_PIXELS, Shape, compute_run_lengths, encode_mask

_CHARACTER_OFFSET, _VALUE_BITS = 48, 5
_CONTINUATION_BIT, _SIGN_BIT = 0x20, 0x10
_MAX_SHIFT = 40


def decode_coco_mask(counts: Sequence[int] | str, height: int, width: int) -> Shape | None:
    """Convert a `segmentation`'s counts, plain or compressed, to a shape; None if it is empty.

    Raises:
        ValueError: If the counts do not fit an image of `height` by `width` pixels.
    """
    if min(height, width) < 1 or height * width > MAX_MASK_PIXELS:
        raise ValueError(f"a mask has 1 to {MAX_MASK_PIXELS:,} pixels, not {width}x{height}")
    lengths = _decompress_counts(counts) if isinstance(counts, str) else list(counts)
    if min(lengths, default=0) < 0 or sum(lengths) > height * width:
        raise ValueError(f"the mask's run lengths do not fit its size, {width}x{height}")
    lengths = lengths[: len(lengths) // 2 * 2]
    if not any(lengths[1::2]):
        return None
    skipped_columns, lengths[0] = divmod(lengths[0], height)  # Decode only the occupied columns.
    pixels = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    shape = encode_mask(np.pad(pixels, (0, -len(pixels) % height)).reshape(-1, height).T)
    return replace(shape, points=(shape.points[0] + skipped_columns, *shape.points[1:]))


def encode_coco_mask(shape: Shape, height: int, width: int) -> list[int]:
    """Return the uncompressed counts of the mask `shape`, clipped to the image."""
    left, top = map(round, shape.points[:2])
    mask = shape.decode_mask()[
        max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)
    ]
    if not mask.any():
        return [height * width]
    left, top = max(left, 0), max(top, 0)
    columns = np.pad(mask, ((top, height - top - len(mask)), (0, 0)))
    counts = list(compute_run_lengths(columns.ravel(order="F")))
    counts[0] += left * height
    if remainder := height * width - sum(counts):
        counts.append(remainder + (counts.pop() if len(counts) % 2 else 0))
    return counts


def _decompress_counts(text: str) -> list[int]:
    """Each count is a signed little-endian varint; from the fourth on, a difference."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        group = ord(character) - _CHARACTER_OFFSET
        if not 0 <= group < 2 * _CONTINUATION_BIT or shift > _MAX_SHIFT:
            raise ValueError("the mask's compressed counts are corrupt")
        value |= (group & ~_CONTINUATION_BIT) << shift
        shift += _VALUE_BITS
        if not group & _CONTINUATION_BIT:
            value -= (1 << shift) if group & _SIGN_BIT else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts

"""Holds the motions of a large project in bounded memory."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from compression import zstd

from tracker.errors import InputError
from tracker.outputs.measuring.motion import Motion

MAX_UNCOMPRESSED_ROWS = 2_000_000
"""Frames times targets. A `Motion` takes over 100 bytes per frame, even where it is in a gap."""
MAX_COMPRESSED_BYTES = 2**30


class CompressedMotions(Mapping[int, Motion]):
    """A read-only mapping that decompresses one `Motion` per access. Gaps take almost no memory."""

    def __init__(self, motions: Iterable[tuple[int, Motion]]) -> None:
        self._encoded: dict[int, bytes] = {}
        total_bytes = 0
        for target_id, motion in motions:
            self._encoded[target_id] = zstd.compress(pickle.dumps(motion), 1)
            total_bytes += len(self._encoded[target_id])
            if total_bytes > MAX_COMPRESSED_BYTES:
                raise InputError(
                    f"The results exceed {MAX_COMPRESSED_BYTES:,} bytes at target {target_id}: "
                    "select fewer targets or frames."
                )

    def __getitem__(self, target_id: int) -> Motion:
        return pickle.loads(zstd.decompress(self._encoded[target_id]))

    def __contains__(self, target_id: object) -> bool:
        return target_id in self._encoded

    def __iter__(self) -> Iterator[int]:
        return iter(self._encoded)

    def __len__(self) -> int:
        return len(self._encoded)

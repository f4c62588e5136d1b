"""The on-disk cache of completed runs, from which an interrupted evaluation resumes."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np

from tracker.evaluation.running.digests import get_code_versions
from tracker.evaluation.running.worst_frames import Thumbnail
from tracker.project.track import Track
from tracker.storage.files import replace_atomically


class RunRecord(msgspec.Struct, frozen=True):
    """The output of one run. Arrays have one entry per ground-truth row; NaN if not tracked.

    Attributes:
        track: The predicted boxes, confidences and states.
        timestamps_s: (rows,) frame timestamps.
        durations_s: (rows,) durations of `update`; NaN on the initial frame.
        thumbnails: The first miss and the largest error, for the default start only.
        notes: Messages about frames that are excluded from the scores.
    """

    track: Track
    timestamps_s: np.ndarray
    durations_s: np.ndarray
    thumbnails: list[Thumbnail]
    notes: list[str]


class RunCache:
    """One sequence's run records, addressed by a digest of the code, the sequence and the run."""

    def __init__(self, directory: Path, sequence_key: object) -> None:
        self._directory, self._sequence_key = directory, sequence_key

    def get(self, run_key: object) -> RunRecord | None:
        """Return the record of `run_key`, or None if it is missing or corrupt."""
        try:
            data = self._get_path(run_key).read_bytes()
            return msgspec.msgpack.decode(data, type=RunRecord, dec_hook=_decode_array)
        except OSError, msgspec.DecodeError:
            return None

    def put(self, run_key: object, record: RunRecord) -> None:
        """Store `record` under `run_key`, atomically."""
        self._directory.mkdir(parents=True, exist_ok=True)
        with replace_atomically(self._get_path(run_key)) as temporary_path:
            temporary_path.write_bytes(msgspec.msgpack.encode(record, enc_hook=_encode_array))

    def _get_path(self, run_key: object) -> Path:
        key = msgspec.json.encode(
            [get_code_versions(), self._sequence_key, run_key], order="sorted"
        )
        return self._directory / f"{hashlib.sha256(key).hexdigest()}.msgpack"


def _encode_array(array: np.ndarray) -> object:
    return array.dtype.str, array.shape, array.tobytes()


def _decode_array(_: type, encoded: tuple[str, list[int], bytes]) -> np.ndarray:
    dtype, shape, data = encoded
    return np.frombuffer(data, dtype).reshape(shape)

"""Saved results of any tracker, replayed through the same loop as a running tracker."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tracker.annotations import Annotation, read_annotation
from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.provenance import Provenance
from tracker.box import Box, is_visible
from tracker.errors import FileError, InputError
from tracker.evaluation.sequences.sequence import GroundTruth, Sequence
from tracker.messages.parameters import format_parameter, rename_parameters
from tracker.messages.sanitisation import is_url
from tracker.tracking.result import Result, State

# The result paths of OTB and LaSOT; of GOT-10k and VOT; and of `l2ecm track`.
_PATH_TEMPLATES = ("{0}.txt", "{0}/{0}_001.txt", "{0}.csv")
_BOX_TOLERANCE_PX = 0.01


@dataclass(frozen=True)
class SavedTrack:
    """One sequence's saved results. Row i of each array corresponds to ground-truth row i.

    Attributes:
        path: The results file.
        reading: A description of its format.
        boxes: (rows, 4); NaN where the tracker returned no box.
        confidence: (rows,); 1 where the file has none.
        states: (rows,) strings. A box without a state is "tracking".
        durations_s: (rows,) update durations; NaN where unknown.
        is_missing: (rows,) mask of the annotated frames that the file skips.
        first_frame: The frame that row 0 describes.
    """

    path: Path
    reading: str
    boxes: np.ndarray
    confidence: np.ndarray
    states: np.ndarray
    durations_s: np.ndarray
    is_missing: np.ndarray
    first_frame: int

    @property
    def settings(self) -> str:
        """A digest of the arrays, which replaces a tracker's settings in the cache key."""
        arrays = self.boxes, self.confidence, self.states, self.durations_s, self.is_missing
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


class ReplayTracker:
    """Replays a saved track from `initial_row`, repeating the last box where it has none."""

    def __init__(self, track: SavedTrack, initial_row: int) -> None:
        self._track, self._row = track, initial_row

    def init(self, frame: np.ndarray, box: Box) -> Result:
        self._box = box
        return Result(box, 1.0, State.TRACKING)

    def update(self, frame: np.ndarray, elapsed: int = 1) -> Result:
        self._row += elapsed
        track, row = self._track, self._row
        if track.is_missing[row]:
            raise InputError(
                f"{track.path} has no row for frame {track.first_frame + row}; save every "
                f"frame, or stop before it with {format_parameter('end')}."
            )
        if np.isnan(track.boxes[row, 0]):
            return Result(self._box, -np.inf, State.LOST)
        self._box = Box(*track.boxes[row])
        return Result(self._box, track.confidence[row], State(track.states[row]))


@dataclass(frozen=True)
class SavedResults:
    """A method whose results already exist.

    Attributes:
        name: The method's name in the report.
        path: A directory with one results file per sequence, or a single results file.
        format: The annotation format of the files; detected if None.
        object_id: The object to select from a multi-object file.
    """

    name: str
    path: Path
    format: str | None = None
    object_id: str | None = None

    @classmethod
    def from_argument(
        cls, argument: str, format_name: str | None = None, object_id: str | None = None
    ) -> SavedResults:
        """Parse a command-line argument.

        Args:
            argument: PATH or NAME=PATH. NAME defaults to the directory's name or the file's stem.
            format_name: The annotation format of the files; detected if None.
            object_id: The object to select from a multi-object file.

        Returns:
            The saved results, with an absolute path.

        Raises:
            FileError: PATH does not exist.
            InputError: NAME is not a valid directory name.
        """
        has_name = "=" in argument and not (is_url(argument) or Path(argument).exists())
        name, path_text = argument.split("=", 1) if has_name else ("", argument)
        path = Path(path_text).expanduser().resolve()
        if not path.exists():
            raise FileError(f"There are no saved results at {path_text}.")
        name = name or (path.name if path.is_dir() else path.stem)
        if re.search(r"[/\\]|^\.*$", name):
            raise InputError(f"Invalid method name {name!r}: it must be a valid directory name.")
        return cls(name, path, format_name, object_id)

    @property
    def settings(self) -> dict[str, Any]:
        """The description of this method in the summary."""
        return {"saved_results": str(self.path), "format": self.format, "object": self.object_id}

    def load_track(self, sequence: Sequence, ground_truth: GroundTruth) -> SavedTrack:
        """Read the results for `sequence`, and align them with the rows of `ground_truth`."""
        path = self._find_results_file(sequence.name)
        # LaSOT's toolkit parses results like its ground truth: a negative size means no box.
        is_lasot = ground_truth.format == "lasot" and path.name == f"{sequence.name}.txt"
        format_name = self.format or ("lasot" if is_lasot else None)
        with rename_parameters(
            format_name="SavedResults.format", object_id="SavedResults.object_id"
        ):
            # None: `first_frame` does not apply to saved results, so no error may suggest it.
            saved = read_annotation(path, format_name, self.object_id, ground_truth.footage, None)
        rows = _match_rows(saved, ground_truth)
        if self.format is None and not saved.has_frame_numbers:
            # The coordinate origin is unspecified.
            saved = _infer_origin(saved, ground_truth, rows[ground_truth.first_visible_row])
        stem = path.stem.removesuffix("_001")
        durations_s = _read_sidecar_values(
            saved,
            path.parent / "times" / f"{stem}_time.txt",
            path.with_name(f"{stem}_time.txt"),
            path.with_name(f"{path.stem}_time.value"),
        )
        confidence = _read_sidecar_values(saved, path.with_name(f"{path.stem}_confidence.value"))
        confidence = np.where(np.isnan(confidence), saved.confidence, confidence)
        boxes = _gather_rows(saved.raw_boxes, rows, np.nan)
        states = np.where(saved.provenance == Provenance.UNCERTAIN, State.UNCERTAIN, State.TRACKING)
        states[saved.absent] = State.LOST
        is_unreported = ~is_visible(boxes) & ~_gather_rows(saved.absent, rows, False)
        reading = saved.reading
        if not is_visible(boxes[ground_truth.first_visible_row + 1 :]).all():
            reading += ", repeating the last box where there is none"
        return SavedTrack(
            path=path,
            reading=reading,
            boxes=boxes,
            confidence=np.nan_to_num(_gather_rows(confidence, rows, np.nan), nan=1.0),
            states=_gather_rows(states, rows, State.LOST),
            durations_s=_gather_rows(durations_s, rows, np.nan),
            is_missing=is_unreported & saved.has_frame_numbers & is_visible(ground_truth.boxes),
            first_frame=ground_truth.first_frame,
        )

    def _find_results_file(self, sequence_name: str) -> Path:
        if self.path.is_file():
            return self.path
        candidates = [template.format(sequence_name) for template in _PATH_TEMPLATES]
        for candidate in candidates:
            if (self.path / candidate).is_file():
                return self.path / candidate
        raise FileError(
            f"{self.path} has no results for {sequence_name}: no {' or '.join(candidates)}."
        )


def _match_rows(saved: Annotation, ground_truth: GroundTruth) -> np.ndarray:
    """Return the index of the saved row for each ground-truth row."""
    rows, saved_count = np.arange(len(ground_truth.boxes)), len(saved.absent)
    if saved.has_frame_numbers:
        return rows + ground_truth.first_frame
    for offset in (0, ground_truth.first_visible_row):
        if saved_count + offset in (len(rows), ground_truth.file_row_count):
            return rows - offset
    hint = ""
    if saved_count < len(rows):
        end = format_parameter("end", ground_truth.first_frame + saved_count)
        hint = f"; pass {end} to score only those"
    raise InputError(
        f"{saved.path} has {saved_count} rows but the ground truth has {len(rows)}{hint}."
    )


def _infer_origin(saved: Annotation, ground_truth: GroundTruth, initial_row: int) -> Annotation:
    """Infer the origin (0 or 1) from the initial box, or else assume the ground truth's."""
    raw_boxes = saved.raw_boxes + np.array([saved.origin, saved.origin, 0, 0])
    offset = raw_boxes[initial_row] - ground_truth.boxes[ground_truth.first_visible_row]
    matching_origins = (
        origin
        for origin in (0, 1)
        if np.allclose(offset, (origin, origin, 0, 0), atol=_BOX_TOLERANCE_PX)
    )
    origin = next(matching_origins, ground_truth.origin)
    return replace(
        saved,
        raw_boxes=raw_boxes - (origin, origin, 0, 0),
        reading=saved.reading.replace(f"{saved.origin}-based", f"{origin}-based"),
    )


def _read_sidecar_values(saved: Annotation, *candidates: Path) -> np.ndarray:
    """Read one number per saved row from the first candidate that exists; NaN if none does."""
    row_count = len(saved.absent)
    path = next((path for path in candidates if path.is_file()), None)
    if path is None:
        return np.full(row_count, np.nan)
    file = AnnotationFile(path)
    values = [file.parse_number(row.values[0], row.line) for row in file.rows]
    if len(values) == row_count - 1:  # VOT leaves the first frame's line empty.
        values.insert(0, np.nan)
    if len(values) != row_count:
        raise file.make_error(
            f"it has {len(values)} values for the {row_count} rows of {saved.path.name}"
        )
    return np.array(values)


def _gather_rows(values: np.ndarray, rows: np.ndarray, fill_value: object) -> np.ndarray:
    """Return `values[rows]`, with `fill_value` where an index is out of range."""
    gathered = values.take(rows, axis=0, mode="clip")
    gathered[(rows < 0) | (rows >= len(values))] = fill_value
    return gathered

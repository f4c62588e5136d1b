"""The parameters of a tracking run."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tracker.app.ground_truth import GroundTruthFile
from tracker.app.output_paths import OutputPaths
from tracker.app.positions import Seconds, get_frame_index
from tracker.app.range_edits import RangeEdit
from tracker.box import Box
from tracker.config import Config, resolve_config
from tracker.errors import InputError
from tracker.video.frames import Span
from tracker.video.live import LiveOptions

type Keyframe = tuple[int, int, Box | None]
"""Target ID, frame index, and a box or None for absence."""


@dataclass(frozen=True, kw_only=True)
class TrackingRequest:
    """The options of `l2ecm track`. Where one is None, a saved project keeps its stored value."""

    source: str
    boxes: list[Box] = field(default_factory=list)
    keyframes: list[Keyframe] = field(default_factory=list)
    range_edits: list[RangeEdit] = field(default_factory=list)
    labels: dict[int, str] = field(default_factory=dict)
    detect_people: bool = False
    ground_truth: GroundTruthFile | None = None
    start: int | Seconds | None = None
    end: int | Seconds | None = None
    step: int | None = None
    fps: float | None = None
    live: LiveOptions = field(default_factory=LiveOptions)
    config: Config | None = None
    method: str | None = None
    project: Path | None = None
    relink: bool = False
    record: Path | None = None
    outputs: OutputPaths = field(default_factory=OutputPaths)
    inputs: tuple[Path, ...] = ()
    """Other input files, such as the settings, which no output may replace."""

    @property
    def has_targets(self) -> bool:
        return bool(self.boxes or self.keyframes or self.detect_people)

    @property
    def has_time_bounds(self) -> bool:
        return isinstance(self.start, Seconds) or isinstance(self.end, Seconds)

    def resolve_settings(self, saved: Config | None = None) -> Config:
        """Return the requested settings, with `saved` as the default."""
        return resolve_config(self.config or saved or Config(), self.method)

    def resolve_span(self, times_s: np.ndarray, saved: Span | None = None) -> Span:
        """Return the requested span of a video with (frames,) `times_s`; `saved` is the default."""
        saved = saved or Span()
        start = saved.start if self.start is None else get_frame_index(self.start, times_s)
        if isinstance(self.start, Seconds) and start == len(times_s):
            last = f"{np.nanmax(times_s):.2f} s"
            raise InputError(f"The start, {self.start:g} s, is after the last frame, at {last}.")
        end = saved.end if self.end is None else get_frame_index(self.end, times_s)
        if self.step is None and start >= 0:
            start += (saved.start - start) % saved.step  # Stays on the frames that have rows.
        return Span(start, end, saved.step if self.step is None else self.step)


def merge_spans(first: Span, second: Span) -> Span:
    """Return the smallest span that contains the frames of both."""
    end = None if first.end is None or second.end is None else max(first.end, second.end)
    step = math.gcd(first.step, second.step, first.start - second.start)
    return Span(min(first.start, second.start), end, step)

"""Format 2 of the project file, as docs/projects.md describes it.

The fields with defaults are those that format 1 lacks, so the same records decode both.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tracker.config import Config
from tracker.project.calibration import Calibration
from tracker.project.document import MAX_FRAMES, MAX_TARGET_ID

FORMAT = "l2ecm project"
VERSION = 2
STATE_LETTERS = "-tul"
"""The letters for no row, tracking, uncertain and lost, indexed by state code."""

FrameIndex = Annotated[int, Meta(ge=0, le=MAX_FRAMES)]
SideLength = Annotated[int, Meta(ge=1, le=2**20)]
FrameRate = Annotated[float, Meta(gt=0)]


class _Record(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Header(msgspec.Struct):
    """The fields that every later format version must retain."""

    format: Literal["l2ecm project"]
    version: Annotated[int, Meta(ge=1)]


class VideoRecord(_Record):
    path: Annotated[str, Meta(pattern="^[^\0]+$")]
    fingerprint: str | None
    size: tuple[SideLength, SideLength]
    fps: FrameRate
    given_fps: FrameRate | None
    stream_fingerprint: str | None = None


class SpanRecord(_Record):
    start: FrameIndex
    end: FrameIndex | None
    step: FrameIndex


class KeyframeRecord(_Record):
    frame: FrameIndex
    box: tuple[float, float, float, float] | None


class BlockRecord(_Record):
    """One state letter per frame from `first` on. The columns omit frames that have no row."""

    first: FrameIndex
    states: Annotated[str, Meta(pattern=f"^[{STATE_LETTERS}]*\\Z")]
    x: list[float]
    y: list[float]
    width: list[float]
    height: list[float]
    confidence: list[float]


class TargetRecord(_Record, kw_only=True):
    number: Annotated[int, Meta(ge=0, le=MAX_TARGET_ID)]
    label: str
    keyframes: list[KeyframeRecord]
    pending: list[tuple[FrameIndex, FrameIndex]]
    absences: list[tuple[FrameIndex, FrameIndex]] = msgspec.field(default_factory=list)
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)
    imported: list[msgspec.Raw] = msgspec.field(default_factory=list)
    """Encoded like `rows`."""
    rows: list[msgspec.Raw]
    """Each is a `BlockRecord`, decoded individually and encoded only when it has changed."""


class ProjectRecord(_Record):
    format: str
    version: int
    video: VideoRecord
    frames: SpanRecord
    settings: Config
    calibration: Calibration
    targets: list[TargetRecord]
    times_s: msgspec.Raw
    """A list of numbers, with null for a missing frame."""
    classes: tuple[str, ...] = ()
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)

"""The immutable values that the stages of `HybridTracker.update` pass to each other."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from tracker.tracking.centre_box import CentreBox
from tracker.tracking.images import Pixels
from tracker.tracking.target import Observation
from tracker.tracking.template_aligner import Alignment
from tracker.tracking.translation import FilterMatch

# A target is often partly occluded just before it is lost, so searches use its mean size.
SIZE_LEARNING_RATE = 0.05


class Mode(Enum):
    """The source of a frame's box. Every update is in exactly one mode."""

    CROSSING = auto()
    """An identical target overlaps this one, so the box follows the velocity."""
    ALIGNED = auto()
    """Template alignment succeeded, so inference was skipped."""
    DETECTED = auto()
    """The network evaluated the local candidate."""
    REDETECTED = auto()
    """The network preferred a proposal from elsewhere in the frame."""
    SEARCHING = auto()
    """The network evaluated only a proposal, and rejected it. The box is the local estimate."""
    MISSING = auto()
    """The local candidate is a distractor or another target. The box is the motion prediction."""


class TrackHistory(NamedTuple):
    """Where and when the target was last confirmed. Crossing frames are not counted."""

    confirmed_box: CentreBox
    """The latest confirmed centre, with the running mean of the confirmed sizes."""
    unconfirmed_frames: int = 0
    update_count: int = 0

    def advance(self, elapsed: int) -> TrackHistory:
        return TrackHistory(
            self.confirmed_box, self.unconfirmed_frames + elapsed, self.update_count + 1
        )

    def confirm(self, box: CentreBox) -> TrackHistory:
        confirmed_box = self.confirmed_box.interpolate(box, SIZE_LEARNING_RATE).recentre(box)
        return TrackHistory(confirmed_box, 0, self.update_count)


class FrameContext(NamedTuple):
    """The inputs of one update."""

    frame: Pixels
    elapsed: int
    """Frames since the previous update."""
    other_boxes: Sequence[CentreBox]
    """The predicted boxes of the other targets."""
    predicted_box: CentreBox
    history: TrackHistory
    """Advanced to this frame."""

    @property
    def is_previous_frame_confirmed(self) -> bool:
        return self.history.unconfirmed_frames == self.elapsed

    @property
    def search_box(self) -> CentreBox:
        """The box at which re-detection starts: the predicted centre, with the confirmed size."""
        return self.history.confirmed_box.recentre(self.predicted_box)


class LocalEstimate(NamedTuple):
    """The target's position near the predicted box, estimated without the network."""

    match: FilterMatch
    alignment: Alignment
    is_claimed: bool
    """Whether the aligned box belongs to another target."""


class Measurement(NamedTuple):
    """The box selected for a frame, and the evidence for it."""

    mode: Mode
    box: CentreBox
    match: FilterMatch
    observation: Observation | None = None
    """The network's output; present only in the modes DETECTED and REDETECTED."""
    alignment: Alignment | None = None
    """Present only in the modes ALIGNED and DETECTED."""

    @property
    def rigidity(self) -> float:
        return self.alignment.rigidity if self.alignment else 0.0

    @property
    def rotation(self) -> float:
        return self.alignment.rotation if self.alignment else 0.0


class Assessment(NamedTuple):
    """How reliable a measurement is, and which state may be updated from it."""

    confidence: float
    updates_filter: bool = False
    updates_target_model: bool = False
    is_confirmed: bool = False
    """Whether the measurement becomes the reference for re-detection."""

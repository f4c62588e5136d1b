"""The loop that drives all tracking: frames in, results out, in either direction."""

import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeGuard

import numpy as np

from tracker.box import Box
from tracker.kernels.jit import get_thread_count
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.images import Pixels, SharedImage
from tracker.tracking.patches import validate_frame
from tracker.tracking.result import Result, State
from tracker.tracking.tracker import Tracker
from tracker.video.frames import DEFAULT_FPS, Frame, LazyFrame

type Boxes = Mapping[int, Iterable[float]]
"""The boxes on which to initialise or reinitialise targets, by target ID."""
_BUILTIN_UPDATE = Tracker.update


class SupportsTracking(Protocol):
    """The interface that the loop requires. It passes `elapsed` only after skipped frames."""

    def init(self, frame: np.ndarray, box: Any, /) -> Result: ...

    def update(self, frame: np.ndarray, /, elapsed: int = 1) -> Result: ...


class TrackedFrame(NamedTuple):
    """A frame with its tracking results."""

    frame: Frame
    results: dict[int, Result]
    """By target ID."""
    tracker_s: float = 0.0
    """The seconds spent in the trackers' calls."""


@dataclass
class _TargetState:
    tracker: SupportsTracking
    frame_index: int
    result: Result
    coincident_ids: set[int]
    """Its own ID, and those of targets boxed on the same object, which it does not avoid."""


class Targets:
    """One tracker per target, updated in parallel, each avoiding the others' objects.

    Use it as a context manager, which shuts down its threads.

    Args:
        new_tracker: Creates the tracker of one target.

    Attributes:
        next_number: A target ID above all those used so far.
    """

    def __init__(self, new_tracker: Callable[[], SupportsTracking]) -> None:
        self.new_tracker = new_tracker
        self.next_number = 0
        self._states: dict[int, _TargetState] = {}
        self._thread_count = get_thread_count()
        self._pool = ThreadPoolExecutor(self._thread_count, thread_name_prefix="target")

    @property
    def trackers(self) -> dict[int, SupportsTracking]:
        """The trackers, by target ID."""
        return {target_id: state.tracker for target_id, state in self._states.items()}

    def begin(self, frame: Frame, boxes: Iterable[Iterable[float]]) -> TrackedFrame:
        """Start a target with a new ID on each of `boxes`, and return their results."""
        start_s = time.perf_counter()
        numbered = enumerate(boxes, self.next_number)
        results = {target_id: self.start(target_id, frame, box) for target_id, box in numbered}
        return TrackedFrame(frame, results, time.perf_counter() - start_s)

    def start(
        self,
        target_id: int,
        frame: Frame,
        box: Iterable[float],
        fixed_results: Mapping[int, Result] = frozendict(),
    ) -> Result:
        """Initialise or reinitialise one target.

        Args:
            target_id: A new or existing target.
            frame: The frame that `box` is on.
            box: x, y, width and height in pixels.
            fixed_results: As for `track_frame`.

        Returns:
            The tracker's initial result.
        """
        tracker = self.new_tracker()
        result = tracker.init(frame.image, box)
        pose = CentreBox.from_box(Box(*result.box))
        others = {other_id: state.result for other_id, state in self._states.items()}
        coincident_ids = {target_id} | {
            other_id
            for other_id, other in (others | dict(fixed_results)).items()
            if pose.is_coincident_with(CentreBox.from_box(Box(*other.box)))
        }
        self._add_state(target_id, _TargetState(tracker, frame.index, result, coincident_ids))
        return result

    def remove(self, target_id: int) -> None:
        """Stop tracking a target, if it exists."""
        self._states.pop(target_id, None)

    def transfer_target(self, target_id: int, destination: Targets) -> None:
        """Move a target's tracker, with its state, to `destination`."""
        destination._add_state(target_id, self._states.pop(target_id))

    def run(
        self, frames: Iterable[Frame], get_boxes: Callable[[Frame], Boxes] = lambda frame: {}
    ) -> Iterator[TrackedFrame]:
        """Apply `track_frame` to each frame. A later call continues with the same trackers.

        Args:
            frames: In increasing or decreasing order of index.
            get_boxes: Returns the boxes on which to start targets in a frame.

        Yields:
            Each frame with its results.
        """
        for frame in frames:
            yield self.track_frame(frame, get_boxes(frame))

    def track_frame(
        self,
        frame: Frame,
        boxes: Boxes = frozendict(),
        fixed_results: Mapping[int, Result] = frozendict(),
        skipped_ids: Container[int] = (),
    ) -> TrackedFrame:
        """Start the targets in `boxes`, and update all others.

        Args:
            frame: The next frame.
            boxes: x, y, width and height in pixels, by target ID.
            fixed_results: The results on `frame` of targets that are tracked elsewhere, by
                target ID. The trackers avoid their objects too.
            skipped_ids: Targets that are absent from `frame`. They are not updated, and have no
                result.

        Returns:
            The frame with the results of this group's targets.
        """
        for target_id in boxes:
            self.remove(target_id)
        tracked = self.update(frame, fixed_results, skipped_ids)
        for target_id, box in boxes.items():
            tracked.results[target_id] = self.start(target_id, frame, box, fixed_results)
        return tracked

    def update(
        self,
        frame: Frame,
        fixed_results: Mapping[int, Result] = frozendict(),
        skipped_ids: Container[int] = (),
    ) -> TrackedFrame:
        """Update the trackers on `frame`. The other arguments are those of `track_frame`."""
        start_s = time.perf_counter()
        states = {key: state for key, state in self._states.items() if key not in skipped_ids}
        excluded = self._predict_excluded_boxes(frame, fixed_results, skipped_ids)
        pixels = _share_image(frame) if excluded or isinstance(frame, LazyFrame) else None
        # Low-confidence targets take longest, so scheduling them first balances the threads.
        queue = iter(sorted(states, key=lambda target_id: states[target_id].result.confidence))

        def process_queue() -> None:
            for target_id in queue:
                _update_target(states[target_id], frame, excluded.get(target_id, ()), pixels)

        worker_count = min(self._thread_count, len(states)) - 1
        futures = [self._pool.submit(process_queue) for _ in range(worker_count)]
        try:
            process_queue()
        finally:
            for future in futures:
                future.result()
        results = {target_id: states[target_id].result for target_id in sorted(states)}
        return TrackedFrame(frame, results, time.perf_counter() - start_s if results else 0.0)

    def _add_state(self, target_id: int, state: _TargetState) -> None:
        for other_id, other in self._states.items():
            if other_id in state.coincident_ids:
                other.coincident_ids.add(target_id)
            else:
                other.coincident_ids.discard(target_id)
        self._states[target_id] = state
        self.next_number = max(self.next_number, target_id + 1)

    def _predict_excluded_boxes(
        self, frame: Frame, fixed_results: Mapping[int, Result], skipped_ids: Container[int]
    ) -> dict[int, list[CentreBox]]:
        """Return, for each built-in tracker, the boxes of the other targets being tracked."""
        trackers = {
            target_id: state.tracker
            for target_id, state in self._states.items()
            if target_id not in skipped_ids and _has_builtin_update(state.tracker)
        }
        if len(trackers) + len(fixed_results) < 2:
            return {}
        occupied = {
            target_id: CentreBox.from_box(result.box)
            for target_id, result in fixed_results.items()
            if result.state is State.TRACKING
        }
        for target_id, tracker in trackers.items():
            if (state := self._states[target_id]).result.state is State.TRACKING:
                elapsed = abs(frame.index - state.frame_index) or 1
                occupied[target_id] = CentreBox.from_box(tracker.expected(elapsed))
        return {
            target_id: [
                pose
                for other_id, pose in occupied.items()
                if other_id not in self._states[target_id].coincident_ids
            ]
            for target_id in trackers
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown()


def _update_target(
    state: _TargetState, frame: Frame, others: Sequence[CentreBox], pixels: Pixels | None
) -> None:
    elapsed, state.frame_index = abs(frame.index - state.frame_index), frame.index
    options: dict[str, Any] = {"elapsed": elapsed} if elapsed > 1 else {}
    if others:
        options["others"] = others
    if pixels is not None and _has_builtin_update(state.tracker):
        state.result = state.tracker.update(pixels, **options)
    else:
        state.result = state.tracker.update(frame.image, **options)


def _share_image(frame: Frame) -> SharedImage | None:
    """Return None above 8 bits, where each tracker normalises by the frames that it has seen."""
    if isinstance(frame, LazyFrame):
        return frame.lazy_image
    image = validate_frame(frame.image)
    return SharedImage(np.ascontiguousarray(image)) if image.dtype == np.uint8 else None


def _has_builtin_update(tracker: SupportsTracking) -> TypeGuard[Tracker]:
    """An overridden `update` may accept neither `others` nor a shared image."""
    return getattr(tracker.update, "__func__", None) is _BUILTIN_UPDATE


def track_frames(
    frames: Iterable[Frame | np.ndarray],
    boxes: Iterable[Iterable[float]],
    new_tracker: Callable[[], SupportsTracking] = Tracker,
) -> Iterator[TrackedFrame]:
    """Track several targets through a sequence of frames.

    Args:
        frames: A source, or (height, width[, channels]) images, which are indexed from 0 and
            timed at 30 frames per second.
        boxes: Each target's x, y, width and height on the first frame, in pixels. The target IDs
            are the indices into `boxes`.
        new_tracker: Creates the tracker of one target.

    Yields:
        Each frame with its results, starting with the first.
    """
    indexed = (
        frame if isinstance(frame, Frame) else Frame(index, index / DEFAULT_FPS, frame)
        for index, frame in enumerate(frames)
    )
    initial_boxes = iter([dict(enumerate(boxes))])
    with Targets(new_tracker) as targets:
        yield from targets.run(indexed, lambda frame: next(initial_boxes, {}))

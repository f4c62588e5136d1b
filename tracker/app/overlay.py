"""The tracking overlay: boxes, labels, trails, the ground truth and a status line."""

import math
from collections import deque
from collections.abc import Callable, Container, Mapping
from functools import partial

import numpy as np

from tracker.app.positions import format_timecode
from tracker.box import Box, is_visible
from tracker.drawing.annotators import (
    AnnotatedBox,
    BannerAnnotator,
    BoxAnnotator,
    LabelAnnotator,
    TrailAnnotator,
)
from tracker.drawing.style import Colour, Style
from tracker.drawing.surface import BgrSurface
from tracker.drawing.text import truncate_text
from tracker.loop import TrackedFrame
from tracker.messages.sanitisation import sanitise_text
from tracker.tracking.result import Result, State
from tracker.video.frames import Size, get_image_size, resize_image
lazy from tracker.app.canvas import Canvas

type BoxTransform = Callable[[Box], Box]
type ResultLookup = Callable[[int], dict[int, Result] | None]

STATE_COLOURS: Mapping[State, Colour] = frozendict(
    {State.TRACKING: (90, 230, 60), State.UNCERTAIN: (0, 200, 255), State.LOST: (100, 90, 255)}
)
GROUND_TRUTH_COLOUR = (255, 220, 120)
TRAIL_FRAMES = 45
RATE_WINDOW_FRAMES = 30
"""The number of frames over which a displayed frame rate is averaged."""


def format_target_name(target: int, label: str) -> str:
    """Format a target's ID and label for display, with any credentials redacted."""
    return sanitise_text(f"#{target} {label}".rstrip())


class Overlay:
    """Draws tracking results on frames. It stores the recent results, so use one for a whole run.

    Args:
        truth: (frames, 4) ground-truth boxes of target 0: 0-based x, y, width and height in pixels,
            NaN where the target is not visible. The status line then shows the centre error.
        labels: The label of each target, by target ID.
    """

    def __init__(
        self, truth: np.ndarray | None = None, labels: Mapping[int, str] | None = None
    ) -> None:
        self._ground_truth, self._labels = truth, labels or {}
        self._recent_results: dict[int, dict[int, Result]] = {}
        self._update_times_s: deque[float] = deque(maxlen=RATE_WINDOW_FRAMES)
        self._last_timed_index: int | None = None

    def draw(self, tracked: TrackedFrame, size: Size | None = None) -> np.ndarray:
        """Draw the overlay on a copy of a frame.

        Args:
            tracked: The frame and its results.
            size: The output's width and height in pixels; the default is the frame's size.

        Returns:
            A new (height, width, 3) uint8 BGR image.
        """
        self._recent_results[tracked.frame.index] = tracked.results
        if len(self._recent_results) > TRAIL_FRAMES:
            del self._recent_results[next(iter(self._recent_results))]
        original = tracked.frame.image
        image = resize_image(original, size or get_image_size(original))
        surface = BgrSurface(image.copy() if image is original else image)
        style = Style.from_image_size(get_image_size(image))
        transform = partial(
            _scale_box, old_size=get_image_size(original), new_size=get_image_size(image)
        )
        boxes = [transform(result.box) for result in tracked.results.values()]
        _draw_status(surface, style, self.format_status(tracked), boxes)
        self._annotate(surface, style, tracked, transform, self._recent_results.get, self._labels)
        return surface.image

    def draw_targets(
        self,
        canvas: Canvas,
        tracked: TrackedFrame,
        transform: BoxTransform,
        get_results: ResultLookup,
        labels: Mapping[int, str],
        selected_target: int | None = None,
        keyframed_targets: Container[int] = (),
    ) -> None:
        """Draw the targets and the ground truth in the window, without a status line.

        Args:
            canvas: The window's image area.
            tracked: The frame and its results.
            transform: Maps a box from frame pixels to canvas pixels.
            get_results: Returns the results of an earlier frame, by index, or None.
            labels: The label of each target, by target ID.
            selected_target: The ID of the target that gets selection handles.
            keyframed_targets: The IDs of the targets that have a keyframe on this frame.
        """
        self._annotate(
            canvas, canvas.style, tracked, transform, get_results, labels, keyframed_targets
        )
        if selected_target in tracked.results:
            canvas.draw_selection_handles(transform(tracked.results[selected_target].box))

    def format_status(
        self, tracked: TrackedFrame, extent: tuple[int, float] | None = None
    ) -> list[str]:
        """Format the items of the status line, and add this frame to the mean tracking rate.

        Args:
            tracked: The frame and its results.
            extent: The video's frame count and the time of its last frame in seconds, if known.
        """
        index, time_s, _ = tracked.frame
        items = [f"frame {index}", f"{time_s:.2f} s"]
        if extent:
            items = [
                f"frame {index} of {extent[0]}",
                f"{format_timecode(time_s)} of {format_timecode(extent[1])}",
            ]
        if tracked.results and tracked.tracker_s:
            if index != self._last_timed_index:
                self._last_timed_index = index
                self._update_times_s.append(tracked.tracker_s)
            items.append(f"tracker {len(self._update_times_s) / sum(self._update_times_s):.0f} fps")
        true_box = self._get_true_box(index)
        if true_box and 0 in tracked.results:
            centre_error = math.dist(true_box.centre, tracked.results[0].box.centre)
            items.append(f"error {centre_error:.1f} px")
        elif self._ground_truth is not None and not true_box:
            items.append("no true box")
        return items

    def _annotate(
        self,
        surface: BgrSurface,
        style: Style,
        tracked: TrackedFrame,
        transform: BoxTransform,
        get_results: ResultLookup,
        labels: Mapping[int, str],
        keyframed_targets: Container[int] = (),
    ) -> None:
        index = tracked.frame.index
        earlier = map(get_results, range(index - 1, max(index - TRAIL_FRAMES, -1), -1))
        history = [tracked.results, *(results for results in earlier if results is not None)]
        objects = []
        for target, (box, confidence, state) in tracked.results.items():
            name = truncate_text(
                format_target_name(target, labels.get(target, "")), surface.width // 4, style
            )
            suffix = "keyframe" if target in keyframed_targets else f"{state} {confidence:.0%}"
            trail = _build_trail(target, history, transform)
            objects.append(
                AnnotatedBox(transform(box), STATE_COLOURS[state], f"{name} {suffix}", trail)
            )
        TrailAnnotator(style.line_thickness).annotate(surface, objects)
        BoxAnnotator(style.box_thickness).annotate(surface, objects)
        LabelAnnotator(style).annotate(surface, objects)
        if true_box := self._get_true_box(index):
            objects = [AnnotatedBox(transform(true_box), GROUND_TRUTH_COLOUR, "truth")]
            BoxAnnotator(style.line_thickness, has_border=False).annotate(surface, objects)
            LabelAnnotator(style, prefer_below=True, protect_boxes=False).annotate(surface, objects)

    def _get_true_box(self, index: int) -> Box | None:
        boxes = self._ground_truth
        if boxes is None or index >= len(boxes) or not is_visible(boxes[index]):
            return None
        return Box(*boxes[index])


def _draw_status(surface: BgrSurface, style: Style, items: list[str], boxes: list[Box]) -> None:
    """Draw the status line at the top, or at the bottom if only the top would occlude a box."""
    banner = BannerAnnotator(style)
    height = banner.measure_height(surface, items)
    is_top_occupied = any(box.y + box.height / 4 < height for box in boxes)
    is_bottom_occupied = any(box.y + box.height > surface.height - height for box in boxes)
    banner.annotate(surface, items, at_bottom=is_top_occupied and not is_bottom_occupied)


def _build_trail(
    target: int, history: list[dict[int, Result]], transform: BoxTransform
) -> np.ndarray:
    """Return the target's centres, newest first, back to the last frame on which it was lost."""
    centres = []
    for results in history:
        result = results.get(target)
        if result is None or result.state == State.LOST:
            break
        centres.append(transform(result.box).centre)
    return np.round(centres)  # A thin line is sharpest through pixel centres.


def _scale_box(box: Box, old_size: Size, new_size: Size) -> Box:
    scale_x, scale_y = new_size[0] / old_size[0], new_size[1] / old_size[1]
    return Box(box.x * scale_x, box.y * scale_y, box.width * scale_x, box.height * scale_y)

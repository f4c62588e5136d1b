"""The motion of one target on the measured frames."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tracker.outputs.measuring.counting import CrossingEvent, Trajectory, find_line_crossings
from tracker.outputs.measuring.flights import check_gravity
from tracker.outputs.measuring.kinematics import (
    Samples,
    compute_jitter_thresholds,
    compute_kinematics,
)
from tracker.outputs.measuring.occupancy import Visibility, ZoneOccupancy, compute_zone_occupancy
from tracker.outputs.measuring.parabola import ParabolaFit
from tracker.outputs.measuring.scene import BLANK_REASONS, Scene
from tracker.outputs.measuring.world_plane import WorldPlane
from tracker.project import Calibration, Track
from tracker.tracking.result import State

CALIBRATION_POINT_UNCERTAINTY_PX = 0.5
EDGE_MARGIN_FRACTION = 0.25
"""A box within this fraction of its size from the image's edge touches it."""


class MotionParameters(NamedTuple):
    """The settings that all targets of a measurement share.

    Attributes:
        calibration: The project's validated calibration.
        plane: The mapping from scene pixels to world coordinates.
        frames: (frames,) indices of the measured frames.
        times_s: (frames,) capture times, corrected for slow motion or time lapse.
        frame_step: The index difference between consecutive tracked frames.
        interval_s: The median time between consecutive tracked frames.
        window_length: The smoothing window in frames, or None to choose it from the data.
        jitter_px: The jitter threshold, or None to derive it from each box's size.
        scene: The mapping from image pixels to scene pixels.
    """

    calibration: Calibration
    plane: WorldPlane
    frames: np.ndarray
    times_s: np.ndarray
    frame_step: int
    interval_s: float
    window_length: int | None
    jitter_px: float | None
    scene: Scene

    @property
    def scale_uncertainty(self) -> float:
        """The relative standard uncertainty of all lengths, from that of the calibration points."""
        if floor := self.calibration.floor:
            length_px = min(map(math.dist, floor.corners, floor.corners[1:], strict=False))
        elif scale := self.calibration.scale:
            length_px = math.dist(scale.start, scale.end)
        else:
            return 0.0
        return math.sqrt(2) * CALIBRATION_POINT_UNCERTAINTY_PX / length_px


@dataclass(frozen=True, repr=False)
class Motion:
    """One target's kinematics. Each array has one row per measured frame, which is NaN in a gap.

    Attributes:
        label: The target's label.
        track: The target's track on the measured frames.
        pixels: (frames, 2) scene pixels of the box's reference point.
        position: (frames, 2) world coordinates, without smoothing.
        velocity: (frames, 2) in length units per second.
        acceleration: (frames, 2) in length units per s².
        reasons: (frames,) strings: why a value of the row is NaN, or "".
        runs: The ranges of rows between gaps, shot cuts and jumps.
        is_outlier: (frames,) mask of the frames whose box was used only for `position`.
        outlier_frames: The indices of those frames.
        jump_frames: The indices of the frames that follow a jump of the tracker.
        path_length: The distance travelled within the runs, in length units.
        duration_s: The sum of the runs' durations, each from its first frame to its last.
        flights: The fit to each free flight, in order.
        parabola: The fit to the longest flight. Without one, the fit to the longest range of smooth
            motion, or None if that has under five frames or its acceleration is not constant.
        zones: The occupancy of each zone, by name.
        lines: The crossings of each line, by name.
    """

    label: str
    track: Track
    pixels: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    acceleration: np.ndarray
    reasons: np.ndarray
    runs: list[range]
    is_outlier: np.ndarray
    outlier_frames: np.ndarray
    jump_frames: np.ndarray
    path_length: float
    duration_s: float
    flights: list[ParabolaFit]
    parabola: ParabolaFit | None
    zones: dict[str, ZoneOccupancy]
    lines: dict[str, list[CrossingEvent]]

    def __repr__(self) -> str:
        return (
            f"<Motion {self.label!r}: located on {self.located_frame_count} of {len(self.track)} "
            f"frames, path_length={self.path_length:.4g}, flights={len(self.flights)}>"
        )

    @property
    def speed(self) -> np.ndarray:
        """The (frames,) norm of `velocity`."""
        return np.linalg.norm(self.velocity, axis=1)

    @property
    def top_speed(self) -> float:
        """The maximum of `speed` on the frames whose state is `tracking`; NaN if there is none."""
        speeds = self.speed[self.track.is_in_state(State.TRACKING)]
        return float(np.fmax.reduce(speeds, initial=np.nan))

    @property
    def inlier_position(self) -> np.ndarray:
        """A copy of `position` that is also NaN on the outliers."""
        return np.where(self.is_outlier[:, None], np.nan, self.position)

    @property
    def located_frame_count(self) -> int:
        """The number of measured frames that are not in a gap."""
        return sum(map(len, self.runs))

    @property
    def uncertain_frame_count(self) -> int:
        """The number of measured frames whose state is `uncertain`."""
        return int(self.track.is_in_state(State.UNCERTAIN).sum())


def compute_motion(label: str, full_track: Track, parameters: MotionParameters) -> Motion:
    """Compute the kinematics and counts of `full_track` on the frames of `parameters`."""
    calibration, plane, frames, times_s = parameters[:4]
    track, scene = full_track.select_frames(frames), parameters.scene
    anchor = 0.5, 1.0 if calibration.point == "bottom" else 0.5
    pixels = scene.convert_to_scene(track.boxes[:, :2] + anchor * track.boxes[:, 2:])
    pixels[~track.is_located] = np.nan
    position = plane.convert_to_world(pixels)
    is_valid = np.isfinite(position[:, 0])
    reasons = _explain_gaps(track, pixels, scene)
    pixels[~is_valid] = np.nan

    # A frame that is missing from the video is also a gap.
    has_next_frame = np.diff(frames, append=-1) == parameters.frame_step
    is_after_gap = np.r_[True, ~(is_valid & has_next_frame)[:-1]] | scene.is_after_cut
    rows = np.flatnonzero(is_valid)
    columns = frames, times_s, pixels, track.boxes, track.is_in_state(State.UNCERTAIN), is_after_gap
    kinematics = compute_kinematics(
        Samples(*(column[rows] for column in columns)),
        plane,
        parameters.scale_uncertainty,
        parameters.window_length,
        parameters.jitter_px,
    )
    corrected_pixels, velocity, acceleration = (np.full_like(pixels, np.nan) for _ in range(3))
    corrected_pixels[rows], velocity[rows], acceleration[rows], reasons[rows] = kinematics[:4]
    runs = [range(rows[run[0]], rows[run[-1]] + 1) for run in kinematics.runs]
    is_outlier = is_valid & (corrected_pixels != pixels).any(axis=1)

    # After a jump longer than the box, the boxes may be on different objects.
    jump_rows = rows[kinematics.is_after_jump]
    jump_lengths_px = np.linalg.norm(pixels[jump_rows] - pixels[jump_rows - 1], axis=1)
    is_after_gap[jump_rows] = jump_lengths_px > track.boxes[jump_rows, 2:].max(axis=1)
    jitter_px = compute_jitter_thresholds(track.boxes, parameters.jitter_px)
    trajectory = Trajectory(frames, times_s, corrected_pixels, jitter_px, is_after_gap)

    flights = kinematics.flights
    if calibration.floor:  # Down in the image is vertical only if the rectangle is on a wall.
        flights = [fit for fit in flights if not check_gravity(fit, calibration.length_unit)]
    return Motion(
        label=label,
        track=track,
        pixels=pixels,
        position=position,
        velocity=velocity,
        acceleration=acceleration,
        reasons=reasons,
        runs=runs,
        is_outlier=is_outlier,
        outlier_frames=frames[is_outlier],
        jump_frames=frames[jump_rows],
        path_length=float(kinematics.path_length),
        duration_s=float(sum(times_s[run[-1]] - times_s[run[0]] for run in runs)),
        flights=flights,
        parabola=max(flights, key=lambda fit: fit.duration_s, default=kinematics.parabola),
        zones=_compute_occupancies(track, trajectory, has_next_frame, parameters),
        lines={line.name: find_line_crossings(line, trajectory) for line in calibration.lines},
    )


def _explain_gaps(track: Track, pixels: np.ndarray, scene: Scene) -> np.ndarray:
    """Return, for each row, the reason that applies if the row has no position."""
    reasons = np.empty(len(track), object)
    reasons.fill("above the floor's horizon")
    reasons[np.isnan(pixels[:, 0])] = "outside the lens model or the scene"
    reasons[scene.is_blank] = np.array(BLANK_REASONS, object)[scene.blank_codes[scene.is_blank]]
    reasons[track.is_in_state(State.LOST)] = "lost"
    reasons[~track.has_row] = "absent or not tracked"
    return reasons


def _compute_occupancies(
    track: Track, trajectory: Trajectory, has_next_frame: np.ndarray, parameters: MotionParameters
) -> dict[str, ZoneOccupancy]:
    if not (zones := parameters.calibration.zones):
        return {}
    scene, corners, sizes = parameters.scene, track.boxes[:, :2], track.boxes[:, 2:]
    edge_distances = np.minimum(corners, scene.frame_size - corners - sizes)
    intervals_s = np.diff(parameters.times_s, append=0)
    visibility = Visibility(
        durations_s=np.where(has_next_frame, intervals_s, parameters.interval_s),
        lengths_px=sizes.max(axis=1),
        is_at_edge=(edge_distances < EDGE_MARGIN_FRACTION * sizes).any(axis=1),
        is_lost=track.is_in_state(State.LOST),
        is_unobserved=scene.is_blank | scene.is_after_cut,
    )
    return {zone.name: compute_zone_occupancy(zone, trajectory, visibility) for zone in zones}

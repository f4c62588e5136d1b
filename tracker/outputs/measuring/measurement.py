"""The motion of all selected targets of a project."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracker.errors import InputError
from tracker.outputs.measuring.camera_motion import CameraMode, FrameProgressCallback
from tracker.outputs.measuring.motion import Motion, MotionParameters, compute_motion
from tracker.outputs.measuring.motion_store import MAX_UNCOMPRESSED_ROWS, CompressedMotions
from tracker.outputs.measuring.parabola import MIN_PARABOLA_FRAMES, ParabolaFit, fit_parabola
from tracker.outputs.measuring.relations import Relation, compute_angle, compute_distance
from tracker.outputs.measuring.scene import estimate_scene
from tracker.outputs.measuring.smoothing import check_window_length
from tracker.outputs.measuring.world_plane import WorldPlane
from tracker.outputs.targets import TargetSelector, select_targets, warn_if_unfinished
from tracker.project import Project, find_video
from tracker.project.calibration import Angle, Distance
from tracker.video.frames import Frame
from tracker.video.source import open_source
lazy from tracker.outputs.measuring.tables import build_table  # It imports this module.


@dataclass(frozen=True, repr=False)
class Measurement:
    """The result of `measure`.

    Attributes:
        video_name: The video's file name.
        parameters: The calibration, frames and filter settings that were used.
        motions: Each target's motion, by target ID.
        background_frame: The first measured frame on which a target is located.
        pixel_aspect: A pixel's width divided by its height.
        angles: The calibration's angles, by name.
        distances: The calibration's distances, by name.
    """

    video_name: str
    parameters: MotionParameters
    motions: Mapping[int, Motion]
    background_frame: Frame
    pixel_aspect: float
    angles: dict[str, Relation]
    distances: dict[str, Relation]

    def __repr__(self) -> str:
        frames = self.parameters.frames
        return (
            f"<Measurement of {self.video_name!r}: frames {frames[0]} to {frames[-1]}, "
            f"targets={len(self.motions)}, unit={self.unit!r}>"
        )

    @property
    def unit(self) -> str:
        """The unit of length, which is "px" without a calibration."""
        return self.parameters.calibration.length_unit

    @property
    def times_s(self) -> np.ndarray:
        """The (frames,) capture times of the measured frames."""
        return self.parameters.times_s

    def fit_parabola(self, target_id: int, start: int = 0, end: int | None = None) -> ParabolaFit:
        """Fit constant acceleration to a target's positions, except its gaps and outliers.

        Args:
            target_id: A key of `motions`.
            start: The index of the first frame to fit.
            end: The index of the frame to stop before; the default is the measurement's end.

        Raises:
            InputError: If the target was not measured, or the range has a shot cut or too few
                positions.
        """
        if target_id not in self.motions:
            raise InputError(f"target_id={target_id!r} is not one of the measured targets.")
        frames, bounds = self.parameters.frames, f"start={start} and end={end}"
        rows = slice(*frames.searchsorted([start, math.inf if end is None else end]))
        if self.parameters.scene.is_after_cut[rows][1:].any():
            raise InputError(f"There is a shot cut between {bounds}: fit each shot separately.")
        position = self.motions[target_id].inlier_position[rows]
        uncertainty = self.parameters.scale_uncertainty
        if not (fit := fit_parabola(frames[rows], self.times_s[rows], position, uncertainty)):
            raise InputError(
                f"Target {target_id} has under {MIN_PARABOLA_FRAMES} positions between {bounds}."
            )
        return fit

    def to_columns(self, name: str = "motion") -> dict[str, list]:
        """Return a table as lists by column name. A blank number is NaN.

        Args:
            name: The stem of the table's CSV file, such as "motion", "summary" or "flights".

        Raises:
            InputError: If there is no table of that name.
        """
        header, rows = build_table(self, name)
        columns: dict[str, list] = {column_name: [] for column_name in header}
        for row in rows:
            for column, cell in zip(columns.values(), row, strict=True):
                column.append(str(cell) if isinstance(cell, str) else cell)  # State is a StrEnum.
        return columns

    def to_dataframe(self, name: str = "motion") -> Any:
        """Return the table `name`, as in `to_columns`, as a `pandas.DataFrame`.

        Raises:
            InputError: If there is no table of that name, or pandas is not installed.
        """
        try:
            import pandas
        except ImportError as error:
            raise InputError("to_dataframe requires pandas: run `pip install pandas`.") from error
        return pandas.DataFrame(self.to_columns(name))


def compute_measurement(
    project: Project,
    targets: TargetSelector,
    window_length: int | None,
    jitter_px: float | None,
    start: int,
    end: int | None,
    camera: CameraMode,
    on_progress: FrameProgressCallback,
) -> Measurement:
    """Validate the arguments of `measure`, and compute each selected target's motion."""
    project.calibration.validate()
    selected_targets = select_targets(project, targets)
    if jitter_px is not None and not 0 <= jitter_px < math.inf:
        raise InputError(f"The jitter must be finite and 0 or more pixels, not {jitter_px:g}.")
    frames, video, step = _select_frames(project, start, end), project.video, project.span.step
    check_window_length(window_length)
    angle_ids = {x.name: _resolve_relation(project, x) for x in project.calibration.angles}
    distance_ids = {x.name: _resolve_relation(project, x) for x in project.calibration.distances}
    is_located = np.zeros(len(frames), bool)
    for target in selected_targets.values():
        is_located |= target.track.is_located[frames]
    background_index = int(frames[is_located.argmax()])
    with open_source(find_video(project), start=background_index, fps=video.given_fps) as source:
        background_frame, pixel_aspect = next(source), float(source.pixel_aspect)
    scene, calibration, frames, times_s, interval_s = estimate_scene(
        project, frames, camera, background_frame, pixel_aspect, on_progress
    )
    plane = WorldPlane.from_calibration(calibration, video.size, pixel_aspect)
    warn_if_unfinished(selected_targets)
    parameters = MotionParameters(
        calibration, plane, frames, times_s, step, interval_s, window_length, jitter_px, scene
    )
    is_large = len(frames) * len(selected_targets) > MAX_UNCOMPRESSED_ROWS
    motions: Mapping[int, Motion] = (CompressedMotions if is_large else dict)(
        (target_id, compute_motion(target.label, target.track, parameters))
        for target_id, target in selected_targets.items()
    )

    def get_motion(target_id: int) -> Motion:
        if target_id in motions:
            return motions[target_id]
        return compute_motion("", project.targets[target_id].track, parameters)

    angles, distances = (
        {name: compute(ids, list(map(get_motion, ids))) for name, ids in target_ids.items()}
        for compute, target_ids in ((compute_angle, angle_ids), (compute_distance, distance_ids))
    )
    return Measurement(
        video.path.name, parameters, motions, background_frame, pixel_aspect, angles, distances
    )


def _resolve_relation(project: Project, relation: Angle | Distance) -> tuple[int, ...]:
    """Return the IDs of the targets of `relation`, each of which is given by ID or label."""
    subject, target_ids = f"The {type(relation).__name__.lower()} {relation.name!r}", []
    for name in relation.targets:
        try:
            matches = list(select_targets(project, name))
        except InputError as error:
            raise InputError(f"{subject} cannot be measured. {error}") from error
        if len(matches) > 1:
            raise InputError(
                f"{subject} names {name!r}, which labels {len(matches)} targets: use an ID."
            )
        target_ids += matches
    if len(set(target_ids)) < len(target_ids):
        raise InputError(f"{subject} needs {len(target_ids)} different targets, not {target_ids}.")
    return tuple(target_ids)


def _select_frames(project: Project, start: int, end: int | None) -> np.ndarray:
    frames = project.frames
    selected = frames[(frames >= start) & (frames < (math.inf if end is None else end))]
    if not len(selected):
        bounds = f"start={start}" if end is None else f"start={start} and end={end}"
        raise InputError(
            f"No frame to measure with {bounds}: "
            f"the project has frames {frames[0]} to {frames[-1]}."
        )
    return selected

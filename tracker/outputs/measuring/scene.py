"""The scene: true times, and pixels from which lens distortion and camera motion are removed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import msgspec
import numpy as np

from tracker.errors import InputError
from tracker.messages.parameters import format_parameter
from tracker.outputs.measuring.background import MAX_TILE_COUNT, Bounds, render_mosaic
from tracker.outputs.measuring.camera_motion import (
    CameraMode,
    CameraMotion,
    FrameProgressCallback,
    estimate_camera_motion,
)
from tracker.outputs.measuring.capture_times import compute_capture_times, resolve_capture_rate
from tracker.outputs.measuring.lens import LensModel
from tracker.outputs.measuring.playback_speed import MIN_SLOWDOWN
from tracker.project import Calibration, Project
from tracker.project.calibration import Floor, Line, Point, Scale, Zone
from tracker.project.track import find_true_ranges
from tracker.video.frames import Frame, Size
from tracker.video.reader import IndexedReader, open_reader
from tracker.video.registration import IDENTITY, apply_homography

BLANK_REASONS = "", "camera motion unknown", "another shot"
"""Indexed by `Scene.blank_codes`."""
MAX_LISTED_RANGES = 8
MAX_MAGNIFICATION = 30
"""Of lengths, from a frame to the scene. A pan approaches the horizon of the reference plane."""


@dataclass(frozen=True)
class Scene:
    """Maps image pixels to scene pixels: those of the reference frame, without lens distortion.

    Arrays have one row per measured frame.

    Attributes:
        frame_size: The video's width and height.
        lens: The distortion to remove, if any.
        homographies: (frames, 3, 3) from undistorted to scene pixels; None for a still camera.
        blank_codes: (frames,) indices into `BLANK_REASONS`.
        is_after_cut: (frames,) mask of the first frame of each new shot.
        background: A BGR image of the scene.
        background_bounds: The left, top, width and height that it covers, in scene pixels.
        method_lines: Sentences on the times, the camera, the lens and the blank frames.
    """

    frame_size: Size
    lens: LensModel | None
    homographies: np.ndarray | None
    blank_codes: np.ndarray
    is_after_cut: np.ndarray
    background: np.ndarray
    background_bounds: Bounds
    method_lines: tuple[str, ...] = ()

    @property
    def is_blank(self) -> np.ndarray:
        """A (frames,) mask of the frames on which no position can be measured."""
        return self.blank_codes != 0

    def convert_to_scene(self, pixels: np.ndarray) -> np.ndarray:
        """Map (frames, 2) image pixels to a new array of scene pixels, with NaN where blank."""
        pixels = self.lens.undistort_points(pixels) if self.lens else pixels
        if self.homographies is not None:
            pixels = apply_homography(self.homographies, pixels)
        return np.where(self.is_blank[:, None], np.nan, pixels)


class SceneEstimate(NamedTuple):
    """The result of `estimate_scene`.

    Attributes:
        scene: The mapping to scene pixels.
        calibration: The project's, with its points in scene pixels.
        frames: (frames,) indices of the measured frames.
        times_s: (frames,) capture times.
        interval_s: The median time between consecutive measured frames.
    """

    scene: Scene
    calibration: Calibration
    frames: np.ndarray
    times_s: np.ndarray
    interval_s: float


def estimate_scene(
    project: Project,
    selected_frames: np.ndarray,
    camera: CameraMode,
    background_frame: Frame,
    pixel_aspect: float,
    on_progress: FrameProgressCallback,
) -> SceneEstimate:
    """Determine the geometry and the times of `selected_frames`.

    Args:
        project: A project whose video exists.
        selected_frames: Consecutive items of `project.frames`.
        camera: With "still", the video is not examined.
        background_frame: The first selected frame on which a selected target is located.
        pixel_aspect: A pixel's width divided by its height.
        on_progress: Called while the video is examined.

    Raises:
        InputError: If `camera` is invalid, or the calibration does not fit the video.
    """
    if camera not in (modes := get_args(CameraMode.__value__)):
        raise InputError(
            f"{format_parameter('camera')} must be one of {', '.join(modes)}, not {camera!r}."
        )
    video, rate = project.video, resolve_capture_rate(project)
    lens = LensModel.from_calibration(project.calibration, video.size, pixel_aspect)
    calibration = _undistort_calibration(project.calibration, lens) if lens else project.calibration
    reference_frame = _select_reference_frame(project, background_frame.index)
    frames = project.frames
    if rate.slowdown < MIN_SLOWDOWN:  # Otherwise the speed can change outside the selection.
        first, last = sorted([reference_frame, *selected_frames[[0, -1]]])[::2]
        frames = frames[(frames >= first) & (frames <= last)]
    times_s = project.times_s if video.fingerprint else None
    with open_reader(video.path, fps=video.given_fps, times_s=times_s) as reader:
        if camera == "still":
            zeros = np.zeros(len(frames), int)
            motion = CameraMotion(None, zeros == 0, zeros, reference_frame)
        else:
            motion = estimate_camera_motion(
                project,
                reader,
                frames,
                reference_frame,
                is_moving=camera == "moving",
                pixel_aspect=pixel_aspect,
                lens=lens,
                on_progress=on_progress,
            )
        scene = Scene(
            video.size,
            lens,
            motion.homographies,
            _compute_blank_codes(motion, video.size),
            np.diff(motion.shot_ids, prepend=motion.shot_ids[0]) != 0,
            background_frame.image,
            (0, 0, *video.size),
        )
        times = compute_capture_times(
            project, rate, selected_frames, lambda: _generate_centres(project, frames, scene)
        )
        first_row = frames.searchsorted(times.frames[0])
        rows = slice(first_row, first_row + len(times.frames))
        scene = _add_mosaic(_select_rows(scene, rows), reader, times.frames, motion.reference_frame)
    method_lines = (
        *times.method_lines,
        *_describe_lens(calibration),
        _describe_camera(camera, motion, rows),
        *_describe_blank_frames(scene, times.frames, motion.reference_frame),
    )
    interval_s = project.span.step * rate.interval_s / rate.slowdown
    if len(times.frames) > 1:
        interval_s = float(np.median(np.diff(times.times_s)))
    scene = replace(scene, method_lines=method_lines)
    return SceneEstimate(scene, calibration, times.frames, times.times_s, interval_s)


def _select_reference_frame(project: Project, first_measured_frame: int) -> int:
    calibration, frames = project.calibration, project.frames
    if calibration.reference_frame is not None:
        if calibration.reference_frame not in frames:
            raise InputError(
                f"The reference frame, {calibration.reference_frame}, is not one of the "
                f"project's frames, {frames[0]} to {frames[-1]} in steps of {project.span.step}."
            )
        return calibration.reference_frame
    if not calibration.has_points:
        return first_measured_frame
    # Saved points must not move with the selection of targets or frames.
    masks = (target.track.is_located[frames] for target in project.targets.values())
    return int(frames[min((mask.argmax() for mask in masks if mask.any()), default=0)])


def _compute_blank_codes(motion: CameraMotion, size: Size) -> np.ndarray:
    # A still camera's shot needs only enough registered frames to identify its view.
    shot_indices = motion.shot_ids - motion.shot_ids[0]
    fractions = np.bincount(shot_indices, motion.is_registered) / np.bincount(shot_indices)
    is_other_shot = (fractions[shot_indices] < 0.5) & (motion.shot_ids != 0)
    is_unknown = np.zeros(len(shot_indices), bool)
    if motion.homographies is not None:
        # With a determinant of 1, a homography scales areas by 1 / w³.
        weights = motion.homographies[:, 2] @ np.array([size[0] / 2, size[1] / 2, 1], np.float32)
        is_unknown = ~(weights > MAX_MAGNIFICATION ** (-2 / 3))
    return np.select([is_other_shot, is_unknown], [2, 1]).astype(np.uint8)


def _generate_centres(project: Project, frames: np.ndarray, scene: Scene) -> Iterator[np.ndarray]:
    for target in project.targets.values():
        track = target.track.select_frames(frames)
        centres = scene.convert_to_scene(track.boxes[:, :2] + track.boxes[:, 2:] / 2)
        centres[~track.is_located | scene.is_after_cut] = np.nan
        yield centres


def _select_rows(scene: Scene, rows: slice) -> Scene:
    return replace(
        scene,
        homographies=None if scene.homographies is None else scene.homographies[rows],
        blank_codes=scene.blank_codes[rows],
        is_after_cut=scene.is_after_cut[rows],
    )


def _add_mosaic(
    scene: Scene, reader: IndexedReader, frames: np.ndarray, reference_frame: int
) -> Scene:
    if scene.homographies is None and scene.lens is None:
        return scene
    poses = {}
    if scene.homographies is not None and len(rows := np.flatnonzero(~scene.is_blank)):
        rows = rows[np.linspace(0, len(rows) - 1, MAX_TILE_COUNT, dtype=int)]
        poses = {int(frames[row]): scene.homographies[row] for row in rows}
        poses.pop(reference_frame, None)
    background, bounds = render_mosaic(reader, poses | {reference_frame: IDENTITY}, scene.lens)
    return replace(scene, background=background, background_bounds=bounds)


def _undistort_calibration(calibration: Calibration, lens: LensModel) -> Calibration:
    def undistort(*points: Point) -> tuple:
        result = lens.undistort_points(np.array(points, float))
        if np.isnan(result).any():
            x, y = points[np.isnan(result[:, 0]).argmax()]
            raise InputError(
                f"The calibration point {x:g},{y:g} is outside the range of the lens model: "
                "choose one nearer to the centre of the image."
            )
        return tuple(map(tuple, result.tolist()))

    scale, floor, origin = calibration.scale, calibration.floor, calibration.origin
    return msgspec.structs.replace(
        calibration,
        scale=scale and Scale(*undistort(scale.start, scale.end), scale.length),  # type: ignore[call-arg]
        floor=floor and Floor(undistort(*floor.corners), floor.width, floor.height),
        origin=origin and undistort(origin)[0],
        zones=tuple(Zone(zone.name, undistort(*zone.corners)) for zone in calibration.zones),
        lines=tuple(Line(x.name, *undistort(x.start, x.end)) for x in calibration.lines),
    )


def _describe_lens(calibration: Calibration) -> Iterator[str]:
    if view := calibration.field_of_view:
        yield f"Lens distortion is removed: {view.projection}, {view.degrees:g}° across the width."
    elif lens := calibration.lens:
        yield f"Lens distortion is removed with OpenCV's {lens.model} model."


def _describe_camera(camera: CameraMode, motion: CameraMotion, rows: slice) -> str:
    if motion.homographies is not None:
        return (
            "The camera moves, and its motion is estimated from the background. Positions and "
            f"calibration points refer to frame {motion.reference_frame}."
        )
    if camera == "still":
        return "The camera is assumed to be still."
    is_unverified = ~motion.is_registered[rows] & (motion.shot_ids[rows] == 0)
    if count := is_unverified.sum():
        return f"The camera is assumed to be still: on {count} frames no background is matched."
    return "The camera is still."


def _describe_blank_frames(scene: Scene, frames: np.ndarray, reference_frame: int) -> Iterator[str]:
    for code in np.unique(scene.blank_codes[scene.is_blank]):
        ranges = find_true_ranges(scene.blank_codes == code)
        texts = [f"{frames[x[0]]} to {frames[x[-1]]}" for x in ranges[:MAX_LISTED_RANGES]]
        texts += [f"and {len(ranges) - len(texts)} more ranges"] * (len(ranges) > len(texts))
        yield (
            f"Frames {', '.join(texts)} are blank ({BLANK_REASONS[code]}): their background cannot "
            f"be registered to frame {reference_frame}. To measure them, calibrate on one of them "
            f"and set {format_parameter('reference_frame')}."
        )

"""`render`: decodes a project's video, applies an effect and encodes the result."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from tracker.errors import InputError
from tracker.outputs.rendering.blur import Blur
from tracker.outputs.rendering.effect import Effect, RenderContext
from tracker.outputs.rendering.follow import Follow
from tracker.outputs.rendering.marks import Marks
from tracker.outputs.rendering.report import RenderReport
from tracker.outputs.targets import TargetSelector, select_targets, warn_if_unfinished
from tracker.project import Project, find_video
from tracker.storage.output_checks import check_outputs
from tracker.video.conversion import get_plane_views
from tracker.video.planes import PlanarVideo, planes_to_av_frame
from tracker.video.shot_cuts import find_shot_cuts
from tracker.video.source import open_source
from tracker.video.spherical import SPHERICAL_SUFFIX, Projection
from tracker.video.writer import HDR_SUFFIXES, VideoWriter, check_video_suffix

EFFECTS: Mapping[str, Effect] = frozendict(
    overlay=Marks(), blur=Blur(), pixelate=Blur(pixelate=True), follow=Follow()
)


def render(
    project: Project,
    effect: Effect | str,
    out: str | Path,
    *,
    targets: TargetSelector = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] = lambda completed, total: None,
) -> RenderReport:
    """Save the project's video with an effect. The output file is created atomically.

    Args:
        project: A tracked project whose video is available.
        effect: A `Marks`, `Blur` or `Follow`, or "overlay", "blur", "pixelate" or "follow".
        out: The output path. Its suffix selects the container and the codec.
        targets: One or more target IDs or labels; the default is all targets.
        overwrite: Whether to replace an existing file.
        progress: Called after each frame with the completed and the total frame count.

    Returns:
        A tuple of the segments in which a blur was widened because the track is uncertain. Its
        `unblurred_ranges` lists where a blur hid nothing, and why. Other effects report nothing.

    Raises:
        TrackerError: If an argument is invalid, the video is missing or `out` cannot be written.
    """
    if isinstance(effect, str):
        if effect not in EFFECTS:
            raise InputError(f"Unknown effect {effect!r}: choose from {', '.join(EFFECTS)}.")
        effect = EFFECTS[effect]
    output_path, selected_targets = Path(out), select_targets(project, targets)
    check_video_suffix(output_path)
    start = project.span.start
    end = min(project.span.end or project.frame_count, project.frame_count)
    video_path, fps = find_video(project), project.video.given_fps
    with open_source(video_path, start=start, end=end, fps=fps, threaded=True) as source:
        check_outputs([output_path], source.files, overwrite)
        planar_video = PlanarVideo(source, keep_hdr=output_path.suffix.lower() in HDR_SUFFIXES)
        colour_tags = planar_video.colour_tags
        projection = planar_video.source_file.projection if planar_video.source_file else None
        if projection and isinstance(effect, Blur):
            _check_projection(projection, output_path)
        find_cuts = partial(find_shot_cuts, video_path, start=start, end=end)
        context = RenderContext(
            project, selected_targets, colour_tags, source.pixel_aspect, find_cuts, projection
        )
        plan = effect.create_plan(context)
        warn_if_unfinished(selected_targets)
        writer = VideoWriter(
            output_path,
            plan.size,
            source.fps,
            overwrite,
            source.pixel_aspect,
            source_file=planar_video.source_file,
            colour_tags=colour_tags,
            offline=True,
            projection=None if isinstance(effect, Follow) else projection,
        )
        with writer, closing(plan), closing(planar_video.read_frames()) as frames:
            for frame_index, time_s, planes in frames:
                output_frame = planes_to_av_frame(plan.crop(frame_index, planes), colour_tags)
                plan.draw(frame_index, get_plane_views(output_frame))
                writer.write_av_frame(output_frame, time_s)
                progress(frame_index + 1 - start, end - start)
    return plan.build_report()


def _check_projection(projection: Projection, output_path: Path) -> None:
    if not projection.is_equirectangular:
        raise InputError(
            "Cannot blur this 360° video: in a stereoscopic, partial or cube-map projection a "
            "target can appear in several regions. Convert it to monoscopic equirectangular video."
        )
    if output_path.suffix.lower() != SPHERICAL_SUFFIX:
        raise InputError(
            f"Cannot write {output_path}: the projection of 360° video is preserved only in "
            f"{SPHERICAL_SUFFIX} files."
        )

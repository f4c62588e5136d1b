"""Plans a blur in one pass over the video: stored boxes, and a search where they are unreliable."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import pairwise
from typing import Self

from tracker.outputs.rendering.report import ReportBuilder
from tracker.outputs.rendering.target_regions import (
    DEFAULT_MARGIN,
    Evidence,
    Region,
    TargetRegions,
)
from tracker.project import Project, Target
from tracker.video.frames import Size
from tracker.video.reader import IndexedReader, open_reader
lazy from tracker.outputs.rendering.candidate_search import Candidate, CandidateSearch, Template

BLOCK_FRAMES = 10
"""A search scans the whole of one frame in this many, and follows the matches on the others."""
MAX_SEARCHED_TARGETS = 20
"""If more targets are unknown in one block, its frames are redacted entirely."""
_SEARCHED_EVIDENCE = frozenset({Evidence.UNKNOWN, Evidence.TRACKED, Evidence.NOT_RETURNED})


def plan_redactions(
    project: Project,
    targets: Mapping[int, Target],
    shot_cuts: Sequence[int],
    report_builder: ReportBuilder,
    margin: float = DEFAULT_MARGIN,
    *,
    is_equirectangular: bool = False,
) -> Generator[tuple[int, list[Region]]]:
    """Compute the regions to redact on each frame from the start of a project's span to its end.

    Args:
        project: A project whose video is available.
        targets: The targets to hide, by target ID.
        shot_cuts: The first frame index of each shot but the first, in ascending order.
        report_builder: Receives each target's regions.
        margin: The padding on each side of a box, in box sizes.
        is_equirectangular: Whether regions wrap around at the seam and the poles of 360° video.

    Yields:
        Each frame's index and its regions, clipped to the frame. The span's step is ignored.
    """
    size, frames = project.video.size, project.frames
    period_px = size[0] if is_equirectangular else None
    all_regions = {
        target_id: TargetRegions(project, target, frames, shot_cuts, margin, period_px)
        for target_id, target in targets.items()
    }
    clip_region = _wrap_region if is_equirectangular else _clip_region
    extent = range(project.frame_count)[project.span.start : project.span.end]
    bounds = [extent.start, *(cut for cut in shot_cuts if cut in extent[1:]), extent.stop]
    with _BlockSearch(project) as search:
        for shot in (range(*pair) for pair in pairwise(bounds)):
            for start in shot[::BLOCK_FRAMES]:
                block = range(start, min(start + BLOCK_FRAMES, shot.stop))
                candidates = search.search_block(all_regions, block, shot)
                regions_by_frame: dict[int, list[Region]] = {frame: [] for frame in block}
                for target_id, source in all_regions.items():
                    found = candidates.get(target_id, {})
                    for span, evidence, regions in source.cover_block(block, shot, found):
                        clipped = [part for item in regions for part in clip_region(item, size)]
                        report_builder.add_frames(target_id, span, evidence, clipped)
                        for frame in span if clipped else ():
                            regions_by_frame[frame] += clipped
                for frame, regions in regions_by_frame.items():
                    yield frame, list(dict.fromkeys(regions))


class _BlockSearch:
    """Searches consecutive blocks of frames. It opens the video only if one needs a search."""

    def __init__(self, project: Project) -> None:
        self._project, self._resources = project, ExitStack()
        self._searches: dict[int, CandidateSearch] = {}
        self._recent_frames: dict[int, int] = {}
        """By target ID: the frame index of its search's recent template."""
        self._previous: dict[int, dict[int, list[Candidate]]] = {}

    @cached_property
    def _reader(self) -> IndexedReader:
        video = self._project.video
        times_s = self._project.times_s if video.fingerprint else None
        reader = open_reader(video.path, fps=video.given_fps, times_s=times_s)
        return self._resources.enter_context(reader)

    @cached_property
    def _template_reader(self) -> IndexedReader:
        return self._resources.enter_context(self._reader.clone())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._resources.close()

    def search_block(
        self, all_regions: Mapping[int, TargetRegions], block: range, shot: range
    ) -> dict[int, dict[int, list[Candidate]]]:
        """Return the candidates by target ID and frame index, omitting what was not searched."""
        previous, self._previous = self._previous, {}
        unknown = {
            target_id: source
            for target_id, source in all_regions.items()
            if not _SEARCHED_EVIDENCE.isdisjoint(source.evidence[block.start : block.stop].tolist())
        }
        if not 0 < len(unknown) <= MAX_SEARCHED_TARGETS:
            return {}
        existing = range(block.start, min(block.stop, len(self._reader)))
        if not (frames := list(filter(None, map(self._reader.read_frame, existing)))):
            return {}
        images, indices = [frame.image for frame in frames], [frame.index for frame in frames]
        for target_id, source in unknown.items():
            if search := self._prepare_search(target_id, source, block, shot):
                seeds = [list(filter(None, [source.get_box(index)])) for index in indices]
                is_continued = block.start > shot.start
                if is_continued:
                    carried = previous.get(target_id, {}).get(block.start - 1, [])
                    seeds[0] += [item.box for item in carried]
                    seeds[0] += filter(None, [source.get_box(block.start - 1)])
                if found := search.search_frames(images, seeds, is_continued):
                    self._previous[target_id] = dict(zip(indices, found, strict=True))
        return self._previous

    def _prepare_search(
        self, target_id: int, source: TargetRegions, block: range, shot: range
    ) -> CandidateSearch | None:
        """Return a search with the nearest verified appearance, or None if there is none."""
        middle = block[len(block) // 2]
        neighbours = source.verified_frames.find_neighbours(middle, range(len(self._reader)))
        if not neighbours:
            return None
        recent_frame = min(neighbours, key=lambda frame: (frame not in shot, abs(frame - middle)))
        search = self._searches.get(target_id)
        if search and self._recent_frames[target_id] == recent_frame:
            return search
        if not (recent := self._read_template(source, recent_frame)):
            return None
        if not search:
            keyframes = [frame for frame, box in source.target.keyframes.items() if box]
            keyframe = min(keyframes, key=lambda frame: abs(frame - middle), default=recent_frame)
            search = CandidateSearch(self._read_template(source, keyframe) or recent)
        search.update_template(recent)
        self._searches[target_id], self._recent_frames[target_id] = search, recent_frame
        return search

    def _read_template(self, source: TargetRegions, frame_index: int) -> Template | None:
        frame, box = self._template_reader.read_frame(frame_index), source.get_box(frame_index)
        return Template(frame.image, box) if frame and box else None


def _clip_region(region: Region, size: Size) -> Iterator[Region]:
    left, top = max(region.left, 0), max(region.top, 0)
    right, bottom = min(region.right, size[0]), min(region.bottom, size[1])
    if left < right and top < bottom:
        yield Region(left, top, right, bottom, region.target_size_px)


def _wrap_region(region: Region, size: Size) -> Iterator[Region]:
    """Clip a region of an equirectangular frame, and continue it across the seam and the poles."""
    (left, top, right, bottom, target_size_px), (width, height) = region, size
    # At the seam, the box may hold only the part of the target that is on its side.
    left = min(left, -target_size_px) if left < 0 else left
    right = max(right, width + target_size_px) if right > width else right
    if top < 0 or bottom > height or right - left >= width:
        yield from _clip_region(region._replace(left=0, right=width), size)
        return
    for shift in (-width, 0, width):
        yield from _clip_region(region._replace(left=left + shift, right=right + shift), size)

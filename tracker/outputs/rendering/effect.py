"""The interface between `render` and the effects."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple, Protocol

from tracker.outputs.rendering.report import RenderReport
from tracker.project import Project, Target
from tracker.video.colour import ColourTags
from tracker.video.frames import Size
from tracker.video.planes import Planes
from tracker.video.spherical import Projection


class RenderContext(NamedTuple):
    """The inputs of an effect.

    Attributes:
        project: The project whose video is rendered.
        targets: The selected targets, by target ID.
        colour_tags: The colour space of the frames that the effect receives.
        pixel_aspect: A pixel's width divided by its height.
        find_shot_cuts: Decodes the video, and returns the frame indices at which a new shot starts.
        projection: The projection of 360° video, or None for flat video.
    """

    project: Project
    targets: dict[int, Target]
    colour_tags: ColourTags
    pixel_aspect: Fraction
    find_shot_cuts: Callable[[], Sequence[int]] = tuple
    projection: Projection | None = None


class RenderPlan(NamedTuple):
    """The per-frame operations of an effect. They are called with ascending frame indices.

    Attributes:
        size: The output's width and height in pixels.
        crop: Returns the planes to keep. It must not modify its input, which the decoder owns.
        draw: Modifies a copy of the cropped planes in place.
        build_report: Called after the last frame; `render` returns its result.
        close: Releases the plan's resources.
    """

    size: Size
    crop: Callable[[int, Planes], Planes] = lambda frame_index, planes: planes
    draw: Callable[[int, Planes], None] = lambda frame_index, planes: None
    build_report: Callable[[], RenderReport] = RenderReport
    close: Callable[[], None] = lambda: None


class Effect(Protocol):
    def create_plan(self, context: RenderContext) -> RenderPlan:
        """Precompute what the effect needs from the tracks in `context`."""

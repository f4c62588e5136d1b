"""Metadata of the annotated video, and the matching of image names to its frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Self

from tracker.video.frames import FrameSource, Size
from tracker.video.images import get_natural_sort_key


@dataclass(frozen=True)
class Footage:
    """Metadata of the video that an annotation describes. Unknown fields keep their defaults.

    Attributes:
        name: The name of the video file or the image directory.
        size: The frames' width and height, in pixels.
        frame_count: The number of frames.
        images: The image file of each frame, if the source is an image sequence.
        fps: The frame rate, if the source is a video.
    """

    name: str = ""
    size: Size | None = None
    frame_count: int | None = None
    images: tuple[Path, ...] = ()
    fps: float | None = None

    @classmethod
    def of(cls, source: FrameSource) -> Self:
        """Return the metadata of `source`, as returned by `open_source`."""
        images = source.files if len(source.files) == source.exact_frame_count else ()
        fps = None if images else source.fps
        return cls(Path(source.name).name, source.size, source.frame_count, images, fps)

    def match_image_names(self, image_names: Mapping[int, str]) -> dict[int, int]:
        """Find an annotation's images in `images`, ignoring directory, letter case and suffix.

        Args:
            image_names: The image name of each frame of the annotation.

        Returns:
            The index in `images` for each of those frames that has a match.
        """
        indices = {path.stem.casefold(): index for index, path in enumerate(self.images)}
        indices |= {path.name.casefold(): index for index, path in enumerate(self.images)}
        matches = {}
        for frame, name in image_names.items():
            path = PureWindowsPath(name.casefold())  # Accepts both path separators.
            if (index := indices.get(path.name, indices.get(path.stem))) is not None:
                matches[frame] = index
        return matches


def sort_frames_by_name(image_names: Mapping[int, str]) -> dict[int, int]:
    """Return the permutation of the frames that puts `image_names` in natural order."""
    frames = sorted(
        image_names, key=lambda frame: get_natural_sort_key(PureWindowsPath(image_names[frame]))
    )
    return dict(zip(frames, sorted(image_names), strict=True))

"""A frame source backed by a rendering function."""

from collections.abc import Callable, Generator

import numpy as np

from tracker.video.frames import Frame, FrameSource, Span, get_image_size


class RenderedSource(FrameSource):
    """Yields synthetic frames at a constant frame rate.

    Args:
        name: The name in messages.
        render_image: Maps a frame index to a (height, width, 3) uint8 BGR image.
        frame_count: The number of frames.
        fps: The frame rate.
    """

    frame_count: int

    def __init__(
        self, name: str, render_image: Callable[[int], np.ndarray], frame_count: int, fps: float
    ) -> None:
        super().__init__(name, Span())
        self._render_image = render_image
        self.size, self.fps, self.frame_count = get_image_size(render_image(0)), fps, frame_count

    def _read_frames(self) -> Generator[Frame]:
        for index in range(self.frame_count):
            if self.is_stopped:
                return
            yield Frame(index, index / self.fps, self._render_image(index))

"""A box given by its centre, with the scalar operations that the trackers apply in every frame."""

from typing import NamedTuple

from tracker.box import Box
from tracker.tracking.images import Pixels

MIN_TARGET_SIDE_PX = 4.0
_MAX_NEAR_OFFSET = 0.7  # In box widths or heights.
_MIN_COINCIDENT_OVERLAP = 0.5


class CentreBox(NamedTuple):
    """A box's centre `x`, `y` and its size, in pixels. The methods return new boxes."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_box(cls, box: Box) -> CentreBox:
        return cls(*box.centre, box.width, box.height)

    @property
    def box(self) -> Box:
        """The same box, given by its top left corner."""
        return Box.from_centre(*self)

    @property
    def size(self) -> float:
        """The geometric mean of the width and the height."""
        return (self.width * self.height) ** 0.5

    def recentre(self, other: CentreBox) -> CentreBox:
        """Return a box of this size at the centre of `other`."""
        return CentreBox(other.x, other.y, self.width, self.height)

    def translate(self, x_fraction: float, y_fraction: float) -> CentreBox:
        """Shift the centre by fractions of the width and the height."""
        return CentreBox(
            self.x + x_fraction * self.width, self.y + y_fraction * self.height, *self[2:]
        )

    def scale(self, x_factor: float, y_factor: float) -> CentreBox:
        """Multiply the width and the height, about the centre."""
        return CentreBox(self.x, self.y, self.width * x_factor, self.height * y_factor)

    def interpolate(self, other: CentreBox, fraction: float) -> CentreBox:
        """Move `fraction` of the way to `other`: linearly in position, geometrically in size."""
        x, y = self.x + fraction * (other.x - self.x), self.y + fraction * (other.y - self.y)
        x_ratio, y_ratio = other.width / self.width, other.height / self.height
        return CentreBox(x, y, self.width * x_ratio**fraction, self.height * y_ratio**fraction)

    def clamp_to_frame(self, frame: Pixels) -> CentreBox:
        """Limit the centre to the frame, and the sides to between 4 px and twice the frame's."""
        rows, columns = frame.shape[:2]
        return CentreBox(
            min(max(self.x, 0.0), columns),
            min(max(self.y, 0.0), rows),
            max(min(self.width, 2.0 * columns), MIN_TARGET_SIDE_PX),
            max(min(self.height, 2.0 * rows), MIN_TARGET_SIDE_PX),
        )

    def compute_overlap_fraction(self, other: CentreBox) -> float:
        """Return the area of the intersection divided by that of the larger box."""
        width = (self.width + other.width) / 2 - abs(self.x - other.x)
        if width <= 0 or (height := (self.height + other.height) / 2 - abs(self.y - other.y)) <= 0:
            return 0.0
        intersection = min(self.width, other.width, width) * min(self.height, other.height, height)
        return intersection / max(self.size, other.size) ** 2

    def is_coincident_with(self, other: CentreBox) -> bool:
        """Return whether the intersection covers more than half of the larger box."""
        return self.compute_overlap_fraction(other) > _MIN_COINCIDENT_OVERLAP

    def is_far_from(self, other: CentreBox) -> bool:
        """Return whether the centres are too far apart, for `other`'s size, to be one object."""
        x_offset = abs(self.x - other.x) / other.width
        y_offset = abs(self.y - other.y) / other.height
        return max(x_offset, y_offset) > _MAX_NEAR_OFFSET

"""The template of the first frame, and copies of it rotated in the image plane."""

import math

from tracker.tracking import network
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.images import Pixels
from tracker.tracking.patches import sample
from tracker.tracking.search_region import REGION_PX, SearchRegion, encode_box, get_region_bounds

ROTATION_COUNT = 12  # In a full circle.
PATCH_PX = 2 * REGION_PX


def quantise_angle(angle: float) -> int:
    """Return the index of the rotation nearest to `angle`, in radians."""
    return round(angle / math.tau * ROTATION_COUNT) % ROTATION_COUNT


class InitialTemplate:
    """Stores a patch that covers the search region at any angle, and rotates it on demand."""

    def __init__(self, frame: Pixels, box: CentreBox, unrotated: network.Template) -> None:
        scale = PATCH_PX / math.hypot(*get_region_bounds(box)[2:])
        side = PATCH_PX / scale
        self._patch = sample(frame, CentreBox(box.x, box.y, side, side), PATCH_PX, PATCH_PX)
        self._box_size = box.width * scale, box.height * scale
        self._templates = {0: unrotated}

    def get_rotated(self, rotation_index: int) -> network.Template:
        """Return the template rotated clockwise by `rotation_index` steps."""
        if rotation_index not in self._templates:
            angle = -rotation_index * math.tau / ROTATION_COUNT
            self._templates[rotation_index] = self._create_template(angle)
        return self._templates[rotation_index]

    def _create_template(self, angle: float) -> network.Template:
        centre = PATCH_PX / 2
        patch_box = CentreBox(centre, centre, PATCH_PX, PATCH_PX)
        patch = sample(self._patch, patch_box, PATCH_PX, PATCH_PX, angle)
        # The rotated box bounds the ellipse that is inscribed in the original box.
        (width, height), cosine, sine = self._box_size, math.cos(angle), math.sin(angle)
        size = math.hypot(width * cosine, height * sine), math.hypot(width * sine, height * cosine)
        box = CentreBox(centre, centre, *size)
        region = SearchRegion.from_frame(patch, box)
        return network.create_template(region.tokens, encode_box(region.bounds, box))

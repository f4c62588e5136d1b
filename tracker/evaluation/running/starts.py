"""The initial frame and box of each run: the default start, jittered starts and later starts."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tracker.box import Box, is_visible
from tracker.errors import InputError
from tracker.messages.parameters import format_parameter

MAX_JITTER = 0.5


class RunStart(NamedTuple):
    """The initialisation of one run.

    Attributes:
        name: Such as "jittered1" or "later2"; empty for the default start.
        row: The ground-truth row on which the tracker is initialised.
        jitter: The shift in x and y and the change in width and height, as fractions of the size.
    """

    name: str
    row: int
    jitter: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)

    @property
    def is_default(self) -> bool:
        """Whether this start uses the first ground-truth box, unperturbed."""
        return not self.name

    def apply_jitter(self, true_box: np.ndarray) -> Box:
        """Shift the (4,) `true_box`, and resize it about its centre."""
        x, y, width, height = true_box.tolist()
        dx, dy, dw, dh = self.jitter
        left, top = x + (dx - dw / 2) * width, y + (dy - dh / 2) * height
        return Box(left, top, width * (1 + dw), height * (1 + dh))


@dataclass(frozen=True)
class StartConfig:
    """The starts in addition to the default one. They are the same for every method.

    Attributes:
        jittered: The number of runs from a perturbed first box.
        later: The number of runs from later frames, evenly spaced over those with a visible target.
        jitter: The maximum perturbation, as a fraction of the box's size, in [0, `MAX_JITTER`].
        seed: The seed of the jitter and of the bootstrap.
    """

    jittered: int = 0
    later: int = 0
    jitter: float = 0.05
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.jitter <= MAX_JITTER:
            raise InputError(
                f"{format_parameter('jitter')} must be from 0 to {MAX_JITTER}, not {self.jitter:g}."
            )

    @property
    def count(self) -> int:
        """The number of runs per sequence and method."""
        return 1 + self.jittered + self.later

    def generate_starts(self, sequence_name: str, true_boxes: np.ndarray) -> list[RunStart]:
        """Return the `count` starts of a sequence with (rows, 4) `true_boxes`, default first."""
        visible_rows = np.flatnonzero(is_visible(true_boxes)).tolist()
        # Seeded by name, so that a sequence's starts do not depend on the rest of the batch.
        rng = np.random.default_rng([self.seed, zlib.crc32(sequence_name.encode())])
        jitters = rng.uniform(-self.jitter, self.jitter, (self.jittered, 4)).tolist()
        starts = [RunStart("", visible_rows[0])]
        for number, jitter in enumerate(jitters, 1):
            starts.append(RunStart(f"jittered{number}", visible_rows[0], tuple(jitter)))
        for number in range(1, self.later + 1):
            row = visible_rows[number * len(visible_rows) // (self.later + 1)]
            starts.append(RunStart(f"later{number}", row))
        return starts

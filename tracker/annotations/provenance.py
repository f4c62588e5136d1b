"""The provenance of a box or an absence: drawn, interpolated or tracked."""

from enum import IntEnum


class Provenance(IntEnum):
    """How a box or an absence was produced. `TRACKING` to `LOST` are a tracker's states."""

    UNSTATED = 0
    KEYFRAME = 1
    INTERPOLATED = 2
    TRACKING = 3
    UNCERTAIN = 4
    LOST = 5
    ABSENT = 6
    """Stated to be absent, in a frame that is not a keyframe."""
    UNTRACKED = 7
    """Stated to have no result."""

    @classmethod
    def from_name(cls, name: str) -> Provenance:
        """Return the member called `name` in any letter case, or `UNSTATED` if there is none."""
        return cls.__members__.get(name.upper(), cls.UNSTATED)

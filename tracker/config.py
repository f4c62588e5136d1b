"""The tracker's settings, with their types, ranges and defaults."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from tracker.errors import InputError
from tracker.messages.validation import format_validation_error
from tracker.storage.yaml_file import read_yaml

Method = Literal["tuzel", "l2ecm", "hybrid"]
METHODS: tuple[Method, ...] = get_args(Method)

type UnitInterval = Annotated[float, Meta(ge=0, le=1)]


class _Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class PaperSettings(_Settings, frozen=True, kw_only=True):
    """Settings of the methods `tuzel` and `l2ecm`."""

    cues: Annotated[tuple[str, ...], Meta(min_length=1, max_length=5)] = ("I", "|Ix|", "|Iy|")
    """Colour, x and y are always added. Five cues give 20×20 region covariances."""
    blocks: Annotated[int, Meta(ge=1, le=6)] = 3
    """The number of blocks along each side of the target."""
    block_cells: Annotated[int, Meta(ge=2, le=16)] = 4
    """The side of a block, in cells of 3×3 resampled pixels."""
    search_radius: Annotated[float, Meta(ge=0.1, le=3)] = 1.0
    """The search radius around the previous position, in target sizes."""
    scale_rate: UnitInterval = 0.15
    """The fraction of a measured scale change that is applied; 0 keeps the initial size."""
    learning_rate: UnitInterval = 0.03
    """The weight of the newest match in the model's running mean."""
    first_share: UnitInterval = 0.35
    """The fixed weight of the initial template in the model."""


class HybridSettings(_Settings, frozen=True, kw_only=True):
    """Settings of the method `hybrid`."""

    tracking_above: UnitInterval = 0.6
    """The confidence above which the state is "tracking"."""
    lost_below: UnitInterval = 0.1
    """The confidence below which the state is "lost", and the model is not updated."""
    resize: bool = True
    """Estimate the width and height; false keeps the initial size."""
    wide_search: bool = True
    """Search the whole frame while the target is uncertain or lost."""

    def __post_init__(self) -> None:
        if self.lost_below > self.tracking_above:
            raise InputError(
                f"`lost_below` ({self.lost_below:g}) must not exceed "
                f"`tracking_above` ({self.tracking_above:g})"
            )


class Config(_Settings, frozen=True, kw_only=True):
    """All settings of a tracker."""

    method: Method = "hybrid"
    hybrid: HybridSettings = HybridSettings()
    paper: PaperSettings = PaperSettings()


def resolve_config(config: Config, method: str | None) -> Config:
    """Validate settings, and optionally override their method.

    Args:
        config: The settings. Their constructors do not check types or ranges.
        method: One of `METHODS`, or None to keep `config.method`.

    Returns:
        A validated copy.

    Raises:
        InputError: The method is unknown or a setting is invalid.
    """
    method = config.method if method is None else method
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}: choose from {', '.join(METHODS)}.")
    return _parse_config(msgspec.to_builtins(config) | {"method": method})


def _parse_config(values: Any, origin: str = "The settings") -> Config:
    try:
        return msgspec.convert(values, Config, strict=False)
    except msgspec.ValidationError as error:
        reason = format_validation_error(error, "setting")
        raise InputError(f"{origin} are invalid: {reason}.") from None


def load_config(path: str | Path) -> Config:
    """Read settings from a YAML file.

    Args:
        path: The file, at most 64 KiB. Keys are case-insensitive.

    Returns:
        The settings, with defaults for those that the file omits.

    Raises:
        TrackerError: The file cannot be read, or a key or value is invalid.
    """
    values = read_yaml(Path(path))
    if isinstance(values, dict):
        # A section whose lines are all commented out is parsed as null.
        values |= {name: {} for name in ("hybrid", "paper") if values.get(name) is None}
        if isinstance(values.get("method"), str):
            values["method"] = values["method"].lower()
    return _parse_config({} if values is None else values, f"The settings in {path}")

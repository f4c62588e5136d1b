"""The documented import path of the annotation reader."""

from tracker.annotations import Footage, read_annotation

__all__ = ["Footage", "read_annotation"]

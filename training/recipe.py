"""The parts of training that can be switched off, to measure what each earns."""

from typing import NamedTuple


class Recipe(NamedTuple):
    cells: bool = True
    """The network reads L2ECM cells, or else each cell's 48 pixel values."""
    own_boxes: bool = True
    """A clip that is trained on again starts from the network's boxes, or else from random ones."""
    moving_backgrounds: bool = True
    """An object in a photograph may move across that photograph."""
    sibling_negatives: bool = True
    """Other objects of the same clip or photograph are negatives."""

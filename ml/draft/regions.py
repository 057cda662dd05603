"""The channels of the network's region head."""

from enum import IntEnum


class Region(IntEnum):
    """The value is the channel index, in the network's output and in rendered masks."""

    OCCLUDER = 0
    """An object in front of the hull or the water: a quay, rock, fender, rope, tarpaulin, piled ice or image margin."""
    GAUGE = 1
    """The board of a staff gauge. Its digits are detected as marks, but give no draft."""
    COLUMN = 2
    """A column of draft marks, including the gaps between its rows. It shows even where they are too small to read."""

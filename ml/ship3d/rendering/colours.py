"""Palettes, and RGB colours with channels from 0 to 255."""

from collections.abc import Sequence

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.training.rng import RandomGenerator

Palette = Sequence[tuple[int, int, int]]

HULLS: Palette = (
    *[(28, 30, 36)] * 4,
    *[(25, 40, 85)] * 2,
    (55, 58, 66),
    (30, 80, 165),
    (60, 130, 185),
    (165, 40, 35),
    (125, 55, 45),
    (95, 60, 50),
    (225, 85, 35),
    (30, 95, 75),
    (125, 132, 140),
    (225, 225, 222),
)
BOTTOMS: Palette = ((140, 50, 42), (165, 75, 62), (105, 50, 45), (185, 105, 85), (30, 30, 32), (35, 70, 60))
DECKS: Palette = ((125, 62, 52), (60, 105, 80), (115, 118, 120), (70, 72, 78), (150, 140, 120), (60, 90, 130))
WHITES: Palette = ((238, 238, 235), (235, 235, 240), (232, 226, 205), (215, 218, 220), (242, 242, 242))
GEAR: Palette = (*WHITES, (215, 190, 120), (220, 165, 45), (135, 140, 145), (150, 60, 50), (50, 90, 150), (50, 50, 55))
CONTAINERS: Palette = (
    *[(135, 55, 45)] * 3,
    (35, 65, 125),
    (70, 135, 185),
    (195, 95, 45),
    (165, 168, 170),
    (215, 215, 210),
    (45, 110, 80),
    (175, 40, 50),
    (195, 160, 70),
    (60, 60, 68),
)
WALLS: Palette = (
    *WHITES,
    (170, 168, 160),
    (195, 175, 150),
    (140, 85, 65),
    (110, 120, 132),
    (85, 115, 150),
    (75, 75, 78),
)
STONE: Palette = ((150, 146, 138), (105, 100, 95), (60, 58, 56), (185, 170, 140), (125, 105, 85), (200, 195, 185))
PLANTS: Palette = ((45, 70, 40), (70, 95, 45), (32, 48, 38), (95, 110, 60), (85, 75, 55), (125, 115, 80))
GLASS: Palette = ((25, 32, 42), (45, 62, 80), (70, 78, 88))


def sample_palette(rng: RandomGenerator, palette: Palette, spread: float = 0.07) -> FloatArray:
    """Return a random colour of `palette`, with log-normal jitter of standard deviation `spread`."""
    return np.asarray(np.exp(rng.numpy.normal(0, spread / 3, 3) + rng.numpy.normal(0, spread)) * rng.choice(palette))


def sample_colour(rng: RandomGenerator) -> FloatArray:
    """Return a uniformly random colour."""
    return rng.numpy.uniform(15, 240, 3)


def mix_colours(first: FloatArray, second: FloatArray, fraction: float) -> FloatArray:
    """Return `first` moved towards `second` by `fraction`."""
    return np.asarray(first + (second - first) * fraction)

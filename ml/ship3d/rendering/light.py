"""The lighting and atmosphere of one scene."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.rendering.colours import mix_colours, sample_palette


class Weather(StrEnum):
    CLEAR = "clear"
    OVERCAST = "overcast"
    HAZE = "haze"
    GLARE = "glare"
    DUSK = "dusk"


_SKIES = {
    Weather.CLEAR: (
        ((85, 140, 215), (125, 170, 225), (175, 195, 240)),
        ((190, 210, 235), (205, 212, 238), (160, 195, 228)),
    ),
    Weather.OVERCAST: (
        ((150, 156, 168), (215, 218, 224), (105, 112, 125)),
        ((195, 200, 208), (235, 236, 238), (150, 156, 162)),
    ),
    Weather.HAZE: (
        ((175, 190, 210), (195, 195, 195), (140, 145, 150)),
        ((200, 206, 214), (205, 200, 190), (165, 170, 175)),
    ),
    Weather.GLARE: (((175, 198, 228), (230, 232, 236)), ((245, 242, 232), (238, 240, 245))),
    Weather.DUSK: (((70, 88, 125), (135, 125, 140), (60, 65, 78)), ((225, 180, 140), (185, 165, 160), (105, 112, 130))),
}
"""Colours overhead, and at the horizon."""


@dataclass(frozen=True)
class Light:
    """A scene's lighting. `sky` and `haze` are RGB colours, and `sun` and `ambient` are RGB gains."""

    weather: Weather
    sky: FloatArray
    haze: FloatArray
    visibility_m: float
    """Contrast falls to 37 % over this range."""
    sun_direction: FloatArray
    """East, north and up."""
    sun: FloatArray
    ambient: FloatArray
    reflectivity: float
    """The water's reflectivity, from 0 to 1."""

    @classmethod
    def sample(cls, rng: RandomGenerator, weather: Weather, pan: float) -> Self:
        """Return random lighting for `weather` and a camera whose bearing is `pan` radians."""
        sky, haze = (sample_palette(rng, palette) for palette in _SKIES[weather])
        bearing = pan + (rng.uniform(-0.3, 0.3) if weather is Weather.GLARE else rng.uniform(0.6, 5.7))
        elevation = rng.uniform(0.05, 0.3) if weather is Weather.DUSK else rng.uniform(0.25, 1.1)
        direct = rng.uniform(0, 0.25) if weather in (Weather.OVERCAST, Weather.HAZE) else rng.uniform(0.4, 0.75)
        warmth = np.array([1.1, 0.85, 0.6] if weather is Weather.DUSK else [1.04, 1, 0.92])
        ambient_colour = mix_colours((sky + haze) / 2, np.full(3, (sky + haze).mean() / 2), 0.55) / 255
        return cls(
            weather,
            sky,
            haze,
            rng.log_uniform(1800, 5000) if weather is Weather.HAZE else rng.log_uniform(5000, 40000),
            np.array([np.sin(bearing) * np.cos(elevation), np.cos(bearing) * np.cos(elevation), np.sin(elevation)]),
            direct * warmth,
            ambient_colour * rng.uniform(0.8, 1.15) * (1 - 0.45 * direct),
            rng.log_uniform(0.08, 0.85),
        )

    def compute_gains(self, normals: FloatArray) -> FloatArray:
        """Return the (n, 3) RGB gains of faces with the unit `normals` (n, 3)."""
        sun_cosines = (normals @ self.sun_direction).clip(0)[:, None]
        return np.asarray(self.ambient * (1 + 0.4 * normals[:, 2:]) + self.sun * sun_cosines)

    @property
    def mean_gain(self) -> FloatArray:
        return self.ambient + 0.4 * self.sun

    def get_haze_fraction(self, range_m: float) -> float:
        """Return the fraction of haze in the colour of an object at `range_m`."""
        return float(1 - np.exp(-range_m / self.visibility_m))

"""Converts between WGS-84 and metres east and north of a camera."""

import math
from functools import lru_cache

import numpy as np
import pyproj

from quaysight.ml.common.arrays import FloatArray


class LocalFrame:
    """A local frame: the camera's UTM zone, corrected for the grid's convergence and scale."""

    def __init__(self, lat: float, lon: float) -> None:
        self._utm = pyproj.Proj(proj="utm", zone=int((lon + 180) // 6) % 60 + 1, south=lat < 0, ellps="WGS84")
        self._origin = complex(*self._utm(lon, lat))
        factors = self._utm.get_factors(lon, lat)
        convergence = math.radians(factors.meridian_convergence)
        self._grid_from_true = factors.meridional_scale * complex(math.cos(convergence), math.sin(convergence))

    def convert_to_local(self, lat: FloatArray, lon: FloatArray) -> FloatArray:
        """Return (n, 2) metres east and north of the camera, which are not finite on the far side of the Earth."""
        east, north = np.array(self._utm(list(lon), list(lat)))
        with np.errstate(invalid="ignore"):
            local = (east + 1j * north - self._origin) / self._grid_from_true
        return np.stack([local.real, local.imag], 1)

    def convert_to_lat_lon(self, positions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the latitudes and longitudes, in degrees, of (n, 2) metres east and north."""
        grid = (positions[:, 0] + 1j * positions[:, 1]) * self._grid_from_true + self._origin
        lon, lat = self._utm(grid.real.tolist(), grid.imag.tolist(), inverse=True)
        return np.array(lat), np.array(lon)


get_local_frame = lru_cache(maxsize=64)(LocalFrame)

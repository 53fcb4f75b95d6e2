"""Places as points in three dimensions, between which straight lines give true distances."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reefgrid.grid.grid import LONGITUDE_LATITUDE, Grid, parse_crs, reproject
from reefgrid.grid.metres import is_true_to_scale
from reefgrid_kernels.jit import Array

_EQUATOR, _ECCENTRICITY_SQUARED, _MEAN_RADIUS = 6378137.0, 6.69437999014e-3, 6371008.8


@dataclass(frozen=True)
class Space:
    """The plane of a projection that is true to scale, or else the Earth's ellipsoid.

    There a chord is bent to the mean radius, which is within 1e-5 of the geodesic up to 1000 km.
    """

    wkt: str
    is_flat: bool

    @classmethod
    def of(cls, grid: Grid) -> Space:
        return cls(grid.wkt, is_true_to_scale(grid))

    @classmethod
    def around(cls, x: Array, y: Array, wkt: str) -> Space:
        side = max(np.ptp(x), np.ptp(y), 1) / 3
        return cls.of(Grid(wkt, x.mean() - 1.5 * side, y.mean() + 1.5 * side, side, side, 3, 3))

    def places(self, x: Array, y: Array, wkt: str) -> Array:
        """Metres along each of the three axes."""
        target = self.wkt if self.is_flat else LONGITUDE_LATITUDE
        if wkt != target and not parse_crs(wkt).equals(target, ignore_axis_order=True):
            x, y = (each.copy() for each in np.broadcast_arrays(x, y))
            x, y = reproject(x, y, wkt, target)
        out = np.zeros((3, *np.broadcast_shapes(x.shape, y.shape)))
        if self.is_flat:
            unit = parse_crs(self.wkt).axis_info[0].unit_conversion_factor
            out[0], out[1] = x * unit, y * unit
            return out
        longitude, latitude = np.radians(x), np.radians(y)
        radius = _EQUATOR / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
        np.multiply(radius * np.cos(latitude), np.cos(longitude), out=out[0])
        np.multiply(radius * np.cos(latitude), np.sin(longitude), out=out[1])
        out[2] = radius * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
        return out

    def over_ground(self, straight: Any) -> Any:
        if self.is_flat:
            return straight
        return 2 * _MEAN_RADIUS * np.arcsin(np.minimum(straight / (2 * _MEAN_RADIUS), 1))

    def straight(self, over_ground: Any) -> Any:
        if self.is_flat:
            return over_ground
        return 2 * _MEAN_RADIUS * np.sin(np.minimum(over_ground / (2 * _MEAN_RADIUS), np.pi / 2))

"""A column of points that stays two arrays of numbers until something asks for its shapes.

Making and freeing a million shapes takes as long as reading their file, and most work needs none.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas.array import GeometryArray

from reefgrid.garbage import collection_paused
from reefgrid.io.cache import is_remembering
from reefgrid_kernels.jit import Array


class Points(GeometryArray):
    """To geopandas it is an ordinary column. A row whose x and y are NaN has no point."""

    def __init__(self, x: Array, y: Array, crs: Any) -> None:
        super().__init__(np.empty(0, object), crs)
        del self._data
        x.flags.writeable = y.flags.writeable = False  # Copies of the column share them.
        self._xy = x, y

    @functools.cached_property
    def _data(self) -> Array:
        """Where geopandas looks for the shapes."""
        with collection_paused():
            shapes: Array = shapely.points(*self._xy)
        shapes[np.isnan(self._xy[0])] = None
        return shapes

    @property
    def _is_numbers(self) -> bool:
        """Once there are shapes they may be edited, so the numbers no longer count."""
        return "_data" not in vars(self)

    def _rows(self, choose: Callable[[Array], Array]) -> Points:
        return Points(choose(self._xy[0]), choose(self._xy[1]), self.crs)

    @property
    def size(self) -> int:
        return self._xy[0].size if self._is_numbers else super().size

    def isna(self) -> Array:
        return np.isnan(self._xy[0]) if self._is_numbers else super().isna()

    def copy(self, *args: Any, **kwargs: Any) -> GeometryArray:
        return Points(*self._xy, self.crs) if self._is_numbers else super().copy()

    def __getitem__(self, rows: Any) -> Any:
        if not self._is_numbers or not isinstance(rows, slice | np.ndarray):
            return super().__getitem__(rows)
        return self._rows(lambda values: values[rows])

    def take(self, indices: Any, allow_fill: bool = False, fill_value: Any = None) -> GeometryArray:
        if not self._is_numbers or not pd.isna(fill_value):
            return super().take(indices, allow_fill, fill_value)
        return self._rows(lambda x: pd.api.extensions.take(x, indices, allow_fill=allow_fill))

    @classmethod
    def _concat_same_type(cls, parts: Sequence[GeometryArray]) -> GeometryArray:
        if not all(_is_numbers(part) and part.crs == parts[0].crs for part in parts):
            return super()._concat_same_type(parts)
        x, y = map(np.concatenate, zip(*(part._xy for part in parts), strict=True))
        return cls(x, y, parts[0].crs)


def _is_numbers(shapes: Any) -> bool:
    return isinstance(shapes, Points) and shapes._is_numbers


def points_at(x: Any, y: Any, crs: Any, is_placed: Any = True) -> GeometryArray:
    """Only a catalog keeps the numbers. To a user's `equals`, a subclass would be unequal."""
    is_placed = is_placed & ~np.isnan(x + y)
    points = Points(np.where(is_placed, x, np.nan), np.where(is_placed, y, np.nan), crs)
    return points if is_remembering() else GeometryArray(points)


def point_coordinates(shapes: Any, only_flat: bool = False) -> tuple[Array, Array] | None:
    """A GeoSeries' x and y, with NaN for gaps. None if it holds anything but points.

    They must not be changed.
    """
    if _is_numbers(shapes.array):
        return shapes.array._xy
    every = shapes.to_numpy()
    if (shapely.get_type_id(every) > 0).any() or (only_flat and shapely.has_z(every).any()):
        return None
    x, y = shapely.bounds(every)[:, :2].T.copy()
    return x, y


def xy(points: Any) -> tuple[Array, Array]:
    """The coordinates of a table that is known to be of points."""
    found = point_coordinates(points.geometry)
    assert found is not None
    return found

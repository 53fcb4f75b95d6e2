"""Finding the space and time axes of an array."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from reefgrid.errors import InputError

_NAMES = {
    "longitude": {"lon", "long", "longitude", "degrees_e", "nav_lon"},
    "latitude": {"lat", "latitude", "degrees_n", "nav_lat"},
    "x": {"x", "easting", "projection_x_coordinate"},
    "y": {"y", "northing", "projection_y_coordinate"},
    "time": {"t", "time", "date"},
}


def axis_kind(name: object, attrs: Mapping[str, Any]) -> str | None:
    """One of longitude, latitude, x, y and time, going by an axis's name and CF attributes."""
    labels = [attrs.get(key, "") for key in ("units", "standard_name", "long_name", "axis")]
    clues = {
        re.sub(r"^degrees?_?([en])(ast|orth)?$", r"degrees_\1", str(label).lower())
        for label in (str(name).rpartition("/")[2], *labels)
    }
    if " since " in str(attrs.get("units", "")):
        return "time"
    # The units of a rotated pole's axes are plain degrees, and they are no place on Earth.
    if clues & {"grid_longitude", "grid_latitude"}:
        return None
    return next((kind for kind, names in _NAMES.items() if clues & names), None)


class Axes(NamedTuple):
    """The dimension that plays each role, and the names of their coordinates."""

    time: Any
    y: Any
    x: Any
    clock: Any
    y_name: Any
    x_name: Any
    in_degrees: bool


class Coordinate(NamedTuple):
    dimensions: tuple[Any, ...]
    kind: str | None
    has_dates: bool


def find_axes(
    dimensions: Sequence[Any], coordinates: Mapping[Any, Coordinate], has_crs: bool, subject: str
) -> Axes:
    """A dimension's own coordinate is preferred to another that runs along it."""
    usable = {name: x for name, x in coordinates.items() if set(x.dimensions) <= set(dimensions)}

    def named(kind: str, rank: int) -> Any:
        fitting = [
            name for name, x in usable.items() if x.kind == kind and len(x.dimensions) == rank
        ]
        return max(
            fitting, key=lambda name: (usable[name].has_dates, name in dimensions), default=None
        )

    clock = named("time", 1)
    time = None if clock is None else usable[clock].dimensions[0]
    # Beside longitudes and latitudes for every cell, axes with no CRS are only nominal.
    regular = "longitude", "latitude", 1
    planar = "x", "y", 1
    curvilinear = "longitude", "latitude", 2
    preferred = (regular, planar, curvilinear) if has_crs else (curvilinear, regular, planar)
    for x_kind, y_kind, rank in preferred:
        x_name, y_name = named(x_kind, rank), named(y_kind, rank)
        if x_name is not None and y_name is not None:
            y, x = usable[y_name].dimensions[0], usable[x_name].dimensions[-1]
            if y != x:
                return Axes(time, y, x, clock, y_name, x_name, x_kind == "longitude")
    raise InputError(
        f"{subject} has the dimensions ({', '.join(map(str, dimensions))}), and no coordinates "
        "that make a grid of them. It needs some named lon and lat, or x and y."
    )

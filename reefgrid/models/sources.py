"""Where a model's surveys came from: their files and their places."""

import contextlib
from dataclasses import replace
from typing import Any

import geopandas as gpd

from reefgrid.errors import InputError
from reefgrid.io.tables.columns import usual_column
from reefgrid.io.tables.places import with_points
from reefgrid.models.model import Model


def located(table: Any) -> Any:
    """With points, if it has columns of longitude and latitude. Columns x and y may be anything."""
    if isinstance(table, gpd.GeoDataFrame):
        return table
    if not usual_column(table, "longitude", "data", "The table"):
        return table
    return with_points(table, None, None, None, "the table")


def with_sources(model: Model, table: Any) -> Model:
    """With the table's files and places, which a model file does not keep."""
    files = tuple(table.attrs.get("files", ()))
    with contextlib.suppress(InputError):  # The fit itself may need no coordinates.
        table = located(table)
    places = table.geometry.array if getattr(table, "crs", None) is not None else None
    return replace(model, files=files, places=places)

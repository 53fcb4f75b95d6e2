"""Reading rasters at surveys, by place and date."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import geopandas as gpd
import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.time import DAY
from reefgrid.io.tables.columns import as_table
from reefgrid.io.tables.dates import date_spans, with_dates
from reefgrid.io.tables.places import with_points
from reefgrid.spatial.interpolation import Interpolator, PointMethod, snapped
from reefgrid.spatial.point_reading import Column, read_columns
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import (
    Raster,
    Table,
    as_layer,
    is_raster,
    operation,
    rehearsed_by,
)
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


def _rehearse(points: Table, rasters: Any, method: PointMethod, max_distance: Any) -> Table:
    return _sample(points, rasters, method, max_distance, lambda columns: None)


@operation
@rehearsed_by(_rehearse)
def sample(
    points: Table,
    rasters: Mapping[str, Raster] | Sequence[Raster],
    *,
    method: PointMethod = "bilinear",
    max_distance: float | str | None = None,
) -> Table:
    """Add a column for each raster, with its value at each point. Computes at once.

    A time series is read on the point's own day, or in the period that holds it. A point on a
    nodata cell reaches for the nearest cells with a value, and `<name>_distance_m` says how far.
    Rows left without a value are kept, and counted in the log by reason.

    Parameters
    ----------
    points
        A table of points, with a date column if any raster is a time series.
    rasters
        Column names mapped to rasters, on any grids. In a list, each goes by its own name.
    method
        `bilinear` skips nodata neighbours. Angles and classes are always read by `nearest`.
    max_distance
        The reach, in metres or as a length such as "2 km". By default, two of the raster's cells.
    """
    return _sample(points, rasters, method, max_distance, _read_and_report)


def _sample(
    points: Any, rasters: Any, method: str, max_distance: Any, read: Callable[[list[Column]], None]
) -> Table:
    table, layers = _as_points(points), _named_layers(rasters)
    days = _days(table, points.attrs.get("time"), layers)
    columns = []
    for name, layer in layers.items():
        for taken in {name, f"{name}_distance_m"} & set(table.columns):
            message = f"The points already have a column '{taken}'."
            raise InputError(
                f"{message} Name the raster otherwise, as in {{new: {name}}}.", "rasters"
            )
        columns.append(
            _locate(name, layer, Interpolator.of(layer, method, max_distance), table, days)
        )
    read(columns)
    added = {each.name: each.values for each in columns}
    added |= {f"{each.name}_distance_m": each.distances.round(1) for each in columns}
    result = table.assign(**added)
    # What a model must know to read the same rasters for a map.
    how = {"method": method, "max_distance": max_distance}
    sampled = {name: {**layer.meaning.attrs, **how} for name, layer in layers.items()}
    files = {*points.attrs.get("files", ()), *(x for layer in layers.values() for x in layer.files)}
    result.attrs = {**points.attrs, "files": sorted(files)}
    result.attrs["sampled"] = points.attrs.get("sampled", {}) | sampled
    return result


def _as_points(points: Any) -> gpd.GeoDataFrame:
    points = as_table(points, "points")
    if not isinstance(points, gpd.GeoDataFrame):
        points = with_points(points, None, None, None, "the points")
    if not isinstance(points, gpd.GeoDataFrame) or points.crs is None:
        message = "The points have no coordinates or no CRS."
        raise InputError(f"{message} Give `x`, `y` and `crs` when opening the table.", "points")
    if (is_single := points.geom_type.eq("MultiPoint") & points.count_geometries().eq(1)).any():
        points = points.set_geometry(points.geometry.mask(is_single, points.representative_point()))
    if others := set(points.geom_type.dropna()) - {"Point"}:
        raise InputError(f"`points` holds {min(others)} shapes. Use one point a row.", "points")
    return points


def _named_layers(rasters: Any) -> dict[str, Layer]:
    if isinstance(rasters, Mapping):
        return {name: as_layer(raster, name) for name, raster in rasters.items()}
    layers = [as_layer(x, "raster") for x in ([rasters] if is_raster(rasters) else rasters)]
    named = {layer.meaning.name: layer for layer in layers}
    if len(named) < len(layers):
        raise InputError(f"Some of {layers} share a name. Give them as a mapping.", "rasters")
    return named


def _days(table: Any, time: Any, layers: dict[str, Layer]) -> Array | None:
    """Each row's first day and the day after its last, if any raster needs them."""
    series = [name for name, layer in layers.items() if layer.times is not None]
    if not series:
        return None
    table, time = with_dates(
        table, time if time == [] or time in table else None, None, "The table"
    )
    if time is None:
        raise InputError(
            f"'{series[0]}' is a time series, but the points have no date column. Give `time` when "
            "opening the table, or make the raster static with `select` or `aggregate`.",
            "points",
        )
    return np.array(date_spans(table[time]))


def _locate(
    name: str, layer: Layer, interpolator: Interpolator, table: gpd.GeoDataFrame, days: Array | None
) -> Column:
    def place(x: Array, y: Array) -> tuple[Array, Array, Array]:
        rows, columns = layer.grid.locate(x, y, table.crs.to_wkt())
        rows, columns = snapped(rows), layer.grid.nearest_turn(snapped(columns))
        return rows, columns, interpolator.off_grid(rows, columns)

    x, y = table.geometry.x.to_numpy(), table.geometry.y.to_numpy()
    rows, columns, off_grid = place(x, y)
    if off_grid.size and off_grid.all():
        hint = "Check the points' `x`, `y` and `crs`."
        if not place(y, x)[2].all():
            hint = "Their x and y look swapped: exchange `x` and `y`."
        raise InputError(f"No point lies on '{name}', which is {layer.grid}. {hint}", "points")
    reasons = {"without coordinates": np.isnan(x + y), "outside the raster": off_grid}
    steps = np.zeros(len(table), int)
    if layer.times is not None and days is not None:
        steps, last_steps = layer.times.locate(days[0]), layer.times.locate(days[1] - DAY)
        lengths = days[1] - days[0]
        too_vague = (lengths > DAY) & (lengths > (layer.times.ends - layer.times.starts).max())
        if too_vague.any() and (too_vague | np.isnat(lengths)).all():
            raise InputError(
                f"The points are dated only to a month or a year, but '{name}' has {layer.times}. "
                "Use `aggregate` to give it the same periods.",
                "rasters",
            )
        reasons |= {"without a date": np.isnat(lengths), "dated too coarsely": too_vague}
        reasons["on a date that it lacks"] = (steps < 0) | (steps != last_steps)
    usable, excluded = np.ones(len(table), bool), {}
    for reason, applies in reasons.items():
        excluded[reason] = int((usable & applies).sum())
        usable &= ~applies
    wanted = np.flatnonzero(usable)
    wanted = wanted[np.argsort(rows[wanted], kind="stable")]
    values, distances = np.full(len(table), np.nan, np.float32), np.full(len(table), np.nan)
    return Column(
        name, layer, interpolator, rows, columns, steps, wanted, values, distances, excluded
    )


def _read_and_report(columns: list[Column]) -> None:
    read_columns(columns)
    for column in columns:
        _report(column)


def _report(column: Column) -> None:
    found, total = int((~np.isnan(column.values)).sum()), column.values.size
    reach = f"with only nodata within {column.interpolator.reach:.0f} m"
    counts = column.excluded | {reach: column.wanted.size - found}
    message = f"'{column.name}' has a value at {found} of {total} points"
    if moved := int((column.distances > 0).sum()):
        message += f", {moved} of them from up to {np.nanmax(column.distances):.0f} m away"
    if found < total:
        message += ". The rest: " + ", ".join(f"{n} {why}" for why, n in counts.items() if n)
    logger.log(logging.WARNING if found < total else logging.INFO, "%s.", message)

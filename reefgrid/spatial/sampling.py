"""Reading rasters at surveys, by place and date."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from reefgrid.errors import InputError
from reefgrid.grid.periods import CYCLES, DAY
from reefgrid.io.tables.dates import date_spans, with_dates
from reefgrid.spatial import place_tables
from reefgrid.spatial.interpolation import Interpolator, PointMethod, snapped
from reefgrid.spatial.point_reading import Column, read_columns
from reefgrid.temporal.reductions import Statistic
from reefgrid.temporal.windows import LONGEST_WINDOW, rolled
from reefgrid.tiling.layer import Layer, require_dates
from reefgrid.tiling.mapped import take_steps
from reefgrid.tiling.operation import Raster, Table, operation, rehearsed
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


@operation
@rehearsed
def sample(
    points: Table,
    rasters: Mapping[str, Raster] | Sequence[Raster],
    *,
    method: PointMethod = "bilinear",
    max_distance: float | str | None = None,
    lag: int = 0,
    window: int | None = None,
    how: Statistic | None = None,
    percentile: float | None = None,
    level: float | None = None,
    min_coverage: float = 1,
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
    lag
        How many steps before the survey's own to read each time series: days if it is daily,
        months if monthly.
    window
        How many steps, ending there, to reduce as `rolling` does.
    how, percentile, level, min_coverage
        The window's statistic, as for `rolling`. By default the mean.
    """
    table, layers = as_points(points), place_tables.named_layers(rasters)
    periods = {layer.times.period for layer in layers.values() if layer.times}
    if (lag or window is not None) and (len(periods) != 1 or periods & set(CYCLES)):
        raise InputError(
            "`lag` and `window` count steps, so they need time series that all have one period. "
            "Sample climatologies, and series of other periods, in another step.",
            "rasters",
        )
    if window is None and (how, percentile, level, min_coverage) != (None, None, None, 1):
        raise InputError(
            "`how`, `percentile`, `level` and `min_coverage` need `window`. Add it.", "how"
        )
    if not 0 <= lag <= LONGEST_WINDOW:
        raise InputError(
            f"`lag` counts steps back, from 0 to {LONGEST_WINDOW}. It is {lag}.", "lag"
        )
    for name in (name for name, layer in layers.items() if layer.is_dated):
        if window is not None:
            layers[name] = rolled(
                layers[name], how or "mean", window, percentile, level, min_coverage=min_coverage
            )
        if lag:
            later = require_dates(layers[name], name).shifted(lag)
            layers[name] = take_steps(layers[name], layers[name].steps, later)
    days = survey_days(table, points.attrs.get("time"), layers)
    _require_new_columns(table, layers)
    columns = [
        locate(name, layer, Interpolator.of(layer, method, max_distance), table, days)
        for name, layer in layers.items()
    ]
    result = table.assign(**_read(columns, "points"))
    # What a model must know to read the same rasters for a map.
    way = {"method": method, "max_distance": max_distance}
    sampled = {name: {**layer.meaning.attrs, **way} for name, layer in layers.items()}
    result.attrs = {**points.attrs, "sampled": points.attrs.get("sampled", {}) | sampled}
    return place_tables.with_files(result, points, layers.values())


@operation
@rehearsed
def site_series(
    sites: Table,
    rasters: Mapping[str, Raster] | Sequence[Raster],
    *,
    method: PointMethod = "bilinear",
    max_distance: float | str | None = None,
    keep: Sequence[str] | None = None,
) -> Table:
    """A row for each site and each date that the rasters share, read as `sample` reads them.

    It computes at once.

    Parameters
    ----------
    sites
        A table of points.
    rasters, method, max_distance
        As for `sample`. At least one raster is a time series or a climatology.
    keep
        The sites' own columns to keep. By default, all.
    """
    table = as_points(sites, "sites")
    layers, times = place_tables.on_common_steps(place_tables.named_layers(rasters))
    if times is None:
        raise InputError("None of `rasters` is a time series. Use `sample`.", "rasters")
    labels = place_tables.labelling(table, keep, "sites")
    _require_new_columns(labels, layers)
    place_tables.require_room(labels, len(times), 4 * len(layers))
    columns = []
    for name, layer in layers.items():
        once = locate(
            name, layer, Interpolator.of(layer, method, max_distance), table, None, "sites"
        )
        columns.append(once.at_every_step())
    # A static raster has one step, which stands for all.
    sizes = {
        x: each.layer.steps.size for each in columns for x in (each.name, f"{each.name}_distance_m")
    }
    found = {
        name: x.reshape(-1, sizes[name]).T for name, x in _read(columns, "sites and dates").items()
    }
    result = place_tables.by_place_and_step(labels, times, found)
    return place_tables.with_files(result, sites, layers.values())


def _require_new_columns(table: Any, names: Iterable[str]) -> None:
    for name in names:
        remedy = f"Name the raster otherwise, as in {{new: {name}}}."
        place_tables.require_new_columns(table, [name, f"{name}_distance_m"], remedy)


def _read(columns: list[Column], noun: str) -> dict[str, Array]:
    read_columns(columns)
    for column in columns:
        report(column, noun)
    added = {x.name: place_tables.as_column(x.values, x.layer.meaning) for x in columns}
    return added | {f"{x.name}_distance_m": x.distances.round(1) for x in columns}


def as_points(points: Any, argument: str = "points") -> gpd.GeoDataFrame:
    points = place_tables.with_shapes(points, argument)
    if (shapely.get_type_id(points.geometry.to_numpy()) <= 0).all():
        return points
    if (is_single := points.geom_type.eq("MultiPoint") & points.count_geometries().eq(1)).any():
        points = points.set_geometry(points.geometry.mask(is_single, points.representative_point()))
    if others := set(points.geom_type.dropna()) - {"Point"}:
        message = f"`{argument}` holds {min(others)} shapes. Use one point a row, or `zonal`."
        raise InputError(message, argument)
    return points


def survey_days(table: Any, time: Any, layers: dict[str, Layer]) -> Array | None:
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


def locate(
    name: str,
    layer: Layer,
    interpolator: Interpolator,
    table: gpd.GeoDataFrame,
    days: Array | None,
    argument: str = "points",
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
        raise InputError(f"No point lies on '{name}', which is {layer.grid}. {hint}", argument)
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


def report(column: Column, noun: str) -> None:
    found, total = int((~np.isnan(column.values)).sum()), column.values.size
    reach = f"with only nodata within {column.interpolator.reach:.0f} m"
    counts = column.excluded | {reach: column.wanted.size - found}
    message = f"'{column.name}' has a value at {found} of {total} {noun}"
    if moved := int((column.distances > 0).sum()):
        message += f", {moved} of them from up to {np.nanmax(column.distances):.0f} m away"
    if found < total:
        message += ". The rest: " + ", ".join(f"{n} {why}" for why, n in counts.items() if n)
    logger.log(logging.WARNING if found < total else logging.INFO, "%s.", message)

"""Reading rasters at surveys, by place and date."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import geopandas as gpd

from reefgrid.errors import InputError
from reefgrid.grid.periods import CYCLES
from reefgrid.io.tables.points import point_coordinates
from reefgrid.spatial import place_tables
from reefgrid.spatial.interpolation import Interpolator, PointMethod
from reefgrid.spatial.locating import locate, report, survey_days
from reefgrid.spatial.point_reading import Column, read_columns
from reefgrid.temporal.reductions import Statistic
from reefgrid.temporal.windows import LONGEST_WINDOW, rolled
from reefgrid.tiling.layer import require_dates
from reefgrid.tiling.mapped import take_steps
from reefgrid.tiling.operation import Raster, Table, operation, rehearsed
from reefgrid_kernels.jit import Array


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
    table = as_points(points)
    layers = place_tables.named_layers(rasters)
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
    for name, layer in layers.items():
        if layer.is_dated and window is not None:
            layer = rolled(
                layer, how or "mean", window, percentile, level, min_coverage=min_coverage
            )
        if layer.is_dated and lag:
            layer = take_steps(layer, layer.steps, require_dates(layer, name).shifted(lag))
        layers[name] = layer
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
        interpolator = Interpolator.of(layer, method, max_distance)
        columns.append(locate(name, layer, interpolator, table, None, "sites").at_every_step())
    # A static raster has one step, which stands for all.
    n_steps = {key: layer.steps.size for name, layer in layers.items() for key in _added(name)}
    by_row = _read(columns, "sites and dates")
    found = {key: values.reshape(-1, n_steps[key]).T for key, values in by_row.items()}
    result = place_tables.by_place_and_step(labels, times, found)
    return place_tables.with_files(result, sites, layers.values())


def _added(name: str) -> list[str]:
    """The columns that a raster adds to a table."""
    return [name, f"{name}_distance_m"]


def _require_new_columns(table: Any, names: Iterable[str]) -> None:
    for name in names:
        remedy = f"Name the raster otherwise, as in {{new: {name}}}."
        place_tables.require_new_columns(table, _added(name), remedy)


def _read(columns: list[Column], noun: str) -> dict[str, Array]:
    read_columns(columns)
    for column in columns:
        report(column, noun)
    added = {x.name: place_tables.as_column(x.values, x.layer.meaning) for x in columns}
    return added | {f"{x.name}_distance_m": x.distances.round(1) for x in columns}


def as_points(points: Any, argument: str = "points") -> gpd.GeoDataFrame:
    points = place_tables.with_shapes(points, argument)
    if point_coordinates(points.geometry) is not None:
        return points
    if (is_single := points.geom_type.eq("MultiPoint") & points.count_geometries().eq(1)).any():
        points = points.set_geometry(points.geometry.mask(is_single, points.representative_point()))
    if others := set(points.geom_type.dropna()) - {"Point"}:
        message = f"`{argument}` holds {min(others)} shapes. Use one point a row, or `zonal`."
        raise InputError(message, argument)
    return points

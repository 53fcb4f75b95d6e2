"""Finding each point's cell and step in a raster, and saying why some have none."""

import logging
from typing import Any

import geopandas as gpd
import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.periods import DAY
from reefgrid.grid.time import TimeAxis
from reefgrid.io.tables.dates import date_spans, with_dates
from reefgrid.io.tables.points import xy
from reefgrid.spatial.interpolation import Interpolator, snapped
from reefgrid.spatial.point_reading import Column
from reefgrid.tiling.layer import Layer
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


def survey_days(table: Any, time: Any, layers: dict[str, Layer]) -> Array | None:
    """Each row's first day and the day after its last, if any raster needs them."""
    series = [name for name, layer in layers.items() if layer.times is not None]
    if not series:
        return None
    is_known = time == [] or time in table
    table, time = with_dates(table, time if is_known else None, None, "The table")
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
        rows = snapped(rows)
        columns = layer.grid.nearest_turn(snapped(columns))
        return rows, columns, interpolator.off_grid(rows, columns)

    x, y = xy(table)
    rows, columns, off_grid = place(x, y)
    if off_grid.size and off_grid.all():
        hint = "Check the points' `x`, `y` and `crs`."
        if not place(y, x)[2].all():
            hint = "Their x and y look swapped: exchange `x` and `y`."
        raise InputError(f"No point lies on '{name}', which is {layer.grid}. {hint}", argument)
    reasons = {"without coordinates": np.isnan(x + y), "outside the raster": off_grid}
    steps = np.zeros(len(table), int)
    if layer.times is not None and days is not None:
        steps, undated = _locate_in_time(name, layer.times, days)
        reasons |= undated
    usable, excluded = np.ones(len(table), bool), {}
    for reason, applies in reasons.items():
        excluded[reason] = int((usable & applies).sum())
        usable &= ~applies
    wanted = np.flatnonzero(usable)
    whole_rows = rows[wanted].astype(np.min_scalar_type(layer.grid.height))  # Short ones sort fast.
    wanted = wanted[np.argsort(whole_rows, kind="stable")]
    values, distances = np.full(len(table), np.nan, np.float32), np.full(len(table), np.nan)
    return Column(
        name, layer, interpolator, rows, columns, steps, wanted, values, distances, excluded
    )


def _locate_in_time(name: str, times: TimeAxis, days: Array) -> tuple[Array, dict[str, Array]]:
    """Each row's step, and the rows that have none, by reason."""
    steps, last_steps = times.locate(days[0]), times.locate(days[1] - DAY)
    lengths = days[1] - days[0]
    too_vague = (lengths > DAY) & (lengths > (times.ends - times.starts).max())
    if too_vague.any() and (too_vague | np.isnat(lengths)).all():
        raise InputError(
            f"The points are dated only to a month or a year, but '{name}' has {times}. "
            "Use `aggregate` to give it the same periods.",
            "rasters",
        )
    return steps, {
        "without a date": np.isnat(lengths),
        "dated too coarsely": too_vague,
        "on a date that it lacks": (steps < 0) | (steps != last_steps),
    }


def report(column: Column, noun: str) -> None:
    found = int((~np.isnan(column.values)).sum())
    total = column.values.size
    reach = f"with only nodata within {column.interpolator.reach:.0f} m"
    counts = column.excluded | {reach: column.wanted.size - found}
    message = f"'{column.name}' has a value at {found} of {total} {noun}"
    if moved := int((column.distances > 0).sum()):
        message += f", {moved} of them from up to {np.nanmax(column.distances):.0f} m away"
    if found < total:
        message += ". The rest: " + ", ".join(f"{n} {why}" for why, n in counts.items() if n)
    logger.log(logging.WARNING if found < total else logging.INFO, "%s.", message)

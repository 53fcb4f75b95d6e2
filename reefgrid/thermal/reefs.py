"""Heat stress reef by reef: each season's summary, and NOAA's regional station."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.periods import counted_from
from reefgrid.spatial import place_tables
from reefgrid.spatial.shapes import square_kilometres
from reefgrid.spatial.zonal import by_span, requests_for, whole_series, zone_shapes
from reefgrid.spatial.zone_reading import Statistics
from reefgrid.temporal.gaps import every_day
from reefgrid.temporal.grouping import Groups, fewest_steps, first_month
from reefgrid.temporal.reductions import check_options
from reefgrid.thermal.excess import baseline_on, excess
from reefgrid.thermal.stress import ALERTS, HOTSPOT, NOAA_DAYS, alerts, hotspot_and_dhw
from reefgrid.thermal.window_sum import sums_in_memory
from reefgrid.tiling.layer import require_dates
from reefgrid.tiling.operation import Raster, Table, as_layer, operation, rehearsed
from reefgrid_kernels.jit import Array

_FIRST_DAYS = [f"first_{name.lower().replace(' ', '_')}" for name in ALERTS[1:]]
# A DHW reaches a level once it rounds to it in hundredths, as it does for an alert.
_LEVELS = {4: 3.995, 8: 7.995}
# Near the sea's coolest, when the last summer has left the window and the next has not begun.
_NORTHERN_START, _SOUTHERN_START = 3, 9


@operation
@rehearsed
def reef_seasons(
    reefs: Table,
    sst: Raster,
    baseline: Raster | float,
    *,
    how: Literal["mean", "max"] = "mean",
    year_start: int | None = None,
    buffer: float | str | None = None,
    max_distance: float | str | None = None,
    keep: Sequence[str] | None = None,
    max_gap: int = 7,
    min_coverage: float = 1,
) -> Table:
    """A row of heat stress for each reef and season. Computes at once.

    It has the `peak_dhw`, its `peak_date` and the `peak_alert`; the first day at or above each
    alert (`first_watch` to `first_alert_level_5`); the days at a DHW of 4 and of 8 or more, and
    the largest area that was so on any day (`days_dhw_4`, `km2_dhw_4`, and likewise for 8); and
    the reef's `km2` and the season's `coverage`.

    Parameters
    ----------
    reefs
        A table of polygons, or of any shapes with `buffer`.
    sst, baseline, max_gap
        As for `dhw`.
    how
        Whether a reef's HotSpot and DHW on a day are the `mean` over its area or the `max`.
    year_start
        The month in which a season starts. By default March in the north and September in the
        south, when the sea is coolest, so that no summer's heat spills into the next.
    buffer, max_distance, keep
        As for `zonal`.
    min_coverage
        The share of a season's days that must have a value. 0 also gives the season so far.
    """
    table, shapes = zone_shapes(reefs, buffer, "reefs")
    labels = place_tables.labelling(table, keep, "reefs")
    layers = hotspot_and_dhw(as_layer(sst, "sst"), baseline, max_gap)
    start = _season_start(shapes) if year_start is None else first_month(year_start)
    seasons = Groups.by_period(layers[1], counted_from("year", start)).covered(min_coverage)
    requests = requests_for(
        layers, shapes, (how, "share_above"), max_distance, levels=tuple(_LEVELS.values())
    )
    days = require_dates(layers[1], "sst").starts.astype(int)
    areas = square_kilometres(shapes)
    needed = fewest_steps(seasons.expected, min_coverage)
    rows = []
    for index, (hotspots, weeks) in enumerate(by_span(requests, seasons.members)):
        own_days, expected = days[seasons.members[index]], seasons.expected[index]
        rows.append(_season(hotspots, weeks, how, own_days, areas, expected, needed[index]))
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    place_tables.require_new_columns(labels, columns, "Leave it out with `keep`.")
    assert seasons.times is not None
    result = place_tables.by_place_and_step(labels, seasons.times, columns, "season")
    counts = [name for name in columns if name.startswith("days_") or name == "peak_alert"]
    return place_tables.with_files(result.astype(dict.fromkeys(counts, "Int16")), table, layers)


def _season_start(shapes: Any) -> int:
    _, south, _, north = shapes.to_crs("EPSG:4326").total_bounds
    if south < 0 < north:
        message = "The reefs lie on both sides of the equator, so their season is not evident."
        raise InputError(
            f"{message} Give `year_start`: the month when the sea is coolest.", "year_start"
        )
    return _SOUTHERN_START if south < 0 else _NORTHERN_START


def _season(
    hotspots: Statistics,
    weeks: Statistics,
    how: str,
    days: Array,
    areas: Array,
    expected: int,
    needed: int,
) -> dict[str, Array]:
    dhw = weeks[how]
    levels = alerts(hotspots[how], weeks[how])
    seen = (~np.isnan(dhw)).sum(axis=0)

    def known(values: Array) -> Array:
        return np.where(seen >= needed, values, np.nan).astype(np.float32)

    def first_day(happened: Array) -> Array:
        first = np.where(happened.any(axis=0), days[happened.argmax(axis=0)], np.nan)
        return place_tables.as_dates(known(first))

    peak = np.fmax.reduce(dhw)
    row = {"peak_dhw": known(peak), "peak_date": first_day((dhw == peak) & (peak > 0))}
    row["peak_alert"] = known(np.fmax.reduce(levels))
    row |= {name: first_day(levels >= code) for code, name in enumerate(_FIRST_DAYS, 1)}
    for number, (name, level) in enumerate(_LEVELS.items()):
        row[f"days_dhw_{name}"] = known((dhw > np.float32(level)).sum(axis=0))
        # The share of the cells with a value stands for any part of the reef under the land mask.
        row[f"km2_dhw_{name}"] = known(areas * np.fmax.reduce(weeks[f"share_above_{number}"]))
    return row | {
        "km2": areas.astype(np.float32),
        "coverage": (seen / expected).round(3),
        "distance_m": np.fmax.reduce(weeks["distance"]),
    }


@operation
@rehearsed
def regional_station(
    regions: Table,
    sst: Raster,
    baseline: Raster | float,
    *,
    percentile: float = 90,
    buffer: float | str | None = None,
    max_distance: float | str | None = None,
    keep: Sequence[str] | None = None,
    max_gap: int = 7,
) -> Table:
    """NOAA's regional station: a row for each region and day. Computes at once.

    `hotspot` is the 90th percentile of the region's HotSpots, and `dhw` accumulates that.
    `alert_level` is the day's, and `alert_level_7day` the highest of the last seven.

    Parameters
    ----------
    regions
        A table of polygons, or of any shapes with `buffer`. Each row is one station.
    sst, baseline, max_gap
        As for `dhw`.
    percentile, buffer, max_distance, keep
        As for `zonal`.
    """
    check_options(["percentile"], percentile, None)
    table, shapes = zone_shapes(regions, buffer, "regions")
    labels = place_tables.labelling(table, keep, "regions")
    daily = every_day(as_layer(sst, "sst"), max_gap, "sst")
    hotspots = excess(daily, baseline_on(daily, baseline), HOTSPOT)
    times = require_dates(daily, "sst")
    place_tables.require_room(labels, len(times), 5)
    requests = requests_for([hotspots], shapes, ("percentile",), max_distance, percentile)
    (found,) = whole_series(requests)
    weeks = sums_in_memory(found["percentile"], NOAA_DAYS)
    levels = alerts(found["percentile"], weeks)
    padded = np.pad(levels, ((6, 0), (0, 0)), constant_values=np.nan)
    columns = {
        "hotspot": found["percentile"],
        "dhw": weeks,
        "alert_level": levels,
        "alert_level_7day": np.lib.stride_tricks.sliding_window_view(padded, 7, axis=0).max(-1),
        "distance_m": found["distance"],
    }
    place_tables.require_new_columns(labels, columns, "Leave it out with `keep`.")
    result = place_tables.by_place_and_step(labels, times, columns)
    codes = dict.fromkeys(["alert_level", "alert_level_7day"], "Int16")
    return place_tables.with_files(result.astype(codes), table, [hotspots])

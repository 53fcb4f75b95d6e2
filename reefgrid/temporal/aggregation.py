"""Reducing a time series over periods."""

from collections.abc import Sequence
from typing import Literal

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.periods import counted_from
from reefgrid.grid.units import CELSIUS, temperature_scale
from reefgrid.temporal.gaps import every_step
from reefgrid.temporal.grouping import Groups, Reduced, first_month
from reefgrid.temporal.reductions import Moments, Running, Statistic, refuse_angles, statistic
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import Raster, as_layer, operation


@operation
def aggregate(
    raster: Raster,
    *,
    how: Statistic,
    by: Literal["week", "month", "quarter", "year", "month_of_year"] | None = None,
    months: Sequence[int] | None = None,
    year_start: int | None = None,
    percentile: float | None = None,
    level: float | None = None,
    min_coverage: float = 1,
) -> Layer:
    """Reduce a time series to one step for each period, or to a static raster.

    A partly covered period could hide its own peak. It is left out and named in the log, and a
    cell that lacks some of a period's steps is nodata, unless `min_coverage` allows them.

    Parameters
    ----------
    raster
        A time series.
    how
        The statistic. `std` is the sample deviation. `peak_date` is the first date of the highest
        value in days since 1970, and `peak_day` its day of the year from `year_start`; a cell that
        never changes has neither.
    by
        The period; weeks are ISO weeks, and belong to the period that holds their Thursday.
        `month_of_year` pools all Januaries, and so on. Without it,
        all the steps are reduced together.
    months
        The only months to use, from 1 to 12.
    year_start
        The month in which years and their quarters start, such as 7 to keep a southern summer
        whole. By default 1, or the first of `months` that run across the new year.
    percentile
        From 0 to 100, for `percentile`.
    level
        For `count_above`, which counts the steps that exceed it.
    min_coverage
        The share of a period's steps, from 0 to 1, that must have a value.
    """
    layer = as_layer(raster, "raster")
    start = first_month(year_start, months)
    reduction, meaning = statistic(layer, how, percentile, level, start)
    if year_start is not None and by not in ("quarter", "year"):
        raise InputError("`year_start` needs `by`: year or quarter.", "year_start")
    if by is None:
        groups = Groups.whole(layer, months).covered(min_coverage)
    elif by == "month_of_year":
        groups = Groups.by_period(layer, "month", months).covered(min_coverage).by_month_of_year()
    else:
        groups = Groups.by_period(layer, counted_from(by, start), months).covered(min_coverage)
    return Reduced(groups, reduction, meaning, min_coverage)


@operation
def trend(
    raster: Raster,
    *,
    months: Sequence[int] | None = None,
    year_start: int | None = None,
    max_gap: int = 7,
    min_coverage: float = 1,
) -> Layer:
    """The change per decade: the least-squares slope of the yearly means.

    Only whole years are used, so that the seasons cannot pass for a trend.

    Parameters
    ----------
    raster
        A time series of three years or more.
    months, year_start, min_coverage
        As for `aggregate`. With `months`, it is the trend of that season.
    max_gap
        The longest run of absent dates to interpolate across.
    """
    layer = as_layer(raster, "raster")
    start = first_month(year_start, months)
    refuse_angles(layer)
    filled = every_step(layer, max_gap, "raster")
    years = Groups.by_period(filled, counted_from("year", start), months).covered(min_coverage)
    if len(years.members) < 3:
        raise InputError(
            f"'{layer}' covers only {years.times}, and a trend needs 3. Add data.", "raster"
        )
    means = Reduced(years, Running("mean"), layer.meaning, min_coverage)
    source = layer.meaning
    units = f"{CELSIUS if temperature_scale(source.units) else source.units or 1}/decade"
    meaning = Meaning("trend", units, f"Trend of {source.long_name or source.name}")
    slope = Moments("slope per decade", first_month=start)
    return Reduced(Groups.whole(means), slope, meaning, min_coverage)

"""Climatologies of SST, and the baselines of heat stress that come from them."""

import logging
import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.periods import (
    DAY,
    DAY_OF_YEAR,
    MONTH,
    MONTH_OF_YEAR,
    NOMINAL_YEAR,
    counted_from,
    in_nominal_year,
    month_numbers,
    unit_of,
    year_numbers,
)
from reefgrid.grid.time import TimeAxis
from reefgrid.grid.units import CELSIUS
from reefgrid.io.stages import kept
from reefgrid.temporal.gaps import Blended, every_step
from reefgrid.temporal.grouping import Groups, Reduced, first_month
from reefgrid.temporal.reductions import Moments, Reduction, Running
from reefgrid.thermal.temperature import in_celsius, mean_celsius
from reefgrid.tiling.layer import Layer, require_dates, require_times
from reefgrid.tiling.mapped import take_steps
from reefgrid.tiling.operation import Raster, as_layer, operation

logger = logging.getLogger(__name__)

NOAA_YEARS = (1985, 2012)
# The middle of 1985-1990 and 1993, the years of NOAA's first climatology.
NOAA_CENTRE = 1988.2857


@operation
def climatology(
    sst: Raster,
    *,
    years: Sequence[int] = NOAA_YEARS,
    recenter: bool | float | None = None,
    by: Literal["month", "day"] = "month",
    max_gap: int = 7,
    min_coverage: float = 1,
) -> Layer:
    """The usual SST of each month or day of the year, in °C, by NOAA's method.

    It combines with a time series of any years. A record that does not cover `years` is refused.

    Parameters
    ----------
    sst
        Daily or monthly sea surface temperature, or its monthly climatology.
    years
        The first and the last.
    recenter
        The year at which to read each month's trend line; true for NOAA's 1988.2857, or false for
        the plain mean. By default, true only on NOAA's own years.
    by
        `month` gives 12 steps. `day` gives 366, on straight lines between the 15ths of the months.
    max_gap
        The longest run of absent dates to interpolate across.
    min_coverage
        The share of a month's days, and of the years, that must have a value.
    """
    layer = as_layer(sst, "sst")
    monthly = kept(_monthly_climatology(layer, years, recenter, max_gap, min_coverage))
    if by == "month":
        return monthly
    days = np.arange(NOMINAL_YEAR, NOMINAL_YEAR + 12 * MONTH, dtype="M8[D]")
    return between_fifteenths(monthly, TimeAxis.of(days, DAY_OF_YEAR))


@operation
def mmm(
    sst: Raster,
    *,
    years: Sequence[int] = NOAA_YEARS,
    recenter: bool | float | None = None,
    max_gap: int = 7,
    min_coverage: float = 1,
) -> Layer:
    """The maximum monthly mean, in °C: the warmest of the 12 steps of `climatology`.

    Parameters
    ----------
    sst
        Daily or monthly sea surface temperature, or its monthly climatology.
    years, recenter, max_gap, min_coverage
        As for `climatology`.
    """
    months = _monthly_climatology(as_layer(sst, "sst"), years, recenter, max_gap, min_coverage)
    meaning = Meaning("mmm", CELSIUS, "Maximum monthly mean")
    return kept(Reduced(Groups.whole(months), Running("max"), meaning, min_coverage=1))


@operation
def mmm_max(
    sst: Raster,
    *,
    years: Sequence[int] = NOAA_YEARS,
    year_start: int = 1,
    max_gap: int = 7,
    min_coverage: float = 1,
) -> Layer:
    """MMMmax, in °C: the mean of each year's warmest monthly mean, whichever month that was.

    Parameters
    ----------
    sst
        Daily or monthly sea surface temperature.
    years, max_gap, min_coverage
        As for `climatology`.
    year_start
        The month in which a year starts. Only those that lie wholly within `years` are used.
    """
    meaning = Meaning("mmm_max", CELSIUS, "Mean of each year's warmest month")
    return _of_warmest_months(
        sst, Running("mean"), 1, meaning, years, year_start, max_gap, min_coverage
    )


@operation
def mmm_sigma(
    sst: Raster,
    *,
    years: Sequence[int] = NOAA_YEARS,
    detrend: bool = True,
    year_start: int = 1,
    max_gap: int = 7,
    min_coverage: float = 1,
) -> Layer:
    """The variability of the warmest month, in °C: the standard deviation of each year's warmest.

    Parameters
    ----------
    sst
        Daily or monthly sea surface temperature.
    years, year_start, max_gap, min_coverage
        As for `mmm_max`.
    detrend
        Whether to measure about the trend line, so that warming does not pass for variability.
        False measures about the mean, as the published indices do.
    """
    meaning = Meaning("mmm_sigma", CELSIUS, "Variability of the warmest month")
    deviation = Moments("std about line" if detrend else "std", first_month=year_start)
    return _of_warmest_months(sst, deviation, 3, meaning, years, year_start, max_gap, min_coverage)


def _of_warmest_months(
    sst: Raster,
    reduction: Reduction,
    fewest_years: int,
    meaning: Meaning,
    years: Sequence[int],
    year_start: int,
    max_gap: int,
    min_coverage: float,
) -> Layer:
    monthly = _monthly_means(as_layer(sst, "sst"), years, max_gap, min_coverage)
    first, stop = span_of(years)
    if (late := first_month(year_start) - 1) > 0:
        first, stop = first + late * MONTH, stop + (late - 12) * MONTH
    if stop - first < 12 * fewest_years * MONTH:
        raise InputError(
            f"`years` must hold at least {fewest_years} whole year(s). Widen them.", "years"
        )
    groups = Groups.by_period(monthly, counted_from("year", year_start), span=(first, stop))
    warmest = Reduced(groups, Running("max"), monthly.meaning, min_coverage)
    return kept(Reduced(Groups.whole(warmest), reduction, meaning, min_coverage))


def span_of(years: Sequence[int]) -> tuple[np.datetime64, np.datetime64]:
    """January of the first year, and January after the last."""
    are_years = len(years) == 2 and all(
        isinstance(x, numbers.Integral) and 0 < x < 9999 for x in years
    )
    if not are_years or years[0] > years[1]:
        message = f"`years` must be the first and the last, such as [1985, 2012], not {years}."
        raise InputError(message, "years")
    return np.datetime64(f"{years[0]:04}-01"), np.datetime64(f"{years[1] + 1:04}-01")


def not_covered(sst: Layer, years: Sequence[int], shortfalls: str = "") -> InputError:
    message = f"'{sst}' has {sst.times}, which do not cover {years[0]} to {years[1]}"
    if shortfalls:
        remedy = "Add data, change `years`, or allow the gaps with `max_gap` or `min_coverage`."
        return InputError(f"{message}: it has only part of {shortfalls}. {remedy}", "years")
    remedy = (
        "Give the `years` that it does, `splice` it to a longer record, or use a published MMM."
    )
    return InputError(f"{message}. {remedy}", "years")


def _monthly_means(sst: Layer, years: Sequence[int], max_gap: int, min_coverage: float) -> Layer:
    if (times := require_dates(sst, "sst")).period not in ("day", "month"):
        raise InputError(f"'{sst}' has {times}, but `sst` must be daily or monthly.", "sst")
    first, stop = span_of(years)
    if not np.isin(years, year_numbers(times.starts)).all():
        raise not_covered(sst, years)
    # Gaps in other years do not matter, and should not be named in the log.
    margin = (max(max_gap, 0) + 7) * DAY
    near = np.flatnonzero((times.ends > first - margin) & (times.starts < stop + margin))
    filled = every_step(take_steps(sst, near, times.take(near)), max_gap, "sst")
    months = Groups.by_period(filled, "month", span=(first, stop))
    short, listing = months.shortfalls(min_coverage)
    means = mean_celsius(months, min_coverage)
    if Groups.by_period(means, "month").by_month_of_year().shortfalls(min_coverage)[0].any():
        raise not_covered(sst, years, listing)
    if short.any():
        logger.warning("'%s' only partly covers %s: left out.", sst, listing)
    return means


def _monthly_climatology(
    sst: Layer,
    years: Sequence[int],
    recenter: bool | float | None,
    max_gap: int,
    min_coverage: float,
) -> Layer:
    meaning = Meaning("climatology", CELSIUS, "SST climatology")
    if require_times(sst, "sst").is_cyclic:
        if recenter or tuple(years) != NOAA_YEARS:
            message = f"'{sst}' is already a climatology, so `years` and `recenter` cannot apply."
            raise InputError(f"{message} Leave them out.", "sst")
        return in_celsius(twelve_months(sst, "sst"), "sst").described(meaning)
    monthly = _monthly_means(sst, years, max_gap, min_coverage)
    reduction, method = _across_years(years, recenter)
    meaning = replace(meaning, long_name=f"{meaning.long_name}, {years[0]}-{years[1]}, {method}")
    months = Groups.by_period(monthly, "month").by_month_of_year()
    return Reduced(months, reduction, meaning, min_coverage)


def _across_years(years: Sequence[int], recenter: bool | float | None) -> tuple[Reduction, str]:
    """What makes one value of a month's yearly means, and its name."""
    if recenter is None:
        recenter = tuple(years) == NOAA_YEARS
    if recenter is False:
        return Running("mean"), "mean"
    year = NOAA_CENTRE if recenter is True else float(recenter)
    if years[0] == years[1] or not years[0] - 100 <= year <= years[1] + 100:
        message = f"`recenter` needs two or more `years`, and a year near them, not {year:g}."
        raise InputError(f"{message} Give false for the plain mean.", "recenter")
    if not years[0] <= year <= years[1]:
        logger.warning("%g is outside `years`: extending the trend to it can err by degrees.", year)
    return Moments("line at year", year), f"recentred to {year:.8g}"


def twelve_months(layer: Layer, argument: str) -> Layer:
    """A monthly climatology. Other programs give one the dates of some arbitrary year."""
    times = require_times(layer, argument)
    starts, order = np.unique(in_nominal_year(times.starts), return_index=True)
    if unit_of(times.period) != "month" or not len(times) == starts.size == 12:
        message = f"'{layer}' has {times}, but `{argument}` must have one step for each month."
        raise InputError(f"{message} Make one with `climatology`, by month.", argument)
    if times.is_cyclic:
        return layer
    return take_steps(layer, order, TimeAxis.of(starts, MONTH_OF_YEAR))


def between_fifteenths(monthly: Layer, times: TimeAxis) -> Layer:
    """A monthly climatology on each of some days, or in the middle of each of some weeks."""
    days = times.key_days
    month = (days - 14 * DAY).astype("M8[M]")
    earlier, later = (x + 14 * DAY for x in (month, month + MONTH))
    before = month_numbers(month) - 1
    return Blended(monthly, times, before, (before + 1) % 12, (days - earlier) / (later - earlier))

"""SST's departures from its climatology: NOAA's daily anomaly, and CoRTAD's weekly indices."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.periods import DAY, DAY_OF_YEAR, NOMINAL_YEAR, unit_of
from reefgrid.grid.units import CELSIUS
from reefgrid.io.stages import kept
from reefgrid.temporal.gaps import every_step
from reefgrid.temporal.grouping import Groups, Reduced
from reefgrid.temporal.reductions import Running
from reefgrid.thermal.baselines import between_fifteenths, not_covered, span_of, twelve_months
from reefgrid.thermal.excess import DEGREE_WEEKS, baseline_on, excess, on_cells_of, summed_excess
from reefgrid.thermal.temperature import in_celsius, mean_celsius
from reefgrid.tiling.layer import Layer, require_dates, require_times
from reefgrid.tiling.mapped import take_steps
from reefgrid.tiling.operation import Raster, as_layer, is_raster, operation
from reefgrid_kernels.jit import Array

_WEEKS = 52


@operation
def anomaly(sst: Raster, climatology: Raster | float) -> Layer:
    """SST minus its climatology on the same date, in °C.

    As NOAA does, each monthly mean is placed on its 15th, and days lie on the lines between them.

    Parameters
    ----------
    sst
        Daily, weekly or monthly sea surface temperature, in Celsius or kelvin.
    climatology
        On the same cells: 12 months, a static raster or one temperature; for daily SST, also 366
        days.
    """
    sst = as_layer(sst, "sst")
    meaning = Meaning("anomaly", CELSIUS, "SST anomaly")
    layer = as_layer(climatology, "climatology") if is_raster(climatology) else None
    if layer is None or layer.steps.size == 1:
        return excess(sst, baseline_on(sst, climatology, "climatology"), meaning)
    times = require_dates(sst, "sst")
    is_daily = require_times(layer, "climatology").period == DAY_OF_YEAR
    if unit_of(times.period) in ("quarter", "year"):
        message = f"'{sst}' has {times}, but an anomaly is taken of days, weeks or months."
        raise InputError(f"{message} Take it first, and `aggregate` afterwards.", "sst")
    layer = in_celsius(on_cells_of(sst, layer, "climatology"), "climatology")
    if is_daily and times.period == "day":
        return excess(sst, layer, meaning)
    layer = twelve_months(layer, "climatology")
    usual = layer if times.period == "month" else between_fifteenths(layer, times)
    return excess(sst, usual, meaning)


@operation
def cortad(
    sst: Raster,
    *,
    index: Literal["ssta", "ssta_dhw", "ssta_frequency", "tsa", "tsa_dhw", "tsa_frequency"],
    years: Sequence[int] | None = None,
    max_gap: int = 7,
    min_coverage: float = 1,
) -> Layer:
    """A weekly index of the Coral Reef Temperature Anomaly Database (CoRTAD).

    Parameters
    ----------
    sst
        Daily or weekly sea surface temperature. Each step goes into the ISO week of its date.
    index
        `ssta` is a week's SST minus that week's climatology, and `tsa` minus the warmest week's.
        `ssta_dhw` and `tsa_dhw` sum those of 1 °C or more over 12 weeks, and `ssta_frequency` and
        `tsa_frequency` count them over 52.
    years
        The first and last of the climatology. By default, all of the record.
    max_gap
        The longest run of absent dates to interpolate across.
    min_coverage
        The share of a week's days, and of the years, that must have a value.
    """
    sst = as_layer(sst, "sst")
    times = require_dates(sst, "sst")
    if not (times.is_daily or times.is_weekly):
        raise InputError(f"'{sst}' has {times}, but `sst` must be daily or weekly.", "sst")
    groups = Groups.by_period(every_step(sst, max_gap, "sst"), "week")
    weekly = mean_celsius(groups.without_partial_ends(min_coverage), min_coverage)
    usual = _weekly_climatology(sst, weekly, years, min_coverage)
    kind, _, summary = index.partition("_")
    if kind == "tsa":
        baseline = kept(Reduced(Groups.whole(usual), Running("max"), usual.meaning, min_coverage=1))
    else:
        weeks = require_dates(weekly, "sst")
        baseline = take_steps(kept(usual), _week_numbers(weeks.key_days), weeks)
    named = {"ssta": "SST anomaly", "tsa": "Thermal stress anomaly"}[kind]
    anomalies = excess(weekly, baseline, Meaning(index, CELSIUS, f"{named} (CoRTAD)"))
    if summary == "dhw":
        meaning = Meaning(index, DEGREE_WEEKS, f"{named}, degree heating weeks (CoRTAD)")
        return summed_excess(anomalies, 1, 12, meaning)
    if summary == "frequency":
        meaning = Meaning(index, "weeks", f"{named}, frequency (CoRTAD)")
        return summed_excess(anomalies, 1, _WEEKS, meaning, counts=True)
    return anomalies


def _week_numbers(middles: Array) -> Array:
    """From 0. The rare 53rd week joins the 52nd."""
    return np.minimum((middles - middles.astype("M8[Y]")) // (7 * DAY), _WEEKS - 1)


def _weekly_climatology(
    sst: Layer, weekly: Layer, years: Sequence[int] | None, min_coverage: float
) -> Layer:
    times = require_dates(weekly, "sst")
    middles = times.key_days
    used = np.setdiff1d(weekly.steps, weekly.blank_steps)
    if years is not None:
        first, stop = span_of(years)
        # The week that holds a year's first or last day may reach beyond the record.
        if times.starts[0] > first + 7 * DAY or times.ends[-1] < stop - 7 * DAY:
            raise not_covered(sst, years)
        used = used[(middles[used] >= first) & (middles[used] < stop)]
    numbers = _week_numbers(middles[used])
    if np.bincount(numbers, minlength=_WEEKS).min() < 2:
        raise InputError(
            f"'{sst}' has {sst.times}, but a weekly climatology needs each week of the year twice. "
            "Add data, or widen `years`.",
            "sst",
        )
    weeks = Groups(weekly, None, list(used[:, None]), np.ones(used.size, int))
    pooled = weeks.pooled(NOMINAL_YEAR + numbers * 7 * DAY, DAY_OF_YEAR)
    return Reduced(pooled, Running("mean"), weekly.meaning, min_coverage)

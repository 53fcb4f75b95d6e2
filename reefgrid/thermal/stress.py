"""HotSpot, its sums and the alert levels, as NOAA Coral Reef Watch defines them."""

import numbers
from dataclasses import replace

from reefgrid.grid.meaning import Meaning
from reefgrid.grid.units import CELSIUS
from reefgrid.grid.window import Window
from reefgrid.temporal.gaps import every_day, every_step
from reefgrid.temporal.grouping import Groups
from reefgrid.temporal.windows import rolled
from reefgrid.thermal.excess import DEGREE_WEEKS, baseline_on, excess, static_on, summed_excess
from reefgrid.thermal.temperature import Thermometer, mean_celsius
from reefgrid.thermal.window_sum import WindowSum
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped, take_steps
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid_kernels import heat
from reefgrid_kernels.jit import Array

NOAA_DAYS = 84
ALERTS = ("No stress", "Watch", "Warning", *(f"Alert Level {number}" for number in range(1, 6)))
HOTSPOT = Meaning("hotspot", CELSIUS, "HotSpot")
_DHW = Meaning("dhw", DEGREE_WEEKS, "Degree heating weeks")


@operation
def hotspot(sst: Raster, baseline: Raster | float) -> Layer:
    """SST minus the baseline, in °C. Negative values are kept, as in NOAA's grids.

    Parameters
    ----------
    sst
        Sea surface temperature, in Celsius or kelvin.
    baseline
        The maximum monthly mean (MMM): a static raster on the same cells, or one temperature.
    """
    sst = as_layer(sst, "sst")
    return excess(sst, baseline_on(sst, baseline), HOTSPOT)


@operation
def dhw(
    sst: Raster,
    baseline: Raster | float,
    *,
    threshold: Raster | float = 1,
    days: int = NOAA_DAYS,
    max_gap: int = 7,
) -> Layer:
    """Degree heating weeks: the sum of the last 84 days' HotSpots of 1 °C or more, divided by 7.

    The result is in °C-weeks, daily from the first full window. 14 days at 2 °C over the baseline
    give 4. A window that holds a missing value is nodata.

    Parameters
    ----------
    sst
        Daily sea surface temperature, in Celsius or kelvin.
    baseline
        The maximum monthly mean (MMM): a static raster on the same cells, or one temperature.
    threshold
        The smallest HotSpot that counts, in °C.
    days
        The window's length in calendar days.
    max_gap
        The longest run of absent dates to interpolate across.
    """
    return _degree_weeks(sst, baseline, threshold, days, max_gap, +1, _DHW)


@operation
def dcw(
    sst: Raster,
    baseline: Raster | float,
    *,
    threshold: Raster | float = 0,
    days: int = NOAA_DAYS,
    max_gap: int = 7,
) -> Layer:
    """Degree cooling weeks: as `dhw`, but summing the baseline minus SST. The result is positive.

    Parameters
    ----------
    sst
        Daily sea surface temperature, in Celsius or kelvin.
    baseline
        A static raster on the same cells, or one temperature.
    threshold
        The smallest shortfall that counts, in °C.
    days
        The window's length in calendar days.
    max_gap
        The longest run of absent dates to interpolate across.
    """
    meaning = Meaning("dcw", DEGREE_WEEKS, "Degree cooling weeks")
    return _degree_weeks(sst, baseline, threshold, days, max_gap, -1, meaning)


@operation
def dhm(
    sst: Raster,
    baseline: Raster | float,
    *,
    months: int,
    threshold: Raster | float = 1,
    max_gap: int = 7,
) -> Layer:
    """Degree heating months: the sum of the monthly mean HotSpots of 1 °C or more, in °C-months.

    It is monthly, from the first full window of whole calendar months.

    Parameters
    ----------
    sst
        Daily or monthly sea surface temperature, in Celsius or kelvin.
    baseline, threshold, max_gap
        As for `dhw`.
    months
        The window's length. Studies differ, so there is no default; 3 is nearest to DHW's 84 days.
    """
    hotspots = monthly_hotspots(as_layer(sst, "sst"), baseline, max_gap)
    basis = basis_of(months, "months", threshold)
    meaning = Meaning("dhm", "degC month", "Degree heating months", basis=basis)
    return summed_excess(hotspots, threshold, months, meaning, argument="months")


def basis_of(length: int, unit: str, threshold: Raster | float) -> str:
    least = f"{threshold:g} degC" if isinstance(threshold, numbers.Real) else "a raster's threshold"
    return f"{length} {unit} at {least} or more"


def monthly_hotspots(sst: Layer, baseline: Raster | float, max_gap: int) -> Layer:
    months = Groups.by_period(every_step(sst, max_gap, "sst"), "month")
    monthly = mean_celsius(months.without_partial_ends(min_coverage=1), min_coverage=1)
    return excess(monthly, baseline_on(sst, baseline), HOTSPOT)


@operation
def alert_level(sst: Raster, baseline: Raster | float, *, days: int = 7, max_gap: int = 7) -> Layer:
    """NOAA's bleaching alert, as the highest of the last 7 days' codes.

    0 is no stress (a HotSpot of 0 or less), and 1 is Watch (below 1 °C). From 1 °C, it is 2 for
    Warning, and 3 to 7 for Alert Levels 1 to 5, which start at a DHW of 4, 8, 12, 16 and 20.

    Parameters
    ----------
    sst, baseline, max_gap
        As for `dhw`.
    days
        How many days to take the highest of. 1 gives the daily alert.
    """
    pair = hotspot_and_dhw(as_layer(sst, "sst"), baseline, max_gap)
    meaning = Meaning(
        "alert_level", None, "Bleaching alert level", "classes", labels=tuple(enumerate(ALERTS))
    )
    daily = Mapped(_alerts, pair, meaning, identity="alerts", copies=0)
    if days == 1:
        return daily
    meaning = replace(meaning, long_name=f"{meaning.long_name} ({days}-day maximum)")
    return rolled(daily, "max", days, argument="days").described(meaning)


def hotspot_and_dhw(sst: Layer, baseline: Raster | float, max_gap: int) -> list[Layer]:
    """NOAA's two, on every day that has both."""
    daily = every_day(sst, max_gap, "sst")
    weeks = _degree_weeks(daily, baseline, 1, NOAA_DAYS, max_gap, +1, _DHW)
    same_days = take_steps(daily, daily.steps[NOAA_DAYS - 1 :], weeks.times)
    return [excess(same_days, baseline_on(sst, baseline), HOTSPOT), weeks]


def alerts(hotspots: Array, weeks: Array) -> Array:
    out = allocate(hotspots.shape)
    heat.alert_levels(blocks.dense(hotspots).ravel(), blocks.dense(weeks).ravel(), out.ravel())
    return out


def _alerts(window: Window, hotspots: Array, weeks: Array) -> Array:
    return alerts(hotspots, weeks)


def _degree_weeks(
    sst: Raster,
    baseline: Raster | float,
    threshold: Raster | float,
    days: int,
    max_gap: int,
    sign: int,
    meaning: Meaning,
) -> Layer:
    sst = as_layer(sst, "sst")
    thermometer = Thermometer.of(sst, "sst")
    fixed = baseline_on(sst, baseline), static_on(sst, threshold, "threshold")
    meaning = replace(meaning, basis=basis_of(days, "days", threshold))
    return WindowSum(every_day(sst, max_gap, "sst"), *fixed, thermometer, sign, days, meaning)

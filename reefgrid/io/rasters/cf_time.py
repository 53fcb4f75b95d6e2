"""CF time coordinates: numbers since a date, on some calendar, perhaps with bounds."""

import functools
import re
from typing import Any

import cftime
import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.calendars import STANDARD, calendar_named, in_own_months, to_stamps
from reefgrid.grid.periods import DAY, PERIODS, Period, period_bounds
from reefgrid.io.rasters.containers import Container
from reefgrid.locations import Location
from reefgrid_kernels.jit import Array

_UNWRITTEN = 1 - 2**31


def read_times(
    file: Container, clock: str | None, path: Location
) -> tuple[Array | None, Period | None, str]:
    """The stamps, their period if they have bounds that say, and their calendar."""
    if clock is None:
        return None, None, STANDARD
    attrs = file.attrs(clock, ("units", "calendar", "bounds", "period"))
    values = np.atleast_1d(file.read(clock))
    if " since " not in attrs.get("units", "") and values.size == 1:
        return None, None, STANDARD
    stamps, calendar = _decode(values, attrs, path), calendar_named(attrs.get("calendar"))
    if "bounds" not in attrs or attrs["bounds"] not in file or not stamps.size:
        return stamps, None, calendar
    starts, ends = _decode(file.read(attrs["bounds"]).ravel(), attrs, path).reshape(-1, 2).T
    # Models stamp a mean at the end of its interval, which is already the next day or month.
    stamps = np.where(stamps == ends, starts, stamps)
    middles, starts, ends = (in_own_months(each, calendar) for each in (stamps, starts, ends))
    # The period that reefgrid's own files state is believed only while their bounds agree.
    stated = [attrs["period"]] if attrs.get("period") in PERIODS else []
    for period in (*stated, "month", "year"):
        whole = period_bounds(middles.astype("M8[D]"), period)
        if (abs(whole[0] - starts) <= DAY).all() and (abs(whole[1] - ends) <= DAY).all():
            return stamps, period, calendar
    return stamps, None, calendar


def _decode(values: Array, attrs: dict[str, Any], path: Location) -> Array:
    # Days are those of the file's own time zone, as a survey's are.
    units = re.sub(r"(?<=:\d\d)(\.\d+)? ?[-+]\d\d?(:?\d\d)?$", "", attrs.get("units", "").strip())
    calendar = (
        attrs.get("calendar", "standard")
        .lower()
        .replace("gregorian_proleptic", "proleptic_gregorian")
    )
    if not (np.abs(values.astype(float)) < 1e30).all() or (values == _UNWRITTEN).any():
        raise InputError(f"{path} has a step whose time was never written. Remove that step.")
    try:
        if units.startswith("months since") and calendar != "360_day":  # cftime will not.
            origin = _clock(units.replace("months", "days"), "proleptic_gregorian")[0].astype(
                "M8[M]"
            )
            return (origin + np.floor(values).astype("m8[M]")).astype("M8[s]")
        if calendar in ("standard", "gregorian", "proleptic_gregorian"):
            origin, seconds = _clock(units, calendar)
            return origin + np.rint(values.astype(float) * seconds).astype("m8[s]")
        return to_stamps(cftime.num2date(values, units, calendar), str(path))
    except InputError:
        raise
    except ValueError:
        raise InputError(
            f"The times in {path} have the units '{units}' and the calendar '{calendar}'. They "
            "need units such as 'days since 1981-01-01'."
        ) from None


@functools.lru_cache(maxsize=16)
def _clock(units: str, calendar: str) -> tuple[np.datetime64, float]:
    """Time zero and the seconds in a unit, as they hold since the Gregorian reform."""
    days = [cftime.datetime(2000, 1, day, calendar=calendar) for day in (1, 8)]
    first, later = map(float, cftime.date2num(days, units, calendar))
    seconds = float(f"{7 * 86400 / (later - first):.9g}")
    return np.datetime64("2000-01-01", "s") - np.timedelta64(round(first * seconds), "s"), seconds

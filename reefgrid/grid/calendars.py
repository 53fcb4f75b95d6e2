"""Climate models' calendars, laid on the real one so that each of their days has a real date.

A 365-day year lacks 29 February. A 360-day year also lacks the 31sts from May on, and its first
90 days fill January to March in order.
"""

from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.periods import month_numbers
from reefgrid_kernels.jit import Array

STANDARD = "standard"
_MODEL_CALENDARS = {"noleap": "noleap", "365_day": "noleap", "360_day": "360_day"}
_FIRST_QUARTER = [
    (month, day) for month, days in ((1, 31), (2, 28), (3, 31)) for day in range(1, days + 1)
]


def calendar_named(name: object) -> str:
    return _MODEL_CALENDARS.get(str(name).lower(), STANDARD)


def _months_and_days(days: Array) -> tuple[Array, Array]:
    return month_numbers(days), (days - days.astype("M8[M]")).astype(int) + 1


def exists(days: Array, calendar: str) -> Array:
    """Whether each real day stands for a day of the calendar."""
    month, day = _months_and_days(days)
    lacking = (month == 2) & (day == 29) & (calendar != STANDARD)
    return np.asarray(~(lacking | ((month > 3) & (day == 31) & (calendar == "360_day"))))


def to_stamps(dates: Any, subject: str) -> Array:
    """datetime64 seconds, from numpy, Python or cftime dates."""

    def text(date: Any) -> str:
        month, day = date.month, date.day
        if getattr(date, "calendar", None) == "360_day" and month <= 3:
            month, day = _FIRST_QUARTER[30 * (month - 1) + day - 1]
        return f"{date.year:04}-{month:02}-{day:02}{date.isoformat()[10:19]}"

    dates = np.asarray(dates)
    try:
        if dates.dtype.kind == "O":
            dates = np.array([text(date) for date in dates])
        stamps = dates.astype("M8[s]")
    except (ValueError, AttributeError) as error:
        message = f"{subject} has a date that the real calendar lacks ({error})."
        raise InputError(f"{message} Convert it to the standard calendar first.") from None
    if np.isnat(stamps).any():
        raise InputError(f"{subject} has a step without a date. Drop that step.")
    return stamps


def in_own_months(stamps: Array, calendar: str) -> Array:
    """Move stamps back to the months that they had, for steps that are not daily."""
    if calendar != "360_day":
        return stamps
    days = stamps.astype("M8[D]")
    month, day = _months_and_days(days)
    index = np.array([0, 31, 59])[month.clip(max=3) - 1] + day - 1
    own_month = days.astype("M8[Y]") + (index // 30).astype("m8[M]")
    own_day = own_month + np.minimum(index % 30, np.where(index // 30 == 1, 27, 29)).astype("m8[D]")
    return np.where(month <= 3, own_day + (stamps - days), stamps)

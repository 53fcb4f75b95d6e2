"""Calendar periods: where they begin and end, and what they are called."""

import contextlib
import datetime
import re

import numpy as np

from reefgrid_kernels.jit import Array

# One of PERIODS.
Period = str

DAY = np.timedelta64(1, "D")
MONTH = np.timedelta64(1, "M")
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
# A climatology's steps recur every year. They are stamped in a leap year, which has them all.
MONTH_OF_YEAR, DAY_OF_YEAR = CYCLES = "month of year", "day of year"
NOMINAL_YEAR = np.datetime64("2000-01")
_MONDAY = np.datetime64("1969-12-29")
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


def counted_from(unit: str, first_month: int) -> Period:
    """The period that divides into `unit`s a year that starts in `first_month`."""
    offset = (first_month - 1) % _MONTHS_IN.get(unit, 1)
    return f"{unit} from {MONTH_NAMES[offset]}" if offset else unit


# The length in months, and the months after January at which one starts.
_SPANS = {
    counted_from(unit, offset + 1): (length, offset)
    for unit, length in _MONTHS_IN.items()
    for offset in range(length)
}
PERIODS = ("day", "week", *_SPANS, *CYCLES)


def unit_of(period: Period) -> str:
    """One of day, week, month, quarter and year."""
    return period.partition(" ")[0]


def month_numbers(days: Array) -> Array:
    return days.astype("M8[M]").astype(int) % 12 + 1


def year_numbers(days: Array) -> Array:
    return days.astype("M8[Y]").astype(int) + 1970


def in_nominal_year(days: Array) -> Array:
    months = days.astype("M8[M]")
    return np.asarray(NOMINAL_YEAR + (month_numbers(days) - 1) * MONTH + (days - months))


def period_bounds(days: Array, period: Period) -> tuple[Array, Array]:
    """The first day of each day's period, and of the next period. Weeks start on Monday."""
    if unit_of(period) == "day":
        return days, days + DAY
    if period == "week":
        starts = days - (days - _MONDAY) % (7 * DAY)
        return starts, starts + 7 * DAY
    length, offset = _SPANS["month" if period == MONTH_OF_YEAR else period]
    months = days.astype("M8[M]")
    months -= (months.astype(int) - offset) % length * MONTH
    return months.astype("M8[D]"), (months + length * MONTH).astype("M8[D]")


def period_labels(starts: Array, period: Period) -> list[str]:
    """ISO 8601 names, such as 2016-03-26, 2016-W12, 2016-03, 2016-Q1, 2016 or 2015-07--2016-06.

    A climatology's steps are March or March-26.
    """
    days: list[datetime.date] = starts.tolist()
    if period in CYCLES:
        suffix = "-{:02}" if period == DAY_OF_YEAR else ""
        return [MONTH_NAMES[day.month - 1] + suffix.format(day.day) for day in days]
    if period == "week":
        return ["{}-W{:02}".format(*day.isocalendar()[:2]) for day in days]
    if period == "quarter":
        return [f"{day.year:04}-Q{day.month // 3 + 1}" for day in days]
    if numpy_unit := {"day": "D", "month": "M", "year": "Y"}.get(period):
        return [str(label) for label in starts.astype(f"M8[{numpy_unit}]")]
    return [f"{x}--{x + (_SPANS[period][0] - 1) * MONTH}" for x in starts.astype("M8[M]")]


def parse_period(label: str) -> tuple[np.datetime64, Period] | None:
    """The first day and the length of a period named as `period_labels` does, if it has a year."""
    with contextlib.suppress(ValueError):
        if re.fullmatch(r"\d{4}(-\d\d){0,2}", label):
            return np.datetime64(label).astype("M8[D]"), ("year", "month", "day")[label.count("-")]
        if week := re.fullmatch(r"(\d{4})-W(\d\d)", label):
            monday = datetime.date.fromisocalendar(int(week[1]), int(week[2]), 1)
            return np.datetime64(monday), "week"
        if quarter := re.fullmatch(r"(\d{4})-Q([1-4])", label):
            return np.datetime64(f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}-01"), "quarter"
        if span := re.fullmatch(r"(\d{4}-(\d\d))--(\d{4}-\d\d)", label):
            first, last = np.datetime64(span[1]), np.datetime64(span[3])
            for unit, length in _MONTHS_IN.items():
                if last - first == (length - 1) * MONTH:
                    return first.astype("M8[D]"), counted_from(unit, int(span[2]))
    return None


def month_named(word: str) -> int | None:
    """The number of an English month's name, whole or cut to three or four letters."""
    spelt = (n for n, x in enumerate(MONTH_NAMES, 1) if word.title() in (x, x[:3], x[:4]))
    return next(spelt, None)


def parse_recurring(label: str) -> tuple[np.datetime64, Period] | None:
    """As `parse_period`, for March or March-26."""
    name, _, day = label.partition("-")
    if month := month_named(name):
        with contextlib.suppress(ValueError):
            start = np.datetime64(f"{NOMINAL_YEAR + (month - 1) * MONTH}-{day or '01'}", "D")
            return start, DAY_OF_YEAR if day else MONTH_OF_YEAR
    return None

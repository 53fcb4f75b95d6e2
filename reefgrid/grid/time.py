"""Time axes: the dates of a raster's steps, and the period that each one stands for."""

import datetime
import functools
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from reefgrid.errors import InputError, abridge
from reefgrid.grid.calendars import STANDARD, exists, in_own_months
from reefgrid_kernels.jit import Array

Period = Literal["day", "week", "month", "year"]
_NUMPY_UNITS = {"day": "D", "month": "M", "year": "Y"}
DAY = np.timedelta64(1, "D")
_MONDAY = np.datetime64("1969-12-29")


def period_bounds(days: Array, period: Period) -> tuple[Array, Array]:
    """The first day of each day's period, and of the next period. Weeks start on Monday."""
    if period == "week":
        starts = days - (days - _MONDAY) % (7 * DAY)
        return starts, starts + 7 * DAY
    whole = days.astype(f"M8[{_NUMPY_UNITS[period]}]")
    following = whole + np.ones((), f"m8[{_NUMPY_UNITS[period]}]")
    return whole.astype("M8[D]"), following.astype("M8[D]")


def period_labels(days: Array, period: Period) -> list[str]:
    """ISO 8601 names: 2016-03-26, 2016-W12, 2016-03 or 2016."""
    if period == "week":
        return ["{}-W{:02}".format(*day.isocalendar()[:2]) for day in days.tolist()]
    return [str(label) for label in days.astype(f"M8[{_NUMPY_UNITS[period]}]")]


def parse_period(label: str) -> tuple[np.datetime64, Period] | None:
    """The first day and the length of a period named as `period_labels` does."""
    try:
        if week := re.fullmatch(r"(\d{4})-W(\d\d)", label):
            monday = datetime.date.fromisocalendar(int(week[1]), int(week[2]), 1)
            return np.datetime64(monday), "week"
        if re.fullmatch(r"\d{4}(-\d\d){0,2}", label):
            periods: tuple[Period, ...] = ("year", "month", "day")
            return np.datetime64(label).astype("M8[D]"), periods[label.count("-")]
    except ValueError:
        return None
    return None


def describe_days(days: Array) -> str:
    """Sorted days as a short list of dates and ranges."""
    runs = np.split(days, np.flatnonzero(np.diff(days).astype(int) > 1) + 1)
    return abridge(f"{run[0]} to {run[-1]}" if run.size > 1 else run[0] for run in runs)


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """Ascending `stamps`, at most one per `period`. The time of day is kept but never compared."""

    stamps: Array
    period: Period = "day"
    calendar: str = STANDARD

    @classmethod
    def from_model(cls, stamps: Array, period: Period | None, calendar: str) -> "TimeAxis":
        """As `of`, for stamps that have just been laid on the real calendar."""
        daily = cls(stamps, period or "day", calendar)
        return daily if daily.is_daily else cls.of(in_own_months(stamps, calendar), period)

    @classmethod
    def of(cls, stamps: Array, period: Period | None = None) -> "TimeAxis":
        """Unless given, the period is a month or a year if the steps are spaced and stamped so.

        A year that is stamped on any other day than its first or last may be a season.
        """
        days = stamps.astype("M8[D]")
        spacing = np.diff(days).astype(int)
        candidates: tuple[tuple[Period, int, int], ...] = (("month", 28, 31), ("year", 365, 366))
        for candidate, shortest, longest in candidates if period is None and spacing.size else ():
            starts, ends = period_bounds(days, candidate)
            stamped = (days == starts) | (days == ends - DAY)
            if candidate == "month":
                stamped |= np.isin((days - starts).astype(int) + 1, (14, 15, 16, 17))
            is_spaced = shortest <= spacing.min() <= longest
            if is_spaced and stamped.all() and np.unique(starts).size == days.size:
                period = candidate
        return cls(stamps.astype("M8[s]"), period or "day")

    def __len__(self) -> int:
        return self.stamps.size

    def __repr__(self) -> str:
        first, last = period_labels(self.starts[[0, -1]], self.period)
        return f"{len(self)} {self.period}{'s' * (len(self) > 1)} from {first} to {last}"

    @functools.cached_property
    def _bounds(self) -> tuple[Array, Array]:
        return period_bounds(self.stamps.astype("M8[D]"), self.period)

    @property
    def starts(self) -> Array:
        return self._bounds[0]

    @property
    def ends(self) -> Array:
        return self._bounds[1]

    @property
    def labels(self) -> list[str]:
        return period_labels(self.starts, self.period)

    @functools.cached_property
    def is_daily(self) -> bool:
        """Whether most steps follow the one before by a day."""
        spacing = np.diff(self.starts).astype(int)
        return self.period == "day" and (
            not spacing.size or 2 * (spacing == 1).sum() >= spacing.size
        )

    @functools.cached_property
    def ordinals(self) -> Array:
        """Numbers by which to group steps, so that daily rasters agree on their groups."""
        return self.starts.astype(int) if self.is_daily else np.arange(len(self))

    def days_between(self, start: Any, stop: Any) -> Array:
        """The days that the calendar has, from `start` up to `stop`."""
        days = np.arange(start, stop, DAY)
        return days[exists(days, self.calendar)]

    @functools.cached_property
    def absent_days(self) -> Array:
        """The days that a daily series skips."""
        days = self.days_between(self.starts[0], self.ends[-1])
        return np.setdiff1d(days, self.starts) if self.is_daily else days[:0]

    def take(self, steps: Array) -> "TimeAxis":
        return replace(self, stamps=self.stamps[steps])

    def locate(self, days: Array) -> Array:
        """The step whose period holds each day, or -1."""
        steps = np.searchsorted(self.starts, days, side="right") - 1
        return np.where((steps >= 0) & (days < self.ends[steps]), steps, -1)


def order_steps(stamps: Array) -> list[Array]:
    """For each day in order, the indices of its stamps. More than one means a repeat."""
    days = stamps.astype("M8[D]")
    order = np.argsort(days, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(days[order]).astype(int)) + 1)


def require_one_a_day(stamps: Array, subject: str) -> None:
    if stamps.size > 1:
        days, counts = np.unique(np.unique(stamps).astype("M8[D]"), return_counts=True)
        if counts.max() > 1:
            message = f"{subject} has several times of day on {days[counts.argmax()]}."
            raise InputError(f"{message} Average it to one step a day first.")

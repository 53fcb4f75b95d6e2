"""Time axes: the dates of a raster's steps, and the period that each one stands for."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError, abridge
from reefgrid.grid.calendars import STANDARD, exists, in_own_months
from reefgrid.grid.periods import (
    CYCLES,
    DAY,
    Period,
    in_nominal_year,
    period_bounds,
    period_labels,
    unit_of,
)
from reefgrid_kernels.jit import Array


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
    def from_model(cls, stamps: Array, period: Period | None, calendar: str) -> TimeAxis:
        """As `of`, for stamps that have just been laid on the real calendar."""
        daily = cls(stamps, period or "day", calendar)
        return daily if daily.is_daily else cls.of(in_own_months(stamps, calendar), period)

    @classmethod
    def of(cls, stamps: Array, period: Period | None = None) -> TimeAxis:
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
        return f"{len(self)} {unit_of(self.period)}{'s' * (len(self) > 1)} from {first} to {last}"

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
        return self.period == "day" and bool(2 * (spacing == 1).sum() >= spacing.size)

    @functools.cached_property
    def ordinals(self) -> Array:
        """Numbers by which to group steps, so that daily rasters agree on their groups."""
        return self.starts.astype(int) if self.is_daily else np.arange(len(self))

    @property
    def is_cyclic(self) -> bool:
        """Whether the steps recur every year, as a climatology's do."""
        return self.period in CYCLES

    @functools.cached_property
    def is_weekly(self) -> bool:
        """Weekly products are stamped on any day of the week, and seldom say what they are."""
        spacing = np.diff(self.starts).astype(int)
        by_spacing = spacing.size > 0 and spacing.min() == 7 and not (spacing % 7).any()
        return self.period == "week" or (self.period == "day" and by_spacing)

    @property
    def to_key_day(self) -> np.timedelta64:
        return 3 * DAY if self.period == "week" else 0 * DAY

    @property
    def key_days(self) -> Array:
        """The one day that stands for each step: a week's Thursday, and otherwise the first."""
        return self.starts + self.to_key_day

    @property
    def is_regular(self) -> bool:
        return self.period != "day" or self.is_daily or self.is_weekly

    @property
    def spacing(self) -> str:
        if len(self) == 1:
            return f"a {unit_of(self.period)}"
        return f"{np.median(np.diff(self.starts).astype(int)):g} days"

    def starts_between(self, start: Any, stop: Any) -> Array:
        """Where the steps would start, from `start` up to `stop`, if none were absent."""
        days = np.arange(start, stop, dtype="M8[D]")
        if self.is_weekly:
            return days[(days - self.starts[0]).astype(int) % 7 == 0]
        return days[exists(days, self.calendar) & (period_bounds(days, self.period)[0] == days)]

    @functools.cached_property
    def absent_days(self) -> Array:
        """The days that a daily series skips."""
        days = self.starts_between(self.starts[0], self.ends[-1])
        return np.setdiff1d(days, self.starts) if self.is_daily else days[:0]

    def take(self, steps: Array) -> TimeAxis:
        return replace(self, stamps=self.stamps[steps])

    def shifted(self, steps: int) -> TimeAxis:
        """Each step dated so many of its periods later."""
        if self.is_weekly or self.period == "day":
            return replace(self, stamps=self.stamps + steps * (7 if self.is_weekly else 1) * DAY)
        starts, ends = self.starts.astype("M8[M]"), self.ends.astype("M8[M]")
        return replace(self, stamps=(starts + steps * (ends - starts)).astype("M8[s]"))

    def locate(self, days: Array) -> Array:
        """The step whose period holds each day, or -1."""
        days = in_nominal_year(days) if self.is_cyclic else days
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

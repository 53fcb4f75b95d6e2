"""Groups of a series' steps, how complete they are, and the layer that reduces each to one step."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reefgrid.errors import InputError, abridge
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.periods import (
    MONTH_OF_YEAR,
    Period,
    in_nominal_year,
    month_numbers,
    period_bounds,
    unit_of,
)
from reefgrid.grid.time import TimeAxis, describe_days
from reefgrid.grid.window import Window
from reefgrid.temporal.reductions import Reduction, State
from reefgrid.tiling import blocks
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.layer import Layer, Planned, require_dates, require_times
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.tasks import Ref, Task
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


_SHORT_GAP = 7


def fewest_steps(expected: Array, min_coverage: float) -> Array:
    if not 0 <= min_coverage <= 1:
        raise InputError(f"`min_coverage` must be from 0 to 1, not {min_coverage}.", "min_coverage")
    return np.asarray(np.ceil(min_coverage * expected - 1e-9).astype(int).clip(1))


def check_months(months: Sequence[int], argument: str) -> None:
    if not len(months) or not set(months) <= set(range(1, 13)):
        given = abridge(months) or "an empty list"
        raise InputError(
            f"`{argument}` counts months from 1 to 12. It cannot be {given}.", argument
        )


def first_month(year_start: int | None, months: Sequence[int] | None = None) -> int:
    """Unless told, a year starts in January, or earlier so as not to split a run of `months`."""
    if months is not None:
        check_months(months, "months")
    if year_start is not None:
        check_months([year_start], "year_start")
        return year_start
    if months is None or not {1, 12} <= set(months) or len(set(months)) == 12:
        return 1
    return max(set(range(1, 13)) - set(months)) + 1


@dataclass(frozen=True)
class Groups:
    """The steps of `source` in each of `times`, and how many each would have if complete."""

    source: Layer
    times: TimeAxis | None
    members: list[Array]
    expected: Array

    @classmethod
    def whole(cls, source: Layer, months: Sequence[int] | None = None) -> Groups:
        times = require_times(source, "raster")
        steps = source.steps[_in_months(times.key_days, months)]
        if not steps.size:
            raise InputError(f"'{source}' has {times}, and none in those `months`.", "months")
        absent = times.absent_days[_in_months(times.absent_days, months)]
        if absent.size:
            logger.warning("'%s' lacks %s.", source, describe_days(absent))
        # A few days here and there are usual in any long record, but a long gap may hide an event.
        gaps = np.unique(np.searchsorted(times.starts, absent), return_counts=True)[1]
        expected = steps.size + gaps[gaps > _SHORT_GAP].sum()
        return cls(source, None, [np.setdiff1d(steps, source.blank_steps)], np.array([expected]))

    @classmethod
    def by_period(
        cls,
        source: Layer,
        period: Period,
        months: Sequence[int] | None = None,
        span: tuple[np.datetime64, np.datetime64] | None = None,
    ) -> Groups:
        """Each period of the record, or of `span`, even one that has no step."""
        times = require_dates(source, "raster")
        days = times.key_days
        starts, ends = period_bounds(days, period)
        if times.period not in ("day", "week") and (period == "week" or (times.ends > ends).any()):
            message = f"'{source}' has {times}, which do not fit into {unit_of(period)}s."
            raise InputError(f"{message} Start from shorter steps.", "by")
        first, stop = span or (starts[0], ends[-1])
        offset = times.to_key_day
        possible = times.starts_between(first - offset, stop - offset) + offset
        if not (possible := possible[_in_months(possible, months)]).size:
            raise InputError(f"'{source}' has {times}, and none in those `months`.", "months")
        starts, expected = np.unique(period_bounds(possible, period)[0], return_counts=True)
        steps = source.steps[_in_months(days, months) & (days >= first) & (days < stop)]
        steps = np.setdiff1d(steps, source.blank_steps, assume_unique=True)
        members = np.split(steps, np.searchsorted(days[steps], starts[1:]))
        return cls(source, TimeAxis.of(starts, period), members, expected)

    def shortfalls(self, min_coverage: float) -> tuple[Array, str]:
        """Which groups have too few steps, and a list of them for a message."""
        sizes = np.array([each.size for each in self.members])
        short = sizes < fewest_steps(self.expected, min_coverage)
        labels = self.times.labels if self.times else ["its record"]
        unit = unit_of(require_times(self.source, "raster").period)
        return short, abridge(
            f"{labels[i]} ({sizes[i]} of {self.expected[i]} {unit}s)" for i in np.flatnonzero(short)
        )

    def covered(self, min_coverage: float) -> Groups:
        """Without the groups that have too few steps, which are named in the log."""
        short, listing = self.shortfalls(min_coverage)
        if short.all():
            message = f"'{self.source}' covers no whole period: {listing}."
            raise InputError(f"{message} Add data, or lower `min_coverage`.", "min_coverage")
        if short.any():
            logger.warning(
                "'%s' only partly covers %s: left out. See `min_coverage`.", self.source, listing
            )
        return self.take(np.flatnonzero(~short))

    def without_partial_ends(self, min_coverage: float) -> Groups:
        """From the first covered group to the last. Partial ones between them become nodata."""
        covered = np.flatnonzero(~self.shortfalls(min_coverage)[0])
        if not covered.size:
            return self.covered(min_coverage)
        return self.take(np.arange(covered[0], covered[-1] + 1))

    def take(self, indices: Array) -> Groups:
        times = self.times and self.times.take(indices)
        members = [self.members[x] for x in indices]
        return Groups(self.source, times, members, self.expected[indices])

    def pooled(self, keys: Array, cycle: Period) -> Groups:
        """The groups joined across years. `keys` gives each one's day in the nominal year."""
        starts, which = np.unique(keys, return_inverse=True)
        pools = [np.flatnonzero(which == index) for index in range(starts.size)]
        members = [np.concatenate([self.members[index] for index in pool]) for pool in pools]
        expected = np.array([self.expected[pool].sum() for pool in pools])
        return Groups(self.source, TimeAxis.of(starts, cycle), members, expected)

    def by_month_of_year(self) -> Groups:
        assert self.times is not None
        return self.pooled(in_nominal_year(self.times.starts), MONTH_OF_YEAR)


def _in_months(days: Array, months: Sequence[int] | None) -> Array:
    return np.isin(month_numbers(days), range(1, 13) if months is None else list(months))


class Reduced(Layer):
    """A step for each group. A cell with values for less than `min_coverage` of it is nodata."""

    def __init__(
        self, groups: Groups, reduction: Reduction, meaning: Meaning, min_coverage: float
    ) -> None:
        source, self._members, self._reduction = groups.source, groups.members, reduction
        self._needed = fewest_steps(groups.expected, min_coverage)
        sizes = np.array([each.size for each in groups.members])
        identity = digest(reduction, self._needed, sizes, np.concatenate(groups.members))
        super().__init__(source.grid, groups.times, meaning, [source], identity)
        self.blank_steps = np.flatnonzero(sizes < self._needed)
        self._days = require_times(source, "raster").starts.astype(int)
        self._has_warned: list[bool] = []

    @property
    def warm_up_steps(self) -> int:
        return 0

    def recipe(self, step: int) -> object:
        return self._reduction, self._needed[step], self._days[self._members[step]].tobytes()

    def input_steps(self, step: int) -> list[Sequence[int]]:
        return [self._members[step].tolist()]

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        source, reduction = self.inputs[0], self._reduction
        series = plan.series(source, window, np.concatenate([self._members[x] for x in steps]))
        finish = functools.partial(_finish, reduction, repr(source), self._has_warned, window)
        state_bytes = (reduction.start.nbytes + 4) * window.size
        for step in steps:
            members = self._members[step]
            state: Ref | None = None
            for block in [members] if reduction.needs_all else plan.blocks(source, window, members):
                if block.size:
                    given = reduction, state, series.take(block), self._days[block]
                    state = Task(_fold, *given, nbytes=state_bytes).ref
            task = Task(finish, state, int(self._needed[step]))
            yield plan.computes(self, window, np.array([step]), task, copies=8)


def _fold(reduction: Reduction, state: State | None, block: Array, days: Array) -> State | None:
    return state if blocks.is_empty(block) else reduction.fold(state, blocks.by_step(block), days)


def _finish(
    reduction: Reduction,
    name: str,
    has_warned: list[bool],
    window: Window,
    state: State | None,
    needed: int,
) -> Array:
    if state is None:
        return blocks.empty((1, *window.shape))
    lacking = state[1] < needed
    if not has_warned and state[1][lacking].any():
        has_warned.append(True)
        logger.warning("Cells of '%s' that lack some steps are nodata. See `min_coverage`.", name)
    with np.errstate(divide="ignore", invalid="ignore"):
        result = reduction.finish(*state).astype(np.float32)
    result[lacking] = np.nan
    return result.reshape(1, *window.shape)

"""Statistics over a window that trails each step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.time import TimeAxis
from reefgrid.grid.window import Window
from reefgrid.temporal.gaps import every_step
from reefgrid.temporal.grouping import Groups, Reduced, fewest_steps
from reefgrid.temporal.reductions import Running, Statistic, statistic
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer, Planned, require_dates
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid.tiling.plan import Plan, split_at_changes
from reefgrid.tiling.tasks import Task
from reefgrid_kernels import folds
from reefgrid_kernels.jit import Array

# A longer window of the largest possible HotSpot would overflow the degree weeks' 32-bit sums.
LONGEST_WINDOW = 3660


@operation
def rolling(
    raster: Raster,
    *,
    how: Statistic,
    window: int,
    percentile: float | None = None,
    level: float | None = None,
    max_gap: int = 7,
    min_coverage: float = 1,
) -> Layer:
    """A statistic of each step and those just before it, from the first full window on.

    The mean of 7 days is the weekly SST that leads up to each date.

    Parameters
    ----------
    raster
        A time series.
    how, percentile, level
        As for `aggregate`.
    window
        Its length in the raster's own calendar periods: days, weeks, months or years.
    max_gap
        The longest run of absent dates to interpolate across.
    min_coverage
        The share of a window's steps, from 0 to 1, that must have a value.
    """
    return rolled(as_layer(raster, "raster"), how, window, percentile, level, max_gap, min_coverage)


def rolled(
    layer: Layer,
    how: str,
    length: int,
    percentile: float | None = None,
    level: float | None = None,
    max_gap: int = 7,
    min_coverage: float = 1,
    argument: str = "window",
) -> Layer:
    reduction, meaning = statistic(layer, how, percentile, level)
    meaning = replace(meaning, long_name=f"{meaning.long_name} over {length} steps")
    filled = every_step(layer, max_gap, "raster")
    needed = int(fewest_steps(np.array(length), min_coverage))
    if isinstance(reduction, Running):
        return _Rolled(filled, length, argument, meaning, reduction, needed)
    ends = _window_ends(filled, length, argument)
    members = list(np.lib.stride_tricks.sliding_window_view(filled.steps, length))
    groups = Groups(filled, ends, members, np.full(len(members), length))
    return Reduced(groups, reduction, meaning, min_coverage)


def _window_ends(series: Layer, length: int, argument: str) -> TimeAxis:
    """The steps that end a full window. There must be one."""
    times = require_dates(series, "raster")
    if not 1 <= length <= LONGEST_WINDOW:
        raise InputError(
            f"`{argument}` must be from 1 to {LONGEST_WINDOW}, not {length}.", argument
        )
    if len(times) < length:
        unit = "day" if times.is_daily else "step"
        raise InputError(
            f"'{series}' has {times}, but each value needs its own {unit} and the "
            f"{length - 1} before it. Add earlier {unit}s."
        )
    return times.take(series.steps[length - 1 :])


class Windowed(Layer):
    """Step `i` comes from the steps `i` to `i + length - 1` of a series that lacks none."""

    def __init__(
        self,
        series: Layer,
        length: int,
        argument: str,
        meaning: Meaning,
        identity: object = None,
        fixed: Sequence[Layer] = (),
        needed: int | None = None,
    ) -> None:
        ends = _window_ends(series, length, argument)
        super().__init__(series.grid, ends, meaning, [series, *fixed], (identity, length, needed))
        self.length = length
        blanks = np.searchsorted(series.blank_steps, [self.steps, self.steps + length])
        self.blank_steps = np.flatnonzero(length - (blanks[1] - blanks[0]) < (needed or length))

    @property
    def warm_up_steps(self) -> int:
        return super().warm_up_steps + self.length - 1

    def input_steps(self, step: int) -> list[Sequence[int]]:
        return [range(step, step + self.length), *([0] for _ in self.inputs[1:])]

    def runs(self, steps: Array) -> list[Array]:
        """Where two wanted windows overlap, going on from one to the other beats starting again."""
        return np.split(steps, np.flatnonzero(np.diff(steps) > self.length) + 1)


class _Rolled(Windowed):
    def __init__(
        self,
        series: Layer,
        length: int,
        argument: str,
        meaning: Meaning,
        reduction: Running,
        needed: int,
    ) -> None:
        super().__init__(series, length, argument, meaning, reduction, needed=needed)
        self._reduction, self._needed = reduction, needed

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        spans = [np.arange(run[0], run[-1] + self.length) for run in self.runs(steps)]
        series = plan.series(self.inputs[0], window, np.concatenate(spans))
        # In a task with fewer results than the window is long, the overlap is most of the work.
        together = max(plan.block_steps(window), self.length)
        for span in spans:
            results = span[: span.size - self.length + 1]
            for block in split_at_changes(results, results // together):
                values = series.take(np.arange(block[0], block[-1] + self.length))
                task = Task(_roll, self._reduction, self._needed, int(block[0]), block.size, values)
                yield plan.computes(self, window, block, task, copies=0)


def _roll(reduction: Running, needed: int, first_step: int, n_results: int, block: Array) -> Array:
    shape = (n_results, *block.shape[1:])
    if blocks.is_empty(block):
        return blocks.empty(shape)
    out = allocate(shape)
    folds.roll(
        blocks.by_step(block), first_step, reduction.mode, np.float32(reduction.level),
        float(reduction.start[0]), reduction.how == "mean", needed, blocks.by_step(out),
    )  # fmt: skip
    return out

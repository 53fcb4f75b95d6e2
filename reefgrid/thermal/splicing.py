"""Extending a short, fine record of SST with a long, coarse one."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.periods import MONTH_NAMES, month_numbers
from reefgrid.grid.time import TimeAxis
from reefgrid.grid.units import CELSIUS
from reefgrid.grid.window import Window
from reefgrid.io.stages import kept
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.spatial.regridding import resampled
from reefgrid.temporal.grouping import Groups, Reduced
from reefgrid.temporal.reductions import Running
from reefgrid.thermal.baselines import span_of
from reefgrid.thermal.temperature import in_celsius
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer, Planned, require_dates
from reefgrid.tiling.mapped import Mapped, take_steps
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid.tiling.plan import Plan, split_at_changes
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


@operation
def splice(
    coarse: Raster,
    fine: Raster,
    *,
    years: Sequence[int] | None = None,
    max_distance: float | str | None = None,
) -> Layer:
    """The fine record in °C, with the dates that it lacks taken from the coarse one.

    The coarse SST is downscaled by inverse distance. Each cell then gains its mean difference from
    the fine SST in that month of the year, over the dates that the two share.

    Parameters
    ----------
    coarse, fine
        Sea surface temperatures, both daily or both monthly, that overlap in every month of the
        year.
    years
        The first and last years from which to take the differences. By default, all that overlap.
    max_distance
        How far coarse cells count, in metres or as a length such as "50 km". By default, two of
        them.
    """
    coarse = in_celsius(as_layer(coarse, "coarse"), "coarse")
    fine = in_celsius(as_layer(fine, "fine"), "fine")
    long, short = require_dates(coarse, "coarse"), require_dates(fine, "fine")
    listing = f"'{coarse}' has {long}, and '{fine}' has {short}."
    if not ((long.is_daily and short.is_daily) or long.period == short.period == "month"):
        raise InputError(f"{listing} Make both daily or both monthly, with `aggregate`.", "coarse")
    shared = np.intersect1d(long.starts, short.starts)
    if years is not None:
        first, stop = span_of(years)
        shared = shared[(shared >= first) & (shared < stop)]
    if lacking := set(range(1, 13)) - set(month_numbers(shared).tolist()):
        message = f"{listing} They share no date in {MONTH_NAMES[min(lacking) - 1]}."
        raise InputError(f"{message} Give records, and `years`, that overlap by a year.", "years")
    interpolator = Interpolator.of(coarse, "idw", max_distance)
    downscaled = resampled(coarse, fine.grid, interpolator, "idw", fills_gaps=True, argument="fine")
    differences = _combined(np.subtract, _on(fine, shared), _on(downscaled, shared))
    months = Groups.by_period(differences, "month").by_month_of_year()
    bias = kept(Reduced(months, Running("mean"), differences.meaning, min_coverage=0))
    added = np.setdiff1d(long.starts, short.starts)
    message = "'%s' gains %d steps, corrected over the %d that it shares with '%s'."
    logger.info(message, fine, added.size, shared.size, coarse)
    meaning = Meaning("sst", CELSIUS, "Spliced sea surface temperature")
    return _Interleaved([fine, _combined(np.add, downscaled, bias)], meaning)


def _on(layer: Layer, days: Array) -> Layer:
    times = require_dates(layer, "sst")
    steps = times.locate(days)
    return take_steps(layer, steps, times.take(steps))


def _combined(function: np.ufunc, first: Layer, second: Layer) -> Layer:
    def apply(window: Window, one: Array, other: Array) -> Array:
        return np.asarray(function(one, other, out=allocate(one.shape)))

    return Mapped(apply, [first, second], first.meaning, identity=function.__name__, copies=0)


class _Interleaved(Layer):
    """Each date from the first of the sources that has it."""

    def __init__(self, sources: list[Layer], meaning: Meaning) -> None:
        axes: list[TimeAxis] = [require_dates(each, "sst") for each in sources]
        _, chosen = np.unique(np.concatenate([x.starts for x in axes]), return_index=True)
        self._source = np.repeat(np.arange(len(axes)), [len(x) for x in axes])[chosen]
        self._step = np.concatenate([each.steps for each in sources])[chosen]
        times = replace(axes[0], stamps=np.concatenate([x.stamps for x in axes])[chosen])
        super().__init__(sources[0].grid, times, meaning, sources, "interleaved")

    def input_steps(self, step: int) -> list[Sequence[int]]:
        source = self._source[step]
        return [[self._step[step]] if index == source else [] for index in range(len(self.inputs))]

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        for run in split_at_changes(steps, self._source[steps]):
            series = plan.series(self.inputs[self._source[run[0]]], window, self._step[run])
            for block in plan.blocks(self, window, run):
                yield block, series.take(self._step[block])

"""Each cell's value in its own warmest month."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.periods import counted_from, unit_of
from reefgrid.grid.window import Window
from reefgrid.temporal.gaps import every_step
from reefgrid.temporal.grouping import Groups, Reduced, first_month
from reefgrid.temporal.reductions import statistic
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer, Planned, require_times
from reefgrid.tiling.mapped import common_grid, in_step
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array


def in_warmest_month(layer: Layer, sst: Layer, year_start: int | None) -> Layer:
    common_grid({"raster": layer, "sst": sst}, "Use `regrid` to put them on one.")
    values = _monthly(layer, "raster")
    warmth = values if sst is layer else _monthly(sst, "sst")
    values, warmth = in_step([values, warmth])
    times = require_times(values, "raster")
    if not times.is_cyclic:
        years = Groups.by_period(values, counted_from("year", first_month(year_start))).covered(1)
    elif len(times) == 12:
        years = Groups.whole(values)
    else:
        raise InputError(f"'{layer}' has only {times}. The warmest needs all 12.", "raster")
    return _InWarmest(years, warmth)


def _monthly(layer: Layer, argument: str) -> Layer:
    times = require_times(layer, argument)
    if unit_of(times.period) == "month":
        return layer
    if times.period != "day":
        raise InputError(
            f"'{layer}' has {times}, but `{argument}` must be daily or monthly.", argument
        )
    months = Groups.by_period(every_step(layer, 7, argument), "month").covered(1)
    return Reduced(months, *statistic(layer, "mean"), min_coverage=1)


class _InWarmest(Layer):
    def __init__(self, years: Groups, warmth: Layer) -> None:
        values, self._months = years.source, years.members
        named = f"{values.meaning.long_name or values} in the warmest month"
        meaning = replace(values.meaning, long_name=named)
        super().__init__(values.grid, years.times, meaning, [values, warmth], "warmest")

    def input_steps(self, step: int) -> list[Sequence[int]]:
        return [self._months[step].tolist()] * 2

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        for step in steps:
            task = Task(_pick, *(plan.read(x, window, self._months[step]) for x in self.inputs))
            yield plan.computes(self, window, np.array([step]), task, copies=20)


def _pick(values: Array, warmth: Array) -> Array:
    if blocks.is_empty(values) or blocks.is_empty(warmth):
        return blocks.empty((1, *values.shape[1:]))
    month = warmth.argmax(axis=0, keepdims=True)  # A NaN wins, and makes the cell nodata.
    is_unknown = np.isnan(np.take_along_axis(warmth, month, 0))
    return np.where(is_unknown, np.float32(np.nan), np.take_along_axis(values, month, 0))

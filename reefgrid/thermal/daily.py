"""A time series with every calendar day in it."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.time import TimeAxis, describe_days
from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import UNCHANGED, Layer, Planned, require_times
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


def every_day(layer: Layer, max_gap: int, argument: str) -> Layer:
    """Interpolate across up to `max_gap` absent days, and make longer gaps nodata."""
    times = require_times(layer, argument)
    if max_gap < 0:
        raise InputError(f"`max_gap` must be 0 or more days, not {max_gap}.", "max_gap")
    spacing = np.diff(times.starts).astype(int)
    if not times.is_daily:
        apart = f"{np.median(spacing):g} days" if spacing.size else f"a {times.period}"
        raise InputError(
            f"The steps of '{layer}' are typically {apart} apart, but this index sums daily "
            "values. Use a daily product.",
            argument,
        )
    return _GapsFilled(layer, times, max_gap) if times.absent_days.size else layer


class _GapsFilled(Layer):
    def __init__(self, source: Layer, times: TimeAxis, max_gap: int) -> None:
        days = np.union1d(times.starts, times.absent_days)
        counts, present = np.arange(days.size), np.searchsorted(days, times.starts)
        self._before = np.searchsorted(present, counts, side="right") - 1
        self._after = np.searchsorted(present, counts)
        span, elapsed = present[self._after] - present[self._before], counts - present[self._before]
        self._weights = np.where(span - 1 > max_gap, np.nan, elapsed / span.clip(1))
        stamps = days + (times.stamps - times.starts)[self._before]
        super().__init__(
            source.grid, replace(times, stamps=stamps), source.meaning, [source], [max_gap]
        )
        self.blank_steps = np.flatnonzero(np.isnan(self._weights))
        if (filled := days[self._weights > 0]).size:
            logger.warning("'%s' lacks %s: interpolated.", source, describe_days(filled))
        if self.blank_steps.size:
            logger.warning(
                "'%s' lacks %s, more than max_gap (%d days): windows that hold these are nodata.",
                source, describe_days(days[self.blank_steps]), max_gap,
            )  # fmt: skip

    def recipe(self, step: int) -> object:
        return UNCHANGED if self._weights[step] == 0 else [self._weights[step]]

    def input_steps(self, step: int) -> list[Sequence[int]]:
        return [sorted({self._before[step], self._after[step]})]

    def _needed(self, steps: Array) -> Array:
        usable = steps[~np.isnan(self._weights[steps])]
        return np.union1d(self._before[usable], self._after[usable])

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        series = plan.series(self.inputs[0], window, self._needed(steps))
        for block in plan.blocks(self, window, steps):
            needed, weights = self._needed(block), self._weights[block]
            if (weights == 0).all():
                yield block, series.take(needed)
                continue
            task = Task(blocks.empty, (block.size, *window.shape))
            if needed.size:
                before, after = (
                    np.searchsorted(needed, x[block]) for x in (self._before, self._after)
                )
                task = Task(_interpolate, series.take(needed), before, after, weights)
            yield plan.computes(self, window, block, task)


def _interpolate(known: Array, before: Array, after: Array, weights: Array) -> Array:
    shape = (weights.size, *known.shape[1:])
    if blocks.is_empty(known):
        return blocks.empty(shape)
    out = np.full(shape, np.nan, np.float32)
    for step in np.flatnonzero(~np.isnan(weights)):
        out[step] = known[before[step]]
        if weights[step]:
            out[step] += np.float32(weights[step]) * (known[after[step]] - out[step])
    return out

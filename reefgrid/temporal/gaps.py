"""Steps that lie between a series' own: its absent dates, or the days of a climatology."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reefgrid.errors import InputError, abridge
from reefgrid.grid.time import TimeAxis, describe_days
from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import UNCHANGED, Layer, Planned, require_dates
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.tasks import Task
from reefgrid_kernels import folds
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


def every_day(layer: Layer, max_gap: int, argument: str) -> Layer:
    """`every_step`, for an index that sums daily values."""
    if not (times := require_dates(layer, argument)).is_daily:
        raise InputError(
            f"The steps of '{layer}' are typically {times.spacing} apart, but this index sums "
            "daily values. Use a daily product.",
            argument,
        )
    return every_step(layer, max_gap, argument)


def every_step(layer: Layer, max_gap: int, argument: str) -> Layer:
    """Interpolate across up to `max_gap` absent days, and make longer gaps nodata."""
    times = require_dates(layer, argument)
    if max_gap < 0:
        raise InputError(f"`max_gap` must be 0 or more days, not {max_gap}.", "max_gap")
    if not times.is_regular:
        raise InputError(
            f"The steps of '{layer}' are typically {times.spacing} apart, and not days, weeks or "
            "months. Give them such periods with `aggregate`, and a low `min_coverage`.",
            argument,
        )
    starts = times.starts_between(times.starts[0], times.ends[-1])
    if starts.size == len(times):
        return layer
    counts = np.arange(starts.size)
    present = np.searchsorted(starts, times.starts)
    before = np.searchsorted(present, counts, "right") - 1
    after = np.searchsorted(present, counts)
    span, elapsed = present[after] - present[before], counts - present[before]
    is_too_long = (span - 1) * np.diff(starts).astype(int).min() > max_gap
    if layer.meaning.kind != "continuous":  # Nothing lies between two classes.
        is_too_long = span > 0
    weights = np.where(is_too_long, np.nan, elapsed / span.clip(1))
    whole = replace(times, stamps=starts + (times.stamps - times.starts)[before])

    def listing(chosen: Array) -> str:
        if times.is_daily:
            return describe_days(starts[chosen])
        return abridge(whole.take(chosen).labels)

    if (weights > 0).any():
        logger.warning("'%s' lacks %s: interpolated.", layer, listing(weights > 0))
    if is_too_long.any():
        logger.warning(
            "'%s' lacks %s, more than max_gap (%d days): windows that hold these are nodata.",
            layer, listing(is_too_long), max_gap * (layer.meaning.kind == "continuous"),
        )  # fmt: skip
    return Blended(layer, whole, before, after, weights)


class Blended(Layer):
    """Each step lies its weight of the way from one step of `source` to another. NaN is nodata."""

    def __init__(
        self, source: Layer, times: TimeAxis, before: Array, after: Array, weights: Array
    ) -> None:
        self._before = before
        self._after = np.where(weights == 0, before, after)
        self._weights = weights
        identity = before.tobytes(), self._after.tobytes(), weights.tobytes()
        super().__init__(source.grid, times, source.meaning, [source], identity)
        from_blank = np.isin([self._before, self._after], source.blank_steps).any(axis=0)
        self.blank_steps = np.flatnonzero(np.isnan(weights) | from_blank)

    def recipe(self, step: int) -> object:
        return UNCHANGED if self._weights[step] == 0 else [self._weights[step]]

    def input_steps(self, step: int) -> list[Sequence[int]]:
        return [list(dict.fromkeys([self._before[step], self._after[step]]))]

    def _needed(self, steps: Array) -> Array:
        usable = steps[~np.isnan(self._weights[steps])]
        return np.union1d(self._before[usable], self._after[usable])

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        series = plan.series(self.inputs[0], window, self._needed(steps))
        for block in plan.blocks(self, window, steps):
            needed = self._needed(block)
            weights = self._weights[block]
            if (weights == 0).all():
                yield block, series.take(self._before[block])
                continue
            task = Task(blocks.empty, (block.size, *window.shape))
            if needed.size:
                ends = (np.searchsorted(needed[:-1], x[block]) for x in (self._before, self._after))
                task = Task(_blend, series.take(needed), *ends, weights)
            yield plan.computes(self, window, block, task, copies=0)


def _blend(known: Array, before: Array, after: Array, weights: Array) -> Array:
    shape = (weights.size, *known.shape[1:])
    if blocks.is_empty(known):
        return blocks.empty(shape)
    out = allocate(shape)
    folds.blend(blocks.by_step(known), before, after, weights, blocks.by_step(out))
    return out

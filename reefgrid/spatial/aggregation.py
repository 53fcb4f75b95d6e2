"""Reducing a time series over periods."""

import functools
import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from reefgrid.errors import InputError, abridge
from reefgrid.grid.time import DAY, Period, TimeAxis, period_bounds, period_labels
from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer, Planned, require_times
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.tasks import Ref, Task
from reefgrid_kernels import folds
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

# The kernel's reduction, and what it starts from. Sums need float64; extremes are exact in float32.
_FOLDS = {
    "max": (folds.MAX, np.float32(-np.inf)),
    "min": (folds.MIN, np.float32(np.inf)),
    "sum": (folds.SUM, np.float64(0)),
    "mean": (folds.SUM, np.float64(0)),
}
State = tuple[Array, Array] | None


@operation
def aggregate(
    raster: Raster,
    *,
    how: Literal["max", "min", "mean", "sum"],
    by: Literal["week", "month", "year"] | None = None,
    min_coverage: float = 1,
) -> Layer:
    """Reduce a time series to one step for each period, or to a static raster.

    A partly covered period could hide its own peak. It is left out and named in the log, and a
    cell that lacks some of a period's steps is nodata, unless `min_coverage` allows them.

    Parameters
    ----------
    raster
        A time series.
    how
        The statistic.
    by
        The calendar period; weeks are ISO weeks. Without it, all the steps are reduced together.
    min_coverage
        The share of a period's steps, from 0 to 1, that must have a value.
    """
    layer = as_layer(raster, "raster")
    times = require_times(layer, "raster")
    if not 0 <= min_coverage <= 1:
        raise InputError(f"`min_coverage` must be from 0 to 1, not {min_coverage}.", "min_coverage")
    if layer.meaning.kind == "angle":
        raise InputError(f"'{layer}' holds angles. Take their sine and cosine with `calc` first.")
    groups, expected, starts = [layer.steps], [len(times)], times.starts[:1]
    if by is not None:
        groups, expected, starts = _periods(layer, times, by)
    needed = np.array([max(math.ceil(min_coverage * count - 1e-9), 1) for count in expected])
    groups = [np.setdiff1d(group, layer.blank_steps, assume_unique=True) for group in groups]
    kept = np.array([group.size for group in groups]) >= needed
    if not kept.all():
        labels = period_labels(starts, by) if by else ["its record"]
        partial = abridge(
            f"{labels[i]} ({groups[i].size} of {expected[i]} {times.period}s)"
            for i in np.flatnonzero(~kept)
        )
        if not kept.any():
            message = f"'{layer}' covers no whole period: {partial}."
            raise InputError(f"{message} Add data, or lower `min_coverage`.", "min_coverage")
        logger.warning("'%s' only partly covers %s: left out. See `min_coverage`.", layer, partial)
    periods = TimeAxis.of(starts[kept], by) if by else None
    return _Aggregate(layer, periods, how, [groups[i] for i in np.flatnonzero(kept)], needed[kept])


def _periods(layer: Layer, times: TimeAxis, by: Period) -> tuple[list[Array], list[int], Array]:
    """The steps in each period, how many a complete one would have, and its first day."""
    if times.period not in ("day", by) and (times.period, by) != ("month", "year"):
        raise InputError(f"'{layer}' has {times}, which do not fit into {by}s.", "by")
    starts, ends = period_bounds(times.starts, by)
    # Periods without any step are listed too, to be named as left out.
    starts, ends = map(np.unique, period_bounds(np.arange(starts[0], ends[-1], DAY), by))
    groups = np.split(layer.steps, np.searchsorted(times.starts, starts[1:]))
    days = np.diff(
        np.searchsorted(times.days_between(starts[0], ends[-1]), [starts[0], *ends])
    ).tolist()
    expected = days if times.period == "day" else [1 if times.period == by else 12] * len(days)
    return groups, expected, starts


class _Aggregate(Layer):
    def __init__(
        self, source: Layer, times: TimeAxis | None, how: str, groups: list[Array], needed: Array
    ) -> None:
        described = source.meaning
        meaning = replace(
            described,
            long_name=f"{described.long_name or described.name} ({how})",
            kind=described.kind if how in ("max", "min") else "continuous",
        )
        super().__init__(source.grid, times, meaning, [source], (how, needed.tobytes()))
        self._how, self._groups, self._needed = how, groups, needed
        self._has_warned: list[bool] = []

    @property
    def warm_up_steps(self) -> int:
        return 0

    def recipe(self, step: int) -> object:
        return self._how, self._needed[step]

    def input_steps(self, step: int) -> list[Sequence[int]]:
        return [self._groups[step].tolist()]

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        source = self.inputs[0]
        series = plan.series(source, window, np.concatenate([self._groups[step] for step in steps]))
        finish = functools.partial(_finish, self._how, repr(source), self._has_warned, window)
        for step in steps:
            state: Ref | None = None
            for block in plan.blocks(source, window, self._groups[step]):
                nbytes = blocks.block_bytes(3, window)
                state = Task(_fold, self._how, state, series.take(block), nbytes=nbytes).ref
            task = Task(finish, state, int(self._needed[step]))
            yield plan.computes(self, window, np.array([step]), task, copies=6)


def _fold(how: str, state: State, block: Array) -> State:
    if blocks.is_empty(block):
        return state
    reduction, start = _FOLDS[how]
    values = blocks.by_step(block)
    before = state or (np.full(values.shape[1], start), np.zeros(values.shape[1], np.int32))
    after = allocate(before[0].shape, before[0].dtype), allocate(before[1].shape, np.int32)
    folds.fold_steps(values, reduction, *before, *after)
    return after


def _finish(
    how: str, name: str, has_warned: list[bool], window: Window, state: State, needed: int
) -> Array:
    if state is None:
        return blocks.empty((1, *window.shape))
    result, count = state
    if not has_warned and count[count < needed].any():
        has_warned.append(True)
        logger.warning("Cells of '%s' that lack some steps are nodata. See `min_coverage`.", name)
    result = result / count.clip(1) if how == "mean" else result
    return np.where(count < needed, np.nan, result).astype(np.float32).reshape(1, *window.shape)

"""Degree heating weeks at surveys for many thresholds, from one reading of the SST."""

import inspect
from typing import Any

import numpy as np

from reefgrid.spatial.interpolation import Interpolator
from reefgrid.spatial.locating import locate, report, survey_days
from reefgrid.spatial.point_reading import Column, read_patches
from reefgrid.temporal.gaps import every_day
from reefgrid.thermal import stress
from reefgrid.thermal.excess import baseline_on, excess, static_on
from reefgrid.tiling.budget import require_memory
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import Raster, is_rehearsing
from reefgrid_kernels import heat
from reefgrid_kernels.jit import Array

_CELLS_AT_ONCE = 2**16


def sums_at_thresholds(
    table: Any,
    time: Any,
    name: str,
    sst: Layer,
    baseline: Raster | float,
    scale: Raster | float,
    factors: Array,
    days: int,
    months: int | None,
    max_gap: int,
    max_distance: float | str | None,
) -> tuple[Array, Layer]:
    """The (factor, row) values that `sample` would read from `dhw`, or `dhm`, and one such layer.

    A threshold does not commute with interpolation. So each cell around a survey is summed, and
    the sums are then interpolated.
    """
    scales = static_on(sst, scale, "sigma")
    if months is None:
        index = inspect.unwrap(stress.dhw)(
            sst, baseline, threshold=scales, days=days, max_gap=max_gap
        )
        daily = every_day(sst, max_gap, "sst")
        hotspots = excess(daily, baseline_on(sst, baseline), stress.HOTSPOT)
    else:
        index = inspect.unwrap(stress.dhm)(
            sst, baseline, months=months, threshold=scales, max_gap=max_gap
        )
        hotspots = stress.monthly_hotspots(sst, baseline, max_gap)
    interpolator = Interpolator.of(index, "bilinear", max_distance)
    dates = survey_days(table, time, {name: index})
    column = locate(name, index, interpolator, table, dates, "data")
    sums = np.full((factors.size, len(table)), np.nan, np.float32)
    if is_rehearsing():
        return sums, index
    if column.wanted.size:
        length, divisor = (days, 7) if months is None else (months, 1)
        _sum_around(column, hotspots, scales, factors, length, divisor, sums)
    report(column, "points")
    return sums, index


def _sum_around(
    column: Column,
    hotspots: Layer,
    scales: Layer,
    factors: Array,
    length: int,
    divisor: int,
    out: Array,
) -> None:
    """Fill (factor, row) `out` from `length` steps of the cells around the column's points."""
    rows = column.wanted
    height, width = column.patch_shape
    needed = rows.size * (length * (8 * height * width + 100) + 12 * factors.size)
    require_memory("The surveys' HotSpots", needed, "or lower `max_distance`")
    # Step i of the index sums the HotSpots' steps from i onward.
    history = column.repeated(hotspots, column.steps[:, None] + np.arange(length))
    static = column.repeated(scales, 0 * column.steps[:, None])
    excesses, multiples = read_patches([history, static])
    excesses = excesses.reshape(rows.size, length, height * width)
    for some in np.array_split(np.arange(rows.size), 1 + multiples.size // _CELLS_AT_ONCE):
        by_step = np.ascontiguousarray(excesses[some].transpose(1, 0, 2)).reshape(length, -1)
        totals = np.empty((factors.size, some.size, height, width), np.float32)
        heat.sum_at_thresholds(
            by_step, factors.astype(np.float32), multiples[some].ravel(),
            np.float32(divisor), totals.reshape(factors.size, -1),
        )  # fmt: skip
        for values, patches in zip(out, totals, strict=True):
            column.read_from(rows[some], patches)
            values[rows[some]] = column.values[rows[some]]

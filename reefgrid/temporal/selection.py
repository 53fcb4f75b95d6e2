"""Picking steps from a time series."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.periods import parse_period, parse_recurring, period_bounds
from reefgrid.grid.time import TimeAxis
from reefgrid.temporal.warmest import in_warmest_month
from reefgrid.tiling.layer import Layer, require_times
from reefgrid.tiling.mapped import take_steps
from reefgrid.tiling.operation import Raster, as_layer, operation


@operation
def select(
    raster: Raster,
    *,
    time: str | Sequence[str],
    sst: Raster | None = None,
    year_start: int | None = None,
) -> Layer:
    """Take one date, a period or a range from a time series. Only what those need is read.

    Naming a single step gives a static raster, which combines with rasters of any date.

    Parameters
    ----------
    raster
        A time series or a climatology.
    time
        A date or period (2016-03-26, 2016-W12, 2016-03, 2016-Q1, 2016; March in a climatology),
        `latest`, or an inclusive range as a pair or as "2016-01/2016-04". `warmest_month` gives a
        step for each year: the raster's mean in each cell's own warmest month.
    sst
        What decides the warmest month, if not the raster itself. A climatology gives the same
        month every year, and a time series each year's own.
    year_start
        The month in which the years of `warmest_month` start. By default 1.
    """
    layer = as_layer(raster, "raster")
    times = require_times(layer, "raster")
    if isinstance(time, str) and time == "warmest_month":
        return in_warmest_month(layer, layer if sst is None else as_layer(sst, "sst"), year_start)
    if sst is not None or year_start is not None:
        raise InputError("`sst` and `year_start` apply only to `time: warmest_month`.", "time")
    ends: Any = time.split("/") if isinstance(time, str) else time
    ends = list(ends) if isinstance(ends, list | tuple) else [ends]
    if len(ends) not in (1, 2):
        raise _not_a_time(time, times)
    start, stop = _bounds(ends[0], times)[0], _bounds(ends[-1], times)[1]
    steps = np.flatnonzero((times.ends > start) & (times.starts < stop))
    if not steps.size:
        raise InputError(f"'{layer}' has {times}, and no step in {time}. Choose another.", "time")
    only = steps[0]
    is_named = times.starts[only] <= start and stop <= times.ends[only]
    if len(ends) == steps.size == 1 and (is_named or not times.is_daily):
        chosen = take_steps(layer, steps, None)
        return chosen.described(replace(layer.meaning, date=times.take(steps).labels[0]))
    return take_steps(layer, steps, times.take(steps))


def _bounds(label: Any, times: TimeAxis) -> tuple[np.datetime64, np.datetime64]:
    if isinstance(label, datetime.date | np.datetime64):
        label = str(label)[:10]
    if label == "latest":
        return times.starts[-1], times.ends[-1]
    parse = parse_recurring if times.is_cyclic else parse_period
    if (period := parse(str(label).strip())) is None:
        raise _not_a_time(label, times)
    starts, ends = period_bounds(np.array([period[0]]), period[1])
    return starts[0], ends[0]


def _not_a_time(time: object, times: TimeAxis) -> InputError:
    forms = "2016-03-26, 2016-W12, 2016-03, 2016 or latest"
    if times.is_cyclic:
        forms = "March or March-26"
    remedy = f"Write {forms}, two of these for a range, or warmest_month."
    return InputError(f"`time` cannot be '{time}'. {remedy}", "time")

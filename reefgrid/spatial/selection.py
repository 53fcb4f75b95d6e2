"""Picking steps from a time series."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.time import TimeAxis, parse_period, period_bounds
from reefgrid.tiling.layer import Layer, require_times
from reefgrid.tiling.mapped import take_steps
from reefgrid.tiling.operation import Raster, as_layer, operation


@operation
def select(raster: Raster, *, time: str | Sequence[str]) -> Layer:
    """Take one date, a period or a range from a time series. Only what those need is read.

    Naming a single step gives a static raster, which combines with rasters of any date.

    Parameters
    ----------
    raster
        A time series.
    time
        A date or period (2016-03-26, 2016-W12, 2016-03, 2016), `latest`, or an inclusive range
        as a pair or as "2016-01/2016-04".
    """
    layer = as_layer(raster, "raster")
    times = require_times(layer, "raster")
    ends: Any = time.split("/") if isinstance(time, str) else time
    ends = list(ends) if isinstance(ends, list | tuple) else [ends]
    if len(ends) not in (1, 2):
        raise _not_a_time(time)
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
    if (period := parse_period(str(label).strip())) is None:
        raise _not_a_time(label)
    starts, ends = period_bounds(np.array([period[0]]), period[1])
    return starts[0], ends[0]


def _not_a_time(time: object) -> InputError:
    return InputError(
        f"`time` cannot be '{time}'. Write 2016-03-26, 2016-W12, 2016-03, 2016 or latest, or two "
        "of these for a range.",
        "time",
    )

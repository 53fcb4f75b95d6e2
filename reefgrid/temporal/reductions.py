"""The statistics that reduce some steps of a series to one."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import DAYS_SINCE_1970, Meaning
from reefgrid.grid.periods import DAY, MONTH_NAMES, counted_from, period_bounds, unit_of
from reefgrid.grid.units import KELVIN, UNLABELLED_KELVIN_ABOVE, temperature_scale
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer, require_times
from reefgrid_kernels import folds
from reefgrid_kernels.jit import Array

Statistic = Literal[
    "max", "min", "mean", "sum", "std", "median", "percentile", "count_above",
    "peak_date", "peak_day",
]  # fmt: skip
# (row, cell) results so far, and how many values each cell has had.
State = tuple[Array, Array]

_SORTED_TOGETHER = 2**17


@dataclass(frozen=True)
class Reduction:
    """Takes in (step, cell) blocks in order. `days` dates their steps, in days since 1970."""

    # Whether all the steps must come as one block.
    needs_all: ClassVar[bool] = False

    @property
    def start(self) -> Array:
        """One cell's rows before any value."""
        raise NotImplementedError

    def fold(self, state: State | None, values: Array, days: Array) -> State:
        start, cells = self.start, values.shape[1]
        before = state or (np.repeat(start[:, None], folds.RUN, 1), np.zeros(folds.RUN, np.int32))
        after = allocate((start.size, cells), start.dtype), allocate((cells,), np.int32)
        self.advance(values, days, *before, *after)
        return after

    def advance(self, values: Array, days: Array, *states: Array) -> None:
        raise NotImplementedError

    def finish(self, rows: Array, count: Array) -> Array:
        return np.asarray(rows[0])


@dataclass(frozen=True)
class Running(Reduction):
    """A max, min, mean, sum or count_above, which need only one number for each cell."""

    how: str
    level: float = 0

    @property
    def mode(self) -> int:
        modes = {"max": folds.MAX, "min": folds.MIN, "count_above": folds.ABOVE}
        return modes.get(self.how, folds.SUM)

    @property
    def start(self) -> Array:
        # Sums need float64; extremes are exact in float32.
        extreme = {"max": -np.inf, "min": np.inf}.get(self.how)
        return np.zeros(1) if extreme is None else np.full(1, extreme, np.float32)

    def advance(self, values: Array, days: Array, *states: Array) -> None:
        folds.fold_steps(values, self.mode, np.float32(self.level), *states)

    def finish(self, rows: Array, count: Array) -> Array:
        return np.asarray(rows[0] / count if self.how == "mean" else rows[0])


@dataclass(frozen=True)
class Peak(Reduction):
    """The first day with the highest value. A cell whose values never change has none."""

    # The month from which to count the day of the year. None for days since 1970.
    first_month: int | None

    @property
    def start(self) -> Array:
        return np.array([-np.inf, 0, np.inf], np.float32)

    def advance(self, values: Array, days: Array, *states: Array) -> None:
        if self.first_month:
            dates = days.astype("M8[D]")
            year_starts, _ = period_bounds(dates, counted_from("year", self.first_month))
            days = (dates - year_starts) // DAY + 1
        folds.fold_peak(values, days, *states)

    def finish(self, rows: Array, count: Array) -> Array:
        return np.where(rows[0] > rows[2], rows[1], np.nan)


@dataclass(frozen=True)
class Moments(Reduction):
    """The sample deviation, or something of the least-squares line through the values by year."""

    result: Literal["std", "std about line", "slope per decade", "line at year"]
    year: float = 0
    # The month that the steps' years are counted from.
    first_month: int = 1

    @property
    def start(self) -> Array:
        # A climatology holds twelve of these at once, and each takes in only some dozens of values.
        return np.zeros(5, np.float32 if self.result == "line at year" else np.float64)

    def advance(self, values: Array, days: Array, *states: Array) -> None:
        months = days.astype("M8[D]").astype("M8[M]").astype(int) - (self.first_month - 1)
        folds.fold_moments(values, np.floor(months / 12), *states)

    def finish(self, rows: Array, count: Array) -> Array:
        mean_year, mean, tt, tv, vv = rows
        match self.result:
            case "std":
                result = np.sqrt(vv / (count - 1))
            case "std about line":
                squares = np.where(count > 2, (vv - tv * tv / tt).clip(0), np.nan)
                result = np.sqrt(squares / (count - 2))
            case "slope per decade":
                result = 10 * tv / tt
            case "line at year":
                result = mean + (self.year - 1970 - mean_year) * tv / tt
        return np.asarray(result)


@dataclass(frozen=True)
class Percentile(Reduction):
    """Linear between the sorted values, as numpy's and R's are by default."""

    percent: float
    needs_all = True

    @property
    def start(self) -> Array:
        return np.zeros(1)

    def advance(self, values: Array, days: Array, *states: Array) -> None:
        *_, (result,), count = states
        run = max(_SORTED_TOGETHER // len(values), 16)
        for cells in (slice(first, first + run) for first in range(0, count.size, run)):
            ordered = values[:, cells].T.copy()
            ordered.sort()  # NaN goes last.
            count[cells] = len(values) - np.isnan(values[:, cells]).sum(axis=0, dtype=np.int32)
            rank = (count[cells] - 1).clip(0) * (self.percent / 100)
            each = np.arange(len(ordered))
            low, high = (ordered[each, way(rank).astype(int)] for way in (np.floor, np.ceil))
            result[cells] = low + rank % 1 * (high - low.astype(float))


def check_options(hows: Any, percentile: float | None, level: float | None) -> None:
    """Each of the two is given exactly when a statistic takes it."""
    for argument, value, ending in (
        ("percentile", percentile, "percentile"),
        ("level", level, "_above"),
    ):
        takers = [how for how in hows if how.endswith(ending)]
        if takers and value is None:
            raise InputError(f"`how: {takers[0]}` needs `{argument}`. Add it.", "how")
        if value is not None and not takers:
            message = f"`{argument}` does not apply to {', '.join(hows)}."
            raise InputError(f"{message} Remove it, or change `how`.", argument)
    if percentile is not None and not 0 <= percentile <= 100:
        raise InputError(f"`percentile` must be from 0 to 100, not {percentile}.", "percentile")
    if level is not None and not np.isfinite(level):
        raise InputError(f"`level` must be a finite number, not {level}.", "level")


def check_level(layer: Layer, level: float | None) -> None:
    is_kelvin = temperature_scale(layer.meaning.units) == KELVIN
    if is_kelvin and level is not None and level < UNLABELLED_KELVIN_ABOVE:
        raise InputError(
            f"'{layer}' is in kelvin, so give `level` in kelvin too: {level + 273.15:g} for "
            f"{level:g} °C. If it holds differences, set its units to degC.",
            "level",
        )


def refuse_angles(layer: Layer) -> None:
    if layer.meaning.kind == "angle":
        raise InputError(f"'{layer}' holds angles. Take their sine and cosine with `calc` first.")


def statistic(
    layer: Layer,
    how: str,
    percentile: float | None = None,
    level: float | None = None,
    first_month: int = 1,
) -> tuple[Reduction, Meaning]:
    """The reduction that a user has named, and what its result means."""
    check_options([how], percentile, level)
    refuse_angles(layer)
    check_level(layer, level)
    times = require_times(layer, "raster")
    source = layer.meaning
    detail = next((f" {x:g}" for x in (percentile, level) if x is not None), "")
    named = f"{source.long_name or source.name} ({how.replace('_', ' ')}{detail})"
    kind = source.kind if how in ("max", "min") else "continuous"
    meaning = replace(source, long_name=named, kind=kind)
    if how == "peak_date" and times.is_cyclic:
        raise InputError(f"'{layer}' is a climatology, which has no dates. Use peak_day.", "how")
    match how:
        case "peak_date":
            return Peak(None), Meaning(source.name, DAYS_SINCE_1970, named, "date")
        case "peak_day":
            named += f", from 1 {MONTH_NAMES[first_month - 1]}"
            return Peak(first_month), Meaning(source.name, "day of year", named, "date")
        case "count_above":
            counted = f"{unit_of(times.period)}s"
            return Running(how, level or 0), Meaning(source.name, counted, named)
        case "std":
            units = "days" if source.kind == "date" else source.units
            return Moments("std"), replace(meaning, units=units, positive=None)
        case "median" | "percentile":
            return Percentile(50 if percentile is None else percentile), meaning
    return Running(how), meaning

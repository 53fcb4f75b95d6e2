"""Temperature excess over a baseline, and its sum over a moving window of days.

Excess is rounded to whole steps of 0.0001 °C. Products are published in hundredths or thousandths,
so this recovers their exact values from float32, and sums of integers cannot drift.
"""

from typing import Any

import numpy as np

from reefgrid_kernels.jit import Array, inline, kernel

STEPS_PER_DEGREE = np.float32(10_000)
ZERO_CELSIUS = np.float32(273.15)
COLDEST_SEA = np.float32(-5)
WARMEST_SEA = np.float32(50)
_NAN = np.float32(np.nan)
_ZERO = np.float32(0)
_ONE_STEP = np.float32(1)


@inline
def _celsius(value: np.float32, kelvin_above: np.float32) -> np.float32:
    return value - ZERO_CELSIUS if value > kelvin_above else value


@inline
def _implausible(celsius: np.float32) -> Any:
    return (celsius < COLDEST_SEA) | (celsius > WARMEST_SEA)


@inline
def _steps(degrees: np.float32) -> np.float32:
    return np.rint(degrees * STEPS_PER_DEGREE)


@inline
def _reaches(steps: np.float32, threshold: np.float32) -> Any:
    return steps >= _steps(threshold) - _ONE_STEP


@inline
def _counted(excess: np.float32, threshold: np.float32) -> np.int32:
    steps = _steps(excess)
    return np.int32(steps if _reaches(steps, threshold) else _ZERO)


@kernel
def to_celsius(values: Array, kelvin_above: np.float32, out: Array) -> bool:
    """Convert the values above `kelvin_above`. Return whether all could be sea temperatures."""
    implausible = False
    for cell in range(values.size):
        out[cell] = _celsius(values[cell], kelvin_above)
        implausible |= _implausible(out[cell])
    return not implausible


@kernel
def sum_celsius(
    values: Array,
    kelvin_above: np.float32,
    before: Array,
    count_before: Array,
    after: Array,
    count: Array,
) -> bool:
    """`to_celsius` and a fold that sums, in one pass over the (step, cell) values.

    A short `before` is the first state, and is zero.
    """
    implausible, is_first = False, count_before.size < count.size
    for start in range(0, count.size, 1024):
        sums, counts = after[0][start : start + 1024], count[start : start + 1024]
        if is_first:
            sums[:], counts[:] = 0, 0
        else:
            earlier, seen = before[0][start:], count_before[start:]
            for cell in range(sums.size):
                sums[cell], counts[cell] = earlier[cell], seen[cell]
        for step in range(len(values)):
            row = values[step][start : start + 1024]
            for cell in range(row.size):
                celsius = _celsius(row[cell], kelvin_above)
                implausible |= _implausible(celsius)
                counts[cell] += not np.isnan(celsius)
                sums[cell] += _ZERO if np.isnan(celsius) else celsius
    return not implausible


@kernel
def subtract_baseline(celsius: Array, baseline: Array) -> None:
    """Turn (step, cell) temperatures into their excess over a baseline, in place.

    A baseline of one step is repeated.
    """
    for step in range(len(celsius)):
        row, base = celsius[step], baseline[min(step, len(baseline) - 1)]
        for cell in range(row.size):
            row[cell] = _steps(row[cell] - base[cell]) / STEPS_PER_DEGREE


@kernel
def keep_counted(excess: Array, threshold: Array, as_ones: bool, out: Array) -> None:
    """The (step, cell) excesses that reach a (cell,) threshold, or 1 for each. Others give 0."""
    for step in range(len(excess)):
        row, result = excess[step], out[step]
        for cell in range(row.size):
            value = np.float32(1) if as_ones else row[cell]
            value = value if _reaches(_steps(row[cell]), threshold[cell]) else _ZERO
            result[cell] = _NAN if np.isnan(row[cell] + threshold[cell]) else value


@inline
def _fours(weeks: np.float32) -> np.float32:
    """How many whole multiples of 4 a DHW holds, once rounded to NOAA's hundredths."""
    return np.floor(np.rint(weeks * np.float32(100)) / np.float32(400))


@kernel
def alert_levels(hotspots: Array, weeks: Array, out: Array) -> None:
    for cell in range(out.size):
        steps = _steps(hotspots[cell])
        level = np.float32(2) + min(_fours(weeks[cell]), np.float32(5))
        level = level if _reaches(steps, np.float32(1)) else np.float32(steps > 0)
        out[cell] = _NAN if np.isnan(hotspots[cell] + weeks[cell]) else level


@kernel
def slide_window(
    entering: Array,
    leaving: Array,
    baseline: Array,
    threshold: Array,
    sign: np.float32,
    kelvin_above: np.float32,
    window_days: np.int32,
    before: Array,
    after: Array,
    weeks: Array,
) -> bool:
    """Move a window over the (day, cell) temperatures in `entering`, writing its sums to `weeks`.

    `leaving` and `weeks` line up with the last days of `entering`; they are shorter while the
    window first fills. The state goes from `before` to `after`: row 0 is the window's sum in
    steps, and row 1 the days left until it holds no missing value.

    Return whether all values could be sea temperatures.
    """
    n_days, n_cells = entering.shape
    first_leaving = n_days - leaving.shape[0]
    first_result = n_days - weeks.shape[0]
    steps_per_week = np.float32(7) * STEPS_PER_DEGREE
    implausible = False
    # A short run of cells goes through all the days while its state is in the first-level cache.
    for start in range(0, n_cells, 2048):
        stop = min(start + 2048, n_cells)
        base, least = baseline[start:stop], threshold[start:stop]
        total, blind = after[0][start:stop], after[1][start:stop]
        total_before, blind_before = before[0][start:stop], before[1][start:stop]
        for cell in range(base.size):
            total[cell] = total_before[cell]
            blind[cell] = blind_before[cell]
        for day in range(n_days):
            values = entering[day][start:stop]
            for cell in range(base.size):
                celsius = _celsius(values[cell], kelvin_above)
                implausible |= _implausible(celsius)
                excess = sign * (celsius - base[cell])
                total[cell] += _counted(excess, least[cell])
                countdown = max(np.int32(blind[cell] - 1), np.int32(0))
                blind[cell] = window_days if np.isnan(excess + least[cell]) else countdown
            if day >= first_leaving:
                values = leaving[day - first_leaving][start:stop]
                for cell in range(base.size):
                    excess = sign * (_celsius(values[cell], kelvin_above) - base[cell])
                    total[cell] -= _counted(excess, least[cell])
            if day >= first_result:
                out = weeks[day - first_result][start:stop]
                for cell in range(base.size):
                    out[cell] = _NAN if blind[cell] else np.float32(total[cell]) / steps_per_week
    return not implausible


@kernel
def sum_at_thresholds(
    excess: Array, factors: Array, scale: Array, divisor: np.float32, out: Array
) -> None:
    """Sum the (step, cell) excesses that reach each factor times `scale`, into (factor, cell)."""
    total = np.empty(512, np.int32)
    for start in range(0, scale.size, 512):
        scales = scale[start : start + 512]
        for index in range(factors.size):
            total[:] = 0
            for step in range(len(excess)):
                row = excess[step][start : start + 512]
                for cell in range(row.size):
                    total[cell] += _counted(row[cell], factors[index] * scales[cell])
            sums = out[index][start : start + 512]
            for cell in range(sums.size):
                sums[cell] = np.float32(total[cell]) / (divisor * STEPS_PER_DEGREE)
    for step in range(len(excess)):
        for cell in range(scale.size):
            if np.isnan(excess[step, cell] + scale[cell]):
                out[:, cell] = _NAN

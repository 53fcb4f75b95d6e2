"""Reductions over time that take in a block of steps at once.

A fold goes from a (row, cell) state `before` to one `after`, and counts the values not NaN.
The first state may have just RUN cells, which stand for all.
"""

from typing import Any

import numpy as np

from reefgrid_kernels.elementary import higher, lower
from reefgrid_kernels.jit import Array, inline, kernel

MAX, MIN, SUM, ABOVE = range(4)
# So many cells go through all the steps while their state is in the first-level cache.
RUN = 1024


@inline
def _carry(before: Array, after: Array, start: int) -> Array:
    source, target = before[start if before.size > RUN else 0 :], after[start : start + RUN]
    for cell in range(target.size):
        target[cell] = source[cell]
    return target


@inline
def _joined(how: int, so_far: Any, value: Any) -> Any:
    """`so_far`, if the value is NaN."""
    if how == MAX:
        return higher(so_far, value)
    if how == MIN:
        return lower(so_far, value)
    return so_far + (np.float32(0) if np.isnan(value) else value)


@inline
def _take_in(how: int, level: np.float32, values: Array, results: Array, counts: Array) -> None:
    for cell in range(values.size):
        value = values[cell]
        counts[cell] += not np.isnan(value)
        taken = np.float32(value > level) if how == ABOVE else value
        results[cell] = _joined(how, results[cell], taken)


@kernel
def fold_steps(
    values: Array,
    how: int,
    level: np.float32,
    before: Array,
    count_before: Array,
    after: Array,
    count: Array,
) -> None:
    """One row: the extreme, the sum, or how many of the (step, cell) values are above `level`."""
    for start in range(0, count.size, RUN):
        results, counts = _carry(before[0], after[0], start), _carry(count_before, count, start)
        for step in range(len(values)):
            _take_in(how, level, values[step][start : start + RUN], results, counts)


@kernel
def fold_peak(
    values: Array, times: Array, before: Array, count_before: Array, after: Array, count: Array
) -> None:
    """Three rows: the highest value, the first time that it came, and the lowest value."""
    for start in range(0, count.size, RUN):
        highest, when = _carry(before[0], after[0], start), _carry(before[1], after[1], start)
        lowest, counts = _carry(before[2], after[2], start), _carry(count_before, count, start)
        for step in range(len(values)):
            row, time = values[step][start : start + RUN], np.float32(times[step])
            for cell in range(row.size):
                earlier = when[cell]
                when[cell] = (time if row[cell] > highest[cell] else earlier) + np.float32(0)
            for cell in range(row.size):
                highest[cell] = higher(highest[cell], row[cell])
            _take_in(MIN, np.float32(0), row, lowest, counts)


@kernel
def fold_moments(
    values: Array, times: Array, before: Array, count_before: Array, after: Array, count: Array
) -> None:
    """Five rows, by Welford's updates: the means of time and value, then the summed products of
    their deviations: time by time, time by value, and value by value.
    """
    share, dt, dv = np.empty(RUN), np.empty(RUN), np.empty(RUN)
    for start in range(0, count.size, RUN):
        mean_t, mean_v = _carry(before[0], after[0], start), _carry(before[1], after[1], start)
        tt, tv = _carry(before[2], after[2], start), _carry(before[3], after[3], start)
        vv, counts = _carry(before[4], after[4], start), _carry(count_before, count, start)
        # One loop over all these arrays would not vectorise.
        for step in range(len(values)):
            row, time = values[step][start : start + RUN], times[step]
            for cell in range(row.size):
                counts[cell] += not np.isnan(row[cell])
                share[cell] = 1 / max(counts[cell], 1)
            for cell in range(row.size):
                deviation = time - mean_t[cell]
                dt[cell] = 0.0 if np.isnan(row[cell]) else deviation
                mean_t[cell] += dt[cell] * share[cell]
            for cell in range(row.size):
                deviation = row[cell] - mean_v[cell]
                dv[cell] = 0.0 if np.isnan(deviation) else deviation
                mean_v[cell] += dv[cell] * share[cell]
            _add_products(dt, dt, share, tt)
            _add_products(dt, dv, share, tv)
            _add_products(dv, dv, share, vv)


@inline
def _add_products(first: Array, second: Array, share: Array, total: Array) -> None:
    for cell in range(total.size):
        total[cell] += first[cell] * second[cell] * (1 - share[cell])


@kernel
def roll(
    values: Array,
    first_step: int,
    how: int,
    level: np.float32,
    nothing: float,
    averages: bool,
    needed: int,
    out: Array,
) -> None:
    """Reduce each window of the (step, cell) values, at a cost that does not grow with its length.

    Time is cut into segments as long as the window, counted from step 0 of the whole series. Each
    window is the tail of one segment joined to the head of the next (van Herk's method), so
    nothing is ever subtracted, and a result does not depend on where `values` starts.
    """
    window = len(values) - len(out) + 1
    run = min(max(2**15 // window, 64), RUN)
    tails, tail_counts = np.full((window + 1, run), nothing), np.zeros((window + 1, run), np.int32)
    head, head_counts = np.empty(run), np.empty(run, np.int32)
    for start in range(0, values.shape[1], run):
        for step in range(len(values)):
            position = (first_step + step) % window
            if position == 0 or step == 0:
                head[:], head_counts[:] = nothing, 0
            _take_in(how, level, values[step][start : start + run], head, head_counts)
            if step >= window - 1:
                tail, counts = tails[position + 1], tail_counts[position + 1]
                results = out[step - window + 1][start : start + run]
                for cell in range(results.size):
                    n = counts[cell] + head_counts[cell]
                    result = _joined(how, tail[cell], head[cell])
                    result = result / n if averages else result
                    results[cell] = np.nan if n < needed else result
            if position == window - 1 and step + 1 < len(values):
                for back in range(min(window - 1, step + 1)):
                    row = window - 1 - back
                    tail = _carry(tails[row + 1], tails[row], 0)
                    counts = _carry(tail_counts[row + 1], tail_counts[row], 0)
                    _take_in(how, level, values[step - back][start : start + run], tail, counts)


@kernel
def blend(known: Array, before: Array, after: Array, weights: Array, out: Array) -> None:
    """Each step of `out` lies its weight of the way from one (step, cell) row to another."""
    for step in range(len(out)):
        first, second, weight = known[before[step]], known[after[step]], np.float32(weights[step])
        result = out[step]
        for cell in range(result.size):
            result[cell] = first[cell] + weight * (second[cell] - first[cell])

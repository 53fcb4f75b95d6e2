"""Statistics of square windows as wide as the halo allows. NaN is skipped, but stays NaN."""

import numpy as np

from reefgrid_kernels.elementary import higher
from reefgrid_kernels.jit import Array, inline, kernel


@inline
def _sum_across(values: Array, size: int, total: Array) -> None:
    total[:] = 0
    for offset in range(size):
        shifted = values[offset:]
        for x in range(total.size):
            total[x] += shifted[x]


@inline
def _count(values: Array, y: int, size: int, columns: Array, counts: Array) -> None:
    columns[:] = 0
    for row in values[y : y + size]:
        for x in range(columns.size):
            columns[x] += np.int32(not np.isnan(row[x]))
    _sum_across(columns, size, counts)


@kernel
def moments(values: Array, is_deviation: bool, fewest: int, out: Array) -> None:
    """The mean, or the population standard deviation, of windows with `fewest` or more values."""
    size, span, width = len(values) - len(out) + 1, values.shape[1], out.shape[1]
    present, counts = np.empty(span, np.int32), np.empty(width, np.int32)
    columns, sums, squares = np.empty(span), np.empty(width), np.zeros(width)
    for y in range(len(out)):
        _count(values, y, size, present, counts)
        for is_squared in range(1 + is_deviation):
            columns[:] = 0
            for row in values[y : y + size]:
                for x in range(span):
                    value = 0.0 if np.isnan(row[x]) else np.float64(row[x])
                    columns[x] += value * value if is_squared else value
            _sum_across(columns, size, squares if is_squared else sums)
        centres, result = values[y + size // 2][size // 2 :], out[y]
        for x in range(width):
            value = sums[x] / counts[x]
            if is_deviation:
                variance = squares[x] / counts[x] - value * value
                value = np.sqrt(variance) if variance > 1e-15 * value * value else 0.0
            result[x] = np.nan if np.isnan(centres[x]) | (counts[x] < fewest) else value


@inline
def _raise(values: Array, sign: np.float32, highest: Array) -> None:
    for x in range(highest.size):
        highest[x] = higher(highest[x], sign * values[x])


@kernel
def extreme(values: Array, sign: np.float32, fewest: int, out: Array) -> None:
    """The maximum, or with a `sign` of -1 the minimum."""
    size, span, width = len(values) - len(out) + 1, values.shape[1], out.shape[1]
    present, counts = np.empty(span, np.int32), np.ones(width, np.int32)
    columns = np.empty(span, np.float32)
    for y in range(len(out)):
        if fewest > 1:
            _count(values, y, size, present, counts)
        centres, result = values[y + size // 2][size // 2 :], out[y]
        columns[:], result[:] = -np.inf, -np.inf
        for offset in range(size):
            _raise(values[y + offset], sign, columns)
        for offset in range(size):
            _raise(columns[offset:], np.float32(1), result)
        for x in range(width):
            result[x] = np.nan if np.isnan(centres[x]) | (counts[x] < fewest) else sign * result[x]

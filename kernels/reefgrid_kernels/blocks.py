"""Preparing blocks of cells for a TIFF: prediction, statistics and overviews.

Each kernel reads a box (top, bottom, left, right) of a contiguous array, because a sliced view
would not vectorise.
"""

import numpy as np

from reefgrid_kernels import elementary
from reefgrid_kernels.jit import Array, inline, kernel

AVERAGE, NEAREST, MODE = range(3)
Box = tuple[int, int, int, int]
_ZERO = np.float32(0)


@kernel
def predict_floats(bits: Array, box: Box, nodata_bits: np.uint32, out: Array) -> None:
    """TIFF predictor 3 on float32 bit patterns: each row as four differenced planes of bytes.

    NaNs, and the padding beyond the box, are stored as `nodata_bits`.
    """
    top, bottom, left, right = box
    width = out.shape[1] // 4
    words = np.empty(width, np.uint32)
    planes = np.zeros(4 * width + 1, np.uint8)
    first, second = planes[1:], planes[1 + width :]
    third, fourth = planes[1 + 2 * width :], planes[1 + 3 * width :]
    for y in range(out.shape[0]):
        filled = right - left if top + y < bottom else 0
        source = bits[min(top + y, bottom - 1)][left:right]
        for x in range(filled):
            is_nan = (source[x] & np.uint32(0x7FFFFFFF)) > np.uint32(0x7F800000)
            words[x] = nodata_bits if is_nan else source[x]
        words[filled:] = nodata_bits
        for x in range(width):
            first[x] = words[x] >> np.uint32(24)
        for x in range(width):
            second[x] = words[x] >> np.uint32(16)
        for x in range(width):
            third[x] = words[x] >> np.uint32(8)
        for x in range(width):
            fourth[x] = words[x]
        target = out[y]
        for x in range(target.size):
            target[x] = first[x] - planes[x]


@kernel
def predict_integers(values: Array, box: Box, nodata: float, out: Array) -> None:
    """TIFF predictor 2: each row rounded and differenced. NaN and the padding become `nodata`."""
    top, bottom, left, right = box
    cells, missing = np.zeros(out.shape[1] + 1, np.int32), np.int32(nodata)
    whole = cells[1:]
    for y in range(len(out)):
        filled = right - left if top + y < bottom else 0
        source, target = values[min(top + y, bottom - 1)][left:right], out[y]
        for x in range(filled):
            whole[x] = missing if np.isnan(source[x]) else np.int32(np.rint(source[x]))
        whole[filled:] = missing
        for x in range(target.size):
            target[x] = whole[x] - cells[x]


@kernel
def to_whole(
    values: Array,
    scale: float,
    limits: tuple[float, float],
    nodata: float,
    rounds: bool,
    out: Array,
) -> bool:
    """Divide by `scale` and round. Return whether all are then within the limits, are not
    `nodata`, and unless it `rounds` are unchanged.
    """
    unfit = False
    for cell in range(values.size):
        value = values[cell]
        whole = np.float32(np.rint(value / scale))
        unfit |= (whole < limits[0]) | (whole > limits[1]) | (whole == nodata)
        unfit |= (not rounds) & (abs(whole - value) > 0)
        out[cell] = whole
    return not unfit


@kernel
def summarise(values: Array, box: Box) -> tuple[float, float, float, float, float]:
    """The count, minimum, maximum, mean and summed squared deviation of the values not NaN."""
    top, bottom, left, right = box
    # Summing about a value from the box keeps the squares from cancelling.
    pivot = np.nan
    for y in range(top, bottom):
        for x in range(left, right):
            if not np.isnan(values[y, x]):
                pivot = np.float64(values[y, x])
                break
        if not np.isnan(pivot):
            break
    if np.isnan(pivot):
        return 0.0, np.inf, -np.inf, 0.0, 0.0
    # A running total per column lets the loop vectorise without reordering any sum.
    width = right - left
    counts, sums, squares = np.zeros(width, np.int32), np.zeros(width), np.zeros(width)
    lows, highs = np.full(width, np.float32(pivot)), np.full(width, np.float32(pivot))
    for y in range(top, bottom):
        row = values[y][left:right]
        for x in range(row.size):
            lows[x] = elementary.lower(lows[x], row[x])
            highs[x] = elementary.higher(highs[x], row[x])
        for x in range(row.size):
            missing = np.isnan(row[x])
            deviation = 0.0 if missing else row[x] - pivot
            counts[x] += not missing
            sums[x] += deviation
            squares[x] += deviation * deviation
    count = total = square = 0.0
    low = high = pivot
    for x in range(width):
        count, total, square = count + counts[x], total + sums[x], square + squares[x]
        low, high = min(low, lows[x]), max(high, highs[x])
    return count, low, high, pivot + total / count, max(square - total * total / count, 0.0)


@inline
def _present(value: np.float32) -> np.float32:
    return _ZERO if np.isnan(value) else np.float32(1)


@inline
def _quarter(value: np.float32) -> np.float32:
    return _ZERO if np.isnan(value) else value * np.float32(0.25)


@inline
def _merge(a: np.float32, b: np.float32, c: np.float32, d: np.float32, method: int) -> np.float32:
    if method == AVERAGE:
        count = (_present(a) + _present(b)) + (_present(c) + _present(d))
        total = (_quarter(a) + _quarter(b)) + (_quarter(c) + _quarter(d))
        return total / (count * np.float32(0.25))
    if method == MODE and not ((a == b) | (a == c) | (a == d)):
        if (b == c) | (b == d):
            return b
        if c == d:
            return c
    # The first that has a value, so that a lone reef cell survives.
    return a if a == a else b if b == b else c if c == c else d


@kernel
def halve(values: Array, box: Box, method: int, out: Array) -> None:
    """Reduce each 2 x 2 cells to one, skipping NaN. An odd last row or column stands alone."""
    top, bottom, left, right = box
    for y in range(out.shape[0]):
        upper = values[top + 2 * y][left:right]
        lower = values[min(top + 2 * y + 1, bottom - 1)][left:right]
        result = out[y]
        for x in range(upper.size // 2):
            west, east = np.uint64(2 * x), np.uint64(2 * x + 1)
            result[x] = _merge(upper[west], upper[east], lower[west], lower[east], method)
        if upper.size % 2:
            result[-1] = _merge(upper[-1], upper[-1], lower[-1], lower[-1], method)

"""Sums over many cells, in forms that can be pooled from one block to the next."""

import numpy as np

from reefgrid_kernels.jit import Array, kernel


@kernel
def paired(
    first: Array, second: Array, kelvin_above: float
) -> tuple[float, float, float, float, float, float, float]:
    """Where both (step, cell) blocks have a value, x and y: the count,
    the two means, the summed products of deviations xx, xy and yy, and the sum of (x - y) / y.

    A block of one step is repeated. Values over `kelvin_above` are turned into Celsius.
    """
    n = sx = sy = xx = xy = yy = normalised = pivot_x = pivot_y = 0.0
    for step in range(max(len(first), len(second))):
        xs, ys = first[min(step, len(first) - 1)], second[min(step, len(second) - 1)]
        for cell in range(xs.size):
            x, y = np.float64(xs[cell]), np.float64(ys[cell])
            x, y = x - 273.15 * (x > kelvin_above), y - 273.15 * (y > kelvin_above)
            if np.isnan(x + y):
                continue
            if n == 0:  # Summing about a pair of values keeps the squares from cancelling.
                pivot_x, pivot_y = x, y
            normalised += (x - y) / y
            x, y = x - pivot_x, y - pivot_y
            n, sx, sy, xx, xy, yy = n + 1, sx + x, sy + y, xx + x * x, xy + x * y, yy + y * y
    mx, my = sx / max(n, 1), sy / max(n, 1)
    return n, pivot_x + mx, pivot_y + my, xx - sx * mx, xy - sx * my, yy - sy * my, normalised


@kernel
def sum_exactly(values: Array, sums: Array) -> tuple[int, float, float]:
    """Return the count and the extremes of the finite float32 values, and add up their mantissas.

    `sums` has a column for each exponent. Its rows are the mantissas, and their squares' bits
    above and below the 24th.
    """
    n, lowest, highest = 0, np.float32(np.inf), np.float32(-np.inf)
    for index, bits in enumerate(values.view(np.uint32)):
        exponent = (bits >> 23) & 255
        if exponent < 255:
            mantissa = np.int64(bits & 0x7FFFFF | (0x800000 if exponent else 0))
            exponent = max(exponent, 1)
            sums[0, exponent] += -mantissa if bits >> 31 else mantissa
            sums[1, exponent] += mantissa * mantissa >> 24
            sums[2, exponent] += mantissa * mantissa & 0xFFFFFF
            n, lowest, highest = n + 1, min(lowest, values[index]), max(highest, values[index])
    return n, float(lowest), float(highest)

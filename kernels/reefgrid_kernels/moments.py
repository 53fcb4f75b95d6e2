"""Sums over many cells, in forms that can be pooled from one block to the next."""

import numpy as np

from reefgrid_kernels.jit import Array, kernel


@kernel
def paired(
    first: Array, second: Array, first_zero: float, second_zero: float
) -> tuple[float, float, float, float, float, float, float]:
    """Where both (step, cell) blocks have a value, x and y, each counted from its zero: the count,
    the two means, the summed products of deviations xx, xy and yy, and the sum of (x - y) / y.

    A block of one step is repeated.
    """
    n = sx = sy = xx = xy = yy = normalised = pivot_x = pivot_y = 0.0
    for step in range(max(len(first), len(second))):
        xs, ys = first[min(step, len(first) - 1)], second[min(step, len(second) - 1)]
        for cell in range(xs.size):
            x, y = xs[cell] - first_zero, ys[cell] - second_zero
            if np.isnan(x + y):
                continue
            if n == 0:  # Summing about a pair of values keeps the squares from cancelling.
                pivot_x, pivot_y = x, y
            normalised += (x - y) / y
            x, y = x - pivot_x, y - pivot_y
            n, sx, sy, xx, xy, yy = n + 1, sx + x, sy + y, xx + x * x, xy + x * y, yy + y * y
    mx, my = sx / max(n, 1), sy / max(n, 1)
    return n, pivot_x + mx, pivot_y + my, xx - sx * mx, xy - sx * my, yy - sy * my, normalised

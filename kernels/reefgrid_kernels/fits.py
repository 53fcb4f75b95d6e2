"""Least-squares surfaces through square windows wider than 3 x 3: Wood's quadratic, or its plane.

u counts cells east of the centre, and v north.
"""

import numpy as np

from reefgrid_kernels.elementary import EDGES_ARCGIS, EDGES_NODATA
from reefgrid_kernels.jit import Array, inline, kernel

# The powers of u and of v in each term, the constant first.
_U, _V = (0, 1, 0, 2, 0, 1), (0, 0, 1, 0, 2, 1)


@inline
def _add(values: Array, weight: float, total: Array) -> None:
    for x in range(total.size):
        total[x] += weight * values[x]


@inline
def _any_nan(values: Array) -> bool:
    """With no early exit, so that it vectorises."""
    found = False
    for x in range(values.size):
        found |= np.isnan(values[x])
    return found


@kernel
def fit_windows(z: Array, dx: Array, dy: Array, edges: int, out: Array) -> None:
    """Fill two planes of `out` with p and q of z = p x + q y + ..., or five with those and a, b
    and c of ... + a x² + b y² + c x y. The window is as wide as the halo of `z` allows.

    On a full window the terms are orthogonal, so the plane's are also the quadratic's.
    """
    n_terms, height, width = out.shape
    size = len(z) - height + 1
    half = size // 2
    offsets = np.arange(-half, half + 1).astype(np.float64)
    # u², less its mean and times 3. Whole numbers keep the sums over level ground exactly 0.
    bends = 3 * offsets**2 - half * (half + 1)
    linear, square = (offsets**2).sum(), (bends**2).sum() / 3
    norms = (size * linear, size * linear, size * square, size * square, linear * linear)
    columns, sums = np.empty((3, z.shape[1])), np.empty((5, width))
    for y in range(height):
        _sum_windows(z, y, offsets, bends, n_terms > 2, columns, sums)
        if edges != EDGES_NODATA and _any_nan(sums[0]):
            _refit_incomplete(z, y, size, edges, norms, sums[:n_terms])
        for term in range(n_terms):
            factor = 1 / (norms[term] * dx[y] ** _U[term + 1] * dy[y] ** _V[term + 1])
            total, result = sums[term], out[term, y]
            for x in range(width):
                result[x] = total[x] * factor


@inline
def _sum_windows(
    z: Array, top: int, offsets: Array, bends: Array, is_quadratic: bool, columns: Array, out: Array
) -> None:
    """Each term times the heights, over a row of windows: down the columns, and then across."""
    columns[:], out[:] = 0, 0
    for k in range(offsets.size):
        _add(z[top + k], 1, columns[0])
        _add(z[top + k], -offsets[k], columns[1])
        if is_quadratic:
            _add(z[top + k], bends[k], columns[2])
    for k in range(offsets.size):
        _add(columns[0][k:], offsets[k], out[0])
        _add(columns[1][k:], 1, out[1])
        if is_quadratic:
            _add(columns[0][k:], bends[k], out[2])
            _add(columns[2][k:], 1, out[3])
            _add(columns[1][k:], offsets[k], out[4])


@inline
def _refit_incomplete(
    z: Array, top: int, size: int, edges: int, norms: tuple[float, ...], sums: Array
) -> None:
    """Replace the sums of the windows in a row that have a centre, but lack some other cell."""
    n_terms, half = len(sums), size // 2
    centres = z[top + half][half:]
    present, equations = np.empty((z.shape[1], 8)), np.empty((6, 7))
    summed_up_to = 0
    for x in range(sums.shape[1]):
        if not np.isnan(sums[0, x]) or np.isnan(centres[x]):
            continue
        for column in range(max(x, summed_up_to), x + size):
            _sum_present(z, top, column, size, present[column])
        summed_up_to = x + size
        _normal_equations(present[x : x + size], centres[x], n_terms + 1, equations)
        if edges == EDGES_ARCGIS:  # The missing cells are level with the centre.
            for term in range(n_terms):
                total = equations[term + 1, 6]
                if term in (2, 3):  # As `bends`.
                    total = 3 * total - half * (half + 1) * equations[0, 6]
                sums[term, x] = total
        else:
            _solve(equations, n_terms + 1)
            for term in range(n_terms):
                sums[term, x] = equations[term + 1, 6] * norms[term]


@inline
def _sum_present(z: Array, top: int, x: int, size: int, out: Array) -> None:
    """Down one column, over the cells that exist: v to the powers 0 to 4, and z times 0 to 2."""
    out[:] = 0
    for k in range(size):
        height, v = np.float64(z[top + k, x]), float(size // 2 - k)
        if not np.isnan(height):
            power = 1.0
            for exponent in range(5):
                out[exponent] += power
                if exponent < 3:
                    out[5 + exponent] += power * height
                power *= v


@inline
def _normal_equations(columns: Array, centre: float, n: int, out: Array) -> None:
    """For the first `n` terms, and the heights over the centre's. Column 6 is the right side."""
    out[:] = 0
    for k in range(len(columns)):
        u, column = float(k - len(columns) // 2), columns[k]
        powers = (1.0, u, u * u, u * u * u, u * u * u * u)
        for i in range(n):
            out[i, 6] += powers[_U[i]] * (column[5 + _V[i]] - centre * column[_V[i]])
            for j in range(i, n):
                out[i, j] += powers[_U[i] + _U[j]] * column[_V[i] + _V[j]]


@inline
def _solve(equations: Array, n: int) -> None:
    """From the upper triangle, into column 6. NaN if the cells do not settle every term."""
    for i in range(n):
        whole = equations[i, i]
        for earlier in range(i):
            factor = equations[earlier, i] / equations[earlier, earlier]
            for j in range(i, 7):
                equations[i, j] -= factor * equations[earlier, j]
        if not equations[i, i] > 1e-10 * whole:
            equations[:, 6] = np.nan
            return
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            equations[i, 6] -= equations[i, j] * equations[j, 6]
        equations[i, 6] /= equations[i, i]

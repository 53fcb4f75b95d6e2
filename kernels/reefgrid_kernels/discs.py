"""Sums over discs and annuli, at a cost that grows with the radius and not with the area.

Each row of a disc is a run of cells, whose sum is the difference of two running totals. Those are
whole numbers, so that a sum is exact wherever its tile begins.
"""

import numpy as np

from reefgrid_kernels.jit import Array, inline, kernel

# What to make of a neighbourhood that lacks some cells, or Gi* of the cells that it has.
ON_PLANE, NODATA, SKIPPED, GETIS_ORD = range(4)
# The running totals: of the cells that exist, of z, and of those times the column or its square.
_N, _Z, _NX, _NXX, _ZX = range(5)
_LARGEST = 2.0**50
# The centre's weight in the plane, for each neighbour. It stops wild extrapolation from a few.
_CENTRE_WEIGHT = 0.05


@kernel
def running_totals(z: Array, offset: float, scale: float, out: Array) -> None:
    """Fill two or five planes of `out`, which has one more column than `z`."""
    for y in range(len(z)):
        n = total = nx = nxx = zx = 0
        out[:, y, 0] = 0
        for x in range(z.shape[1]):
            if not np.isnan(z[y, x]):
                whole = int(np.rint(min(max((z[y, x] - offset) * scale, -_LARGEST), _LARGEST)))
                n, total, nx, nxx, zx = n + 1, total + whole, nx + x, nxx + x * x, zx + whole * x
            out[_N, y, x + 1], out[_Z, y, x + 1] = n, total
            if len(out) > 2:
                out[_NX, y, x + 1], out[_NXX, y, x + 1], out[_ZX, y, x + 1] = nx, nxx, zx


@inline
def _runs(inner: float, outer: float, dx: float, dy: float, is_square: bool, out: Array) -> Array:
    """The cells from `inner` to `outer` away, both included, as rows of (south, west, east + 1)."""
    inner, outer, count = inner * (1 - 1e-9), outer * (1 + 1e-9), 0
    for south in range(-int(outer / dy), int(outer / dy) + 1):
        down = (south * dy) ** 2
        far = int(outer / dx if is_square else np.sqrt(max(outer * outer - down, 0)) / dx)
        near = int(np.ceil(np.sqrt(max(inner * inner - down, 0)) / dx))
        if near == 0:
            out[count] = south, -far, far + 1
            count += 1
        elif near <= far:
            out[count], out[count + 1] = (south, -far, 1 - near), (south, near, far + 1)
            count += 2
    return out[:count]


@inline
def _sum_runs(totals: Array, y: int, x: int, runs: Array, power: int, out: Array) -> None:
    """For the centres from (y, x) eastward. Each run is weighted by a power of its row."""
    out[:] = 0
    for south, west, east in runs:
        before = totals[y + south][x + west :]
        after = totals[y + south][x + east :]
        weight = south**power
        for k in range(out.size):
            out[k] += after[k] - before[k] if power == 0 else weight * (after[k] - before[k])


@kernel
def against_neighbours(
    totals: Array,
    inner: float,
    outer: float,
    dx: Array,
    dy: Array,
    is_square: bool,
    rule: int,
    population: float,
    factor: float,
    out: Array,
) -> None:
    """Each cell less the mean of its neighbours, times `factor`; or Gi* of standardised values.

    `dx` and `dy` are the cell sizes of the rows of `out`, in the radii's unit.
    """
    height, width = out.shape
    top, left = (totals.shape[1] - height) // 2, (totals.shape[2] - 1 - width) // 2
    is_complete = (totals[_N, :, -1] == totals.shape[2] - 1).all()
    room, sums = np.empty((4 * top + 2, 3), np.int64), np.empty((9, width), np.int64)
    counts, heights, is_partial = sums[0], sums[1], np.zeros(width, np.bool_)
    for y in range(height):
        present, running, result = totals[_N, y + top][left:], totals[_Z, y + top][left:], out[y]
        if present[width] == present[0]:
            result[:] = np.nan
            continue
        runs = _runs(inner, outer, dx[y], dy[y], is_square, room)
        full = (runs[:, 2] - runs[:, 1]).sum()
        _sum_runs(totals[_Z], y + top, left, runs, 0, heights)
        if is_complete:
            counts[:] = full
        else:
            _sum_runs(totals[_N], y + top, left, runs, 0, counts)
        for x in range(width):
            n, exists = counts[x], present[x + 1] > present[x]
            if rule == GETIS_ORD:
                value = heights[x] / np.sqrt(n * (population - n) / (population - 1))
                value = value if n < population else np.nan
            else:
                value = (n * (running[x + 1] - running[x]) - heights[x]) / n
            is_partial[x] = exists & (n < full)
            result[x] = factor * value if exists & ((rule != NODATA) | (n == full)) else np.nan
        start = 0
        while rule == ON_PLANE and start < width:
            if not is_partial[start]:
                start += 1
                continue
            stop = _end_of_stretch(is_partial, start)
            _sum_moments(totals, y + top, left + start, runs, sums, start, stop)
            for x in range(start, stop):
                if is_partial[x]:
                    centre = running[x + 1] - running[x]
                    result[x] = factor * _above_plane(sums[:, x], left + x, centre)
            start = stop


@inline
def _end_of_stretch(flags: Array, start: int) -> int:
    """One past the last of a stretch of set flags, which may have short gaps in it."""
    stop = ahead = start + 1
    while ahead < min(stop + 16, flags.size):
        if flags[ahead]:
            stop = ahead + 1
        ahead += 1
    return stop


@kernel
def _sum_moments(
    totals: Array, y: int, x: int, runs: Array, sums: Array, start: int, stop: int
) -> None:
    _sum_runs(totals[_NX], y, x, runs, 0, sums[2][start:stop])
    _sum_runs(totals[_N], y, x, runs, 1, sums[3][start:stop])
    _sum_runs(totals[_NXX], y, x, runs, 0, sums[4][start:stop])
    _sum_runs(totals[_NX], y, x, runs, 1, sums[5][start:stop])
    _sum_runs(totals[_N], y, x, runs, 2, sums[6][start:stop])
    _sum_runs(totals[_ZX], y, x, runs, 0, sums[7][start:stop])
    _sum_runs(totals[_Z], y, x, runs, 1, sums[8][start:stop])


@inline
def _above_plane(sums: Array, x: int, centre: int) -> float:
    """The centre less its neighbours' mean, once that is carried to it along their plane."""
    n, z, sx, v, sxx, sxv, vv, sxz, vz = sums
    u = sx - n * x
    uu, uv = sxx - x * sx - x * u, sxv - x * v
    uz, vz, z = sxz - x * z - centre * u, vz - centre * v, z - n * centre
    mean_u, mean_v, mean_z, pull = u / n, v / n, z / n, n / (1 + _CENTRE_WEIGHT)
    a, b, c = uu - pull * mean_u * mean_u, uv - pull * mean_u * mean_v, vv - pull * mean_v * mean_v
    along_u, along_v = uz - pull * mean_u * mean_z, vz - pull * mean_v * mean_z
    determinant = a * c - b * b
    if determinant > 1e-9 * (a + c) ** 2:
        east = (along_u * c - along_v * b) / determinant
        south = (along_v * a - along_u * b) / determinant
    else:  # They lie on one line through the centre.
        east, south = along_u / (a + c), along_v / (a + c)
    return east * mean_u + south * mean_v - mean_z if a + c > 0 else -mean_z

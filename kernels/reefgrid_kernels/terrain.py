"""Derivatives of a north-up surface.

`z` carries a halo on every side, NaN beyond the grid. `dx` and `dy` hold the cell size of each of
its rows, in the units of `z`.
"""

from typing import Any

import numpy as np

from reefgrid_kernels.jit import Array, inline, kernel

# What stands in for a missing neighbour: the plane through the others, nothing, or the centre.
EDGES_PLANE, EDGES_NODATA, EDGES_ARCGIS = range(3)

f32 = np.float32
Ring = tuple[f32, f32, f32, f32, f32, f32, f32, f32]


@inline
def _ring(above: Array, row: Array, below: Array, x: int) -> Ring:
    """The eight neighbours' heights over the centre at `x + 1`, row by row from the north-west."""
    centre = row[x + 1]
    return (
        above[x] - centre, above[x + 1] - centre, above[x + 2] - centre,
        row[x] - centre, row[x + 2] - centre,
        below[x] - centre, below[x + 1] - centre, below[x + 2] - centre,
    )  # fmt: skip


@kernel
def _completed_ring(z: Array, y: int, x: int, edges: int) -> Ring:
    """A ring with its missing neighbours replaced.

    Horn's gradient is the least-squares plane with double weight on the four sides, so the same
    fit to the neighbours that exist extends it. If they lie on one line the result stays NaN.
    """
    d = _ring(z[y], z[y + 1], z[y + 2], x)
    east = (-1, 0, 1, -1, 1, -1, 0, 1)
    north = (1, 1, 1, 0, 0, -1, -1, -1)
    p = q = 0.0
    if edges == EDGES_PLANE:
        uu = uv = vv = uz = vz = 0.0
        for k in range(8):
            if not np.isnan(d[k]):
                u, v, rise = east[k], north[k], np.float64(d[k])
                weight = 1.0 if u * v else 2.0
                uu, uv, vv = uu + weight * u * u, uv + weight * u * v, vv + weight * v * v
                uz, vz = uz + weight * u * rise, vz + weight * v * rise
        determinant = uu * vv - uv * uv
        p = (uz * vv - vz * uv) / determinant if determinant else np.nan
        q = (vz * uu - uz * uv) / determinant if determinant else np.nan
    return (
        _or(d[0], q - p), _or(d[1], q), _or(d[2], q + p),
        _or(d[3], -p), _or(d[4], p),
        _or(d[5], -q - p), _or(d[6], -q), _or(d[7], p - q),
    )  # fmt: skip


@inline
def _or(value: f32, substitute: float) -> f32:
    return f32(substitute) if np.isnan(value) else value


@inline
def _horn(d: Ring) -> tuple[f32, f32]:
    """Eight times the rise per cell, eastward and northward."""
    return (
        (d[2] - d[0]) + (d[7] - d[5]) + f32(2) * (d[4] - d[3]),
        (d[0] - d[5]) + (d[2] - d[7]) + f32(2) * (d[1] - d[6]),
    )


@inline
def _unresolved(result: f32, centre: f32) -> Any:
    return np.isnan(result) & (centre == centre)


@kernel
def _horn_row(z: Array, y: int, dx: float, dy: float, edges: int, p: Array, q: Array) -> None:
    above, row, below = z[y], z[y + 1], z[y + 2]
    per_dx, per_dy = f32(1 / (8 * dx)), f32(1 / (8 * dy))
    beside_nodata = False
    for x in range(p.size):
        east, north = _horn(_ring(above, row, below, x))
        # Before the stores: reading the row again after them stops the loop from vectorising.
        beside_nodata |= _unresolved(east + north, row[x + 1])
        p[x], q[x] = east * per_dx, north * per_dy
    if beside_nodata and edges != EDGES_NODATA:
        for x in range(p.size):
            if _unresolved(p[x] + q[x], row[x + 1]):
                east, north = _horn(_completed_ring(z, y, x, edges))
                p[x], q[x] = east * per_dx, north * per_dy


@kernel
def horn_gradient(z: Array, dx: Array, dy: Array, edges: int, p: Array, q: Array) -> None:
    """Horn's eastward and northward gradient. The halo is 1."""
    for y in range(p.shape[0]):
        _horn_row(z, y, dx[y + 1], dy[y + 1], edges, p[y], q[y])


@kernel
def fitted_gradient(z: Array, dx: Array, dy: Array, edges: int, p: Array, q: Array) -> None:
    """The gradient of the least-squares plane through a square window as wide as the halo allows.

    On a full window this equals the linear terms of Wood's quadratic.
    """
    size = z.shape[0] - p.shape[0] + 1
    half = size // 2
    # Sums down each column of the window: of 1, v, v², z and vz over the cells that exist.
    columns = np.empty((5, z.shape[1]))
    for y in range(p.shape[0]):
        columns[:] = 0
        for offset in range(size):
            v, row = float(half - offset), z[y + offset]
            for x in range(row.size):
                present = 0.0 if np.isnan(row[x]) else 1.0
                height = 0.0 if np.isnan(row[x]) else np.float64(row[x])
                columns[0, x] += present
                columns[1, x] += present * v
                columns[2, x] += present * v * v
                columns[3, x] += height
                columns[4, x] += height * v
        for x in range(p.shape[1]):
            centre = np.float64(z[y + half, x + half])
            n = su = sv = uu = uv = vv = sz = uz = vz = 0.0
            for offset in range(size):
                u, at = float(offset - half), x + offset
                count, moment = columns[0, at], columns[1, at]
                rise = columns[3, at] - centre * count
                n, su, sv = n + count, su + u * count, sv + moment
                uu, uv, vv = uu + u * u * count, uv + u * moment, vv + columns[2, at]
                sz, uz, vz = sz + rise, uz + u * rise, vz + columns[4, at] - centre * moment
            if edges == EDGES_ARCGIS:  # Every cell counts, the missing ones level with the centre.
                n, su, sv, uv = float(size * size), 0.0, 0.0, 0.0
                uu = vv = n * (n - 1) / 12
            uu, uv, vv = n * uu - su * su, n * uv - su * sv, n * vv - sv * sv
            uz, vz = n * uz - su * sz, n * vz - sv * sz
            determinant = uu * vv - uv * uv
            if determinant <= 1e-12 * uu * vv or (edges == EDGES_NODATA and n < size * size):
                determinant = np.nan
            p[y, x] = (uz * vv - vz * uv) / (determinant * dx[y + half])
            q[y, x] = (vz * uu - uz * uv) / (determinant * dy[y + half])


@inline
def _first_quadrant_degrees(opposite: f32, adjacent: f32) -> f32:
    """atan2 of two non-negative numbers, to float32 precision. Unlike libm's, it vectorises."""
    steep = opposite > adjacent
    small, large = (adjacent, opposite) if steep else (opposite, adjacent)
    # Beyond 22.5°, measure from 45° so that a short series is enough.
    far = small > f32(0.41421356) * large
    t = (small - large if far else small) / (small + large if far else large)
    s = t * t
    series = f32(-1 / 15)
    series = series * s + f32(1 / 13)
    series = series * s - f32(1 / 11)
    series = series * s + f32(1 / 9)
    series = series * s - f32(1 / 7)
    series = series * s + f32(1 / 5)
    series = series * s - f32(1 / 3)
    degrees = (t + t * s * series) * f32(180 / np.pi) + (f32(45) if far else f32(0))
    return f32(90) - degrees if steep else degrees


@kernel
def slope_degrees(p: Array, q: Array, out: Array) -> None:
    for cell in range(out.size):
        rise = np.sqrt(p[cell] * p[cell] + q[cell] * q[cell])
        out[cell] = _first_quadrant_degrees(rise, f32(1))


@kernel
def aspect_degrees(p: Array, q: Array, out: Array) -> None:
    """The downhill bearing in [0, 360). Flat ground divides 0 by 0, and so is NaN."""
    for cell in range(out.size):
        bearing = _first_quadrant_degrees(abs(p[cell]), abs(q[cell]))
        bearing = f32(180) - bearing if q[cell] > 0 else bearing
        bearing = f32(360) - bearing if p[cell] > 0 else bearing
        out[cell] = f32(0) if bearing == f32(360) else bearing


@inline
def _ruggedness(d: Ring, riley: bool) -> f32:
    if riley:
        corners = (d[0] * d[0] + d[2] * d[2]) + (d[5] * d[5] + d[7] * d[7])
        return np.sqrt(corners + (d[1] * d[1] + d[3] * d[3]) + (d[4] * d[4] + d[6] * d[6]))
    corners = (abs(d[0]) + abs(d[2])) + (abs(d[5]) + abs(d[7]))
    return (corners + (abs(d[1]) + abs(d[3])) + (abs(d[4]) + abs(d[6]))) * f32(1 / 8)


@kernel
def ruggedness_index(z: Array, riley: bool, edges: int, scale: np.float32, out: Array) -> None:
    """Riley's or Wilson's terrain ruggedness index, times `scale`. The halo is 1."""
    for y in range(out.shape[0]):
        above, row, below, result = z[y], z[y + 1], z[y + 2], out[y]
        beside_nodata = False
        for x in range(result.size):
            value = scale * _ruggedness(_ring(above, row, below, x), riley)
            beside_nodata |= _unresolved(value, row[x + 1])
            result[x] = value
        if beside_nodata and edges != EDGES_NODATA:
            for x in range(result.size):
                if _unresolved(result[x], row[x + 1]):
                    result[x] = scale * _ruggedness(_completed_ring(z, y, x, edges), riley)


@kernel
def vector_ruggedness(p: Array, q: Array, edges: int, out: Array) -> None:
    """One minus the length of the mean unit normal in a square window as wide as the halo allows.

    float64, because on gentle ground the result is as small as float32's rounding.
    """
    size = p.shape[0] - out.shape[0] + 1
    half, width = size // 2, out.shape[1]
    # The last `size` rows of normals (east, north, up, present), each summed across the window.
    rows = np.empty((size, 4, width))
    normals = np.empty((4, p.shape[1]))
    sums = np.empty((4, width))
    fewest = 1 if edges == EDGES_PLANE else size * size
    for y in range(p.shape[0]):
        for x in range(p.shape[1]):
            east, north = np.float64(p[y, x]), np.float64(q[y, x])
            up = 1 / np.sqrt(1 + east * east + north * north)
            missing = np.isnan(up)
            normals[0, x] = 0.0 if missing else east * up
            normals[1, x] = 0.0 if missing else north * up
            normals[2, x] = 0.0 if missing else up
            normals[3, x] = 0.0 if missing else 1.0
        rows[y % size] = 0
        for part in range(4):
            for offset in range(size):
                _add(normals[part][offset:], rows[y % size, part])
        top = y - size + 1
        if top < 0:
            continue
        sums[:] = 0
        for part in range(4):
            for offset in range(size):
                _add(rows[(top + offset) % size, part], sums[part])
        centre_p, centre_q = p[top + half][half:], q[top + half][half:]
        for x in range(width):
            length = np.sqrt(sums[0, x] ** 2 + sums[1, x] ** 2 + sums[2, x] ** 2)
            usable = (sums[3, x] >= fewest) & (not np.isnan(centre_p[x] + centre_q[x]))
            out[top, x] = max(1 - length / sums[3, x], 0.0) if usable else np.nan


@inline
def _add(values: Array, total: Array) -> None:
    for index in range(total.size):
        total[index] += values[index]

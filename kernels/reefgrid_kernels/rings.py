"""Derivatives of a north-up surface from each cell's ring of eight neighbours.

`z` carries a halo of one or more cells on every side, NaN beyond the grid. `dx` and `dy` hold the
cell size of each row of the result, in the units of `z`.
"""

from typing import Any

import numpy as np

from reefgrid_kernels.elementary import EDGES_NODATA, EDGES_PLANE
from reefgrid_kernels.jit import Array, inline, kernel

_RILEY, _WILSON, _POSITION, _RANGE, _RATIO, _ARC_CHORD, _TOTAL, _PLAN, _PROFILE = range(9)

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


@inline
def _turn(degrees: f32) -> f32:
    return degrees - f32(360) * np.rint(degrees / f32(360))


@inline
def _turns(d: Ring) -> Ring:
    """Differences of bearings, each the short way round."""
    return (
        _turn(d[0]), _turn(d[1]), _turn(d[2]), _turn(d[3]),
        _turn(d[4]), _turn(d[5]), _turn(d[6]), _turn(d[7]),
    )  # fmt: skip


@kernel
def _completed(d: Ring, edges: int) -> Ring:
    """A ring with its missing neighbours replaced.

    Horn's gradient is the least-squares plane with double weight on the four sides, so the same
    fit to the neighbours that exist extends it. If they lie on one line the result stays NaN.
    """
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


@inline
def _rows(z: Array, y: int, out: Array) -> tuple[Array, Array, Array]:
    skip = (len(z) - len(out)) // 2 - 1
    return z[y + skip][skip:], z[y + skip + 1][skip:], z[y + skip + 2][skip:]


@inline
def _each_gradient(z: Array, dx: Array, dy: Array, edges: int, turns: bool, out: Array) -> None:
    for y in range(out.shape[1]):
        (above, row, below), p, q = _rows(z, y, out[0]), out[0, y], out[1, y]
        per_dx, per_dy = f32(1 / (8 * dx[y])), f32(1 / (8 * dy[y]))
        beside_nodata = False
        for x in range(p.size):
            d = _ring(above, row, below, x)
            east, north = _horn(_turns(d) if turns else d)
            # Before the stores: reading the row again after them stops the loop from vectorising.
            beside_nodata |= _unresolved(east + north, row[x + 1])
            p[x], q[x] = east * per_dx, north * per_dy
        if beside_nodata and edges != EDGES_NODATA:
            for x in range(p.size):
                if _unresolved(p[x] + q[x], row[x + 1]):
                    d = _ring(above, row, below, x)
                    east, north = _horn(_completed(_turns(d) if turns else d, edges))
                    p[x], q[x] = east * per_dx, north * per_dy


@kernel
def gradient(z: Array, dx: Array, dy: Array, edges: int, out: Array) -> None:
    """Horn's eastward and northward gradient, as the two planes of `out`."""
    _each_gradient(z, dx, dy, edges, False, out)


@kernel
def gradient_of_bearings(z: Array, dx: Array, dy: Array, edges: int, out: Array) -> None:
    _each_gradient(z, dx, dy, edges, True, out)


@inline
def _facet(side: f32, corner: f32, along: f32, across: f32) -> f32:
    """A triangle's area over that of its shadow."""
    a, b = side * along, (corner - side) * across
    return np.sqrt(f32(1) + (a * a + b * b))


@inline
def _index(kind: int, d: Ring, per_dx: f32, per_dy: f32) -> f32:
    if kind == _RILEY:
        corners = (d[0] * d[0] + d[2] * d[2]) + (d[5] * d[5] + d[7] * d[7])
        return np.sqrt(corners + (d[1] * d[1] + d[3] * d[3]) + (d[4] * d[4] + d[6] * d[6]))
    if kind == _WILSON:
        corners = (abs(d[0]) + abs(d[2])) + (abs(d[5]) + abs(d[7]))
        return (corners + (abs(d[1]) + abs(d[3])) + (abs(d[4]) + abs(d[6]))) * f32(1 / 8)
    total = ((d[0] + d[7]) + (d[2] + d[5])) + ((d[1] + d[6]) + (d[3] + d[4]))
    if kind == _POSITION:
        return total * f32(-1 / 8)
    if kind == _RANGE:
        highest = max(f32(0), d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7])
        lowest = min(f32(0), d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7])
        return total if np.isnan(total) else highest - lowest
    if kind == _RATIO or kind == _ARC_CHORD:  # noqa: SIM109
        west = _facet(d[3], d[0], per_dx, per_dy) + _facet(d[3], d[5], per_dx, per_dy)
        east = _facet(d[4], d[2], per_dx, per_dy) + _facet(d[4], d[7], per_dx, per_dy)
        north = _facet(d[1], d[0], per_dy, per_dx) + _facet(d[1], d[2], per_dy, per_dx)
        south = _facet(d[6], d[5], per_dy, per_dx) + _facet(d[6], d[7], per_dy, per_dx)
        ratio = ((west + east) + (north + south)) * f32(1 / 8)
        p, q = _horn(d)
        p, q = p * per_dx * f32(1 / 8), q * per_dy * f32(1 / 8)
        return ratio if kind == _RATIO else ratio / np.sqrt(f32(1) + (p * p + q * q))
    # Zevenbergen and Thorne's z = a x² + b y² + c x y + p x + q y + ...
    half = f32(0.5)
    a, b = (d[3] + d[4]) * half * per_dx * per_dx, (d[1] + d[6]) * half * per_dy * per_dy
    c = ((d[2] + d[5]) - (d[0] + d[7])) * f32(0.25) * per_dx * per_dy
    p, q = (d[4] - d[3]) * half * per_dx, (d[1] - d[6]) * half * per_dy
    return total if np.isnan(total) else _curvature(kind, p, q, a, b, c)


@inline
def _curvature(kind: int, p: f32, q: f32, a: f32, b: f32, c: f32) -> f32:
    """With ArcGIS's signs, and its factor of 100. Level ground has no plan or profile."""
    if kind == _TOTAL:
        return f32(-200) * (a + b)
    steepness = p * p + q * q
    if kind == _PLAN:
        bend = f32(-200) * (a * q * q + b * p * p - c * p * q)
    else:
        bend = f32(200) * (a * p * p + b * q * q + c * p * q)
    return f32(0) if steepness == 0 else bend / steepness


@inline
def _each_ring(
    kind: int, z: Array, dx: Array, dy: Array, edges: int, scale: f32, out: Array
) -> None:
    for y in range(len(out)):
        (above, row, below), result = _rows(z, y, out), out[y]
        per_dx, per_dy = f32(1 / dx[y]), f32(1 / dy[y])
        beside_nodata = False
        for x in range(result.size):
            value = scale * _index(kind, _ring(above, row, below, x), per_dx, per_dy) + f32(0)
            beside_nodata |= _unresolved(value, row[x + 1])
            result[x] = value
        if beside_nodata and edges != EDGES_NODATA:
            for x in range(result.size):
                if _unresolved(result[x], row[x + 1]):
                    d = _completed(_ring(above, row, below, x), edges)
                    result[x] = scale * _index(kind, d, per_dx, per_dy) + f32(0)


# A kernel for each index, so that its loop holds no branch and a run compiles only those it uses.


@kernel
def riley(z: Array, dx: Array, dy: Array, edges: int, scale: f32, out: Array) -> None:
    _each_ring(_RILEY, z, dx, dy, edges, scale, out)


@kernel
def wilson(z: Array, dx: Array, dy: Array, edges: int, scale: f32, out: Array) -> None:
    _each_ring(_WILSON, z, dx, dy, edges, scale, out)


@kernel
def position(z: Array, dx: Array, dy: Array, edges: int, scale: f32, out: Array) -> None:
    _each_ring(_POSITION, z, dx, dy, edges, scale, out)


@kernel
def roughness(z: Array, dx: Array, dy: Array, edges: int, scale: f32, out: Array) -> None:
    _each_ring(_RANGE, z, dx, dy, edges, scale, out)


@kernel
def surface_ratio(z: Array, dx: Array, dy: Array, edges: int, scale: f32, out: Array) -> None:
    _each_ring(_RATIO, z, dx, dy, edges, scale, out)


@kernel
def arc_chord(z: Array, dx: Array, dy: Array, edges: int, scale: f32, out: Array) -> None:
    _each_ring(_ARC_CHORD, z, dx, dy, edges, scale, out)


@kernel
def total_curvature(z: Array, dx: Array, dy: Array, edges: int, scale: f32, out: Array) -> None:
    _each_ring(_TOTAL, z, dx, dy, edges, scale, out)


@kernel
def plan_curvature(z: Array, dx: Array, dy: Array, edges: int, scale: f32, out: Array) -> None:
    _each_ring(_PLAN, z, dx, dy, edges, scale, out)


@kernel
def profile_curvature(z: Array, dx: Array, dy: Array, edges: int, scale: f32, out: Array) -> None:
    _each_ring(_PROFILE, z, dx, dy, edges, scale, out)


@kernel
def curvature_of_terms(is_total: bool, is_plan: bool, scale: f32, terms: Array, out: Array) -> None:
    """From the planes p, q, a, b and c of a wider window's quadratic, which have a halo."""
    skip = (terms.shape[1] - len(out)) // 2
    kind = _TOTAL if is_total else _PLAN if is_plan else _PROFILE
    for y in range(len(out)):
        p, q, a = terms[0, y + skip][skip:], terms[1, y + skip][skip:], terms[2, y + skip][skip:]
        b, c, result = terms[3, y + skip][skip:], terms[4, y + skip][skip:], out[y]
        for x in range(result.size):
            result[x] = scale * _curvature(kind, p[x], q[x], a[x], b[x], c[x]) + f32(0)

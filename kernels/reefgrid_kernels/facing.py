"""What follows from a gradient: two planes, eastward and northward, with a halo of any width.

`sign` is -1 if it is the gradient of depths.
"""

import numpy as np

from reefgrid_kernels.jit import Array, inline, kernel

f32 = np.float32


@inline
def _rows(gradient: Array, y: int, out: Array) -> tuple[Array, Array, Array]:
    skip = (gradient.shape[1] - len(out)) // 2
    return gradient[0, y + skip][skip:], gradient[1, y + skip][skip:], out[y]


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
def slope(gradient: Array, out: Array) -> None:
    for y in range(len(out)):
        p, q, result = _rows(gradient, y, out)
        for x in range(result.size):
            result[x] = _first_quadrant_degrees(np.sqrt(p[x] * p[x] + q[x] * q[x]), f32(1))


@kernel
def aspect(sign: f32, gradient: Array, out: Array) -> None:
    """The downhill bearing in [0, 360). Flat ground divides 0 by 0, and so is NaN."""
    for y in range(len(out)):
        p, q, result = _rows(gradient, y, out)
        for x in range(result.size):
            bearing = _first_quadrant_degrees(abs(p[x]), abs(q[x]))
            bearing = f32(180) - bearing if sign * q[x] > 0 else bearing
            bearing = f32(360) - bearing if sign * p[x] > 0 else bearing
            result[x] = f32(0) if bearing == f32(360) else bearing


@kernel
def towards(east: f32, north: f32, sign: f32, gradient: Array, out: Array) -> None:
    """The cosine of the angle between downhill and a direction. Flat ground gives 0."""
    for y in range(len(out)):
        p, q, result = _rows(gradient, y, out)
        for x in range(result.size):
            rise = np.sqrt(p[x] * p[x] + q[x] * q[x])
            result[x] = f32(0) if rise == 0 else f32(0) - sign * (east * p[x] + north * q[x]) / rise


@kernel
def shade(
    east: f32, north: f32, up: f32, stretch: f32, sign: f32, gradient: Array, out: Array
) -> None:
    """1 in shadow, up to 255 where the ground faces the sun's unit vector squarely."""
    for y in range(len(out)):
        p, q, result = _rows(gradient, y, out)
        for x in range(result.size):
            a, b = sign * stretch * p[x], sign * stretch * q[x]
            cosine = (up - east * a - north * b) / np.sqrt(f32(1) + a * a + b * b)
            result[x] = f32(1) if cosine < 0 else np.rint(f32(1) + f32(254) * cosine)


@kernel
def vector_ruggedness(size: int, fewest: int, gradient: Array, out: Array) -> None:
    """One minus the length of the mean unit normal in a square window that has `fewest` or more.

    float64, because on gentle ground the result is as small as float32's rounding. The normals are
    rounded just enough that their sums are exact, and so cannot drift as the window slides.
    """
    half, width = size // 2, out.shape[1]
    skip, span = (gradient.shape[1] - len(out)) // 2 - half, width + size - 1
    rounder = 3 * 2.0 ** np.ceil(np.log2(size * size))
    # The last `size` rows of normals (east, north, up, present), and their sums down the columns.
    normals, columns = np.zeros((size, 4, span)), np.zeros((4, span))
    fresh, sums = np.empty((4, span)), np.empty((4, width))
    for y in range(len(out) + size - 1):
        p, q = gradient[0, y + skip][skip:], gradient[1, y + skip][skip:]
        for x in range(span):
            east, north = np.float64(p[x]), np.float64(q[x])
            up = 1 / np.sqrt(1 + east * east + north * north)
            missing = np.isnan(up)
            fresh[0, x] = 0.0 if missing else (east * up + rounder) - rounder
            fresh[1, x] = 0.0 if missing else (north * up + rounder) - rounder
            fresh[2, x] = 0.0 if missing else (up + rounder) - rounder
            fresh[3, x] = 0.0 if missing else 1.0
        for part in range(4):
            entering, leaving, column = fresh[part], normals[y % size, part], columns[part]
            for x in range(span):
                column[x] += entering[x] - leaving[x]
                leaving[x] = entering[x]
        if y < size - 1:
            continue
        for part in range(4):
            _sum_across(columns[part], size, sums[part])
        p, q, result = _rows(gradient, y - size + 1, out)
        for x in range(width):
            length = np.sqrt(sums[0, x] ** 2 + sums[1, x] ** 2 + sums[2, x] ** 2)
            usable = (sums[3, x] >= fewest) & (not np.isnan(p[x] + q[x]))
            result[x] = max(1 - length / sums[3, x], 0.0) if usable else np.nan


@inline
def _sum_across(values: Array, size: int, total: Array) -> None:
    """Over an odd number of neighbours, two at a time."""
    for x in range(total.size):
        total[x] = values[x]
    for offset in range(1, size, 2):
        first, second = values[offset:], values[offset + 1 :]
        for x in range(total.size):
            total[x] += first[x] + second[x]

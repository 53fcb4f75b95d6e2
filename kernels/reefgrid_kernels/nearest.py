"""Distances in a three-dimensional space: to the nearest of many segments, and between pairs."""

import numpy as np

from reefgrid_kernels.jit import Array, inline, kernel

_LEAF = 8


@inline
def _offset(segment: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    """To a place from the nearest point of a segment: its start, its run, and 1 / its length²."""
    x, y, z = x - segment[0], y - segment[1], z - segment[2]
    along = min(max((x * segment[3] + y * segment[4] + z * segment[5]) * segment[6], 0.0), 1.0)
    return x - along * segment[3], y - along * segment[4], z - along * segment[5]


@inline
def _bearing(segment: Array, x: float, y: float, z: float) -> tuple[float, float, float, float]:
    """The distance, and the direction in which it grows."""
    x, y, z = _offset(segment, x, y, z)
    distance = np.sqrt(x * x + y * y + z * z)
    scale = 1 / distance if distance > 0 else 0.0
    return distance, x * scale, y * scale, z * scale


@inline
def _radius(places: Array, box: Array, x: float, y: float, z: float) -> float:
    top, bottom, left, right = box[0], box[1], box[2], box[3]
    farthest = 0.0
    for row in range(top, bottom):
        stride = 1 if row in (top, bottom - 1) else max(right - left - 1, 1)
        for column in range(left, right, stride):
            a = places[0, row, column] - x
            b = places[1, row, column] - y
            c = places[2, row, column] - z
            squared = a * a + b * b + c * c
            farthest = np.inf if np.isnan(squared) else max(farthest, squared)
    return np.sqrt(farthest)


@kernel
def to_segments(places: Array, segments: Array, out: Array) -> None:
    """Lower each of `out`, a squared distance, to that of its (axis, row, column) place's nearest.

    The cells are quartered again and again. Each box keeps only the segments that could beat, at
    some cell in it, the one nearest to its middle. So the result is exact.
    """
    listed = np.arange(len(segments), dtype=np.int32)
    # Boxes to do: top, bottom, left, right, and the stretch of `listed` that holds their segments.
    boxes, depth = np.empty((256, 6), np.int64), 1
    boxes[0] = 0, len(out), 0, out.shape[1], 0, len(segments)
    leaf = np.empty((4, _LEAF * _LEAF))
    while depth:
        depth -= 1
        top, bottom, left, right, start, stop = boxes[depth]
        row, column = (top + bottom) // 2, (left + right) // 2
        x, y, z = places[0, row, column], places[1, row, column], places[2, row, column]
        reach = _radius(places, boxes[depth], x, y, z)
        best, least = listed[start], np.inf
        for k in range(start, stop):
            a, b, c = _offset(segments[listed[k]], x, y, z)
            if a * a + b * b + c * c < least:
                best, least = listed[k], a * a + b * b + c * c
        near, east, north, up = _bearing(segments[best], x, y, z)
        # How far the distance to the best can curve away from its tangent within the box.
        slack = min(reach * reach / (2 * near), 2 * reach) + 1e-6 if reach else 1e-6
        end = stop
        if listed.size < 2 * stop - start:
            listed = np.concatenate((listed, np.empty(listed.size, np.int32)))
        for k in range(start, stop):
            far, a, b, c = _bearing(segments[listed[k]], x, y, z)
            apart = np.sqrt((a - east) ** 2 + (b - north) ** 2 + (c - up) ** 2)
            if not far - near > apart * reach + slack:
                listed[end] = listed[k]
                end += 1
        if bottom - top <= _LEAF and right - left <= _LEAF:
            _fill_leaf(places, segments, listed[stop:end], boxes[depth], leaf, out)
            continue
        row = row if bottom - top > _LEAF else bottom
        column = column if right - left > _LEAF else right
        for upper, lower in ((top, row), (row, bottom)):
            for west, beyond in ((left, column), (column, right)):
                if upper < lower and west < beyond:
                    boxes[depth] = upper, lower, west, beyond, stop, end
                    depth += 1


@kernel
def _fill_leaf(
    places: Array, segments: Array, chosen: Array, box: Array, leaf: Array, out: Array
) -> None:
    top, left, height, width = box[0], box[2], box[1] - box[0], box[3] - box[2]
    xs, ys, zs, least = leaf[0], leaf[1], leaf[2], leaf[3]
    for i in range(height):
        for j in range(width):
            k, y, x = i * width + j, top + i, left + j
            xs[k] = places[0, y, x]
            ys[k] = places[1, y, x]
            zs[k] = places[2, y, x]
            least[k] = out[y, x]
    for index in chosen:
        s = segments[index]
        segment = s[0], s[1], s[2], s[3], s[4], s[5], s[6]
        for k in range(least.size):
            a, b, c = _offset(segment, xs[k], ys[k], zs[k])  # type: ignore[arg-type]
            squared = a * a + b * b + c * c
            least[k] = least[k] if squared >= least[k] else squared
    for i in range(height):
        for j in range(width):
            out[top + i, left + j] = least[i * width + j]


@kernel
def bin_pairs(
    places: Array, values: Array, first: int, last: int, edges: Array, out: Array
) -> None:
    """Pair the points from `first` up to `last` with all later ones. The (axis, point) places
    ascend along their first axis.

    The rows of `out` are each bin's count, summed distance and summed squared difference. A bin
    includes its upper edge, and the first also distances of 0.
    """
    xs, ys, zs, cutoff = places[0], places[1], places[2], edges[-1]
    squares, per_bin = np.empty(values.size), (edges.size - 1) / cutoff
    for i in range(first, last):
        stop = np.searchsorted(xs, xs[i] + cutoff * (1 + 1e-9), "right")
        later_x, later_y, later_z = xs[i + 1 : stop], ys[i + 1 : stop], zs[i + 1 : stop]
        for j in range(later_x.size):
            a, b, c = later_x[j] - xs[i], later_y[j] - ys[i], later_z[j] - zs[i]
            squares[j] = a * a + b * b + c * c
        for j in range(later_x.size):
            if squares[j] > cutoff * cutoff * (1 + 1e-9):
                continue
            distance = np.sqrt(squares[j])
            if distance <= cutoff:
                k = min(int(distance * per_bin), edges.size - 2)
                while distance > edges[k + 1]:
                    k += 1
                while k and distance <= edges[k]:
                    k -= 1
                out[0, k] += 1
                out[1, k] += distance
                out[2, k] += (values[i] - values[i + 1 + j]) ** 2

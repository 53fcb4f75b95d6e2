"""How much of each cell a polygon covers, and statistics weighted by that."""

import numpy as np

from reefgrid_kernels.jit import Array, inline, kernel

# The rows of the sums. One for each level follows: the area above it.
AREA, WEIGHTED, SQUARES, TOTAL, LOWEST, HIGHEST, ABOVE = range(7)


@inline
def _add_edge(x0: float, y0: float, x1: float, y1: float, changes: Array) -> None:
    """Add to each cell how much more of it than of its western neighbour lies east of the edge."""
    if y0 == y1:
        return
    sign = 1.0 if y1 > y0 else -1.0
    width = changes.shape[1] - 1
    top, bottom = max(min(y0, y1), 0.0), min(max(y0, y1), len(changes))
    for row in range(int(top), int(np.ceil(bottom))):
        upper, lower = max(top, row), min(bottom, row + 1)
        first = x0 + (upper - y0) / (y1 - y0) * (x1 - x0)
        second = x0 + (lower - y0) / (y1 - y0) * (x1 - x0)
        west, east = min(first, second), max(first, second)
        height = sign * (lower - upper)
        if east <= 0:
            changes[row, 0] += height
            continue
        if west < 0:
            changes[row, 0] += height * -west / (east - west)
        for column in range(int(max(west, 0.0)), int(min(np.floor(east) + 1, width))):
            start, stop = max(west, column), min(east, column + 1)
            part = height * (stop - start) / (east - west) if east > west else height
            beyond = part * ((start + stop) / 2 - column)
            changes[row, column] += part - beyond
            changes[row, column + 1] += beyond


@kernel
def cover(
    points: Array,
    ring_starts: Array,
    rings: Array,
    boxes: Array,
    slivers: Array,
    counts: Array,
    rows: Array,
    columns: Array,
    shares: Array,
) -> None:
    """List the cells of each polygon's box (top, bottom, left, right) that it covers by more than
    its sliver, with the exact share, and count them.

    `points` are (column, row), and `rings` gives each polygon's first ring and the one after its
    last. Holes run the other way round from outlines.
    """
    found = 0
    for polygon in range(len(boxes)):
        top, bottom, left, right = boxes[polygon]
        changes = np.zeros((bottom - top, right - left + 1))
        for ring in range(rings[polygon, 0], rings[polygon, 1]):
            for k in range(ring_starts[ring], ring_starts[ring + 1] - 1):
                x0, y0, x1, y1 = points[k, 0], points[k, 1], points[k + 1, 0], points[k + 1, 1]
                _add_edge(x0 - left, y0 - top, x1 - left, y1 - top, changes)
        before = found
        for row in range(bottom - top):
            share = 0.0
            for column in range(right - left):
                share += changes[row, column]
                if abs(share) > slivers[polygon]:
                    rows[found] = top + row
                    columns[found] = left + column
                    shares[found] = abs(share)
                    found += 1
        counts[polygon] = found - before


@kernel
def sum_zones(
    values: Array,
    starts: Array,
    cells: Array,
    shares: Array,
    areas: Array,
    levels: Array,
    out: Array,
) -> None:
    """Fill the (row, step, zone) sums from (step, cell) values, listed zone after zone."""
    for step in range(len(values)):
        row = values[step]
        for zone in range(starts.size - 1):
            area = weighted = squares = total = 0.0
            lowest, highest = np.inf, -np.inf
            out[ABOVE:, step, zone] = 0
            for k in range(starts[zone], starts[zone + 1]):
                value = np.float64(row[cells[k]])
                if not np.isnan(value):
                    area += areas[k]
                    weighted += areas[k] * value
                    squares += areas[k] * value * value
                    total += shares[k] * value
                    lowest, highest = min(lowest, value), max(highest, value)
                    for level in range(levels.size):
                        out[ABOVE + level, step, zone] += areas[k] * (value > levels[level])
            out[AREA, step, zone], out[WEIGHTED, step, zone] = area, weighted
            out[SQUARES, step, zone], out[TOTAL, step, zone] = squares, total
            out[LOWEST, step, zone], out[HIGHEST, step, zone] = lowest, highest


@kernel
def rank_zones(values: Array, starts: Array, areas: Array, shares: Array, out: Array) -> None:
    """Fill (row, step, zone) `out` from the zones' own (step, cell) values, sorted with NaN last
    within each zone, as are the (step, cell) `areas`.

    A row for each of `shares`: the lowest value with that share of the area at or below it. The
    last row is the value with the most area, the lowest of any that tie.
    """
    for step in range(len(values)):
        for zone in range(starts.size - 1):
            cut = slice(starts[zone], starts[zone + 1])
            ordered, weights = values[step][cut], areas[step][cut]
            whole = 0.0
            for k in range(ordered.size):
                whole += 0.0 if np.isnan(ordered[k]) else weights[k]
            out[:, step, zone] = np.nan
            below = same = most = 0.0
            for k in range(ordered.size):
                if np.isnan(ordered[k]):
                    break
                below += weights[k]
                same = same + weights[k] if k and ordered[k] == ordered[k - 1] else weights[k]
                if same > most + 1e-9 * whole:
                    most, out[-1, step, zone] = same, ordered[k]
                for row in range(shares.size):
                    if np.isnan(out[row, step, zone]) and below >= (shares[row] - 1e-9) * whole:
                        out[row, step, zone] = ordered[k]

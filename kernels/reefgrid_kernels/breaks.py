"""Finding classes, and measuring them."""

import numpy as np

from reefgrid_kernels.jit import Array, inline, kernel


@inline
def _key(bits: np.int32) -> int:
    """An integer in the same order as the float32 with these bits. Both zeros are 0."""
    key = int(bits) ^ 0x7FFFFFFF if bits < 0 else int(bits)
    return 0 if key == -1 else key


@kernel
def order_keys(values: Array, out: Array) -> None:
    for index, bits in enumerate(values.view(np.int32)):
        out[index] = _key(bits)


@kernel
def count_in_bins(
    values: Array, edges: Array, firsts: Array, shift: int, counts: Array, ends: Array, used: Array
) -> int:
    """Count float32 values in bins of 2 ** `shift` keys, and note each bin's extremes in `ends`.

    `edges` are ascending keys that part gaps and ranges by turns, and `firsts` has each range's
    first bin. The bins that come into use are listed in `used`, and their number is returned.
    """
    n_used = at = 0
    for index, bits in enumerate(values.view(np.int32)):
        key, value = _key(bits), values[index]
        if not edges[at] <= key < edges[at + 1]:
            at, beyond = 0, edges.size - 1
            while beyond - at > 1:
                middle = (at + beyond) // 2
                at, beyond = (middle, beyond) if edges[middle] <= key else (at, middle)
        if at & 1:
            which = firsts[at >> 1] + (key - edges[at] >> shift)
            if counts[which] == 0:
                ends[which, 0] = ends[which, 1] = value
                used[n_used] = which
                n_used += 1
            counts[which] += 1
            ends[which, 0], ends[which, 1] = min(ends[which, 0], value), max(ends[which, 1], value)
    return n_used


@kernel
def natural_breaks(counts: Array, sums: Array, out: Array) -> None:
    """How many of the ascending values lie below each break. `counts` and `sums` are their running
    totals, from 0.

    This is Fisher's exact programme. The least squared deviation within classes is the greatest sum
    of (sum² / count). A class's best start never moves back as its end moves on, so each layer is
    found by halving.
    """
    n = counts.size - 1
    best, starts = sums * sums / np.maximum(counts, 1), np.zeros((out.size, n + 1), np.int32)
    for layer in range(out.size):
        earlier, best = best, np.full(n + 1, -np.inf)
        spans = [(layer + 2, n, layer + 1, n - 1)]
        while spans:
            first, last, lowest, highest = spans.pop()
            end = (first + last) // 2
            for start in range(lowest, min(highest, end - 1) + 1):
                total, count = sums[end] - sums[start], counts[end] - counts[start]
                score = earlier[start] + total**2 / count
                if score > best[end]:
                    best[end], starts[layer, end] = score, start
            if first < end:
                spans.append((first, end - 1, lowest, int(starts[layer, end])))
            if end < last:
                spans.append((end + 1, last, int(starts[layer, end]), highest))
    end = n
    for layer in range(out.size - 1, -1, -1):
        end = out[layer] = starts[layer, end]


@kernel
def tally(values: Array, areas: Array, cells: Array, metres: Array) -> float:
    """Add up each whole number's cells and area, from the middle of `cells` and `metres`.

    Returns the first value that is no such number, or NaN.
    """
    zero = cells.size // 2
    for row in range(len(values)):
        column, line = 0, values[row]
        while column < line.size:
            value, start, area = line[column], column, areas[row, column]
            column += 1
            if np.isnan(value):
                continue
            if value != np.rint(value) or abs(value) >= zero:
                return value
            while column < line.size and line[column] == value:
                area += areas[row, column]
                column += 1
            cells[zero + int(value)] += column - start
            metres[zero + int(value)] += area
    return np.nan

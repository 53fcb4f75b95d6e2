"""Random choices that do not depend on how a raster is cut up, and dealing groups into folds."""

import numpy as np

from reefgrid_kernels.jit import Array, kernel


@kernel
def cell_chances(first: int, width: int, seed: int, out: Array) -> None:
    """A uniform number for each cell of a window, by a hash (SplitMix64) of its place in the grid.

    The window's `first` cell is counted row by row over a grid of this `width`.
    """
    offset = (np.uint64(seed) << np.uint64(40)) + np.uint64((seed >> 24) + 1 + first)
    for row in range(len(out)):
        for column in range(out.shape[1]):
            bits = (offset + np.uint64(row * width + column)) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            out[row, column] = ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def deal_groups(shares: Array, sizes: Array, count: int, folds: Array) -> None:
    """Give each group in turn to the fold that has least of its outcomes, and then fewest rows.

    `shares` is each (group, outcome)'s share of all the rows with that outcome.
    """
    held, rows = np.zeros((count, shares.shape[1])), np.zeros(count)
    for group in range(len(shares)):
        best, least = 0, np.inf
        for fold in range(count):
            overlap = 0.0
            for outcome in range(shares.shape[1]):
                overlap += held[fold, outcome] * shares[group, outcome]
            is_tied = abs(overlap - least) <= 1e-9 * overlap
            if rows[fold] < rows[best] if is_tied else overlap < least:
                best, least = fold, overlap
        folds[group] = best
        rows[best] += sizes[group]
        for outcome in range(shares.shape[1]):
            held[best, outcome] += shares[group, outcome]

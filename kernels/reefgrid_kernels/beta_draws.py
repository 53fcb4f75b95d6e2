"""What each of a beta regression's draws predicts for each cell."""

import numpy as np

from reefgrid_kernels.elementary import exp
from reefgrid_kernels.jit import Array, fused_kernel

# Beyond this, the mean is 0 or 1 for any purpose.
_MOST_LINK = 30.0


@fused_kernel
def drawn_links(
    dense: Array, effects: Array, paths: Array, places: Array, shares: Array, out: Array
) -> None:
    """Each (cell, draw) link, from (column, cell) values and (column, draw) effects.

    Each process adds a value between two (place, draw) rows of `paths`.
    """
    whole = len(dense) - len(dense) % 4
    for cell in range(len(out)):
        total = out[cell]
        total[:] = 0
        # Four columns at a time, so that the totals are loaded and stored less often.
        for at in range(0, whole, 4):
            a, b, c, d = effects[at], effects[at + 1], effects[at + 2], effects[at + 3]
            xa, xb = dense[at, cell], dense[at + 1, cell]
            xc, xd = dense[at + 2, cell], dense[at + 3, cell]
            for draw in range(total.size):
                total[draw] += xa * a[draw] + xb * b[draw] + xc * c[draw] + xd * d[draw]
        for at in range(whole, len(dense)):
            a, xa = effects[at], dense[at, cell]
            for draw in range(total.size):
                total[draw] += xa * a[draw]
        for process in range(len(places)):
            place, share = places[process, cell], shares[process, cell]
            a, b = paths[place], paths[place + 1]
            for draw in range(total.size):
                total[draw] += a[draw] + share * (b[draw] - a[draw])


@fused_kernel
def expected(links: Array, odds_low: Array, odds_high: Array) -> None:
    """Turn (cell, draw) links into the mean response, zeros and ones included, in place."""
    for cell in range(len(links)):
        row = links[cell]
        for draw in range(row.size):
            against = exp(-min(max(np.float64(row[draw]), -_MOST_LINK), _MOST_LINK))
            low, high = 1 + against * odds_low[draw], 1 + against * odds_high[draw]
            row[draw] = (low * against + high) / (low * high * (1 + against))

"""Reductions over time that take in a block of steps at once."""

import numpy as np

from reefgrid_kernels.jit import Array, kernel

MAX, MIN, SUM = range(3)


@kernel
def fold_steps(
    values: Array, how: int, before: Array, count_before: Array, after: Array, count: Array
) -> None:
    """Fold (step, cell) values into running results, counting those that are not NaN."""
    n_steps, n_cells = values.shape
    for start in range(0, n_cells, 2048):
        stop = min(start + 2048, n_cells)
        result, seen = after[start:stop], count[start:stop]
        result_before, seen_before = before[start:stop], count_before[start:stop]
        for cell in range(result.size):
            result[cell] = result_before[cell]
            seen[cell] = seen_before[cell]
        for step in range(n_steps):
            row = values[step][start:stop]
            for cell in range(result.size):
                value, so_far = row[cell], result[cell]
                present = not np.isnan(value)
                seen[cell] += present
                if how == MAX:
                    result[cell] = value if value > so_far else so_far
                elif how == MIN:
                    result[cell] = value if value < so_far else so_far
                else:
                    result[cell] = so_far + value if present else so_far

"""Reading (step, row, column) rasters at arbitrary places.

Places are fractional rows and columns of the whole grid, counted from its north-west corner, so
cell (0, 0) has its centre at (0.5, 0.5). `corner` is the whole-grid index of the first cell of
`values`. Results therefore do not depend on how the grid was cut up.
"""

import numpy as np

from reefgrid_kernels.jit import Array, inline, kernel


@inline
def _value(values: Array, step: int, y: int, x: int) -> float:
    inside = 0 <= y < values.shape[1] and 0 <= x < values.shape[2]
    return values[step, y, x] if inside else np.nan


@inline
def _bilinear(
    values: Array, step: int, row: float, column: float, corner: tuple[int, int]
) -> float:
    """The weighted mean of those of the four nearest cells that have a value."""
    top, left = np.floor(row - 0.5), np.floor(column - 0.5)
    down, right = row - 0.5 - top, column - 0.5 - left
    y, x = int(top) - corner[0], int(left) - corner[1]
    total = weights = 0.0
    for i in range(2):
        for j in range(2):
            value = _value(values, step, y + i, x + j)
            if not np.isnan(value):
                weight = (down if i else 1 - down) * (right if j else 1 - right)
                total += weight * value
                weights += weight
    return total / weights


@kernel
def interpolate(
    values: Array,
    corner: tuple[int, int],
    steps: Array,
    rows: Array,
    columns: Array,
    bilinear: bool,
    dx: Array,
    dy: Array,
    reach: float,
    out: Array,
    distances: Array,
) -> None:
    """Read each place at its step. `steps` and `distances` may have length 1 for all places.

    A place on a nodata cell has a value only if some cell's centre within `reach` has one, and
    `distances` says how far that is. `dx` and `dy` are the rows' cell sizes in the same unit.
    """
    for place in range(out.size):
        row, column = rows[place], columns[place]
        step = steps[min(place, steps.size - 1)]
        value = distance = np.nan
        if not np.isnan(row + column):
            y, x = int(np.floor(row)) - corner[0], int(np.floor(column)) - corner[1]
            value, distance = _value(values, step, y, x), 0.0
            if np.isnan(value) and reach > 0 and 0 <= y < dx.size:
                distance = np.inf
                up, across = int(reach / dy[y] + 0.5), int(min(reach / dx[y] + 0.5, 1e6))
                for i in range(max(y - up, 0), min(y + up + 1, values.shape[1])):
                    south = (i + corner[0] + 0.5 - row) * dy[y]
                    for j in range(max(x - across, 0), min(x + across + 1, values.shape[2])):
                        if not np.isnan(values[step, i, j]):
                            east = (j + corner[1] + 0.5 - column) * dx[y]
                            away = np.sqrt(south * south + east * east)
                            if away < distance and away <= reach:
                                value, distance = values[step, i, j], away
            if np.isnan(value):
                distance = np.nan
            elif bilinear:
                smooth = _bilinear(values, step, row, column, corner)
                value = value if np.isnan(smooth) else smooth
        out[place] = value
        distances[min(place, distances.size - 1)] = distance


@kernel
def cover(
    values: Array,
    corner: tuple[int, int],
    rows: Array,
    columns: Array,
    heights: Array,
    widths: Array,
    mode: bool,
    out: Array,
) -> None:
    """The area-weighted mean or mode of the 2-D `values` under boxes centred on the places.

    The smallest value wins a tied mode.
    """
    classes, areas = np.empty(values.size if mode else 0), np.empty(values.size if mode else 0)
    for place in range(out.size):
        top, bottom = rows[place] - heights[place] / 2, rows[place] + heights[place] / 2
        left, right = columns[place] - widths[place] / 2, columns[place] + widths[place] / 2
        out[place] = np.nan
        if np.isnan(top + left):
            continue
        total = covered = 0.0
        n_classes = 0
        last_row = min(int(np.ceil(bottom)), corner[0] + values.shape[0])
        last_column = min(int(np.ceil(right)), corner[1] + values.shape[1])
        for i in range(max(int(np.floor(top)), corner[0]), last_row):
            tall = min(bottom, i + 1.0) - max(top, float(i))
            for j in range(max(int(np.floor(left)), corner[1]), last_column):
                wide = min(right, j + 1.0) - max(left, float(j))
                value = values[i - corner[0], j - corner[1]]
                if np.isnan(value) or min(tall, wide) < 1e-6:  # A sliver is rounding error.
                    continue
                total += tall * wide * value
                covered += tall * wide
                if mode:
                    k = 0
                    while k < n_classes and classes[k] != value:
                        k += 1
                    if k == n_classes:
                        classes[k], areas[k] = value, 0.0
                        n_classes += 1
                    areas[k] += tall * wide
        out[place] = total / covered
        largest = 0.0
        for k in range(n_classes):
            if areas[k] > largest + 1e-6 or (areas[k] > largest - 1e-6 and classes[k] < out[place]):
                out[place], largest = classes[k], areas[k]


@kernel
def refine_lattice(lattice: Array, spacing: int, corner: tuple[int, int], out: Array) -> None:
    """Interpolate values known at every `spacing`-th cell. `out` starts `corner` cells in."""
    between = np.empty(lattice.shape[1])
    for y in range(out.shape[0]):
        i, down = divmod(y + corner[0], spacing)
        for j in range(between.size):
            change = lattice[i + 1, j] - lattice[i, j] if down else 0.0
            between[j] = lattice[i, j] + change * (down / spacing)
        j, right = divmod(corner[1], spacing)
        for x in range(out.shape[1]):
            change = between[j + 1] - between[j] if right else 0.0
            out[y, x] = between[j] + change * (right / spacing)
            right += 1
            if right == spacing:
                j, right = j + 1, 0

"""Reading (step, row, column) rasters at arbitrary places.

Places are fractional rows and columns of the whole grid, counted from its north-west corner, so
cell (0, 0) has its centre at (0.5, 0.5). `corner` is the whole-grid index of the first cell of
`values`. Results therefore do not depend on how the grid was cut up.
"""

import numpy as np

from reefgrid_kernels.jit import Array, inline, kernel

_LANES = 32
_FEW_STEPS = 3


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


@inline
def _keys(share: float) -> tuple[float, float, float, float]:
    """Keys's cubic convolution with a = -1/2, as GDAL's: exact on quadratics."""
    rest = 1 - share
    return (
        -0.5 * share * rest * rest,
        1 + share * share * (1.5 * share - 2.5),
        1 + rest * rest * (1.5 * rest - 2.5),
        -0.5 * rest * share * share,
    )


@kernel
def _cubic(values: Array, step: int, row: float, column: float, corner: tuple[int, int]) -> float:
    """Bilinear instead, if any of the sixteen cells is missing."""
    top, left = np.floor(row - 0.5), np.floor(column - 0.5)
    down, across = _keys(row - 0.5 - top), _keys(column - 0.5 - left)
    total = 0.0
    y, x = int(top) - 1 - corner[0], int(left) - 1 - corner[1]
    for i in range(4):
        for j in range(4):
            total += down[i] * across[j] * _value(values, step, y + i, x + j)
    return _bilinear(values, step, row, column, corner) if np.isnan(total) else total


@kernel
def interpolate(
    values: Array,
    corners: Array,
    steps: Array,
    rows: Array,
    columns: Array,
    degree: int,
    dx: Array,
    dy: Array,
    reach: float,
    out: Array,
    distances: Array,
) -> None:
    """Read each place at its step. `corners`, `steps` and `distances` may have one for all.

    `degree` is 0 for the nearest cell, 1 for bilinear and 3 for cubic.
    A place on a nodata cell has a value only if some cell's centre within `reach` has one, and
    `distances` says how far that is. `dx` and `dy` are the cell sizes of the whole grid's rows.
    """
    for place in range(out.size):
        row, column = rows[place], columns[place]
        step = steps[min(place, steps.size - 1)]
        which = min(place, len(corners) - 1)
        corner = corners[which, 0], corners[which, 1]
        value = distance = np.nan
        if not np.isnan(row + column):
            y, x = int(np.floor(row)) - corner[0], int(np.floor(column)) - corner[1]
            value, distance = _value(values, step, y, x), 0.0
            if np.isnan(value) and reach > 0 and 0 <= row < dx.size:
                distance, wide, tall = np.inf, dx[int(row)], dy[int(row)]
                up, across = int(reach / tall + 0.5), int(min(reach / wide + 0.5, 1e6))
                for i in range(max(y - up, 0), min(y + up + 1, values.shape[1])):
                    south = (i + corner[0] + 0.5 - row) * tall
                    for j in range(max(x - across, 0), min(x + across + 1, values.shape[2])):
                        if not np.isnan(values[step, i, j]):
                            east = (j + corner[1] + 0.5 - column) * wide
                            away = np.sqrt(south * south + east * east)
                            # The lower value settles a tie, so that tiles can be merged alike.
                            is_lower = away == distance and values[step, i, j] < value
                            if (away < distance or is_lower) and away <= reach:
                                value, distance = values[step, i, j], away
            if np.isnan(value):
                distance = np.nan
            elif degree:
                if degree == 3:
                    smooth = _cubic(values, step, row, column, corner)
                else:
                    smooth = _bilinear(values, step, row, column, corner)
                value = value if np.isnan(smooth) else smooth
        out[place] = value
        distances[min(place, distances.size - 1)] = distance


@kernel
def cut_patches(values: Array, steps: Array, corners: Array, out: Array) -> None:
    """Copy the cells from each corner of `values` on, at its step. Those beyond it are NaN."""
    for place in range(len(out)):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                y, x = corners[place, 0] + i, corners[place, 1] + j
                out[place, i, j] = _value(values, steps[place], y, x)


@kernel
def merge_patches(patches: Array, places: Array, out: Array) -> None:
    """Copy the cells that have a value into the patches of `out` at `places`."""
    for index, place in enumerate(places):
        source, target = patches[index].ravel(), out[place].ravel()
        for cell in range(source.size):
            target[cell] = target[cell] if np.isnan(source[cell]) else source[cell]


@inline
def _terms(values: Array) -> Array:
    """(row, column, term): each step's value or 0, then whether each step has one."""
    n_steps, height, width = values.shape
    terms = np.empty((height, width, 2 * n_steps), np.float32)
    for y in range(height):
        for step in range(n_steps):
            for x in range(width):
                is_known = not np.isnan(values[step, y, x])
                terms[y, x, step] = values[step, y, x] if is_known else 0
                terms[y, x, n_steps + step] = is_known
    return terms


@kernel
def inverse_distance(
    values: Array,
    corner: tuple[int, int],
    rows: Array,
    columns: Array,
    dx: Array,
    dy: Array,
    reach: float,
    fills: bool,
    out: Array,
) -> None:
    """Fill (step, place) `out` with means weighted by the inverse square of the distance, over each
    place's own cell and those whose centres are within `reach`.

    Unless it `fills`, a place on a nodata cell has no value. Consecutive places in one cell share
    their neighbours, so they are weighed together: in vectors of places, or of steps if more.
    """
    n_steps, first = len(values), 0
    terms = _terms(values if n_steps > _FEW_STEPS else values[:0])
    south, east, weight = np.zeros(_LANES), np.zeros(_LANES), np.empty(_LANES)
    by_place, by_term = np.empty((_LANES, 2 * n_steps)), np.empty((2 * n_steps, _LANES))
    while first < rows.size:
        top, left, count = np.floor(rows[first]), np.floor(columns[first]), 1
        if np.isnan(top + left):
            out[:, first] = np.nan
            first += 1
            continue
        while count < min(_LANES, rows.size - first):
            if np.floor(rows[first + count]) != top or np.floor(columns[first + count]) != left:
                break
            count += 1
        y, x = int(top) - corner[0], int(left) - corner[1]
        wide, tall = dx[int(top)], dy[int(top)]
        for k in range(count):
            south[k] = (rows[first + k] - top - 0.5) * tall
            east[k] = (columns[first + k] - left - 0.5) * wide
        is_long = n_steps > _FEW_STEPS and 2 * n_steps > count
        lanes = count if is_long or count < 4 else _LANES
        if is_long:
            by_place[:count] = 0
        else:
            by_term[:, :lanes] = 0
        up, across = int(reach / tall + 0.5), int(min(reach / wide + 0.5, 1e6))
        for i in range(max(y - up, 0), min(y + up + 1, values.shape[1])):
            for j in range(max(x - across, 0), min(x + across + 1, values.shape[2])):
                # With a margin, so that a centre at exactly the reach always counts.
                limit = np.inf if i == y and j == x else reach * reach * (1 + 1e-9)
                for k in range(lanes):
                    squared = ((i - y) * tall - south[k]) ** 2 + ((j - x) * wide - east[k]) ** 2
                    weight[k] = 1 / max(squared, 1e-30) if squared <= limit else 0.0
                if is_long:
                    for k in range(count):
                        share = weight[k]
                        for term in range(2 * n_steps if share else 0):
                            by_place[k, term] += share * terms[i, j, term]
                    continue
                for step in range(n_steps):
                    value = np.float64(values[step, i, j])
                    total, so_far = by_term[step], by_term[n_steps + step]
                    if not np.isnan(value):
                        for k in range(lanes):
                            total[k] += weight[k] * value
                            so_far[k] += weight[k]
        for step in range(n_steps):
            is_left = not fills and np.isnan(_value(values, step, y, x))
            for k in range(count):
                if is_long:
                    mean = by_place[k, step] / by_place[k, n_steps + step]
                else:
                    mean = by_term[step, k] / by_term[n_steps + step, k]
                out[step, first + k] = np.nan if is_left else mean
        first += count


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

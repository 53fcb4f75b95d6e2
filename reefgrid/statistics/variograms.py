"""The empirical semivariogram."""

import functools
import itertools
import logging
import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from reefgrid.errors import InputError
from reefgrid.grid.space import Space
from reefgrid.grid.units import parse_length
from reefgrid.grid.window import Window
from reefgrid.models.model import Model
from reefgrid.spatial.distribution import cell_chances, summary_of, survey
from reefgrid.spatial.place_tables import with_files
from reefgrid.statistics.observations import Observations
from reefgrid.tiling.layer import Layer, require_static
from reefgrid.tiling.operation import (
    Raster,
    Table,
    as_layer,
    is_raster,
    is_rehearsing,
    operation,
    rehearsed,
)
from reefgrid.tiling.scheduler import run_tasks
from reefgrid.tiling.tasks import Task
from reefgrid_kernels import nearest
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_MOST_BINS = 10_000
_POINTS_PER_TASK = 512


@operation
@rehearsed
def variogram(
    data: Table | Raster,
    *,
    value: str | None = None,
    model: Model | None = None,
    cutoff: float | str | None = None,
    width: float | str | None = None,
    max_points: int = 50_000,
) -> Table:
    """Half the mean squared difference of all pairs, in bins of distance. Computes at once.

    Each bin that has `pairs` is a row, with their mean `distance_m` and their `semivariance`.

    Parameters
    ----------
    data
        A table with shapes, or a static raster.
    value, model
        For a table, as for `autocorrelation`.
    cutoff, width
        The last bin's end and each bin's width, in metres or as lengths. By default a third of the
        data's diagonal, and a fifteenth of that, as in gstat.
    max_points
        Of more points or cells than this, about so many are drawn at random, the same each time.
    """
    last = None if cutoff is None else parse_length(cutoff, "cutoff")
    step = None if width is None else parse_length(width, "width")
    if max_points < 100 or 0 in (last, step):
        raise InputError("`cutoff` and `width` must be above 0, and `max_points` at least 100.")
    layer = as_layer(data, "data") if is_raster(data) else None
    if layer and (value is not None or model is not None):
        raise InputError(
            "`value` and `model` apply to a table, and `data` is a raster. Leave them out.", "data"
        )
    found = _cells(layer, max_points) if layer else Observations.of(data, value, model, "data")
    most = max_points if layer is None else math.inf  # A raster's cells are already drawn.
    sums = np.ones((3, 3)) if is_rehearsing() else _binned(found, last, step, most)
    pairs, distances, squares = sums[:, sums[0] > 0]
    if not pairs.size:
        raise InputError("No two points are within the `cutoff`. Widen it.", "cutoff")
    columns = {
        "distance_m": found.space.over_ground(distances / pairs),
        "semivariance": squares / pairs / 2,
        "pairs": pairs.astype(int),
    }
    return with_files(pd.DataFrame(columns), data, [x for x in (layer, model) if x])


def _cells(layer: Layer, most: int) -> Observations:
    require_static(layer, "data")
    grid = layer.grid.require_regular(layer, "data")
    count = summary_of(layer, "data").n
    numbers = values = np.arange(0)
    if not is_rehearsing():
        per_block = functools.partial(_draw, grid.width, most / count)
        numbers, values = survey([layer], per_block, _joined, "cells", most, copies=14)
    if count > most:
        logger.info("The variogram of '%s' uses %d of its %d cells.", layer, numbers.size, count)
    space = Space.of(grid)
    rows, columns = np.divmod(numbers, grid.width)
    places = space.places(*grid.coordinates(rows + 0.5, columns + 0.5), grid.wkt)
    return Observations(space, places.T, values.astype(float), numbers)


def _draw(
    width: int, share: float, window: Window, steps: Array, block: Array
) -> tuple[Array, Array]:
    rows, columns = np.nonzero(~np.isnan(block[0]) & (cell_chances(window, width, 0) < share))
    return (rows + window.top) * width + columns + window.left, block[0, rows, columns]


def _joined(parts: Iterable[tuple[Array, Array]]) -> list[Array]:
    numbers, values = map(np.concatenate, zip(*parts, strict=True))
    return [np.sort(numbers), values[np.argsort(numbers)]]


def _binned(found: Observations, cutoff: float | None, width: float | None, most: float) -> Array:
    count = found.values.size
    chosen = cell_chances(Window(0, 1, 0, count), count, 0)[0] < most / count
    if not chosen.all():
        logger.info("The variogram uses %d of the %d points.", chosen.sum(), chosen.size)
    places, values = found.places[chosen], found.values[chosen]
    extents = np.ptp(places, axis=0)
    cutoff = cutoff or max(float(found.space.over_ground(np.linalg.norm(extents))) / 3, 1e-3)
    width = width or cutoff / 15
    if cutoff / width > _MOST_BINS:
        raise InputError(
            f"Bins of {width:g} m up to {cutoff:g} m are over {_MOST_BINS}. Widen `width`.", "width"
        )
    starts = width * np.arange(math.ceil(cutoff / width - 1e-9))
    edges = found.space.straight(np.append(starts, cutoff))
    # Sorted along the longest axis, most pairs beyond the cutoff are never looked at.
    order = np.argsort(places[:, extents.argmax()], kind="stable")
    places = np.roll(places[order], -extents.argmax(), axis=1).T.copy()
    values = values[order]

    def pair(first: int, last: int) -> Array:
        sums = np.zeros((3, edges.size - 1))
        nearest.bin_pairs(places, values, first, last, edges, sums)
        return sums

    spans = itertools.pairwise([*range(0, values.size, _POINTS_PER_TASK), values.size])
    return np.asarray(sum(run_tasks(Task(pair, *span) for span in spans)))

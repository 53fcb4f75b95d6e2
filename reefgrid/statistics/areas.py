"""How much of a raster each class covers."""

import functools
from collections.abc import Iterable

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.areas import cell_areas
from reefgrid.grid.grid import Grid
from reefgrid.grid.window import Window
from reefgrid.spatial.distribution import survey
from reefgrid.tiling import blocks
from reefgrid.tiling.operation import Raster, Table, as_layer, is_rehearsing, operation, rehearsed
from reefgrid_kernels import breaks as kernels
from reefgrid_kernels.jit import Array


@operation
@rehearsed
def class_areas(raster: Raster) -> Table:
    """Each class's `cells`, true `km2`, and `percent` of the area with a value. Computes at once.

    A time series has these rows for each date.

    Parameters
    ----------
    raster
        Classes, a mask, or other whole numbers of up to 32767 either way.
    """
    import pandas as pd

    from reefgrid.spatial.place_tables import by_place_and_step, require_room, with_files

    layer = as_layer(raster, "raster")
    grid = layer.grid.require_regular(layer, "raster")
    rows = np.empty((4, 0))
    if not is_rehearsing():
        per_block = functools.partial(_tally, repr(layer), grid)
        (rows,) = survey([layer], per_block, _joined, "areas", copies=12)
    names = dict(layer.meaning.labels) if layer.meaning.kind == "classes" else {}
    always_listed = [0, 1] if layer.meaning.kind == "mask" else list(names)
    codes = np.union1d(rows[1], always_listed).astype(int)
    table = pd.DataFrame({"class": codes, "label": [names.get(x, "") for x in codes.tolist()]})
    require_room(table, layer.steps.size, 3)
    columns = _totals(rows, layer.steps.size, codes)
    if layer.times:
        table = by_place_and_step(table, layer.times, columns)
    else:
        table = table.assign(**{name: each[0] for name, each in columns.items()})
    return with_files(table, None, [layer])


def _totals(rows: Array, n_steps: int, codes: Array) -> dict[str, Array]:
    """The (step, class) columns, from the rows of every `_tally`."""
    cells, metres = np.zeros((2, n_steps, codes.size))
    at = rows[0].astype(int), np.searchsorted(codes, rows[1])
    np.add.at(cells, at, rows[2])
    np.add.at(metres, at, rows[3])
    with np.errstate(invalid="ignore"):
        percent = 100 * metres / metres.sum(axis=1, keepdims=True)
    # Rounded, since the last digits depend on the order of the tiles.
    return {
        "cells": cells.astype(int),
        "km2": (metres / 1e6).astype(np.float32),
        "percent": percent.astype(np.float32),
    }


def _tally(name: str, grid: Grid, window: Window, steps: Array, block: Array) -> Array:
    """Rows of steps, classes, cells and square metres."""
    found = [np.empty((4, 0))]
    areas = cell_areas(grid, np.arange(*window[:2])[:, None], np.arange(*window[2:]))
    each_area = np.broadcast_to(areas, window.shape)
    cells, metres = np.zeros(2**16, np.int64), np.zeros(2**16)
    for step, frame in zip(steps, block, strict=True):
        if not np.isnan(odd := kernels.tally(blocks.dense(frame), each_area, cells, metres)):
            message = f"'{name}' holds {odd:g}, which is not a class."
            raise InputError(f"{message} Cut it into some with `classify`.", "raster")
        seen = np.flatnonzero(cells > 0)
        found.append(np.array([np.full(seen.size, step), seen - 2**15, cells[seen], metres[seen]]))
        cells[seen] = metres[seen] = 0
    return np.concatenate(found, axis=1)


def _joined(parts: Iterable[Array]) -> list[Array]:
    return [np.concatenate([np.empty((4, 0)), *parts], axis=1)]

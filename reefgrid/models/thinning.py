"""Keeping one survey for each cell of a grid."""

import logging
from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import pandas as pd

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.io.tables.columns import require_columns
from reefgrid.io.tables.points import xy
from reefgrid.models.training import numbers_of
from reefgrid.spatial import place_tables
from reefgrid.spatial.interpolation import Interpolator, snapped
from reefgrid.spatial.sampling import as_points
from reefgrid.tiling.operation import Raster, Table, as_layer, operation
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


def cells_of(points: gpd.GeoDataFrame, grid: Grid) -> Array:
    """Each point's cell, counted row by row, or -1 if it has none."""
    rows, columns = grid.locate(*xy(points), points.crs.to_wkt())
    rows, columns = snapped(rows), grid.nearest_turn(snapped(columns))
    is_off = Interpolator(grid, 0, 0).off_grid(rows, columns)
    cells = np.floor(rows) * grid.width + np.floor(columns) % grid.width
    return np.where(is_off, -1, cells).astype(np.int64)


@operation
def thin(
    points: Table, *, like: Raster, response: str | None = None, by: Sequence[str] = ()
) -> Table:
    """Keep one record for each cell of a grid. Any presence wins, and then the first row.

    A column `records` says how many rows each stands for. Rows off the grid are counted in the log.

    Parameters
    ----------
    points
        A table of points.
    like
        The raster whose cells decide.
    response
        A column or an expression. The row with the highest value is kept, so thin each species
        by its own.
    by
        Columns, such as the year, for each value of which a cell keeps a record.
    """
    table = as_points(points)
    layer = as_layer(like, "like")
    cells = cells_of(table, layer.grid)
    if len(table) and (cells < 0).all():
        raise InputError(
            f"No point lies on '{layer}', which is {layer.grid}. Check their `crs`.", "points"
        )
    ranks = np.zeros(len(table))
    if response is not None:
        ranks = np.nan_to_num(numbers_of(table, response, "response"), nan=np.finfo(float).min)
    keys = [cells, *(pd.factorize(table[name])[0] for name in require_columns(table, by, "by"))]
    is_on = cells >= 0
    sharing = pd.Series(ranks)[is_on].groupby([key[is_on] for key in keys], sort=False)
    kept = sharing.size().set_axis(sharing.idxmax()).sort_index()
    name = "records_in_cell" if "records" in table else "records"
    result = table.iloc[kept.index].assign(**{name: kept.to_numpy()}).reset_index(drop=True)
    result.attrs = dict(points.attrs)
    n_off = int((~is_on).sum())
    off = f", and {n_off} are off '{layer}' or have no place" if n_off else ""
    logger.log(
        logging.WARNING if n_off else logging.INFO,
        "Thinning keeps %d of %d rows: %d share a cell%s.",
        len(result),
        len(table),
        is_on.sum() - len(result),
        off,
    )
    return place_tables.with_files(result, points, [layer])

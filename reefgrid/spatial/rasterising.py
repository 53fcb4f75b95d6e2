"""Shapes as rasters."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import shapely

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.io.tables.columns import as_text, require_columns
from reefgrid.spatial.burning import burn
from reefgrid.spatial.place_tables import with_shapes
from reefgrid.spatial.shapes import Parts, on_grid, valid_parts
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Constant, Mapped
from reefgrid.tiling.operation import Raster, Table, as_layer, operation
from reefgrid_kernels.jit import Array

_MOST_CLASSES = 32767


@operation
def rasterize(
    shapes: Table,
    *,
    like: Raster,
    column: str | None = None,
    fill: float | None = None,
    all_touched: bool = False,
    overlap: Literal["last", "first", "max", "min"] = "last",
) -> Layer:
    """Draw a table's polygons, lines or points on a raster's grid.

    Parameters
    ----------
    shapes
        A table with shapes, in any CRS.
    like
        A raster whose grid is wanted. Its values are not read.
    column
        The values to draw. Text becomes classes from 1, in alphabetical order. Without it, the
        result is a mask: 1 on the shapes, and 0 off them.
    fill
        The value off the shapes. With `column` it is nodata by default.
    all_touched
        Whether a shape takes every cell that it touches. Otherwise a polygon takes those whose
        centres it holds.
    overlap
        Which row wins a cell that several share. `max` lets any presence win.
    """
    table = with_shapes(shapes, "shapes")
    grid = as_layer(like, "like").grid.require_regular("like", "like")
    values, meaning = _values(table, column)
    parts = on_grid(grid, valid_parts(table.geometry), table.crs)
    if not parts.owners.size:
        raise InputError(
            f"No shape lies on the grid, which is {grid}. Check their coordinates and `crs`.",
            "shapes",
        )
    parts = parts.where(~np.isnan(values[parts.owners]))
    rank = {
        "last": parts.owners,
        "first": -parts.owners,
        "max": values[parts.owners],
        "min": -values[parts.owners],
    }
    parts = parts.where(np.argsort(rank[overlap], kind="stable"))
    if fill is None:
        fill = 0.0 if column is None else np.nan
    keeps_kind = fill in (0, 1) if column is None else fill == fill // 1
    if not (keeps_kind or np.isnan(fill)):
        meaning = replace(meaning, kind="continuous")
    if fill in (labels := dict(meaning.labels)):
        message = f"`fill` is {fill:g}, which is the class '{labels[int(fill)]}'."
        raise InputError(f"{message} Give 0.", "fill")
    layer = drawn(grid, parts, values[parts.owners], fill, all_touched, meaning)
    layer.files |= set(table.attrs.get("files", ()))
    return layer


def _values(table: Any, column: str | None) -> tuple[Array, Meaning]:
    if column is None:
        return np.ones(len(table), np.float32), Meaning("shapes", kind="mask")
    cells = table[require_columns(table, column, "column")[0]]
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(float, na_value=np.nan)
        if cells.dtype.kind in "iu" and np.nanmax(abs(values), initial=0) > 2**24:
            message = f"'{column}' holds whole numbers over 16777216, which a raster would round."
            raise InputError(f"{message} List it in `text` when opening the table.", "column")
        return values.astype(np.float32), Meaning(column, table.attrs.get("units", {}).get(column))
    text = as_text(cells)
    codes, names = pd.factorize(text.mask(text == ""), sort=True)
    if len(names) > _MOST_CLASSES:
        raise InputError(
            f"'{column}' has over {_MOST_CLASSES} different texts. Choose another.", "column"
        )
    meaning = Meaning(column, kind="classes", labels=tuple(enumerate(names, 1)))
    return np.where(codes < 0, np.nan, codes + 1).astype(np.float32), meaning


def drawn(
    grid: Grid, parts: Parts, values: Array, fill: float, all_touched: bool, meaning: Meaning
) -> Layer:
    """Parts in cell coordinates, each over those before it."""
    bounds = shapely.bounds(parts.shapes)

    def draw(window: Window, _: Array) -> Array:
        return burn(parts.shapes, bounds, values, fill, all_touched, window)[None]

    identity = digest(b"".join(shapely.to_wkb(parts.shapes)), values, fill, all_touched)
    return Mapped(draw, [Constant(0, grid, meaning)], meaning, identity=identity, copies=3)

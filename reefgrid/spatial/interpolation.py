"""The one way of reading a raster at a place, which `sample`, `regrid` and `predict` share."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.mesh import INDEX_BYTES_PER_CELL
from reefgrid.grid.metres import row_metres, typical_cell_metres
from reefgrid.grid.units import parse_length
from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid.tiling.budget import require_memory
from reefgrid.tiling.layer import Layer
from reefgrid_kernels import resample
from reefgrid_kernels.jit import Array

PointMethod = Literal["bilinear", "nearest"]

_DEFAULT_REACH_CELLS = 2
_MAX_REACH_CELLS = 1000


def snapped(positions: Array) -> Array:
    """Without rounding error, which would put a place on a cell's edge now this side, now that."""
    return np.rint(positions * 2**20) / 2**20


def refuse_averaging_angles(layer: Layer, method: str | None) -> None:
    if layer.meaning.kind == "angle" and method in ("bilinear", "mean"):
        raise InputError(
            f"'{layer}' holds angles, and the {method} of 359° and 1° would be 180°. Use nearest, "
            "or if they are angles no longer, delete its kind attribute.",
            "method",
        )


@dataclass(frozen=True)
class Interpolator:
    """A place on a nodata cell takes its value from cells with centres within `reach` metres."""

    grid: Grid
    bilinear: bool
    reach: float

    @classmethod
    def of(
        cls, layer: Layer, method: str | None, max_distance: float | str | None
    ) -> "Interpolator":
        """Angles and classes are never blended, so `method` applies to continuous rasters only."""
        cell = typical_cell_metres(layer.grid)
        reach = _DEFAULT_REACH_CELLS * cell
        if max_distance is not None:
            reach = parse_length(max_distance, "max_distance")
        if reach > _MAX_REACH_CELLS * cell:
            raise InputError(
                f"`max_distance` may be at most {_MAX_REACH_CELLS} cells, which for '{layer}' is "
                f"{_MAX_REACH_CELLS * cell:.0f} m.",
                "max_distance",
            )
        if (mesh := layer.grid.mesh) and "index" not in vars(mesh):
            needed = INDEX_BYTES_PER_CELL * layer.grid.window.size
            require_memory(f"The curvilinear grid of '{layer}'", needed, "or cut the file down")
            _ = mesh.index  # Built now, so that the tiles' budget counts it.
        return cls(layer.grid, layer.meaning.kind == "continuous" and method != "nearest", reach)

    def around(self, window: Window) -> Window:
        """The cells that places inside `window` may draw on."""
        dx, dy = row_metres(self.grid, window.top, max(window.bottom, window.top + 1))
        across = min(math.ceil(self.reach / dx.min()), self.grid.width)
        grown = window.grow(max(math.ceil(self.reach / dy.min()), 1), max(across, 1))
        on_grid = grown & self.grid.window
        return (
            grown._replace(top=on_grid.top, bottom=on_grid.bottom) if self.grid.wraps else on_grid
        )

    def off_grid(self, rows: Array, columns: Array) -> Array:
        inside = (rows >= 0) & (rows < self.grid.height) & ~np.isnan(columns)
        return ~(
            inside if self.grid.wraps else inside & (columns >= 0) & (columns < self.grid.width)
        )

    def read(
        self,
        window: Window,
        block: Array,
        steps: Array,
        rows: Array,
        columns: Array,
        distances: Array,
    ) -> Array:
        """The value at each place in a block of `window`, with the distance reached for it."""
        out = np.empty(rows.size, np.float32)
        dx, dy = row_metres(self.grid, window.top, window.bottom)
        resample.interpolate(
            blocks.dense(block), (window.top, window.left), steps, rows, columns,
            self.bilinear, dx, dy, float(self.reach), out, distances,
        )  # fmt: skip
        return out

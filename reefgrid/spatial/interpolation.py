"""The one way of reading a raster at a place, which `sample`, `regrid` and `predict` share."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.mesh import INDEX_BYTES_PER_CELL
from reefgrid.grid.metres import cell_metres, row_metres, typical_cell_metres
from reefgrid.grid.units import parse_length
from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid.tiling.budget import require_memory
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer
from reefgrid_kernels import resample
from reefgrid_kernels.jit import Array

PointMethod = Literal["bilinear", "nearest"]

_DEFAULT_REACH_CELLS = 2
_MAX_REACH_CELLS = 1000


def snapped(positions: Array) -> Array:
    """Without rounding error, which would put a place on a cell's edge now this side, now that."""
    return np.rint(positions * 2**20) / 2**20


@dataclass(frozen=True)
class Interpolator:
    """A place on a nodata cell takes its value from cells with centres within `reach` metres."""

    grid: Grid
    degree: int
    reach: float

    @classmethod
    def of(cls, layer: Layer, method: str | None, max_distance: float | str | None) -> Interpolator:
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
        degree = {"nearest": 0, "cubic": 3}.get(method or "", 1)
        return cls(layer.grid, degree * (layer.meaning.kind == "continuous"), reach)

    def margins(self, rows: Array) -> tuple[int, int]:
        """How many rows and columns around its own cell a place in these rows may draw on."""
        dx, dy = row_metres(self.grid, int(rows.min()), int(rows.max()) + 1)
        across = min(math.ceil(self.reach / dx.min()), self.grid.width)
        least = 2 if self.degree == 3 else 1
        return max(math.ceil(self.reach / dy.min()), least), max(across, least)

    def boxes(self, rows: Array, columns: Array, margins: tuple[int, int] | None = None) -> Array:
        """The cells (top, bottom, left, right) that each place may draw on. None for a NaN."""
        boxes = np.zeros((rows.size, 4), np.int64)
        is_placed = ~np.isnan(rows)
        if is_placed.any():
            up, across = margins or self.margins(rows[is_placed])
            cells = np.floor(np.column_stack([rows, rows, columns, columns])[is_placed])
            boxes[is_placed] = cells + np.array([-up, up + 1, -across, across + 1])
        return boxes

    def halo(self, window: Window) -> tuple[int, int]:
        """`margins` for the places inside a window."""
        return self.margins(np.array([window.top, max(window.bottom - 1, window.top)]))

    def around(self, window: Window) -> Window:
        """The cells that places inside `window` may draw on."""
        grown = window.grow(*self.halo(window))
        on_grid = grown & self.grid.window
        return on_grid._replace(left=grown.left, right=grown.right) if self.grid.wraps else on_grid

    def off_grid(self, rows: Array, columns: Array) -> Array:
        inside = (rows >= 0) & (rows < self.grid.height) & ~np.isnan(columns)
        if not self.grid.wraps:
            inside &= (columns >= 0) & (columns < self.grid.width)
        return ~inside

    def read(
        self,
        corners: Any,
        block: Array,
        steps: Array,
        rows: Array,
        columns: Array,
        distances: Array,
    ) -> Array:
        """The value at each place, with the distance reached for it.

        `corners` holds the block's first row and column: once, or for each place's own step.
        """
        out = np.empty(rows.size, np.float32)
        resample.interpolate(
            blocks.dense(block), np.array(corners, np.int64, ndmin=2, order="C"), steps, rows,
            columns, self.degree, *cell_metres(self.grid), float(self.reach), out, distances,
        )  # fmt: skip
        return out

    def weigh(
        self, window: Window, block: Array, rows: Array, columns: Array, fills: bool
    ) -> Array:
        """(step, place) means by inverse distance, over the cells within the reach."""
        out = allocate((len(block), rows.size))
        resample.inverse_distance(
            blocks.dense(block), window.corner, rows, columns,
            *cell_metres(self.grid), float(self.reach), fills, out,
        )  # fmt: skip
        return out

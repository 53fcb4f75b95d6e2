"""Where the cells of one grid fall on another."""

import math
from dataclasses import dataclass

import numpy as np

from reefgrid.grid.grid import Grid, same_crs
from reefgrid.grid.metres import cell_metres, typical_cell_metres
from reefgrid.grid.window import Window
from reefgrid.spatial.interpolation import snapped
from reefgrid_kernels import resample
from reefgrid_kernels.jit import Array

# Between exact points this far apart, a projection departs from a straight line by centimetres.
_LATTICE_METRES = 800
_PROBES = 17


@dataclass(frozen=True)
class Placement:
    """Positions are fractional rows and columns of `source`, for windows of `target`."""

    source: Grid
    target: Grid

    @property
    def _is_linear(self) -> bool:
        return same_crs(self.source.wkt, self.target.wkt)

    def _exact(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        x, y = self.target.coordinates(rows[:, None], columns[None, :])
        if not self._is_linear:
            x, y = (each.copy() for each in np.broadcast_arrays(x, y))
        return self.source.locate(x, y, self.target.wkt)

    def _middle(self, window: Window) -> float | None:
        """On a global source, the column around which a window's positions run without a jump."""
        if not self.source.wraps:
            return None
        centre = np.array([window.top + window.bottom, window.left + window.right]) / 2
        column = self._exact(centre[:1], centre[1:])[1].item()
        return None if math.isnan(column) else column % self.source.width

    def footprint(self, window: Window) -> Window:
        """The source cells under a window. It may leave the source grid, or be empty."""
        if self.source.mesh is not None:  # Its folds and seams could put any cell anywhere.
            return self.source.window
        rows, columns = self._exact(
            np.linspace(window.top, window.bottom, _PROBES),
            np.linspace(window.left, window.right, _PROBES),
        )
        placed = self.source.nearest_turn(columns, self._middle(window))
        if np.isnan(rows + columns).all():
            return Window(0, 0, 0, 0)
        if self.source.is_geographic and (np.abs(np.diff(placed)) * self.source.dx > 180).any():
            # The window spans the jump in longitude, so it may need any column.
            middle = self._middle(window)
            half = self.source.width / 2
            placed = np.array([-half, half]) + (half if middle is None else middle)
        edges = []
        for positions, size in ((rows, self.source.height), (placed, self.source.width)):
            low, high = np.clip([np.nanmin(positions), np.nanmax(positions)], -2 * size, 3 * size)
            bulge = 0 if self._is_linear else 1 + (high - low) / _PROBES**2
            edges += [math.floor(low - bulge), math.ceil(high + bulge)]
        return Window(*edges)

    def centres(self, window: Window, whole: Window | None = None) -> tuple[Array, Array]:
        """The positions of a window's cell centres, which are the same in any other window."""
        middle = self._middle(whole or window)
        spacing = int(min(_LATTICE_METRES / typical_cell_metres(self.target), 64))
        if self._is_linear or spacing < 2 or self.source.mesh is not None:
            rows, columns = self._exact(np.arange(*window[:2]) + 0.5, np.arange(*window[2:]) + 0.5)
        else:
            rows, columns = self._from_lattice(window, spacing)
        rows, columns = snapped(rows), snapped(self.source.nearest_turn(columns, middle))
        rows, columns = np.broadcast_to(rows, window.shape), np.broadcast_to(columns, window.shape)
        return rows.flatten(), columns.flatten()

    def _from_lattice(self, window: Window, spacing: int) -> tuple[Array, Array]:
        corner = window.top % spacing, window.left % spacing
        rows, columns = self._exact(
            np.arange(window.top - corner[0], window.bottom + spacing, spacing) + 0.5,
            np.arange(window.left - corner[1], window.right + spacing, spacing) + 0.5,
        )
        columns = self.source.nearest_turn(columns, float(np.nan_to_num(columns[0, 0])))
        refined = np.empty((2, *window.shape))
        for lattice, out in zip((rows, columns), refined, strict=True):
            resample.refine_lattice(lattice, spacing, corner, out)
        return refined[0], refined[1]

    def boxes(self, window: Window) -> list[Array]:
        """Each cell as an upright box on the source: its centre's row and column, height, width."""
        grown = window.grow(1, 1)
        rows, columns = (each.reshape(grown.shape) for each in self.centres(grown, window))
        if self._is_linear:
            scales = self.target.dy / self.source.dy, self.target.dx / self.source.dx
            sizes = [np.full(window.shape, scale) for scale in scales]
        else:
            sizes = [self._extent(rows, 0), self._extent(columns, 1)]
            # Far from where a projection holds, neighbouring cells land worlds apart.
            target_side = max(float(each.max()) for each in cell_metres(self.target))
            source_side = min(float(np.median(each)) for each in cell_metres(self.source))
            is_sane = np.maximum(*sizes) < 1 + 20 * target_side / source_side
            rows[1:-1, 1:-1][~is_sane] = np.nan
        return [each.flatten() for each in (rows[1:-1, 1:-1], columns[1:-1, 1:-1], *sizes)]

    def _extent(self, positions: Array, axis: int) -> Array:
        """How far positions change across each cell but the outermost."""
        changes, middle = [], positions[1:-1, 1:-1]
        for before, after in (
            (positions[:-2, 1:-1], positions[2:, 1:-1]),
            (positions[1:-1, :-2], positions[1:-1, 2:]),
        ):
            sides = np.array([middle - before, after - middle])
            sides = np.abs(self.source.nearest_turn(sides, 0) if axis else sides)
            # One side may lie across a mesh's seam, or off it.
            changes.append(np.fmin(*sides) if self.source.mesh else sides.mean(axis=0))
        return np.asarray(np.hypot(*changes))

"""Polygons laid on a grid: which cells each one covers, and by how much."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from reefgrid.grid.areas import cell_areas, equal_area_rows
from reefgrid.grid.grid import Grid
from reefgrid.grid.window import Window, boxes_in
from reefgrid.spatial.interpolation import snapped
from reefgrid.spatial.shapes import on_grid, valid_parts
from reefgrid_kernels import zones as kernels
from reefgrid_kernels.jit import Array

# A share of a cell, or of a smaller polygon, that is only rounding error.
_SLIVER = 1e-8


class Cover(NamedTuple):
    """Cells, zone after zone. Each of `zones` has those from its start up to the next."""

    zones: Array
    starts: Array
    rows: Array
    columns: Array
    shares: Array
    # The square metres of each cell that lie in the zone.
    areas: Array

    def is_in(self, window: Window) -> Array:
        down = (self.rows >= window.top) & (self.rows < window.bottom)
        return down & (self.columns >= window.left) & (self.columns < window.right)

    def cells_in(self, window: Window) -> Array:
        rows, columns = self.rows - window.top, self.columns - window.left
        return rows.astype(np.int64) * window.shape[1] + columns


@dataclass(frozen=True)
class Zones:
    """A zone is a row of a table, and has any number of polygons. `owners` gives their rows."""

    grid: Grid
    count: int
    owners: Array
    boxes: Array
    slivers: Array
    rings: Array
    ring_starts: Array
    points: Array
    # A place inside each zone, as a row and a column. NaN if it is off the grid.
    anchors: Array
    # Which zones reach beyond the grid.
    overhangs: Array

    @classmethod
    def of(cls, shapes: Any, grid: Grid) -> Zones:
        parts = on_grid(grid, valid_parts(shapes), shapes.crs)
        parts = parts.where(shapely.area(parts.shapes) > 0)
        polygons = shapely.orient_polygons(parts.shapes)
        areas = shapely.area(parts.shapes)
        rings, polygon_of_ring = shapely.get_rings(polygons, return_index=True)
        points = shapely.get_coordinates(rings)
        points[:, 1] = equal_area_rows(grid, points[:, 1])
        first_rings = np.searchsorted(polygon_of_ring, np.arange(polygons.size + 1))
        left, top, right, bottom = shapely.bounds(polygons).T
        boxes = np.column_stack([np.floor(top), np.ceil(bottom), np.floor(left), np.ceil(right)])
        anchors = np.full((len(shapes), 2), np.nan)
        overhangs = np.zeros(len(shapes), bool)
        is_beyond = (top < -0.01) | (bottom > grid.height + 0.01)
        is_beyond |= (not grid.wraps) & ((left < -0.01) | (right > grid.width + 0.01))
        overhangs[parts.owners[is_beyond]] = True
        inside = shapely.get_coordinates(shapely.point_on_surface(polygons))[:, ::-1]
        usable = np.flatnonzero(((inside >= 0) & (inside < grid.window.shape)).all(axis=1))
        largest_last = usable[np.argsort(areas[usable], kind="stable")]
        anchors[parts.owners[largest_last]] = snapped(inside[largest_last])
        return cls(
            grid=grid,
            count=len(shapes),
            owners=parts.owners,
            boxes=boxes.astype(np.int64),
            slivers=_SLIVER * areas.clip(max=1),
            rings=np.column_stack([first_rings[:-1], first_rings[1:]]),
            ring_starts=np.concatenate([[0], np.cumsum(shapely.get_num_coordinates(rings))]),
            points=points,
            anchors=anchors,
            overhangs=overhangs,
        )

    def cover(self, window: Window) -> Cover:
        polygons, boxes = boxes_in(self.boxes, window)
        most = box_cells(boxes)
        counts = np.empty(polygons.size, np.int64)
        rows, columns, shares = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most)
        kernels.cover(
            self.points, self.ring_starts, self.rings[polygons], boxes, self.slivers[polygons],
            counts, rows, columns, shares,
        )  # fmt: skip
        zones, firsts = np.unique(self.owners[polygons], return_index=True)
        starts = np.concatenate([[0], np.cumsum(counts)])[np.append(firsts, polygons.size)]
        rows, columns, shares = rows[: starts[-1]], columns[: starts[-1]], shares[: starts[-1]]
        areas = shares * cell_areas(self.grid, rows, columns)
        return Cover(zones, starts, rows, columns, shares, areas)


def box_cells(boxes: Array) -> int:
    return int(((boxes[:, 1] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 2])).sum())

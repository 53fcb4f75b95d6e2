"""Curvilinear grids, such as ocean models have: every cell has its own longitude and latitude."""

import functools
import hashlib
from typing import Any

import numpy as np

from reefgrid_kernels.jit import Array

_EARTH_RADIUS = 6_371_000
# On a sheared grid, a place in one cell may be nearest to another's centre.
_MOST_CELLS_OFF = 0.9
_BATCH = 2**14
# The unit vector, its number in the tree and on the mesh, and its share of the nodes.
INDEX_BYTES_PER_CELL = 56


def _unit_vectors(longitudes: Array, latitudes: Array) -> Array:
    east, north = np.radians(longitudes, dtype=float), np.radians(latitudes, dtype=float)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def _dot(first: Array, second: Array) -> Array:
    return np.asarray((first * second).sum(axis=-1))


class Mesh:
    def __init__(self, longitudes: Array, latitudes: Array) -> None:
        is_place = (np.abs(latitudes) <= 90) & (np.abs(longitudes) <= 720)
        self.longitudes = np.where(is_place, longitudes, np.nan)
        self.latitudes = np.where(is_place, latitudes, np.nan)
        state = hashlib.blake2b(np.ascontiguousarray(self.longitudes).data)
        state.update(np.ascontiguousarray(self.latitudes).data)
        self._digest = state.hexdigest()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "index"}

    def __repr__(self) -> str:
        return f"Mesh({self._digest[:24]})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and other._digest == self._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def _centres(self, cells: Array) -> Array:
        return _unit_vectors(self.longitudes[*cells.T], self.latitudes[*cells.T])

    def _cells(self, numbers: Array) -> Array:
        return np.stack(np.unravel_index(numbers, self.latitudes.shape), -1)

    @functools.cached_property
    def index(self) -> tuple[Any, Array]:
        """A tree of the centres, and the number of each one's cell."""
        from scipy.spatial import KDTree

        numbers = np.flatnonzero(~np.isnan(self.latitudes))
        centres = np.empty((numbers.size, 3))
        for start in range(0, numbers.size, _BATCH):
            centres[start : start + _BATCH] = self._centres(self._cells(numbers[start:][:_BATCH]))
        return KDTree(centres, leafsize=32, balanced_tree=False), numbers

    @property
    def typical_metres(self) -> float:
        stride = max(self.latitudes.size // 10_000, 1)
        cells = self._cells(np.flatnonzero(~np.isnan(self.latitudes))[::stride])
        centres = self._centres(cells)
        sides = [np.linalg.norm(self._step(cells, centres, axis), axis=-1) for axis in (0, 1)]
        return _EARTH_RADIUS * float(np.nanmedian(sides))

    def _step(self, cells: Array, centres: Array, axis: int) -> Array:
        """The move from one cell to the next along an axis, ignoring any far-off neighbour."""
        onward = np.eye(2, dtype=int)[axis]
        last_cell = np.subtract(self.latitudes.shape, 1)
        moves = []
        for direction in (-1, 1):
            others = np.clip(cells + direction * onward, 0, last_cell)
            move = direction * (self._centres(others) - centres)
            moves.append(np.where(_dot(move, move)[:, None] > 0, move, np.nan))
        behind, ahead = (np.nan_to_num(_dot(move, move), nan=np.inf)[:, None] for move in moves)
        nearer = np.where(behind < ahead, moves[0], moves[1])
        are_alike = np.maximum(behind, ahead) < 9 * np.minimum(behind, ahead)
        return np.where(are_alike, sum(moves) / 2, nearer)

    def positions(self, longitudes: Array, latitudes: Array) -> tuple[Array, Array]:
        """Fractional rows and columns, from the nearest centre and the grid's lie there."""
        found = np.empty((2, longitudes.size))
        for start in range(0, longitudes.size, _BATCH):
            batch = slice(start, start + _BATCH)
            places = _unit_vectors(longitudes.flat[batch], latitudes.flat[batch])
            found[:, batch] = self._positions(places)
        return found[0].reshape(longitudes.shape), found[1].reshape(longitudes.shape)

    def _positions(self, places: Array) -> Array:
        tree, numbers = self.index
        cells = self._cells(numbers[tree.query(np.nan_to_num(places))[1]])
        centres = self._centres(cells)
        down, across = self._step(cells, centres, 0), self._step(cells, centres, 1)
        away = places - centres
        dd, da, aa = _dot(down, down), _dot(down, across), _dot(across, across)
        along_down, along_across = _dot(away, down), _dot(away, across)
        with np.errstate(divide="ignore", invalid="ignore"):
            offsets = np.array(
                [along_down * aa - along_across * da, along_across * dd - along_down * da]
            )
            offsets /= dd * aa - da * da
        is_on_mesh = np.abs(offsets).max(axis=0) < _MOST_CELLS_OFF
        is_on_mesh &= _dot(away, away) < 2 * (dd + aa)
        return np.where(is_on_mesh, cells.T + 0.5 + offsets, np.nan)

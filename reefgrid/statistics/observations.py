"""A table's values at places, and which places are one another's neighbours."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, spatial

from reefgrid.errors import InputError
from reefgrid.grid.space import Space
from reefgrid.io.tables.columns import evaluate, numeric_column
from reefgrid.models.prediction import predict
from reefgrid.spatial.place_tables import with_shapes
from reefgrid.spatial.shapes import middles
from reefgrid.tiling.budget import require_memory
from reefgrid.tiling.operation import is_rehearsing
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_BYTES_PER_LINK = 150
_TIE_METRES = 1e-6
FEWEST = 4


@dataclass(frozen=True)
class Observations:
    """The table's `rows` that have both a place and a value. `places` is (point, axis)."""

    space: Space
    places: Array
    values: Array
    rows: Array

    @classmethod
    def of(cls, data: Any, value: str | None, model: Any, argument: str) -> Observations:
        table = with_shapes(data, argument)
        values = _values(table, value, model)
        if is_rehearsing():  # The values may be a stand-in's.
            steps = np.arange(FEWEST, dtype=float)
            plane = Space(table.crs.to_wkt(), is_flat=True)
            return cls(plane, np.outer(steps, [1, 0, 0]), steps, np.arange(0))
        x, y, wkt = middles(table.geometry)
        rows = np.flatnonzero(np.isfinite(values + x + y))
        if rows.size < len(table):
            message = "Left out %d of %d rows, which lack a place or a value."
            logger.warning(message, len(table) - rows.size, len(table))
        if rows.size < FEWEST or not np.ptp(values[rows]):
            raise InputError(
                f"This needs {FEWEST} or more places whose values vary, "
                f"and has {rows.size}. Check the table.",
                argument,
            )
        space = Space.around(x[rows], y[rows], wkt)
        return cls(space, space.places(x[rows], y[rows], wkt).T.copy(), values[rows], rows)

    def within(self, metres: float, argument: str, coincident: bool) -> Any:
        """A matrix of ones for the other points up to a distance away."""
        tree = spatial.KDTree(self.places)
        reach = self.space.straight(metres) * (1 + 1e-12)
        count = self.values.size
        self._require_room(int(tree.count_neighbors(tree, reach)), argument)
        first, second = tree.query_pairs(reach, output_type="ndarray").T
        is_kept = coincident | (self.places[first] != self.places[second]).any(axis=1)
        pairs = first[is_kept], second[is_kept]
        half = sparse.coo_array((np.ones(is_kept.sum()), pairs), (count, count))
        return (half + half.T).tocsr()

    def nearest(self, k: int) -> Any:
        """Weights of 1 for each point's `k` nearest others. Those that tie share the last places,
        so that the order of the rows does not matter.
        """
        if not 1 <= k < (count := self.values.size) - 1:
            raise InputError(f"`neighbours` must be from 1 to {count - 2}, not {k}.", "neighbours")
        tree = spatial.KDTree(self.places)
        last = tree.query(self.places, [k + 1], workers=-1)[0][:, 0]
        sizes = tree.query_ball_point(
            self.places, last + _TIE_METRES, workers=-1, return_length=True
        )
        self._require_room(int(sizes.sum()), "neighbours")
        first = np.repeat(np.arange(count), sizes)
        second = np.concatenate(tree.query_ball_point(self.places, last + _TIE_METRES, workers=-1))
        first, second = first[first != second], second[first != second]
        apart = np.linalg.norm(self.places[first] - self.places[second], axis=1)
        is_tied = apart >= last[first] - _TIE_METRES
        shares = (k - np.bincount(first, ~is_tied)) / np.bincount(first, is_tied)
        weights = np.where(is_tied, shares[first], 1)
        return sparse.csr_array((weights, (first, second)), (count, count))

    def farthest_from_any(self) -> float:
        """The least distance that gives every point a neighbour."""
        distinct = np.unique(self.places, axis=0)
        if len(distinct) < 2:
            return 0.0
        apart = spatial.KDTree(distinct).query(distinct, 2)[0][:, 1].max()
        return float(self.space.over_ground(apart))

    @staticmethod
    def _require_room(links: int, argument: str) -> None:
        require_memory(
            f"A list of {links} neighbours", links * _BYTES_PER_LINK, f"or lessen `{argument}`"
        )


def _values(table: Any, value: str | None, model: Any) -> Array:
    """A column, an expression, or a model's residuals."""
    if (value is None) == (model is None):
        raise InputError(
            "Give either `value`, a column or an expression, or a `model` for its residuals."
        )
    if model is None:
        return _numbers(table, str(value), "value")
    if not hasattr(model, "response"):
        raise InputError(
            "`model` must come from `fit`. For another, give its residuals as `value`.", "model"
        )
    observed = _numbers(table, model.response, "model")
    return observed - predict(model, table)["prediction"].to_numpy()


def _numbers(table: Any, text: str, argument: str) -> Array:
    read = numeric_column if text in table else evaluate
    values = read(table, text, argument)
    if values.dtype == object:
        raise InputError(f"'{text}' gives text, and this needs numbers.", argument)
    return np.asarray(values, float)

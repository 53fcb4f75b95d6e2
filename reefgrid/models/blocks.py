"""The groups of surveys that are held out together: by place, by environment, or by a column."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError
from reefgrid.grid.grid import LONGITUDE_LATITUDE, reproject
from reefgrid.models.sources import located
from reefgrid.models.training import Training, column_or_expression
from reefgrid.spatial.shapes import middles
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_METRES_PER_DEGREE = 111_195
_BLOCKS_PER_FOLD = 4


def by_column(training: Training, text: str, seed: int) -> Array:
    """Background points without one are shared out. Any other such rows are a group together."""
    column = column_or_expression(training.table, text, "group")
    groups = pd.factorize(column.iloc[training.rows])[0]
    if training.response.outcome == "suitability" and groups.max() >= 0:
        is_shared = (groups < 0) & (training.observed == 0)
        groups[is_shared] = np.random.default_rng(seed).choice(groups[groups >= 0], is_shared.sum())
    if lacking := (groups < 0).sum():
        logger.warning("%d rows lack '%s', so they are held out together.", lacking, text)
    return np.where(groups < 0, groups.max() + 1, groups)


def by_environment(training: Training, folds: int, seed: int) -> Array:
    """Clusters of the numeric predictors."""
    from reefgrid.models.methods.kmeans import cluster

    numeric = [training.values[each.name] for each in training.predictors if not each.levels]
    if not numeric:
        raise InputError(
            "Environmental blocks need a numeric predictor. Use `group`.", "validation"
        )
    rows = np.column_stack([(each - each.mean()) / (each.std() or 1) for each in numeric])
    return cluster(rows, min(_BLOCKS_PER_FOLD * folds, len(np.unique(rows, axis=0))), seed)[1]


def by_place(training: Training, folds: int, size: float | None) -> tuple[Array, float] | None:
    """Square blocks and their side in metres, or None if the table has no coordinates."""
    if (sites := _sites(training.table, training.rows)) is None:
        return None
    # Rows without a place might be anywhere, so they stay together in a block of their own.
    is_placed = np.isfinite(sites).all(axis=0)
    blocks, size = _squares(sites[0, is_placed], sites[1, is_placed], folds, size)
    groups = np.full(is_placed.size, blocks.max() + 1)
    groups[is_placed] = blocks
    return groups, size


def _sites(table: Any, rows: Array) -> Array | None:
    """The rows' longitudes and latitudes."""
    table = located(table)
    if getattr(table, "crs", None) is None:
        return None
    x, y, wkt = middles(table.geometry.iloc[rows])
    if np.isnan(x).all():
        return None
    return np.array(reproject(x, y, wkt, LONGITUDE_LATITUDE))


def _squares(
    longitudes: Array, latitudes: Array, folds: int, size: float | None
) -> tuple[Array, float]:
    """Each row's square block, and the blocks' size: by default the largest that gives enough."""
    middle = np.angle(np.exp(1j * np.radians(longitudes)).mean(), deg=True)
    east = ((longitudes - middle + 180) % 360 - 180) * np.cos(np.radians(latitudes))
    x, y = (_METRES_PER_DEGREE * (each - each.min()) for each in (east, latitudes))

    def blocks(side: float) -> Array:
        return np.asarray(np.floor(y / side) * (x.max() // side + 2) + np.floor(x / side))

    def gives(count: int, side: float) -> bool:
        has_room = (x.max() // side + 1) * (y.max() // side + 1) >= count
        return bool(has_room) and pd.unique(blocks(side)).size >= count

    if size is None:
        size = max(float(x.max()), float(y.max()), 1)
        wanted = min(_BLOCKS_PER_FOLD * folds, np.unique(blocks(1)).size)
        while size > 1 and not gives(wanted, size):
            size *= 0.9
    return pd.factorize(blocks(size), sort=True)[0], size

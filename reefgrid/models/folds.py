"""Dividing surveys into those that a model is fitted to and those that it is scored on."""

import logging
from dataclasses import dataclass
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from reefgrid.errors import InputError, TooFewError
from reefgrid.grid.grid import LONGITUDE_LATITUDE, reproject
from reefgrid.grid.units import parse_length
from reefgrid.io.tables.columns import numeric_column, require_columns, usual_column
from reefgrid.io.tables.places import with_points
from reefgrid.models.training import Training, column_or_expression
from reefgrid.spatial.shapes import middles
from reefgrid_kernels import drawing
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

Validation = Literal["spatial", "group", "environment", "random", "holdout", "none"]

_METRES_PER_DEGREE = 111_195
_BLOCKS_PER_FOLD = 4
_MOST_FOLDS = 1000


@dataclass(frozen=True)
class Scheme:
    """Whole `groups` are held out together, with the `strata` spread as evenly as they allow."""

    name: str
    groups: Array
    strata: Array
    count: int
    seed: int
    test_share: float | None = None
    # The (fold, row) marks for all the rows, if the table has them.
    given: Array | None = None

    def split(self, rows: Array) -> Array:
        """(fold, row) marks of those among `rows` that are held out."""
        groups, strata = pd.factorize(self.groups[rows], sort=True)[0], self.strata[rows]
        n_groups, is_whole = groups.max() + 1, rows.size == self.groups.size
        count = self.count if is_whole or self.test_share else min(self.count, n_groups)
        outcomes, kinds = pd.factorize(strata, sort=True)
        tally = np.bincount(groups * kinds.size + outcomes, minlength=n_groups * kinds.size)
        tally = tally.reshape(n_groups, kinds.size)
        sizes, spread = tally.sum(axis=0), (tally > 0).sum(axis=0).min()
        least = 1 / min(self.test_share, 1 - self.test_share) if self.test_share else count
        # Of many classes, a rare one need not stop the others from being scored.
        if (
            n_groups < least
            or (spread < 2 and kinds.size <= 2)
            or sizes.max() < min(least, 1 + (count < n_groups) * least)
        ):
            raise TooFewError(
                f"The surveys lie in too few separate places for {self.name}: {n_groups} in all, "
                f"and {spread} with the rarest outcome. "
                "Use fewer `folds`, smaller blocks or groups, "
                "or more surveys.",
                "folds",
            )
        held = np.zeros((count, rows.size), bool)
        if self.given is not None and is_whole:
            held = self.given
        elif self.test_share:
            rng = np.random.default_rng(self.seed)
            for marks in held:
                for kind, size in zip(kinds, sizes, strict=True):
                    chosen = min(max(round(size * self.test_share), 1), size - 1)
                    marks[rng.choice(np.flatnonzero(strata == kind), chosen, replace=False)] = True
        elif count == n_groups:
            held = groups == np.arange(count)[:, None]
        else:
            held = _dealt(tally, count, self.seed)[groups] == np.arange(count)[:, None]
        return held[held.any(axis=1)]


def _dealt(tally: Array, count: int, seed: int) -> Array:
    """Each group's fold, from its rows of each outcome. The most lopsided groups go first."""
    order = np.random.default_rng(seed).permutation(len(tally))
    order = order[np.argsort(-tally[order].std(axis=1), kind="stable")]
    folds, shares = np.empty(len(tally), np.int64), tally[order] / tally.sum(axis=0)
    drawing.deal_groups(shares, tally[order].sum(axis=1), count, folds)
    return folds[np.argsort(order)]


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` that decide its folds."""

    validation: str | None
    folds: int | str | None
    group: str | None
    block_size: float | str | None
    test_share: float | None
    seed: int

    @classmethod
    def of(cls, table: Any, given: dict[str, Any]) -> "Request":
        request = cls(*(given[key] for key in cls.__dataclass_fields__))
        request._check(table)
        return request

    @property
    def is_default(self) -> bool:
        return self == Request(None, None, None, None, None, self.seed)

    @property
    def kind(self) -> str:
        implied = "group" if self.group else "holdout" if self.test_share else "spatial"
        return self.validation or implied

    def _check(self, table: Any) -> None:
        owners = {"group": "group", "block_size": "spatial", "test_share": "holdout"}
        for key, owner in owners.items():
            if getattr(self, key) is not None and (
                self.kind != owner or isinstance(self.folds, str)
            ):
                raise InputError(f"`{key}` is only for `validation: {owner}`. Leave it out.", key)
        if not 0 <= self.seed < 2**32:
            raise InputError(f"`seed` must be from 0 to {2**32 - 1}, not {self.seed}.", "seed")
        if isinstance(self.folds, str):
            if self.validation is not None:
                raise InputError("`folds` names a column, so leave out `validation`.", "validation")
            _given_columns(table, self.folds)
        elif self.folds is not None and not (
            (least := 1 if self.kind == "holdout" else 2) <= self.folds <= _MOST_FOLDS
            and self.folds % 1 == 0
        ):
            raise InputError(
                f"`folds` must be at least {least} and at most {_MOST_FOLDS}, not {self.folds}.",
                "folds",
            )
        if self.kind == "group":
            if self.group is None:
                raise InputError(
                    "`validation: group` needs `group`: a column, such as the site.", "group"
                )
            column_or_expression(table, self.group, "group")
        if self.block_size is not None and parse_length(self.block_size, "block_size") < 1:
            raise InputError("`block_size` must be at least 1 m.", "block_size")
        if self.test_share is not None and not 0 < self.test_share < 1:
            raise InputError(
                f"`test_share` must be between 0 and 1, not {self.test_share}.", "test_share"
            )

    def scheme(self, training: Training) -> Scheme:
        table, rows, response = training.table, training.rows, training.response
        strata = (response.observed if response.classes else np.zeros(rows.size)).astype(int)
        groups, share, given = np.arange(rows.size), None, None
        if isinstance(self.folds, str):
            columns, made = _given_columns(table, self.folds), table.attrs.get("sampled", {})
            name = made.get(columns[0], {}).get("scheme", f"the folds in '{self.folds}'")
            if columns == [self.folds]:
                groups = pd.factorize(table[self.folds].iloc[rows], sort=True)[0]
                if (count := groups.max() + 1) > _MOST_FOLDS:
                    message = (
                        f"'{self.folds}' has {count} values. Give it as `group`, not as `folds`."
                    )
                    raise InputError(message, "folds")
                given = groups == np.arange(count)[:, None]
            else:
                given = np.array([numeric_column(table, x, "folds")[rows] == 1 for x in columns])
                count, share = len(columns), float(np.clip(given.mean(), 0.01, 0.99))
            return Scheme(
                name, groups, strata, max(count, 1 if share else 2), self.seed, share, given
            )
        count = int(self.folds or (10 if self.kind == "holdout" else 5))
        name = f"{count} random folds"
        if self.kind == "holdout":
            share = self.test_share or 0.3
            name = f"{count} holdouts of {100 * share:g}%"
        elif self.kind == "group":
            groups = _groups(training, str(self.group), self.seed)
            count = count if self.folds else int(np.clip(groups.max() + 1, 2, count))
            name = f"{count} folds by {self.group}"
        elif self.kind == "environment":
            groups, name = (
                _environments(training, count, self.seed),
                f"{count} folds of environmental blocks",
            )
        elif self.kind == "spatial" and (sites := _sites(table, rows)) is not None:
            # Rows without a place might be anywhere, so they stay together in a block of their own.
            is_placed = np.isfinite(sites).all(axis=0)
            size = None if self.block_size is None else parse_length(self.block_size, "block_size")
            blocks, size = _spatial_blocks(sites[0, is_placed], sites[1, is_placed], count, size)
            groups = np.full(rows.size, blocks.max() + 1)
            groups[is_placed], name = blocks, f"{count} folds of {size / 1000:.3g} km blocks"
        elif self.kind == "spatial":
            if self.validation or self.block_size is not None:
                message = (
                    f"Cannot validate '{response.name}' by blocks: the table has no coordinates."
                )
                raise InputError(f"{message} Use `validation: random`.", "validation")
            logger.warning("The table has no coordinates, so validation uses random folds.")
        return Scheme(name, groups, strata, count, self.seed, share)


def _given_columns(table: Any, name: str) -> list[str]:
    """One column of folds, or holdouts marked in name_1, name_2 and so on."""
    marked: list[str] = []
    while name not in table and (following := f"{name}_{len(marked) + 1}") in table:
        marked.append(following)
    return marked or require_columns(table, name, "folds")


def _groups(training: Training, text: str, seed: int) -> Array:
    """Background points without one are shared out. Any other such rows are a group together."""
    groups = pd.factorize(column_or_expression(training.table, text, "group").iloc[training.rows])[
        0
    ]
    if training.response.outcome == "suitability" and groups.max() >= 0:
        is_shared = (groups < 0) & (training.observed == 0)
        groups[is_shared] = np.random.default_rng(seed).choice(groups[groups >= 0], is_shared.sum())
    if lacking := (groups < 0).sum():
        logger.warning("%d rows lack '%s', so they are held out together.", lacking, text)
    return np.where(groups < 0, groups.max() + 1, groups)


def located(table: Any) -> Any:
    """With points, if it has columns of longitude and latitude. Columns x and y may be anything."""
    if isinstance(table, gpd.GeoDataFrame) or not usual_column(
        table, "longitude", "data", "The table"
    ):
        return table
    return with_points(table, None, None, None, "the table")


def _sites(table: Any, rows: Array) -> Array | None:
    table = located(table)
    if getattr(table, "crs", None) is None or table.geometry.iloc[rows].isna().all():
        return None
    sites = table.geometry.iloc[rows]
    x, y, wkt = middles(sites)
    return np.array(reproject(x, y, wkt, LONGITUDE_LATITUDE))


def _environments(training: Training, folds: int, seed: int) -> Array:
    from reefgrid.models.methods.kmeans import cluster

    numeric = [training.values[each.name] for each in training.predictors if not each.levels]
    if not numeric:
        raise InputError(
            "Environmental blocks need a numeric predictor. Use `group`.", "validation"
        )
    rows = np.column_stack([(each - each.mean()) / (each.std() or 1) for each in numeric])
    return cluster(rows, min(_BLOCKS_PER_FOLD * folds, len(np.unique(rows, axis=0))), seed)[1]


def _spatial_blocks(
    longitudes: Array, latitudes: Array, folds: int, size: float | None
) -> tuple[Array, float]:
    """Each row's square block, and the blocks' size: by default the largest that gives enough."""
    middle = np.angle(np.exp(1j * np.radians(longitudes)).mean(), deg=True)
    east = ((longitudes - middle + 180) % 360 - 180) * np.cos(np.radians(latitudes))
    x, y = (_METRES_PER_DEGREE * (each - each.min()) for each in (east, latitudes))

    def blocks(side: float) -> Array:
        return np.asarray(np.floor(y / side) * (x.max() // side + 2) + np.floor(x / side))

    if size is None:
        size = max(float(x.max()), float(y.max()), 1)
        wanted = min(_BLOCKS_PER_FOLD * folds, np.unique(blocks(1)).size)
        while size > 1 and pd.unique(blocks(size)).size < wanted:
            size *= 0.9
    return pd.factorize(blocks(size), sort=True)[0], size

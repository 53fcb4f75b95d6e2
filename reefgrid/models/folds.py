"""Dividing surveys into those that a model is fitted to and those that it is scored on."""

import logging
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from reefgrid.errors import InputError, TooFewError
from reefgrid.grid.units import parse_length
from reefgrid.io.tables.columns import numeric_column, require_columns
from reefgrid.models import blocks
from reefgrid.models.training import Training, column_or_expression
from reefgrid_kernels import drawing
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

Validation = Literal["spatial", "group", "environment", "random", "holdout", "none"]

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
        strata = self.strata[rows]
        groups = pd.factorize(self.groups[rows], sort=True)[0]
        tally = _tally(groups, strata)
        is_whole = rows.size == self.groups.size
        count = self.count if is_whole or self.test_share else min(self.count, len(tally))
        self._require_enough(tally, count)
        if self.given is not None and is_whole:
            held = self.given
        elif self.test_share:
            held = _holdouts(strata, count, self.test_share, self.seed)
        else:
            folds = groups if count == len(tally) else _dealt(tally, count, self.seed)[groups]
            held = folds == np.arange(count)[:, None]
        return held[held.any(axis=1)]

    def _require_enough(self, tally: Array, count: int) -> None:
        n_groups, n_strata = tally.shape
        commonest = tally.sum(axis=0).max()
        spread = (tally > 0).sum(axis=0).min()
        least = 1 / min(self.test_share, 1 - self.test_share) if self.test_share else count
        # Of many classes, a rare one need not stop the others from being scored.
        is_confined = spread < 2 and n_strata <= 2
        is_sparse = count < n_groups and commonest < least
        if n_groups < least or is_confined or is_sparse:
            raise TooFewError(
                f"The surveys lie in too few separate places for {self.name}: {n_groups} in all, "
                f"and {spread} with the rarest outcome. "
                "Use fewer `folds`, smaller blocks or groups, or more surveys.",
                "folds",
            )


def _tally(groups: Array, strata: Array) -> Array:
    """(group, stratum) counts of rows, for the strata that occur."""
    positions, present = pd.factorize(strata, sort=True)
    size = (groups.max() + 1) * present.size
    return np.bincount(groups * present.size + positions, minlength=size).reshape(-1, present.size)


def _holdouts(strata: Array, count: int, share: float, seed: int) -> Array:
    """Each takes its share of every stratum, but never the whole of one."""
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    held = np.zeros((count, strata.size), bool)
    for marks in held:
        for rows in members:
            size = min(max(round(rows.size * share), 1), rows.size - 1)
            marks[rng.choice(rows, size, replace=False)] = True
    return held


def _dealt(tally: Array, count: int, seed: int) -> Array:
    """Each group's fold, from its rows of each outcome. The most lopsided groups go first."""
    order = np.random.default_rng(seed).permutation(len(tally))
    order = order[np.argsort(-tally[order].std(axis=1), kind="stable")]
    folds = np.empty(len(tally), np.int64)
    drawing.deal_groups(tally[order] / tally.sum(axis=0), tally[order].sum(axis=1), count, folds)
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
    def of(cls, table: Any, given: dict[str, Any]) -> Request:
        request = cls(*(given[key] for key in cls.__dataclass_fields__))
        request._check(table)
        return request

    @property
    def is_default(self) -> bool:
        return self == Request(None, None, None, None, None, self.seed)

    @property
    def kind(self) -> str:
        if self.validation:
            return self.validation
        if self.group:
            return "group"
        return "holdout" if self.test_share else "spatial"

    def _check(self, table: Any) -> None:
        owners = {"group": "group", "block_size": "spatial", "test_share": "holdout"}
        for key, owner in owners.items():
            applies = self.kind == owner and not isinstance(self.folds, str)
            if getattr(self, key) is not None and not applies:
                raise InputError(f"`{key}` is only for `validation: {owner}`. Leave it out.", key)
        if not 0 <= self.seed < 2**32:
            raise InputError(f"`seed` must be from 0 to {2**32 - 1}, not {self.seed}.", "seed")
        if isinstance(self.folds, str):
            if self.validation is not None:
                raise InputError("`folds` names a column, so leave out `validation`.", "validation")
            _given_columns(table, self.folds)
        elif self.folds is not None:
            least = 1 if self.kind == "holdout" else 2
            if not least <= self.folds <= _MOST_FOLDS or self.folds % 1:
                message = f"`folds` must be at least {least} and at most {_MOST_FOLDS}"
                raise InputError(f"{message}, not {self.folds}.", "folds")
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
        if isinstance(self.folds, str):
            return _given_scheme(training, self.folds, self.seed)
        count = int(self.folds or (10 if self.kind == "holdout" else 5))
        name = f"{count} random folds"
        groups = training.everything
        share = None
        if self.kind == "holdout":
            share = self.test_share or 0.3
            name = f"{count} holdouts of {100 * share:g}%"
        elif self.kind == "group":
            groups = blocks.by_column(training, str(self.group), self.seed)
            count = count if self.folds else int(np.clip(groups.max() + 1, 2, count))
            name = f"{count} folds by {self.group}"
        elif self.kind == "environment":
            groups = blocks.by_environment(training, count, self.seed)
            name = f"{count} folds of environmental blocks"
        elif self.kind == "spatial" and (placed := self._spatial_blocks(training, count)):
            groups, size = placed
            name = f"{count} folds of {size / 1000:.3g} km blocks"
        return Scheme(name, groups, _strata(training), count, self.seed, share)

    def _spatial_blocks(self, training: Training, count: int) -> tuple[Array, float] | None:
        """None if there are no coordinates, and blocks were only the default."""
        size = None if self.block_size is None else parse_length(self.block_size, "block_size")
        if placed := blocks.by_place(training, count, size):
            return placed
        if self.validation or self.block_size is not None:
            name = training.response.name
            message = f"Cannot validate '{name}' by blocks: the table has no coordinates."
            raise InputError(f"{message} Use `validation: random`.", "validation")
        logger.warning("The table has no coordinates, so validation uses random folds.")
        return None


def _strata(training: Training) -> Array:
    if training.response.classes:
        return training.observed.astype(int)
    return np.zeros(training.rows.size, int)


def _given_scheme(training: Training, column: str, seed: int) -> Scheme:
    """The folds that the table already has, as from `assign_folds`."""
    table, rows = training.table, training.rows
    columns = _given_columns(table, column)
    origin = table.attrs.get("sampled", {}).get(columns[0], {})
    name = origin.get("scheme", f"the folds in '{column}'")
    if columns != [column]:
        given = np.array([numeric_column(table, x, "folds")[rows] == 1 for x in columns])
        share = float(np.clip(given.mean(), 0.01, 0.99))
        return Scheme(name, training.everything, _strata(training), len(given), seed, share, given)
    groups = pd.factorize(table[column].iloc[rows], sort=True)[0]
    if (count := groups.max() + 1) > _MOST_FOLDS:
        raise InputError(
            f"'{column}' has {count} values. Give it as `group`, not as `folds`.", "folds"
        )
    given = groups == np.arange(count)[:, None]
    return Scheme(name, groups, _strata(training), max(count, 2), seed, given=given)


def _given_columns(table: Any, name: str) -> list[str]:
    """One column of folds, or holdouts marked in name_1, name_2 and so on."""
    marked: list[str] = []
    while name not in table and (following := f"{name}_{len(marked) + 1}") in table:
        marked.append(following)
    return marked or require_columns(table, name, "folds")

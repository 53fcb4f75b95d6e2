"""A fitted model: plain data, whatever its method."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reefgrid.errors import InputError, suggest
from reefgrid.models.design import MOST_LEVELS, Fitted, require
from reefgrid.models.plain import encode
from reefgrid.models.predictors import Predictor, as_number
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.operation import Table
from reefgrid_kernels.jit import Array

BINARY = ("probability", "suitability")
OUTCOMES = (*BINARY, "value", "class", "cluster")
_UNSAVED = {"saved": False}


class NoSuchPartError(InputError, AttributeError):
    """A model has no part of that name."""


@dataclass(frozen=True, eq=False)
class Records:
    """What became of each of the table's `rows` that was used.

    `held` marks the (fold, row) pairs that were held out, and `held_out` has their predictions in
    that order. With more than two classes, predictions have a leading axis of classes.
    """

    rows: Array
    observed: Array
    fitted: Array
    held: Array
    held_out: Array

    def shares_folds_with(self, other: Records) -> bool:
        pairs = (self.rows, other.rows), (self.observed, other.observed), (self.held, other.held)
        return all(np.array_equal(*pair) for pair in pairs)

    def mean_held_out(self) -> Array:
        """Each row's mean over the folds that held it out, shaped as `fitted`. NaN if none did."""
        rows = np.nonzero(self.held)[1]
        sums = [np.bincount(rows, each, self.rows.size) for each in np.atleast_2d(self.held_out)]
        times = self.held.sum(axis=0)
        return np.reshape(sums / np.where(times, times, np.nan), self.fitted.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` returns and `predict` takes. Each of its `parts` is an attribute.

    `outcome` is probability, suitability, value, class or cluster.
    """

    method: str
    response: str
    outcome: str
    predictors: tuple[Predictor, ...]
    fitted: Fitted
    settings: dict[str, Any] = field(default_factory=dict)
    # Numbers, text, and tables column by column, as JSON holds them.
    results: dict[str, Any] = field(default_factory=dict)
    classes: tuple[str, ...] = ()
    # The same terms and settings, fitted without each fold in turn.
    fold_fits: tuple[Fitted, ...] = ()
    records: Records | None = None
    # (predictor, rank) training values in ascending order, by which to tell extrapolation.
    reference: Array | None = None
    # What it was made from, which no output may overwrite.
    files: tuple[str, ...] = field(default=(), metadata=_UNSAVED)
    # The table's shapes. A model file does not give away where the surveys were.
    places: Any = field(default=None, metadata=_UNSAVED)
    # While a catalog is checked, it has the names of its parts but none of their contents.
    is_stand_in: bool = field(default=False, metadata=_UNSAVED)

    def __repr__(self) -> str:
        return f"<Model: {self.summary}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("results", "records"):
            raise AttributeError(name)
        if name not in self.parts:
            raise NoSuchPartError(
                f"This {self.method} has no '{name}'. {suggest(name, self.parts)}"
            )
        if name == "residuals":
            return self._residuals()
        if isinstance(found := self.results[name], dict):
            return self._table(name)
        return np.nan if found is None else found

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.parts]

    @property
    def parts(self) -> list[str]:
        """The attributes that a catalog may use as `step.part`."""
        return [*self.results, *["residuals"] * (self.records is not None)]

    @property
    def names(self) -> list[str]:
        return [predictor.name for predictor in self.predictors]

    @property
    def codes(self) -> Array:
        """Each class's number on a map: its own if all are small whole numbers, or else from 1."""
        numbers = np.array([as_number(label) for label in self.classes])
        is_own = ((numbers == np.rint(numbers)) & (np.abs(numbers) < 2**15)).all()
        return numbers.astype(int) if is_own else np.arange(1, numbers.size + 1)

    @property
    def summary(self) -> str:
        settings = "".join(f", {key}={value}" for key, value in self.settings.items())
        return f"{self.method}({self.response} ~ {' + '.join(self.names)}{settings})"

    @functools.cached_property
    def fingerprint(self) -> str | None:
        """A digest of how it predicts. None for an estimator that is not plain data."""
        if self.settings.get("library"):
            return None
        arrays: list[Array] = []
        described = encode((self.fitted, self.fold_fits, self.reference, self.classes), arrays)
        return digest(described, *arrays)

    def check(self) -> None:
        require(self.outcome in OUTCOMES and self.predictors and len(self.classes) <= MOST_LEVELS)
        require(self.reference is None or self.reference.shape[:-1] == (len(self.predictors),))
        shape = (len(self.classes), 1) if self.outcome in ("class", "cluster") else (1,)
        for fitted in (self.fitted, *self.fold_fits):
            fitted.check()
            require(fitted.predict(dict.fromkeys(self.names, np.zeros(1))).shape == shape)

    def _table(self, part: str) -> Table:
        import pandas as pd

        columns = self.results[part].items()
        table = pd.DataFrame({key: [np.nan if x is None else x for x in xs] for key, xs in columns})
        units = {each.name: each.units for each in self.predictors if each.units}
        table.attrs = {
            "files": list(self.files),
            "part": part,
            "is_stand_in": self.is_stand_in,
            "response": self.response,
            "threshold": self.results.get("threshold"),
            "units": units if part == "curves" else {},
        }
        return table

    def _residuals(self) -> Table:
        import pandas as pd

        assert self.records is not None
        records = self.records
        predictions = {"fitted": records.fitted}
        if records.held.any():
            predictions["held_out"] = records.mean_held_out()
        if self.outcome == "class":
            labels = np.array(self.classes, object)
            positions = records.observed.astype(int)
            observed = labels[positions]
            residuals = 1 - records.fitted[positions, np.arange(positions.size)]
            predictions = {key: _likeliest(labels, each) for key, each in predictions.items()}
        else:
            observed = records.observed
            residuals = observed - records.fitted
        table = pd.DataFrame(
            {"row": records.rows + 1, "observed": observed, **predictions, "residual": residuals}
        )
        if self.places is not None:
            import geopandas as gpd

            table = gpd.GeoDataFrame(table, geometry=self.places[records.rows])
        table.attrs = {"files": list(self.files), "is_stand_in": self.is_stand_in}
        return table


def _likeliest(labels: Array, chances: Array) -> Array:
    """Each row's label from its (class, row) chances, or None if it has none."""
    found = labels[chances.argmax(axis=0)]
    found[np.isnan(chances[0])] = None
    return found


def require_model(model: Any, argument: str) -> Model:
    if not isinstance(model, Model):
        message = f"`{argument}` must come from fit() or load_model()"
        raise InputError(f"{message}, not be a {type(model).__name__}.", argument)
    return model

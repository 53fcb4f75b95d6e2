"""A fitted model: plain data, whatever its method."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from reefgrid.errors import InputError
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.operation import Table
from reefgrid_kernels.jit import Array

if TYPE_CHECKING:
    import pandas as pd


class Estimator(Protocol):
    def predict(self, values: Array) -> Array:
        """A prediction for each column of finite (predictor, row) values."""


@dataclass(frozen=True)
class Predictor:
    """A predictor's range in training and, if it was sampled from a raster, how."""

    name: str
    low: float | None = None
    high: float | None = None
    units: str | None = None
    positive: str | None = None
    method: str | None = None
    max_distance: float | str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` returns and `predict` takes. `outcome` is probability, value or class."""

    method: str
    response: str
    outcome: str
    predictors: tuple[Predictor, ...]
    estimator: Estimator
    settings: dict[str, Any] = field(default_factory=dict)
    # Column by column, as JSON holds them.
    tables: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    # What it was made from, which no output may overwrite. Not saved.
    files: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Model: {self.summary}>"

    @property
    def names(self) -> list[str]:
        return [predictor.name for predictor in self.predictors]

    @property
    def summary(self) -> str:
        settings = "".join(f", {key}={value}" for key, value in self.settings.items())
        return f"{self.method}({self.response} ~ {' + '.join(self.names)}{settings})"

    @property
    def fingerprint(self) -> str | None:
        """A digest of how it predicts. None for an estimator that is not plain data."""
        if not is_dataclass(self.estimator):
            return None
        arrays = [getattr(self.estimator, each.name) for each in fields(self.estimator)]
        return digest(*arrays) if all(isinstance(each, np.ndarray) for each in arrays) else None

    @property
    def parts(self) -> list[str]:
        """The attributes that a catalog may use as `step.part`."""
        return [*self.tables, *["threshold"] * (self.outcome == "probability")]

    @property
    def threshold(self) -> float:
        """The probability that maximises the true skill statistic on held-out surveys."""
        if self.outcome != "probability":
            raise InputError(f"'{self.response}' is not a 0/1 response, so it has no threshold.")
        return float(self.tables["metrics"]["threshold"][0])

    @property
    def metrics(self) -> Table:
        """Scores on held-out surveys, and then on the training surveys."""
        return self._table("metrics")

    @property
    def coefficients(self) -> Table:
        """A glm's terms, with estimates, standard errors and p-values."""
        return self._table("coefficients")

    @property
    def importance(self) -> Table:
        """How much shuffling each predictor raises the mean squared error on held-out surveys."""
        return self._table("importance")

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        if name not in self.tables:
            raise InputError(f"A {self.method} has no {name}. It has: {', '.join(self.tables)}.")
        return pd.DataFrame(self.tables[name])

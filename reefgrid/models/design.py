"""What every method is given, and what it gives back."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from reefgrid.models.terms import Column, Term, Values, describe_columns, design_matrix
from reefgrid_kernels.jit import Array

MOST_LEVELS = 100

Settings = Mapping[str, Any]
# A model's parts by name: numbers, text, and tables column by column.
Parts = dict[str, Any]


@runtime_checkable
class Estimator(Protocol):
    def predict(self, values: Array) -> Array:
        """From finite (column, row) values, a number for each row, or (class, row) probabilities.

        With two classes, it is the second one's probability.
        """


@dataclass(frozen=True)
class Design:
    """(column, row) values and the response, which is a position if there are `classes`.

    If it `is_final`, it is all the surveys, and a fit that cannot be interpreted is an error. A
    fold's fit only has to predict.
    """

    terms: tuple[Term, ...]
    values: Array
    response: Array
    classes: tuple[str, ...]
    is_final: bool = False

    @functools.cached_property
    def columns(self) -> list[Column]:
        return describe_columns(self.terms)

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def is_indicator(self) -> Array:
        return np.array([column.is_indicator for column in self.columns], bool)

    def standardising(self) -> tuple[Array, Array]:
        """Each column's centre and scale. Indicators stay as they are."""
        spreads = self.values.std(axis=1)
        stays = self.is_indicator
        sizes = np.maximum(self.values.max(axis=1, initial=0), -self.values.min(axis=1, initial=0))
        is_flat = spreads <= 1e-12 * sizes
        return np.where(stays, 0, self.values.mean(axis=1)), np.where(stays | is_flat, 1, spreads)

    def standardised(self) -> Array:
        """(row, column) values, as the libraries take them."""
        centres, scales = self.standardising()
        return np.ascontiguousarray((self.values.T - centres) / scales)


@dataclass(frozen=True)
class Method:
    """`options` are its arguments of `fit`, and `ranges` gives those that can be tuned.

    A range is a list of choices, or its two ends, which are whole for whole numbers.
    """

    train: Callable[[Design, Settings], Estimator]
    outcomes: tuple[str, ...]
    options: tuple[str, ...] = ()
    ranges: Callable[[Design, Settings], dict[str, Any]] | None = None
    describe: Callable[[Any, Design, Settings], Parts] = lambda estimator, design, settings: {}
    parts: tuple[str, ...] = ()
    uses_all_cores: bool = False


@dataclass(frozen=True, eq=False)
class Classes:
    """Every class's probability, from an estimator that has met only those `present`."""

    estimator: Estimator
    present: tuple[int, ...]
    count: int

    def check(self, n_columns: int) -> None:
        self.estimator.check(n_columns)  # type: ignore[attr-defined]
        require(self.count <= MOST_LEVELS and set(self.present) <= set(range(self.count)))

    def predict(self, values: Array) -> Array:
        found = self.estimator.predict(values)
        found = np.array([1 - found, found]) if found.ndim == 1 else found
        if len(self.present) == self.count:
            return found
        widened = np.zeros((self.count, values.shape[1]))
        widened[list(self.present)] = found
        return widened


def unwrapped(estimator: Estimator) -> Any:
    """The method's own estimator."""
    return estimator.estimator if isinstance(estimator, Classes) else estimator


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Terms, and the estimator that was fitted to their columns."""

    terms: tuple[Term, ...]
    estimator: Estimator

    @functools.cached_property
    def width(self) -> int:
        return len(describe_columns(self.terms))

    @property
    def has_forests(self) -> bool:
        """They are quickest when neighbouring cells come together."""
        estimator = unwrapped(self.estimator)
        return hasattr(estimator, "forests") or len(getattr(estimator, "sizes", ())) > 1

    def check(self) -> None:
        self.estimator.check(self.width)  # type: ignore[attr-defined]

    def apply(self, function: Callable[[Array], Array], values: Values) -> Array:
        """A function of the columns, which is NaN where a term, such as log(0), has no value."""
        design = design_matrix(self.terms, values)
        factors = (factor for term in self.terms for factor in term.factors)
        if all(factor.kind != "expression" and not factor.transform for factor in factors):
            return function(design)
        is_defined = np.isfinite(design).all(axis=0)
        return np.where(is_defined, function(np.where(is_defined, design, 0)), np.nan)

    def predict(self, values: Values) -> Array:
        return self.apply(self.estimator.predict, values)


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: tuple[Pipeline | Ensemble, ...]

    @property
    def width(self) -> int:
        return max(member.width for member in self.members) + 2 * len(self.members)

    @property
    def has_forests(self) -> bool:
        return any(member.has_forests for member in self.members)

    def check(self) -> None:
        for member in self.members:
            member.check()

    def predict(self, values: Values) -> Array:
        return np.asarray(sum(x.predict(values) for x in self.members)) / len(self.members)


Fitted = Pipeline | Ensemble


def require(condition: Any) -> None:
    """For `check` methods.

    The kernels check no bounds, so a file's arrays must be proven to fit.
    """
    if not condition:
        raise ValueError("its arrays do not fit together")


def require_shapes(dtype: str, *pairs: tuple[Array, tuple[int, ...]]) -> None:
    for array, shape in pairs:
        require(array.dtype == dtype and array.shape == shape and np.isfinite(array).all())

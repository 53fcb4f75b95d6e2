"""A table's complete rows, as the numbers that a model is fitted to."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError, TooFewError, abridge
from reefgrid.io.tables.columns import evaluate, numeric_column, require_columns
from reefgrid.io.tables.numbers import parse_numbers
from reefgrid.models.design import MOST_LEVELS
from reefgrid.models.formula import Product
from reefgrid.models.model import BINARY
from reefgrid.models.predictors import (
    Predictor,
    as_label,
    as_labels,
    as_number,
    positions_among,
    with_class_names,
)
from reefgrid.tiling.operation import is_rehearsing
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

PRESENCE_ONLY = "presence_only"
_FEWEST_CASES = 3
_OUTCOMES = {
    "binary": "probability",
    PRESENCE_ONLY: "suitability",
    "classes": "class",
    "continuous": "value",
    "fraction": "value",
    "percent": "value",
}


@dataclass(frozen=True)
class Response:
    """`observed` has NaN for gaps, and is a position among the `classes` if there are any."""

    name: str
    outcome: str
    observed: Array
    classes: tuple[str, ...] = ()
    is_ordered: bool = False

    @classmethod
    def of(
        cls, table: Any, name: str, kind: str | None = None, classes: Sequence[Any] | None = None
    ) -> "Response":
        column = column_or_expression(table, name, "response")
        if kind is None and _sampling(table, name).get("kind") == PRESENCE_ONLY:
            kind = PRESENCE_ONLY
        if kind in (None, "classes") and "labels" in _sampling(table, name):
            kind, column = "classes", with_class_names(table, name)
        if classes is not None and kind not in (None, "classes"):
            raise InputError(f"A {kind} response has no `classes`. Leave them out.", "classes")
        if kind == "classes" or classes is not None or (kind is None and is_words(column)):
            return cls._of_classes(column, classes)
        observed = numeric_column(column.to_frame(), name, "response")
        others = np.setdiff1d(observed[np.isfinite(observed)], (0, 1))
        outcome = _OUTCOMES[kind or ("continuous" if others.size else "binary")]
        if outcome in BINARY and others.size:
            message = f"'{name}' must be 0 or 1, but holds {others[0]:g}."
            raise InputError(f"{message} Use a test, such as `{name} > 0`.", "response")
        return cls(name, outcome, observed, ("0", "1") * (outcome in BINARY))

    @classmethod
    def _of_classes(cls, column: pd.Series, given: Sequence[Any] | None) -> "Response":
        labels, classes = as_labels(column), _levels(column, "response")
        is_ordered = np.isfinite([as_number(each) for each in classes]).all() or (
            isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
        )
        if given is not None:
            listed = tuple(dict.fromkeys(map(as_label, given)))
            if unlisted := [each for each in classes if each not in listed]:
                message = f"'{column.name}' also holds {abridge(unlisted)}."
                raise InputError(
                    f"{message} Add that to `classes`, or `subset` the table.", "classes"
                )
            classes, is_ordered = listed, True
        return cls(
            str(column.name), "class", positions_among(labels, classes), classes, bool(is_ordered)
        )

    def require_variety(self) -> None:
        name, observed = self.name, self.observed
        if np.ptp(observed) == 0:
            value = self.classes[int(observed[0])] if self.classes else f"{observed[0]:g}"
            message = f"'{name}' is {value} in all {observed.size} complete rows."
            raise TooFewError(f"{message} A model needs a response that varies.", "response")
        if (
            self.outcome in BINARY
            and (counts := np.bincount(observed.astype(int))).min() < _FEWEST_CASES
        ):
            raise TooFewError(
                f"'{name}' is {counts.argmin()} in only {counts.min()} of {observed.size} complete "
                f"rows. A model needs at least {_FEWEST_CASES}: add surveys, or pool some taxa.",
                "response",
            )


@dataclass(frozen=True)
class Training:
    """`rows` are the positions in `table` that the arrays stand for."""

    table: Any
    rows: Array
    values: dict[str, Array]
    predictors: tuple[Predictor, ...]
    response: Response

    @classmethod
    def of(
        cls,
        table: Any,
        response: Response,
        products: Sequence[Product],
        known: Iterable[Predictor] = (),
        needed: Mapping[str, Array] | None = None,
    ) -> "Training":
        """A row must also have the `needed` values. `known` predictors are read as they were."""
        atoms = [atom for product in products for atom in product]
        grouping = {
            x.names[-1] for x in atoms if x.kind == "category" or (x.kind == "gp" and x.names[1:])
        }
        fresh = dict.fromkeys(name for atom in atoms for name in atom.names)
        if response.name in fresh:
            raise InputError(
                f"'{response.name}' is the response, so it cannot predict.", "predictors"
            )
        by_name = {name: _predictor(table, name, name in grouping) for name in fresh}
        by_name |= {predictor.name: predictor for predictor in known}
        for atom in (x for x in atoms if x.kind not in ("column", "category") or x.power > 1):
            for name in (
                x for x in atom.names[: 1 if atom.kind == "gp" else None] if by_name[x].levels
            ):
                raise InputError(
                    f"'{name}' is a category, so '{atom.label}' has no meaning.", "formula"
                )
        values = {name: predictor.read(table, "predictors") for name, predictor in by_name.items()}
        if is_rehearsing():
            return cls(table, np.arange(len(table)), values, tuple(by_name.values()), response)
        rows = _complete_rows({response.name: response.observed, **values, **(needed or {})})
        response = replace(response, observed=response.observed[rows])
        if response.outcome != "cluster":
            response.require_variety()
        values, predictors = {name: each[rows] for name, each in values.items()}, []
        for name, predictor in by_name.items():
            if predictor.levels and predictor.usual is None:  # Some may have gone with their rows.
                present, positions = np.unique(values[name], return_inverse=True)
                values[name] = positions.astype(float)
                predictor = replace(
                    predictor, levels=tuple(predictor.levels[int(x)] for x in present)
                )
            predictors.append(summarised(predictor, values[name], response))
        return cls(table, rows, values, tuple(predictors), response)

    @property
    def observed(self) -> Array:
        return self.response.observed

    def at(self, rows: Array) -> dict[str, Array]:
        return {name: values[rows] for name, values in self.values.items()}


def summarised(predictor: Predictor, values: Array, response: Response) -> Predictor:
    """As in Maxent, a suitability's usual place is that of the presences."""
    typical = values[response.observed == 1] if response.outcome == "suitability" else values
    usual = np.bincount(typical.astype(int)).argmax() if predictor.levels else np.median(typical)
    return replace(predictor, low=float(values.min()), high=float(values.max()), usual=float(usual))


def column_or_expression(table: Any, text: str, argument: str) -> pd.Series:
    if text in table.columns:
        return table[text]
    return pd.Series(evaluate(table, text, argument), name=text)


def _sampling(table: Any, name: str) -> dict[str, Any]:
    return dict(table.attrs.get("sampled", {}).get(name, {}))


def is_words(column: pd.Series) -> bool:
    """A column that is mostly numbers is not categories, but numbers with a fault."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if pd.api.types.is_numeric_dtype(column) or column.dtype.kind == "M":
        return False
    texts = as_labels(column).dropna().astype(str)
    is_number = parse_numbers(texts).notna() | texts.str.lower().isin(("true", "false"))
    return bool(texts.size and is_number.mean() < 0.5)


def _levels(column: pd.Series, argument: str) -> tuple[str, ...]:
    found = set(as_labels(column).dropna())
    if len(found) > MOST_LEVELS:
        message = f"'{column.name}' has {len(found)} different values"
        raise InputError(f"{message}, and a category may have {MOST_LEVELS}. Pool some.", argument)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(x for x in map(as_label, column.dtype.categories) if x in found)
    return tuple(
        sorted(found, key=lambda x: (np.nan_to_num(as_number(x), nan=np.inf), x.casefold(), x))
    )


def _predictor(table: Any, name: str, is_category: bool) -> Predictor:
    column, sampled = table[require_columns(table, name, "predictors")[0]], _sampling(table, name)
    if column.dtype.kind == "M" and not is_category:
        message = f"'{name}' holds dates, and a model needs numbers."
        raise InputError(f"{message} `derive` a column such as year({name}).", "predictors")
    is_category = is_category or "labels" in sampled or is_words(column)
    column = with_class_names(table, name) if is_category else column
    places = list(table.attrs.get("coordinates") or ()) if getattr(table, "crs", None) else []
    if name in places and not np.allclose(
        numeric_column(table, name, "predictors"),
        getattr(table.geometry, "xy"[places.index(name)]),
        equal_nan=True,
    ):
        places = []  # The points have been reprojected since.
    return Predictor(
        name,
        **{
            key: sampled.get(key)
            for key in ("units", "positive", "method", "max_distance", "basis")
        },
        levels=(_levels(column, "predictors") or ("",)) if is_category else (),
        axis="xy"[places.index(name)] if name in places else None,
        crs=table.crs.to_wkt() if name in places else None,
        is_angle=sampled.get("kind") == "angle",
    )


def _complete_rows(columns: Mapping[str, Array]) -> Array:
    missing = ~np.isfinite(np.array(list(columns.values())))
    complete, counts = ~missing.any(axis=0), zip(columns, missing.sum(axis=1), strict=True)
    gaps = ", ".join(f"{count} lack '{name}'" for name, count in counts if count)
    if not complete.any():
        raise TooFewError(f"None of the {complete.size} rows is complete. {gaps}".strip(), "data")
    if not complete.all():
        logger.warning("Fitting to %d of %d rows: %s.", complete.sum(), complete.size, gaps)
    return np.flatnonzero(complete)

"""A table's complete rows, as the numbers that a model is fitted to."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError, TooFewError, abridge
from reefgrid.io.tables.columns import evaluate, numeric_column, require_columns
from reefgrid.io.tables.numbers import parse_numbers
from reefgrid.models.design import MOST_LEVELS
from reefgrid.models.formula import Atom, Product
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
# What a predictor keeps of how its column was sampled.
_SAMPLING_KEYS = ("units", "positive", "method", "max_distance", "basis")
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
    ) -> Response:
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
        return cls(name, outcome, observed, ("0", "1") if outcome in BINARY else ())

    @classmethod
    def _of_classes(cls, column: pd.Series, given: Sequence[Any] | None) -> Response:
        labels = as_labels(column)
        classes = _levels(column, "response")
        are_numbers = np.isfinite([as_number(each) for each in classes]).all()
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        is_ordered = are_numbers or (is_categorical and column.dtype.ordered)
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
        if self.outcome not in BINARY:
            return
        counts = np.bincount(observed.astype(int))
        if counts.min() < _FEWEST_CASES:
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
    ) -> Training:
        """`known` predictors are read as they were for an earlier model."""
        atoms = [atom for product in products for atom in product]
        if any(response.name in atom.names for atom in atoms):
            raise InputError(
                f"'{response.name}' is the response, so it cannot predict.", "predictors"
            )
        by_name = _predictors(table, atoms) | {predictor.name: predictor for predictor in known}
        for atom in atoms:
            _refuse_arithmetic_on_categories(atom, by_name)
        values = {name: predictor.read(table, "predictors") for name, predictor in by_name.items()}
        if is_rehearsing():
            return cls(table, np.arange(len(table)), values, tuple(by_name.values()), response)

        rows = _complete_rows({response.name: response.observed, **values})
        response = replace(response, observed=response.observed[rows])
        if response.outcome != "cluster":
            response.require_variety()
        values = {name: each[rows] for name, each in values.items()}
        for name, predictor in by_name.items():
            if predictor.levels and predictor.usual is None:  # Some may have gone with their rows.
                present, positions = np.unique(values[name], return_inverse=True)
                values[name] = positions.astype(float)
                levels = tuple(predictor.levels[int(x)] for x in present)
                by_name[name] = replace(predictor, levels=levels)
        return cls(table, rows, values, tuple(by_name.values()), response).summarised()

    @property
    def observed(self) -> Array:
        return self.response.observed

    @property
    def everything(self) -> Array:
        """All the positions in its arrays."""
        return np.arange(self.rows.size)

    @property
    def has_alert_level(self) -> bool:
        """Whether it is a 0/1 response to one number."""
        first, *others = self.predictors
        return self.response.outcome in BINARY and not (others or first.levels)

    def at(self, rows: Array) -> dict[str, Array]:
        return {name: values[rows] for name, values in self.values.items()}

    def with_outcome(self, outcome: str) -> Training:
        return replace(self, response=replace(self.response, outcome=outcome))

    def restricted_to(self, names: Collection[str]) -> Training:
        predictors = tuple(each for each in self.predictors if each.name in names)
        values = {each.name: self.values[each.name] for each in predictors}
        return replace(self, predictors=predictors, values=values)

    def summarised(self) -> Training:
        """With each predictor's range and usual value."""
        predictors = (_summarised(x, self.values[x.name], self.response) for x in self.predictors)
        return replace(self, predictors=tuple(predictors))

    def require_variety(self) -> None:
        for predictor in self.predictors:
            if predictor.low == predictor.high:
                value = predictor.levels[0] if predictor.levels else f"{predictor.low:g}"
                raise TooFewError(
                    f"'{predictor.name}' is constant: it is {value} in all {self.rows.size} "
                    "complete rows. Leave it out.",
                    "predictors",
                )


def _summarised(predictor: Predictor, values: Array, response: Response) -> Predictor:
    """As in Maxent, a suitability's usual place is that of the presences."""
    typical = values[response.observed == 1] if response.outcome == "suitability" else values
    usual = np.bincount(typical.astype(int)).argmax() if predictor.levels else np.median(typical)
    return replace(predictor, low=float(values.min()), high=float(values.max()), usual=float(usual))


def column_or_expression(table: Any, text: str, argument: str) -> pd.Series:
    if text in table.columns:
        return table[text]
    return pd.Series(evaluate(table, text, argument), name=text)


def numbers_of(table: Any, text: str, argument: str) -> Array:
    """A column or an expression, which must be numeric."""
    column = column_or_expression(table, text, argument)
    return numeric_column(column.to_frame(), column.name, argument)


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
    return tuple(sorted(found, key=_numbers_then_words))


def _numbers_then_words(label: str) -> tuple[float, str, str]:
    return np.nan_to_num(as_number(label), nan=np.inf), label.casefold(), label


def _predictors(table: Any, atoms: Sequence[Atom]) -> dict[str, Predictor]:
    # C(x) and gp(..., by=x) make a category of any column.
    categories = {atom.names[0] for atom in atoms if atom.kind == "category"}
    categories |= {name for atom in atoms if atom.kind == "gp" for name in atom.names[1:]}
    names = dict.fromkeys(name for atom in atoms for name in atom.names)
    return {name: _predictor(table, name, name in categories) for name in names}


def _refuse_arithmetic_on_categories(atom: Atom, predictors: Mapping[str, Predictor]) -> None:
    if atom.kind in ("column", "category") and atom.power == 1:
        return
    numeric = atom.names[:1] if atom.kind == "gp" else atom.names
    for name in numeric:
        if predictors[name].levels:
            raise InputError(
                f"'{name}' is a category, so '{atom.label}' has no meaning.", "formula"
            )


def _predictor(table: Any, name: str, is_category: bool) -> Predictor:
    require_columns(table, name, "predictors")
    column = table[name]
    sampled = _sampling(table, name)
    if column.dtype.kind == "M" and not is_category:
        message = f"'{name}' holds dates, and a model needs numbers."
        raise InputError(f"{message} `derive` a column such as year({name}).", "predictors")
    levels: tuple[str, ...] = ()
    if is_category or "labels" in sampled or is_words(column):
        levels = _levels(with_class_names(table, name), "predictors") or ("",)
    axis = _axis(table, name)
    return Predictor(
        name,
        **{key: sampled.get(key) for key in _SAMPLING_KEYS},
        levels=levels,
        axis=axis,
        crs=table.crs.to_wkt() if axis else None,
        is_angle=sampled.get("kind") == "angle",
    )


def _axis(table: Any, name: str) -> str | None:
    """x or y, if the column is that coordinate of the table's points."""
    coordinates = list(table.attrs.get("coordinates") or ())
    if name not in coordinates or not getattr(table, "crs", None):
        return None
    axis = "xy"[coordinates.index(name)]
    values = numeric_column(table, name, "predictors")
    # The points may have been reprojected since they were read.
    return axis if np.allclose(values, getattr(table.geometry, axis), equal_nan=True) else None


def _complete_rows(columns: Mapping[str, Array]) -> Array:
    missing = ~np.isfinite(np.array(list(columns.values())))
    complete = ~missing.any(axis=0)
    counts = zip(columns, missing.sum(axis=1), strict=True)
    gaps = ", ".join(f"{count} lack '{name}'" for name, count in counts if count)
    if not complete.any():
        raise TooFewError(f"None of the {complete.size} rows is complete. {gaps}".strip(), "data")
    if not complete.all():
        logger.warning("Fitting to %d of %d rows: %s.", complete.sum(), complete.size, gaps)
    return np.flatnonzero(complete)

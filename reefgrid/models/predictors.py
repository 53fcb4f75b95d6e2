"""What a model knows of each predictor, and reading one from a table."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from reefgrid.errors import InputError, abridge
from reefgrid.grid.units import same_units
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictor:
    """A predictor's range in training and, if it was sampled from a raster, how.

    A category has `levels`. Its `usual` value is the position of the commonest.
    """

    name: str
    low: float | None = None
    high: float | None = None
    units: str | None = None
    positive: str | None = None
    method: str | None = None
    max_distance: float | str | None = None
    levels: tuple[str, ...] = ()
    is_angle: bool = False
    usual: float | None = None
    # For one of the surveys' coordinates, which a map can supply for itself.
    axis: str | None = None
    crs: str | None = None
    basis: str | None = None

    def require_like(self, given: Mapping[str, Any], subject: str, argument: str) -> None:
        """Refuse values whose attributes say that they mean something else."""
        units, positive, basis = (given.get(key) for key in ("units", "positive", "basis"))
        remedy = "Convert it with `calc`."
        if units and self.units and not same_units(units, self.units):
            problem = f"in '{self.units}', but {subject} is in '{units}'"
        elif {positive, self.positive} == {"up", "down"}:
            problem = f"positive {self.positive}, but {subject} is positive {positive}"
        elif basis and self.basis and basis != self.basis:
            problem = f"from {self.basis}, but {subject} is from {basis}"
            remedy = "Make it in the same way."
        else:
            return
        raise InputError(f"The model was trained with '{self.name}' {problem}. {remedy}", argument)

    def read(self, table: Any, argument: str) -> Array:
        """Its value in each row. A gap, or a level that it was not trained on, is NaN."""
        from reefgrid.io.tables.columns import numeric_column, require_columns

        self.require_like(table.attrs.get("sampled", {}).get(self.name, {}), "the column", argument)
        if not self.levels:
            return np.asarray(numeric_column(table, self.name, argument))
        labels = as_labels(with_class_names(table, require_columns(table, self.name, argument)[0]))
        positions = positions_among(labels, self.levels)
        if (unseen := labels[np.isnan(positions)].dropna()).size:
            message = "%d rows get no prediction: the model has never seen '%s' be %s."
            logger.warning(message, unseen.size, self.name, abridge(unseen.unique()))
        return positions


def with_class_names(table: Any, name: str) -> Any:
    """Sampled classes go by their names, which another map may give other codes."""
    labels = json.loads(table.attrs.get("sampled", {}).get(name, {}).get("labels", "{}"))
    names = {int(code): label for code, label in labels.items()}
    if not names or table[name].dtype.kind not in "iuf":
        return table[name]
    return table[name].map(lambda code: names.get(code, code))


def as_label(value: Any) -> str:
    """3, 3.0 and "3" are one level."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating | bool | np.bool_):
        return np.format_float_positional(value * 1.0, trim="-")
    return str(value)


def as_labels(column: Any) -> Any:
    """A column's levels as text, with NaN for gaps. `None` is a level, as of bleaching."""
    from reefgrid.io.tables.numbers import MISSING

    gaps = MISSING - {"none"}
    labels = {each: as_label(each) for each in column.dropna().unique()}
    known = {key: text for key, text in labels.items() if text.lower() not in gaps}
    return column.astype(object).map(known)


def positions_among(labels: Any, levels: tuple[str, ...]) -> Array:
    positions = labels.map({level: position for position, level in enumerate(levels)})
    return np.asarray(positions.to_numpy(float, na_value=np.nan))


def as_number(label: str) -> float:
    try:
        return float(label)
    except ValueError:
        return np.nan

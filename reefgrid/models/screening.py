"""Finding the predictors that say the same thing."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from reefgrid.errors import InputError
from reefgrid.io.tables.columns import as_table, numeric_column, require_columns
from reefgrid.models.design import Parts
from reefgrid.models.plain import as_columns
from reefgrid.tiling.operation import Table, operation
from reefgrid_kernels.jit import Array

USUAL_LIMIT = 0.7


@operation
def correlations(data: Table, *, columns: Sequence[str]) -> Table:
    """Pearson's r between each pair of columns, over the rows that have both.

    To drop one of each close pair from a model, give `fit` its `screen`.

    Parameters
    ----------
    data
        Any table.
    columns
        Two or more numeric columns.
    """
    data = as_table(data, "data")
    if len(names := require_columns(data, columns, "columns")) < 2:
        raise InputError("`columns` must name at least two.", "columns")
    matrix = pd.DataFrame({x: numeric_column(data, x, "columns") for x in names}).corr()
    table = matrix.reset_index(names="column_" if "column" in names else "column")
    table.attrs = {"files": data.attrs.get("files", []), "part": "correlations"}
    return table


def _unit(values: Array) -> Array:
    deviations = values - values.mean()
    return np.asarray(deviations / np.linalg.norm(deviations) if np.ptp(values) else 0 * values)


def screened(
    values: Mapping[str, Array],
    observed: Array,
    has_classes: bool,
    forced: Collection[str],
    limit: float,
    least: float,
) -> Parts:
    """Of two predictors with |r| over `limit`, the one less related to the response goes.

    With classes, that relation is the correlation ratio, which for two is |r|.
    """
    units = {name: _unit(each) for name, each in values.items()}

    def relation(unit: Array) -> float:
        if not has_classes:
            return float(abs(unit @ _unit(observed)))
        classes = observed.astype(int)
        sums, sizes = np.bincount(classes, unit), np.bincount(classes)
        return float(np.linalg.norm(sums / np.maximum(sizes, 1) ** 0.5))

    def objection(name: str) -> str:
        if name in forced:
            return ""
        if not units[name].any():
            return "constant"
        if strengths[name] < least:
            return "too little related to the response"
        for other in kept:
            if abs(r := units[name] @ units[other]) > limit:
                return f"r = {r:.2f} with {other}"
        return ""

    strengths = {name: relation(unit) for name, unit in units.items()}
    kept: list[str] = []
    rows = {}
    for name in sorted(units, key=lambda name: (name not in forced, -strengths[name])):
        if not (reason := objection(name)):
            kept.append(name)
        rows[name] = {
            "predictor": name,
            "response_r": strengths[name],
            "kept": not reason,
            "reason": reason,
        }
    return as_columns([rows[name] for name in values])

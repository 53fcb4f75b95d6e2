"""Writing folds into a table, so that several models are scored on the same ones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from reefgrid.errors import InputError
from reefgrid.io.tables.columns import as_table
from reefgrid.models.fitting import products_of
from reefgrid.models.folds import Request, Validation
from reefgrid.models.training import Response, Training
from reefgrid.tiling.operation import Table, is_rehearsing, operation, rehearsed


@operation
@rehearsed
def assign_folds(
    data: Table,
    *,
    response: str | None = None,
    predictors: Sequence[str] | None = None,
    validation: Validation | None = None,
    folds: int | None = None,
    group: str | None = None,
    block_size: float | str | None = None,
    test_share: float | None = None,
    seed: int = 0,
    column: str = "fold",
) -> Table:
    """Add a column of folds, for several models to share as their `folds`. Computes at once.

    Holdouts overlap, so each gets a column of 0 and 1: `fold_1`, `fold_2` and so on.

    Parameters
    ----------
    data
        The surveys.
    response
        Its outcomes are spread evenly over the folds.
    predictors
        For environmental blocks. A row that lacks one of them, or the response, is in no fold.
    validation, folds, group, block_size, test_share, seed
        As for `fit`.
    column
        The new column's name.
    """
    given = dict(locals())
    table = as_table(data, "data")
    request = Request.of(table, given)
    if request.kind == "none":
        raise InputError("`validation: none` has no folds.", "validation")
    if response is None:
        outcomes = Response("", "cluster", np.zeros(len(table)))
    else:
        outcomes = Response.of(table, response)
    training = Training.of(table, outcomes, products_of(table, given))
    if is_rehearsing():
        name = ""
        held = np.zeros((folds or 10, training.rows.size), bool)
    else:
        scheme = request.scheme(training)
        name = scheme.name
        held = scheme.split(training.everything)

    if request.kind == "holdout":
        added = {f"{column}_{number}": marks.astype(int) for number, marks in enumerate(held, 1)}
    else:
        added = {column: held.argmax(axis=0) + 1}
    if taken := [key for key in (column, *added) if key in table]:
        message = f"The table already has a column '{taken[0]}'."
        raise InputError(f"{message} Give another `column`.", "column")
    spread = pd.DataFrame(added, training.rows, dtype="Int64").reindex(range(len(table)))
    result = table.assign(**{key: each.array for key, each in spread.items()})
    origins = {key: {"scheme": name} for key in added}
    result.attrs["sampled"] = table.attrs.get("sampled", {}) | origins
    return result

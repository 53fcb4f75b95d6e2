"""Setting models' scores beside one another."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError
from reefgrid.models.model import Model, require_model
from reefgrid.tiling.operation import Table, is_rehearsing, is_table, operation

logger = logging.getLogger(__name__)

_GRADES = ["poor", "fair", "good", "excellent"]
# Where each grade but the first begins.
_GRADE_STARTS = {"auc": (0.7, 0.8, 0.9), "tss": (0.6, 0.7, 0.9), "kappa": (0.6, 0.7, 0.9)}
_RANKED_BY = ("elpd_diff", "auc", "kappa", "r2")


@operation
def compare_models(models: Mapping[str, Model | Table]) -> Table:
    """A row of held-out scores for each model, best first, with grades for AUC, TSS and kappa.

    Beta regressions are ranked by PSIS-LOO. One whose `elpd_diff` from the best is under 4, or
    under twice its `se_diff`, is called tied.

    Parameters
    ----------
    models
        Names mapped to models, or to tables from `score`. Models that were scored on different
        rows or folds get a warning.
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError("`models` must map names to models, as in {'glm': glm}.", "models")
    tables = {name: _scores_of(name, each) for name, each in models.items()}
    fitted = {name: each for name, each in models.items() if isinstance(each, Model)}
    rows = []
    for name, table in tables.items():
        method = {"method": fitted[name].method} if name in fitted else {}
        scores = table.iloc[0].to_dict() if len(table) else {}
        rows.append({"model": name, **method, **scores})

    records = [model.records for model in fitted.values() if model.records]
    if not all(each.shares_folds_with(records[0]) for each in records):
        logger.warning(
            "The models were not scored on the same rows and folds, so compare them with care."
        )
    are_bayesian = all(x.method == "beta_regression" and not x.is_stand_in for x in fitted.values())
    if are_bayesian and len(fitted) == len(models):
        from reefgrid.models.bayes.elimination import loo_comparison

        pairs = zip(rows, loo_comparison(fitted), strict=True)
        rows = [{"model": row["model"], **apart, **row} for row, apart in pairs]

    result = _graded(pd.DataFrame(rows))
    if order := [key for key in _RANKED_BY if key in result]:
        result = result.sort_values(order, ascending=False, kind="stable", ignore_index=True)
    files = {file for table in tables.values() for file in table.attrs.get("files", ())}
    result.attrs = {"files": sorted(files), "part": "comparison", "is_stand_in": is_rehearsing()}
    return result


def _scores_of(name: str, model_or_table: Any) -> pd.DataFrame:
    if is_table(model_or_table):
        return model_or_table
    if "metrics" not in require_model(model_or_table, "models").parts:
        raise InputError(f"'{name}' has no scores. Get some with `score`.", "models")
    return model_or_table.metrics


def _graded(table: pd.DataFrame) -> pd.DataFrame:
    for key, starts in _GRADE_STARTS.items():
        if key in table:
            edges = [-np.inf, *starts, np.inf]
            grades = pd.cut(table[key].astype(float), edges, right=False, labels=_GRADES)
            table[f"{key}_grade"] = grades.astype(object)
    return table

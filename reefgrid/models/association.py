"""Association rules among a table's columns, by Apriori."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError, needs_extra
from reefgrid.io.tables.columns import as_table, numeric_column, require_columns
from reefgrid.models.design import MOST_LEVELS
from reefgrid.models.predictors import as_labels
from reefgrid.models.training import is_words
from reefgrid.tiling.budget import require_memory
from reefgrid.tiling.operation import Table, is_rehearsing, operation, rehearsed
from reefgrid_kernels.jit import Array

_COLUMNS = ["if", "then", "support", "confidence", "lift", "rows"]
_MOST_ITEMSETS = 10**6


@operation
@rehearsed
def association_rules(
    data: Table,
    *,
    columns: Sequence[str],
    by: str | None = None,
    bins: int = 3,
    breaks: Mapping[str, Sequence[float]] | None = None,
    min_support: float = 0.1,
    min_confidence: float = 0.8,
    max_items: int = 3,
) -> Table:
    """Rules of the form "if these, then that", with their support, confidence and lift.

    A rule with a lift near 1 says nothing, however confident: its outcome is just as common
    without it. So the highest lifts come first. Computes at once.

    Parameters
    ----------
    data
        Any table. A gap is no item.
    columns
        The columns whose values are the items.
    by
        A column, such as the cluster, within each value of which the rules are found.
    bins
        How many ranges a numeric column is cut into, with equal shares of the whole table. One
        with no more values than that keeps them.
    breaks
        Columns mapped to the ascending values at which to cut them instead.
    min_support
        The least share of the rows that must hold all of a rule's items.
    min_confidence
        The least share of the rows with its conditions that must have its outcome.
    max_items
        The most items in a rule, counting its one outcome.
    """
    table = as_table(data, "data")
    names = require_columns(table, columns, "columns")
    require_columns(table, [by] if by else [], "by")
    breaks = breaks or {}
    require_columns(table[names], list(breaks), "breaks", "`columns`")
    _require_within("bins", bins, 2, MOST_LEVELS)
    _require_within("max_items", max_items, 2, 10)
    _require_within("min_support", min_support, 0.001, 1)
    _require_within("min_confidence", min_confidence, 0, 1)
    # Within a choice of columns, no more than 1 / support sets of items can be that common.
    most = sum(math.comb(len(names), size) for size in range(1, max_items + 1)) / min_support
    if most > _MOST_ITEMSETS:
        message = "That could give too many rules. Raise `min_support`, or lower `max_items`."
        raise InputError(message, "max_items")
    with needs_extra("models", "`association_rules`"):
        from mlxtend import frequent_patterns

    items = pd.DataFrame({name: _items(table, name, bins, breaks.get(name)) for name in names})
    needed = len(table) * int(items.nunique().sum()) * (max_items + 2)
    require_memory("The items", needed, "or use fewer `columns`")
    marks = pd.get_dummies(items, prefix="", prefix_sep="")
    groups = marks.groupby(table[by].to_numpy()) if by else [(None, marks)]
    rows = []
    if not (is_rehearsing() or marks.empty):
        for group, part in groups:
            common = frequent_patterns.apriori(
                part, min_support, use_colnames=True, max_len=max_items, low_memory=True
            )
            supports = dict(zip(common.itemsets, common.support, strict=True))
            rows += [(group, *rule) for rule in _rules(supports, min_confidence, len(part))]

    key = f"{by}_" if by in _COLUMNS else by or "group"
    result = pd.DataFrame(rows, columns=[key, *_COLUMNS])
    result = result.sort_values(
        [key, "lift", "support"], ascending=[True, False, False], ignore_index=True
    )
    result = result if by else result.drop(columns=key)
    result.attrs = {"files": table.attrs.get("files", [])}
    return result


def _require_within(argument: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"`{argument}` must be from {low} to {high}, not {value}.", argument)


def _rules(
    supports: Mapping[frozenset[str], float], min_confidence: float, n_rows: int
) -> Iterator[tuple[str, str, float, float, float, int]]:
    """The `_COLUMNS` of each rule that takes one item of a common set for its outcome."""
    for itemset, support in supports.items():
        if len(itemset) < 2:
            continue
        for outcome in sorted(itemset):
            conditions = itemset - {outcome}
            confidence = support / supports[conditions]
            if confidence >= min_confidence - 1e-12:
                text = " and ".join(sorted(conditions))
                lift = confidence / supports[frozenset([outcome])]
                yield text, outcome, support, confidence, lift, round(support * n_rows)


def _items(table: Any, name: str, bins: int, cuts: Sequence[float] | None) -> Any:
    """Each row's value as a statement, such as `zone = flat` or `2 < depth <= 5`."""
    column = table[name]
    if cuts is None and (is_words(column) or column.nunique() <= bins):
        items = as_labels(column).map(lambda label: f"{name} = {label}", na_action="ignore")
        return items.to_numpy(object)
    values = numeric_column(table, name, "columns")
    if cuts is None:
        known = values[np.isfinite(values)]
        cuts = sorted({_shortest(x, known) for x in np.quantile(known, np.arange(1, bins) / bins)})
    elif not len(cuts) or (np.diff(cuts) <= 0).any():
        raise InputError(f"The `breaks` of '{name}' must ascend.", "breaks")
    texts = [f"{cut:.10g}" for cut in cuts or ()]
    between = [f"{low} < {name} <= {high}" for low, high in itertools.pairwise(texts)]
    labels = np.array([f"{name} <= {texts[0]}", *between, f"{name} > {texts[-1]}", None], object)
    edges = np.array(cuts, column.dtype if column.dtype == "f4" else float)
    return labels[np.where(np.isnan(values), -1, np.searchsorted(edges, values))]


def _shortest(cut: float, values: Array) -> float:
    """Rounded to read well, but not past more than 1% of the values."""
    share = np.mean(values <= cut)
    for digits in range(2, 11):
        rounded = float(f"{cut:.{digits}g}")
        if abs(np.mean(values <= rounded) - share) <= 0.01:
            return rounded
    return cut

"""Association rules among a table's columns, by Apriori."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError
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
    items = [_items(table, name, bins, breaks.get(name)) for name in names]
    needed = len(table) * (len(names) + sum(len(each.categories) for each in items) // 8)
    require_memory("The items", 2 * needed, "or use fewer `columns`")
    groups = table.groupby(table[by].to_numpy()).indices if by else {None: np.arange(len(table))}
    rows = []
    for group, members in () if is_rehearsing() else groups.items():
        marks = {
            label: np.packbits(codes == code)
            for each in items
            for codes in [each.codes[members]]
            for code, label in enumerate(each.categories)
        }
        fewest = max(math.ceil(min_support * members.size - 1e-9), 1)
        counts = dict(_common_sets(frozenset(), marks, fewest, max_items))
        rows += [(group, *rule) for rule in _rules(counts, min_confidence, members.size)]

    key = f"{by}_" if by in _COLUMNS else by or "group"
    result = pd.DataFrame(rows, columns=[key, *_COLUMNS])
    result = result.sort_values(
        [key, "lift", "support", "if", "then"],
        ascending=[True, False, False, True, True],
        ignore_index=True,
    )
    result = result if by else result.drop(columns=key)
    result.attrs = {"files": table.attrs.get("files", [])}
    return result


def _require_within(argument: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"`{argument}` must be from {low} to {high}, not {value}.", argument)


def _common_sets(
    start: frozenset[str], marks: Mapping[str, Array], fewest: int, most_items: int
) -> Iterator[tuple[frozenset[str], int]]:
    """Each set that adds to `start` and that at least the `fewest` rows hold, with their number.

    `marks` has a bit for each row that holds both `start` and an item.
    """
    counts = {item: int(np.bitwise_count(bits).sum()) for item, bits in marks.items()}
    common = [item for item, count in counts.items() if count >= fewest]
    for later, item in enumerate(common, 1):
        yield (itemset := start | {item}), counts[item]
        if len(itemset) < most_items:
            with_it = {other: marks[other] & marks[item] for other in common[later:]}
            yield from _common_sets(itemset, with_it, fewest, most_items)


def _rules(
    counts: Mapping[frozenset[str], int], min_confidence: float, n_rows: int
) -> Iterator[tuple[str, str, float, float, float, int]]:
    """The `_COLUMNS` of each rule that takes one item of a common set for its outcome."""
    for itemset, count in counts.items():
        if len(itemset) < 2:
            continue
        for outcome in sorted(itemset):
            conditions = itemset - {outcome}
            confidence = count / counts[conditions]
            if confidence >= min_confidence - 1e-12:
                text = " and ".join(sorted(conditions))
                lift = confidence * n_rows / counts[frozenset([outcome])]
                yield text, outcome, count / n_rows, confidence, lift, count


def _items(table: Any, name: str, bins: int, cuts: Sequence[float] | None) -> pd.Categorical:
    """Each row's value as a statement, such as `zone = flat` or `2 < depth <= 5`."""
    column = table[name]
    if cuts is None and (
        is_words(column) or all(x.nunique() <= bins for x in (column[:999], column))
    ):
        return pd.Categorical(as_labels(column)).rename_categories(lambda x: f"{name} = {x}")
    values = numeric_column(table, name, "columns")
    if cuts is None:
        known = values[np.isfinite(values)]
        cuts = sorted({_shortest(x, known) for x in np.quantile(known, np.arange(1, bins) / bins)})
    elif not len(cuts) or (np.diff(cuts) <= 0).any():
        raise InputError(f"The `breaks` of '{name}' must ascend.", "breaks")
    texts = [f"{cut:.10g}" for cut in cuts or ()]
    if len(set(texts)) < len(texts):
        texts = [repr(float(cut)) for cut in cuts or ()]
    between = [f"{low} < {name} <= {high}" for low, high in itertools.pairwise(texts)]
    labels = [f"{name} <= {texts[0]}", *between, f"{name} > {texts[-1]}"]
    edges = np.array(cuts, column.dtype if column.dtype == "f4" else float)
    codes = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
    return pd.Categorical.from_codes(codes, labels, validate=False)


def _shortest(cut: float, values: Array) -> float:
    """Rounded to read well, but not past more than 1% of the values."""
    share = np.mean(values <= cut)
    for digits in range(2, 11):
        rounded = float(f"{cut:.{digits}g}")
        if abs(np.mean(values <= rounded) - share) <= 0.01:
            return rounded
    return cut

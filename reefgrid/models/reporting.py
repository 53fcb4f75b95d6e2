"""A model's tables of scores, for its held-out rows and for its training rows."""

import functools
from typing import Any, NamedTuple

import numpy as np

from reefgrid.models.design import Parts
from reefgrid.models.model import BINARY, Records
from reefgrid.models.plain import as_columns
from reefgrid.models.problem import in_parallel
from reefgrid.models.scores import (
    best_threshold,
    calls,
    confusion,
    fold_weights,
    highest_first,
    kappa,
    roc,
    scores,
)
from reefgrid.models.training import Response
from reefgrid_kernels.jit import Array

_MOST_ROC_POINTS = 500

Row = dict[str, Any]


class _Sample(NamedTuple):
    """Rows that are scored together. `extra` adds to their pooled scores, or replaces some."""

    name: str
    observed: Array
    predicted: Array
    called: Array
    folds: Array | None
    extra: Row


def report(response: Response, records: Records, scheme: str, shared: Parts) -> Parts:
    """`metrics` and its companions, for any held-out rows, and then for the training rows."""
    samples = [_training(response, records)]
    by_fold: list[Row] = []
    if records.held.any():
        held_out, by_fold = _held_out(response, records, scheme)
        samples.insert(0, held_out)

    def metrics_of(sample: _Sample) -> Row:
        pooled = scores(response, sample.observed, sample.predicted, sample.called)
        return (
            {"scored_on": sample.name, "rows": records.rows.size} | pooled | sample.extra | shared
        )

    metrics = in_parallel(functools.partial(metrics_of, sample) for sample in samples)
    found: Parts = {"metrics": as_columns(metrics)}
    if response.classes:
        rows = [row for sample in samples for row in _confusion_rows(sample, response.classes)]
        found["confusion"] = as_columns(rows)
    if response.outcome in BINARY:
        curves = in_parallel(functools.partial(_roc_rows, sample) for sample in samples)
        found["roc"] = as_columns([row for curve in curves for row in curve])
    if by_fold:
        found["fold_metrics"] = as_columns(by_fold)
    if response.outcome in BINARY:
        found["threshold"] = samples[0].extra["threshold"]
    return found


def _training(response: Response, records: Records) -> _Sample:
    threshold, extra = np.nan, {}
    fitted, observed = highest_first(records.fitted, records.observed)
    if response.outcome in BINARY:
        threshold = best_threshold(observed, fitted)
        extra = {"threshold": threshold, "threshold_se": np.nan}
    return _Sample("training", observed, fitted, calls(fitted, threshold), None, extra)


def _held_out(response: Response, records: Records, scheme: str) -> tuple[_Sample, list[Row]]:
    """All the folds together, and the scores of each."""
    is_binary = response.outcome in BINARY
    predicted, folds, rows = highest_first(records.held_out, *np.nonzero(records.held))
    observed = records.observed[rows]
    threshold: Any = (
        _fair_thresholds(records, predicted, folds, rows)[folds] if is_binary else np.nan
    )
    called = calls(predicted, threshold)

    def scores_of(fold: int) -> Row:
        here = folds == fold
        row: Row = {"fold": fold + 1, "rows": here.sum()}
        row |= scores(response, observed[here], predicted[..., here], called[here])
        if is_binary:
            row["threshold"] = best_threshold(observed[here], predicted[here])
        return row

    by_fold = in_parallel(functools.partial(scores_of, fold) for fold in range(len(records.held)))
    extra = {}
    if is_binary:
        extra["threshold"] = best_threshold(observed, predicted, folds)
        extra["threshold_se"] = _standard_error(np.array([row["threshold"] for row in by_fold]))
    if response.classes:
        extra |= _within_folds(response, observed, called, folds, by_fold)
    return _Sample(scheme, observed, predicted, called, folds, extra), by_fold


def _fair_thresholds(records: Records, predicted: Array, folds: Array, rows: Array) -> Array:
    """For each fold, a threshold that was chosen without any of its rows."""
    observed = records.observed[rows]

    def without(held: Array) -> float:
        others = ~held[rows]
        threshold = best_threshold(observed[others], predicted[others], folds[others])
        if np.isnan(threshold):  # A lone holdout has only the training rows to choose by.
            threshold = best_threshold(records.observed[~held], records.fitted[~held])
        return threshold

    return np.array(in_parallel(functools.partial(without, held) for held in records.held))


def _standard_error(values: Array) -> float:
    known = values[np.isfinite(values)]
    return known.std(ddof=1) / known.size**0.5 if known.size > 1 else np.nan


def _within_folds(
    response: Response, observed: Array, called: Array, folds: Array, each: list[Row]
) -> Row:
    """The scores that set one row against another, taken only between rows of the same fold.

    Without a fold that is rich in 1s, a model learns that they are rare, and so predicts that fold
    low. Pooled, even a model of pure noise would score far below chance.
    """
    count = len(response.classes)
    counts = np.array(
        [confusion(observed[folds == x], called[folds == x], count) for x in range(len(each))]
    )
    found = {"kappa": kappa(counts)}
    if response.outcome == "class":
        is_mixed = (counts.sum(axis=2) > 0).sum(axis=1) > 1
        if counts[is_mixed].sum() < counts.sum() / 2:
            return {}
        if response.is_ordered:
            found["weighted_kappa"] = kappa(counts, is_weighted=True)
        return found
    if (weights := fold_weights(observed, folds)) is None:
        return {}
    for key in ("auc", "tss", "sensitivity", "specificity", "boyce"):
        values = np.array([fold[key] for fold in each])
        usable = np.isfinite(values) & (weights > 0)
        found[key] = np.average(values[usable], weights=weights[usable]) if usable.any() else np.nan
    return found


def _confusion_rows(sample: _Sample, classes: tuple[str, ...]) -> list[Row]:
    return [
        {"scored_on": sample.name, "observed": classes[i], "predicted": classes[j], "count": count}
        for (i, j), count in np.ndenumerate(confusion(sample.observed, sample.called, len(classes)))
    ]


def _roc_rows(sample: _Sample) -> list[Row]:
    """Points evenly spaced along the curve, and the one with the best TSS."""
    thresholds, false_rates, true_rates = roc(sample.observed, sample.predicted, sample.folds)
    along = np.searchsorted(false_rates + true_rates, np.linspace(0, 2, _MOST_ROC_POINTS))
    return [
        {
            "scored_on": sample.name,
            "threshold": thresholds[at],
            "sensitivity": true_rates[at],
            "specificity": 1 - false_rates[at],
        }
        for at in np.unique([*along, np.argmax(true_rates - false_rates)])
    ]

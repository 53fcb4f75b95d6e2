"""How well predictions agree with surveys."""

from typing import Any

import numpy as np

from reefgrid.models.design import Parts
from reefgrid.models.model import BINARY, Records
from reefgrid.models.training import Response
from reefgrid_kernels.jit import Array

_BOYCE_WINDOWS = 101
_MOST_ROC_POINTS = 500


def squared_errors(observed: Array, predicted: Array) -> Array:
    """For each row. Over classes they are summed, which is Brier's score."""
    if predicted.ndim == 1:
        return np.asarray((predicted - observed) ** 2)
    return np.asarray(
        ((predicted - (observed == np.arange(len(predicted))[:, None])) ** 2).sum(axis=0)
    )


def _fold_weights(observed: Array, folds: Array) -> Array | None:
    """How much each fold can say of 0s against 1s. None if most lie in folds of one outcome."""
    zeros, ones = (np.bincount(folds, observed == each) for each in (0, 1))
    weights, rarer = zeros * ones / np.maximum(zeros + ones, 1), min(zeros, ones, key=np.sum)
    return (
        weights / weights.sum()
        if weights.any() and rarer[weights > 0].sum() >= rarer.sum() / 2
        else None
    )


def _roc(
    observed: Array, predicted: Array, folds: Array | None = None
) -> tuple[Array, Array, Array]:
    """Each distinct prediction, from the highest, with the shares of 0s and of 1s that reach it.

    Within each fold, the 0s weigh as much as the 1s.
    """
    thresholds, ranks = np.unique(-predicted, return_inverse=True)
    weights: Any = 1
    if folds is not None and (of_folds := _fold_weights(observed, folds)) is not None:
        cells = 2 * folds + observed.astype(int)
        weights = of_folds[folds] / np.bincount(cells)[cells]
    zeros, ones = (np.bincount(ranks, weights * (observed == each)).cumsum() for each in (0, 1))
    with np.errstate(invalid="ignore"):
        return -thresholds, zeros / zeros[-1], ones / ones[-1]


def best_threshold(observed: Array, predicted: Array, folds: Array | None = None) -> float:
    """The prediction, at or above which a row is called 1, that maximises TSS."""
    if not observed.size or np.ptp(observed) == 0:
        return np.nan
    thresholds, false_rates, true_rates = _roc(observed, predicted, folds)
    return float(thresholds[np.argmax(true_rates - false_rates)])


def boyce(observed: Array, predicted: Array) -> float:
    """How steadily presences get commoner with the prediction, in windows a tenth as wide."""
    width = np.ptp(predicted) / 10
    lows = np.linspace(predicted.min(), predicted.max() - width, _BOYCE_WINDOWS)
    highs = np.append(lows[:-1] + width, np.inf)
    present, everywhere = (
        np.searchsorted(each, highs, "right") - np.searchsorted(each, lows)
        for each in (np.sort(predicted[observed == 1]), np.sort(predicted))
    )
    ratios = present[everywhere > 0] / everywhere[everywhere > 0]
    ratios = ratios[np.append(np.diff(ratios) != 0, True)]
    if ratios.size < 3:
        return np.nan
    _, places, counts = np.unique(ratios, return_inverse=True, return_counts=True)
    return float(np.corrcoef((counts.cumsum() - counts / 2)[places], np.arange(ratios.size))[0, 1])


def confusion(observed: Array, called: Array, count: int) -> Array:
    cells = observed.astype(int) * count + called.astype(int)
    return np.bincount(cells, minlength=count**2).reshape(count, count)


def kappa(counts: Array, is_weighted: bool = False) -> float:
    """Cohen's, from (fold, observed, called) counts, with chance reckoned within each fold.

    Weighted, a miss costs the square of how many classes it is out by.
    """
    apart = np.subtract.outer(*[np.arange(counts.shape[1])] * 2) ** 2
    by_chance = (
        counts.sum(2, keepdims=True)
        * counts.sum(1, keepdims=True)
        / counts.sum((1, 2), keepdims=True)
    )
    costs = apart if is_weighted else apart > 0
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(1 - (costs * counts).sum() / (costs * by_chance).sum())


def scores(response: Response, observed: Array, predicted: Array, called: Array) -> dict[str, Any]:
    squared_error = float(squared_errors(observed, predicted).mean())
    if not response.classes:
        return {
            "rmse": squared_error**0.5,
            "mae": np.abs(predicted - observed).mean(),
            "r2": 1 - squared_error / observed.var() if np.ptp(observed) else np.nan,
        }
    counts = confusion(observed, called, len(response.classes))
    found = {"accuracy": np.trace(counts) / counts.sum(), "kappa": kappa(counts[None])}
    if response.outcome == "class":
        weighted = kappa(counts[None], is_weighted=True) if response.is_ordered else np.nan
        return found | {"weighted_kappa": weighted, "brier": squared_error}
    _, false_rates, true_rates = _roc(observed, predicted)
    with np.errstate(invalid="ignore"):
        specificity, sensitivity = np.diag(counts) / counts.sum(axis=1)
    return {
        "auc": np.trapezoid(np.append(0, true_rates), np.append(0, false_rates)),
        "tss": sensitivity + specificity - 1,
        "sensitivity": sensitivity,
        "specificity": specificity,
        **found,
        "boyce": boyce(observed, predicted),
        "brier": squared_error if predicted.min() >= 0 and predicted.max() <= 1 else np.nan,
        **dict(zip(("tn", "fp", "fn", "tp"), counts.ravel(), strict=True)),
        "prevalence": observed.mean(),
        "mean_prediction": predicted.mean(),
    }


def _within_folds(
    response: Response, observed: Array, called: Array, folds: Array, each: list[dict[str, Any]]
) -> dict[str, Any]:
    """The scores that set one row against another, taken only between rows of the same fold.

    Without a fold that is rich in 1s, a model learns that they are rare, and so predicts that fold
    low. Pooled, even a model of pure noise would score far below chance.
    """
    count = len(response.classes)
    counts = np.array(
        [confusion(observed[folds == x], called[folds == x], count) for x in range(len(each))]
    )
    if response.outcome == "class":
        is_mixed = (counts.sum(axis=2) > 0).sum(axis=1) > 1
        if counts[is_mixed].sum() < counts.sum() / 2:
            return {}
        return {"kappa": kappa(counts)} | (
            {"weighted_kappa": kappa(counts, True)} if response.is_ordered else {}
        )
    if (weights := _fold_weights(observed, folds)) is None:
        return {}
    found = {"kappa": kappa(counts)}
    for key in ("auc", "tss", "sensitivity", "specificity", "boyce"):
        values = np.array([fold[key] for fold in each])
        usable = np.isfinite(values) & (weights > 0)
        found[key] = np.average(values[usable], weights=weights[usable]) if usable.any() else np.nan
    return found


def as_columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: [row.get(key, np.nan) for row in rows] for key in keys}


def report(response: Response, records: Records, scheme: str, shared: Parts) -> Parts:
    """`metrics` and its companions, for the held-out rows if any, and then for the training rows.

    A fold's rows are called by a threshold that was chosen without any of them.
    """
    is_binary, (folds, rows) = response.outcome in BINARY, np.nonzero(records.held)
    sets = [(scheme, records.observed[rows], records.held_out)] * bool(rows.size)
    found: Parts = {"metrics": [], "confusion": [], "roc": []}
    for name, observed, predicted in [*sets, ("training", records.observed, records.fitted)]:
        among = None if name == "training" else folds
        threshold = best_threshold(observed, predicted, among) if is_binary else np.nan
        called = predicted >= threshold if predicted.ndim == 1 else predicted.argmax(axis=0)
        own: dict[str, Any] = {"threshold": threshold} if is_binary else {}
        for fold, held in enumerate(records.held if name != "training" else ()):
            here, best = folds == fold, {}
            if is_binary:
                others = ~held[rows]
                cut = best_threshold(observed[others], predicted[others], folds[others])
                if np.isnan(cut):  # A lone holdout has only the training rows to choose by.
                    cut = best_threshold(records.observed[~held], records.fitted[~held])
                called[here] = predicted[here] >= cut
                best = {"threshold": best_threshold(observed[here], predicted[here])}
            part = scores(response, observed[here], predicted[..., here], called[here])
            found.setdefault("fold_metrics", []).append(
                {"fold": fold + 1, "rows": here.sum(), **part, **best}
            )
        if is_binary:
            found.setdefault("threshold", threshold)
            each = [x["threshold"] for x in found.get("fold_metrics", ()) if name != "training"]
            cuts = np.array(each)[np.isfinite(each)]
            own["threshold_se"] = cuts.std(ddof=1) / cuts.size**0.5 if cuts.size > 1 else np.nan
            found["roc"] += _roc_rows(name, observed, predicted, among)
        if response.classes and among is not None:
            own |= _within_folds(response, observed, called, folds, found["fold_metrics"])
        labels = {"scored_on": name, "rows": records.rows.size}
        found["metrics"].append(
            labels | scores(response, observed, predicted, called) | own | shared
        )
        if classes := response.classes:
            found["confusion"] += [
                {"scored_on": name, "observed": classes[i], "predicted": classes[j], "count": count}
                for (i, j), count in np.ndenumerate(confusion(observed, called, len(classes)))
            ]
    return {key: as_columns(x) if isinstance(x, list) else x for key, x in found.items() if x != []}


def _roc_rows(
    name: str, observed: Array, predicted: Array, folds: Array | None
) -> list[dict[str, Any]]:
    thresholds, false_rates, true_rates = _roc(observed, predicted, folds)
    along = np.searchsorted(false_rates + true_rates, np.linspace(0, 2, _MOST_ROC_POINTS))
    return [
        {
            "scored_on": name,
            "threshold": thresholds[at],
            "sensitivity": true_rates[at],
            "specificity": 1 - false_rates[at],
        }
        for at in np.unique([*along, np.argmax(true_rates - false_rates)])
    ]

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


def _roc(observed: Array, predicted: Array) -> tuple[Array, Array, Array]:
    """Each distinct prediction, from the highest, with the shares of 0s and of 1s that reach it."""
    thresholds, ranks = np.unique(-predicted, return_inverse=True)
    zeros, ones = (np.bincount(ranks, observed == each).cumsum() for each in (0, 1))
    with np.errstate(invalid="ignore"):
        return -thresholds, zeros / zeros[-1], ones / ones[-1]


def best_threshold(observed: Array, predicted: Array) -> float:
    """The prediction, at or above which a row is called 1, that maximises TSS."""
    if not observed.size or np.ptp(observed) == 0:
        return np.nan
    thresholds, false_rates, true_rates = _roc(observed, predicted)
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
    """Cohen's. Weighted, a miss costs the square of how many classes it is out by."""
    apart = np.subtract.outer(*[np.arange(len(counts))] * 2) ** 2
    costs, by_chance = apart if is_weighted else apart > 0, np.outer(counts.sum(1), counts.sum(0))
    with np.errstate(invalid="ignore"):
        return float(1 - (costs * counts).sum() * counts.sum() / (costs * by_chance).sum())


def scores(response: Response, observed: Array, predicted: Array, called: Array) -> dict[str, Any]:
    squared_error = float(squared_errors(observed, predicted).mean())
    if not response.classes:
        return {
            "rmse": squared_error**0.5,
            "mae": np.abs(predicted - observed).mean(),
            "r2": 1 - squared_error / observed.var() if np.ptp(observed) else np.nan,
        }
    counts = confusion(observed, called, len(response.classes))
    found = {"accuracy": np.trace(counts) / counts.sum(), "kappa": kappa(counts)}
    if response.outcome == "class":
        weighted = kappa(counts, is_weighted=True) if response.is_ordered else np.nan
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
        threshold = best_threshold(observed, predicted) if is_binary else np.nan
        called = predicted >= threshold if predicted.ndim == 1 else predicted.argmax(axis=0)
        own: dict[str, Any] = {"threshold": threshold} if is_binary else {}
        for fold, held in enumerate(records.held if name != "training" else ()):
            here, best = folds == fold, {}
            if is_binary:
                cut = best_threshold(observed[~held[rows]], predicted[~held[rows]])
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
            found["roc"] += _roc_rows(name, observed, predicted)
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


def _roc_rows(name: str, observed: Array, predicted: Array) -> list[dict[str, Any]]:
    thresholds, false_rates, true_rates = _roc(observed, predicted)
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

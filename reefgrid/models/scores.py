"""How well predictions agree with surveys."""

from typing import Any

import numpy as np

from reefgrid.models.training import Response
from reefgrid_kernels.jit import Array

_BOYCE_WINDOWS = 101


def squared_errors(observed: Array, predicted: Array) -> Array:
    """For each row. Over classes they are summed, which is Brier's score."""
    if predicted.ndim == 1:
        return np.asarray((predicted - observed) ** 2)
    is_observed = observed == np.arange(len(predicted))[:, None]
    return np.asarray(((predicted - is_observed) ** 2).sum(axis=0))


def calls(predicted: Array, threshold: float) -> Array:
    """Whether each row reaches the threshold, or from (class, row) chances, its likeliest class."""
    return predicted >= threshold if predicted.ndim == 1 else predicted.argmax(axis=0)


def fold_weights(observed: Array, folds: Array) -> Array | None:
    """How much each fold can say of 0s against 1s. None if most lie in folds of one outcome."""
    zeros, ones = (np.bincount(folds, observed == each) for each in (0, 1))
    weights = zeros * ones / np.maximum(zeros + ones, 1)
    rarer = min(zeros, ones, key=np.sum)
    if weights.any() and rarer[weights > 0].sum() >= rarer.sum() / 2:
        return weights / weights.sum()
    return None


def highest_first(predicted: Array, *others: Array) -> list[Array]:
    """In the order in which `roc` is quickest. (class, row) chances stay as they are."""
    order = np.argsort(-predicted) if predicted.ndim == 1 else slice(None)
    return [each[order] for each in (predicted, *others)]


def roc(
    observed: Array, predicted: Array, folds: Array | None = None
) -> tuple[Array, Array, Array]:
    """Each distinct prediction, from the highest, with the shares of 0s and of 1s that reach it.

    Within each fold, the 0s weigh as much as the 1s.
    """
    if (predicted[:-1] >= predicted[1:]).all():  # As a report has put them, to sort only once.
        is_new = np.diff(predicted, prepend=np.nan) != 0
        thresholds, ranks = -predicted[is_new], is_new.cumsum() - 1
    else:
        thresholds, ranks = np.unique(-predicted, return_inverse=True)
    weights: Any = 1
    if folds is not None and (of_folds := fold_weights(observed, folds)) is not None:
        cells = 2 * folds + observed.astype(int)
        weights = of_folds[folds] / np.bincount(cells)[cells]
    zeros, ones = (np.bincount(ranks, weights * (observed == each)).cumsum() for each in (0, 1))
    with np.errstate(invalid="ignore"):
        return -thresholds, zeros / zeros[-1], ones / ones[-1]


def best_threshold(observed: Array, predicted: Array, folds: Array | None = None) -> float:
    """The prediction, at or above which a row is called 1, that maximises TSS."""
    if not observed.size or np.ptp(observed) == 0:
        return np.nan
    thresholds, false_rates, true_rates = roc(observed, predicted, folds)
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
    classes = np.arange(counts.shape[1])
    apart = np.subtract.outer(classes, classes) ** 2
    observed = counts.sum(axis=2, keepdims=True)
    called = counts.sum(axis=1, keepdims=True)
    by_chance = observed * called / counts.sum(axis=(1, 2), keepdims=True)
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
    _, false_rates, true_rates = roc(observed, predicted)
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

"""Scoring a model on surveys that it has not seen."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.model import Estimator
from reefgrid_kernels.jit import Array

_METRES_PER_DEGREE = 111_195
_BLOCKS_PER_FOLD = 4
_SHUFFLES = 5


class Folds(NamedTuple):
    name: str
    # The fold that holds out each row.
    of_row: Array


def spatial_blocks(
    longitudes: Array, latitudes: Array, folds: int, size: float | None
) -> tuple[Array, float]:
    """Each row's square block, and the blocks' size: by default the largest that gives enough."""
    middle = np.angle(np.exp(1j * np.radians(longitudes)).mean(), deg=True)
    east = ((longitudes - middle + 180) % 360 - 180) * np.cos(np.radians(latitudes))
    metres = _METRES_PER_DEGREE * np.column_stack([east - east.min(), latitudes - latitudes.min()])

    def blocks(side: float) -> Array:
        columns, rows = (metres // side).astype(np.int64).T
        return np.unique(rows * (columns.max() + 1) + columns, return_inverse=True)[1]

    if size is None:
        size, wanted = (
            max(float(metres.max()), 1),
            min(_BLOCKS_PER_FOLD * folds, blocks(1).max() + 1),
        )
        while size > 1 and blocks(size).max() + 1 < wanted:
            size *= 0.9
    return blocks(size), size


def assign_folds(groups: Array, response: Array, binary: bool, folds: int, seed: int) -> Array:
    """Whole groups in each fold, with a 0/1 response spread as evenly as they allow."""
    from sklearn import model_selection

    strata = response if binary else np.zeros(response.size)
    n_groups = groups.max() + 1
    spread = min(np.unique(groups[strata == value]).size for value in np.unique(strata))
    if n_groups < folds or spread < 2 or np.unique(strata, return_counts=True)[1].max() < folds:
        raise InputError(
            f"The surveys lie in too few separate places for {folds} folds: {n_groups} in all, "
            f"and {spread} with the rarer outcome.",
            "folds",
        )
    grouped = n_groups < response.size
    kind = model_selection.StratifiedGroupKFold if grouped else model_selection.StratifiedKFold
    splits = kind(folds, shuffle=True, random_state=seed).split(
        response, strata, groups if grouped else None
    )
    of_row = np.empty(response.size, int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held_out) in enumerate(splits):
            of_row[held_out] = fold
    return of_row


def best_threshold(response: Array, predicted: Array) -> float:
    """The probability, at or above which a row is called 1, that maximises TSS."""
    from sklearn import metrics

    false_rates, true_rates, thresholds = metrics.roc_curve(response, predicted)
    return float(thresholds[1:][np.argmax((true_rates - false_rates)[1:])])


def scores(
    response: Array, predicted: Array, binary: bool, of_row: Array | None
) -> dict[str, float]:
    """With folds, each one's rows are called by a threshold that was chosen without them."""
    from sklearn import metrics

    squared_error = float(np.mean((predicted - response) ** 2))
    if not binary:
        return {
            "rmse": squared_error**0.5,
            "mae": float(np.abs(predicted - response).mean()),
            "r2": 1 - squared_error / float(response.var()),
        }
    threshold = best_threshold(response, predicted)
    called = predicted >= threshold
    for fold in np.unique(of_row) if of_row is not None else ():
        held = of_row == fold
        called[held] = predicted[held] >= best_threshold(response[~held], predicted[~held])
    sensitivity, specificity = called[response == 1].mean(), 1 - called[response == 0].mean()
    return {
        "auc": float(metrics.roc_auc_score(response, predicted)),
        "tss": float(sensitivity + specificity - 1),
        "sensitivity": float(sensitivity),
        "specificity": float(specificity),
        "kappa": float(metrics.cohen_kappa_score(response == 1, called)),
        "brier": squared_error,
        "threshold": threshold,
    }


def shuffled_errors(
    estimator: Estimator, values: Array, response: Array, pool: Array, seed: int
) -> Array:
    """Each predictor's rise in summed squared error when its values are drawn from `pool`."""
    rng = np.random.default_rng(seed)
    repeated, truth = np.tile(values, _SHUFFLES), np.tile(response, _SHUFFLES)
    intact = ((estimator.predict(values) - response) ** 2).sum()
    rises = np.empty(len(values))
    for index, candidates in enumerate(pool):
        shuffled = repeated.copy()
        shuffled[index] = rng.choice(candidates, truth.size)
        rises[index] = ((estimator.predict(shuffled) - truth) ** 2).sum() / _SHUFFLES - intact
    return rises


def cross_validate(
    train: Callable[[Array, Array], Estimator],
    values: Array,
    response: Array,
    of_row: Array,
    seed: int,
) -> tuple[Array, Any]:
    """Each row's held-out prediction, and the predictors' `shuffled_errors` over all the folds."""
    predicted, rises = np.empty(response.size), np.zeros(len(values))
    for fold in np.unique(of_row):
        held = of_row == fold
        if np.ptp(response[~held]) == 0:
            raise InputError("Without one of the folds, the response never varies.", "folds")
        estimator = train(values[:, ~held], response[~held])
        predicted[held] = estimator.predict(values[:, held])
        rises += shuffled_errors(estimator, values[:, held], response[held], values, seed)
    return predicted, rises

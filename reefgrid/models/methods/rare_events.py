"""King and Zeng's logit for rare events, as R's Zelig 5.1.7 fits it."""

import numpy as np

from reefgrid.models.design import Design, Method, Settings
from reefgrid.models.methods import linear
from reefgrid_kernels.jit import Array


def _train(design: Design, settings: Settings) -> linear.Linear:
    terms = linear.Standardised.of(design)
    if design.is_final:
        terms.require_independent()
    matrix, unscale, response = terms.matrix, terms.unscale, design.response
    sampled = response.mean()
    true = settings.get("prevalence", sampled)
    of_ones, of_zeros = true / sampled, (1 - true) / (1 - sampled)
    weights = np.where(response == 1, of_ones, of_zeros)
    is_weighted = settings.get("correction") == "weighting"
    used_weights = weights if is_weighted else np.ones(response.size)
    (estimates,), covariance, chances = linear.fit_logit(design, terms, used_weights)
    fitted = chances[:, 1]
    if settings.get("bias_correction", True):
        estimates = estimates - _bias(matrix, fitted, weights, of_ones)
    robust = None
    if is_weighted:
        influence = unscale @ covariance @ matrix.T * (weights * (response - fitted))
        robust = influence @ influence.T * len(matrix) / max(len(matrix) - matrix.shape[1], 1)
    else:
        estimates[0] -= np.log(of_zeros / of_ones)
    return linear.Linear(
        (unscale @ estimates)[None],
        unscale @ covariance @ unscale.T,
        "logit",
        linear.deviance_of(chances, response, used_weights),
        robust,
        settings.get("probability_correction", False),
    )


def _bias(matrix: Array, fitted: Array, weights: Array, of_ones: float) -> Array:
    """Of the estimates, to first order."""
    weighted = matrix.T * (fitted * (1 - fitted) * weights)
    inverse = linear.inverse(weighted @ matrix)
    leverage = (matrix @ inverse * matrix).sum(axis=1)
    return inverse @ weighted @ (leverage * ((1 + of_ones) * fitted - of_ones) / 2)


METHOD = Method(
    _train,
    ("probability",),
    ("prevalence", "correction", "bias_correction", "probability_correction"),
    describe=linear.describe,
    parts=linear.METHOD.parts,
)

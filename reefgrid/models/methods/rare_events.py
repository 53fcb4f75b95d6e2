"""King and Zeng's logit for rare events, as R's Zelig 5.1.7 fits it."""

import numpy as np

from reefgrid.models.design import Design, Method, Settings
from reefgrid.models.methods import linear


def _train(design: Design, settings: Settings) -> linear.Linear:
    terms, response = linear.Standardised.of(design), design.response
    if design.is_final:
        terms.require_independent()
    matrix, sampled = terms.matrix, response.mean()
    true = settings.get("prevalence", sampled)
    of_ones, of_zeros = true / sampled, (1 - true) / (1 - sampled)
    weights = np.where(response == 1, of_ones, of_zeros)
    is_weighted = settings.get("correction") == "weighting"
    used_weights = weights if is_weighted else np.ones(response.size)
    (estimates,), covariance, chances = linear.fit_logit(design, terms, used_weights)
    fitted, unscale, robust = chances[:, 1], terms.unscale, None
    if settings.get("bias_correction", True):
        weighted = matrix.T * (fitted * (1 - fitted) * weights)
        inverse = linear.inverse(weighted @ matrix)
        leverage = (matrix @ inverse * matrix).sum(axis=1)
        estimates = estimates - inverse @ weighted @ (
            leverage * ((1 + of_ones) * fitted - of_ones) / 2
        )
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


METHOD = Method(
    _train,
    ("probability",),
    ("prevalence", "correction", "bias_correction", "probability_correction"),
    describe=linear.describe,
    parts=linear.METHOD.parts,
)

"""Naive Bayes, with normal numbers and counted categories."""

import numpy as np

from reefgrid.models.design import Design, Method, Settings
from reefgrid.models.methods.network import Network, link_for


def _train(design: Design, settings: Settings) -> Network:
    """Each class's log-likelihood is a weighted sum of the columns and their squares."""
    from sklearn.naive_bayes import GaussianNB

    normal = GaussianNB().fit(design.standardised(), design.response)
    means, variances = normal.theta_, np.maximum(normal.var_, 1e-9)
    terms = [column.term for column in design.columns]
    counts = normal.class_count_[:, None]
    is_counted = design.is_indicator
    # Laplace's smoothing, as in scikit-learn's CategoricalNB.
    shares = (np.abs(means) * counts + 1) / (counts + [terms.count(term) for term in terms])
    constants = np.where(is_counted, 0, -(means**2 / variances + np.log(variances)) / 2)
    weights = np.column_stack(
        [
            np.log(normal.class_prior_) + constants.sum(axis=1),
            np.where(is_counted, np.log(shares), means / variances),
            np.where(is_counted, 0, -0.5 / variances),
        ]
    )
    weights = weights[1:] - weights[0] if design.is_binary else weights
    return Network(*design.standardising(), (weights,), link_for(design))


METHOD = Method(_train, ("probability", "suitability", "class"))

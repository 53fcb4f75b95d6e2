"""Naive Bayes, with normal numbers and counted categories."""

import numpy as np

from reefgrid.models.design import Design, Method, Settings
from reefgrid.models.methods.network import Network, link_for

# Of a standardised column, as in scikit-learn's GaussianNB.
_LEAST_VARIANCE = 1e-9


def _train(design: Design, settings: Settings) -> Network:
    """Each class's log-likelihood is a weighted sum of the columns and their squares."""
    centres, scales = design.standardising()
    members = [np.flatnonzero(design.response == x) for x in range(len(design.classes))]
    counts = np.array([[rows.size] for rows in members])
    means, variances = np.empty((2, len(members), len(design.values)))
    for which, rows in enumerate(members):
        values = design.values.take(rows, axis=1)
        means[which] = (values.mean(axis=1) - centres) / scales
        variances[which] = values.var(axis=1) / scales**2 + _LEAST_VARIANCE
    terms = [column.term for column in design.columns]
    is_counted = design.is_indicator
    # Laplace's smoothing, as in scikit-learn's CategoricalNB.
    shares = (np.abs(means) * counts + 1) / (counts + [terms.count(term) for term in terms])
    constants = np.where(is_counted, 0, -(means**2 / variances + np.log(variances)) / 2)
    weights = np.column_stack(
        [
            np.log(counts[:, 0] / counts.sum()) + constants.sum(axis=1),
            np.where(is_counted, np.log(shares), means / variances),
            np.where(is_counted, 0, -0.5 / variances),
        ]
    )
    weights = weights[1:] - weights[0] if design.is_binary else weights
    return Network(centres, scales, (weights,), link_for(design))


METHOD = Method(_train, ("probability", "suitability", "class"))

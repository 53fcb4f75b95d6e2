"""The methods of `fit`: each trains with a library or a kernel, and keeps only plain arrays."""

import importlib
from typing import Literal

from reefgrid.models.design import Method

Learner = Literal[
    "glm", "rare_events_logit", "random_forest", "xgboost", "maxent", "neural_net", "svm",
    "naive_bayes", "decision_tree",
]  # fmt: skip

_MODULES = {
    "glm": "linear",
    "rare_events_logit": "rare_events",
    "random_forest": "forest",
    "decision_tree": "tree",
    "xgboost": "boosting",
    "neural_net": "network",
}


def method_named(name: str) -> Method:
    method: Method = importlib.import_module(f"{__name__}.{_MODULES.get(name, name)}").METHOD
    return method

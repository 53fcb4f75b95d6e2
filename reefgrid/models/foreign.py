"""Treating a user's own fitted scikit-learn estimator as a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.forest import Forest
from reefgrid.models.model import Estimator, Model, Predictor
from reefgrid_kernels.jit import Array

# Exactly these classes: a subclass may predict in some other way.
_MEANS_OF_TREES = {
    f"{kind}{task}"
    for kind in ("RandomForest", "ExtraTrees", "DecisionTree", "ExtraTree")
    for task in ("Classifier", "Regressor")
}


@dataclass(frozen=True)
class _Wrapped:
    estimator: Any
    wants_probability: bool

    def predict(self, values: Array) -> Array:
        rows: Any = values.T
        if hasattr(self.estimator, "feature_names_in_"):
            import pandas as pd

            rows = pd.DataFrame(rows, columns=self.estimator.feature_names_in_)
        if self.wants_probability:
            return np.asarray(self.estimator.predict_proba(rows)[:, 1])
        return np.asarray(self.estimator.predict(rows), float).reshape(len(rows))


def as_model(model: Any, predictors: Sequence[str] | None) -> Model:
    """Two classes give the second one's probability, and more give the predicted class."""
    if isinstance(model, Model):
        return model
    kind = type(model)
    if not hasattr(model, "n_features_in_") or not hasattr(model, "predict"):
        raise InputError(
            f"`model` must come from fit() or load_model(), or be a fitted scikit-learn estimator. "
            f"This {kind.__name__} is neither.",
            "model",
        )
    names = list(getattr(model, "feature_names_in_", predictors or ()))
    if len(names) != model.n_features_in_:
        raise InputError(
            f"This {kind.__name__} was fitted without column names. Give `predictors`: the names "
            f"of its {model.n_features_in_} columns, in order.",
            "predictors",
        )
    classes = np.asarray(getattr(model, "classes_", ()))
    outcome = "class" if classes.size else "value"
    if classes.size == 2 and hasattr(model, "predict_proba"):
        outcome = "probability"
    if getattr(model, "n_outputs_", 1) != 1 or (
        outcome == "class" and classes.dtype.kind not in "biuf"
    ):
        raise InputError(
            "A map holds one number a cell. Fit one response, coded as numbers.", "model"
        )
    estimator: Estimator = _Wrapped(model, outcome == "probability")
    if (
        kind.__name__ in _MEANS_OF_TREES
        and kind.__module__.startswith("sklearn.")
        and outcome != "class"
    ):
        estimator = Forest.from_sklearn(model)
    response = f"class {classes[1]}" if outcome == "probability" else "response"
    return Model(kind.__name__, response, outcome, tuple(map(Predictor, names)), estimator)

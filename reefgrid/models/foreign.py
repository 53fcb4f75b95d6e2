"""Treating a user's own fitted scikit-learn or XGBoost estimator as a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.design import Estimator, Pipeline
from reefgrid.models.formula import plain
from reefgrid.models.methods.boosting import Boosted
from reefgrid.models.methods.forest import Forest
from reefgrid.models.model import Model
from reefgrid.models.predictors import Predictor, as_label
from reefgrid.models.terms import terms_of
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
    outcome: str

    def predict(self, values: Array) -> Array:
        rows: Any = values.T
        if hasattr(self.estimator, "feature_names_in_"):
            import pandas as pd

            rows = pd.DataFrame(rows, columns=self.estimator.feature_names_in_)
        if self.outcome == "probability":
            return np.asarray(self.estimator.predict_proba(rows)[:, 1])
        if self.outcome == "class":
            is_predicted = np.equal.outer(self.estimator.classes_, self.estimator.predict(rows))
            return is_predicted.astype(float)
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
    if getattr(model, "n_outputs_", 1) != 1:
        raise InputError("A map holds one number a cell. Fit one response.", "model")
    estimator = _as_arrays(model)
    settings = {} if estimator else {"library": _library(model)}
    described = tuple(Predictor(str(name)) for name in names)
    terms = terms_of([plain(each.name) for each in described], described, {}, None)
    response = f"class {classes[1]}" if outcome == "probability" else "response"
    fitted = Pipeline(terms, estimator or _Wrapped(model, outcome))
    labels = tuple(map(as_label, classes))
    return Model(kind.__name__, response, outcome, described, fitted, settings, classes=labels)


def _library(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def _as_arrays(model: Any) -> Estimator | None:
    """Trees, which our kernel evaluates faster."""
    library, kind = _library(model), type(model).__name__
    if library == "sklearn" and kind in _MEANS_OF_TREES:
        has_one_class = hasattr(model, "classes_") and len(model.classes_) < 2
        return None if has_one_class else Forest.from_sklearn(model)
    if library == "xgboost" and kind in ("XGBClassifier", "XGBRegressor"):
        booster = model.get_booster()
        rounds = int(booster.attr("best_iteration") or booster.num_boosted_rounds() - 1) + 1
        if np.isnan(model.missing) and model.booster in (None, "gbtree"):
            return Boosted.from_booster(booster[:rounds])
    return None

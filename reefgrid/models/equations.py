"""A published equation, as a model that needs no training data."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models import formula
from reefgrid.models.design import Pipeline
from reefgrid.models.explaining import alert_level
from reefgrid.models.methods.linear import Linear, equation
from reefgrid.models.model import Model
from reefgrid.models.plain import as_json
from reefgrid.models.predictors import Predictor
from reefgrid.models.terms import terms_of

UNNAMED = "the response"


def from_coefficients(
    coefficients: Mapping[str, float], link: str, threshold: float | None, response: str
) -> Model:
    intercepts = [key for key in coefficients if key.strip("()").lower() == "intercept"]
    keys = [key for key in coefficients if key not in intercepts]
    if len(intercepts) != 1 or not keys or not all(map(math.isfinite, coefficients.values())):
        message = "`coefficients` must give a number for `intercept`, even if 0, and for each term"
        raise InputError(f"{message}, as in {{intercept: -3, dhw: 0.8}}.", "coefficients")
    if threshold is not None and not (link == "logit" and 0 < threshold < 1):
        raise InputError("`threshold` is a probability between 0 and 1, for a logit.", "threshold")
    products = [_product(key) for key in keys]
    used = dict.fromkeys(name for product in products for atom in product for name in atom.names)
    predictors = tuple(map(Predictor, used))
    if len(terms := terms_of(products, predictors, {}, None)) < len(keys):
        raise InputError("`coefficients` has a term twice. Keep one.", "coefficients")
    names = ["intercept", *keys]
    estimates = np.array([coefficients[key] for key in intercepts + keys], float)
    fitted = Pipeline(terms, Linear(estimates[None], np.zeros((len(names), len(names))), link))
    found_parts = {
        "coefficients": {"term": names, "estimate": estimates, "std_error": estimates * np.nan},
        "equation": equation(names, estimates, link),
    }
    outcome, classes = ("probability", ("0", "1")) if link == "logit" else ("value", ())
    model = Model("equation", response, outcome, predictors, fitted, classes=classes)
    levels = {} if threshold is None else {"threshold": threshold}
    if threshold is not None and len(predictors) == 1:
        levels["alert_level"] = alert_level(model, threshold)
    return replace(model, results=as_json(found_parts | levels))


def _product(key: str) -> formula.Product:
    is_bare_name = not re.search(r"[(:^*+`]", key)
    found = formula.parse(key, [key] if is_bare_name else formula.names_in(key))
    if len(found) != 1 or any(atom.kind not in ("column", "expression") for atom in found[0]):
        examples = "dhw, depth^2, dhw:uv or I(zone == 3)"
        raise InputError(
            f"'{key}' must be one term of numbers, such as {examples}.", "coefficients"
        )
    return found[0]

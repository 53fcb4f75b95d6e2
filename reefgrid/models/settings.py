"""Checking the arguments of `fit` that belong to one method or another."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.methods import method_named, svm
from reefgrid.models.plain import as_json

logger = logging.getLogger(__name__)

_TINY = 1e-12
# The least and the most that each may be.
_LIMITS: dict[str, tuple[float, float]] = {
    "trees": (1, 10**6),
    "min_leaf": (1, math.inf),
    "max_depth": (1, 10**6),
    "max_leaves": (2, 10**6),
    "split_predictors": (1, math.inf),
    "learning_rate": (_TINY, 1),
    "l1": (0, math.inf),
    "l2": (0, math.inf),
    "regularisation": (1e-3, math.inf),
    "hidden": (1, 4096),
    "cost": (_TINY, 1e6),
    "gamma": (_TINY, math.inf),
    "degree": (1, svm.MOST_DEGREE),
    "prevalence": (_TINY, 1 - _TINY),
    "clusters": (2, 100),
    "chains": (2, 64),
    "warmup": (50, 10**5),
    "draws": (50, 10**5),
    "target_accept": (0.5, 1 - _TINY),
}
_OTHERS = (
    "boundaries",
    "priors",
    "regression",
    "features",
    "kernel",
    "correction",
    "bias_correction",
    "probability_correction",
)
_OF_METHODS = {
    "members": "ensemble",
    "coefficients": "equation",
    "link": "equation",
    "threshold": "equation",
}


def check_settings(given: Mapping[str, Any], methods: Sequence[str]) -> None:
    """A setting of another method is only a warning, so that a `for` can range over methods."""
    learners = [method_named(name) for name in methods if name not in _OF_METHODS.values()]
    for key in (*_LIMITS, *_OTHERS, *_OF_METHODS):
        if given.get(key) is None:
            continue
        if _OF_METHODS.get(key) not in methods and not any(key in x.options for x in learners):
            logger.warning("`%s` does nothing for `method: %s`.", key, methods[0])
        if key in _LIMITS:
            _require_within_limits(key, given[key])
    if given.get("correction") and given.get("prevalence") is None:
        raise InputError(
            "`correction` needs `prevalence`: the true share of presences.", "correction"
        )
    if given.get("tune") and not any(method.ranges for method in learners):
        logger.warning("`method: %s` has nothing to `tune`.", methods[0])


def _require_within_limits(key: str, value: Any) -> None:
    low, high = _LIMITS[key]
    values = np.atleast_1d(value)
    are_numbers = values.size and values.dtype.kind in "iuf"
    if are_numbers and ((low <= values) & (values <= high) & np.isfinite(values)).all():
        return
    allowed = "above 0" if low == _TINY else f"at least {low:g}"
    if high < 1:
        allowed += " and below 1"
    elif high < math.inf:
        allowed += f" and at most {high:.0f}"
    raise InputError(f"`{key}` must be {allowed}, not {value}.", key)


def settings_of(given: Mapping[str, Any], method: str) -> dict[str, Any]:
    keys = (*method_named(method).options, "seed")
    return dict(as_json({key: given[key] for key in keys if given.get(key) is not None}))

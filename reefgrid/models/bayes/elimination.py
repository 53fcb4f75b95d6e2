"""Dropping a beta regression's weak terms one by one, and comparing such models."""

import logging
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.bayes import checks
from reefgrid.models.bayes.priors import laws
from reefgrid.models.design import Design, Parts
from reefgrid.models.methods.beta_regression import fractions_of
from reefgrid.models.model import Model
from reefgrid.models.problem import Choice, Problem
from reefgrid.models.scores import as_columns
from reefgrid.models.terms import Term
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_LEAST_BAYES_FACTOR = 10
_MOST_RISE_IN_MAE = 0.01


class _Weakness(NamedTuple):
    p_value: float
    holds_zero: bool
    bayes_factor: float


def backward(
    problem: Problem, choice: Choice, rows: Array, forced: Collection[str]
) -> tuple[Choice, Parts]:
    """The table ends with the first step that was tried and not taken."""
    is_final = rows.size == problem.training.rows.size

    def judged(choice: Choice) -> tuple[Any, Parts, dict[str, float]]:
        posterior: Any = problem.remembered_fit(choice, rows, is_final).estimator
        design = problem.design(choice, rows)
        each_row = checks.pointwise(posterior, design.values, fractions_of(design, choice.settings))
        error = np.abs(posterior.predict(design.values) - design.response).mean()
        return posterior, each_row, {"looic": checks.loo_summary(each_row)["looic"], "mae": error}

    posterior, each_row, scores = judged(choice)
    start = {"removed": "", "interval_holds_zero": None, "bayes_factor": np.nan}
    steps: list[dict[str, Any]] = [
        start | scores | {"elpd_diff": np.nan, "se_diff": np.nan, "accepted": True}
    ]
    while steps[-1]["accepted"]:
        design, terms = problem.design(choice, rows), choice.terms
        free = [
            x
            for x in terms
            if not (x.is_smooth or x.name in forced or any(y.rests_on(x) for y in terms))
        ]
        if not free:
            break
        weakness, term = max(
            ((_weakness(posterior, design, x, choice), x) for x in free), key=lambda x: x[0]
        )
        smaller = choice._replace(terms=tuple(x for x in terms if x != term))
        tried = judged(smaller)
        gain, error, is_tied = checks.difference(tried[1], each_row)
        is_accepted = (
            weakness.holds_zero
            and weakness.bayes_factor > _LEAST_BAYES_FACTOR
            and (gain > 0 or is_tied)
            and tried[2]["mae"] <= scores["mae"] * (1 + _MOST_RISE_IN_MAE)
        )
        step = {
            "removed": term.name,
            "interval_holds_zero": weakness.holds_zero,
            "bayes_factor": weakness.bayes_factor,
        }
        steps.append(
            step | tried[2] | {"elpd_diff": gain, "se_diff": error, "accepted": bool(is_accepted)}
        )
        if is_accepted:
            choice, (posterior, each_row, scores) = smaller, tried
    return choice, as_columns(steps)


def _weakness(posterior: Any, design: Design, term: Term, choice: Choice) -> _Weakness:
    """The Bayes factor for dropping it is Savage and Dickey's, with a normal posterior."""
    from scipy import stats

    layout = posterior.layout
    own = [
        layout.intercept + 1 + at
        for at, x in enumerate(layout.fixed)
        if design.columns[x].term == term
    ]
    draws = posterior.chains.parameters[..., own].reshape(-1, len(own))
    mean, covariance = draws.mean(axis=0), np.atleast_2d(np.cov(draws.T))
    distance = mean @ np.linalg.solve(covariance, mean)
    at_zero = -(distance + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    given = choice.settings.get("priors", {})
    priors = laws(given, given)
    before = len(own) * priors.get(term.name, priors["fixed"]).log_density_at_zero
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    holds_zero = bool(((lower < 0) & (upper > 0)).all())
    return _Weakness(
        float(stats.chi2.logsf(distance, len(own))), holds_zero, float(np.exp(at_zero - before))
    )


def loo_comparison(models: Mapping[str, Model]) -> list[dict[str, Any]]:
    """Each one's difference from the best."""
    first, *others = models.values()

    def basis(model: Any) -> Any:
        return (
            model.records.rows.tobytes(),
            model.records.observed.tobytes(),
            model.settings.get("boundaries", "ordered"),
        )

    if any(basis(each) != basis(first) for each in others):
        message = "Leave-one-out scores compare only on the same rows, response and `boundaries`."
        raise InputError(
            f"{message} `subset` the table to its complete rows, and fit again.", "models"
        )
    best = max(models.values(), key=lambda model: model.results["metrics"]["elpd_loo"][0])
    found = []
    for model in models.values():
        gain, error, is_tied = checks.difference(
            model.results["pointwise"], best.results["pointwise"]
        )
        verdict = "best" if model is best else "tied with the best" if is_tied else "worse"
        found.append({"elpd_diff": gain, "se_diff": error, "verdict": verdict})
    return found

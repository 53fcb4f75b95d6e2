"""Dropping a beta regression's weak terms one by one, and comparing such models."""

import logging
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.bayes import checks
from reefgrid.models.bayes.layout import fractions_of
from reefgrid.models.bayes.priors import laws
from reefgrid.models.design import Design, Parts
from reefgrid.models.model import Model
from reefgrid.models.plain import as_columns
from reefgrid.models.problem import Choice, Problem
from reefgrid.models.terms import Term
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_LEAST_BAYES_FACTOR = 10
_MOST_RISE_IN_MAE = 0.01


class _Candidate(NamedTuple):
    choice: Choice
    design: Design
    posterior: Any
    pointwise: Parts
    looic: float
    mae: float


class _Weakness(NamedTuple):
    """The greater is the weaker."""

    log_p_value: float
    holds_zero: bool
    bayes_factor: float


def backward(
    problem: Problem, choice: Choice, rows: Array, forced: Collection[str]
) -> tuple[Choice, Parts]:
    """The table ends with the first step that was tried and not taken."""
    current = _fitted(problem, choice, rows)
    steps = [_step(current, is_accepted=True)]
    while free := _removable(current.choice.terms, forced):
        weaknesses = {term: _weakness(current, term) for term in free}
        weakest = max(free, key=weaknesses.__getitem__)
        weakness = weaknesses[weakest]
        rest = tuple(term for term in current.choice.terms if term != weakest)
        smaller = _fitted(problem, choice._replace(terms=rest), rows)
        gain, error, is_tied = checks.difference(smaller.pointwise, current.pointwise)
        is_accepted = bool(
            weakness.holds_zero
            and weakness.bayes_factor > _LEAST_BAYES_FACTOR
            and (gain > 0 or is_tied)
            and smaller.mae <= current.mae * (1 + _MOST_RISE_IN_MAE)
        )
        evidence = {
            "removed": weakest.name,
            "interval_holds_zero": weakness.holds_zero,
            "bayes_factor": weakness.bayes_factor,
            "elpd_diff": gain,
            "se_diff": error,
        }
        steps.append(_step(smaller, is_accepted) | evidence)
        if not is_accepted:
            break
        current = smaller
    return current.choice, as_columns(steps)


def _fitted(problem: Problem, choice: Choice, rows: Array) -> _Candidate:
    is_final = rows.size == problem.training.rows.size
    posterior: Any = problem.remembered_fit(choice, rows, is_final).estimator
    design = problem.design(choice, rows)
    each_row = checks.pointwise(posterior, design.values, fractions_of(design, choice.settings))
    mae = np.abs(posterior.predict(design.values) - design.response).mean()
    return _Candidate(
        choice, design, posterior, each_row, checks.loo_summary(each_row)["looic"], mae
    )


def _removable(terms: tuple[Term, ...], forced: Collection[str]) -> list[Term]:
    return [
        term
        for term in terms
        if not (term.is_smooth or term.name in forced or any(x.rests_on(term) for x in terms))
    ]


def _step(candidate: _Candidate, is_accepted: bool) -> dict[str, Any]:
    """A row of the table, as it is before anything has been removed."""
    return {
        "removed": "",
        "interval_holds_zero": None,
        "bayes_factor": np.nan,
        "looic": candidate.looic,
        "mae": candidate.mae,
        "elpd_diff": np.nan,
        "se_diff": np.nan,
        "accepted": is_accepted,
    }


def _weakness(candidate: _Candidate, term: Term) -> _Weakness:
    """The Bayes factor for dropping it is Savage and Dickey's, with a normal posterior."""
    from scipy import stats

    layout = candidate.posterior.layout
    fixed = enumerate(layout.fixed, layout.intercept + 1)
    own = [at for at, column in fixed if candidate.design.columns[column].term == term]
    draws = candidate.posterior.chains.parameters[..., own].reshape(-1, len(own))
    mean = draws.mean(axis=0)
    covariance = np.atleast_2d(np.cov(draws.T))
    distance = mean @ np.linalg.solve(covariance, mean)
    at_zero = -(distance + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    given = candidate.choice.settings.get("priors", {})
    priors = laws(given, given)
    before = len(own) * priors.get(term.name, priors["fixed"]).log_density_at_zero
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    holds_zero = bool(((lower < 0) & (upper > 0)).all())
    log_p_value = float(stats.chi2.logsf(distance, len(own)))
    return _Weakness(log_p_value, holds_zero, float(np.exp(at_zero - before)))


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
        verdict = "tied with the best" if is_tied else "worse"
        if model is best:
            verdict = "best"
        found.append({"elpd_diff": gain, "se_diff": error, "verdict": verdict})
    return found

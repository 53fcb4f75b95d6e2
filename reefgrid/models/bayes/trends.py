"""The expected response along each Gaussian process."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from reefgrid.models.bayes.smooths import Process
from reefgrid.models.design import Parts, Pipeline, unwrapped
from reefgrid.models.plain import stacked
from reefgrid.models.terms import Term, Values, describe_columns
from reefgrid.models.training import Training
from reefgrid_kernels.jit import Array

_POINTS = 100


def trends(fitted: Pipeline, training: Training) -> Parts:
    """Each process's groups, with all else at that group's means, and then at the table's."""
    processes = unwrapped(fitted.estimator).layout.processes
    if not processes:
        return {}

    def table(is_common: bool) -> Parts:
        return stacked(
            [x for each in processes for x in _curves(fitted, each, training, is_common)]
        )

    return {"trends": table(is_common=False), "common_trends": table(is_common=True)}


def _curves(
    fitted: Pipeline, process: Process, training: Training, is_common: bool
) -> Iterator[Parts]:
    posterior = unwrapped(fitted.estimator)
    (factor,) = describe_columns(fitted.terms)[process.column].term.factors
    along = np.append(np.linspace(0, 1, _POINTS), process.knots)
    steps = process.low + process.span * np.unique(along.round(12))
    for group, level in enumerate(factor.levels or [""]):
        rows = training.values
        if level and not is_common:
            rows = training.at(training.values[factor.names[-1]] == group)
        varied = dict(zip(factor.names, (steps, np.full(steps.size, group)), strict=False))
        values = _at_means(fitted.terms, rows, varied)
        median, lower, upper = posterior.quantiles([0.5, 0.025, 0.975], values)
        yield {
            "term": [factor.name] * steps.size,
            "group": [level] * steps.size,
            "value": steps,
            "mean": posterior.predict(values),
            "median": median,
            "lower": lower,
            "upper": upper,
        }


def _at_means(terms: Sequence[Term], rows: Values, varied: Values) -> Array:
    """The columns along some predictors. Every factor that does not use them is at its mean."""
    count = len(next(iter(varied.values())))
    usual = {name: np.full(count, np.mean(each)) for name, each in rows.items()}
    found = []
    for term in terms:
        parts = []
        for factor in term.factors:
            if factor.kind == "gp" and factor.levels:
                group = factor.names[-1]
                usual[group] = np.full(count, np.bincount(rows[group].astype(int)).argmax())
            if factor.kind == "gp" or set(factor.names) & varied.keys():
                parts.append(factor.columns(usual | dict(varied)))
            else:
                parts.append([np.full(count, np.mean(each)) for each in factor.columns(rows)])
        found += [np.prod(each, axis=0) for each in itertools.product(*parts)]
    return np.array(found, float)

"""Whether the chains have converged, how well the model predicts, and whether it fits."""

from typing import Any

import numpy as np

from reefgrid.models.bayes.posterior import Posterior, sorted_quantiles
from reefgrid.models.design import Parts
from reefgrid_kernels import beta
from reefgrid_kernels.jit import Array

MOST_R_HAT = 1.01
LEAST_ESS = 400
MOST_DIVERGENT_SHARE = 0.001
MOST_PARETO_K = 0.7
# Closer than this, the difference's own standard error cannot be trusted.
_TIED_ELPD = 4
_VALUES_AT_ONCE = 2**21
_MOST_REPLICATED = 2 * 10**7
_STATISTICS = ("mean", "sd", "q2.5", "median", "q97.5")
_BINS = 40
_DENSITIES = 30


def diagnostics(parameters: Array) -> Parts:
    """Of (chain, draw, parameter) values."""
    from arviz_stats.base import array_stats

    axes = {"chain_axis": 0, "draw_axis": 1}
    return {
        "r_hat": array_stats.rhat(parameters, **axes),
        "ess_bulk": array_stats.ess(parameters, **axes),
        "ess_tail": array_stats.ess(parameters, **axes, method="tail", prob=(0.05, 0.95)),
    }


def pointwise(posterior: Posterior, values: Array, fractions: Array) -> Parts:
    """Each row's leave-one-out log predictive density, by Pareto-smoothed importance sampling."""
    from arviz_stats.base import array_stats
    from scipy import special

    layout = posterior.layout
    draws = posterior.chains.parameters.reshape(-1, len(posterior.draws))
    n_batches = 1 + fractions.size * len(draws) // _VALUES_AT_ONCE
    found = []
    for some in np.array_split(np.arange(fractions.size), n_batches):
        rows = layout.rows(values[:, some], fractions[some])
        likelihoods = np.empty((len(draws), some.size))
        beta.likelihoods(rows, draws, layout.size, likelihoods)
        likelihoods = np.ascontiguousarray(likelihoods.T)
        weights, shapes = array_stats.psislw(likelihoods)  # It negates them itself.
        held_out = special.logsumexp(weights + likelihoods, axis=1)
        held_out -= special.logsumexp(weights, axis=1)
        seen = special.logsumexp(likelihoods, axis=1) - np.log(len(draws))
        found.append([held_out, seen - held_out, shapes, seen - likelihoods.var(axis=1, ddof=1)])
    return dict(zip(("elpd_loo", "p_loo", "pareto_k", "elpd_waic"), np.hstack(found), strict=True))


def standard_error(each_row: Array) -> float:
    return float(np.sqrt(each_row.size * each_row.var(ddof=1)))


def loo_summary(rows: Parts) -> dict[str, Any]:
    elpd = np.asarray(rows["elpd_loo"], float)
    shapes = np.asarray(rows["pareto_k"], float)
    return {
        "elpd_loo": elpd.sum(),
        "p_loo": np.sum(rows["p_loo"]),
        "looic": -2 * elpd.sum(),
        "se_looic": 2 * standard_error(elpd),
        "waic": -2 * np.sum(rows["elpd_waic"]),
        "max_pareto_k": np.nanmax(shapes),
        "high_pareto_k": int((shapes > MOST_PARETO_K).sum()),
    }


def difference(rows: Parts, best: Parts) -> tuple[float, float, bool]:
    """In elpd, with its standard error, and whether the two are tied."""
    apart = np.subtract(rows["elpd_loo"], best["elpd_loo"])
    total, error = float(apart.sum()), standard_error(apart)
    return total, error, abs(total) < max(_TIED_ELPD, 2 * error)


def predictive(posterior: Posterior, values: Array, fractions: Array, seed: int) -> Parts:
    """Surveys made up by the model, beside the real ones. A p-value near 0 or 1 is a misfit."""
    replicates = _replicates(posterior, values, seed)
    typical = np.median(replicates, axis=0)
    both = posterior.full * np.vstack([fractions, replicates])
    quantiles = sorted_quantiles(both, [0.025, 0.5, 0.975])
    statistics = np.array([both.mean(axis=1), both.std(axis=1, ddof=1), *quantiles])
    return {
        "mad": posterior.full * np.abs(typical - fractions).mean(),
        "predictive_checks": _checks(statistics[:, :1], statistics[:, 1:]),
        "replicates": {
            "is_observed": np.arange(len(both)) == 0,
            **dict(zip(_STATISTICS, statistics, strict=True)),
        },
        "densities": _densities(both[: 1 + _DENSITIES], posterior.full),
    }


def _replicates(posterior: Posterior, values: Array, seed: int) -> Array:
    """(draw, row) fractions. A large table uses only some of the draws."""
    from scipy import special

    rng = np.random.default_rng(seed)
    step = int(np.clip(posterior.draws.shape[1] * values.shape[1] // _MOST_REPLICATED, 1, 10))
    phi, low, high = posterior.draws[-3:, ::step]

    def replicate(links: Array) -> Array:
        links = links[:, ::step].astype(float)
        mean = np.clip(special.expit(links), 1e-12, 1 - 1e-12)
        luck = links + rng.logistic(size=links.shape)
        inside = rng.beta(mean * phi, (1 - mean) * phi)
        return np.select([luck < low, luck > high], [0, 1], inside).T

    return posterior.over_links(replicate, values)


def _checks(observed: Array, made_up: Array) -> Parts:
    lower, upper = np.quantile(made_up, [0.025, 0.975], axis=1)
    return {
        "statistic": _STATISTICS,
        "observed": observed[:, 0],
        "replicated": made_up.mean(axis=1),
        "lower": lower,
        "upper": upper,
        # A tail is often exactly 0 in both, and such a tie counts half.
        "p_value": ((made_up > observed) + (made_up == observed) / 2).mean(axis=1),
    }


def _densities(samples: Array, full: float) -> Parts:
    """Of the observed sample, which is first, and of each replicate."""
    edges = np.linspace(0, full, _BINS + 1)
    observed, *others = (np.histogram(each, edges, density=True)[0] for each in samples)
    replicates = {f"replicate_{number}": each for number, each in enumerate(others, 1)}
    return {"value": (edges[1:] + edges[:-1]) / 2, "observed": observed, **replicates}

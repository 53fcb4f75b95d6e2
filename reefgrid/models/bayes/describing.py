"""A fitted beta regression's tables, and what the log says of its chains."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from reefgrid.models.bayes import checks
from reefgrid.models.bayes.layout import fractions_of
from reefgrid.models.bayes.posterior import Posterior
from reefgrid.models.design import Design, Parts, Settings
from reefgrid.models.methods import linear

logger = logging.getLogger(__name__)


def describe(posterior: Posterior, design: Design, settings: Settings) -> Parts:
    fractions = fractions_of(design, settings)
    parameters = _parameters(posterior, design)
    fixed = slice(posterior.layout.intercept, posterior.layout.size)
    coefficients = {key: column[fixed] for key, column in parameters.items()}
    sums = linear.equation(coefficients["term"].tolist(), coefficients["estimate"], "identity")
    smooths = "".join(f" + {term.name}" for term in design.terms if term.is_smooth)
    each_row = checks.pointwise(posterior, design.values, fractions)
    found = checks.predictive(posterior, design.values, fractions, settings["seed"])
    mad = found.pop("mad")
    return found | {
        "coefficients": coefficients,
        "parameters": parameters,
        "equation": f"logistic({sums}{smooths})",
        "pointwise": each_row,
        "metrics": {"mad": mad} | checks.loo_summary(each_row) | _health(posterior, parameters),
    }


def _parameters(posterior: Posterior, design: Design) -> Parts:
    layout = posterior.layout
    chains = posterior.chains.parameters.copy()
    # The sampler's intercept is for centred columns.
    chains[..., layout.intercept] -= (
        chains[..., layout.intercept + 1 : layout.size] @ layout.centres
    )
    # The last two are the cutpoints, which stay put if there are no zeros, or no ones.
    is_sampled = np.ptp(chains, axis=(0, 1)) > 0
    is_sampled[:-2] = True
    chains = chains[..., is_sampled]
    draws = chains.reshape(-1, chains.shape[-1])
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    return {
        "term": np.array(layout.names(design))[is_sampled],
        "estimate": draws.mean(axis=0),
        "std_error": draws.std(axis=0, ddof=1),
        "lower": lower,
        "upper": upper,
        **checks.diagnostics(chains),
    }


def _health(posterior: Posterior, parameters: Parts) -> Parts:
    r_hat = parameters["r_hat"].max()
    ess = min(parameters["ess_bulk"].min(), parameters["ess_tail"].min())
    divergences = posterior.chains.divergences
    n_draws = posterior.chains.parameters[..., 0].size
    converged = bool(
        r_hat <= checks.MOST_R_HAT
        and ess >= checks.LEAST_ESS
        and divergences <= checks.MOST_DIVERGENT_SHARE * n_draws
    )
    return {"max_r_hat": r_hat, "min_ess": ess, "divergences": divergences, "converged": converged}


def announce_health(response: str, settings: Settings, metrics: Mapping[str, list[Any]]) -> None:
    r_hat, ess, divergences = (
        metrics[key][0] or 0 for key in ("max_r_hat", "min_ess", "divergences")
    )
    health = (
        f"R-hat at most {r_hat:.3f}, at least {ess:.0f} effective draws, {divergences} divergences"
    )
    units = "percentages" if settings["out_of"] == 100 else "fractions"
    logger.info("  Taken as %s. LOOIC %.1f. %s.", units, metrics["looic"][0], health)
    if not metrics["converged"][0]:
        logger.warning(
            "The model of '%s' has NOT CONVERGED, so do not rely on it: %s. "
            "It needs an R-hat of at most %s, %d effective draws, and no more than 1 divergence "
            "in 1,000 draws. Raise `draws`, or for divergences `target_accept`.",
            response,
            health,
            checks.MOST_R_HAT,
            checks.LEAST_ESS,
        )
    if count := metrics["high_pareto_k"][0]:
        logger.info(
            "  %d row(s) have a Pareto k over %s, so their share of LOOIC is unsure.",
            count,
            checks.MOST_PARETO_K,
        )

"""Bayesian beta regression of a fraction or a percentage."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError, TooFewError
from reefgrid.models.bayes import checks, sampling
from reefgrid.models.bayes.layout import Layout
from reefgrid.models.bayes.posterior import KEPT_DRAWS, Posterior
from reefgrid.models.bayes.priors import laws
from reefgrid.models.design import Design, Method, Parts, Settings
from reefgrid.models.methods import linear
from reefgrid.models.terms import Term, Values, describe_columns
from reefgrid.models.training import Response, Training
from reefgrid.tiling.budget import require_memory
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_CLIPPED = 0.001
# A fold's fit gives only means, which one short chain pins down.
_FOLD_CHAIN = {"chains": 1, "warmup": 200, "draws": 400}
_USUAL = {"chains": 4, "warmup": 400, "draws": 1000, "target_accept": 0.9}
_TREND_POINTS = 100


def prepared(response: Response, terms: Sequence[Term], given: Mapping[str, Any]) -> dict[str, Any]:
    """Check what `fit` was given, and say what the response is out of."""
    sampling.require_nutpie()
    laws(given["priors"] or {}, [term.name for term in terms if not term.is_smooth])
    for term in (
        x for x in terms if x.is_smooth and (len(x.factors) > 1 or x.factors[0].power > 1)
    ):
        raise InputError(f"'{term.name}': a smooth cannot be in a product or a power.", "formula")
    known, kind = response.observed[np.isfinite(response.observed)], given["response_type"]
    top = known.max(initial=0)
    if kind not in ("percent", "fraction") and 1 < top <= 2:
        message = (
            f"'{response.name}' reaches {top:g}, so it may be small percentages, or fractions "
            "with a fault."
        )
        raise InputError(f"{message} Mend it, or give `response_type: percent`.", "response_type")
    full = 100 if kind == "percent" or (kind != "fraction" and top > 1) else 1
    if (is_outside := (known < 0) | (known > full)).any():
        message = f"'{response.name}' must be from 0 to {full}, but holds {known[is_outside][0]:g}."
        raise InputError(f"{message} If that marks a gap, list it in `nodata`.", "response")
    return {"out_of": full}


def fractions_of(design: Design, settings: Settings) -> Array:
    fractions = design.response / settings["out_of"]
    if settings.get("boundaries") == "clip":
        return np.where(fractions == 0, _CLIPPED, np.where(fractions == 1, 1 - _CLIPPED, fractions))
    return np.asarray(fractions)


def target_of(design: Design, settings: Settings) -> tuple[Layout, sampling.Target]:
    layout, fractions, priors = (
        Layout.of(design),
        fractions_of(design, settings),
        settings.get("priors", {}),
    )
    if np.unique(fractions[(fractions > 0) & (fractions < 1)]).size < 2:
        message = "A beta regression needs several values between none and all."
        raise TooFewError(f"{message} For a 0/1 response, use `method: glm`.", "response")
    structure = layout.structure(design, laws(priors, priors), fractions)
    return layout, sampling.Target.of(
        layout.rows(design.values, fractions), structure, layout.intercept
    )


def _train(design: Design, settings: Settings) -> Posterior:
    if design.is_final:
        is_plain = [not column.term.is_smooth for column in design.columns]
        plain = tuple(term for term in design.terms if not term.is_smooth)
        linear.Standardised.of(
            replace(design, terms=plain, values=design.values[is_plain])
        ).require_independent()
    layout, target = target_of(design, settings)
    for process in layout.processes * design.is_final:
        ends = np.quantile(design.values[process.column], [0.05, 0.95])
        if 0 < np.ptp(ends) < process.span / 10:
            raise InputError(
                f"'{design.columns[process.column].name}' is mostly from {ends[0]:g} to "
                f"{ends[1]:g}, a tenth of its "
                "range, which a process would smooth away. Drop the outliers, or `derive` its log.",
                "formula",
            )
    for tensor in layout.tensors * design.is_final:
        for at in (tensor.column, tensor.column + 1):
            if (
                "lon" in (name := design.columns[at].name).lower()
                and np.ptp(design.values[at] % 360) < np.ptp(design.values[at]) - 180
            ):
                raise InputError(
                    f"'{name}' jumps at 180°. `derive` it again, as `{name} % 360`.", "formula"
                )
    run = {**_USUAL, **settings, **({} if design.is_final else _FOLD_CHAIN)}
    needed = 60 * run["chains"] * (run["warmup"] + run["draws"]) * len(target.structure.priors)
    require_memory("The draws", int(needed), "or lower `draws`")
    title = f"Sampling {layout.size} effects" if design.is_final else None
    chains = sampling.sample(target, *(run[key] for key in _USUAL), settings["seed"], title)  # type: ignore[call-arg]
    draws = chains.parameters.reshape(-1, chains.parameters.shape[-1])
    kept = np.linspace(0, len(draws) - 1, min(len(draws), KEPT_DRAWS)).astype(int)
    return Posterior(layout, np.ascontiguousarray(draws[kept].T), settings["out_of"], chains)


def _describe(posterior: Posterior, design: Design, settings: Settings) -> Parts:
    layout, fractions = posterior.layout, fractions_of(design, settings)
    parameters, fixed = posterior.chains.parameters.copy(), slice(layout.intercept, layout.size)
    parameters[..., layout.intercept] -= parameters[..., fixed][..., 1:] @ layout.centres
    is_sampled = np.ptp(parameters, axis=(0, 1)) > 0
    is_sampled[:-2] = True
    parameters, names = parameters[..., is_sampled], np.array(layout.names(design))[is_sampled]
    draws = parameters.reshape(-1, names.size)
    table = {"term": names, "estimate": draws.mean(axis=0), "std_error": draws.std(axis=0, ddof=1)}
    table |= dict(zip(("lower", "upper"), np.quantile(draws, [0.025, 0.975], axis=0), strict=True))
    table |= checks.diagnostics(parameters)
    health = {
        "max_r_hat": table["r_hat"].max(),
        "min_ess": min(table["ess_bulk"].min(), table["ess_tail"].min()),
        "divergences": posterior.chains.divergences,
    }
    health["converged"] = bool(
        health["max_r_hat"] <= checks.MOST_R_HAT
        and health["min_ess"] >= checks.LEAST_ESS
        and health["divergences"] <= checks.MOST_DIVERGENT_SHARE * len(draws)
    )
    each_row = checks.pointwise(posterior, design.values, fractions)
    found = checks.predictive(posterior, design.values, fractions, settings["seed"])
    sums = linear.equation(names[fixed].tolist(), table["estimate"][fixed], "identity")
    mad, smooths = (
        found.pop("mad"),
        "".join(f" + {term.name}" for term in design.terms if term.is_smooth),
    )
    return found | {
        "coefficients": {key: column[fixed] for key, column in table.items()},
        "parameters": table,
        "equation": f"logistic({sums}{smooths})",
        "pointwise": each_row,
        "metrics": {"mad": mad} | checks.loo_summary(each_row) | health,
    }


def trends(fitted: Any, training: Training) -> Parts:
    """Each process's groups, with all else at that group's means, and then at the table's."""
    pieces: dict[str, list[Parts]] = {}
    posterior, columns = fitted.estimator, describe_columns(fitted.terms)
    for process, part in itertools.product(posterior.layout.processes, ("trends", "common_trends")):
        (factor,), along = (
            columns[process.column].term.factors,
            np.append(np.linspace(0, 1, _TREND_POINTS), process.knots),
        )
        steps = process.low + process.span * np.unique(along.round(12))
        for group, level in enumerate(factor.levels or [""]):
            own = (
                training.at(training.values[factor.names[-1]] == group)
                if level and part == "trends"
                else training.values
            )
            values = _at_means(
                fitted.terms,
                own,
                dict(zip(factor.names, (steps, np.full(steps.size, group)), strict=False)),
            )
            ends = zip(
                ("median", "lower", "upper"),
                posterior.quantiles([0.5, 0.025, 0.975], values),
                strict=True,
            )
            labels = {
                "term": [factor.name] * steps.size,
                "group": [level] * steps.size,
                "value": steps,
            }
            pieces.setdefault(part, []).append(
                labels | {"mean": posterior.predict(values)} | dict(ends)
            )
    return {
        part: {key: np.concatenate([x[key] for x in each]) for key in each[0]}
        for part, each in pieces.items()
    }


def _at_means(terms: Sequence[Term], rows: Values, varied: Values) -> Array:
    """The columns along some predictors. Every factor that does not use them is at its mean."""
    count, found = len(next(iter(varied.values()))), []
    usual = {name: np.full(count, np.mean(each)) for name, each in rows.items()}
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


def announce(response: str, settings: Settings, metrics: Mapping[str, list[Any]]) -> None:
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
            "It needs an R-hat of at "
            "most %s, %d effective draws, and no more than 1 divergence in 1,000 draws. "
            "Raise `draws`, "
            "or for divergences `target_accept`.",
            response,
            health,
            checks.MOST_R_HAT,
            checks.LEAST_ESS,
        )
    if count := metrics["high_pareto_k"][0]:
        logger.info(
            "  %d rows have a Pareto k over %s, so their share of LOOIC is unsure.",
            count,
            checks.MOST_PARETO_K,
        )


METHOD = Method(
    _train,
    ("value",),
    ("boundaries", "priors", *_USUAL),
    describe=_describe,
    parts=(
        "coefficients",
        "parameters",
        "equation",
        "pointwise",
        "predictive_checks",
        "replicates",
        "densities",
    ),
    uses_all_cores=True,
)

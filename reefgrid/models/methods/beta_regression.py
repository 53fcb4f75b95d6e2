"""Bayesian beta regression of a fraction or a percentage."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError, TooFewError
from reefgrid.models.bayes import describing, sampling
from reefgrid.models.bayes.layout import Layout, fractions_of
from reefgrid.models.bayes.posterior import KEPT_DRAWS, Posterior
from reefgrid.models.bayes.priors import laws
from reefgrid.models.design import Design, Method, Settings
from reefgrid.models.methods import linear
from reefgrid.models.terms import Term
from reefgrid.models.training import Response
from reefgrid.tiling.budget import require_memory

# A fold's fit gives only means, which one short chain pins down.
_FOLD_CHAIN = {"chains": 1, "warmup": 200, "draws": 400}
_USUAL = {"chains": 4, "warmup": 400, "draws": 1000, "target_accept": 0.9}


def prepared(response: Response, terms: Sequence[Term], given: Mapping[str, Any]) -> dict[str, Any]:
    """Check what `fit` was given, and say what the response is out of."""
    sampling.require_nutpie()
    laws(given["priors"] or {}, [term.name for term in terms if not term.is_smooth])
    for term in terms:
        if term.is_smooth and (len(term.factors) > 1 or term.factors[0].power > 1):
            raise InputError(
                f"'{term.name}': a smooth cannot be in a product or a power.", "formula"
            )
    return {"out_of": _out_of(response, given["response_type"])}


def _out_of(response: Response, kind: str | None) -> int:
    known = response.observed[np.isfinite(response.observed)]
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
    return full


def _target(design: Design, layout: Layout, settings: Settings) -> sampling.Target:
    fractions = fractions_of(design, settings)
    if np.unique(fractions[(fractions > 0) & (fractions < 1)]).size < 2:
        message = "A beta regression needs several values between none and all."
        raise TooFewError(f"{message} For a 0/1 response, use `method: glm`.", "response")
    priors = settings.get("priors", {})
    structure = layout.structure(design, laws(priors, priors), fractions)
    return sampling.Target.of(layout.rows(design.values, fractions), structure, layout.intercept)


def _require_independent(design: Design) -> None:
    is_plain = [not column.term.is_smooth for column in design.columns]
    terms = tuple(term for term in design.terms if not term.is_smooth)
    plain = replace(design, terms=terms, values=design.values[is_plain])
    linear.Standardised.of(plain).require_independent()


def _require_smoothable(design: Design, layout: Layout) -> None:
    for process in layout.processes:
        low, high = np.quantile(design.values[process.column], [0.05, 0.95])
        if 0 < high - low < process.span / 10:
            raise InputError(
                f"'{design.columns[process.column].name}' is mostly from {low:g} to {high:g}, "
                "a tenth of its range, which a process would smooth away. "
                "Drop the outliers, or `derive` its log.",
                "formula",
            )
    for tensor in layout.tensors:
        for at in (tensor.column, tensor.column + 1):
            name, values = design.columns[at].name, design.values[at]
            if "lon" in name.lower() and np.ptp(values % 360) < np.ptp(values) - 180:
                raise InputError(
                    f"'{name}' jumps at 180°. `derive` it again, as `{name} % 360`.", "formula"
                )


def _train(design: Design, settings: Settings) -> Posterior:
    if design.is_final:
        _require_independent(design)
    layout = Layout.of(design)
    target = _target(design, layout, settings)
    if design.is_final:
        _require_smoothable(design, layout)
    run = {**_USUAL, **settings, **({} if design.is_final else _FOLD_CHAIN)}
    needed = 60 * run["chains"] * (run["warmup"] + run["draws"]) * len(target.structure.priors)
    require_memory("The draws", int(needed), "or lower `draws`")
    title = f"Sampling {layout.size} effects" if design.is_final else None
    chains = sampling.sample(
        target, run["chains"], run["warmup"], run["draws"], run["target_accept"], run["seed"], title
    )
    draws = chains.parameters.reshape(-1, chains.parameters.shape[-1])
    kept = np.linspace(0, len(draws) - 1, min(len(draws), KEPT_DRAWS)).astype(int)
    return Posterior(layout, np.ascontiguousarray(draws[kept].T), settings["out_of"], chains)


METHOD = Method(
    _train,
    ("value",),
    ("boundaries", "priors", *_USUAL),
    describe=describing.describe,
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

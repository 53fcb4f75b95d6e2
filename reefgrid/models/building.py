"""From a problem to a model: choose, fit, validate and explain."""

import functools
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reefgrid.errors import TooFewError
from reefgrid.models import explaining
from reefgrid.models.announcing import announce
from reefgrid.models.design import Fitted, Parts, Pipeline
from reefgrid.models.folds import Request, Scheme
from reefgrid.models.methods import forest, method_named
from reefgrid.models.model import Model, Records
from reefgrid.models.plain import as_columns, as_json
from reefgrid.models.problem import Choice, Problem, in_parallel, steady_libraries
from reefgrid.models.reporting import report
from reefgrid.models.selection import Selection
from reefgrid.models.sources import with_sources
from reefgrid.models.stand_ins import stand_in
from reefgrid.models.storage import remembered
from reefgrid.models.terms import Term
from reefgrid.models.training import Training
from reefgrid.tiling.operation import is_rehearsing
from reefgrid.tiling.progress import progress_bar
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_MOST_REFERENCE_VALUES = 5000


def build(problem: Problem, request: Request, selection: Selection) -> Model:
    training = problem.training
    if is_rehearsing():
        parts = _expected_parts(problem, selection)
        return stand_in(training, problem.method, parts, request.kind != "none", problem.terms)
    scheme, held = _folds(problem, request, selection)

    def fitted() -> Model:
        started = time.perf_counter()
        choice, found = selection.choose(problem, scheme, training.everything)
        if problem.method == "random_forest":
            design = problem.design(choice, training.everything)
            forest.require_room(design, choice.settings, len(held) + 1)
        if training.response.outcome == "cluster":
            return _clusters(problem, choice, found)
        return _validated(problem, selection, scheme, held, choice, found, started)

    with steady_libraries():
        model = remembered(fitted, *problem.identity, selection, scheme.name, scheme.groups, held)
    announce(model)
    return with_sources(model, training.table)


def _expected_parts(problem: Problem, selection: Selection) -> list[str]:
    """Those that come of the method, the selection and the terms."""
    parts = [*method_named(problem.method).parts, *selection.parts]
    if problem.variants:
        parts += ["search", "alert_level", problem.variants.parameter]
    parts += _transforms(problem.terms)
    if any(term.factors[0].kind == "gp" for term in problem.terms):
        parts += ["trends", "common_trends"]
    return parts


def _folds(problem: Problem, request: Request, selection: Selection) -> tuple[Scheme, Array]:
    """Only the default gives way, to no validation, when there are too few surveys for it."""
    training = problem.training
    scheme = request.scheme(training)
    nothing = np.zeros((0, training.rows.size), bool)
    if request.kind == "none":
        return scheme, nothing
    try:
        held = scheme.split(training.everything)
        if any(np.unique(training.observed[~marks]).size < 2 for marks in held):
            raise TooFewError("Without one of the folds, the response never varies. Add surveys.")
    except TooFewError as error:
        name = training.response.name
        if not request.is_default or selection.parts:
            raise TooFewError(f"Cannot validate '{name}'. {error}", "validation") from None
        logger.warning("'%s' is not validated, so its scores flatter it. %s", name, error)
        return scheme, nothing
    return scheme, held


def _validated(
    problem: Problem,
    selection: Selection,
    scheme: Scheme,
    held: Array,
    choice: Choice,
    found: Parts,
    started: float,
) -> Model:
    """Each fold is predicted by a model whose terms and settings were chosen without it."""
    method = method_named(problem.method)
    everything = problem.training.everything
    kept = [everything[~marks] for marks in held]
    choices = _fold_choices(problem, selection, scheme, kept)
    fit_final = functools.partial(problem.fit, choice, everything, is_final=True)
    fit_folds = [functools.partial(problem.fit, choice, rows) for rows in kept]
    if method.uses_all_cores:
        final = fit_final()
        fold_fits = in_parallel(fit_folds)
    else:
        final, *fold_fits = in_parallel([fit_final, *fit_folds])

    def held_out(own: Choice, fitted: Pipeline, marks: Array) -> Array:
        fitted = fitted if own == choice else problem.fit(own, everything[~marks])
        return fitted.predict(problem.values(own, everything[marks]))

    each = zip(choices, fold_fits, held, strict=True)
    predictions = in_parallel(functools.partial(held_out, *fold) for fold in each)
    training = _as_chosen(problem, choice)
    found |= problem.describe(choice, final) | _transforms(choice.terms)
    if problem.method == "beta_regression":
        from reefgrid.models.bayes.trends import trends

        found |= trends(final, training)
    settings = dict(choice.settings)
    if dropped := [name for name in problem.training.values if name not in training.values]:
        settings["dropped"] = dropped
    found["metrics"] = found.get("metrics", {}) | {"seconds": time.perf_counter() - started}
    return assembled(
        training, problem.method, settings, final, fold_fits, scheme.name, held, predictions, found
    )


def _fold_choices(
    problem: Problem, selection: Selection, scheme: Scheme, kept: Sequence[Array]
) -> list[Choice]:
    choices = []
    with progress_bar("Selecting" if selection.parts else None, len(kept)) as advance:
        for rows in kept:
            try:
                choices.append(selection.choose(problem, scheme, rows)[0])
            except TooFewError as error:
                message = f"Cannot validate the selection for '{problem.training.response.name}'."
                raise TooFewError(f"{message} Within a fold: {error}", "validation") from None
            advance(1)
    return choices


def _as_chosen(problem: Problem, choice: Choice) -> Training:
    """With only the predictors that were kept.

    A model of none still needs somewhere to be mapped.
    """
    training = problem.training
    used = {name for term in choice.terms or problem.terms for name in term.names}
    values = problem.values(choice, training.everything)
    return replace(training, values=values).restricted_to(used).summarised()


def _transforms(terms: Sequence[Term]) -> Parts:
    used = {x.text: x.transform for term in terms for x in term.factors if x.transform}
    rows = [{"term": text, **vars(transform)} for text, transform in used.items()]
    return {"transforms": as_columns(rows)} if rows else {}


def _clusters(problem: Problem, choice: Choice, found: Parts) -> Model:
    training = _as_chosen(problem, choice)
    final = problem.fit(choice, training.everything, is_final=True)
    found |= problem.describe(choice, final) | _transforms(choice.terms)
    return Model(
        method=problem.method,
        response="cluster",
        outcome="cluster",
        predictors=training.predictors,
        fitted=final,
        settings=as_json({"rows": training.rows.size, **choice.settings}),
        results=as_json(found),
        classes=tuple(map(str, found["centres"]["cluster"])),
        reference=_reference(training),
    )


def _reference(training: Training) -> Array:
    count = training.rows.size
    ranks = np.linspace(0, count - 1, min(count, _MOST_REFERENCE_VALUES)).round().astype(int)
    return np.array([np.sort(training.values[x.name])[ranks] for x in training.predictors])


def assembled(
    training: Training,
    method: str,
    settings: dict[str, Any],
    final: Fitted,
    fold_fits: Sequence[Fitted],
    scheme: str,
    held: Array,
    predictions: Sequence[Array],
    found: Parts,
) -> Model:
    """The model, with its scores and explanations added to the parts already `found`."""
    response = training.response
    fitted = final.predict(training.values)
    held_out = np.concatenate([fitted[..., :0], *predictions], axis=-1)
    records = Records(training.rows, training.observed, fitted, held, held_out)
    found = found | report(response, records, scheme, found.get("metrics", {}))
    if len(held):
        judges, judged = fold_fits, held
    else:
        judges, judged = [final], np.ones((1, training.rows.size), bool)
    rises = explaining.error_rises(
        judges, judged, training.values, training.observed, settings["seed"]
    )
    found["importance"] = explaining.importance(rises, found.pop("akaike_weights", None))
    settings = {"rows": training.rows.size, **settings}
    if response.is_ordered:
        settings["ordered"] = True
    model = Model(
        method=method,
        response=response.name,
        outcome=response.outcome,
        predictors=training.predictors,
        fitted=final,
        settings=as_json(settings),
        classes=response.classes,
        fold_fits=tuple(fold_fits),
        records=records,
        reference=_reference(training),
    )
    found["curves"] = explaining.curves(model)
    if "search" in found or training.has_alert_level:
        found["alert_level"] = explaining.alert_level(model, found["threshold"])
    return replace(model, results=as_json(found))

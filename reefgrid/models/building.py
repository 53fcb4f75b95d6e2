"""From a problem to a model: choose, fit, validate and explain."""

import contextlib
import functools
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError, TooFewError
from reefgrid.models import explaining
from reefgrid.models.design import Fitted, Parts, Pipeline
from reefgrid.models.folds import Request, Scheme, located
from reefgrid.models.methods import forest, method_named
from reefgrid.models.model import BINARY, Model, Records
from reefgrid.models.plain import as_json
from reefgrid.models.problem import Choice, Problem, compacted, in_parallel, steady_libraries
from reefgrid.models.scores import as_columns, report
from reefgrid.models.selection import Selection
from reefgrid.models.storage import remembered
from reefgrid.models.terms import Term
from reefgrid.models.training import Training, summarised
from reefgrid.tiling.operation import is_rehearsing
from reefgrid.tiling.progress import progress_bar
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_MOST_REFERENCE_VALUES = 5000


def build(problem: Problem, request: Request, selection: Selection) -> Model:
    training = problem.training
    if is_rehearsing():
        parts = [*method_named(problem.method).parts, *selection.parts]
        parts += ["search", "alert_level", problem.variants.parameter] if problem.variants else []
        parts += _transforms(problem.terms)
        parts += ["trends", "common_trends"] * any(x.factors[0].kind == "gp" for x in problem.terms)
        return stand_in(training, problem.method, parts, request.kind != "none", problem.terms)
    everything = np.arange(training.rows.size)
    scheme, held = _folds(problem, request, selection)
    made_from: list[Any] = [
        problem.method,
        problem.settings,
        problem.terms,
        selection,
        training.predictors,
    ]
    made_from += [
        replace(training.response, observed=np.empty(0)),
        scheme.name,
        scheme.groups,
        held,
    ]
    made_from += [
        training.rows,
        training.observed,
        *training.values.values(),
        *(problem.variants or ()),
    ]

    def fitted() -> Model:
        started = time.perf_counter()
        choice, found = selection.choose(problem, scheme, everything)
        if problem.method == "random_forest":
            forest.require_room(problem.design(choice, everything), choice.settings, len(held) + 1)
        if training.response.outcome == "cluster":
            return _clusters(problem, choice, found)
        return _validated(problem, selection, scheme, held, choice, found, started)

    with steady_libraries():
        return announced(remembered(fitted, *made_from), training)


def _folds(problem: Problem, request: Request, selection: Selection) -> tuple[Scheme, Array]:
    """Only the default gives way, to no validation, when there are too few surveys for it."""
    training, everything = problem.training, np.arange(problem.training.rows.size)
    nothing, scheme = np.zeros((0, everything.size), bool), request.scheme(training)
    if request.kind == "none":
        return scheme, nothing
    try:
        held = scheme.split(everything)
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
    everything = np.arange(problem.training.rows.size)
    kept, choices = [everything[~marks] for marks in held], []
    with progress_bar("Selecting" if selection.parts else None, len(held)) as advance:
        for rows in kept:
            try:
                choices.append(selection.choose(problem, scheme, rows)[0])
            except TooFewError as error:
                message = f"Cannot validate the selection for '{problem.training.response.name}'."
                raise TooFewError(f"{message} Within a fold: {error}", "validation") from None
            advance(1)
    calls = [functools.partial(problem.fit, choice, everything, True)]
    calls += [functools.partial(problem.fit, choice, rows) for rows in kept]
    alone = int(method_named(problem.method).uses_all_cores)
    final, *fold_fits = in_parallel(calls[:alone]) + in_parallel(calls[alone:])

    def held_out(own: Choice, fitted: Pipeline, marks: Array) -> Array:
        fitted = fitted if own == choice else problem.fit(own, everything[~marks])
        return fitted.predict(problem.values(own, everything[marks]))

    each = zip(choices, fold_fits, held, strict=True)
    predictions = in_parallel(functools.partial(held_out, *fold) for fold in each)
    training, design = _as_chosen(problem, choice), problem.design(choice, everything)
    if training.response.outcome == "class":
        described = method_named(problem.method).describe(
            final.estimator.estimator, compacted(design), choice.settings
        )
    else:
        described = method_named(problem.method).describe(final.estimator, design, choice.settings)
    found |= described | _transforms(choice.terms)
    if problem.method == "beta_regression":
        from reefgrid.models.methods.beta_regression import trends

        found |= trends(final, training)
    dropped = [name for name in problem.training.values if name not in training.values]
    settings = dict(choice.settings) | ({"dropped": dropped} if dropped else {})
    found["metrics"] = found.get("metrics", {}) | {"seconds": time.perf_counter() - started}
    return assembled(
        training, problem.method, settings, final, fold_fits, scheme.name, held, predictions, found
    )


def _as_chosen(problem: Problem, choice: Choice) -> Training:
    """With only the predictors that were kept.

    A model of none still needs somewhere to be mapped.
    """
    training = problem.training
    used = {name for term in choice.terms or problem.terms for name in term.names}
    values = {
        x: y for x, y in problem.values(choice, np.arange(training.rows.size)).items() if x in used
    }
    predictors = (
        summarised(x, values[x.name], training.response)
        for x in training.predictors
        if x.name in used
    )
    return replace(training, values=values, predictors=tuple(predictors))


def _transforms(terms: Sequence[Term]) -> Parts:
    used = {x.text: x.transform for term in terms for x in term.factors if x.transform}
    rows = [{"term": text, **vars(transform)} for text, transform in used.items()]
    return {"transforms": as_columns(rows)} if rows else {}


def _clusters(problem: Problem, choice: Choice, found: Parts) -> Model:
    everything, training = np.arange(problem.training.rows.size), _as_chosen(problem, choice)
    final = problem.fit(choice, everything, True)
    found |= method_named(problem.method).describe(
        final.estimator, problem.design(choice, everything), {}
    )
    found |= _transforms(choice.terms)
    return Model(
        problem.method, "cluster", "cluster", training.predictors, final,
        as_json({"rows": everything.size, **choice.settings}), as_json(found),
        tuple(map(str, found["centres"]["cluster"])), reference=_reference(training),
    )  # fmt: skip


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
    response, fitted = training.response, final.predict(training.values)
    held_out = np.concatenate([fitted[..., :0], *predictions], axis=-1)
    records = Records(training.rows, training.observed, fitted, held, held_out)
    found = found | report(response, records, scheme, found.get("metrics", {}))
    judged = (fold_fits, held) if len(held) else ([final], np.ones((1, training.rows.size), bool))
    rises = explaining.error_rises(*judged, training.values, training.observed, settings["seed"])
    found["importance"] = explaining.importance(rises, found.pop("akaike_weights", None))
    model = Model(
        method,
        response.name,
        response.outcome,
        training.predictors,
        final,
        as_json(
            {"rows": training.rows.size, **settings}
            | ({"ordered": True} if response.is_ordered else {})
        ),
        {},
        response.classes,
        tuple(fold_fits),
        records,
        _reference(training),
    )
    found["curves"] = explaining.curves(model)
    if "search" in found or _has_alert_level(training):
        found["alert_level"] = explaining.alert_level(model, found["threshold"])
    return replace(model, results=as_json(found))


def _has_alert_level(training: Training) -> bool:
    first, *others = training.predictors
    return training.response.outcome in BINARY and not (others or first.levels)


def stand_in(
    training: Training,
    method: str,
    parts: Sequence[str],
    is_validated: bool,
    terms: tuple[Term, ...] = (),
) -> Model:
    """With the parts that the real model will have."""
    response, names = training.response, list(parts)
    records = None
    if response.outcome != "cluster":
        names += ["metrics", "importance", "curves", *["fold_metrics"] * is_validated]
        names += ["confusion"] * (response.outcome != "value")
        names += ["roc", "threshold"] * (response.outcome in BINARY)
        names += ["alert_level"] * _has_alert_level(training)
        nothing, rows = (
            np.zeros((len(response.classes), 0) if response.outcome == "class" else 0),
            np.arange(0),
        )
        records = Records(rows, np.zeros(0), nothing, np.zeros((0, 0), bool), nothing)
    plain = dict.fromkeys(("threshold", "alert_level", "alpha", "beta"), 0.5) | {"equation": ""}
    fitted = Pipeline(terms, None)  # type: ignore[arg-type]
    model = Model(
        method,
        response.name,
        response.outcome,
        training.predictors,
        fitted,
        results={name: plain.get(name, {}) for name in names},
        classes=response.classes or ("1", "2") * (not records),
        fold_fits=(fitted, fitted) * is_validated,
        records=records,
        reference=np.zeros((len(training.predictors), 1)),
        is_stand_in=True,
    )
    return _with_sources(model, training)


def _with_sources(model: Model, training: Training) -> Model:
    table = training.table
    with contextlib.suppress(InputError):  # The fit itself may need no coordinates.
        table = located(table)
    places = table.geometry.array if getattr(table, "crs", None) is not None else None
    return replace(model, files=tuple(training.table.attrs.get("files", ())), places=places)


def announced(model: Model, training: Training) -> Model:
    """Say how it did, and what it is if that can be read."""
    results, opening = (
        model.results,
        f"A {model.method} of '{model.response}' on {training.rows.size} rows",
    )
    if model.outcome == "cluster":
        logger.info("k-means finds %d clusters in %d rows.", len(model.classes), training.rows.size)
        return _with_sources(model, training)
    metrics = results["metrics"]
    shown = (
        {"auc": "AUC", "tss": "TSS"}
        if model.outcome in BINARY
        else {x: x for x in ("accuracy", "kappa")}
    )
    scores = [
        f"{label} {metrics[key][0]:z.2f}"
        for key, label in (shown | {"r2": "R²"}).items()
        if metrics.get(key, [None])[0] is not None
    ]
    lines = [f"{opening}: {', '.join(scores)} ({metrics['scored_on'][0]})."]
    lines += [f"{key} = {results[key]:g}" for key in ("alpha", "beta") if key in results]
    if "selection" in results and isinstance(model.fitted, Pipeline):
        lines.append(
            f"Kept: {', '.join(x.name for x in model.fitted.terms) or 'no term, since none helps'}."
        )
    lines += results.get("equation", "").splitlines()
    rules = results.get("rules", {"rule": [], "prediction": []})
    pairs = zip(rules["rule"], rules["prediction"], strict=True)
    lines += [f"If {rule}: {x if isinstance(x, str) else format(x, '.4g')}" for rule, x in pairs][
        :32
    ]
    logger.info("%s", "\n  ".join(lines))
    if model.method == "beta_regression":
        from reefgrid.models.methods.beta_regression import announce

        announce(model.response, model.settings, metrics)
    return _with_sources(model, training)

"""The things that `predict` can give, each as a function of the predictors' values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from reefgrid.errors import InputError, suggest
from reefgrid.grid.meaning import Meaning
from reefgrid.models.design import Ensemble, Fitted, Pipeline
from reefgrid.models.model import Model
from reefgrid.models.terms import Values, describe_columns
from reefgrid_kernels.jit import Array

Output = Literal[
    "prediction", "probability", "class", "presence", "fold_mean", "fold_spread", "spread", "mess",
    "extrapolation", "mean", "sd", "lower", "upper", "exceedance", "survey_exceedance", "effect",
]  # fmt: skip
_EXCEEDANCES = ("exceedance", "survey_exceedance")
_OF_POSTERIORS = ("sd", "lower", "upper", "effect", *_EXCEEDANCES)


class Question(NamedTuple):
    output: str
    of: str | None = None
    threshold: float | None = None
    interval: float = 0.95


class Quantity(NamedTuple):
    function: Callable[[Values], Array]
    meaning: Meaning
    # The predictors that it needs, if not all.
    names: list[str] | None = None


def quantity(model: Model, question: Question) -> Quantity:
    output = question.output
    if question.threshold is not None and output not in ("presence", "class", *_EXCEEDANCES):
        raise InputError("`threshold` is only for a `presence` or an `exceedance`.", "threshold")
    if output in _OF_POSTERIORS or (output == "spread" and model.method == "beta_regression"):
        return _of_posterior(model, question)
    if output in ("mess", "extrapolation"):
        return _similarity(model, output)
    has_classes = model.outcome in ("class", "cluster")
    if has_classes and question.of is None and output in ("prediction", "class"):
        return _of_classes(model)
    if output in ("presence", "class"):
        return _presence(model, question)
    return _over_fits(model, question)


def _of_classes(model: Model) -> Quantity:
    if model.outcome == "cluster":
        named = "Cluster"
    elif model.settings.get("ordered") and model.response != "level":
        named = f"Predicted level of {model.response}"
    else:
        named = f"Predicted {model.response}"
    labels = tuple(zip(model.codes.tolist(), model.classes, strict=True))
    function = functools.partial(_likeliest, model.fitted, model.codes)
    return Quantity(function, Meaning("prediction", None, named, "classes", labels=labels))


def _presence(model: Model, question: Question) -> Quantity:
    row, _, named = _subject(model, question)
    threshold = model.results.get("threshold") if question.threshold is None else question.threshold
    if threshold is None:
        raise InputError(
            f"This {model.method} has no threshold of its own. Give `threshold`.", "threshold"
        )
    named = f"Whether the {named[0].lower()}{named[1:]} reaches {threshold:.3g}"
    function = functools.partial(_reaches, model.fitted, row, threshold)
    return Quantity(function, Meaning("presence", None, named, "mask"))


def _over_fits(model: Model, question: Question) -> Quantity:
    """The model's own prediction, or the mean or deviation of its folds' or members'."""
    output = question.output
    is_spread = output.endswith("spread")
    row, units, named = _subject(model, question)
    fits: Sequence[Fitted] = [model.fitted]
    if output.startswith("fold_"):
        fits = model.fold_fits
        if len(fits) < (2 if is_spread else 1):
            raise InputError(
                f"`{output}` needs a model that was validated on several folds.", "output"
            )
        named += f", {'standard deviation' if is_spread else 'mean'} over {len(fits)} folds"
    elif output == "spread":
        if not isinstance(model.fitted, Ensemble):
            raise InputError("Only an ensemble has a `spread`. Use `fold_spread`.", "output")
        fits = model.fitted.members
        named += ", standard deviation over the ensemble"
    function = functools.partial(_deviation if is_spread else _mean, fits, row)
    return Quantity(function, Meaning("spread" if is_spread else "prediction", units, named))


def _subject(model: Model, question: Question) -> tuple[int | None, str | None, str]:
    """Which row of the predictions is meant, its units, and its name."""
    if model.outcome == "cluster" or (
        model.outcome == "value" and question.output == "probability"
    ):
        raise InputError(
            f"A {model.outcome} has no `{question.output}`. Leave out `output`.", "output"
        )
    if model.outcome == "class":
        if question.of not in model.classes and not (model.is_stand_in and question.of):
            hint = suggest(question.of or "", model.classes)
            raise InputError(f"Give `of`: one of the classes of '{model.response}'. {hint}", "of")
        row = 0 if model.is_stand_in else model.classes.index(str(question.of))
        return row, "1", f"Probability that {model.response} is {question.of}"
    if question.of is not None:
        raise InputError(
            f"'{model.response}' has no classes to choose among. Leave out `of`.", "of"
        )
    if model.outcome == "probability":
        return None, "1", f"Probability of {model.response}"
    if model.outcome == "suitability":
        return None, "1", f"Suitability for {model.response}"
    units = {1: "1", 100: "%"}.get(model.settings.get("out_of", 0))
    return None, units, f"Predicted {model.response}"


def _of_posterior(model: Model, question: Question) -> Quantity:
    output, fitted = question.output, model.fitted
    if model.method != "beta_regression" or not isinstance(fitted, Pipeline):
        raise InputError(f"Only a beta_regression has `{output}`. See `fold_spread`.", "output")
    if output == "effect":
        return _effect(model, fitted, question.of or "t2")
    _, units, named = _subject(model, question)
    if output in _EXCEEDANCES:
        threshold = question.threshold
        if threshold is None or not 0 <= threshold < model.settings.get("out_of", 100):
            raise InputError(
                f"`{output}` needs a `threshold` in the response's units and range.", "threshold"
            )
        subject = "the mean" if output == "exceedance" else "a survey's"
        named = f"Probability that {subject} {model.response} exceeds {threshold:g}"
        return Quantity(_asking(fitted, output, threshold), Meaning(output, "1", named))
    if output in ("sd", "spread"):
        named += ", posterior standard deviation"
        return Quantity(_asking(fitted, "spread"), Meaning("spread", units, named))
    if not 0 < question.interval < 1:
        raise InputError("`interval` must be between 0 and 1, such as 0.95.", "interval")
    share = (1 + question.interval * (1 if output == "upper" else -1)) / 2
    named += f", {output} end of the {100 * question.interval:g}% interval"
    return Quantity(_asking(fitted, "quantiles", share), Meaning(output, units, named))


def _effect(model: Model, fitted: Pipeline, smooth: str) -> Quantity:
    """Of the one smooth term whose name starts so."""
    smooths = [term for term in fitted.terms if term.is_smooth]
    wanted = smooth.replace(" ", "")
    found = [term for term in smooths if term.name.replace(" ", "").startswith(wanted)]
    if len(found) != 1:
        hint = suggest(wanted, [term.name for term in smooths])
        raise InputError(f"Give `of`: a smooth term. {hint}", "of")
    (term,) = found
    column = [each.term for each in describe_columns(fitted.terms)].index(term)
    usual = {each.name: each.usual for each in model.predictors}
    function = functools.partial(_filled_in, _asking(fitted, "effect", column), usual)
    named = f"Effect of {term.name} on the logit of {model.response}"
    return Quantity(function, Meaning("effect", None, named), term.names)


def _asking(fitted: Pipeline, method: str, *arguments: Any) -> Callable[[Values], Array]:
    """One of a `Posterior`'s methods, as a function of the predictors' values."""
    from reefgrid.models.bayes.posterior import Posterior

    of_columns = functools.partial(getattr(Posterior, method), fitted.estimator, *arguments)
    return functools.partial(fitted.apply, of_columns)


def _filled_in(function: Callable[[Values], Array], usual: dict[str, Any], values: Values) -> Array:
    count = len(next(iter(values.values())))
    return function({name: np.full(count, value) for name, value in usual.items()} | dict(values))


def _predicted(fitted: Fitted, row: int | None, values: Values) -> Array:
    return fitted.predict(values)[... if row is None else row]


def _mean(fits: Sequence[Fitted], row: int | None, values: Values) -> Array:
    first, *others = fits
    total = sum((_predicted(each, row, values) for each in others), _predicted(first, row, values))
    return total / len(fits) if others else total


def _deviation(fits: Sequence[Fitted], row: int | None, values: Values) -> Array:
    # Measured from the first, so that the squares do not cancel.
    first = _predicted(fits[0], row, values)
    sums: Array | float = 0.0
    squares: Array | float = 0.0
    for fitted in fits[1:]:
        apart = _predicted(fitted, row, values) - first
        sums = sums + apart
        squares = squares + apart**2
    return np.asarray(np.sqrt(np.maximum(squares - sums**2 / len(fits), 0) / (len(fits) - 1)))


def _reaches(fitted: Fitted, row: int | None, threshold: float, values: Values) -> Array:
    predicted = _predicted(fitted, row, values)
    return np.where(np.isnan(predicted), np.nan, predicted >= threshold)


def _likeliest(fitted: Fitted, codes: Array, values: Values) -> Array:
    scores = fitted.predict(values)
    best = scores[0]
    found = np.full(best.size, float(codes[0]))
    for code, row in zip(codes[1:], scores[1:], strict=True):
        found = np.where(row > best, code, found)
        best = np.maximum(row, best)
    return np.where(np.isnan(best), np.nan, found)


def _similarity(model: Model, output: str) -> Quantity:
    if model.reference is None:
        raise InputError(f"This {model.method} has no training surveys to compare with.", "output")
    # In the rasters' precision, or a survey's own cell could fall outside the surveys' range.
    pairs = zip(model.predictors, model.reference.astype(np.float32), strict=True)
    reference = {
        predictor.name: ranked
        for predictor, ranked in pairs
        if not (predictor.levels or predictor.is_angle)
    }
    if output == "mess":
        meaning = Meaning("mess", "%", "Similarity to the training surveys (MESS)")
        return Quantity(functools.partial(_mess, reference), meaning)
    meaning = Meaning("extrapolation", None, "Outside the training surveys' range", "mask")
    return Quantity(functools.partial(_is_outside, reference), meaning)


def _mess(reference: dict[str, Array], values: Values) -> Array:
    """Elith, Kearney and Phillips's similarity: the least of the predictors' own."""
    least = np.full(len(next(iter(values.values()))), 100.0)
    for name, ranked in reference.items():
        cells = values[name].astype(np.float32)
        span = float(ranked[-1] - ranked[0]) or 1.0
        below = np.searchsorted(ranked, cells) / ranked.size
        outside = np.minimum(cells - ranked[0], ranked[-1] - cells) / span
        similarity = np.where(outside < 0, outside, 2 * np.minimum(below, 1 - below))
        least = np.minimum(least, 100 * similarity)
    return least


def _is_outside(reference: dict[str, Array], values: Values) -> Array:
    found = np.zeros(len(next(iter(values.values()))), bool)
    for name, ranked in reference.items():
        cells = values[name].astype(np.float32, copy=False)
        found |= (cells < ranked[0]) | (cells > ranked[-1])
    return found.astype(np.float32)

"""Fitting a model to a table of surveys."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Literal, get_args

import numpy as np

from reefgrid.errors import InputError
from reefgrid.io.tables.columns import as_table
from reefgrid.models import formula as formulas
from reefgrid.models.building import build
from reefgrid.models.candidates import Criterion
from reefgrid.models.ensembles import combined, shared_predictors
from reefgrid.models.equations import UNNAMED, from_coefficients
from reefgrid.models.folds import Request, Validation
from reefgrid.models.methods import Learner, method_named
from reefgrid.models.model import Model
from reefgrid.models.problem import Problem
from reefgrid.models.selection import Selection
from reefgrid.models.settings import check_settings, settings_of
from reefgrid.models.terms import Term, terms_of
from reefgrid.models.training import PRESENCE_ONLY, Response, Training
from reefgrid.tiling.operation import Table, is_rehearsing, operation, rehearsed

_RESPONSES = {
    "probability": "0/1",
    "suitability": "presence-only",
    "class": "multi-class",
    "value": "continuous",
}
_USUAL_RESPONSE_TYPES = {"maxent": PRESENCE_ONLY, "beta_regression": "continuous"}


@operation
@rehearsed
def fit(
    data: Table | None = None,
    *,
    method: Literal[Learner, "beta_regression", "ensemble", "equation", "kmeans"],
    response: str | None = None,
    predictors: Sequence[str] | None = None,
    formula: str | None = None,
    response_type: Literal[
        "binary", "presence_only", "classes", "continuous", "fraction", "percent"
    ]
    | None = None,
    classes: Sequence[str] | None = None,
    transform: Literal["none", "standardise", "yeo_johnson"] | None = None,
    validation: Validation | None = None,
    folds: int | str | None = None,
    group: str | None = None,
    block_size: float | str | None = None,
    test_share: float | None = None,
    screen: bool | float = False,
    min_correlation: float | None = None,
    most_important: int | None = None,
    select: Literal[Criterion, "backward"] | None = None,
    forced: Sequence[str] = (),
    tune: int = 0,
    seed: int = 0,
    trees: int | None = None,
    min_leaf: int | None = None,
    max_depth: int | None = None,
    split_predictors: int | None = None,
    regression: bool | None = None,
    max_leaves: int | None = None,
    learning_rate: float | None = None,
    l1: float | None = None,
    l2: float | None = None,
    hidden: Sequence[int] | None = None,
    features: str | None = None,
    regularisation: float | None = None,
    kernel: Literal["rbf", "linear", "polynomial"] | None = None,
    cost: float | None = None,
    gamma: float | None = None,
    degree: int | None = None,
    prevalence: float | None = None,
    correction: Literal["prior", "weighting"] | None = None,
    bias_correction: bool | None = None,
    probability_correction: bool | None = None,
    boundaries: Literal["ordered", "clip"] | None = None,
    priors: Mapping[str, str] | None = None,
    chains: int | None = None,
    warmup: int | None = None,
    draws: int | None = None,
    target_accept: float | None = None,
    clusters: int | None = None,
    members: Sequence[Learner | Model] | None = None,
    coefficients: Mapping[str, float] | None = None,
    link: Literal["logit", "identity"] | None = None,
    threshold: float | None = None,
) -> Model:
    """Fit a model to the complete rows of a table, and validate it. Computes at once.

    Screening, selection and tuning are done again inside each fold, so the scores come from rows
    that they never saw. [Models](models.md) has each method's defaults, and the model's parts.

    Parameters
    ----------
    data
        A table, such as one from `sample`. An `equation` has none.
    method
        The kind of model.
    response
        A column, or an expression such as `Percent_Bleaching > 0.1`. `kmeans` has none.
    predictors
        Columns. Text and named classes are categories, and an angle is its sine and cosine.
    formula
        Terms, besides any `predictors`, such as `depth + depth^2 + slope * C(zone)`. It may start
        with the response and `~`.
    response_type
        By default 0 and 1 are `binary`, text is `classes`, and other numbers are `continuous`. The
        zeros of a `presence_only` response are background, as from `pseudo_absences`. A
        `beta_regression` takes a `fraction`, or a `percent` if any value is over 1.
    classes
        The response's classes in order, which weighted kappa needs of text.
    transform
        For each numeric predictor, before any square or product. `yeo_johnson` then standardises.
        By default `none`, or for a `beta_regression`, `standardise`.
    validation
        What is held out. `spatial` blocks are the default, since neighbours flatter a model. It
        gives way with a warning to `random` folds for a table without coordinates, and to `none`
        for one too small to divide. `environment` holds out clusters of the predictors, `group`
        whole groups, and `holdout` a stratified share, again and again.
    folds
        How many: by default 5, or 10 holdouts. Or the name of a column from `assign_folds`.
    group
        A column or an expression, such as the site or `year(date)`.
    block_size
        The blocks' side, in metres or as a length such as "10 km". By default the largest that
        gives four occupied blocks a fold.
    test_share
        The share of the rows in a holdout. By default 0.3.
    screen
        Of two predictors whose |r| is over this, drop the one less related to the response. True
        means 0.7.
    min_correlation
        Drop the predictors whose |r| with the response is under this.
    most_important
        Keep this many predictors, by their importance in a first fit.
    select
        Try every subset of the terms, and keep the best by AICc, or by held-out TSS, AUC or mean
        squared error. A `beta_regression` instead drops weak terms `backward`.
    forced
        Terms that are always kept.
    tune
        How many trials of Bayesian optimisation to spend on the settings that are not given.
    seed
        Decides the folds, and all else that is random.
    trees, min_leaf, max_depth
        Of trees: their number, the fewest rows in a leaf, and the most splits down a branch.
    split_predictors, regression
        `random_forest`: how many columns a split tries, and whether to treat 0 and 1 as numbers.
    max_leaves, learning_rate, l1, l2
        `xgboost`: its settings of those names. `l2` is also a `neural_net`'s weight decay.
    hidden
        `neural_net`: the units in each hidden layer.
    features, regularisation
        `maxent`: some of the letters l, q, p and h, and the multiplier of its penalties.
    kernel, cost, gamma, degree
        `svm`: libsvm's settings, on standardised predictors.
    prevalence
        `rare_events_logit`: the true share of presences, if the surveys' own is not it.
    correction
        How to allow for the `prevalence`. By default `prior`.
    bias_correction, probability_correction
        King and Zeng's corrections of the coefficients (on by default) and of each probability.
    boundaries
        `beta_regression`: exact zeros and ones are modelled by an `ordered` beta, or with `clip`
        become 0.001 and 0.999.
    priors
        Some of `fixed`, `intercept`, `sd`, `length_scale`, `phi`, `cutpoints` and the terms' names,
        mapped to laws such as "normal(0, 1)".
    chains, warmup, draws, target_accept
        The sampler's: by default 4 chains of 400 and then 1,000 draws, at 0.9.
    clusters
        `kmeans`: how many. By default, the elbow's.
    members
        `ensemble`: methods to fit with these arguments, or models fitted to the same rows and
        folds.
    coefficients, link, threshold
        `equation`: numbers for `intercept` and each term; `logit` unless `identity`; and the
        probability at which it calls a presence.
    """
    given = dict(locals())
    listed = members if method == "ensemble" and members else ()
    check_settings(given, [method, *(each for each in listed if isinstance(each, str))])
    if method == "equation":
        if data is not None or predictors or formula:
            message = "An `equation` takes only its `coefficients`."
            raise InputError(f"{message} To try it on surveys, use `score`.", "data")
        return from_coefficients(
            coefficients or {}, link or "logit", threshold, response or UNNAMED
        )
    if data is None:
        raise InputError(f"The {method} needs `data`: a table of surveys.", "data")
    table = as_table(data, "data")
    if formula is not None:
        given["response"], given["formula"] = _sides(formula, table, response)
    return _ensemble(table, given) if method == "ensemble" else _fit_one(table, method, given)


def _sides(formula: str, table: Any, response: str | None) -> tuple[str | None, str]:
    """The response, wherever it was given, and the formula's terms."""
    left, right = formulas.split_response(formula)
    if not left:
        return response, right
    if response not in (None, left):
        raise InputError("The `formula` has a response of its own. Give only one.", "response")
    name = left.strip("`")
    return name if name in table else left, right


def products_of(table: Any, given: Mapping[str, Any]) -> list[formulas.Product]:
    names = [given["predictors"]] if isinstance(given["predictors"], str) else given["predictors"]
    products = [formulas.plain(name) for name in (() if names is None else names)]
    if len(set(products)) < len(products):
        raise InputError("`predictors` must name columns once each.", "predictors")
    if given.get("formula") is not None:
        columns = [name for name in table.columns if isinstance(name, str)]
        products += formulas.parse(given["formula"], columns)
    return products


def response_of(table: Any, method: str, given: Mapping[str, Any]) -> Response:
    if (given["response"] is None) != (method == "kmeans"):
        problem = "has no `response`. Leave it out" if method == "kmeans" else "needs a `response`"
        raise InputError(f"The {method} {problem}.", "response")
    if method == "kmeans":
        return Response("cluster", "cluster", np.zeros(len(table)))
    kind = given.get("response_type") or _USUAL_RESPONSE_TYPES.get(method)
    response = Response.of(table, given["response"], kind, given.get("classes"))
    if method == "naive_bayes" and response.outcome == "value" and kind is None:
        is_whole = (np.nan_to_num(response.observed) % 1 == 0).all()
        response = Response.of(table, response.name, "classes") if is_whole else response
    if method == "ensemble":
        return response
    outcomes = method_named(method).outcomes
    if response.outcome in outcomes:
        return response
    if is_rehearsing() and np.isnan(response.observed).all():  # It is yet to be sampled.
        return replace(response, outcome=outcomes[0])
    able = [x for x in get_args(Learner) if response.outcome in method_named(x).outcomes]
    message = f"'{response.name}' is {_RESPONSES[response.outcome]}, which {method} cannot fit."
    raise InputError(
        f"{message} Use a test such as `x > 0`, or one of: {', '.join(able)}.", "method"
    )


def _fit_one(
    table: Any, method: str, given: dict[str, Any], training: Training | None = None
) -> Model:
    """An ensemble gives its own `training`, so that all its members have the same rows."""
    response = response_of(table, method, given)
    products = products_of(table, given)
    if not products:
        raise InputError("Give `predictors` or a `formula`.", "predictors")
    if method == "kmeans":
        for key in ("validation", "folds", "group", "select", "most_important", "min_correlation"):
            if given[key] is not None:
                raise InputError(f"`kmeans` has no response, and so no `{key}`.", key)
        given = given | {"validation": "none"}
    request = Request.of(table, given)
    selection = Selection.of(given | ({} if method_named(method).ranges else {"tune": 0}))
    if training is None:
        training = Training.of(table, response, products)
    elif response.classes != training.response.classes and not is_rehearsing():
        message = (
            f"The {method} takes '{response.name}' for classes, and the other members for a value."
        )
        raise InputError(f"{message} Give `response_type`.", "response_type")
    else:
        training = training.with_outcome(response.outcome)

    terms = _terms(products, training, method, given["transform"])
    selection.check(method, response.outcome, terms)
    settings = settings_of(given, method)
    if method == "beta_regression":
        from reefgrid.models.methods.beta_regression import prepared

        settings |= prepared(training.response, terms, given)
    elif smooths := [term.name for term in terms if term.is_smooth]:
        raise InputError(f"'{smooths[0]}' needs `method: beta_regression`.", "formula")
    if not (is_rehearsing() or "screening" in selection.parts):
        training.require_variety()
    return build(Problem(training, method, settings, terms), request, selection)


def _terms(
    products: Sequence[formulas.Product], training: Training, method: str, transform: str | None
) -> tuple[Term, ...]:
    if method == "beta_regression":
        transform = transform or "standardise"
    values = training.values
    if is_rehearsing():  # A transform needs something to learn from.
        values = {name: np.array([1.0, 2, 3]) for name in values}
    return terms_of(products, training.predictors, values, transform)


def _ensemble(table: Any, given: dict[str, Any]) -> Model:
    members = given["members"] or ()
    if (
        isinstance(members, str)
        or len(members) < 2
        or not all(isinstance(x, str | Model) for x in members)
    ):
        raise InputError("`members` must list at least two methods or models.", "members")
    models = [each for each in members if isinstance(each, Model)]
    if len(models) == len(members):
        _refuse_fitting_arguments(given)
    given = _with_members_response(given, models)
    response = response_of(table, "ensemble", given)
    training = Training.of(table, response, products_of(table, given), shared_predictors(models))
    fitted = [x if isinstance(x, Model) else _fit_one(table, x, given, training) for x in members]
    used = {name for member in fitted for name in member.names}
    return combined(fitted, training.restricted_to(used), given["seed"])


def _refuse_fitting_arguments(given: Mapping[str, Any]) -> None:
    of_validation = [field.name for field in (*fields(Request), *fields(Selection))]
    for key in ("predictors", "formula", "transform", *of_validation):
        if given.get(key) and key != "seed":
            raise InputError(
                f"The members are already fitted, so give `{key}` to each of them.", key
            )


def _with_members_response(given: dict[str, Any], models: Sequence[Model]) -> dict[str, Any]:
    """Whatever is not said of the response is as the first fitted member has it."""
    first = next((model for model in models if model.method != "equation"), None)
    if first is None:
        return given
    usual: dict[str, Any] = {"response": first.response}
    if first.outcome == "class" and not first.is_stand_in:
        usual["classes"] = first.classes
    if first.outcome == "value":
        usual["response_type"] = "continuous"
    return given | {key: value for key, value in usual.items() if given[key] is None}

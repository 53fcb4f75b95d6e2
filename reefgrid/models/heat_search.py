"""Searching for the HotSpot threshold whose degree heating weeks best explain the surveys."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models import formula
from reefgrid.models.building import build
from reefgrid.models.candidates import LINEAR, Criterion
from reefgrid.models.fitting import products_of, response_of
from reefgrid.models.folds import Request, Validation
from reefgrid.models.methods import Learner
from reefgrid.models.model import BINARY, Model
from reefgrid.models.problem import Problem, Variants
from reefgrid.models.selection import Selection
from reefgrid.models.settings import check_settings, settings_of
from reefgrid.models.terms import terms_of
from reefgrid.models.training import Training
from reefgrid.spatial.place_tables import with_files
from reefgrid.spatial.sampling import as_points
from reefgrid.thermal.at_surveys import sums_at_thresholds
from reefgrid.thermal.stress import basis_of
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import Raster, Table, as_layer, is_rehearsing, operation, rehearsed
from reefgrid_kernels.jit import Array

_MOST_LEVELS = 1001


@operation
@rehearsed
def search_threshold(
    data: Table,
    sst: Raster,
    baseline: Raster | float,
    *,
    response: str,
    method: Learner = "glm",
    predictors: Sequence[str] = (),
    forced: Sequence[str] = (),
    sigma: Raster | float | None = None,
    between: Sequence[float] | None = None,
    step: float = 0.01,
    select: Criterion | None = None,
    search: Literal["exhaustive", "coarse_to_fine"] | None = None,
    name: str | None = None,
    days: int = 84,
    months: int | None = None,
    max_gap: int = 7,
    max_distance: float | str | None = None,
    validation: Validation | None = None,
    folds: int | str | None = None,
    group: str | None = None,
    block_size: float | str | None = None,
    test_share: float | None = None,
    trees: int | None = None,
    min_leaf: int | None = None,
    regression: bool | None = None,
    seed: int = 0,
) -> Model:
    """Find the least HotSpot that should count in DHW, with the best subset of other predictors.

    SST is read once, and the whole search is repeated inside each fold. It gives the winning
    model, whose part `alpha` is the `threshold` for `dhw`; or with `sigma`, `beta` is its
    multiple. `search` has every candidate's score, and `alert_level` is the DHW at which the
    model calls a presence, with the other predictors at their medians. Computes at once.

    Parameters
    ----------
    data
        Dated surveys, with any other predictors already sampled.
    sst, baseline, days, max_gap
        As for `dhw`.
    response, method, predictors, forced
        As for `fit`, with a 0/1 response. The heat index is in every subset.
    sigma
        A raster such as `mmm_sigma`, to search multiples of it rather than degrees.
    between, step
        The first and last value to try, and the step. By default 0 to 1.5, or 0.1 to 2.5 of
        `sigma`.
    select
        The criterion: by default AICc for a logit, and otherwise held-out TSS.
    search
        By default `exhaustive` for a logit. `coarse_to_fine` tries about 16 thresholds with all the
        predictors, then every subset at the best, and then ever closer thresholds with the best.
    name
        What the model calls the index: by default dhw, or dhm.
    months
        Search `dhm` with this window, rather than DHW.
    max_distance
        As for `sample`.
    validation, folds, group, block_size, test_share, trees, min_leaf, regression, seed
        As for `fit`.
    """
    given: dict[str, Any] = dict(locals())
    check_settings(given, [method])
    table = as_points(data, "data")
    name = name or ("dhw" if months is None else "dhm")
    outcomes = response_of(table, method, given)
    request = Request.of(table, given)
    if outcomes.outcome not in BINARY:
        raise InputError(
            f"'{response}' must be 0 or 1. Use a test, such as `{response} > 0`.", "response"
        )
    levels = _levels(between or ((0, 1.5) if sigma is None else (0.1, 2.5)), step)
    products = [formula.plain(name), *products_of(table, given)]
    if products.count(products[0]) > 1:
        raise InputError(
            f"'{name}' is the index that is searched. Take it out of `predictors`.", "predictors"
        )

    sums, index = sums_at_thresholds(
        table,
        data.attrs.get("time"),
        name,
        as_layer(sst, "sst"),
        baseline,
        1 if sigma is None else sigma,
        levels,
        days=days,
        months=months,
        max_gap=max_gap,
        max_distance=max_distance,
    )
    table = _as_sampled(table.assign(**{name: sums[0]}), data, name, index, max_distance)
    training = Training.of(table, outcomes, products)
    terms = terms_of(products, training.predictors, training.values, None)
    selection = _selection(given, name)
    selection.check(method, outcomes.outcome, terms)
    if not is_rehearsing():
        _require_heat(training.values[name], name)
        training.require_variety()

    variants = Variants("alpha" if sigma is None else "beta", levels, sums[:, training.rows])
    problem = Problem(training, method, settings_of(given, method), terms, variants)
    model = build(problem, request, selection)
    if model.is_stand_in:
        return _with_basis(model, None)
    if sigma is None:
        return _with_basis(
            model, basis_of(months or days, "months" if months else "days", model.alpha)
        )
    return model


def _levels(ends: Sequence[float], step: float) -> Array:
    n_steps = (ends[1] - ends[0]) / step + 1e-9 if len(ends) == 2 and step > 0 else 0
    if not 1 <= n_steps < _MOST_LEVELS:
        message = (
            f"`between` must be two ascending numbers that are 1 to {_MOST_LEVELS - 1} steps apart."
        )
        raise InputError(message, "between")
    return (ends[0] + step * np.arange(int(n_steps) + 1)).round(10)


def _as_sampled(
    table: Any, data: Any, name: str, index: Layer, max_distance: float | str | None
) -> Any:
    """With the attributes that `sample` would have given it, had it read the index at `data`."""
    way = {name: index.meaning.attrs | {"method": "bilinear", "max_distance": max_distance}}
    table.attrs = {**data.attrs, "sampled": data.attrs.get("sampled", {}) | way}
    return with_files(table, data, [index])


def _selection(given: dict[str, Any], index: str) -> Selection:
    """Logits are quick enough to try them all, and have a likelihood to be judged by."""
    is_linear = given["method"] in LINEAR
    selection = Selection.of(given)
    return replace(
        selection,
        select=selection.select or ("aicc" if is_linear else "tss"),
        forced=tuple(dict.fromkeys([index, *selection.forced])),
        is_exhaustive=given["search"] == "exhaustive" if given["search"] else is_linear,
    )


def _require_heat(values: Array, name: str) -> None:
    if not np.ptp(values):
        message = f"'{name}' is {values[0]:g} at every survey, even with the lowest threshold."
        raise InputError(f"{message} Check the `baseline` and the surveys' dates.", "baseline")


def _with_basis(model: Model, basis: str | None) -> Model:
    """Note how the index was made, so that `predict` can refuse one that was made otherwise."""
    index, *others = model.predictors
    return replace(model, predictors=(replace(index, basis=basis), *others))

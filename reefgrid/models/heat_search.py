"""Searching for the HotSpot threshold whose degree heating weeks best explain the surveys."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models import formula
from reefgrid.models.building import build
from reefgrid.models.candidates import LINEAR, Criterion
from reefgrid.models.fitting import products_of, require_variety, response_of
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
from reefgrid.tiling.operation import Raster, Table, as_layer, is_rehearsing, operation, rehearsed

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
    table, name = as_points(data, "data"), name or ("dhw" if months is None else "dhm")
    outcomes, request = response_of(table, method, given), Request.of(table, given)
    if outcomes.outcome not in BINARY:
        raise InputError(
            f"'{response}' must be 0 or 1. Use a test, such as `{response} > 0`.", "response"
        )
    ends = between or ((0, 1.5) if sigma is None else (0.1, 2.5))
    if len(ends) != 2 or not (step > 0 and 1 <= (ends[1] - ends[0]) / step + 1e-9 < _MOST_LEVELS):
        message = (
            f"`between` must be two ascending numbers that are 1 to {_MOST_LEVELS - 1} steps apart."
        )
        raise InputError(message, "between")
    levels = (ends[0] + step * np.arange(int((ends[1] - ends[0]) / step + 1e-9) + 1)).round(10)
    products = [formula.plain(name), *products_of(table, given)]
    if products.count(products[0]) > 1:
        raise InputError(
            f"'{name}' is the index that is searched. Take it out of `predictors`.", "predictors"
        )
    window = {"days": days, "months": months, "max_gap": max_gap, "max_distance": max_distance}
    sums, index = sums_at_thresholds(
        table,
        data.attrs.get("time"),
        name,
        as_layer(sst, "sst"),
        baseline,
        1 if sigma is None else sigma,
        levels,
        **window,  # type: ignore[arg-type]
    )
    table = table.assign(**{name: sums[0]})
    way = {name: index.meaning.attrs | {"method": "bilinear", "max_distance": max_distance}}
    table.attrs = {**data.attrs, "sampled": data.attrs.get("sampled", {}) | way}
    training = Training.of(with_files(table, data, [index]), outcomes, products)
    terms, is_linear = (
        terms_of(products, training.predictors, training.values, None),
        method in LINEAR,
    )
    selection = Selection.of(given | {"select": select or ("aicc" if is_linear else "tss")})
    is_exhaustive = search == "exhaustive" if search else is_linear
    selection = replace(
        selection,
        forced=tuple({name: 0} | dict.fromkeys(selection.forced)),
        is_exhaustive=is_exhaustive,
    )
    selection.check(method, outcomes.outcome, terms)
    if not is_rehearsing():
        if not np.ptp(training.values[name]):
            message = (
                f"'{name}' is {training.values[name][0]:g} at every survey, even with the "
                "lowest threshold."
            )
            raise InputError(f"{message} Check the `baseline` and the surveys' dates.", "baseline")
        require_variety(training)
    variants = Variants("alpha" if sigma is None else "beta", levels, sums[:, training.rows])
    model = build(
        Problem(training, method, settings_of(given, method), terms, variants), request, selection
    )
    if model.is_stand_in or sigma is None:
        basis = (
            None
            if model.is_stand_in
            else basis_of(months or days, "months" if months else "days", model.alpha)
        )
        model = replace(
            model, predictors=(replace(model.predictors[0], basis=basis), *model.predictors[1:])
        )
    return model

"""The mean of several models, scored by the mean of their own held-out predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.announcing import announce
from reefgrid.models.building import assembled
from reefgrid.models.design import Ensemble, Parts
from reefgrid.models.model import BINARY, Model, Records
from reefgrid.models.predictors import Predictor
from reefgrid.models.problem import steady_libraries
from reefgrid.models.sources import with_sources
from reefgrid.models.stand_ins import stand_in
from reefgrid.models.training import Training
from reefgrid.tiling.operation import is_rehearsing


def shared_predictors(members: Sequence[Model]) -> list[Predictor]:
    found: dict[str, Predictor] = {}
    for predictor in (each for member in members for each in member.predictors):
        first = found.setdefault(predictor.name, predictor)
        if first.low is None:  # An equation knows only the name.
            found[predictor.name] = predictor
        elif predictor.low is not None and _extent(predictor) != _extent(first):
            message = f"The members have different values under the name '{predictor.name}'."
            raise InputError(f"{message} Fit them to one table, or rename one.", "members")
    return list(found.values())


def _extent(predictor: Predictor) -> tuple[object, ...]:
    return predictor.levels, predictor.low, predictor.high


def combined(members: Sequence[Model], training: Training, seed: int) -> Model:
    outcomes = {member.outcome for member in members} | {training.response.outcome}
    if len(outcomes) > 1 and not outcomes <= set(BINARY):
        raise InputError(
            f"The members give different things: {', '.join(sorted(outcomes))}.", "members"
        )
    if "suitability" in outcomes:
        training = training.with_outcome("suitability")
    trained = [member for member in members if member.method != "equation"]
    if is_rehearsing():
        model = stand_in(training, "ensemble", ["members"], any(x.fold_fits for x in trained))
        return replace(model, fitted=Ensemble((model.fitted,)))
    held = _shared_records(trained, training).held
    final = Ensemble(tuple(member.fitted for member in members))
    # An equation was fitted to none of the rows, so it serves as it is for every fold.
    fold_fits = [
        Ensemble(tuple(x.fold_fits[fold] if x.fold_fits else x.fitted for x in members))
        for fold in range(len(held))
    ]
    held_values = training.at(np.nonzero(held)[1])
    each = [x.records.held_out if x.records else x.fitted.predict(held_values) for x in members]
    scheme = trained[0].results["metrics"]["scored_on"][0]
    settings = {"members": [member.method for member in members], "seed": seed}
    with steady_libraries():
        model = assembled(
            training,
            "ensemble",
            settings,
            final,
            fold_fits,
            scheme,
            held,
            [np.mean(each, axis=0)],
            _member_parts(trained),
        )
    announce(model)
    return with_sources(model, training.table)


def _shared_records(trained: Sequence[Model], training: Training) -> Records:
    first = trained[0].records if trained else None
    if first is None or not (
        np.array_equal(first.rows, training.rows)
        and np.array_equal(first.observed, training.observed)
        and all(x.records is not None and x.records.shares_folds_with(first) for x in trained)
    ):
        raise InputError(
            "The members must be fitted to the same complete rows and response as the ensemble, "
            "with the same folds. `subset` the table first, and give each the same validation.",
            "members",
        )
    return first


def _member_parts(trained: Sequence[Model]) -> Parts:
    metrics = [member.results["metrics"] for member in trained]
    common = [key for key in metrics[0] if all(key in each for each in metrics)]
    scores = {key: [each[key][0] for each in metrics] for key in common}
    return {
        "metrics": {"seconds": sum(scores["seconds"])},
        "members": {"method": [member.method for member in trained], **scores},
    }

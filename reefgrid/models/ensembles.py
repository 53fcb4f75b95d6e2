"""The mean of several models, scored by the mean of their own held-out predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.building import announced, assembled, stand_in
from reefgrid.models.design import Ensemble
from reefgrid.models.model import BINARY, Model
from reefgrid.models.predictors import Predictor
from reefgrid.models.problem import steady_libraries
from reefgrid.models.training import Training
from reefgrid.tiling.operation import is_rehearsing


def shared_predictors(members: Sequence[Model]) -> list[Predictor]:
    found: dict[str, Predictor] = {}
    for predictor in (each for member in members for each in member.predictors):
        first = found.setdefault(predictor.name, predictor)
        if first.low is None:  # An equation knows only the name.
            found[predictor.name] = predictor
        elif predictor.low is not None and (first.levels, first.low, first.high) != (
            predictor.levels,
            predictor.low,
            predictor.high,
        ):
            message = f"The members have different values under the name '{predictor.name}'."
            raise InputError(f"{message} Fit them to one table, or rename one.", "members")
    return list(found.values())


def combined(members: Sequence[Model], training: Training, seed: int) -> Model:
    outcomes = {member.outcome for member in members} | {training.response.outcome}
    if len(outcomes) > 1 and not outcomes <= set(BINARY):
        raise InputError(
            f"The members give different things: {', '.join(sorted(outcomes))}.", "members"
        )
    if "suitability" in outcomes:
        training = replace(training, response=replace(training.response, outcome="suitability"))
    trained = [member for member in members if member.method != "equation"]
    if is_rehearsing():
        model = stand_in(training, "ensemble", ["members"], any(x.fold_fits for x in trained))
        return replace(model, fitted=Ensemble((model.fitted,)))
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
    final, rows = Ensemble(tuple(member.fitted for member in members)), np.nonzero(first.held)[1]
    fold_fits = [
        Ensemble(tuple(x.fold_fits[fold] if x.fold_fits else x.fitted for x in members))
        for fold in range(len(first.held))
    ]
    each = [
        x.records.held_out if x.records else x.fitted.predict(training.at(rows)) for x in members
    ]
    metrics = [member.results["metrics"] for member in trained]
    found = {
        "metrics": {"seconds": sum(x["seconds"][0] for x in metrics)},
        "members": {"method": [x.method for x in trained]}
        | {
            key: [x[key][0] for x in metrics]
            for key in metrics[0]
            if all(key in x for x in metrics)
        },
    }
    settings = {"members": [member.method for member in members], "seed": seed}
    with steady_libraries():
        model = assembled(
            training,
            "ensemble",
            settings,
            final,
            fold_fits,
            metrics[0]["scored_on"][0],
            first.held,
            [np.mean(each, axis=0)],
            found,
        )
    return announced(model, training)

"""Bayesian optimisation of a method's settings, by Optuna's tree of Parzen estimators."""

from typing import Any

from reefgrid.errors import needs_extra
from reefgrid.models.candidates import Judge
from reefgrid.models.design import Parts, Settings
from reefgrid.models.methods import method_named
from reefgrid.models.problem import Choice
from reefgrid.models.scores import as_columns


def require_optuna() -> Any:
    with needs_extra("models", "`tune`"):
        import optuna

    return optuna


def tuned(judge: Judge, choice: Choice, trials: int) -> tuple[Settings, Parts]:
    """The first trial is of the defaults. Settings that the user gave stay as they are."""
    optuna, problem = require_optuna(), judge.problem
    ranges_of = method_named(problem.method).ranges
    ranges = ranges_of(problem.design(choice, judge.rows), choice.settings) if ranges_of else {}
    ranges = {name: each for name, each in ranges.items() if name not in choice.settings}
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=min(max(trials // 3, 3), 10), seed=choice.settings["seed"]
    )
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study, tried = optuna.create_study(direction="maximize", sampler=sampler), []
        for number in range(trials if ranges else 1):
            trial = study.ask() if number else None
            drawn = {name: _draw(trial, name, each) for name, each in ranges.items() if trial}
            scores = judge.score([choice.terms], [choice.variant], {**choice.settings, **drawn})
            tried.append((judge.merit(scores).item(), drawn, scores[judge.criterion].item()))
            if trial:
                study.tell(trial, tried[-1][0])
    finally:
        optuna.logging.set_verbosity(verbosity)
    best = max(tried, key=lambda each: each[0])
    rows = [
        {"trial": number, judge.criterion: each[2], "chosen": each is best}
        | {name: str(list(x)) if isinstance(x, tuple) else x for name, x in each[1].items()}
        for number, each in enumerate(tried, 1)
    ]
    return {**choice.settings, **best[1]}, as_columns(rows)


def _draw(trial: Any, name: str, allowed: Any) -> Any:
    if isinstance(allowed, list):
        return allowed[trial.suggest_categorical(name, range(len(allowed)))]
    suggest = trial.suggest_int if isinstance(allowed[0], int) else trial.suggest_float
    return suggest(name, *allowed, log=True)

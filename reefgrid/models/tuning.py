"""Bayesian optimisation of a method's settings, by Optuna's tree of Parzen estimators."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from reefgrid.errors import needs_extra
from reefgrid.models.candidates import Judge
from reefgrid.models.design import Parts, Settings
from reefgrid.models.methods import method_named
from reefgrid.models.plain import as_columns
from reefgrid.models.problem import Choice


class _Trial(NamedTuple):
    settings: Settings
    merit: float
    score: float


def require_optuna() -> Any:
    with needs_extra("models", "`tune`"):
        import optuna

    return optuna


def tuned(judge: Judge, choice: Choice, trials: int) -> tuple[Settings, Parts]:
    """The first trial is of the defaults. Settings that the user gave stay as they are."""

    def attempt(drawn: Settings) -> _Trial:
        scores = judge.score([choice.terms], [choice.variant], {**choice.settings, **drawn})
        return _Trial(drawn, judge.merit(scores).item(), scores[judge.criterion].item())

    ranges = _open_ranges(judge, choice)
    tried = [attempt({})]
    with _study(trials, choice.settings["seed"]) as study:
        while ranges and len(tried) < trials:
            asked = study.ask()
            tried.append(attempt({name: _draw(asked, name, each) for name, each in ranges.items()}))
            study.tell(asked, tried[-1].merit)
    best = max(tried, key=lambda trial: trial.merit)
    rows = [
        {"trial": number, judge.criterion: trial.score, "chosen": trial is best}
        | {name: str(list(x)) if isinstance(x, tuple) else x for name, x in trial.settings.items()}
        for number, trial in enumerate(tried, 1)
    ]
    return {**choice.settings, **best.settings}, as_columns(rows)


def _open_ranges(judge: Judge, choice: Choice) -> dict[str, Any]:
    problem = judge.problem
    ranges_of = method_named(problem.method).ranges
    ranges = ranges_of(problem.design(choice, judge.rows), choice.settings) if ranges_of else {}
    return {name: each for name, each in ranges.items() if name not in choice.settings}


@contextlib.contextmanager
def _study(trials: int, seed: int) -> Iterator[Any]:
    """One that logs nothing while it is open."""
    optuna = require_optuna()
    sampler = optuna.samplers.TPESampler(n_startup_trials=min(max(trials // 3, 3), 10), seed=seed)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _draw(trial: Any, name: str, allowed: Any) -> Any:
    if isinstance(allowed, list):
        return allowed[trial.suggest_categorical(name, range(len(allowed)))]
    suggest = trial.suggest_int if isinstance(allowed[0], int) else trial.suggest_float
    return suggest(name, *allowed, log=True)

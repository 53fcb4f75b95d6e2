"""Choosing a model's terms and settings from some of its rows, and from no others."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError, TooFewError, suggest
from reefgrid.models.candidates import LINEAR, Judge
from reefgrid.models.design import Parts
from reefgrid.models.explaining import error_rises
from reefgrid.models.folds import Scheme
from reefgrid.models.model import BINARY
from reefgrid.models.problem import Choice, Problem, in_parallel
from reefgrid.models.screening import USUAL_LIMIT, screened
from reefgrid.models.searching import search
from reefgrid.models.terms import Term
from reefgrid.models.training import Training
from reefgrid.models.tuning import require_optuna, tuned
from reefgrid_kernels.jit import Array

_MOST_FREE_TERMS = 10
_MOST_FREE_LINEAR_TERMS = 16
_MOST_TRIALS = 1000


@dataclass(frozen=True)
class Selection:
    """The arguments of `fit` that choose among models."""

    screen: bool | float = False
    min_correlation: float | None = None
    most_important: int | None = None
    select: str | None = None
    forced: Sequence[str] = ()
    tune: int = 0
    is_exhaustive: bool = True

    @classmethod
    def of(cls, given: dict[str, Any]) -> Selection:
        found = cls(**{key: given[key] for key in cls.__dataclass_fields__ if key in given})
        written = [found.forced] if isinstance(found.forced, str) else found.forced
        return replace(found, forced=tuple(map(_term_name, written)))

    @property
    def parts(self) -> list[str]:
        steps = {
            "screening": self.screen or self.min_correlation,
            "pretest": self.most_important,
            "selection": self.select,
            "tuning": self.tune,
        }
        return [part for part, is_used in steps.items() if is_used]

    def check(self, method: str, outcome: str, terms: Sequence[Term]) -> None:
        for key in ("screen", "min_correlation"):
            if not 0 <= (getattr(self, key) or 0) <= 1:
                raise InputError(f"`{key}` is a correlation, from 0 to 1.", key)
        if self.most_important is not None and self.most_important < 1:
            raise InputError("`most_important` must be at least 1.", "most_important")
        if not 0 <= self.tune <= _MOST_TRIALS:
            raise InputError(f"`tune` counts trials, up to {_MOST_TRIALS}.", "tune")
        if self.tune:
            require_optuna()
        if self.select and (self.select == "backward") != (method == "beta_regression"):
            raise InputError(
                "`select: backward` is for a beta_regression, which has no other.", "select"
            )
        if self.select == "aicc" and method not in LINEAR:
            raise InputError(
                f"The {method} has no likelihood, and so no AICc. Select by mse or tss.", "select"
            )
        if self.select in ("tss", "auc") and outcome not in BINARY:
            raise InputError(f"`select: {self.select}` needs a 0/1 response. Use mse.", "select")
        names = [term.name for term in terms]
        if unknown := [name for name in self.forced if name not in names]:
            message = f"`forced` has '{unknown[0]}', which is not a term."
            raise InputError(f"{message} {suggest(unknown[0], names)}", "forced")
        if self.select not in (None, "backward") and not self.most_important:
            _require_searchable(len(terms) - len(self.forced), method)

    def choose(self, problem: Problem, scheme: Scheme, rows: Array) -> tuple[Choice, Parts]:
        choice = Choice(problem.terms, problem.settings)
        found = {}
        fixed = {name for term in problem.terms if term.name in self.forced for name in term.names}
        if "screening" in self.parts:
            found["screening"] = self._screen(problem.training, rows, fixed)
            choice = _without(choice, found["screening"])
        if self.most_important:
            found["pretest"] = _pretest(problem, choice, scheme, rows, fixed, self.most_important)
            choice = _without(choice, found["pretest"])
        if self.select == "backward":
            from reefgrid.models.bayes.elimination import backward

            choice, found["selection"] = backward(problem, choice, rows, self.forced)
        elif self.select:
            _require_searchable(
                sum(x.name not in self.forced for x in choice.terms), problem.method
            )
            judge = Judge(problem, scheme, rows, self.select)
            choice, tables = search(judge, choice, self.forced, self.is_exhaustive)
            found |= tables
        if self.tune:
            usual = "auc" if problem.training.response.outcome == "suitability" else "mse"
            judge = Judge(problem, scheme, rows, self.select or usual)
            settings, found["tuning"] = tuned(judge, choice, self.tune)
            choice = choice._replace(settings=settings)
        return choice, found

    def _screen(self, training: Training, rows: Array, fixed: set[str]) -> Parts:
        numeric = {
            x.name: training.values[x.name][rows]
            for x in training.predictors
            if not (x.levels or x.is_angle)
        }
        limit = USUAL_LIMIT if self.screen is True else self.screen or np.inf
        has_classes = bool(training.response.classes)
        least = self.min_correlation or 0
        return screened(numeric, training.observed[rows], has_classes, fixed, limit, least)


def _term_name(written: str) -> str:
    """As a term names itself: `C(zone)` is `zone`, and `depth**2` is `depth^2`."""
    bare = re.sub(r"\b(?:C|factor)\((.*?)\)", r"\1", written).replace("`", "")
    return re.sub(r"\*\*(?=\d(:|$))", "^", bare)


def _require_searchable(n_free: int, method: str) -> None:
    most = _MOST_FREE_LINEAR_TERMS if method in LINEAR else _MOST_FREE_TERMS
    if n_free > most:
        message = (
            f"{n_free} terms have {2**n_free} subsets, and the {method} may select among {most}."
        )
        raise InputError(f"{message} Leave some out, or list some as `forced`.", "select")


def _without(choice: Choice, table: Parts) -> Choice:
    verdicts = zip(table.get("predictor", ()), table.get("kept", ()), strict=True)
    dropped = {name for name, is_kept in verdicts if not is_kept}
    if not (terms := tuple(term for term in choice.terms if not dropped & set(term.names))):
        raise TooFewError(
            "Screening leaves no predictor. Lower `min_correlation`.", "min_correlation"
        )
    return choice._replace(terms=terms)


def _pretest(
    problem: Problem, choice: Choice, scheme: Scheme, rows: Array, fixed: set[str], count: int
) -> Parts:
    """The predictors by their importance in a first fit, of which `count` are kept."""
    names = list(dict.fromkeys(name for term in choice.terms for name in term.names))
    folds = scheme.split(rows)
    fits = in_parallel(functools.partial(problem.fit, choice, rows[~held]) for held in folds)
    values = {name: each for name, each in problem.values(choice, rows).items() if name in names}
    rises = error_rises(fits, folds, values, problem.training.observed[rows], scheme.seed)
    ranked = sorted(names, key=lambda name: (name not in fixed, -rises[name]))
    kept = [at < max(count, len(fixed)) for at in range(len(ranked))]
    return {"predictor": ranked, "importance": [rises[name] for name in ranked], "kept": kept}

"""Choosing a model's terms and settings from some of its rows, and from no others."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError, TooFewError, suggest
from reefgrid.models.candidates import LINEAR, Judge, Subsets
from reefgrid.models.design import Parts
from reefgrid.models.explaining import error_rises
from reefgrid.models.folds import Scheme
from reefgrid.models.model import BINARY
from reefgrid.models.problem import Choice, Problem, in_parallel
from reefgrid.models.screening import USUAL_LIMIT, screened
from reefgrid.models.terms import Term
from reefgrid.models.tuning import require_optuna, tuned
from reefgrid_kernels.jit import Array

_MOST_FREE_TERMS = {True: 16, False: 10}
_MOST_TRIALS = 1000
_COARSE_STEPS = 15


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
    def of(cls, given: dict[str, Any]) -> "Selection":
        found = cls(**{key: given[key] for key in cls.__dataclass_fields__ if key in given})
        written = [found.forced] if isinstance(found.forced, str) else found.forced
        names = (re.sub(r"\b(?:C|factor)\((.*?)\)", r"\1", x).replace("`", "") for x in written)
        return replace(found, forced=tuple(re.sub(r"\*\*(?=\d(:|$))", "^", x) for x in names))

    @property
    def parts(self) -> list[str]:
        used = {"screening": self.screen or self.min_correlation, "pretest": self.most_important}
        return [
            key for key, x in (used | {"selection": self.select, "tuning": self.tune}).items() if x
        ]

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
        if (self.select == "backward") != (method == "beta_regression") and self.select:
            raise InputError(
                "`select: backward` is for a beta_regression, which has no other.", "select"
            )
        if self.select == "aicc" and method not in LINEAR:
            raise InputError(
                f"A {method} has no likelihood, and so no AICc. Select by mse or tss.", "select"
            )
        if self.select in ("tss", "auc") and outcome not in BINARY:
            raise InputError(f"`select: {self.select}` needs a 0/1 response. Use mse.", "select")
        names = [term.name for term in terms]
        for name in (name for name in self.forced if name not in names):
            raise InputError(
                f"`forced` has '{name}', which is not a term. {suggest(name, names)}", "forced"
            )
        most = _MOST_FREE_TERMS[method in LINEAR]
        if (
            self.select not in (None, "backward")
            and (free := len(terms) - len(self.forced)) > most
            and not self.most_important
        ):
            message = (
                f"{free} terms have {2**free} subsets, and a {method} may select among {most}."
            )
            raise InputError(f"{message} Leave some out, or list some as `forced`.", "select")

    def choose(self, problem: Problem, scheme: Scheme, rows: Array) -> tuple[Choice, Parts]:
        choice, found = Choice(problem.terms, problem.settings), {}
        fixed = {name for term in problem.terms if term.name in self.forced for name in term.names}
        training = problem.training
        if "screening" in self.parts:
            numeric = {
                x.name: training.values[x.name][rows]
                for x in training.predictors
                if not (x.levels or x.is_angle)
            }
            limit = USUAL_LIMIT if self.screen is True else self.screen or np.inf
            table = found["screening"] = screened(
                numeric,
                training.observed[rows],
                bool(training.response.classes),
                fixed,
                limit,
                self.min_correlation or 0,
            )
            choice = _without(choice, table)
        if self.most_important:
            found["pretest"] = _pretest(problem, choice, scheme, rows, fixed, self.most_important)
            choice = _without(choice, found["pretest"])
        if self.select == "backward":
            from reefgrid.models.bayes.elimination import backward

            choice, found["selection"] = backward(problem, choice, rows, self.forced)
        elif self.select:
            choice, tables = self._search(Judge(problem, scheme, rows, self.select), choice)
            found |= tables
        if self.tune:
            usual = "auc" if training.response.outcome == "suitability" else "mse"
            settings, found["tuning"] = tuned(
                Judge(problem, scheme, rows, self.select or usual), choice, self.tune
            )
            choice = choice._replace(settings=settings)
        return choice, found

    def _subsets(self, terms: tuple[Term, ...], method: str) -> Subsets:
        """Smallest first. A square or a product comes only with the terms that it rests on."""
        free = [term for term in terms if term.name not in self.forced]
        replace(self, most_important=None, forced=()).check(method, "probability", free)
        bits = {term: 1 << at for at, term in enumerate(terms)}
        needs = [(bits[x], sum(bits[y] for y in terms if x.rests_on(y))) for x in terms]
        fixed, subsets = sum(bits[term] for term in terms if term not in free), []
        for size in range(len(free) + 1):
            for chosen in itertools.combinations([bits[term] for term in free], size):
                mask = fixed + sum(chosen)
                if (mask or method in LINEAR) and all(
                    mask & x == x for bit, x in needs if mask & bit
                ):
                    subsets.append(tuple(term for at, term in enumerate(terms) if mask >> at & 1))
        return subsets

    def _search(self, judge: Judge, choice: Choice) -> tuple[Choice, Parts]:
        subsets, variants = (
            self._subsets(choice.terms, judge.problem.method),
            judge.problem.variants,
        )
        count = variants.levels.size if variants else 1
        scores: dict[str, Array] = {}
        is_tried = np.zeros((len(subsets), count), bool)

        def attempt(among: Any, levels: Any) -> tuple[int, int]:
            """Score some more, and give the best so far."""
            levels = [x for x in levels if 0 <= x < count and not is_tried[among, x].all()]
            if levels:
                for key, each in judge.score(
                    [subsets[x] for x in among], levels, choice.settings
                ).items():
                    scores.setdefault(key, np.full(is_tried.shape, np.nan))[
                        np.ix_(among, levels)
                    ] = each
                is_tried[np.ix_(among, levels)] = True
            merit = judge.merit(scores)
            if np.isneginf(merit).all():  # Fitting all the terms will say why.
                return len(subsets) - 1, count // 2
            return divmod(int(merit.argmax()), count)

        every = list(range(len(subsets)))
        if self.is_exhaustive:
            best, level = attempt(every, range(count))
        else:
            stride = max(count // _COARSE_STEPS, 1)
            best, level = attempt(every, [attempt(every[-1:], range(0, count, stride))[1]])
            while stride > 1:
                reach, stride = stride, max(stride // 3, 1)
                best, level = attempt(
                    [best], [level + x for x in range(-reach + 1, reach) if x % stride == 0]
                )
        labels = np.array([" + ".join(term.name for term in terms) or "1" for terms in subsets])
        # The subsets are compared at the level at which most of them were tried.
        shown = level if is_tried[:, level].all() else is_tried.sum(axis=0).argmax()
        order = np.argsort(-judge.merit(scores)[:, shown], kind="stable")
        table = {"terms": labels[order]} | {key: each[order, shown] for key, each in scores.items()}
        found: Parts = {"selection": table}
        if "aicc" in table and np.isfinite(table["aicc"]).any():
            table["k"], table["delta"] = (
                table["k"].astype(int),
                table["aicc"] - np.nanmin(table["aicc"]),
            )
            table["weight"] = np.exp(-table["delta"] / 2) / np.nansum(np.exp(-table["delta"] / 2))
            found["akaike_weights"] = dict.fromkeys((x for y in choice.terms for x in y.names), 0.0)
            for at, weight in zip(order, np.nan_to_num(table["weight"]), strict=True):
                for name in {name for term in subsets[at] for name in term.names}:
                    found["akaike_weights"][name] += weight
        if variants:
            tried, at = np.nonzero(is_tried)
            found["search"] = {variants.parameter: variants.levels[at], "terms": labels[tried]}
            found["search"] |= {
                judge.criterion: scores[judge.criterion][is_tried],
                "chosen": (tried == best) & (at == level),
            }
            found[variants.parameter] = float(variants.levels[level])
        return Choice(subsets[best], choice.settings, level), found


def _without(choice: Choice, table: Parts) -> Choice:
    dropped = {
        x
        for x, kept in zip(table.get("predictor", ()), table.get("kept", ()), strict=True)
        if not kept
    }
    if not (terms := tuple(term for term in choice.terms if not dropped & set(term.names))):
        raise TooFewError(
            "Screening leaves no predictor. Lower `min_correlation`.", "min_correlation"
        )
    return choice._replace(terms=terms)


def _pretest(
    problem: Problem, choice: Choice, scheme: Scheme, rows: Array, fixed: set[str], count: int
) -> Parts:
    names, folds = (
        list(dict.fromkeys(x for term in choice.terms for x in term.names)),
        scheme.split(rows),
    )
    fits = in_parallel(lambda held=held: problem.fit(choice, rows[~held]) for held in folds)  # type: ignore[misc]
    values = {name: each for name, each in problem.values(choice, rows).items() if name in names}
    rises = error_rises(fits, folds, values, problem.training.observed[rows], scheme.seed)
    ranked = sorted(names, key=lambda name: (name not in fixed, -rises[name]))
    kept = [at < max(count, len(fixed)) for at in range(len(ranked))]
    return {"predictor": ranked, "importance": [rises[name] for name in ranked], "kept": kept}

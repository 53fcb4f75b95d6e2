"""Scoring the candidates of a search on some rows, by the quickest way that the method has."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from reefgrid.models.design import Design, Settings
from reefgrid.models.folds import Scheme
from reefgrid.models.methods import forest, linear
from reefgrid.models.problem import Choice, Problem, compacted, in_parallel
from reefgrid.models.scores import squared_errors
from reefgrid.models.terms import Term
from reefgrid_kernels import candidates as kernels
from reefgrid_kernels.jit import Array

Criterion = Literal["aicc", "tss", "auc", "mse"]
LINEAR = ("glm", "rare_events_logit")
Subsets = Sequence[tuple[Term, ...]]

_HELD_OUT = ("tss", "auc", "mse")
# Enough for a task to outweigh its handling.
_LOGITS_AT_ONCE = 500


@dataclass(frozen=True)
class Judge:
    """Scores are by AICc on `rows`, or else the mean over the scheme's folds of those rows."""

    problem: Problem
    scheme: Scheme
    rows: Array
    criterion: str

    @functools.cached_property
    def _splits(self) -> list[tuple[Array, Array]]:
        return [(self.rows[~held], self.rows[held]) for held in self.scheme.split(self.rows)]

    def merit(self, scores: dict[str, Array]) -> Array:
        """Higher is better, and a candidate that cannot be fitted is lowest."""
        signed = scores[self.criterion] * (-1 if self.criterion in ("aicc", "mse") else 1)
        return np.where(np.isnan(signed), -np.inf, signed)

    def score(
        self, subsets: Subsets, variants: Sequence[int], settings: Settings
    ) -> dict[str, Array]:
        """(subset, variant) scores by name."""
        problem, is_linear = self.problem, self.problem.method in LINEAR
        splits = [(self.rows, self.rows[:0])] * is_linear + (
            self._splits if self.criterion != "aicc" else []
        )
        if is_linear and len(problem.training.response.classes) == 2:
            batches = np.array_split(
                np.arange(len(subsets)),
                min(len(subsets), 1 + len(subsets) * len(variants) // _LOGITS_AT_ONCE),
            )
            calls: Any = (
                functools.partial(
                    self._logits, *split, [subsets[at] for at in batch], list(variants)
                )
                for split in splits
                for batch in batches
            )
            found = np.concatenate(in_parallel(calls))
        else:
            every = itertools.product(splits, subsets, variants)
            calls = (
                functools.partial(self._one, *x, Choice(terms, settings, at))
                for x, terms, at in every
            )
            found = np.array(in_parallel(calls))
        found, scores = found.reshape(len(splits), len(subsets), len(variants), 4), {}
        if is_linear:
            design = problem.design(Choice(problem.terms, settings), self.rows)
            outputs = len(compacted(design).classes) - 1 if design.classes else 1
            owners = [column.term for column in design.columns if not column.is_reference]
            widths = {term: owners.count(term) for term in problem.terms}
            sizes = outputs * np.array([[1 + sum(widths[x] for x in terms)] for terms in subsets])
            deviance, found = found[0, ..., 0], found[1:]
            scores = {"k": sizes + np.zeros(deviance.shape, int), "deviance": deviance}
            scores["aicc"] = linear.aicc(deviance, sizes, design)
        if self.criterion != "aicc":
            each = found[..., 1 + _HELD_OUT.index(self.criterion)]
            with np.errstate(invalid="ignore"):  # A fold of one outcome has no TSS or AUC.
                mean = np.nansum(each, axis=0) / np.isfinite(each).sum(axis=0)
            scores[self.criterion] = np.where(np.isnan(scores.get("aicc", 0)), np.nan, mean)
        return scores

    def _logits(self, rows: Array, held: Array, subsets: Subsets, variants: list[int]) -> Array:
        problem, both = self.problem, np.append(rows, held)
        design = problem.design(Choice(problem.terms, {}), both)
        # The kernel varies its last row, so the first term goes last.
        matrix = linear.Standardised.of(design).matrix.T
        owners = [column.term for column in design.columns if not column.is_reference]
        places = {
            x: [at for at, owner in enumerate(owners, 1) if owner == x] for x in problem.terms
        }
        if problem.variants:
            varied = problem.variants.values[variants][:, both].astype(float)
            varied = (varied - varied.mean()) / (varied.std() or 1)
        observed, out = (
            np.split(design.response, [rows.size]),
            np.empty((len(subsets), len(variants), 4)),
        )
        fitted, tested = map(np.ascontiguousarray, np.split(matrix, [rows.size], axis=1))
        if problem.variants:
            lasts = list(map(np.ascontiguousarray, np.split(varied, [rows.size], axis=1)))
        for terms, scores in zip(subsets, out, strict=True):
            used = [0, *(at for term in reversed(terms) for at in places[term])]
            if not problem.variants:
                lasts = [fitted[used[-1:]], tested[used[-1:]]]
            kernels.score_logits(
                fitted[used], observed[0], lasts[0], tested[used], observed[1], lasts[1], scores
            )
        return out

    def _one(self, rows: Array, held: Array, choice: Choice) -> tuple[float, ...]:
        problem = self.problem
        design, tested = problem.design(choice, rows), problem.design(choice, held)
        if problem.method == "random_forest" and problem.training.response.outcome != "class":
            predicted = _forest_predictions(design, choice.settings, tested.values)
        else:
            estimator = problem.train(design, choice.settings)
            if not held.size:
                return getattr(estimator, "estimator", estimator).deviance, *[np.nan] * 3  # type: ignore[union-attr]
            predicted = estimator.predict(tested.values)
        skill, error = (np.nan, np.nan), squared_errors(tested.response, predicted).mean()
        if design.is_binary:
            chances = np.atleast_2d(predicted)[-1]
            skill = kernels.skill(chances, tested.response, np.argsort(chances))
        return np.nan, *skill, error


def _forest_predictions(design: Design, settings: Settings, held: Array) -> Array:
    values, options = (
        np.ascontiguousarray(design.values, np.float32),
        forest.growth(design, settings),
    )
    by_rank = np.argsort(values, axis=1, kind="stable").astype(np.uint32)
    kernels.forest_predictions(
        values, by_rank, np.argsort(by_rank, axis=1).astype(np.uint32), design.response,
        np.ascontiguousarray(held, np.float32), options["n_estimators"], options["max_features"],
        options["min_samples_leaf"], options["max_depth"] or 2**31, options["random_state"],
        out := np.empty(held.shape[1]),
    )  # fmt: skip
    return out

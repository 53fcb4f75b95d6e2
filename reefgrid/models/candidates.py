"""Scoring the candidates of a search on some rows, by the quickest way that the method has."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from reefgrid.models.design import Design, Settings, unwrapped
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

# What is measured of each candidate, in the order in which the kernel gives it.
_MEASURES = ("deviance", "tss", "auc", "mse")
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
        is_linear = self.problem.method in LINEAR
        is_held_out = self.criterion != "aicc"
        # A linear model is also fitted to all the rows, for its deviance.
        whole = [(self.rows, self.rows[:0])] if is_linear else []
        folds = self._splits if is_held_out else []
        measured = self._measure(whole + folds, subsets, variants, settings)
        scores = {}
        if is_linear:
            scores = self._likelihood_scores(subsets, measured[0, ..., 0])
        if is_held_out:
            each = measured[len(whole) :, ..., _MEASURES.index(self.criterion)]
            with np.errstate(invalid="ignore"):  # A fold of one outcome has no TSS or AUC.
                mean = np.nansum(each, axis=0) / np.isfinite(each).sum(axis=0)
            scores[self.criterion] = np.where(np.isnan(scores.get("aicc", 0)), np.nan, mean)
        return scores

    def _measure(
        self,
        splits: list[tuple[Array, Array]],
        subsets: Subsets,
        variants: Sequence[int],
        settings: Settings,
    ) -> Array:
        """(split, subset, variant, measure) values. A split is the rows fitted, and those held."""
        if self.problem.method in LINEAR and len(self.problem.training.response.classes) == 2:
            n_batches = min(len(subsets), 1 + len(subsets) * len(variants) // _LOGITS_AT_ONCE)
            batches = [
                [subsets[at] for at in batch.tolist()]
                for batch in np.array_split(np.arange(len(subsets)), n_batches)
            ]
            found = in_parallel(
                functools.partial(self._logits, rows, held, batch, list(variants))
                for (rows, held), batch in itertools.product(splits, batches)
            )
        else:
            found = in_parallel(
                functools.partial(self._one, rows, held, Choice(terms, settings, variant))
                for (rows, held), terms, variant in itertools.product(splits, subsets, variants)
            )
        return np.concatenate(found).reshape(
            len(splits), len(subsets), len(variants), len(_MEASURES)
        )

    def _likelihood_scores(self, subsets: Subsets, deviance: Array) -> dict[str, Array]:
        design = self.problem.design(Choice(self.problem.terms, {}), self.rows)
        outputs = len(compacted(design).classes) - 1 if design.classes else 1
        places = _estimates_of_terms(design)
        sizes = outputs * np.array([[1 + sum(len(places[x]) for x in terms)] for terms in subsets])
        return {
            "k": sizes + np.zeros(deviance.shape, int),
            "deviance": deviance,
            "aicc": linear.aicc(deviance, sizes, design),
        }

    def _logits(self, rows: Array, held: Array, subsets: Subsets, variants: list[int]) -> Array:
        def divided(values: Array) -> list[Array]:
            return [np.ascontiguousarray(x) for x in np.split(values, [rows.size], axis=-1)]

        problem = self.problem
        both = np.append(rows, held)
        design = problem.design(Choice(problem.terms, {}), both)
        places = _estimates_of_terms(design)
        matrix, held_matrix = divided(linear.Standardised.of(design).matrix.T)
        observed, held_observed = divided(design.response)
        if problem.variants:
            varied = problem.variants.values[variants][:, both].astype(float)
            last, held_last = divided((varied - varied.mean()) / (varied.std() or 1))
        out = np.empty((len(subsets), len(variants), len(_MEASURES)))
        for terms, scores in zip(subsets, out, strict=True):
            # The kernel varies its last row, so the first term goes last.
            used = [0, *(at for term in reversed(terms) for at in places[term])]
            if not problem.variants:
                last, held_last = matrix[used[-1:]], held_matrix[used[-1:]]
            kernels.score_logits(
                matrix[used], observed, last, held_matrix[used], held_observed, held_last, scores
            )
        return out

    def _one(self, rows: Array, held: Array, choice: Choice) -> tuple[float, float, float, float]:
        """The deviance if no rows are held, and otherwise the other measures."""
        problem = self.problem
        design = problem.design(choice, rows)
        tested = problem.design(choice, held)
        if problem.method == "random_forest" and problem.training.response.outcome != "class":
            predicted = _forest_predictions(design, choice.settings, tested.values)
        else:
            estimator = problem.train(design, choice.settings)
            if not held.size:
                return unwrapped(estimator).deviance, np.nan, np.nan, np.nan
            predicted = estimator.predict(tested.values)
        tss = auc = np.nan
        if design.is_binary:
            chances = np.atleast_2d(predicted)[-1]
            tss, auc = kernels.skill(chances, tested.response, np.argsort(chances))
        return np.nan, tss, auc, squared_errors(tested.response, predicted).mean()


def _estimates_of_terms(design: Design) -> dict[Term, list[int]]:
    """The places of each term's estimates in a linear model, whose first is the intercept."""
    owners = [column.term for column in design.columns if not column.is_reference]
    return {term: [at for at, x in enumerate(owners, 1) if x == term] for term in design.terms}


def _forest_predictions(design: Design, settings: Settings, held: Array) -> Array:
    values = np.ascontiguousarray(design.values, np.float32)
    options = forest.growth(design, settings)
    by_rank = np.argsort(values, axis=1, kind="stable").astype(np.uint32)
    out = np.empty(held.shape[1])
    kernels.forest_predictions(
        values=values,
        by_rank=by_rank,
        ranks=np.argsort(by_rank, axis=1).astype(np.uint32),
        observed=design.response,
        held_values=np.ascontiguousarray(held, np.float32),
        trees=options["n_estimators"],
        tries=options["max_features"],
        min_leaf=options["min_samples_leaf"],
        max_depth=options["max_depth"] or 2**31,
        seed=options["random_state"],
        out=out,
    )
    return out

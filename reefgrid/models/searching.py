"""Finding the best subset of the terms, and the best level of the first if it has variants."""

import itertools
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from reefgrid.models.candidates import LINEAR, Judge, Subsets
from reefgrid.models.design import Parts, Settings
from reefgrid.models.problem import Choice, Variants
from reefgrid.models.terms import Term
from reefgrid_kernels.jit import Array

_COARSE_STEPS = 15


def search(
    judge: Judge, choice: Choice, forced: Collection[str], is_exhaustive: bool
) -> tuple[Choice, Parts]:
    subsets = _subsets(choice.terms, forced, allow_empty=judge.problem.method in LINEAR)
    board = _Scoreboard(judge, subsets, choice.settings)
    best, level = board.try_all() if is_exhaustive else board.try_coarse_to_fine()
    found = board.ranking(level, choice.terms)
    if variants := judge.problem.variants:
        found["search"] = board.history(variants, best, level)
        found[variants.parameter] = float(variants.levels[level])
    return Choice(subsets[best], choice.settings, level), found


def _subsets(terms: tuple[Term, ...], forced: Collection[str], allow_empty: bool) -> Subsets:
    """Smallest first. A square or a product comes only with the terms that it rests on."""
    # As bit masks, since hashing terms would take longer than fitting them.
    bits = {term: 1 << at for at, term in enumerate(terms)}
    needs = [(bits[x], sum(bits[y] for y in terms if x.rests_on(y))) for x in terms]
    fixed = sum(bit for term, bit in bits.items() if term.name in forced)
    free = [bit for term, bit in bits.items() if term.name not in forced]
    subsets = []
    for size in range(len(free) + 1):
        for chosen in itertools.combinations(free, size):
            mask = fixed + sum(chosen)
            is_closed = all(mask & needed == needed for bit, needed in needs if mask & bit)
            if is_closed and (mask or allow_empty):
                subsets.append(tuple(term for at, term in enumerate(terms) if mask >> at & 1))
    return subsets


class _Scoreboard:
    """The (subset, level) scores so far. Each way of trying gives the best subset and level."""

    def __init__(self, judge: Judge, subsets: Subsets, settings: Settings) -> None:
        variants = judge.problem.variants
        self.judge = judge
        self.subsets = subsets
        self.settings = settings
        self.n_levels = variants.levels.size if variants else 1
        self.labels = np.array([" + ".join(x.name for x in terms) or "1" for terms in subsets])
        self.scores: dict[str, Array] = {}
        self.is_tried = np.zeros((len(subsets), self.n_levels), bool)

    def try_all(self) -> tuple[int, int]:
        return self._try(range(len(self.subsets)), range(self.n_levels))

    def try_coarse_to_fine(self) -> tuple[int, int]:
        """A few levels with all the terms, every subset at the best, then ever closer levels."""
        every = range(len(self.subsets))
        stride = max(self.n_levels // _COARSE_STEPS, 1)
        _, level = self._try(every[-1:], range(0, self.n_levels, stride))
        best, level = self._try(every, [level])
        while stride > 1:
            reach, stride = stride, max(stride // 3, 1)
            nearby = [level + x for x in range(-reach + 1, reach) if x % stride == 0]
            best, level = self._try([best], nearby)
        return best, level

    def _try(self, among: Sequence[int], levels: Iterable[int]) -> tuple[int, int]:
        new = [x for x in levels if 0 <= x < self.n_levels and not self.is_tried[among, x].all()]
        if new:
            cells = np.ix_(among, new)
            scored = self.judge.score([self.subsets[at] for at in among], new, self.settings)
            for key, each in scored.items():
                self.scores.setdefault(key, np.full(self.is_tried.shape, np.nan))[cells] = each
            self.is_tried[cells] = True
        merit = self.judge.merit(self.scores)
        if np.isneginf(merit).all():  # Fitting all the terms will say why.
            return len(self.subsets) - 1, self.n_levels // 2
        return divmod(int(merit.argmax()), self.n_levels)

    def ranking(self, level: int, terms: Sequence[Term]) -> Parts:
        """The subsets from best to worst, and if they have an AICc, each predictor's weight."""
        if not self.is_tried[:, level].all():  # Compare them where most of them were tried.
            level = int(self.is_tried.sum(axis=0).argmax())
        order = np.argsort(-self.judge.merit(self.scores)[:, level], kind="stable")
        table = {"terms": self.labels[order]}
        table |= {key: each[order, level] for key, each in self.scores.items()}
        if "aicc" not in table or not np.isfinite(table["aicc"]).any():
            return {"selection": table}
        table["k"] = table["k"].astype(int)
        table["delta"] = table["aicc"] - np.nanmin(table["aicc"])
        likelihoods = np.exp(-table["delta"] / 2)
        table["weight"] = likelihoods / np.nansum(likelihoods)
        weights = {name: 0.0 for term in terms for name in term.names}
        for at, weight in zip(order, np.nan_to_num(table["weight"]), strict=True):
            for name in {name for term in self.subsets[at] for name in term.names}:
                weights[name] += weight
        return {"selection": table, "akaike_weights": weights}

    def history(self, variants: Variants, best: int, level: int) -> Parts:
        """A row for every candidate that was tried."""
        subsets, levels = np.nonzero(self.is_tried)
        return {
            variants.parameter: variants.levels[levels],
            "terms": self.labels[subsets],
            self.judge.criterion: self.scores[self.judge.criterion][self.is_tried],
            "chosen": (subsets == best) & (levels == level),
        }

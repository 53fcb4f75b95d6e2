"""A fitted beta regression: draws of its parameters, and what they say of new rows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reefgrid.models.bayes.layout import Layout
from reefgrid.models.bayes.smooths import TENSOR_COLUMNS
from reefgrid.models.design import require, require_shapes
from reefgrid_kernels import beta_draws
from reefgrid_kernels.jit import Array

KEPT_DRAWS = 1000
# Their draws fit in the second-level cache.
_CELLS_AT_ONCE = 128
_BASES_AT_ONCE = 32 * _CELLS_AT_ONCE
# An incomplete beta function costs a hundred times a draw's other work.
_DRAWS_FOR_SURVEYS = 200


@dataclass(frozen=True, eq=False)
class Posterior:
    """`draws` is (parameter, draw), in the layout's order.

    A response of `full` is all of a site.
    """

    layout: Layout
    draws: Array
    full: float
    # All the draws, while it is being described.
    chains: Any = field(default=None, metadata={"saved": False})

    def check(self, n_columns: int) -> None:
        self.layout.check(n_columns)
        count = self.draws.shape[-1]
        n_parameters = self.layout.size + self.layout.n_scales + 3
        require_shapes("float64", (self.draws, (n_parameters, count)))
        require(0 < count <= KEPT_DRAWS)

    @functools.cached_property
    def _paths(self) -> Array:
        found = [np.empty((0, self.draws.shape[1]), np.float32)]
        effect, scale = 0, self.layout.size
        for process in self.layout.processes:
            deviations, lengths = np.split(self.draws[scale : scale + 2 * process.groups], 2)
            found.append(
                process.paths(self.draws[effect : effect + process.size], deviations, lengths)
            )
            effect += process.size
            scale += 2 * process.groups
        return np.concatenate(found)

    def over_links(
        self, reduce: Callable[[Array], Array], values: Array, smooth: int | None = None
    ) -> Array:
        """Reduce (row, draw) links a few rows at a time.

        They may be of one smooth's column alone.
        """
        layout = self.layout
        effects, used = self._effects_of(smooth)
        grids = [process.grid for process in layout.processes]
        links = np.empty((_CELLS_AT_ONCE, effects.shape[1]), np.float32)
        found = []
        for start in range(0, values.shape[1], _BASES_AT_ONCE):
            some = values[:, start : start + _BASES_AT_ONCE]
            dense = layout.dense(some)
            places, shares = layout.places(some, grids)
            for at in range(0, some.shape[1], _CELLS_AT_ONCE):
                cells = slice(at, at + _CELLS_AT_ONCE)
                columns = np.ascontiguousarray(dense[:, cells], np.float32)
                before = np.ascontiguousarray(places[used, cells], np.int64)
                share = np.ascontiguousarray(shares[used, cells], np.float32)
                out = links[: columns.shape[1]]
                beta_draws.drawn_links(columns, effects, self._paths, before, share, out)
                found.append(reduce(out))
        return np.concatenate(found, axis=-1, dtype=float) if found else np.empty(0)

    def _effects_of(self, smooth: int | None) -> tuple[Array, slice | list[bool]]:
        """The dense columns' effects and the processes to use: all, or only one smooth's."""
        layout = self.layout
        effects = self.draws[layout.first_dense : layout.size].astype(np.float32)
        if smooth is None:
            return effects, slice(None)
        is_own = np.repeat([tensor.column == smooth for tensor in layout.tensors], TENSOR_COLUMNS)
        effects[~np.isin(np.arange(len(effects)), np.flatnonzero(is_own))] = 0
        return effects, [process.column == smooth for process in layout.processes]

    def over_means(self, reduce: Callable[[Array], Array], values: Array) -> Array:
        """Reduce (row, draw) expected responses, as fractions."""
        odds = np.exp(self.draws[-2:])

        def of_links(links: Array) -> Array:
            beta_draws.expected(links, odds[0], odds[1])
            return reduce(links)

        return self.over_links(of_links, values)

    def predict(self, values: Array) -> Array:
        return self.full * self.over_means(lambda means: means.mean(axis=1), values)

    def spread(self, values: Array) -> Array:
        return self.full * self.over_means(lambda means: means.std(axis=1), values)

    def quantiles(self, shares: Any, values: Array) -> Array:
        return self.full * self.over_means(lambda means: sorted_quantiles(means, shares), values)

    def interval(self, values: Array) -> Array:
        return self.quantiles([0.025, 0.975], values)

    def exceedance(self, level: float, values: Array) -> Array:
        return self.over_means(lambda means: (means > level / self.full).mean(axis=1), values)

    def survey_exceedance(self, level: float, values: Array) -> Array:
        from scipy import special

        some = slice(None, None, max(self.draws.shape[1] // _DRAWS_FOR_SURVEYS, 1))
        phi, low, high = self.draws[-3:, some]

        def chance(links: Array) -> Array:
            links = links[:, some].astype(float)
            mean, over_low, over_high = special.expit([links, links - low, links - high])
            inside = special.betainc((1 - mean) * phi, mean * phi, 1 - level / self.full)
            return np.asarray((over_high + (over_low - over_high) * inside).mean(axis=1))

        return self.over_links(chance, values)

    def effect(self, column: int, values: Array) -> Array:
        return self.over_links(lambda links: links.mean(axis=1), values, column)


def sorted_quantiles(values: Array, shares: Any) -> Array:
    """Of each row, which it sorts: numpy sorts with vector instructions, but selects without."""
    values.sort(axis=1)
    ranks = np.asarray(shares) * (values.shape[1] - 1)
    below = values.T[np.floor(ranks).astype(int)]
    above = values.T[np.ceil(ranks).astype(int)]
    return np.asarray(below + (ranks % 1)[..., None] * (above - below))
